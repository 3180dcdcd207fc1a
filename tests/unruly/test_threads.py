"""Steps that cannot be stopped: a `def` in a thread, and coroutines that ignore cancellation or block the loop."""

import asyncio
import contextlib
import ctypes
import signal
import subprocess
import sys
import threading
import time

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, outcome, python

import fanfold
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

pytestmark = [pytest.mark.xdist_group("waiting"), pytest.mark.fresh_processes]

STEPS = """
    import concurrent.futures, os, time

    def save(number):
        with open("calls", "a") as log:
            print("begin", number, file=log, flush=True)
            while number and not os.path.exists("go"):
                time.sleep(0.005)
            with concurrent.futures.ThreadPoolExecutor() as executor:  # Even while the process is exiting.
                executor.submit(print, "end", number, file=log).result()
        return number
"""
FLOW = """
    concurrency: 2
    nodes:
      each: {type: for_each, items: [1, 2, 3]}
      save: {type: python, call: "steps:save"}
      all: {type: collect}
    edges: [each -> save -> all]
"""


@pytest.fixture
def quick_to_abandon(monkeypatch):
    monkeypatch.setattr("fanfold.runner.attempts.LEAST_SECONDS_TO_ABANDON", 0.05)


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def test_a_stopped_command_waits_for_its_threads_and_another_process_does_not_repeat_them(folder, store):
    folder.write("steps.py", STEPS)
    folder.write("flow.yaml", FLOW)
    first = folder.start("run", "flow.yaml", "--run-id", "r")
    wait_until(lambda: len(folder.lines("calls")) == 2)
    first.send_signal(signal.SIGINT)
    assert "2 steps that are still finishing" in next(line for line in first.stderr if "waiting up to" in line)
    assert "cancelled; 2 steps still finishing" in folder.fanfold("show", "r").out

    second = folder.start("resume", "r")
    next(line for line in second.stderr if "waits for each[0]/save" in line)
    assert len(folder.lines("calls")) == 2, "the two old calls keep both slots"
    folder.write("go", "")
    assert (folder.finish(first).code, folder.finish(second).json) == (130, [1, 2, 3])
    assert sorted(folder.lines("calls")) == [f"{edge} {number}" for edge in ("begin", "end") for number in (1, 2, 3)]
    assert folder.fanfold("show", "r", "--json").json["finishing"] == 0


def test_a_script_gets_its_result_at_once_and_exits_only_when_the_loser_has_finished(folder):
    folder.write("steps.py", STEPS)
    script = """if True:
        import fanfold, pathlib
        save, first = {"type": "python", "call": "steps:save"}, {"type": "gate", "mode": "any", "rest": "cancel"}
        nodes = {"each": {"type": "for_each", "items": [1, 0]}, "save": save, "first": first}
        run = fanfold.run({"nodes": nodes, "edges": ["each -> save -> first"]}, run_id="r")
        print(run.output["results"][0]["data"], run.progress.finishing, flush=True)
    """
    options = {"cwd": folder.path, "env": folder.env, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **options) as process:
        assert (process.stdout.readline(), "1 step that is still" in process.stderr.readline()) == ("0 1\n", True)
        folder.write("go", "")
    assert (process.returncode, folder.lines("calls")[-1]) == (0, "end 1")
    assert folder.fanfold("show", "r", "each[0]/save", "--json").json["output"] == 1


@pytest.mark.parametrize("where", ["file", "none"])
@pytest.mark.parametrize(
    ("how", "options", "repeats"), [("resume", {}, 0), ("retry", {}, 0), ("retry", {"rerun": "work"}, 2)]
)
def test_going_on_in_the_same_process_never_runs_an_item_twice_at_once(tmp_path, release, where, how, options, repeats):
    live, calls, most = set(), [], []

    def work(item):
        assert item not in live
        live.add(item)
        calls.append(item)
        most.append(len(live))
        release.wait()
        live.remove(item)
        return item

    async def scenario():
        async with fanfold.Engine(tmp_path / "runs.db" if where == "file" else "none") as engine:
            await engine.start(mapped(python(work), concurrency=2), [1, 2, 3], run_id="r")
            await until(lambda: len(live) == 2)
            await engine.cancel("r")
            run = await getattr(engine, how)("r", wait=False, **options)
            await until(lambda: run.progress.finishing == 2 and run.progress.nodes[1].waiting == 3)
            release.set()
            return (await run).output

    assert (asyncio.run(scenario()), len(calls), max(most)) == ([1, 2, 3], 3 + repeats, 2)


@pytest.mark.parametrize("is_handled", [False, True])
def test_what_a_call_returns_after_its_timeout_is_not_paid_for_again(tmp_path, release, is_handled):
    calls = []

    def work():
        calls.append(release.wait())
        return "paid"

    nodes = {"work": python(work, timeout=0.01), "other": {"type": "transform", "value": "handled"}}
    flow = {"nodes": nodes, "edges": ["work.error -> other"]} if is_handled else chain(work=nodes["work"])

    async def scenario():
        async with fanfold.Engine(tmp_path / "runs.db") as engine:
            run = await outcome(engine.run(flow, run_id="r"))
            assert run.steps["work"].error["type"] == "Timeout"
            release.set()
            return (await engine.retry("r", flow=flow)).output

    assert (asyncio.run(scenario()), calls) == ("handled" if is_handled else "paid", [True])


def test_a_thread_that_outlives_its_timeout_is_abandoned(quick_to_abandon, release):
    def work(item):
        if item < 2 and fanfold.current_step().attempt == 1:
            release.wait()
        return item

    step = python(work, timeout=0.3, retries=1, retry_delay=0, pool="one")
    run = fanfold.run(mapped(step, concurrency=1, pools={"one": {"concurrency": 1}}), [0, 1, 2], store="none")
    [note] = run.progress.notes
    assert (run.output, run.progress.finishing) == ([0, 1, 2], 0)
    assert all(words in note for words in ("each[0]/work", "abandoned", "1 more", "run_in: process"))


def test_a_coroutine_that_ignores_cancellation_keeps_neither_its_run_nor_its_program_up(folder):
    script = """if True:
        import asyncio, fanfold, fanfold.runner.attempts
        fanfold.runner.attempts.LEAST_SECONDS_TO_ABANDON = 0.05

        async def poll(item):
            while item:
                try:
                    await asyncio.sleep(1)
                except:
                    pass
            return item

        options = {"timeout": 0.05, "tolerate": "all", "concurrency": 1, "store": "none"}
        print(fanfold.map(poll, [1, 0], **options), asyncio.run(fanfold.amap(poll, [1, 0], **options)))
    """
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr.count("abandoned")) == (0, "[0] [0]\n", 2)
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize("timeout_on", ["step", "join", "workflow"])
def test_a_blocked_loop_is_named_and_times_out_nothing_that_finished_in_time(tmp_path, caplog, timeout_on):
    async def block():
        while not (tmp_path / "began").exists():
            await asyncio.sleep(0.005)
        (tmp_path / "go").touch()
        time.sleep(1.5)

    script = "echo x >> began; until test -e go; do sleep 0.01; done; echo done"
    timeout = {timeout_on: {"timeout": 1}}
    nodes = {
        "go": {"type": "start"},
        "quick": {"type": "command", "argv": ["sh", "-c", script], "cwd": str(tmp_path), **timeout.get("step", {})},
        "blocker": python(block),
        "both": {"type": "collect", **timeout.get("join", {})},
    }
    flow = {"nodes": nodes, "edges": ["go -> quick, blocker -> both"], **timeout.get("workflow", {})}
    assert fanfold.run(flow, store="none", run_id="r").output == ["done\n", None]
    assert "blocker of run r blocks the event loop" in caplog.text


def test_many_short_blocks_are_named_too(caplog):
    async def nap(item):
        time.sleep(0.02)

    fanfold.map(nap, range(64), store="none")
    assert "/nap of run" in caplog.text


def test_a_step_that_holds_the_gil_is_named(caplog):
    def hog():
        ctypes.PyDLL(None).usleep(2_300_000)
        wait_until(lambda: caplog.text)

    fanfold.run(chain(hog=python(hog)), store="none", run_id="r")
    assert ("hog of run r" in caplog.text, "holds the GIL" in caplog.text) == (True, True)


@pytest.mark.parametrize("timeout_on", ["join", "workflow"])
def test_a_thread_that_a_wider_timeout_cut_off_is_abandoned_too(tmp_path, quick_to_abandon, release, timeout_on):
    timeout, calls = {timeout_on: {"timeout": 0.2}}, []

    def work(item):
        calls.append(item)
        return release.wait() if len(calls) == 1 else item

    async def scenario():
        async with fanfold.Engine(tmp_path / "runs.db") as engine:
            flow = mapped(python(work), gather=timeout.get("join"), concurrency=1, **timeout.get("workflow", {}))
            assert (await outcome(engine.run(flow, [7], run_id="r"))).error.type == "Timeout"
            return (await engine.retry("r", flow=mapped(python(work), concurrency=1))).output

    assert (asyncio.run(scenario()), calls) == ([7], [7, 7])


def test_a_late_result_follows_its_item_to_another_index(tmp_path, release):
    calls = []

    def work(item):
        calls.append(item)
        return release.wait() and item if item == "slow" else item

    async def scenario():
        async with fanfold.Engine(tmp_path / "runs.db") as engine:
            await outcome(engine.run(mapped(python(work, timeout=0.01), {"items": ["slow"]}), run_id="r"))
            run = await engine.retry("r", flow=mapped(python(work), {"items": ["new", "slow"]}), wait=False)
            await until(
                lambda: run.progress.finishing == run.progress.nodes[1].waiting == run.progress.nodes[1].done == 1
            )
            release.set()
            return (await run).output

    assert (asyncio.run(scenario()), calls) == (["new", "slow"], ["slow", "new"])


def test_a_suspended_process_does_not_hold_up_the_next_for_ever(folder, store):
    folder.write("steps.py", STEPS)
    folder.write("flow.yaml", FLOW)
    first = folder.start("run", "flow.yaml", "--run-id", "r")
    wait_until(lambda: len(folder.lines("calls")) == 2)
    first.send_signal(signal.SIGINT)
    next(line for line in first.stderr if "waiting up to" in line)
    first.send_signal(signal.SIGSTOP)
    second = folder.start("resume", "r")
    assert f"in process {first.pid}" in next(line for line in second.stderr if "waits for" in line)
    folder.write("go", "")
    with contextlib.closing(Store(resolve_location(store))) as opened:  # As it will be in half a minute.
        opened.database.write(lambda: opened.database.execute("UPDATE finishing SET expires = 0"))
    assert folder.finish(second).json == [1, 2, 3]
    first.kill()


def test_losers_that_never_return_do_not_stall_their_run(quick_to_abandon, release, monkeypatch):
    monkeypatch.setattr("fanfold.runner.given_up._SECONDS_FOR_UNWANTED_CALLS", 0.05)
    ways = (lambda item: item.then(lambda _: release.wait())), (lambda item: item.then(abs))
    flow = fanfold.Flow.input().each(lambda item: item.race(*ways))

    run = fanfold.run(flow, list(range(6)), concurrency=2, store="none")

    assert run.output == list(range(6))
    assert "would not stop and was abandoned" in run.progress.notes[0]
