"""Runs are found by workflow, id and time, and an input is checked without starting one."""

import contextlib

import pytest
from support.command_line import Folder
from support.serving import Server

ORDER = """
    inputs:
      code: {type: string, pattern: "^[A-Z]{2}$", minLength: 2}
      count: {type: integer, minimum: 1, default: 1}
      lines: {type: array, items: {type: object, required: [sku, price], properties: {price: {type: number}}}}
    nodes: {go: {type: start}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.closing(Folder(tmp_path_factory.mktemp("served"))) as folder:
        folder.write("order.yaml", ORDER)
        for stem, name in {"a": "b", "b": "c", "gone": "gone"}.items():
            folder.write(f"{stem}.yaml", f"name: {name}\nnodes: {{go: {{type: start}}}}")
        server = Server(folder)
        for stem, run_id in [("a", "May_1"), ("b", "may-2"), ("gone", "june"), ("a", "dismay")]:
            server.post("/api/runs", {"workflow": stem, "id": run_id}, wait="true")
        (folder.path / "gone.yaml").unlink()
        yield server


def ids(server, **query):
    return [run["id"] for run in server.get("/api/runs", **query)["runs"]]


def test_a_workflows_name_goes_before_another_files_stem(server):
    assert server.get("/api/workflow-names") == {"names": ["b", "c", "gone", "order"]}
    found = {name: ids(server, workflow=name) for name in ("a", "b", "c", "gone")}
    assert found == {"a": ["dismay", "May_1"], "b": ["dismay", "May_1"], "c": ["may-2"], "gone": ["june"]}


def test_a_search_by_id_is_paged_and_has_no_wildcards(server):
    first = server.get("/api/runs", id="MAY", limit=2)
    assert [run["id"] for run in first["runs"]] == ["dismay", "may-2"]
    assert ids(server, id="MAY", limit=2, after=first["next"]) == ["May_1"]
    assert (ids(server, id="y_"), ids(server, id="%")) == (["May_1"], [])


def test_a_search_by_time(server):
    assert ids(server, since="2000-01-01", before="9999-01-01T00:00+02:00", id="june") == ["june"]
    assert ids(server, since="9999-01-01") == ids(server, before="2000-01-01") == []
    assert server.ask("GET", "/api/runs", since="yesterday").status == 422


@pytest.mark.parametrize(
    ("given", "problems"),
    [
        ({"code": "NO", "lines": []}, {}),
        (
            {"count": 0},
            {"code": "This needs a value.", "count": "This must be at least 1.", "lines": "This needs a value."},
        ),
        (
            {"code": "n", "lines": [{"sku": 1, "price": "2"}, {}]},
            {
                "code": "This must match the pattern ^[A-Z]{2}$. This must have at least 2 characters.",
                "lines": '"price" of item 1 must be a number. Item 2 needs "sku" and "price".',
            },
        ),
    ],
)
def test_a_check_names_every_wrong_input_and_starts_nothing(server, given, problems):
    assert server.post("/api/runs/check", {"workflow": "order", "input": given}) == {"problems": problems}
    assert ids(server, workflow="order") == []
