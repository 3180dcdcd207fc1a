"""Steps that read, copy or delete the store or kill its process, and processes that stall while they write to it."""

import contextlib
import fcntl
import os
import signal
import sqlite3
import threading

import psutil
import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, python

import fanfold
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

pytestmark = [pytest.mark.xdist_group("waiting"), pytest.mark.fresh_processes]

STEPS = """
    import os, pathlib, signal, time

    def read_everything(_):
        for path in pathlib.Path().rglob("*"):
            if path.is_file():
                path.read_bytes()
        return list(range(10))

    def charge(number):
        with open("charges", "a") as log:
            print(number, file=log)
        while not os.path.exists("go"):
            time.sleep(0.01)
        if number == 9 and not os.path.exists("died"):
            open("died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return number
"""
FLOW = """
    concurrency: 1
    nodes:
      read: {type: python, call: "steps:read_everything"}
      each: {type: for_each}
      charge: {type: python, call: "steps:charge"}
      all: {type: collect}
    edges: [read -> each -> charge -> all]
"""


def integrity_of(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA integrity_check").fetchall()


def test_a_step_that_reads_the_store_costs_no_commit_and_no_lock(folder):
    folder.write("steps.py", STEPS)
    folder.write("flow.yaml", FLOW)
    folder.write("other.yaml", "nodes: {go: {type: start}}")
    owner = folder.start("run", "flow.yaml", "--run-id", "r")
    wait_until(lambda: folder.lines("charges"))

    assert "being driven by another process" in folder.fanfold("resume", "r").err
    assert folder.fanfold("run", "other.yaml").code == 0
    folder.write("go", "")
    assert folder.finish(owner).code == -signal.SIGKILL

    assert folder.fanfold("resume", "r").json == list(range(10))
    assert folder.lines("charges") == [*"0123456789", "9"]
    assert [run["status"] for run in folder.fanfold("runs", "--json").json] == ["succeeded"] * 2
    assert integrity_of(folder.path / ".fanfold/runs.db") == [("ok",)]


@pytest.mark.parametrize("ending", ["", "-wal", "-lock"])
def test_deleting_a_file_of_the_store_stops_the_run(tmp_path, ending):
    calls = []

    def work(number):
        calls.append(number)
        if number == 2:
            os.remove(f"{tmp_path}/runs.db{ending}")

    with pytest.raises(fanfold.StoreError, match=f"runs.db{ending} was deleted"):
        fanfold.run(mapped(python(work), concurrency=1), list(range(9)), store=tmp_path / "runs.db")
    assert calls == [0, 1, 2]


def test_a_step_that_kills_the_children_of_its_process(store):
    def clean_up():
        [holder] = [child for child in psutil.Process().children() if "connection_host" in str(child.cmdline())]
        holder.kill()
        wait_until(lambda: holder.pid not in psutil.pids())

    def status():
        with contextlib.closing(Store(resolve_location(store))) as opened:
            return opened.named("r").status

    assert fanfold.run(chain(kill=python(clean_up), look=python(status)), store=store, run_id="r").output == "running"


def test_an_engine_that_stalls_in_a_transaction_holds_up_no_other_and_loses_nothing(store):
    fanfold.run(chain(go={"type": "start"}), store=store, run_id="r")
    is_inside, may_go_on, passes = threading.Event(), threading.Event(), []

    def stall():
        passes.append(stalled.database.query("UPDATE runs SET created = created + 1 RETURNING created"))
        is_inside.set()
        may_go_on.wait()

    with contextlib.closing(Store(resolve_location(store), drives_runs=True)) as stalled:
        writer = threading.Thread(target=stalled.database.write, args=[stall])
        writer.start()
        is_inside.wait()
        try:
            assert fanfold.run(chain(go={"type": "start"}), 7, store=store, run_id="r", retry=True).output == 7
        finally:
            may_go_on.set()
            writer.join()
        assert passes == [[(stalled.named("r").created,)]] * 2, "the transaction was begun again, and counted once"


def test_a_frozen_writer_blocks_no_reader_and_is_named_by_a_writer(folder):
    path = folder.path / ".fanfold/runs.db"
    fanfold.run(chain(go={"type": "start"}), store=path, run_id="r")
    with contextlib.closing(Store(path)) as store, open(f"{path}-lock", "r+") as lock_file:
        fcntl.lockf(lock_file, fcntl.LOCK_EX, 1, 0)
        assert [folder.fanfold(*command).code for command in (["runs"], ["show", "r"])] == [0, 0]
        store.database.hurry()  # As on SIGTERM. Otherwise it would wait for 30 s.
        with pytest.raises(fanfold.StoreError, match=f"process {os.getpid()} has kept it locked"):
            store.tidy()
