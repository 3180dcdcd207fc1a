"""A journal outlives changes to the machine's bookkeeping: runs crash under one machine and go on under another."""

import asyncio
import contextlib
import itertools
import json
import shutil
from collections import Counter

import pytest
from durability.stores.going_on import differences, go_on, unpack
from support.changed_machines import more_tasks, one_item_at_a_time
from support.crashes import crashing, records
from support.flows import mapped, outcome, python
from support.random_graphs import generate
from support.virtual import run_virtually

import fanfold
from fanfold.runner import driver, live_run
from fanfold.runner.replay import Replay

NOON = 1_800_000_000.0
unchanged = contextlib.nullcontext


@pytest.fixture
def short_turns(monkeypatch):
    """Answers then come while items are still being opened, and no commit is for progress alone."""
    monkeypatch.setattr(driver, "_OPENING_A_TURN", 8)
    monkeypatch.setattr(live_run, "_SNAPSHOT_SECONDS", 1000)


@pytest.fixture
def replayed(monkeypatch):
    """Counts the answers that were given to a busy machine."""
    seen, take_next = Counter(), Replay.take_next

    def count_and_take(replay):
        seen["with a position"] += replay.entries[0].position > 0 and bool(replay.entries[0].address)
        return take_next(replay)

    monkeypatch.setattr(Replay, "take_next", count_and_take)
    return seen


def crash(store, runs, should_crash):
    """Begin runs in one engine, and crash just after a commit. `runs` has a workflow and its input for each id."""

    async def begin():
        async with fanfold.Engine(store) as engine:
            started = [await engine.start(*run, run_id=run_id) for run_id, run in runs.items()]
            await asyncio.gather(*started, return_exceptions=True)

    with crashing(should_crash, after=True) as crashed:
        run_virtually(begin(), NOON)
    assert crashed


def after_entries(number):
    """Crash once the journals have so many entries about requests."""
    addresses = []

    def is_reached(batches):
        addresses.extend(entry.address for batch in batches for entry in batch.entries if entry.address)
        return len(addresses) >= number

    return is_reached


def resume(store, runs):
    """Return, by id, each run and the steps that it had recorded before. Those must still be as they were."""

    async def finish(engine, run_id):
        steps = (await engine.get(run_id)).steps
        recorded = {address: step for address, step in steps.items() if step.status in ("succeeded", "failed")}
        run = await outcome(engine.run(*runs[run_id], run_id=run_id))
        assert {address: run.steps[address] for address in recorded} == recorded
        return run_id, (run, set(recorded))

    async def finish_all():
        async with fanfold.Engine(store) as engine:
            return dict(await asyncio.gather(*(finish(engine, run_id) for run_id in runs)))

    return run_virtually(finish_all(), NOON)[0]


class Races:
    """In each item, `a` and `b` race. Once `is_reversed` is set, each race that is run has the other winner."""

    ITEMS = 24

    def __init__(self, rest):
        self.calls, self.is_reversed = [], False
        nodes = {
            "each": {"type": "for_each", "range": self.ITEMS},
            "race": {"type": "split"},
            "a": python(self.runner, args={"name": "a", "index": "{{ $index }}"}),
            "b": python(self.runner, args={"name": "b", "index": "{{ $index }}"}),
            "first": {"type": "gate", "mode": "any", "rest": rest},
            "note": python(self.note, args={"value": "{{ $input.results[0].data }}"}),
            "all": {"type": "collect"},
        }
        self.flow = fanfold.load({"nodes": nodes, "edges": ["each -> race -> a, b -> first -> note -> all"]})

    @staticmethod
    def winner(index, is_reversed):
        return "a" if (index % 3 == 0) != is_reversed else "b"

    async def runner(self, name, index):
        self.calls.append(fanfold.current_step().address)
        if name != self.winner(index, self.is_reversed):
            await asyncio.sleep(100 - index)
        elif index % 4 == 1:
            await asyncio.sleep(50 - index)
        return name

    async def note(self, value):
        self.calls.append(fanfold.current_step().address)
        return value


@pytest.mark.usefixtures("short_turns")
@pytest.mark.parametrize(("rest", "entries"), [("finish", 64), ("cancel", 20)])
@pytest.mark.parametrize(("before", "after"), [(unchanged, more_tasks), (more_tasks, unchanged)])
def test_races_inside_items_keep_their_winners(tmp_path, replayed, before, after, rest, entries):
    races, store = Races(rest), tmp_path / "runs.db"
    runs = {"races": (races.flow, None)}
    with before():
        crash(store, runs, after_entries(entries))
    races.calls, races.is_reversed = [], True

    with after():
        run, recorded = resume(store, runs)["races"]

    assert races.calls and recorded.isdisjoint(races.calls)
    is_decided = [f"each[{index}]/{races.winner(index, False)}" in recorded for index in range(races.ITEMS)]
    assert run.output == [races.winner(index, not decided) for index, decided in enumerate(is_decided)]
    assert replayed["with a position"] >= 5


@pytest.mark.usefixtures("short_turns")
def test_random_workflows_go_on_as_under_the_machine_that_recorded_them(tmp_path):
    with_items = (graph for seed in itertools.count() if "for_each" in (graph := generate(seed, races=True)).features)
    graphs = {str(number): next(with_items) for number in range(25)}
    runs = {run_id: (fanfold.load(graph.workflow), graph.input) for run_id, graph in graphs.items()}
    crash(tmp_path / "runs.db", runs, after_entries(170))
    shutil.copy(tmp_path / "runs.db", tmp_path / "copy.db")

    def stories(store):
        for graph in graphs.values():
            graph.steps.calls.clear()
        for run_id, (run, recorded) in resume(tmp_path / store, runs).items():
            calls = sorted((call.address, call.idempotency_key) for call in graphs[run_id].steps.calls)
            assert recorded.isdisjoint(address for address, _ in calls), run_id
            yield run_id, run.status, run.output, run.error and (run.error.type, run.error.address), calls

    expected = list(stories("copy.db"))
    with more_tasks():
        assert list(stories("runs.db")) == expected
    assert sum(bool(calls) for *_, calls in expected) >= 5


def test_a_machine_that_would_give_a_race_another_winner_refuses_the_run(tmp_path):
    async def nap(seconds):
        await asyncio.sleep(seconds)

    runs = {"race": (mapped(python(nap), gather={"type": "gate", "mode": "any", "rest": "finish"}), [9, 1])}
    crash(tmp_path / "runs.db", runs, records("each[1]/work"))
    with one_item_at_a_time(), pytest.raises(fanfold.Conflict, match=r"each\[1\]/work.*fanfold retry"):
        resume(tmp_path / "runs.db", runs)


def test_old_runs_go_on_under_a_machine_with_more_tasks(tmp_path):
    unpack(tmp_path)
    cases = json.loads((tmp_path / "cases.json").read_text())
    chosen = [case for at, case in enumerate(cases) if at % 8 == 0 or case["id"].startswith(("attempts", "gated627"))]

    with more_tasks():
        outcomes = go_on(tmp_path, chosen)

    assert chosen
    assert [(case["id"], text) for case in chosen for text in differences(case, outcomes[case["id"]])] == []
