"""Looking into a store, clearing it out, and what happens when it cannot be used."""

import contextlib
import ctypes
import json
import os
import random
import resource
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support import postgres

FLOW = """
    nodes:
      each: {type: for_each, label: $item.name}
      work: {type: python, call: "steps:work", retries: 1, retry_delay: 0}
      all: {type: collect}
    edges: [each -> work -> all]
"""
STEPS = """
    import random

    def work(item):
        if item["name"].startswith("bad"):
            raise ValueError(f"no price for '{item['name']}'")
        # Random bytes take their room in the store, however it compresses them.
        return item["name"] + random.Random(item["name"]).randbytes(item.get("size", 0)).hex()
"""


@pytest.fixture(autouse=True)
def workflow(folder):
    folder.write("flow.yaml", FLOW)
    folder.write("steps.py", STEPS)


def run(folder, run_id, *names, size=0, arguments=(), **options):
    items = str([{"name": name, "size": size} for name in names]).replace("'", '"')
    return folder.fanfold("run", "flow.yaml", "--run-id", run_id, "--input", items, *arguments, **options)


def assert_refused(done, said):
    assert (done.code, done.out) == (2, "")
    assert said in done.err
    assert "Traceback" not in done.err


def test_show_names_failed_items_by_label_and_cause(folder, store):
    run(folder, "r", "good", *(f"bad-{letter}" for letter in "abcdefghijklmnopqrstuvwxy"))
    shown = folder.fanfold("show", "r").out
    assert all(text in shown for text in ("25 x work: ValueError", "(item bad-a)", "and 5 more", "fanfold retry r"))
    [cause] = folder.fanfold("show", "r", "--all", "--json").json["causes"]
    assert (cause["count"], len({example["item"] for example in cause["examples"]})) == (25, 25)

    step = folder.fanfold("show", "r", "each[1]/work", "--json").json
    assert (step["status"], step["input"]["name"], len(step["attempts"])) == ("failed", "bad-a", 2)
    assert "steps.py" in step["error"]["traceback"]
    assert 'output: "good"' in folder.fanfold("show", "r", "each[0]/work").out
    assert "BranchFailed" in folder.fanfold("show", "r", "all").out
    assert_refused(folder.fanfold("show", "r", "each[26]/work"), "26 items")
    assert_refused(folder.fanfold("show", "r", "each[0]/wrk"), "did you mean")


def test_looking_makes_no_file(folder):
    assert_refused(folder.fanfold("show", "last"), "no store")
    assert (folder.fanfold("runs", "--json").json, (folder.path / ".fanfold").exists()) == ([], False)


def test_naming_a_run(folder, store):
    for run_id in ("may", "may-2", "march"):
        run(folder, run_id)
    found = [folder.fanfold("show", name, "--json").json["id"] for name in ("last", "may", "may-")]
    assert found == ["march", "may", "may-2"]
    assert_refused(folder.fanfold("resume", "ma"), "several")
    assert_refused(folder.fanfold("cancel", "mrach"), "did you mean 'march'")


def test_prune_spares_what_is_young_or_can_continue(folder, store):
    run(folder, "succeeded", "x", size=1_500_000)
    run(folder, "failed", "bad")
    folder.write("ask.yaml", "nodes: {ask: {type: wait}}")
    folder.fanfold("run", "ask.yaml", "--run-id", "waiting")

    def prune(*options):
        return folder.fanfold("prune", "--json", "--older-than", *options).json["removed"]

    assert (prune("1h"), prune("0s", "--dry-run"), prune("0s")) == ([], ["succeeded"], ["succeeded"])
    if isinstance(store, Path):
        assert store.stat().st_size < 1_000_000
    else:
        assert postgres.sql(store, "SELECT count(*) FROM fanfold.outputs") == [(0,)]
    assert [each["id"] for each in folder.fanfold("runs", "--json").json] == ["waiting", "failed"]
    assert prune("0s", "--unfinished") == ["waiting", "failed"]
    assert run(folder, "failed", "good").json == ["good"]


@pytest.mark.fresh_processes
def test_a_full_disk_stops_the_run_and_loses_nothing(folder):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    names = [f"{number:02}" for number in range(40)]
    stopped = run(folder, "r", *names, size=20_000, arguments=["--concurrency", 2], preexec_fn=little_room)
    assert (stopped.code, stopped.out, "Traceback" in stopped.err) == (1, "", False)
    assert "cannot write to the store" in stopped.err
    assert stopped.err.endswith("fanfold resume r\n")
    assert folder.fanfold("resume", "r").json == [name + random.Random(name).randbytes(20_000).hex() for name in names]


def heed_permissions():
    if os.geteuid() == 0:
        drop_from_bounding_set, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)


@pytest.mark.fresh_processes
def test_a_read_only_folder(folder):
    (folder.path / "locked").mkdir(0o500)
    done = run(folder, "r", arguments=["--store", "locked/runs.db"], preexec_fn=heed_permissions)
    assert_refused(done, "Permission denied")


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.write_text("name,price\n" * 50), "not a fanfold store"),
        (lambda path: (path.unlink(), sql(path, "CREATE TABLE orders (id)")), "not a fanfold store"),
        (lambda path: sql(path, "PRAGMA user_version = 999"), "newer version"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 20_000), "damaged"),
    ],
    ids=["text", "foreign", "newer", "damaged"],
)
def test_a_file_that_cannot_serve_as_a_store_is_left_alone(folder, spoil, said):
    run(folder, "first")
    path = folder.path / ".fanfold/runs.db"
    spoil(path)
    before = path.read_bytes()
    assert_refused(run(folder, "second"), said)
    assert_refused(folder.fanfold("runs"), said)
    assert path.read_bytes() == before


def test_processes_that_start_together_share_a_new_store(folder, store):
    processes = [folder.start("run", "flow.yaml", "--input", "[]") for _ in range(4)]
    assert [folder.finish(process).json for process in processes] == [[]] * 4
    assert len(folder.fanfold("runs", "--json").json) == 4


def test_a_result_that_is_stored_in_parts_comes_back_whole(folder, store):
    folder.write("steps.py", "def pad(n):\n    return f'{n:08}' * 875")
    nodes = {"each": {"type": "for_each", "range": 10_000}, "pad": {"type": "python", "call": "steps:pad"}}
    flow = {"nodes": nodes | {"all": {"type": "collect"}}, "edges": ["each -> pad -> all"]}
    folder.write("flow.json", json.dumps(flow))
    # The result stays out of this process, since the children that other tests measure inherit its peak memory.
    for command in (["run", "flow.json", "--run-id", "vast"], ["resume", "vast"]):
        with open(folder.path / "result.json", "w") as result:
            argv = [sys.executable, "-m", "fanfold", *command]
            subprocess.run(argv, cwd=folder.path, env=folder.env, stdout=result, check=True)
    with open(folder.path / "result.json") as result:
        assert all(result.read(7003) == ("," if n else "[") + json.dumps(f"{n:08}" * 875) for n in range(10_000))
        assert result.read() == "]\n"
