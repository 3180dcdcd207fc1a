"""Starting, watching and mending runs over HTTP."""

import contextlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import jsonschema
import pytest
from support.command_line import wait_until
from support.serving import TOKENS, Server

FILES = {
    "steps.py": """
        import asyncio, os
        def check(cell):
            assert cell % 50 != 7, f"{cell} is unlucky"
            return cell
        async def held(item):
            print(item, file=open("calls", "a"))
            while item >= 3 and not os.path.exists("go"):
                await asyncio.sleep(0.02)
            return item
    """,
    "grid.yaml": """
        name: the-grid
        inputs: {rows: {type: integer, default: 30}}
        nodes:
          rows: {type: for_each, range: "{{ rows }}", label: "'row ' + $item", as: row}
          cells: {type: for_each, range: 10}
          check: {type: python, call: "steps:check", args: {cell: "{{ row * 10 + $item }}"}}
          row: {type: collect}
          all: {type: reduce, initial: 0, step: $acc + $input.length}
          never: {type: python, call: "steps:check"}
        edges:
          - rows -> cells
          - {from: cells, to: check, when: $item > 0}
          - check -> row -> all
          - {from: all, to: never, when: "false"}
    """,
    "held.yaml": """
        nodes:
          each: {type: for_each, range: 5}
          held: {type: python, call: "steps:held"}
          all: {type: collect}
        edges: [each -> held -> all]
    """,
    "ask.yaml": "nodes: {ask: {type: wait, message: Ship it}}",
    "broken.yaml": "nodes: {a: {type: strat}}",
    "data.json": "[1, 2]",
}


@pytest.fixture
def server(folder):
    for name, text in FILES.items():
        folder.write(name, text)
    return Server(folder)


def pages(server, path, name, **query):
    rows, page = [], server.get(path, **query)
    while page["next"]:
        assert len(page[name]) == query["limit"]
        rows, page = rows + page[name], server.get(path, **query, after=page["next"])
    return rows + page[name]


def test_starting_and_what_is_refused(server):
    listed = {each["name"]: each for each in server.get("/api/workflows")["workflows"]}
    assert (list(listed), "did you mean" in listed["broken"]["error"]) == (["ask", "broken", "grid", "held"], True)
    new = {"workflow": "grid", "input": {"rows": 0}, "id": "once"}
    outcome = {"id": "once", "status": "succeeded", "output": 0, "error": None}
    assert [server.post("/api/runs", new, wait="true") for _ in range(2)] == [outcome] * 2
    assert [run["id"] for run in server.get("/api/runs", workflow="grid")["runs"]] == ["once"]

    for method, path, body, status in [
        ("POST", "/api/runs", new | {"input": {"rows": 1}}, 409),
        ("POST", "/api/runs", {"workflow": "grid", "input": {"rows": "many"}}, 422),
        ("POST", "/api/runs", {"workflow": "broken"}, 422),
        ("POST", "/api/runs", {"workflow": {"nodes": {}}}, 422),
        ("POST", "/api/runs", b'{"workflow": "ask", "input": NaN}', 422),
        ("POST", "/api/runs", b'{"workflow": "\\ud800"}', 404),
        ("POST", "/api/runs", b"{", 422),
        ("POST", "/api/runs", b"[" * 100_000, 400),
        ("POST", "/api/runs/once/signal", {"address": "all"}, 404),
        ("GET", "/api/runs/missing", None, 404),
        ("GET", "/api/runs/onc/events", None, 404),
        ("GET", "/api/runs/once/steps?after=x", None, 422),
        ("GET", "/api/runs?status=lost", None, 422),
        *(("GET", f"/api/runs/once/{rows}?node=chek", None, 404) for rows in ("items", "steps", "failures")),
        ("GET", "/api/nothing", None, 404),
        ("DELETE", "/api/runs", None, 405),
    ]:
        answer = server.ask(method, path, body)
        assert (answer.status, bool(answer.json["error"]["message"])) == (status, True), (path, body)
    assert "at character 14" in server.ask("POST", "/api/runs", b'{"workflow": grid}').json["error"]["message"]
    assert len(server.ask("POST", "/api/runs", {"workflow": "ask", "id": "x" * 10**6}).body) < 30_000
    assert "Traceback" not in server.log


def test_answers_are_as_described(server):
    described = server.ask("GET", "/openapi.json").json
    for path, body, query, status in [
        ("/api/runs", {"workflow": "held"}, {}, "201"),
        ("/api/runs", {"workflow": "grid", "id": "r"}, {"wait": "true"}, "200"),
        ("/api/runs", {"workflow": 1}, {}, "4XX"),
        ("/api/runs/{id}/retry", {"dry_run": True}, {}, "200"),
        ("/api/runs/{id}/signal", {"address": "nowhere"}, {}, "4XX"),
    ]:
        answer, responses = server.ask("POST", path.format(id="r"), body, **query), described["paths"][path]["post"]
        assert status in (str(answer.status), f"{answer.status // 100}XX")
        schema = responses["responses"][status]["content"]["application/json"]["schema"]
        assert schema
        jsonschema.validate(answer.json, schema | {"components": described["components"]})
    assert "422" not in described["paths"]["/api/runs/{id}/steps"]["get"]["responses"]


def test_simultaneous_starts_with_one_id_are_one_run(server):
    with ThreadPoolExecutor(12) as clients:
        for run_id in "abcde":
            new = {"workflow": "ask", "id": run_id}
            outcomes = clients.map(lambda body: server.post("/api/runs", body, wait="true"), [new] * 12)
            assert {outcome["status"] for outcome in outcomes} == {"waiting"}
    assert len(server.get("/api/runs")["runs"]) == 5


def wait_for_held(server, run_id):
    connection = server.connect()
    headers = {"Authorization": f"Bearer {TOKENS['operator']}", "Content-Type": "application/json"}
    connection.request("POST", "/api/runs?wait=true", json.dumps({"workflow": "held", "id": run_id}), headers)
    wait_until(lambda: server.ask("GET", f"/api/runs/{run_id}").status == 200)
    return contextlib.closing(connection)


def test_a_run_outlives_the_client_that_waited_for_it(server, folder):
    with wait_for_held(server, "r"):
        wait_until(lambda: len(folder.lines("calls")) == 5)
    assert server.get("/api/runs/r")["status"] == "running"
    folder.write("go", "")
    assert server.report_once("r", "succeeded")["output"] == [0, 1, 2, 3, 4]


@pytest.mark.fresh_processes
def test_ctrl_c_answers_those_who_wait_whoever_drives_the_run(server, folder):
    folder.start("run", "held.yaml", "--run-id", "other")
    wait_until(lambda: folder.lines("calls"))
    assert server.post("/api/runs", {"workflow": "held", "id": "other"})["status"] == "running"
    with wait_for_held(server, "other") as other, wait_for_held(server, "own") as own:
        server.process.send_signal(signal.SIGINT)
        assert [json.load(each.getresponse())["status"] for each in (other, own)] == ["running", "interrupted"]
    assert (server.process.wait(20), "Traceback" in server.log) == (130, False)


def test_steps_are_listed_whatever_the_letters_of_their_nodes(server, folder):
    nodes = "{größen: {type: for_each, items: [[]]}, zähle: {type: python, call: 'builtins:len'}}"
    folder.write("count.yaml", f"nodes: {nodes}\nedges: [größen -> zähle]")
    server.post("/api/runs", {"workflow": "count", "id": "r"}, wait="true")
    for query in ({"node": "zähle"}, {"under": "größen[0]"}, {"node": "", "under": "", "after": ""}):
        assert [step["address"] for step in server.get("/api/runs/r/steps", **query)["steps"]] == ["größen[0]/zähle"]
    assert server.get("/api/runs/r/step", address="größen[0]/zähle")["output"] == 0


def test_a_long_timeline_keeps_the_steps_outside_items(server, folder):
    nodes = {"each": {"type": "for_each", "range": 400}, "text": {"type": "python", "call": "builtins:str"}}
    nodes |= {"all": {"type": "collect"}, "count": {"type": "python", "call": "builtins:len"}}
    folder.write("long.json", json.dumps({"nodes": nodes, "edges": ["each -> text -> all -> count"]}))
    server.post("/api/runs", {"workflow": "long", "id": "r"}, wait="true")
    timeline = server.get("/api/runs/r/timeline")
    assert (timeline["is_complete"], len(timeline["steps"]), timeline["steps"][-1]["preview"]) == (False, 301, "400")


def test_finding_what_failed_and_mending_it(server, folder):
    failed = server.post("/api/runs", {"workflow": "grid", "id": "r"}, wait="true")
    assert (failed["status"], failed["error"]["address"]) == ("failed", "rows[0]/cells[7]/check")
    report, graph = server.get("/api/runs/r"), server.get("/api/runs/r/graph")
    assert [(node["id"], node["group"], node["partner"]) for node in graph["nodes"][:3]] == [
        ("rows", None, "all"),
        ("cells", "rows", "row"),
        ("check", "cells", None),
    ]
    assert report["closed_edges"]["1"] == 30

    def items(**query):
        return pages(server, "/api/runs/r/items", "items", limit=7, **query)

    assert sorted(item["item"] for item in items(node="rows", status="failed")) == sorted(
        f"row {n}" for n in range(0, 30, 5)
    )
    assert len({item["address"] for item in items(node="cells", status="done")}) == 264
    assert sorted(item["status"] for item in items(under="rows[5]")) == [*["done"] * 8, "failed", "skipped"]

    def steps(**query):
        return pages(server, "/api/runs/r/steps", "steps", limit=50, **query)

    assert (len({step["address"] for step in steps(node="check")}), len(steps(status="failed"))) == (270, 6)
    assert [step["preview"] for step in steps(under="rows[25]/cells[7]")] == ["AssertionError: 257 is unlucky"]
    failures = pages(server, "/api/runs/r/failures", "failures", limit=4, cause=report["causes"][0]["id"])
    assert len({failure["address"] for failure in failures}) == 6
    assert server.get("/api/runs/r/step", address="rows[1]/cells[2]/check")["input"] == {"cell": 12}
    timeline = server.get("/api/runs/r/timeline", under="rows[1]")
    assert (len(timeline["steps"]), len(timeline["slowest"]), timeline["spans"][0]["node"]) == (9, 20, "check")

    folder.write("steps.py", "def check(cell): return cell")
    assert server.post("/api/runs/r/retry", {"dry_run": True}) == {"reused": 264, "to_run": 6}
    assert server.post("/api/runs/r/retry", wait="true")["output"] == 270


def test_events_follow_a_run_from_the_command_line_through_cancel_resume_and_signal(server, folder):
    folder.fanfold("run", "ask.yaml", "--run-id", "r")
    assert server.post("/api/runs/r/cancel")["status"] == "cancelled"
    assert server.post("/api/runs/r/resume", wait="true")["status"] == "waiting"
    with contextlib.closing(server.connect()) as connection:
        connection.request("GET", "/api/runs/r/events", headers={"Authorization": f"Bearer {TOKENS['viewer']}"})
        events = (json.loads(line[6:]) for line in connection.getresponse() if line.startswith(b"data: "))
        assert next(events)["waits"] == [{"address": "ask", "message": "Ship it", "item": None, "id": ANY}]
        server.post("/api/runs/r/signal", {"address": "ask", "data": "yes"})
        *_, last = events
    assert (last["status"], last["output_preview"]) == ("succeeded", '"yes"')


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.fresh_processes
def test_a_restart_finishes_what_was_interrupted(server, folder, how):
    server.post("/api/runs", {"workflow": "held", "id": "r"})
    wait_until(lambda: len(server.get("/api/runs/r/items", status="done")["items"]) == 3)
    assert [item["address"] for item in server.get("/api/runs/r/items", status="running")["items"]] == [
        "each[3]",
        "each[4]",
    ]
    with contextlib.closing(server.connect()) as watcher:  # An open stream must not keep it from stopping.
        watcher.request("GET", "/api/runs/r/events", headers={"Authorization": f"Bearer {TOKENS['viewer']}"})
        response = watcher.getresponse()
        server.process.send_signal(how)
        assert server.process.wait(20) in (-signal.SIGKILL, 143)
        response.close()

    folder.write("go", "")
    restarted = Server(folder)
    assert restarted.report_once("r", "succeeded")["output"] == [0, 1, 2, 3, 4]
    assert sorted(folder.lines("calls")) == list("0123344")
    assert sorted(item["address"] for item in restarted.get("/api/runs/r/items")["items"]) == [
        f"each[{n}]" for n in range(5)
    ]


def test_two_hundred_runs_at_once(server, folder):
    with ThreadPoolExecutor(8) as clients:
        list(clients.map(lambda _: server.post("/api/runs", {"workflow": "held"}), range(200)))
    assert len(pages(server, "/api/runs", "runs", limit=60, status="running")) == 200
    folder.write("go", "")
    wait_until(lambda: len(server.get("/api/runs", status="succeeded", limit=200)["runs"]) == 200)


def test_a_retry_takes_another_input_and_the_address_of_an_item(server):
    path = f"/api/runs/{server.post('/api/runs', {'workflow': 'grid', 'input': {'rows': 1}}, wait='true')['id']}"
    assert server.post(f"{path}/retry", {"dry_run": True}) == {"reused": 8, "to_run": 1}
    assert server.post(f"{path}/retry", {"dry_run": True, "rerun": ["rows[0]/cells[2]"]}) == {"reused": 7, "to_run": 2}
    assert server.post(f"{path}/retry", {"input": {"rows": 0}}, wait="true")["status"] == "succeeded"
