"""No data from outside is ever unpickled, and looking at a run loads and imports nothing."""

import base64
import json
import subprocess
import sys

import pytest
from support.http_server import Reply, serve
from support.serving import Server

from fanfold.base.exact import Exact, encode_exactly
from fanfold.base.pickling import Pickler

TRIPWIRE = """
    import pathlib
    pathlib.Path(__file__).with_name("imported").touch()

    class Marked: ...

    def give(_): return Marked()
    def name(item): return "a name"
"""
PICKLE = b"ctripwire\nMarked\n."
"""Loading it imports the module above."""


@pytest.fixture
def was_imported(folder):
    folder.write("tripwire.py", TRIPWIRE)
    return (folder.path / "imported").exists


def imitations():
    """The shapes in which the journal, a worker's reply and a definition hold a pickle."""
    pickles = json.loads(bytes(encode_exactly(Exact(PICKLE, b"1", None, Pickler(".")))[1]))
    text = base64.b64encode(PICKLE).decode()
    assert pickles == [[[], text, None]]
    return [pickles, {"output": 1, "pickles": pickles}, f"1\n{json.dumps(pickles)}", {"exact": [text, "1", None]}, text]


def test_the_tripwire_works(folder, was_imported):
    subprocess.run([sys.executable, "-c", f"import pickle; pickle.loads({PICKLE})"], cwd=folder.path, check=True)
    assert was_imported()


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_outside_data_that_imitates_a_pickle_stays_data(folder, was_imported, run_in):
    data = imitations()
    folder.write("items.jsonl", "\n".join(map(json.dumps, data)))
    folder.write("data.json", json.dumps(data))
    folder.write("steps.py", "def echo(value): return value\ndef mix(value): return [value, b'exact']")
    with serve(lambda request: Reply(data)) as site:
        sources = {
            "given": {"type": "start"},
            "fetched": {"type": "http", "url": site.url},
            "printed": {"type": "command", "argv": ["cat", "data.json"], "parse": "json"},
            "rows": {"type": "collect"},
            "signalled": {"type": "wait"},
        }
        nodes = {
            **sources,
            "each": {"type": "for_each", "file": "items.jsonl"},
            "echo": {"type": "python", "call": "steps:echo", "run_in": run_in},
            "all": {"type": "collect"},
            "mix": {"type": "python", "call": "steps:mix", "run_in": run_in},
        }
        edges = ["each -> echo -> rows", *(f"{name} -> all" for name in sources), "all -> mix"]
        folder.write("flow.json", json.dumps({"nodes": nodes, "edges": edges}))
        server = Server(folder)
        run_id = server.post("/api/runs", {"workflow": "flow", "input": data})["id"]
        server.report_once(run_id, "waiting")
        server.post(f"/api/runs/{run_id}/signal", {"address": "signalled", "data": data})
        expected = [[data] * len(sources), base64.b64encode(b"exact").decode()]
        assert server.report_once(run_id, "succeeded")["output"] == expected
        assert folder.fanfold("retry", run_id, "--rerun", "mix").json == expected
    assert not was_imported()


def test_looking_at_a_run_loads_nothing(folder, was_imported):
    script = """if True:
        import fanfold, tripwire
        from fanfold import Flow, gather
        flow = gather(Flow.of([tripwire.Marked()]).map(tripwire.give, label=tripwire.name), Flow.input())
        fanfold.run(flow, tripwire.Marked(), run_id="done")
        fanfold.run(flow.wait("ask", tripwire.name), tripwire.Marked(), run_id="waiting")
        fanfold.map(tripwire.give, [tripwire.Marked()], run_id="mapped")
    """
    subprocess.run([sys.executable, "-c", script], cwd=folder.path, env=folder.env, check=True)
    (folder.path / "imported").unlink()
    server = Server(folder)
    assert folder.fanfold("runs").code == 0 and server.get("/api/runs")
    for run_id in ("done", "waiting", "mapped"):
        assert folder.fanfold("show", run_id).code == folder.fanfold("show", run_id, "--json").code == 0
        assert "<Marked>" in folder.fanfold("show", run_id, "each[0]/give").out
        for path in ("", "/graph", "/outputs", "/steps", "/failures", "/timeline"):
            server.get(f"/api/runs/{run_id}{path}")
        server.get(f"/api/runs/{run_id}/items", node="each")
        server.get(f"/api/runs/{run_id}/step", address="each[0]/give")
    assert not was_imported()
