"""The engine as a guest in someone else's program."""

import asyncio
import contextvars
import datetime
import itertools
import logging
import operator
import signal
import sqlite3
import threading
from functools import partial

import pytest
from support.crashes import crashing, records
from support.flows import chain, mapped, python, run_timed
from support.virtual import run_virtually

import fanfold


def test_fakes_stand_in_for_steps_waits_and_delays():
    flow = chain(
        get={"type": "http", "url": "https://shop.example/{{ $input.id }}"},
        nap={"type": "delay", "duration": "1d"},
        work=python("no_such_module:work"),
        ask={"type": "wait"},
    )
    fakes = {"get": lambda request: request["url"], "nap": None, "work": str.upper, "ask": {"ok": True}}
    run, seconds = run_timed(flow, {"id": "a b"}, fakes=fakes)
    assert (run.output, run.steps["work"].output, seconds) == ({"ok": True}, "HTTPS://SHOP.EXAMPLE/A%20B", 0)
    assert run_timed(flow, {"id": 1}, fakes=fakes | {"get": OSError("down")})[0].error.type == "OSError"
    with pytest.raises(fanfold.NotFound, match="did you mean 'work'"):
        run_timed(flow, fakes={"wrok": 1})


def test_steps_get_the_resources_and_the_callers_context(tmp_path):
    request_id, client = contextvars.ContextVar("request_id"), object()

    def in_thread():
        return request_id.get(), fanfold.current_step().resources is client

    async def on_loop():
        seen = in_thread()
        request_id.set("changed by a step")
        return seen

    request_id.set("abc")
    run = fanfold.run(chain(a=python(on_loop), b=python(in_thread)), resources=client, store=tmp_path / "runs.db")
    assert [step.output for step in run.steps.values()] == [["abc", True]] * 2


def test_it_leaves_the_host_as_it_found_it(tmp_path, caplog):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, list(logging.root.handlers), list(logging.getLogger("fanfold").handlers)

    seen = []
    flow = chain(look=python(lambda: seen.append(state())), run={"type": "command", "argv": ["true"]})

    async def host():
        await fanfold.arun(flow, store=tmp_path / "runs.db")
        await fanfold.amap(abs, iter(range(100)), store=tmp_path / "runs.db")
        return len(asyncio.all_tasks())

    with caplog.at_level(logging.INFO, "fanfold"):
        before, threads = state(), set(threading.enumerate())
        fanfold.run(flow, store=tmp_path / "runs.db")
        assert (seen, state()) == ([before], before)
    assert (asyncio.run(host()), set(threading.enumerate()) - threads) == (1, set())
    assert "succeeded" in caplog.text


def test_a_slow_store_does_not_block_the_hosts_loop(tmp_path):
    async def scenario():
        async with fanfold.Engine(tmp_path / "runs.db") as engine:
            blocker = sqlite3.connect(tmp_path / "runs.db")
            blocker.execute("BEGIN IMMEDIATE")
            running = asyncio.ensure_future(engine.run(chain(go={"type": "start"}), 7))
            for _ in range(20):  # The loop must turn for the lock ever to be given up.
                await asyncio.sleep(0.001)
            assert not running.done()
            blocker.close()
            return await running

    assert asyncio.run(scenario()).output == 7


def test_cancelling_the_awaiting_task_cancels_the_run_at_any_moment():
    async def scenario(turns):
        async with fanfold.Engine("none") as engine:
            task = asyncio.ensure_future(engine.run(chain(nap={"type": "delay", "duration": 60}), run_id="r"))
            for _ in range(turns):
                await asyncio.sleep(0 if turns < 10 else 1)
            task.cancel()
            await asyncio.wait([task])
            return (await engine.get("r")).status, task.cancelled()

    assert {run_virtually(scenario(turns))[0] for turns in range(1, 11)} == {("cancelled", True)}


def test_leaving_interrupts_and_recover_resumes(tmp_path):
    flow = chain(nap={"type": "delay", "duration": 60}, size=python("builtins:len"))

    async def scenario():
        async with fanfold.Engine(tmp_path / "runs.db") as engine:
            run = await engine.start(flow, "four")
        left = (await run).status
        async with fanfold.Engine(tmp_path / "runs.db", recover=True) as engine:
            return left, (await (await engine.get(run))).output

    assert run_virtually(scenario())[0] == ("interrupted", 4)


def test_recover_says_which_runs_only_their_script_can_resume(tmp_path, caplog):
    async def recover():
        async with fanfold.Engine(tmp_path / "runs.db", recover=True) as engine:
            return (await engine.get("r")).status

    with crashing(records("step")):
        run_timed(chain(step=python(lambda: 1)), store=tmp_path / "runs.db", run_id="r")
    assert (asyncio.run(recover()), "same run_id" in caplog.text) == ("interrupted", True)


def test_a_failure_chains_the_steps_own_exception():
    def work(item):
        raise KeyError(item)

    with pytest.raises(fanfold.RunFailed) as failure:
        fanfold.run(mapped(python(work)), list(range(300)), store="none")
    assert (failure.value.__cause__.args, failure.value.run.status) == ((0,), "failed")


def test_an_engines_stream_and_one_that_is_abandoned():
    flow = mapped({"type": "delay", "duration": "{{ $item }}"})

    async def scenario():
        async with fanfold.Engine("none") as engine:
            abandoned = aiter(engine.stream(flow, list(range(1, 9))))
            first = await anext(abandoned)
            results = [result async for result in engine.stream(flow, [9, 1, 2])]
        await abandoned.aclose()
        return first, results

    assert run_virtually(scenario())[0] == (1, [1, 2, 9])


def test_the_plain_calls_work_where_a_loop_is_running():
    async def notebook_cell():
        return fanfold.map(abs, [-1], store="none"), fanfold.run(chain(go={"type": "start"}), 2, store="none").output

    assert asyncio.run(notebook_cell()) == ([1], 2)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda flow: fanfold.run(flow, {"when": threading.Lock()}), "the input.when is of type lock"),
        (lambda flow: fanfold.run(flow, runid="r"), "did you mean 'run_id'"),
        (lambda flow: fanfold.run(len), "fanfold.map"),
        (lambda flow: asyncio.run(fanfold.Engine().run(flow)), "async with"),
    ],
)
def test_misuse_raises_with_the_fix(call, said, monkeypatch):
    monkeypatch.setenv("FANFOLD_STORE", "none")
    with pytest.raises(fanfold.FanfoldError, match=said):
        call(chain(go={"type": "start"}))


def test_every_public_name_has_a_docstring():
    assert [name for name in fanfold.__all__ if not getattr(fanfold, name).__doc__] == []


def test_a_bare_fake_of_a_flows_step_gets_its_values_typed_and_in_order():
    def later(day: datetime.date, days: int) -> datetime.date:
        raise AssertionError

    def weekday(day: datetime.date) -> int:
        raise AssertionError

    flow = fanfold.join(later, fanfold.Flow.input(), fanfold.Flow.of(1)).then(weekday)
    fakes = {"later": lambda a, b: a.replace(day=a.day + b), "weekday": lambda a: a.day}
    assert run_timed(flow, "2030-01-01", fakes=fakes)[0].output == 2


def test_other_fixed_arguments_are_other_calls(tmp_path):
    for factor, item in itertools.product((2, 3), (1, (1,))):
        assert fanfold.map(partial(operator.mul, factor), [item], run_id="r", store=tmp_path / "runs.db") == [
            factor * item
        ]


def test_a_failure_in_another_process_shows_its_traceback():
    with pytest.raises(fanfold.RunFailed) as failure:
        fanfold.map(lambda item: 1 / item, [0], run_in="process", store="none")
    assert "in <lambda>" in failure.value.__notes__[0]


def test_samples_of_every_nodes_output():
    flow = mapped({"type": "transform", "value": "{{ $item * 2 }}"})
    assert run_timed(flow, [1, 2], sample=True)[0].progress.samples == {"each": "2", "work": "4", "all": "[2, 4]"}
    assert run_timed(flow, [1, 2])[0].progress.samples == {}


@pytest.mark.parametrize("was_interrupted", [False, True])
def test_simultaneous_starts_with_one_id_share_one_run(tmp_path, was_interrupted):
    async def main():
        may_end, calls = asyncio.Event(), []

        async def work(_):
            await may_end.wait()
            calls.append(1)
            return "done"

        flow = chain(work=python(work))
        if was_interrupted:
            async with fanfold.Engine(tmp_path / "runs.db") as engine:
                await engine.start(flow, run_id="r")
        async with fanfold.Engine(tmp_path / "runs.db") as engine:
            runs = await asyncio.gather(*(engine.start(flow, run_id="r") for _ in range(20)))
            may_end.set()
            return {(await run).output for run in runs}, calls

    assert asyncio.run(main()) == ({"done"}, [1])
