"""What `resume` keeps: results, races, attempts and the time that has passed."""

import asyncio
import contextlib
import shutil

import pytest
from support.crashes import crashing, records
from support.flows import chain, mapped, outcome, python
from support.virtual import run_virtually

import fanfold
from fanfold.runner.live_run import LiveRun
from fanfold.store.listings import list_items
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

NOON = 1_800_000_000.0


def tamper(store, statement):
    with contextlib.closing(Store(resolve_location(store))) as opened:
        opened.database.write(lambda: opened.database.query(statement))


def drive(flow, store, value=None, at=0):
    return run_virtually(outcome(fanfold.arun(flow, value, store=store, run_id="r")), NOON + at)


def crash_after(address, flow, store, value=None):
    with crashing(records(address), after=True) as crashed:
        drive(flow, store, value)
    assert crashed


def beside_a_marker(seconds, nodes, edges=(), **top_level):
    """A workflow that also records `marker` after so many seconds, as a moment to crash at."""
    nodes = {"marker": {"type": "delay", "duration": seconds}, **nodes}
    return fanfold.load({"nodes": nodes, "edges": list(edges), **top_level})


@pytest.mark.parametrize(("downtime", "left"), [(0, 70), (50, 20), (500, 0)])
def test_a_delay_follows_the_wall_clock(store, downtime, left):
    flow = beside_a_marker(30, {"nap": {"type": "delay", "duration": 100}})
    crash_after("marker", flow, store)
    assert drive(flow, store, at=30 + downtime)[1] == pytest.approx(left, abs=1e-3)


def test_so_does_the_timeout_of_a_wait(store):
    flow = beside_a_marker(30, {"ask": {"type": "wait", "timeout": 100}})
    crash_after("marker", flow, store)
    run, seconds = drive(flow, store, at=90)
    assert (run.error.type, seconds) == ("Timeout", pytest.approx(10, abs=1e-3))


@pytest.mark.parametrize(("of_join", "of_run"), [({"timeout": 100}, {}), ({}, {"timeout": 100})])
def test_other_timeouts_count_only_the_time_driven(store, of_join, of_run):
    nodes = {
        "each": {"type": "for_each", "range": 1},
        "nap": {"type": "delay", "duration": "1d"},
        "all": {"type": "collect", **of_join},
    }
    flow = beside_a_marker(30, nodes, ["each -> nap -> all"], **of_run)
    crash_after("marker", flow, store)
    run, seconds = drive(flow, store, at=5000)
    assert (run.error.type, seconds) == ("Timeout", pytest.approx(70, abs=0.3))


def test_attempts_and_their_backoff_carry_on(store):
    attempts = []

    def broken():
        attempts.append(fanfold.current_step().attempt)
        raise ValueError("still down")

    flow = chain(step=python(broken, retries=1, retry_delay=100))
    crash_after("step", flow, store)
    run, seconds = drive(flow, store, at=40)
    assert (run.status, attempts) == ("failed", [1, 2])
    assert 60 <= seconds <= 85


def test_a_race_keeps_its_recorded_winner(store):
    seconds = {"a": 2, "b": 1}

    async def provider():
        await asyncio.sleep(seconds[fanfold.current_step().address])

    nodes = {
        "a": python(provider),
        "b": python(provider),
        "first": {"type": "gate", "mode": "any"},
        "who": python(lambda gate: gate["results"][0]["nodeId"]),
    }
    flow = fanfold.load({"nodes": nodes, "edges": ["a, b -> first -> who"]})
    crash_after("b", flow, store)
    seconds.update(a=0, b=9)
    assert drive(flow, store)[0].output == "b"


def test_a_result_that_could_not_be_committed_is_never_used(store):
    calls = []
    flow = chain(first=python(lambda: calls.append("first")), second=python(lambda: calls.append("second")))
    with crashing(records("first")):
        drive(flow, store)
    assert calls == ["first"]
    drive(flow, store)
    assert calls == ["first", "first", "second"]


def test_a_step_that_finishes_while_the_run_stops_is_not_repeated(store):
    calls = []

    async def stubborn():
        calls.append(1)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(50)
        return "done anyway"

    nodes = {
        "fork": {"type": "split"},
        "work": python(stubborn),
        "gate": {"type": "gate"},
        "tidy": {"type": "delay", "duration": 2},
    }
    flow = fanfold.load({"nodes": nodes, "edges": ["fork -> work -> gate", "gate.on_partial -> tidy"]})

    async def scenario():
        async with fanfold.Engine(store) as engine:
            run = await engine.start(flow)
            await asyncio.sleep(1)
            await engine.cancel(run)
            return await engine.resume(run)

    assert (run_virtually(scenario())[0].output["results"][0]["data"], calls) == ("done anyway", [1])


def test_a_completion_delivered_twice_counts_once(store, monkeypatch):
    deliver = LiveRun.attempt_ended

    def deliver_twice(driver, attempt, holds_slot):
        deliver(driver, attempt, holds_slot)
        deliver(driver, attempt, False)

    monkeypatch.setattr(LiveRun, "attempt_ended", deliver_twice)
    flow = mapped(python(lambda item: item))
    crash_after("each[0]/work", flow, store, [1, 2, 3])
    run, _ = drive(flow, store, [1, 2, 3])
    assert (run.output, [node.done for node in run.progress.nodes]) == ([1, 2, 3], [3, 3, 1])


def test_a_long_stretch_of_pure_nodes_beside_steps_replays(store):
    nodes = {
        "each": {"type": "for_each", "range": 20_000},
        "sum": {"type": "reduce", "initial": 0, "step": "$acc + $input"},
        "a": python(lambda: "a"),
        "b": python(lambda: "b"),
        "both": {"type": "collect"},
    }
    flow = fanfold.load({"nodes": nodes, "edges": ["each -> sum -> both", "a -> b -> both"]})
    crash_after("b", flow, store)
    assert drive(flow, store)[0].output == [sum(range(20_000)), "b"]


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE tries SET input = '[7, 8]'",
        """UPDATE journal SET entries = replace(entries, '"each[0]/work"', '"elsewhere"')""",
    ],
)
def test_a_record_that_does_not_match_is_refused_and_retry_offered(store, tampering):
    flow = mapped(python(lambda item: item), concurrency=1)
    crash_after("each[0]/work", flow, store, [1, 2])
    tamper(store, tampering)

    async def scenario():
        async with fanfold.Engine(store) as engine:
            with pytest.raises(fanfold.Conflict, match="fanfold retry r"):
                await engine.resume("r", flow=flow)
            assert (await engine.cancel("r")).status == "cancelled"
            return await engine.retry("r", flow=flow)

    assert run_virtually(scenario())[0].status == "succeeded"


def test_an_owner_that_was_superseded_commits_nothing(store):
    def supersede():
        tamper(store, "UPDATE runs SET epoch = epoch + 1")

    with pytest.raises(fanfold.StoreError, match="taken this run over"):
        drive(chain(step=python(supersede)), store)


ASKING = """
    nodes:
      ask: {type: wait}
      say: {type: python, call: "steps:say"}
      where: {type: command, argv: [pwd], parse: lines}
      done: {type: end, value: "{{ [$output.say, $input[0]] }}"}
    edges: [ask -> say -> where -> done]
"""


def test_it_uses_the_recorded_workflow_and_folder(folder, store):
    folder.write("flows/flow.yaml", ASKING)
    folder.write("flows/steps.py", "def say(word): return word")
    folder.fanfold("run", "flows/flow.yaml")
    (folder.path / "flows/flow.yaml").unlink()
    done = folder.fanfold("signal", "last", "ask", "--data", '"hi"', "--store", store, cwd="/")
    assert done.json == ["hi", str(folder.path)]


def test_a_project_can_be_copied_with_its_store(folder):
    folder.write("old/flow.yaml", ASKING)
    folder.write("old/steps.py", "def say(): return 'old'")
    folder.fanfold("run", "flow.yaml", cwd=folder.path / "old")
    shutil.copytree(folder.path / "old", folder.path / "new")
    folder.write("new/steps.py", "def say(): return 'the new one'")
    done = folder.fanfold("signal", "last", "ask", cwd=folder.path / "new")
    assert done.json == ["the new one", str(folder.path / "new")]


def test_a_run_id_that_exists(folder, store):
    folder.write("steps.py", "def log(value):\n    print('called', file=open('calls', 'a'))\n    return value")
    flow = folder.write("flow.yaml", 'nodes: {step: {type: python, call: "steps:log"}}')
    run = ("run", "flow.yaml", "--run-id", "nightly")
    assert [folder.fanfold(*run, "--input", "1").json for _ in range(2)] == [1, 1]
    assert folder.fanfold("resume", "nigh").json == 1
    assert folder.lines("calls") == ["called"]

    other_input = folder.fanfold(*run, "--input", "true")
    assert (other_input.code, "different input" in other_input.err) == (2, True)
    flow.write_text(flow.read_text().replace("step:", "renamed:"))
    other_flow = folder.fanfold(*run, "--input", "1")
    assert (other_flow.code, "fanfold retry nightly" in other_flow.err) == (2, True)


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_a_stop_while_a_loser_cleans_up_changes_nothing(store, how):
    async def slow():
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(5)

    async def quick():
        await asyncio.sleep(1)

    first = {"type": "gate", "mode": "any", "rest": "cancel"}
    nodes = {"race": {"type": "split"}, "slow": python(slow), "quick": python(quick), "first": first}
    flow = {"nodes": nodes, "edges": ["race -> slow, quick -> first"], "timeout": 3 if how == "timeout" else None}

    async def scenario():
        async with fanfold.Engine(store) as engine:
            run = await engine.start(flow)
            await asyncio.sleep(3)
            return await (engine.cancel(run) if how == "cancel" else run)

    run, seconds = run_virtually(scenario())
    assert (run.status, round(seconds)) == ("succeeded", 6)


def test_items_and_failures_are_listed_once_whenever_the_run_was_stopped(store):
    async def work(item):
        await asyncio.sleep(1 + item // 3000)
        return 1 / (item % 2)

    padding = {f"pad{number}": {"type": "transform", "value": 1} for number in range(12)}
    each, gather = {"type": "for_each", "range": 6000, "concurrency": 3000}, {"type": "collect", "tolerate": "all"}
    flow = chain(each=each, work=python(work), **padding, all=gather)

    async def scenario():
        async with fanfold.Engine(store) as engine:
            run = await engine.start(flow, run_id="r")
            await asyncio.sleep(1)
            while run.progress.nodes[0].done == 0:
                await asyncio.sleep(0)
            await engine.cancel(run)
            await engine.resume(run)

    run_virtually(scenario())
    with contextlib.closing(Store(resolve_location(store))) as opened:
        run = opened.named("r")
        listed = list_items(opened, run, None, None, None, 10_000, None)["items"]
        assert sorted(item["address"] for item in listed) == sorted(f"each[{index}]" for index in range(6000))
        assert opened.count_failures(run.try_key) == 3000
