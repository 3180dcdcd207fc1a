"""A budget or a `Stop` stops the whole run in good order, and it can go on."""

import asyncio

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, outcome, python, run_timed
from support.virtual import run_virtually

import fanfold
from fanfold import Flow, Pool


def budgeted(function, budget, each=None, **settings):
    step = python(function, pool="api", **settings)
    return mapped(step, each, {"tolerate": "all"}, pools={"api": {"budget": budget}})


def spent(run):
    return {each.pool: (each.spent, each.budget) for each in run.progress.spending}


def test_a_run_stops_at_its_budget_and_a_higher_one_finishes_it(store):
    calls = []

    async def work(value):
        calls.append(value)
        await asyncio.sleep(1 + value % 3)
        return value

    async def scenario():
        async with fanfold.Engine(store) as engine:
            with pytest.raises(fanfold.Stopped, match="spent 18 of its budget of 19, and this step needs 2") as stopped:
                await engine.run(budgeted(work, 19, cost=2), list(range(100)))
            run = stopped.value.run
            assert (run.status, run.error.address, len(run.steps)) == ("cancelled", "each[9]/work", 9)
            assert (await outcome(engine.resume(run))).status == "cancelled"
            assert spent(await outcome(engine.resume(run, budget={"api": 100}))) == {"api": (100, 100)}
            assert spent(await outcome(engine.resume(run))) == {"api": (100, 100)}
            assert spent(await outcome(engine.retry(run))) == {"api": (100, 100)}
            return await engine.retry(run, budget={"api": 200})

    run, _ = run_virtually(scenario())
    assert (run.output, run.error, calls, spent(run)) == (list(range(100)), None, run.output, {"api": (200, 200)})


def test_every_attempt_of_every_try_counts():
    async def refuse(_):
        raise ValueError("no")

    async def scenario():
        async with fanfold.Engine("none") as engine:
            flow = chain({"pools": {"api": {"budget": 5}}}, work=python(refuse, pool="api", retries=2))
            first = await outcome(engine.run(flow))
            return first, await outcome(engine.retry(first))

    assert [(run.status, spent(run)["api"][0]) for run in run_virtually(scenario())[0]] == [
        ("failed", 3),
        ("cancelled", 5),
    ]


def test_estimates_under_way_do_not_stop_a_run_whose_real_costs_fit():
    async def work(value):
        await asyncio.sleep(1)
        fanfold.current_step().spend("api", 1)
        return value

    run, _ = run_timed(budgeted(work, 30, cost=10), list(range(20)))
    assert (run.output, spent(run)) == (list(range(20)), {"api": (20, 30)})


def test_an_estimate_of_nothing_does_not_get_past_a_budget_that_is_overspent():
    async def work(_):
        fanfold.current_step().spend("api", 5)

    run, _ = run_timed(budgeted(work, 10, {"concurrency": 1}, cost=0), list(range(20)))
    assert (run.status, spent(run)) == ("cancelled", {"api": (15, 10)})


def costly(value):
    fanfold.current_step().spend("tokens", 4)
    if value == 1:
        raise ValueError("paid for all the same")
    if value == 3:
        raise fanfold.Stop("out of credit")
    return value


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_real_costs_and_stops_come_from_wherever_the_step_runs(run_in):
    pools = {Pool("requests", rate="100/s"): 1, Pool("tokens", budget=100): lambda value: value}
    with pytest.raises(fanfold.Stopped, match="out of credit") as stopped:
        fanfold.map(costly, range(9), pools=pools, tolerate="all", retries=0, concurrency=1, run_in=run_in)
    assert spent(stopped.value.run) == {"tokens": (16, 100), "requests": (4, None)}


def test_a_repeated_run_may_declare_a_new_budget():
    def attempt(budget):
        flow = Flow.of([1, 2, 3]).map(abs, pool=Pool("api", budget=budget))
        return run_timed(flow, store="runs.db", run_id="week")[0]

    assert [(run.status, spent(run)["api"][0]) for run in map(attempt, (1, 2, None))] == [
        ("cancelled", 1),
        ("cancelled", 2),
        ("succeeded", 3),
    ]


def test_a_stop_lets_steps_under_way_finish_and_no_join_times_out_meanwhile():
    calls = []

    async def work(seconds):
        calls.append(seconds)
        if calls.count(0) == 1 and not seconds:
            raise ExceptionGroup("tasks", [ValueError(), fanfold.Stop("the quota is used up")])
        await asyncio.sleep(seconds)
        return seconds

    flow = mapped(python(work, retries=5), gather={"tolerate": "all", "timeout": 5}, concurrency=2)
    run, seconds = run_timed(flow, [9, 0, 1])
    assert (run.status, run.error.message, seconds, calls) == ("cancelled", "the quota is used up", 9, [9, 0])
    assert ([*run.steps], run.progress.causes) == (["each[0]/work"], [])


@pytest.mark.parametrize(
    ("pool", "units", "message"), [("apj", 1, "no pool 'apj'; name one of api"), ("api", -1, "-1")]
)
def test_a_wrong_spend_fails_the_step(pool, units, message):
    flow = chain({"pools": {"api": {}}}, work=python(lambda _: fanfold.current_step().spend(pool, units), pool="api"))
    assert message in run_timed(flow)[0].error.message


def test_a_crash_forgets_nothing_that_was_spent(folder):
    folder.write(
        "steps.py",
        """
        import os, time
        def pay(number):
            with open("calls.txt", "a") as calls:
                print(number, file=calls)
            while os.path.exists("hang"):
                time.sleep(0.01)
        """,
    )
    flow = """
        concurrency: 3
        pools: {api: {budget: 5}}
        nodes:
          each: {type: for_each, range: 8}
          pay:  {type: python, call: "steps:pay", pool: api}
          all:  {type: collect, tolerate: all}
        edges: [each -> pay -> all]
    """
    folder.write("flow.yaml", flow)
    hang = folder.write("hang", "")
    running = folder.start("run", "flow.yaml", "--run-id", "pay")
    wait_until(lambda: len(folder.lines("calls.txt")) == 3)
    running.kill()
    running.wait()
    hang.unlink()
    stopped = folder.fanfold("resume", "pay")
    assert (stopped.code, len(folder.lines("calls.txt"))) == (3, 5)
    assert "to continue: fanfold resume pay --budget api=N" in stopped.err
    shown = folder.fanfold("show", "pay").out
    assert "stopped at each[2]/pay" in shown and "pool api: 5 spent of a budget of 5" in shown
    assert "did you mean 'api'?" in folder.fanfold("resume", "pay", "--budget", "apj=9").err
    assert folder.fanfold("resume", "pay", "--budget", "api=7").code == 3
    folder.write("flow.yaml", flow.replace("budget: 5", "budget: 11"))
    assert folder.fanfold("run", "flow.yaml", "--run-id", "pay").code == 0
    assert len(folder.lines("calls.txt")) == 11
