"""Several processes on one database, while they or the database fail."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import postgres
from support.command_line import wait_until
from support.postgres import sql
from support.serving import Server

from fanfold.store.location import resolve_location
from fanfold.store.store import Store

FILES = {
    "steps.py": """
        import asyncio, os, fanfold
        async def work(item):
            step = fanfold.current_step()
            with open("calls", "a") as calls:
                calls.write(f"{step.run_id} {step.address}\\n")
            while not os.path.exists(f"go-{os.getpid()}") and item >= len(open("allowed").read()):
                await asyncio.sleep(0.1)
            return [item, os.getpid()]
        def check(cell):
            assert cell != 7, "unlucky"
            return cell
    """,
    "allowed": "x",
    "held.yaml": """
        nodes:
          each: {type: for_each, range: 6, concurrency: 1}
          work: {type: python, call: "steps:work"}
          all: {type: collect}
        edges: [each -> work -> all]
    """,
    "grid.yaml": """
        nodes:
          rows: {type: for_each, range: 3, as: row}
          größen: {type: for_each, range: 4}
          check: {type: python, call: "steps:check", args: {cell: "{{ row * 4 + $item }}"}}
          row: {type: collect}
          all: {type: collect}
        edges: [rows -> größen -> check -> row -> all]
    """,
    "ask.yaml": "nodes: {ask: {type: wait, timeout: 55s}}",
}
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"


@pytest.fixture(autouse=True)
def workflows(folder):
    for name, text in FILES.items():
        folder.write(name, text)


def allow(folder, items):
    folder.write("allowed.new", "x" * items).replace(folder.path / "allowed")


def recorded_steps(url):
    with closing(Store(resolve_location(url))) as store:
        entries = ((run.id, entry) for run in store.runs() for entry in store.all_entries(run.try_key))
        return Counter(f"{run} {entry.address}" for run, entry in entries if entry.event == "done")


def test_two_servers_finish_200_runs_though_one_is_killed_and_the_database_restarts(folder, needs_postgres):
    with postgres.running() as database:
        url = database.url()
        servers = doomed, survivor = [Server(folder, "--store", url) for _ in range(2)]
        with ThreadPoolExecutor(4) as clients:
            list(clients.map(lambda n: servers[n % 2].post("/api/runs", {"workflow": "held"}), range(200)))
        wait_until(lambda: len(folder.lines("calls")) == 400)
        [(connections,)] = sql(url, CONNECTIONS + " AND backend_type = 'client backend'")
        assert 2 <= connections <= 10  # A server opens its readers as it needs them.

        allow(folder, 3)
        wait_until(lambda: len(folder.lines("calls")) >= 500)
        doomed.process.kill()
        doomed.process.wait()
        before_kill, calls_at_kill = recorded_steps(url), len(folder.lines("calls"))
        wait_until(lambda: len({call for call in folder.lines("calls") if "[3]" in call}) == 200)

        allow(folder, 5)
        wait_until(lambda: any("[4]" in call for call in folder.lines("calls")))
        before_restart, calls_at_restart = recorded_steps(url), len(folder.lines("calls"))
        database.stop()
        allow(folder, 6)
        database.start()
        wait_until(lambda: len(survivor.get("/api/runs", status="succeeded", limit=200)["runs"]) == 200)

        calls = folder.lines("calls")
        assert (len(before_kill) >= 300, len(before_restart) >= 600) == (True, True)
        assert not before_kill.keys() & calls[calls_at_kill:]
        assert not before_restart.keys() & calls[calls_at_restart:]
        assert (len(set(calls)), len(calls) <= 1200 + 100) == (1200, True)  # One step of each lost run was in flight.
        assert recorded_steps(url) == Counter(set(calls))
        with closing(Store(resolve_location(url))) as store:
            runs = store.runs()
        for run in runs:
            assert [item for item, _ in survivor.get(f"/api/runs/{run.id}")["output"]] == list(range(6))
        assert sql(url, CONNECTIONS + " AND backend_type = 'client backend'")[0][0] <= 6

        database.stop()
        refused = survivor.ask("GET", "/api/runs")
        assert (refused.status, b"cannot read the store" in refused.body) == (503, True)
        assert database.password not in refused.body.decode() + survivor.log + doomed.log
        assert "Traceback" not in survivor.log


def test_either_server_takes_a_signal_or_a_cancel_for_a_run_of_the_other(folder, database):
    servers = [Server(folder, "--store", database) for _ in range(2)]
    for owner, other in (servers, servers[::-1]):
        asking, held = (owner.post("/api/runs", {"workflow": name})["id"] for name in ("ask", "held"))
        assert other.get(f"/api/runs/{asking}")["status"] == "running"
        other.post(f"/api/runs/{asking}/signal", {"address": "ask", "data": "yes"})
        assert other.report_once(asking, "succeeded")["output"] == "yes"
        assert other.ask("POST", f"/api/runs/{held}/resume").status == 409
        assert other.post(f"/api/runs/{held}/cancel")["status"] == "cancelled"
    assert sql(database, "SELECT DISTINCT epoch FROM fanfold.runs") == [(1,)], "no run changed hands"


@pytest.mark.fresh_processes
def test_owners_that_were_paused_or_cut_off_are_replaced_and_commit_nothing_more(folder, database, relay):
    def everything():
        return [sql(database, f"SELECT * FROM fanfold.{table} ORDER BY 1") for table in ("runs", "journal", "progress")]

    stores = {"paused": database, "cut-off": relay.url}
    owners = [folder.start("run", "held.yaml", "--run-id", name, "--store", url) for name, url in stores.items()]
    wait_until(lambda: len(folder.lines("calls")) == 4)
    heir = Server(folder, "--store", database)
    folder.write(f"go-{heir.process.pid}", "")
    owners[0].send_signal(signal.SIGSTOP)
    relay.is_silent = True
    for name, owner in zip(stores, owners, strict=True):
        pids = [pid for _, pid in heir.report_once(name, "succeeded")["output"]]
        assert pids == [owner.pid, *[heir.process.pid] * 5]
    before, calls = everything(), folder.lines("calls")

    allow(folder, 6)
    owners[0].send_signal(signal.SIGCONT)
    relay.is_silent = False
    for done in map(folder.finish, owners):
        assert (done.code, done.out, "taken this run over" in done.err) == (1, "", True), done.err
    assert (everything(), folder.lines("calls")) == (before, calls)


def test_a_run_that_cannot_be_replayed_is_not_taken_over_again_and_again(folder, database):
    def lose(run_id):
        owner = folder.start("run", "held.yaml", "--run-id", run_id, "--store", database)
        wait_until(lambda: f"{run_id} each[1]/work" in folder.lines("calls"))
        owner.kill()
        owner.wait()

    lose("spoilt")
    sql(database, "UPDATE fanfold.definitions SET body = replace(body, 'range: 6', 'items: [7, 8]')")
    heir = Server(folder, "--store", database)
    folder.write(f"go-{heir.process.pid}", "")
    epoch = "SELECT epoch FROM fanfold.runs WHERE id = 'spoilt'"
    wait_until(lambda: heir.log.count("fanfold retry spoilt") == 2)  # On starting, and at the watch's first try.
    before = sql(database, epoch)
    folder.write("held.yaml", FILES["held.yaml"].replace("range: 6", "range: 5"))
    lose("sound")
    heir.report_once("sound", "succeeded")
    assert sql(database, epoch) == before


def test_finding_what_failed_and_mending_it(folder, database):
    server = Server(folder, "--store", database)
    failed = "rows[1]/größen[3]/check"
    assert server.post("/api/runs", {"workflow": "grid", "id": "r"}, wait="true")["error"]["address"] == failed

    def addresses(rows, **query):
        return [row["address"] for row in server.get(f"/api/runs/r/{rows}", **query)[rows]]

    assert addresses("items", node="rows", status="failed") == ["rows[1]"]
    assert sorted(addresses("items", under="rows[2]")) == [f"rows[2]/größen[{n}]" for n in range(4)]
    assert (len(addresses("steps", node="check")), len(addresses("steps", under="rows[0]/größen[1]"))) == (12, 1)
    cause = server.get("/api/runs/r")["causes"][0]["id"]
    assert addresses("steps", status="failed") == addresses("failures", cause=cause, under="rows[1]") == [failed]
    assert server.get("/api/runs/r/step", address=failed)["input"] == {"cell": 7}
    assert len(server.get("/api/runs/r/timeline", under="rows[1]")["steps"]) == 4
    assert len(server.get("/api/runs/r/graph")["nodes"]) == 5
    assert [run["id"] for run in server.get("/api/runs", workflow="grid", status="failed")["runs"]] == ["r"]
    assert server.ask("GET", "/api/runs/no%00such").status == 404

    folder.write("steps.py", "def check(cell): return cell")
    assert server.post("/api/runs/r/retry", {"dry_run": True}) == {"reused": 11, "to_run": 1}
    assert server.post("/api/runs/r/retry", wait="true")["output"][1] == [4, 5, 6, 7]
