"""Cancels, signals and credentials that meet a run while it undoes, reminds or tells."""

import asyncio
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.command_line import wait_until
from support.flows import chain, outcome, python, run_timed
from support.virtual import run_virtually

import fanfold
from fanfold.base.pickling import Pickler
from fanfold.cli.summary import closing_summary, describe_plan
from fanfold.runner.replay import Replay
from fanfold.steps.processes import messages
from fanfold.steps.python.arguments import Passing

START, DAY = 1e9, 86_400
WAIT = {"type": "wait"}


def with_engine(scenario):
    async def main():
        async with fanfold.Engine("runs.db") as engine:
            return await scenario(engine)

    return run_virtually(main())


def test_a_run_that_was_undone_takes_no_signal(shop):
    async def scenario(engine):
        run = await engine.run(chain(reserve=shop.undoable("reserve"), approve=WAIT))
        await engine.cancel(run, undo=True)
        with pytest.raises(fanfold.Conflict, match="no longer waits"):
            await engine.signal(run, "approve")
        return await engine.retry(run)

    assert with_engine(scenario)[0].status == "waiting"


def test_an_answer_that_comes_during_the_undoing_does_not_approve_the_next_try(shop):
    nodes = {"reserve": shop.step("reserve", undo=shop.step("release", 10)), "approve": WAIT}
    nodes |= {"charge": shop.step("charge"), "both": {"type": "join", "fail_fast": True}}

    async def scenario(engine):
        shop.broken = {"charge"}
        run = await engine.start(fanfold.load({"nodes": nodes, "edges": ["reserve -> approve, charge -> both"]}))
        await asyncio.sleep(5)
        await engine.signal(run, "approve")
        assert (await outcome(run)).status == "failed"
        shop.broken = set()
        return await engine.retry(run)

    assert with_engine(scenario)[0].status == "waiting"


def test_a_plain_cancel_stops_an_undoing_that_can_then_go_on(shop):
    async def scenario(engine):
        run = await engine.run(chain(reserve=shop.step("reserve", undo=shop.step("release", 100)), approve=WAIT))
        undoing = asyncio.ensure_future(engine.cancel(run, undo=True))
        await asyncio.sleep(5)
        assert (await engine.cancel(run)).status == "cancelled"
        with pytest.raises(fanfold.Conflict, match="before all its work was undone"):
            await undoing
        return await engine.cancel(run, undo=True)

    run, seconds = with_engine(scenario)
    assert (run.error.type, round(seconds), shop.log) == ("Undone", 106, ["reserve", "release"])


def test_a_run_that_cannot_be_replayed_is_asked_only_once_to_undo(shop, monkeypatch):
    async def scenario(engine):
        run = await engine.run(chain(reserve=shop.undoable("reserve"), approve=WAIT))
        monkeypatch.setattr(Replay, "_is_about", lambda *_: False)
        with pytest.raises(fanfold.Conflict, match="cannot be undone"):
            await engine.cancel(run, undo=True)
        return await engine.cancel(run)

    assert with_engine(scenario)[0].status == "cancelled"


def test_what_is_said_of_a_failed_undo_and_of_its_retry(shop):
    async def scenario(engine):
        shop.broken = {"-reserve", "ship"}
        flow = chain(reserve=shop.undoable("reserve"), charge=shop.undoable("charge"), ship=shop.step("ship"))
        run = await outcome(engine.run(flow))
        return run, await engine.plan_retry(run)

    run, plan = with_engine(scenario)[0]
    assert [(node.waiting, node.failed) for node in run.progress.nodes if node.node == "reserve/undo"] == [(0, 1)]
    assert "\nundone: 1 x charge\n" in closing_summary(run, None, None, True)
    assert describe_plan(plan).startswith("will first finish undoing")


def test_ctrl_c_during_an_undoing_says_how_to_finish_it(folder):
    undo = '{type: command, argv: [sh, -c, "echo begun > log; sleep 60"]}'
    nodes = f"{{a: {{type: command, argv: [echo], undo: {undo}}}, b: {{type: wait}}}}"
    folder.write("flow.yaml", f"nodes: {nodes}\nedges: [a -> b]")
    folder.fanfold("run", "flow.yaml", "--run-id", "a")
    cancelling = folder.start("cancel", "a", "--undo")
    wait_until(lambda: folder.lines("log"))
    cancelling.send_signal(signal.SIGINT)
    assert "to finish undoing: fanfold cancel a --undo" in folder.finish(cancelling).err


def test_a_reminder_that_failed_is_still_noted_after_the_run_was_parked(shop):
    shop.broken = {"nudge1"}
    flow = chain(approve=WAIT | {"timeout": "3d", "remind": {"every": "1d", "step": shop.step("nudge")}})
    for day in (0, 1.1, 2.1, 3.1):
        run, _ = run_virtually(outcome(fanfold.arun(flow, run_id="a", park=True)), START + day * DAY)
    assert (run.status, run.progress.notes) == ("failed", ["approve/remind.1 failed: ValueError: nudge1 is broken"])


def over_a_file(shop, **after):
    Path("items.txt").write_text("old\n")
    each = {"type": "for_each", "file": "items.txt"}
    return chain(each=each, reserve=shop.undoable("reserve"), all={"type": "collect"}, **after)


def test_a_retry_that_finishes_undoing_takes_a_file_that_has_just_been_edited(shop):
    flow, shop.broken = over_a_file(shop, ship=shop.step("ship")), {"ship", "-reserve"}
    run_timed(flow, store="runs.db", run_id="a")
    shop.broken = set()
    Path("items.txt").write_text("new\n")
    assert run_timed(flow, store="runs.db", run_id="a", retry=True)[0].output == ["new"]


def test_a_run_is_woken_or_undone_although_its_item_file_was_replaced(shop):
    async def main():
        async with fanfold.Engine("runs.db", recover=True) as engine:
            parked = await engine.run(over_a_file(shop, rest={"type": "delay", "duration": 70}))
            waiting = await engine.run(over_a_file(shop, approve=WAIT))
            Path("items.txt").write_text("new\n")
            await asyncio.sleep(71)
            return (await engine.get(parked)).output, (await engine.cancel(waiting, undo=True)).error.type

    assert run_virtually(main())[0] == (["old"], "Undone")


async def refuse(_):
    raise fanfold.Stop("the account is empty")


async def use(key):
    return key


CREDENTIALS = {"credentials": {"key": python(refuse), "token": python(use, args={"key": "{{ $credential.key }}"})}}


@pytest.mark.parametrize("name", ["key", "token"])
def test_a_credential_that_raises_stop_counts_as_the_step_that_needs_it(shop, name):
    needy = python(use, args={"key": f"{{{{ $credential.{name} }}}}"})
    slow = shop.step("slow", 100)
    timed_out = chain(CREDENTIALS | {"timeout": 5, "on_failure": needy}, slow=slow)
    undoing = chain(CREDENTIALS | {"timeout": 5}, reserve=shop.step("reserve", undo=needy), slow=slow)
    reminding = chain(CREDENTIALS, ask=WAIT | {"timeout": 25, "remind": {"every": 10, "step": needy}})
    ends = [run_timed(flow) for flow in (timed_out, undoing, reminding, chain(CREDENTIALS, work=needy))]
    assert [(run.status, run.error.type, seconds) for run, seconds in ends] == [
        ("failed", "Timeout", 5),
        ("failed", "Stop", 5),
        ("failed", "Timeout", 25),
        ("cancelled", "Stop", 0),
    ]


def test_a_credential_that_timed_out_shows_nothing(shop):
    shown = []

    async def log_in(_):
        fanfold.current_step().open_log().write("prints", "got a-long-token\n", shown.append)
        await asyncio.sleep(10)

    needy = python(use, args={"key": "{{ $credential.key }}"})
    run, _ = run_timed(chain({"credentials": {"key": python(log_in, timeout=1)}}, work=needy))
    assert (run.error.type, shown) == ("Timeout", [])


def test_ray_is_not_given_what_a_credential_prints(tmp_path, capsys):
    (tmp_path / "steps.py").write_text("def log_in(_): print('got a-long-token'); return 'a-long-token'")
    worker = """if True:
        import pickle, sys
        from fanfold.steps.ray.task import perform
        sys.stderr.buffer.write(perform(*pickle.load(sys.stdin.buffer)))
    """

    def stand_in_for_the_relay(_):
        definition = pickle.dumps(("steps:log_in", str(tmp_path), ()))
        task = pickle.dumps((definition, messages.encode_call(0, Pickler(tmp_path), Passing(), None)))
        ran = subprocess.run([sys.executable, "-c", worker], input=task, cwd=tmp_path, capture_output=True, check=True)
        assert not ran.stdout
        return messages.decode_result(ran.stderr[:1], ran.stderr[2:], Pickler(tmp_path), Passing())

    needy = python(use, args={"key": "{{ $credential.key }}"})
    fanfold.run(chain({"credentials": {"key": python(stand_in_for_the_relay)}}, work=needy), store="none")
    assert capsys.readouterr().out == "got ***\n"
