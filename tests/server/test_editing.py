"""The editor's routes: opening, checking and saving workflows."""

import contextlib
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
from support.command_line import Folder
from support.serving import TOKENS, Server

import fanfold
from fanfold.document.schema import workflow_schema

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/*.yaml"))
HELLO = "# Greets.\nnodes:\n  hello: {type: transform, value: 'Hello'}  # for now\n"
OTHER_FILES = {
    "package.json": '{"name": "site", "dependencies": {"nodes": "1.0"}}',
    "data.json": "[1, 2]",
    "compose.yaml": "name: site\nservices: {db: {password: hunter2}}\n",
    "steps.py": "raise SystemExit('imported')\n",
    ".hidden.yaml": HELLO,
    "sub/inner.yaml": HELLO,
    "folder.yaml/inner.yaml": HELLO,
    "../outside.yaml": HELLO,
    "Taken.yaml": HELLO,
}
LINKS = {"out": "../outside.yaml", "dangling": "../nowhere.yaml", "code": "steps.py", "ring": "ring.yaml"}


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    with contextlib.closing(Folder(tmp_path_factory.mktemp("served"))) as folder:
        for name, text in OTHER_FILES.items():
            folder.write(f"flows/{name}", text)
        for name, target in LINKS.items():
            (folder.path / f"flows/{name}.yaml").symlink_to(target)
        yield folder


@pytest.fixture(scope="module")
def server(top):
    return Server(top, "flows")


@pytest.fixture
def path(top):
    return top.path / f"flows/w{uuid.uuid4().hex}.yaml"


def opened(server, path, content=HELLO):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return server.get(f"/api/workflows/{path.stem}")


def put(server, name, **body):
    return server.ask("PUT", f"/api/workflows/{quote(name, safe='')}", body)


def test_saving_a_document_changes_only_what_differs(server, path):
    file = opened(server, path)
    path.chmod(0o640)
    assert (file["name"], file["text"], file["problems"]) == (path.stem, HELLO, [])
    file["document"]["nodes"]["hello"]["value"] = "Bye"
    saved = put(server, path.stem, version=file["version"], document=file["document"]).json
    assert path.read_text() == saved["text"] == HELLO.replace("Hello", "Bye")
    assert saved == server.get(f"/api/workflows/{path.stem}")
    assert saved["version"] != file["version"]
    assert path.stat().st_mode & 0o777 == 0o640
    assert server.post("/api/runs", {"workflow": path.stem}, wait=True)["output"] == "Bye"


@pytest.mark.parametrize("form", ["text", "document"])
def test_every_example_opens_and_saves_unchanged(server, path, form):
    assert EXAMPLES
    for example in EXAMPLES:
        file = opened(server, path, example.read_bytes())
        assert put(server, path.stem, version=file["version"], **{form: file[form]}).json == file
        assert path.read_bytes() == example.read_bytes()


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"text": ""}, ""),
        ({"text": "nodes: {a: ["}, "nodes: {a: ["),
        ({"text": "node: {a: {type: start}}"}, "node: {a: {type: start}}"),
        ({"document": {"nodes": {"go": {"type": "start"}}}}, "nodes:\n  go: {type: start}\n"),
    ],
)
def test_a_new_file_may_have_problems(server, path, body, text):
    saved = put(server, path.stem, version=None, **body).json
    assert path.read_text() == text
    assert server.get(f"/api/workflows/{path.stem}") == saved


def test_a_change_on_disk_is_a_conflict_that_loses_nothing(server, path):
    version = opened(server, path)["version"]
    theirs = opened(server, path, HELLO + "# theirs\n")
    for stale in (version, None):
        answer = put(server, path.stem, version=stale, text=HELLO + "# mine\n")
        assert (answer.status, answer.json["error"]["type"], answer.json["current"]) == (409, "Conflict", theirs)
    assert path.read_text() == theirs["text"]
    path.unlink()
    answer = put(server, path.stem, version=version, text=HELLO)
    assert (answer.status, answer.json["current"], path.exists()) == (409, None, False)


@pytest.mark.parametrize("exists", [True, False])
def test_of_simultaneous_saves_one_wins_even_through_two_servers(top, server, path, exists):
    servers = [server, Server(top, "flows")]
    version = opened(server, path)["version"] if exists else None
    with ThreadPoolExecutor(8) as pool:
        saves = [pool.submit(put, servers[n % 2], path.stem, version=version, text=f"{HELLO}# {n}\n") for n in range(8)]
    winner, *losers = sorted((save.result() for save in saves), key=lambda answer: answer.status)
    assert [winner.status, *(loser.status for loser in losers)] == [200] + [409] * 7
    assert path.read_text() == winner.json["text"]
    assert list(path.parent.glob("*.partial")) == []


def files_under(folder):
    paths = [path for path in folder.rglob("*") if ".fanfold" not in path.parts and path.suffix != ".log"]
    return {path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "name",
    [
        *("", ".", "..", "../outside", "../new", "sub/inner", "sub\\inner", "a\0b", "a\nb", " a", "a ", "x" * 300),
        *(".hidden", "new.yaml", "steps.py", "package.json", "package", "compose", "folder", "taken", *LINKS),
    ],
)
def test_only_workflows_inside_the_folder_are_read_or_written(top, server, path, name):
    versions = [None, *(opened(server, path, text)["version"] for text in (HELLO, ""))]
    before = files_under(top.path)
    assert server.ask("GET", f"/api/workflows/{quote(name, safe='')}").status in (404, 422)
    for version in versions:
        assert put(server, name, version=version, text=HELLO + "# new\n").status in (404, 422)
    assert files_under(top.path) == before


def test_a_new_workflow_may_share_its_stem_with_other_files(top, server):
    for name in ("steps", "data"):
        assert put(server, name, text=HELLO).status == 200
        assert (top.path / f"flows/{name}.yaml").read_text() == HELLO
    assert all((top.path / "flows" / name).read_text() == text for name, text in OTHER_FILES.items())


def test_other_data_is_not_listed_and_a_broken_workflow_is(top, server, path):
    top.write("flows/fanfold.schema.json", top.fanfold("schema").out)
    path.write_text("nodes: {")
    for _ in ("read", "remembered"):
        names = {each["name"] for each in server.get("/api/workflows")["workflows"]}
        assert names & {"fanfold.schema", "compose", path.stem} == {path.stem}


def test_a_read_only_file_and_a_link_out_of_the_folder_are_refused_with_the_cause(server, path):
    version = opened(server, path)["version"]
    path.chmod(0o444)
    for name, words in [(path.stem, "is read-only"), ("out", "a link out of the served folder")]:
        assert words in put(server, name, version=version, text=HELLO + "# new\n").json["error"]["message"]
    assert path.read_text() == HELLO


def test_a_link_to_a_workflow_in_the_folder_stays_a_link(server, path):
    link = path.with_stem(f"to-{path.stem}")
    link.symlink_to(path.name)
    assert put(server, link.stem, version=opened(server, path)["version"], text=HELLO + "# new\n").status == 200
    assert link.is_symlink()
    assert path.read_text().endswith("# new\n")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "either"),
        ({"text": "", "document": {}}, "either"),
        ({"document": []}, "document"),
        ({"text": "# \ud800"}, "text"),
        ({"document": {"nodes": {"a": float("nan")}}}, "NaN"),
        ({"text": "services: {}"}, "not a workflow"),
    ],
)
def test_a_bad_save_is_refused(server, path, body, words):
    answer = put(server, path.stem, version=opened(server, path)["version"], **body)
    assert (answer.status, path.read_text()) == (422, HELLO)
    assert words in answer.json["error"]["message"]


def test_a_json_workflow_stays_one(server, path):
    path = path.with_suffix(".json")
    file = opened(server, path, '{"nodes": {"go": {"type": "start"}}}')
    assert put(server, path.stem, version=file["version"], text=HELLO).status == 422
    document = file["document"] | {"description": "Starts"}
    assert put(server, path.stem, version=file["version"], document=document).status == 200
    assert json.loads(path.read_text()) == document


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# broken\nnodes: {a: {type: start}\n", "not valid YAML"),
        (b"# caf\xc3\xa9\nnodes: {a: {type: end, value: caf\xe9}}\n", "not UTF-8"),
        (b"nodes: {a: {type: start}}\nnodes: {b: {type: start}}\n", "twice"),
        (b"nodes:\n  a: {type: end, value: {{ $input }}}\n", "quotes"),
    ],
)
def test_a_file_that_does_not_parse_opens_as_text_and_is_never_damaged(server, path, content, words):
    file = opened(server, path, content)
    assert (file["document"], file["problems"][0]["line"]) == (None, 2)
    assert words in file["problems"][0]["message"]
    assert put(server, path.stem, version=file["version"], text=file["text"]).status == 200
    assert put(server, path.stem, version=file["version"], document={"nodes": {}}).status == 422
    assert path.read_bytes() == content
    assert put(server, path.stem, version=file["version"], text=HELLO).json["problems"] == []


def test_a_draft_has_the_problems_of_check_each_in_its_place(server, path):
    path.with_stem("callee").write_text("nodes:\n  a: {type: strat}\n")
    text = """nodes:
  each: {type: for_each, items: "$var.", failFast: 3}
  work: {type: python, call: "builtins:str"}
  sub:  {type: workflow, file: callee.yaml}
  all:  {type: collect}
edges:
  - each -> work
  - {from: work, to: sub, when: "1 +"}
  - sub -> all
"""
    draft = server.post("/api/drafts", {"name": path.stem, "text": text})
    assert not path.exists()
    assert draft["joins"] == {"each": "all"}
    assert [(each["line"], each["node"], each["setting"], each["edge"]) for each in draft["problems"]] == [
        (2, "each", "fail_fast", None),
        (2, "each", "items", None),
        (8, None, None, 1),
        (None, "sub", "file", None),
    ]
    assert not any(each["inside"] for each in draft["problems"])
    assert draft["problems"][-1]["message"].startswith("callee.yaml:2: node 'a': ")
    path.write_text(text)
    with pytest.raises(fanfold.WorkflowError) as refusal:
        fanfold.load(path)
    for placed, problem in zip(draft["problems"], refusal.value.problems, strict=True):
        assert placed["message"].endswith(problem.message)
        assert placed["fix"] == problem.fix


@pytest.mark.parametrize(
    ("node", "edge"),
    [("{type: strat}", "each -> all"), ("{type: fan_in}", "each -> all"), ("{type: start}", "new -> nowhere")],
)
def test_a_mistake_elsewhere_does_not_hide_a_pairing(server, node, edge):
    nodes = f"each: {{type: for_each}}, work: {{type: start}}, all: {{type: collect}}, new: {node}"
    text = f"nodes: {{{nodes}}}\nedges: [each -> work -> all, {edge}]"
    draft = server.post("/api/drafts", {"name": "", "text": text})
    assert draft["problems"]
    assert draft["joins"] == {"each": "all"}


def test_a_draft_is_rewritten_and_checked_without_importing(server, path):
    path.with_name("marker.py").write_text("open(__file__ + '.ran', 'w').close()\ndef work(): ...\n")
    document = {"nodes": {"hello": {"type": "python", "call": "marker:work"}}}
    draft = server.post("/api/drafts", {"name": "new", "text": HELLO, "document": document})
    assert (draft["document"], draft["problems"]) == (document, [])
    assert draft["text"] == "# Greets.\nnodes:\n  hello: {type: python, call: 'marker:work'}  # for now\n"
    assert not path.with_name("marker.py.ran").exists()


@pytest.mark.parametrize(("file", "words"), [("{}.yaml", "calls itself"), ("a\\0b", "not a file's name")])
def test_a_draft_that_calls_what_it_cannot(server, path, file, words):
    opened(server, path)
    text = f'nodes: {{sub: {{type: workflow, file: "{file.format(path.stem)}"}}}}'
    (problem,) = server.post("/api/drafts", {"name": path.stem, "text": text})["problems"]
    assert words in problem["message"]


def test_each_example_runs_with_no_other_file(server):
    examples = server.get("/api/examples")["examples"]
    assert any("type: for_each" in each["text"] and "type: collect" in each["text"] for each in examples)
    for example in examples:
        assert example["description"].endswith(".")
        assert put(server, example["name"], text=example["text"]).json["problems"] == []
        assert server.post("/api/runs", {"workflow": example["name"]}, wait=True)["status"] == "succeeded"


def test_the_schema(server):
    assert server.get("/api/schema") == workflow_schema()


def rename(server, name, version, to, **options):
    return server.ask(
        "POST", f"/api/workflows/{quote(name, safe='')}/rename", {"version": version, "name": to}, **options
    )


def delete(server, name, version, **options):
    return server.ask("DELETE", f"/api/workflows/{quote(name, safe='')}", version=version, **options)


def test_a_file_is_renamed_as_it_is_and_then_deleted(server, path):
    path = path.with_suffix(".yml")
    file = opened(server, path)
    path.chmod(0o640)
    renamed = path.with_stem(path.stem.upper())
    assert rename(server, path.stem, file["version"], renamed.stem).json == file | {"name": renamed.stem}
    assert (renamed.read_text(), renamed.stat().st_mode & 0o777) == (HELLO, 0o640)
    assert path.name not in os.listdir(path.parent)
    assert delete(server, renamed.stem, file["version"]).json == {"name": renamed.stem}
    assert not renamed.exists()


def test_renaming_and_deleting_touch_nothing_that_they_should_not(top, server, path):
    stale, version = (opened(server, path, text)["version"] for text in ("nodes:\n", HELLO))
    before = files_under(top.path)
    assert rename(server, path.stem, stale, "fresh").status == delete(server, path.stem, stale).status == 409
    assert rename(server, path.stem, version, "fresh", token=TOKENS["operator"]).status == 403
    assert delete(server, path.stem, version, token=TOKENS["operator"]).status == 403
    odd = ["", "..", "../outside", "sub/inner", "a\0b", "x" * 300, ".hidden", "steps.py", "compose", "folder", *LINKS]
    for name in odd:
        assert rename(server, name, version, "fresh").status in (404, 422), name
        assert delete(server, name, version).status in (404, 422), name
    for name in (*odd, "Taken", "taken", path.stem):
        assert rename(server, path.stem, version, name).status in (409, 422), name
    path.chmod(0o444)
    assert "read-only" in delete(server, path.stem, version).json["error"]["message"]
    assert files_under(top.path) == before


def test_a_link_is_renamed_and_deleted_without_its_file_and_is_never_left_dangling(server, path):
    version = opened(server, path)["version"]
    link, renamed = path.with_stem(f"to-{path.stem}"), path.with_stem(f"at-{path.stem}")
    link.symlink_to(path.name)
    for answer in (rename(server, path.stem, version, "fresh"), delete(server, path.stem, version)):
        assert f"{link.name} is a link to {path.name}" in answer.json["error"]["message"]
    assert rename(server, link.stem, version, renamed.stem).status == 200
    assert renamed.readlink() == Path(path.name)
    assert delete(server, renamed.stem, version).status == 200
    assert (renamed.is_symlink(), path.read_text()) == (False, HELLO)


def test_the_description_of_a_problem_has_all_its_members(server):
    draft = server.post("/api/drafts", {"name": "new", "text": "nodes: {a: {type: nothing}}"})
    described = server.ask("GET", "/openapi.json").json["components"]["schemas"]["Problem"]
    assert described["properties"].keys() == draft["problems"][0].keys()
