"""Retries, failed undos and `cancel --undo`."""

import asyncio

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, outcome
from support.virtual import run_virtually

import fanfold


def in_an_engine(scenario, store="runs.db"):
    async def main():
        async with fanfold.Engine(store) as engine:
            return await scenario(engine)

    return run_virtually(main())[0]


def order(shop, **more):
    return chain(look=shop.step("look"), reserve=shop.undoable("reserve"), charge=shop.undoable("charge"), **more)


def test_a_retry_runs_an_undone_step_again_under_a_new_key_each_time(shop):
    flow, shop.broken = order(shop), {"charge"}

    async def scenario(engine):
        run = await outcome(engine.run(flow))
        for _ in range(3):
            await outcome(engine.retry(run, flow=flow))
        shop.broken = set()
        await engine.retry(run, flow=flow)

    in_an_engine(scenario)
    assert shop.log == ["look", *["reserve", "-reserve"] * 4, "reserve", "charge"]
    assert [len(set(shop.keys[name])) for name in ("reserve", "-reserve", "charge")] == [5, 4, 1]


def test_the_work_of_a_try_that_succeeded_is_never_undone(shop):
    flow = order(shop, ship=shop.step("ship"))

    async def scenario(engine):
        run = await engine.run(flow)
        shop.broken = {"ship"}
        await outcome(engine.retry(run, flow=flow, rerun=["ship"]))
        await outcome(engine.retry(run, flow=flow, rerun=["charge"]))

    in_an_engine(scenario)
    assert shop.log == ["look", "reserve", "charge", "ship", "charge", "-charge"]


def test_a_failed_undo_holds_back_what_came_before_and_a_retry_finishes_it_first(shop, store):
    flow, shop.broken = order(shop, ship=shop.step("ship")), {"ship", "-charge"}

    async def scenario(engine):
        run = await outcome(engine.run(flow))
        assert (run.error.address, shop.log) == ("charge/undo", ["look", "reserve", "charge"])
        shop.broken = {"-charge"}
        assert (await outcome(engine.retry(run, flow=flow))).error.address == "charge/undo"
        shop.broken = set()
        await engine.retry(run, flow=flow)

    in_an_engine(scenario, store)
    assert shop.log[3:] == ["-charge", "-reserve", "reserve", "charge", "ship"]
    assert len(set(shop.keys["-charge"])) == 1


def test_a_failed_undo_fails_a_tolerant_batch_and_costs_its_other_items_nothing(shop):
    shop.broken = {"label1", "-reserve1"}
    nodes = {
        "each": {"type": "for_each", "concurrency": 2},
        "reserve": shop.undoable("reserve"),
        "label": shop.step("label"),
    }
    flow = chain(**nodes, all={"type": "collect", "tolerate": "all"}, ship=shop.step("ship"))

    async def scenario(engine):
        run = await outcome(engine.run(flow, [0, 1, 2, 3], run_id="a"))
        assert [failure.address for failure in run.progress.failed_undos] == ["each[1]/reserve/undo"]
        assert (run.status, len(shop.log)) == ("failed", 7)
        shop.broken = set()
        await engine.run(flow, [0, 1, 2, 3], run_id="a", retry=True)

    in_an_engine(scenario)
    assert shop.log[7:] == ["-reserve1", "reserve1", "label1", "ship"]


def test_a_repeated_map_finishes_a_failed_undo(shop):
    reserve, release = shop.function("reserve", 0), shop.function("-reserve", 0)
    options = {"undo": release, "all_or_nothing": True, "run_id": "a", "key": lambda item: item}
    shop.broken = {"reserve1", "-reserve0"}
    with pytest.raises(fanfold.RunFailed, match="undo"):
        fanfold.map(reserve, [0, 1], **options)
    shop.broken = set()
    assert fanfold.map(reserve, [0, 1], **options) == [0, 1]
    assert shop.log == ["reserve0", "-reserve0", "reserve0", "reserve1"]


@pytest.mark.parametrize("plain_cancel_first", [False, True])
def test_cancel_with_undo_of_a_run_that_waits(shop, plain_cancel_first):
    flow = order(shop, approve={"type": "wait"})

    async def scenario(engine):
        run = await engine.run(flow)
        if plain_cancel_first:
            await engine.cancel(run)
            assert len(shop.log) == 3
        assert (await engine.cancel(run, undo=True)).error.type == "Undone"
        assert (await outcome(engine.resume(run))).error.type == "Undone"
        return await engine.retry(run)

    assert in_an_engine(scenario).status == "waiting"
    assert shop.log[3:] == ["-charge", "-reserve", "reserve", "charge"]


@pytest.mark.parametrize(("seconds", "undone", "in_doubt"), [(5, 2, []), (100, 0, ["each[0]/work", "each[1]/work"])])
def test_cancel_with_undo_lets_steps_in_flight_finish_for_a_while(shop, seconds, undone, in_doubt):
    async def scenario(engine):
        run = await engine.start(mapped(shop.undoable("work", seconds), concurrency=2), [0, 1, 2])
        await asyncio.sleep(1)
        return await engine.cancel(run, undo=True)

    assert in_an_engine(scenario).progress.possibly_done == in_doubt
    assert sorted(shop.log) == ["-work0", "-work1", "work0", "work1"][: 2 * undone]


def test_a_plain_stop_undoes_nothing_and_names_what_it_cut_off(shop):
    async def scenario(engine):
        run = await engine.start(order(shop))
        await asyncio.sleep(2.5)
        assert (await engine.cancel(run)).progress.possibly_done == ["charge"]
        return await engine.resume(run)

    assert (in_an_engine(scenario).progress.possibly_done, shop.log) == ([], ["look", "reserve", "charge"])


FLOW = """
    nodes:
      reserve:
        type: command
        argv: [sh, -c, echo reserve >> log]
        undo: {type: command, argv: [sh, -c, "RELEASE"]}
      charge: {type: command, argv: [test, -e, funds]}
    edges: [reserve -> charge]
"""


def test_a_retry_takes_the_undo_as_it_has_been_mended(folder):
    folder.write("flow.yaml", FLOW.replace("RELEASE", "exit 9"))
    failed = folder.fanfold("run", "flow.yaml")
    assert (failed.code, failed.err.splitlines()[1]) == (1, "error: reserve/undo failed")
    folder.write("flow.yaml", FLOW.replace("undo:", "#"))
    assert "the workflow no longer has it" in folder.fanfold("retry", "last").err
    folder.write("flow.yaml", FLOW.replace("RELEASE", "echo release >> log"))
    folder.write("funds", "")
    assert (folder.fanfold("retry", "last").code, folder.lines("log")) == (0, ["reserve", "release", "reserve"])


def test_an_undo_survives_a_kill(folder):
    folder.write(
        "flow.yaml", FLOW.replace("RELEASE", "echo {{ $step.idempotency_key }} >> log; test -e go || sleep 60")
    )
    running = folder.start("run", "flow.yaml")
    wait_until(lambda: len(folder.lines("log")) == 2)
    running.kill()
    running.wait()
    folder.write("go", "")
    assert folder.fanfold("resume", "last").code == 1
    _, first, second = folder.lines("log")
    assert first == second
    assert "succeeded, and was undone" in folder.fanfold("show", "last", "reserve").out
