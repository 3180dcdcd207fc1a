"""Random workflows that crash before and after every commit, and are resumed."""

import itertools

import pytest
from support.crashes import crashing
from support.flows import outcome
from support.oracle import predict
from support.random_graphs import generate
from support.virtual import run_virtually

import fanfold
from fanfold.runner import live_run
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

NOON = 1_800_000_000.0
OPEN_ENDED_SEEDS = (3, 7, 44)


@pytest.fixture(autouse=True)
def no_commits_for_progress_alone(monkeypatch):
    """They write nothing that a resume reads here, and would only multiply the crash points."""
    monkeypatch.setattr(live_run, "_SNAPSHOT_SECONDS", 1000)


def summary(run):
    return run.status, run.output, run.error and (run.error.type, run.error.address)


def drive(flow, graph, store, run_id):
    return run_virtually(outcome(fanfold.arun(flow, graph.input, store=store, run_id=run_id)), NOON)[0]


def recorded_steps(store, run_id):
    async def read():
        async with fanfold.Engine(store) as engine:
            return (await engine.get(run_id)).steps

    return {
        address: step for address, step in run_virtually(read())[0].items() if step.status in ("succeeded", "failed")
    }


def crashed_runs(flow, graph, store):
    """Yield the id of a run that has crashed, for each side of each commit."""
    for commit, after in ((commit, after) for commit in itertools.count() for after in (False, True)):
        run_id, commits = f"{commit}-{after}", itertools.count()
        graph.steps.calls.clear()
        with crashing(lambda batches: next(commits) == commit, after=after) as crashed:  # noqa: B023
            drive(flow, graph, store, run_id)
        if not crashed:
            return
        yield run_id


@pytest.mark.parametrize("races", [False, True])
@pytest.mark.parametrize(
    ("store", "seed", "open_ended"),
    [
        *(("sqlite", seed, False) for seed in range(9)),
        *(("sqlite", seed, True) for seed in OPEN_ENDED_SEEDS),
        *(("postgres", seed, False) for seed in range(2)),
    ],
    indirect=["store"],
)
def test_a_crash_at_any_commit_changes_nothing(seed, races, open_ended, store):
    graph = generate(seed, races=races, open_ended=open_ended)
    graph.workflow.pop("timeout", None)  # What follows a run's timeout is not replayed.
    flow = fanfold.load(graph.workflow)
    whole = drive(flow, graph, store, "whole")
    crashes = 0
    for run_id in crashed_runs(flow, graph, store):
        crashes += 1
        recorded = recorded_steps(store, run_id)
        keys = {call.address: call.idempotency_key for call in graph.steps.calls}
        graph.steps.calls.clear()

        resumed = drive(flow, graph, store, run_id)

        assert not recorded.keys() & {call.address for call in graph.steps.calls}, run_id
        assert {address: resumed.steps[address] for address in recorded} == recorded
        if races:
            assert summary(replayed(flow, graph, store, run_id)) == summary(resumed), run_id
        else:
            assert summary(resumed) == summary(whole), run_id
            assert all(
                keys.get(call.address, call.idempotency_key) == call.idempotency_key for call in graph.steps.calls
            )
    assert crashes >= 2


@pytest.mark.parametrize("races", [False, True])
def test_the_seeds_reach_later_pages_and_items_that_were_found(races):
    seen = set()
    for seed in OPEN_ENDED_SEEDS:
        graph = generate(seed, races=races, open_ended=True)
        guess = predict(graph)
        seen |= {call[0].rpartition("/")[2] for call in guess.calls} | set(+guess.seen)
    assert {"pages.2", "found item"} <= seen


def replayed(flow, graph, store, run_id):
    """Forget a finished run's outcome, so that it must be worked out from the recorded winners alone."""
    opened = Store(resolve_location(store))
    opened.database.query("UPDATE runs SET status = 'interrupted' WHERE id = ?", run_id)
    opened.database.query("DELETE FROM outputs")
    opened.close()
    graph.steps.calls.clear()
    run = drive(flow, graph, store, run_id)
    assert graph.steps.calls == []
    return run
