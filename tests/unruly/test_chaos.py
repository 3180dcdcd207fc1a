"""Every kind of unruly step at once, under seeded kills and stops, with the effects logged outside the store."""

import contextlib
import json
import random
import signal
import sqlite3
import uuid
from collections import Counter

import psutil
import pytest
from support.command_line import is_alive, wait_until

from fanfold.store.records import Event
from fanfold.store.store import Store

pytestmark = pytest.mark.fresh_processes

KINDS = ["reads", "pools", "spawns", "daemonizes", "naps", "hogs", "is_large", "hangs", "blocks", "is_deaf", "command"]
STEPS = """
    import asyncio, contextlib, ctypes, fcntl, multiprocessing, os, pathlib, subprocess, time
    import fanfold, fanfold.runner.attempts

    fanfold.runner.attempts.LEAST_SECONDS_TO_ABANDON = 0.2

    def log(text):
        descriptor = os.open("../effects", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, f"{text}\\n".encode())
        os.close(descriptor)

    @contextlib.contextmanager
    def alone(item):
        '''The system frees the lock of a call that is killed, so one that is taken means a live twin.'''
        log(f"call {item['n']}")
        with open(f"../locks/{item['n']}", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log(f"twin {item['n']}")
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)

    def in_thread(item):
        kind = item["kind"]
        with alone(item):
            if kind == "reads":
                for path in pathlib.Path().rglob("*"):
                    with contextlib.suppress(OSError):
                        path.read_bytes()
            elif kind in ("pools", "spawns"):
                with multiprocessing.get_context("fork" if kind == "pools" else "spawn").Pool(1) as pool:
                    assert pool.map(abs, [-1]) == [1]
            elif kind == "daemonizes":
                subprocess.run("setsid sleep 600 >/dev/null 2>&1 &", shell=True, check=True)
            elif kind == "naps":
                time.sleep(0.8)
            elif kind == "hogs":
                ctypes.PyDLL(None).usleep(200_000)
            return [item["n"], "x" * 1_000_000 * (kind == "is_large")]

    def hangs(item):
        with alone(item):
            if fanfold.current_step().attempt == 1:
                time.sleep(600)
            return [item["n"]]

    async def on_loop(item):
        with alone(item):
            time.sleep(0.2 * (item["kind"] == "blocks"))
            while item["kind"] == "is_deaf" and fanfold.current_step().attempt == 1:
                with contextlib.suppress(BaseException):
                    await asyncio.sleep(600)
            return [item["n"]]
"""
FLOW = """
    concurrency: 4
    nodes:
      each: {type: for_each}
      route:
        type: switch
        cases:
          hangs: $item.kind === "hangs"
          on_loop: '["blocks", "is_deaf"].includes($item.kind)'
          command: $item.kind === "command"
      in_thread: {type: python, call: "steps:in_thread"}
      hangs: {type: python, call: "steps:hangs", timeout: 0.3, retries: 9, retry_delay: 0}
      on_loop: {type: python, call: "steps:on_loop", timeout: 0.6, retries: 9, retry_delay: 0}
      command:
        type: command
        argv: [sh, -c, "echo call $0 >> ../effects; setsid sleep 600 >/dev/null 2>&1 & echo [$0]", "{{ $item.n }}"]
        parse: json
      number: {type: transform, value: "{{ $input[0] }}"}
      all: {type: collect, to: out.json}
    edges:
      - each -> route
      - route.default -> in_thread -> number -> all
      - route.hangs -> hangs -> number
      - route.on_loop -> on_loop -> number
      - route.command -> command -> number
"""


def recorded_items(path):
    with contextlib.closing(Store(path)) as store:
        entries = store.all_entries(store.named("r").try_key)
        return {json.loads(bytes(e.output))[0] for e in entries if e.event in (Event.DONE, Event.LATE)}


def processes_with(token):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process.pid] * (process.environ().get("CHAOS") == token and is_alive(process.pid))
    return found


@pytest.mark.parametrize("seed", range(2))
def test_unruly_steps_under_kills_and_stops(folder, seed):
    chance = random.Random(seed)
    kinds = chance.sample(KINDS * 4, len(KINDS) * 4)
    folder.write("project/steps.py", STEPS)
    folder.write("project/flow.yaml", FLOW)
    folder.write("project/other.yaml", "nodes: {go: {type: start}}")
    (folder.path / "locks").mkdir()
    folder.env["CHAOS"] = token = uuid.uuid4().hex
    here, path = {"cwd": folder.path / "project"}, folder.path / "project/.fanfold/runs.db"

    def calls():
        return Counter(int(line.split()[1]) for line in folder.lines("effects") if line.startswith("call"))

    items = json.dumps([{"n": number, "kind": kind} for number, kind in enumerate(kinds)])
    processes = [folder.start("run", "flow.yaml", "--run-id", "r", "--input", items, **here)]
    calls_when_recorded = {}
    for how in chance.sample(
        [signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "cancel"], 6
    ):
        enough = calls().total() + chance.randint(2, 6)
        wait_until(lambda: calls().total() >= enough or processes[-1].poll() is not None)  # noqa: B023
        if how == "cancel":
            folder.fanfold("cancel", "r", **here)
        else:
            processes[-1].send_signal(how)
        with contextlib.closing(Store(path)) as store:
            wait_until(lambda: store.named("r").status != "running")
        calls_when_recorded = {number: calls()[number] for number in recorded_items(path)} | calls_when_recorded
        # The process that was stopped may still be waiting for its threads, beside the next one and beside another run.
        processes += [folder.start("run", "other.yaml", **here), folder.start("resume", "r", **here)]

    ended = [folder.finish(process) for process in processes]
    assert not [each.err for each in ended if "Traceback" in each.err]
    assert (ended[-1].code, json.loads((folder.path / "project/out.json").read_text())) == (0, list(range(len(kinds))))
    assert calls_when_recorded and calls_when_recorded == {number: calls()[number] for number in calls_when_recorded}
    twins = {kinds[int(line.split()[1])] for line in folder.lines("effects") if line.startswith("twin")}
    assert twins <= {"hangs", "is_deaf"}, "only a call that was abandoned may have a twin"
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT status, count(*) FROM runs GROUP BY 1").fetchall() == [("succeeded", 7)]
    wait_until(lambda: not processes_with(token))
