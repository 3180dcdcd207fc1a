"""Reminders, parked runs, `on_failure` and the list of runs."""

import asyncio
from pathlib import Path

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, outcome, python, run_timed
from support.virtual import run_virtually

import fanfold
from fanfold import Flow
from fanfold.engine import recovery

START, DAY = 1e9, 86_400


def approval(shop, every="10s", timeout="35s"):
    return chain(approve={"type": "wait", "timeout": timeout, "remind": {"every": every, "step": shop.step("nudge")}})


def test_reminders_come_while_a_wait_is_open_each_with_its_own_key(shop):
    shop.broken = {"nudge2"}
    run, seconds = run_timed(approval(shop))
    assert (run.error.type, seconds, shop.times) == ("Timeout", 35, {"nudge1": 11, "nudge3": 31})
    assert len({keys[0] for keys in shop.keys.values()}) == 3
    assert run.progress.notes == ["approve/remind.2 failed: ValueError: nudge2 is broken"]


def test_a_signal_ends_the_reminders(shop):
    async def scenario():
        async with fanfold.Engine("runs.db") as engine:
            flow = Flow.of("A1").wait("approve", remind={"every": 10, "step": told.append}).delay(60)
            run = await engine.start(flow)
            await asyncio.sleep(25)
            await engine.signal(run, "approve", "yes")
            return await run

    told = []
    assert (run_virtually(scenario())[0].output, told) == ("yes", ["A1", "A1"])


def on_day(day, flow):
    return run_virtually(outcome(fanfold.arun(flow, run_id="a", park=True)), wall_clock=START + day * DAY)


def test_a_parked_run_is_reminded_once_for_all_that_it_has_missed(shop):
    flow = approval(shop, "1d", "5d")
    days = [(on_day(day, flow)[0].progress.wake_at - START) / DAY for day in (0, 0.5, 1, 1.2, 4.5)]
    assert (days, shop.log) == (pytest.approx([1, 1, 2, 2, 5]), ["nudge1", "nudge4"])
    assert on_day(5, flow)[0].error.type == "Timeout"


def test_the_timeout_of_a_join_goes_on_running_while_the_run_is_parked(shop):
    flow = mapped({"type": "wait"}, {"range": 1}, {"timeout": "2d"})
    assert [on_day(day, flow)[0].status for day in (0, 1, 1.9, 2.001)] == ["waiting", "waiting", "waiting", "failed"]


def test_an_engine_that_recovers_parks_far_timers_and_wakes_them_on_time(shop, store):
    async def scenario():
        async with fanfold.Engine(store, recover=True) as engine:
            near, far = (chain(pause={"type": "delay", "duration": d}, then=shop.step(f"at{d}", 0)) for d in (5, 90))
            assert (await engine.run(near)).status == "succeeded"
            parked, cancelled = await engine.run(far), await engine.run(far)
            assert (parked.status, engine.drives(parked)) == ("waiting", False)
            await engine.cancel(cancelled)
            await asyncio.sleep(100)
            return [(await engine.get(run)).status for run in (parked, cancelled)]

    assert run_virtually(scenario())[0] == ["succeeded", "cancelled"]
    assert shop.times == {"at5": 5, "at90": 95}


def test_more_parked_runs_than_are_woken_ahead_are_all_on_time_behind_those_that_cannot_be_woken(shop, monkeypatch):
    async def park():
        async with fanfold.Engine("runs.db") as engine:
            for flow in [chain(pause={"type": "delay", "duration": 1}, then=shop.step("local"))] * 3 + [flow_file] * 9:
                await engine.run(flow, park=True)

    async def wake():
        async with fanfold.Engine("runs.db", recover=True) as engine:
            await asyncio.sleep(9)
            assert len(await engine.runs("running")) == 2
            await asyncio.sleep(1.5)
            return [run.status for run in await engine.runs()]

    monkeypatch.setattr(recovery, "_MOST_WOKEN_AHEAD", 2)
    monkeypatch.setattr(recovery, "_MOST_WAKING", 1)
    (flow_file := Path("flow.yaml")).write_text("nodes: {pause: {type: delay, duration: 10}}")
    run_virtually(park(), START)
    assert run_virtually(wake(), START)[0] == ["succeeded"] * 9 + ["waiting"] * 3


def test_an_engine_lists_its_runs(shop):
    async def scenario():
        async with fanfold.Engine("none") as engine:
            for run_id, name, node in (("a", "ask", "wait"), ("b", "end", "end"), ("c", "ask", "wait")):
                await engine.run(chain({"name": name}, only={"type": node}), run_id=run_id)
            [newest] = await engine.runs(limit=1)
            assert (newest.workflow, newest.status, newest.created.timestamp()) == ("ask", "waiting", START)
            await engine.signal(newest, "only")
            for options, message in (
                ({"status": "faild"}, "did you mean 'failed'"),
                ({"limit": -1}, "limit"),
                ({"workflow": Flow.of(1)}, "name"),
            ):
                with pytest.raises(fanfold.InputError, match=message):
                    await engine.runs(**options)
            filters = (), ("succeeded",), (None, "ask"), ("waiting", "end"), (None, None, 0)
            return ["".join(run.id for run in await engine.runs(*each)) for each in filters]

    assert run_virtually(scenario(), START)[0] == ["cba", "cb", "ca", "", ""]


def test_parking_on_the_command_line(folder):
    folder.write(
        "flow.yaml", "nodes: {ask: {type: wait, timeout: 2d}, rest: {type: delay, duration: 1d}}\nedges: [ask -> rest]"
    )
    parked = folder.fanfold("run", "flow.yaml", "--park")
    assert (parked.code, "it is parked until" in parked.err) == (4, True)
    assert folder.fanfold("signal", "last", "ask").code == 4
    assert folder.fanfold("show", "last", "--json").json["wake_at"] is not None


def telling(told, **nodes):
    return chain({"name": "nightly", "on_failure": python(told.append), "pools": {"api": {"budget": 0}}}, **nodes)


def test_on_failure_is_told_once_for_each_try_after_the_undoing(shop):
    shop.broken = {"charge"}
    flow = telling(shop.log, reserve=shop.undoable("reserve"), charge=shop.step("charge"))
    for retry in (False, False, True):
        run_timed(flow, store="runs.db", run_id="a", retry=retry)
    error = {"type": "ValueError", "message": "charge is broken"}
    cause = {"node": "charge", **error, "count": 1, "examples": [{"address": "charge", "item": None}]}
    report = {"id": "a", "workflow": "nightly", "status": "failed", "error": error | {"address": "charge"}}
    assert shop.log == ["reserve", "-reserve", report | {"causes": [cause]}] * 2


def test_on_failure_hears_of_a_budget_but_not_of_a_success_or_a_cancel(shop):
    async def scenario():
        async with fanfold.Engine("none") as engine:
            await engine.run(telling(told, work=shop.step("work")))
            await engine.cancel(await engine.start(telling(told, work=shop.step("work"))))
            await outcome(engine.run(telling(told, work=shop.step("work", pool="api"))))

    told = []
    run_virtually(scenario())
    assert [(each["status"], each["error"]["type"]) for each in told] == [("cancelled", "BudgetSpent")]


def test_its_own_failure_is_reported_and_changes_nothing(shop):
    with pytest.raises(fanfold.RunFailed, match="ZeroDivisionError") as failed:
        fanfold.map(lambda number: 1 / number, [0], on_failure=lambda report: report["nothing"])
    assert failed.value.run.progress.notes == ["on_failure.1 failed: KeyError: 'nothing'"]


@pytest.mark.parametrize("command", ["resume", "retry"])
def test_it_survives_a_kill(folder, command):
    flow = """
        on_failure: {type: command, argv: [sh, -c, "echo {{ $step.idempotency_key }} >> log; test -e go || sleep 60"]}
        nodes: {a: {type: command, argv: [test, -e, go]}}
    """
    folder.write("flow.yaml", flow)
    running = folder.start("run", "flow.yaml")
    wait_until(lambda: folder.lines("log"))
    running.kill()
    running.wait()
    folder.write("go", "")
    assert folder.fanfold(command, "last").code == (command == "resume")
    first, second = folder.lines("log")
    assert first == second
