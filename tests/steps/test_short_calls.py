"""Short calls go to worker processes several at a time, and each still has a fate of its own."""

import asyncio
import logging
import os
import sys
import time
from pathlib import Path

import pytest
from support.command_line import wait_until

import fanfold
from fanfold.base.quantities import count_cpus
from fanfold.errors import StepError
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.processes import workers
from fanfold.steps.processes.workers import Processes, ProcessFunction
from fanfold.steps.python.arguments import Passing

ITEMS = range(160)
ODD_ONE = 100
"""By the time that it comes, calls are known to be short."""
OPTIONS = {"run_in": "process", "store": "none", "pool": fanfold.Pool("wide", concurrency=64)}


@pytest.fixture
def with_cores(monkeypatch):
    """No call counts as slow here, so queues form however busy the machine is."""
    monkeypatch.setattr(workers, "_SECONDS_AHEAD", 60)
    return lambda count: monkeypatch.setattr(workers, "count_cpus", lambda: count)


def make_step(at_odd_one=lambda: None):
    """A worker gets a copy of it, and so need not import this module."""

    def step(item):
        with open("calls", "a") as calls:
            calls.write(f"{item}\n")
        if item == ODD_ONE:
            at_odd_one()
        return item

    return step


def waiting_for(name):
    def wait():
        deadline = time.monotonic() + 30
        while not os.path.exists(name):
            assert time.monotonic() < deadline, f"'{name}' never came"
            time.sleep(0.002)

    return wait


def calls_made():
    return sorted(map(int, Path("calls").read_text().split()))


@pytest.mark.parametrize(
    ("mishap", "error"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: os._exit(3), fanfold.FanfoldError),
        (lambda: time.sleep(600), TimeoutError),
    ],
    ids=["raises", "crashes", "hangs"],
)
def test_a_call_fails_alone_and_those_around_it_are_made_once(with_cores, mishap, error):
    with_cores(1)
    results = fanfold.map(make_step(mishap), ITEMS, timeout=1, return_exceptions=True, **OPTIONS)
    assert isinstance(results.pop(ODD_ONE), error)
    assert results == [item for item in ITEMS if item != ODD_ONE]
    assert calls_made() == list(ITEMS)


@pytest.mark.parametrize(("cores", "expected"), [(1, ODD_ONE), (2, len(ITEMS) - 1)], ids=["ahead", "behind"])
def test_a_slow_call_holds_up_neither_the_results_ahead_of_it_nor_the_calls_behind(with_cores, cores, expected):
    with_cores(cores)
    results = []
    for result in fanfold.stream(make_step(waiting_for("go")), ITEMS, **OPTIONS):
        results.append(result)
        if len(results) == expected:
            Path("go").touch()
    assert results[expected] == ODD_ONE
    assert sorted(results) == calls_made() == list(ITEMS)


@pytest.mark.parametrize("extra", [{}, {"cache": "1d"}], ids=["plain", "cached"])
def test_no_waiting_call_begins_after_a_stop_and_each_is_made_once_later(with_cores, extra):
    def step(item):
        with open("calls", "a") as calls:
            calls.write(f"{item}\n")
        if item >= ODD_ONE and not os.path.exists("paid"):
            if item == ODD_ONE:
                raise fanfold.Stop("no credit")
            time.sleep(0.5)
        return item

    with_cores(1)
    pool = fanfold.Pool("wide", concurrency=64, budget=len(ITEMS) + 1)
    options = {"run_in": "process", "pool": pool, "run_id": "stopped", **extra}
    with pytest.raises(fanfold.Stopped, match="no credit"):
        fanfold.map(step, ITEMS, **options)
    assert max(calls_made()) <= ODD_ONE + 2
    Path("paid").touch()
    assert fanfold.map(step, ITEMS, **options) == list(ITEMS)
    assert calls_made() == sorted([*ITEMS, ODD_ONE])


def test_each_call_has_its_own_log(with_cores):
    def chatter(item):
        if item % 3:
            print("out", item)
            logging.warning("record %d", item)
            print("err", item, file=sys.stderr)

    with_cores(1)
    nodes = {
        "each": {"type": "for_each", "range": len(ITEMS)},
        "say": {"type": "python", "call": chatter, "run_in": "process", "pool": "wide"},
        "all": {"type": "collect"},
    }
    flow = {"pools": {"wide": {"concurrency": 64}}, "nodes": nodes, "edges": ["each -> say -> all"]}
    run = fanfold.run(fanfold.load(flow), store="none")
    for item in ITEMS:
        lines = run.steps[f"each[{item}]/say"].attempts[0]["log"].splitlines()
        expected = [[word, str(item)] for word in ("err", "out", "record") if item % 3]
        assert sorted(line.split()[-2:] for line in lines) == expected


def test_long_calls_that_follow_short_ones_do_not_hold_slots_while_they_wait(monkeypatch):
    monkeypatch.setattr(workers, "_MOST_CALLS_AHEAD", 4)
    cores, wait = count_cpus(), waiting_for("go")
    held_from = ODD_ONE + 12 * cores

    def step(item):
        if item >= held_from:
            Path("held").touch()
            wait()
        elif item >= ODD_ONE:
            time.sleep(0.05)

    async def scenario():
        nodes = {
            "each": {"type": "for_each", "range": held_from + 8 * cores},
            "work": {"type": "python", "call": step, "run_in": "process"},
            "all": {"type": "collect"},
        }
        async with fanfold.Engine("none") as engine:
            run = await engine.start(fanfold.load({"nodes": nodes, "edges": ["each -> work -> all"]}))
            await asyncio.to_thread(wait_until, Path("held").exists)
            running = run.progress.running
            Path("go").touch()
            await run
            return running

    assert 0 < len(asyncio.run(scenario())) <= 2 * cores


def on_warm_workers(step, use):
    """Give `use` a way to call `step` with an item, once every worker has made many short calls of it."""

    async def main():
        running_step.set(StepInfo("run", "work", 1, None, "", ""))
        processes, function = Processes(), ProcessFunction(step, Path())

        def call(item, on_start=lambda: None):
            return asyncio.ensure_future(processes.run(function, Passing(), item, on_start))

        try:
            async with asyncio.timeout(50):
                await asyncio.gather(*map(call, range(ODD_ONE)))
                await use(call)
        finally:
            await processes.close()

    asyncio.run(main())


def test_a_queued_call_has_not_started_and_is_cancelled_without_harm(with_cores):
    async def use(call):
        started = []
        calls = [call(item, lambda item=item: started.append(item)) for item in range(ODD_ONE, ODD_ONE + 4)]
        await asyncio.to_thread(wait_until, lambda: started)
        calls.pop(2).cancel()
        await asyncio.sleep(0.05)
        assert started == [ODD_ONE]
        Path("go").touch()
        assert await asyncio.gather(*calls) == started == calls_made()[ODD_ONE:] == [ODD_ONE, ODD_ONE + 1, ODD_ONE + 3]

    with_cores(1)
    on_warm_workers(make_step(waiting_for("go")), use)


def test_a_call_that_is_cancelled_just_after_its_end_keeps_its_result_and_spares_the_next(with_cores):
    async def use(call):
        ended, following = call(-1), call(ODD_ONE)
        for _ in range(2):  # One turn puts them in line, and the next sends them.
            await asyncio.sleep(0)
        wait_until(lambda: ODD_ONE in calls_made())  # This blocks the loop, which so hears nothing.
        ended.cancel()
        assert await ended == -1
        Path("go").touch()
        assert await following == ODD_ONE
        assert calls_made() == list(range(-1, ODD_ONE + 1))

    with_cores(1)
    on_warm_workers(make_step(waiting_for("go")), use)


def test_long_calls_that_were_taken_for_short_spread_over_all_the_workers(with_cores):
    waits = {"left": waiting_for("right"), "right": waiting_for("left")}

    def meet(item):
        if item in waits:
            Path(item).touch()
            waits[item]()
        return os.getpid()

    async def use(call):
        left, _, right = await asyncio.gather(call("left"), call(0), call("right"))  # Dealt in turn, they share one.
        assert left != right

    with_cores(2)
    on_warm_workers(meet, use)


def test_a_module_that_kills_each_worker_just_after_it_has_loaded_fails_the_call(tmp_path):
    (tmp_path / "deadly.py").write_text("import os\nos.read = lambda *_: os._exit(5)\ndef step(): pass")

    async def main():
        running_step.set(StepInfo("run", "work", 1, None, "", ""))
        processes = Processes()
        try:
            async with asyncio.timeout(50):
                await processes.run(ProcessFunction("deadly:step", tmp_path), Passing(), None, lambda: None)
        finally:
            await processes.close()

    with pytest.raises(StepError, match="code 5"):
        asyncio.run(main())
