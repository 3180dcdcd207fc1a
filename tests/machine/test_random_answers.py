"""Random workflows, fed answers in any order and at any moment, keep the invariants and can be rebuilt."""

import random
from collections import Counter

import pytest
from support.machines import Fed, Transcript, new_machine
from support.random_graphs import Graph, generate
from support.random_ledger import generate_with_undo
from support.random_steps import Steps

from fanfold.errors import StepError
from fanfold.machine.effects import Kind
from fanfold.machine.state import State

STOP = None
MUST_HAPPEN = [
    *("succeeded", "failed", "succeeded despite failures", "failing branch", "withdrawn", "step", "delay", "timeout"),
    *("answer with opening to do", "answer with tasks to do", "stop 1", "stop 2", "clean-up"),
    *("later page", "item of growing work"),
]


def nested_items(seed):
    dice, steps = random.Random(seed), Steps(seed, schedule=0)
    joins = [{"type": "collect", "tolerate": 2}, {"type": "collect", "fail_fast": True}]
    joins.append({"type": "gate", "mode": "quorum", "expected_count": 2, "rest": "cancel", "timeout": 1})
    nodes = {
        "outer": {"type": "for_each", "range": 4},
        "inner": {"type": "for_each", "range": 4},
        "work": {"type": "python", "call": steps.step, "args": {"risk": 0.1}},
        "some": dice.choice(joins),
        "all": dice.choice(joins),
    }
    return Graph({"nodes": nodes, "edges": [" -> ".join(nodes)]}, {}, steps, True, set())


def note_branch_failure(request, graph, dice):
    if request.kind != Kind.STEP:
        return None, None
    if request.is_unwanted and dice.random() < 0.3:
        return None, StepError("Cancelled", "it had not begun")
    value = graph.steps.answer(request.address, request.argument)
    return (None, StepError("Broken", "by chance")) if value is None or dice.random() < 0.03 else (value, None)


def feed(fed, graph, dice, seen, aborts):
    """Return the moves: how much work had been done, and the address and its answer, or `STOP`."""
    moves, stops = [], 0
    stop_risk = dice.choice([0, 0, 0, 0.1])
    # The driver waits for the tasks, but a journal of 0.1.0 has answers in a row, and a stop waits for nothing.
    haste = {"nothing": 1, "opening": dice.choice([0, 0.5]), "tasks": dice.choice([0, 0, 0.2])}
    while fed.open or fed.remaining != "nothing":
        if not fed.open or dice.random() >= haste[fed.remaining]:
            fed.step()
        elif stops < 2 and dice.random() < stop_risk * (5 if stops else 2 if fed.snapshot.joins else 0.2):
            stops += 1
            seen[f"stop {stops}"] += 1
            moves.append((fed.machine.work_done, STOP, None))
            fed.interrupt(aborts=aborts and stops == 1)
        else:
            requests = list(fed.open.values())
            [request] = dice.choices(requests, [0.2 if each.kind == Kind.TIMEOUT else 1 for each in requests])
            seen.update([request.kind, f"answer with {fed.remaining} to do", *["clean-up"] * request.is_cleanup])
            seen["unwanted"] += request.is_unwanted
            split = request.node.region.split
            seen["later page"] += request.address.endswith("/pages.2")
            seen["item of growing work"] += split is not None and "more" in split.settings
            answer = note_branch_failure(request, graph, dice)
            moves.append((fed.machine.work_done, request.address, answer))
            fed.give(request.address, *answer)
    fed.invariants.check_that_effects_have_not_changed()
    return moves


def rebuilt(machine, moves, work, aborts):
    """Make the same moves, but advance in strides, as a driver does."""
    transcript = Transcript()
    for position, address, answer in moves:
        machine.advance(position, position)
        transcript.add(machine.take_effects())
        if address is STOP and aborts:
            machine.abort(spares_batches=False)
            aborts = False
        elif address is STOP:
            machine.stop()
        else:
            machine.answer(transcript.open[address], *answer)
    assert machine.advance(work, work) == "nothing"
    transcript.add(machine.take_effects())
    return transcript


def check(graph, seed, seen, aborts=False):
    print(f"seed {seed}")  # The last line of a failed test's output.
    dice = random.Random(f"answers {seed}")
    window, room = dice.choice([1, 2, 1000]), dice.choice([1, 3, 10_000])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(State, "has_room_for_nested_item", property(lambda state: state.nested_items < room))
        fed = Fed(graph.workflow, graph.input, open_items=window)
        moves = feed(fed, graph, dice, seen, aborts)

        again = new_machine(graph.workflow, graph.input, open_items=window)
        assert rebuilt(again, moves, fed.machine.work_done, aborts).as_data() == fed.transcript.as_data()
        assert again.snapshot([]) == fed.snapshot

    seen += fed.invariants.seen
    seen["withdrawn"] += len(fed.transcript.withdrawn)
    if outcome := fed.transcript.outcome:
        seen["failed" if outcome.error else "succeeded"] += 1
        seen["succeeded despite failures"] += bool(fed.transcript.failures and not outcome.error)


def test_random_workflows():
    seen = Counter()
    for seed in range(400):
        check(generate(seed, open_ended=seed % 3 == 0), seed, seen)
    assert not Counter(dict.fromkeys(MUST_HAPPEN, 3)) - seen


def test_random_workflows_with_undo():
    seen = Counter()
    for seed in range(70):
        check(generate_with_undo(seed), seed, seen, aborts=seed % 2 == 0)
    assert min(seen["undo"], seen["unwanted"], seen["stop 1"], seen["succeeded"], seen["failed"], seen["settled"]) > 0


def test_items_inside_items():
    """Random workflows seldom have enough of these to be crowded out."""
    seen = Counter()
    for seed in range(40):
        check(nested_items(seed), seed, seen)
    assert min(seen["crowded out"], seen["withdrawn"], seen["stop 1"], seen["succeeded"], seen["failed"]) > 0
