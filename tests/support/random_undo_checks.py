"""What the ledger must show once a run with `undo` has ended."""

from collections import Counter
from math import inf

from support.oracle import predict
from support.oracle_undo import Waste, earlier_than, within
from support.random_ledger import receipts
from support.random_steps import without_messages


def assert_in_order(earlier, later):
    if earlier.undo_began and later.has_undo and later.has_returned:
        assert later.undone, f"{earlier.address} is undone, and {later.address}, which followed it, is not"
        assert later.undone < earlier.undo_began, f"{earlier.address} is undone before {later.address}"


def named_as_left(run):
    """The addresses of the work of earlier tries that a retry has had no use for."""
    notes = (note for note in run.progress.notes if "and not undone" in note)
    return {address for note in notes for address in note.rpartition(": ")[2].split(", ")}


def check_ledger(graph, run, *, has_crashed=False):
    """What holds however the races went."""
    ledger = graph.steps
    assert not ledger.faults, ledger.faults[0]
    entries = ledger.entries.values()
    undo_keys = Counter(key for entry in entries for key in entry.undo_keys)
    assert all(count == 1 and key not in ledger.entries for key, count in undo_keys.items()), "a key is shared"
    # A call whose answer a crash has lost, and which the next try does not repeat, has no output to be undone by.
    named = named_as_left(run) | set(run.progress.possibly_done if has_crashed else ())
    for entry in entries:
        assert len(entry.undo_keys) <= 1, f"{entry.address} is undone under two keys"
        assert has_crashed or entry.times_undone <= 1, f"{entry.address} is undone twice"
        for earlier in entry.rests_on:
            if entry.undone or entry.address not in named:
                assert_in_order(earlier, entry)
    if run.status == "succeeded":
        for entry in ledger.behind(receipts(run.output)):
            assert not entry.undo_began, f"the result rests on {entry.address}, which is undone"
    if run.progress.failed_undos:
        assert run.status == "failed"
        assert run.error.address in ledger.failed_undos, "the failed undo is not the run's error"
        return
    for entry in ledger.standing():
        assert not entry.undo_began, f"the undo of {entry.address} was left unfinished"
        if not entry.has_returned:
            assert entry.address in run.progress.possibly_done, f"{entry.address} was cut off, and is not named"


def check_all_is_undone(ledger, run):
    left = {entry.address for entry in ledger.standing()} - set(run.progress.possibly_done)
    assert not left, f"{sorted(left)} are not undone"


def check_nothing_stands_twice(ledger, run, *, may_ask_otherwise):
    """Only the work of a try that succeeded stays when a retry asks its step something else.

    So does a call that later work rests on, which the run must then name.
    """
    named = named_as_left(run) | set(run.progress.possibly_done)
    standing = Counter(
        (entry.address, (may_ask_otherwise or entry.address in named) and repr(entry.arguments))
        for entry in ledger.standing()
        if entry.has_returned
    )
    assert max(standing.values(), default=0) <= 1, f"{standing.most_common(1)[0][0][0]} stands twice"


def matching_predictions(graph, run):
    """The oracle does not wait for undoing, so with races it applies only where that has held nothing up."""
    actual = sorted((call.address, round(call.started, 6)) for call in graph.steps.calls if call.started != call.ended)
    for order in range(6):
        guess = predict(graph, order)
        expected = sorted((address, round(start, 6)) for address, _, start, end in guess.calls if start != end)
        errors = [error and (error.type, error.address) for error in (guess.error, run.error)]
        if actual == expected and errors[0] == errors[1] and guess.output == without_messages(run.output):
            yield guess


def check_against_oracle(ledger, guess, *, is_one_try=True):
    waste = Waste(guess.root.world, guess.root)
    deeds = within([guess.root])
    called = {call[0] for call in guess.calls if "has_undo" in call[1]}
    returned = {entry.address: entry for entry in ledger.entries.values() if entry.has_returned}
    kept = {deed.address for deed in deeds - waste.deeds} & called & returned.keys()
    standing = {entry.address for entry in ledger.standing() if entry.has_returned}
    assert standing == kept, f"not undone: {sorted(standing - kept)}, wrongly undone: {sorted(kept - standing)}"
    if not is_one_try:
        return
    awaited = dict(waste.before_handler)
    for deed in (deed for deed in deeds if deed.address in returned):
        entry = returned[deed.address]
        for earlier in earlier_than(deed):
            # A pass of a loop follows one that failed, and may have been undone by then.
            if earlier.address in returned and (returned[earlier.address].undone or inf) > entry.began:
                assert_in_order(returned[earlier.address], entry)
            for thrown in filter(None, (returned.get(each.address) for each in awaited.get(earlier, ()))):
                assert not thrown.has_undo or thrown.undone < entry.began, (
                    f"{entry.address} is before {thrown.address}/undo"
                )
