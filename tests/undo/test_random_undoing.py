"""Random workflows with `undo`, held against a ledger outside the store and against the oracle.

Each scenario is a function of a seed, so that it can be run on many more than the tests have time for.
"""

import asyncio
import itertools
import random

import pytest
from support.crashes import crashing
from support.flows import outcome
from support.graph_shape import SPLITS
from support.oracle import predict
from support.oracle_undo import Waste, within
from support.random_ledger import generate_with_undo, with_new_ledger
from support.random_undo_checks import (
    check_against_oracle,
    check_all_is_undone,
    check_ledger,
    check_nothing_stands_twice,
    matching_predictions,
)
from support.virtual import run_virtually

import fanfold
from fanfold.runner import live_run

NOON = 1_800_000_000.0


@pytest.fixture(autouse=True)
def no_commits_for_progress_alone(monkeypatch):
    monkeypatch.setattr(live_run, "_SNAPSHOT_SECONDS", 1000)


class Trial:
    """One random workflow, and ways to run it."""

    def __init__(self, seed, store="none", **ledger):
        print(f"seed {seed}")  # The last line of a failed test's output.
        self.graph = with_new_ledger(generate_with_undo(seed), **ledger)
        self.flow, self.store, self.run_id = fanfold.load(self.graph.workflow), store, f"seed-{seed}"
        self.dice = random.Random(f"trial {seed}")

    @property
    def ledger(self):
        return self.graph.steps

    def in_an_engine(self, act):
        async def main():
            async with fanfold.Engine(self.store) as engine:
                return await outcome(act(engine))

        return run_virtually(main(), NOON)[0]

    has_succeeded = False

    def run(self, **options):
        return self.in_an_engine(lambda engine: engine.run(self.flow, self.graph.input, run_id=self.run_id, **options))

    def retry(self, **options):
        return self.in_an_engine(lambda engine: engine.retry(self.run_id, flow=self.flow, **options))

    def check(self, run, *, is_one_try=False, has_crashed=False):
        check_ledger(self.graph, run, has_crashed=has_crashed)
        check_nothing_stands_twice(
            self.ledger, run, may_ask_otherwise=self.graph.depends_on_timing and self.has_succeeded
        )
        self.has_succeeded |= run.status == "succeeded"
        if not self.graph.depends_on_timing:
            guess = predict(self.graph)
            assert (run.error and run.error.address) == (guess.error and guess.error.address)
            check_against_oracle(self.ledger, guess, is_one_try=is_one_try)


def instant_undos(seed, store="none"):
    """Return whether the oracle applied."""
    trial = Trial(seed, store)
    run = trial.run()
    check_ledger(trial.graph, run)
    faults = []
    for guess in matching_predictions(trial.graph, run):
        try:
            check_against_oracle(trial.ledger, guess)
        except AssertionError as fault:
            faults.append(fault)
        else:
            return True
    if faults:
        raise faults[0]
    return False


def slow_undos_and_few_slots(seed, store="none"):
    trial = Trial(seed, store, undo_seconds=2)
    trial.check(trial.run(concurrency=trial.dice.choice([1, 2, 64])), is_one_try=True)


def retries(seed, store):
    trial = Trial(seed, store, undo_seconds=1)
    if trial.run().status == "failed":
        trial.check(run := trial.retry())
        if run.status == "failed":
            trial.ledger.is_mended = True
            trial.check(trial.retry(handled=True))


def failing_undos(seed, store):
    trial = Trial(seed, store, undo_seconds=1, undo_risk=0.3)
    check_ledger(trial.graph, run := trial.run())
    assert {failure.address for failure in run.progress.failed_undos} == trial.ledger.failed_undos
    if trial.ledger.failed_undos:
        check_ledger(trial.graph, run := trial.retry())
        assert run.progress.failed_undos
        trial.ledger.undo_risk = 0
        trial.check(trial.retry())


def has_timed_out(run):
    return run.error and (run.error.type, run.error.node) == ("Timeout", None)


def a_timeout_of_the_run(seed, store):
    trial = Trial(seed, store, undo_seconds=1)
    flow, trial.flow = trial.flow, fanfold.load(trial.graph.workflow | {"timeout": trial.dice.uniform(0.5, 5)})
    check_ledger(trial.graph, run := trial.run(), has_crashed=True)
    if has_timed_out(run):
        check_all_is_undone(trial.ledger, run)
        trial.flow = flow
        trial.check(trial.retry(), has_crashed=True)
        return True
    return False


def a_cancel_with_undo(seed, store):
    trial = Trial(seed, store, undo_seconds=1)

    async def cancel(engine):
        run = await engine.start(
            trial.flow, trial.graph.input, run_id=trial.run_id, concurrency=trial.dice.choice([2, 64])
        )
        await asyncio.sleep(trial.dice.uniform(0.1, 5))
        if (await engine.get(trial.run_id)).status != "running":
            return None
        if trial.dice.random() < 0.3:
            await engine.cancel(run)
        return await engine.cancel(run, undo=True)

    if run := trial.in_an_engine(cancel):
        check_ledger(trial.graph, run, has_crashed=True)
        check_all_is_undone(trial.ledger, run)
        trial.check(trial.retry(), has_crashed=True)
    return bool(run)


def crash_points(trial, act, stride, **ledger):
    """For each side of every `stride`th commit, crash `act` there twice. Yield whether to go on by a resume."""
    name = trial.run_id
    for commit in itertools.count(trial.dice.randrange(stride), stride):
        for after, resumes in itertools.product([False, True], repeat=2):
            trial.run_id, commits = f"{name}-{commit}-{after}-{resumes}", itertools.count()
            print(trial.run_id)
            with_new_ledger(trial.graph, undo_seconds=1, **ledger)
            with crashing(lambda batches: next(commits) == commit, after=after) as crashed:  # noqa: B023
                act()
            if not crashed:
                return
            yield resumes


def crashes(seed, store, stride=1):
    """Return how many crashes there were."""
    trial, count = Trial(seed, store), 0
    for resumes in crash_points(trial, trial.run, stride):
        count += 1
        trial.check(run := trial.run() if resumes else trial.retry(), is_one_try=resumes, has_crashed=True)
        if resumes and run.status == "failed":
            trial.check(trial.retry(), has_crashed=True)
    return count


def crashes_among_failing_undos(seed, store, stride=1):
    trial, count = Trial(seed, store), 0
    for resumes in crash_points(trial, trial.run, stride, undo_risk=0.3):
        count += 1
        trial.ledger.undo_risk = 0
        run = trial.run() if resumes else trial.retry()
        trial.check(trial.retry() if run.status == "failed" else run, has_crashed=True)
    return count


def crashes_around_a_timeout(seed, store, stride=1):
    trial, count = Trial(seed, store), 0
    trial.flow = fanfold.load(trial.graph.workflow | {"timeout": trial.dice.uniform(1, 4)})
    for resumes in crash_points(trial, trial.run, stride):
        count += 1
        check_ledger(trial.graph, run := trial.run() if resumes else trial.retry(), has_crashed=True)
        if resumes and has_timed_out(run):
            check_all_is_undone(trial.ledger, run)
    return count


on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
SEEDS = (*range(80), 83, 117, 141, 172, 218, 237, 257, 344)
"""The later ones have each found a fault."""


def test_exactly_what_the_oracle_throws_away_is_undone():
    assert sum(map(instant_undos, SEEDS)) > 0.85 * len(SEEDS)


def test_slow_undos_and_few_slots():
    for seed in range(100, 150):
        slow_undos_and_few_slots(seed)


@on_sqlite
@pytest.mark.parametrize("scenario", [retries, failing_undos, a_timeout_of_the_run, a_cancel_with_undo])
def test_going_on_with_a_retry(scenario, store):
    for seed in range(18):
        scenario(seed, store)


@on_sqlite
@pytest.mark.parametrize(
    ("scenario", "seed"),
    [(crashes, 34), (crashes, 90), (crashes_among_failing_undos, 84), (crashes_around_a_timeout, 31)],
)
def test_a_crash_before_and_after_every_commit(scenario, seed, store):
    assert scenario(seed, store) >= 16


def test_the_seeds_cover_what_they_are_meant_to():
    """Each of these types has work inside it that is thrown away in one run, and work that is kept in another."""
    seen = set()
    for seed in SEEDS:
        root = predict(generate_with_undo(seed)).root
        waste = Waste(root.world, root).deeds
        for deed in within([root]):
            steps = [each for each in within(deed.opened) if "undo" in each.branch.shape.nodes.get(each.node, ())]
            seen.update((deed.branch.shape.type[deed.node], step in waste, bool(root.lost)) for step in steps)
    types = (*SPLITS, "workflow")
    assert seen >= {(type, is_wasted, is_wasted) for type in types for is_wasted in (False, True)}
    assert seen >= {("for_each", False, True), ("for_each", True, False)}
