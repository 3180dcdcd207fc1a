"""What a run's page reads beyond its report: its values and files, items by label, and the timeline."""

from urllib.parse import quote

import pytest
from support.command_line import wait_until
from support.serving import Server

STEPS = """
    import asyncio, fanfold
    async def nap(seconds):
        await asyncio.sleep(seconds)
    async def falter(value):
        if fanfold.current_step().attempt == 1:
            raise ValueError("not yet")
        await asyncio.sleep(600)
"""


@pytest.fixture
def server(folder):
    folder.write("steps.py", STEPS)
    return Server(folder)


def start(server, folder, text, wait="true", **fields):
    folder.write("flow.yaml", text)
    return f"/api/runs/{server.post('/api/runs', {'workflow': 'flow', **fields}, wait=wait)['id']}"


def test_values_and_files_are_given_as_recorded_and_no_other_file_is(server, folder):
    text = """
        nodes:
          each: {type: for_each, label: $item}
          parse: {type: python, call: "builtins:int"}
          all: {type: collect, tolerate: 9, to: out/größen.jsonl, errors_to: errors.jsonl}
        edges: [each -> parse -> all]
    """
    path = start(server, folder, text, input=["9007199254740993", 'Émile "B"', "ZOË", "50%"])
    assert server.ask("GET", f"{path}/input", most_bytes=5).body == b'["900'
    assert server.get(f"{path}/output")["count"] == 1
    for label, found in [("émile", [1]), ('e "b', [1]), ("zoë", [2]), ("%", [3]), ("each", []), ("0", [0, 3])]:
        assert sorted(item["address"] for item in server.get(f"{path}/items", label=label)["items"]) == [
            f"each[{index}]" for index in found
        ]

    def states():
        return [(file["path"], file["count"], file["state"]) for file in server.get(f"{path}/files")["files"]]

    def fetch(name):
        return server.ask("GET", f"{path}/file?address=all&path={quote(str(name))}")

    assert states() == [("errors.jsonl", 3, "intact"), ("out/größen.jsonl", 1, "intact")]
    assert fetch("out/größen.jsonl").body == b"9007199254740993\n"
    assert [fetch(name).status for name in ("steps.py", "out/../steps.py", folder.path / "steps.py")] == [404] * 3
    (folder.path / "errors.jsonl").unlink()
    folder.write("out/größen.jsonl", "9007199254740994\n")
    assert [state for *_, state in states()] == ["gone", "replaced"]
    assert [fetch(name).status for name in ("errors.jsonl", "out/größen.jsonl")] == [404, 409]


def test_labels_and_ids_are_found_alike_in_each_store(folder, store):
    server = Server(folder)
    text = "nodes: {each: {type: for_each, label: $item}, all: {type: collect}}\nedges: [each -> all]"
    path = start(server, folder, text, id="May_1", input=["ALİ", "ΚΩΣΤΑΣ", "a_b", "5%"])
    for label, found in {"ALİ": "ALİ", "ΚΩΣ": "ΚΩΣΤΑΣ", "_B": "a_b", "%": "5%"}.items():
        assert [item["item"] for item in server.get(f"{path}/items", label=label)["items"]] == [found]
    queries = [{"id": "mAY_", "since": "2000-01-01"}, {"id": "%"}, {"id": "M_y"}, {"before": "2000-01-01"}]
    assert [len(server.get("/api/runs", **query)["runs"]) for query in queries] == [1, 0, 0, 0]


def test_the_timeline_has_failed_running_and_cancelled_attempts(server, folder):
    text = """
        nodes:
          quick: {type: python, call: "steps:nap", args: {seconds: 0.05}}
          slow: {type: python, call: "steps:nap", args: {seconds: 600}}
          late: {type: delay, duration: 600}
          first: {type: gate, mode: any, rest: cancel}
          falter: {type: python, call: "steps:falter", retries: 1, retry_delay: 0.4}
        edges: ["quick, slow, late -> first", first -> falter]
    """
    path = start(server, folder, text, wait="false")

    def lanes():
        return sorted((step["address"], step["status"]) for step in server.get(f"{path}/timeline")["steps"])

    ended = [("late", "cancelled"), ("quick", "succeeded"), ("slow", "cancelled")]
    wait_until(lambda: lanes() == [("falter", "failed"), ("falter", "running"), *ended])
    server.post(f"{path}/cancel", wait="true")
    assert lanes() == [("falter", "cancelled"), ("falter", "failed"), *ended]


def test_a_nodes_bar_starts_with_its_first_step_and_reused_steps_have_none(server, folder):
    text = """
        nodes: {each: {type: for_each, items: [0.2, 0, 0]}, nap: {type: python, call: "steps:nap"}}
        edges: [each -> nap]
    """
    path = start(server, folder, text)
    timeline = server.get(f"{path}/timeline")
    assert timeline["spans"][0]["started"] == min(step["started"] for step in timeline["steps"])
    server.post(f"{path}/retry", {"rerun": ["each[1]"]}, wait="true")
    timeline = server.get(f"{path}/timeline")
    [ran] = [step for step in timeline["steps"] if not step["is_reused"]]
    assert [step["address"] for step in timeline["slowest"]] == ["each[1]/nap"]
    assert timeline["spans"] == [{name: ran[name] for name in ("node", "started", "ended")}]
