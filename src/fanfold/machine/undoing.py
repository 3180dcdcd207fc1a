"""Undoes the work that a run throws away.

- Work is *thrown away* with its frame, when that fails, loses at a gate or is cancelled. A join that fails throws away
  all its branches. `waste.py` says what that means for plain edges.
- A step is undone only after those that followed it. Those that ran in parallel are undone in parallel.
- A step with an `undo` is never cancelled. Its request becomes *unwanted*, and it is undone if it still succeeds.
- The requests of undoing belong to the run's own frame, which no race cancels. So the run does not end before them.
- An undo that fails is not answered. All that waits for it goes on waiting, until a retry has finished it.
- A failure that is only *of items* comes from a batch whose own items have failed. Throwing away for such failures
  alone spares the items that succeeded, and all that came before them.
- After a stop, what follows an `on_partial` skips the steps that have an `undo`.
- To throw something away twice does no harm.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

from msgspec.structs import replace

from fanfold.base.values import Json
from fanfold.document.model import UNDO
from fanfold.expr import ExpressionError
from fanfold.machine.effects import Kind, Request
from fanfold.machine.frame import Frame, Work
from fanfold.machine.ledger import Deed, Edges, Group, Ledger, Stage, Then
from fanfold.machine.scope import NodeScope
from fanfold.machine.state import OpenRequest, State
from fanfold.machine.variables import Variables
from fanfold.plan.model import PlanNode

Key = TypeVar("Key")


def nothing(*_: object) -> None:
    pass


# Keeping the ledger


def ledger_of(frame: Frame) -> Ledger:
    if frame.ledger is None:
        frame.ledger = Ledger(frame.region, edges=Edges() if has_plain_joins(frame) else None)
        if (around := frame.parent or frame.call.caller) is not None:
            opener = frame.region.split or frame.call.called_by
            assert opener is not None
            group_of(around, opener).ledgers[frame.number] = frame.ledger
    return frame.ledger


def has_plain_joins(frame: Frame) -> bool:
    return any(node.is_plain_join for node in frame.region.nodes)


def group_of(frame: Frame, opener: PlanNode) -> Group:
    group = ledger_of(frame).entries.setdefault(opener, Group(opener.policy.is_sequential))
    assert isinstance(group, Group)
    return group


def begin_deed(work: OpenRequest, scope: NodeScope) -> None:
    step, frame = work.request, work.frame
    node = step.node.nested[UNDO]
    counts = frame.counts[node.number]
    where = f"{step.address}/{UNDO}", f"{step.place}/{UNDO}"
    # It has the step's fingerprint, by which a later try knows what was undone.
    undo = Request(
        Kind.UNDO, *where, None, step.fingerprint, node, counts.path, step.order, step.label, 0, scope, False
    )
    work.deed = ledger_of(frame).entries[step.node] = Deed(undo, counts)


def end_deed(state: State, deed: Deed, step: PlanNode, output: Json, has_effect: bool) -> None:
    if not has_effect:
        _forget(deed)
        return
    assert deed.undo is not None and deed.undo.scope is not None
    undo, scope = deed.undo, deed.undo.scope
    variables = Variables(scope.variables)
    if step.save is not None:
        with contextlib.suppress(ExpressionError):
            variables.save(step.save, output)
    # A run may have a deed for each of a million items, so their outputs wait on the shelf.
    undo.argument = state.hold([output, output])
    undo.scope = replace(scope, input=None, variables=variables.values)
    deed.stage = Stage.DONE
    if deed.waiters is not None:
        _ask_undo(state, deed)


def _ask_undo(state: State, deed: Deed) -> None:
    assert deed.undo is not None
    deed.stage = Stage.UNDOING
    state.post(deed.undo, state.outermost, deed.counts, lambda *_: _forget(deed))


def _forget(deed: Deed) -> None:
    deed.stage, deed.undo = Stage.GONE, None
    waiters, deed.waiters = deed.waiters or [], None
    for then in waiters:
        then()


def let_finish(state: State, work: OpenRequest) -> None:
    """Take the request of a deed out of its frame, in place of cancelling it."""
    assert work.deed is not None
    del work.frame.work[work]
    work.frame, work.on_answer, work.request.is_unwanted = state.outermost, nothing, True
    state.outermost.work[work] = None
    state.effects.unwanted.append(work.request)
    throw_away(state, work.deed, nothing)


# Throwing away


def fails_by_items(frame: Frame) -> bool:
    return all(failure.is_of_items for failure in frame.failures) if frame.failures else False


def throw_away_frames(state: State, frames: Iterable[Frame], spares: bool, then: Then = nothing) -> None:
    """The first of `frames` has ended or is cancelled, and the others were open inside it."""
    ledgers = [frame.ledger for frame in frames if frame.ledger is not None]
    for ledger in ledgers:
        ledger.is_open = False
    # The inner ones may lie in what is spared. Nothing has followed them, so they need not wait.
    for ledger in ledgers[1:]:
        throw_away(state, ledger, nothing, spares)
    throw_away(state, ledgers[0] if ledgers else None, then, spares)


def throw_away(state: State, work: Deed | Group | Ledger | None, then: Then, spares: bool = False) -> None:
    """`then` is called once it has been undone, which may be at once."""
    if isinstance(work, Ledger):
        work.is_thrown_away = True
        throw_away_nodes(state, work, work.entries, then, spares)
    elif isinstance(work, Group):
        throw_away_branches(state, work, work.ledgers, then, spares)
    elif work is None or work.stage is Stage.GONE:
        then()
    else:
        work.waiters = [*(work.waiters or ()), then]
        if work.stage is Stage.DONE:
            _ask_undo(state, work)


def throw_away_nodes(state: State, ledger: Ledger, nodes: Collection[PlanNode], then: Then, spares: bool) -> None:
    """With `spares`, batches keep their items that succeeded, and all that came before those is kept too."""
    holders = [node for node, entry in ledger.entries.items() if spares and _holds_spared(entry)]
    kept = {leader for holder in holders for leader in holder.leaders}
    for node in reversed(ledger.region.nodes):
        if node in kept:
            kept.update(node.leaders)

    def undo(node: PlanNode, done: Then) -> None:
        entry = ledger.entries.get(node) if node not in kept else None
        if isinstance(entry, Group) and node not in nodes and node.join in nodes:
            throw_away_branches(state, entry, entry.joined, done, spares=node in holders)
        else:
            throw_away(state, entry if node in nodes else None, done, spares=node in holders)

    _Backwards({node: len(node.followers) for node in ledger.region.nodes}, lambda node: node.leaders, undo, then).go()


def throw_away_branches(state: State, group: Group, numbers: Iterable[int], then: Then, spares: bool) -> None:
    """A branch that is still at work is left out. It is judged when it ends."""
    ledgers = {number: group.ledgers[number] for number in sorted(numbers) if not group.ledgers[number].is_open}
    if spares and group.is_spared:
        ledgers = {number: ledger for number, ledger in ledgers.items() if not ledger.has_succeeded}
    elif spares and group.is_sequential:
        first = max((number for number, ledger in ledgers.items() if _holds_spared(ledger)), default=0)
        ledgers = {number: ledger for number, ledger in ledgers.items() if number >= first}
    elif not spares:
        group.is_batch = group.is_spared = False
    order = list(ledgers)
    before = dict(zip(order[1:], order, strict=False)) if group.is_sequential else {}
    waits_for = dict.fromkeys(order, 0) | dict.fromkeys(before.values(), 1)

    def undo(number: int, done: Then) -> None:
        throw_away(state, ledgers[number], done, spares)

    _Backwards(waits_for, lambda number: [before[number]] if number in before else [], undo, then).go()


def _holds_spared(work: Deed | Group | Ledger) -> bool:
    if isinstance(work, Ledger):
        return any(map(_holds_spared, work.entries.values()))
    if isinstance(work, Deed):
        return False
    if work.is_batch:
        return work.is_spared and work.successes > 0
    return any(map(_holds_spared, work.ledgers.values()))


def spare_all_batches(ledger: Ledger | None) -> None:
    if ledger is None:
        return
    for entry in ledger.entries.values():
        if isinstance(entry, Group):
            entry.is_spared = entry.is_batch
            if not entry.is_batch:
                for inner in entry.ledgers.values():
                    spare_all_batches(inner)


class _Backwards(Generic[Key]):
    """Undoes each of some things once all that followed it have been undone. It loops, as a chain may be long."""

    def __init__(
        self,
        followers: dict[Key, int],
        leaders: Callable[[Key], Sequence[Key]],
        undo: Callable[[Key, Then], None],
        then: Then,
    ) -> None:
        self._followers, self._leaders, self._undo, self._then = followers, leaders, undo, then
        self._ready = [key for key in reversed(followers) if not followers[key]]
        self._is_going = False

    def go(self) -> None:
        if not self._is_going:
            self._is_going = True
            while self._ready:
                key = self._ready.pop()
                self._undo(key, partial(self._undone, key))
            self._is_going = False
            if not self._followers:
                self._then()

    def _undone(self, key: Key) -> None:
        del self._followers[key]
        for leader in self._leaders(key):
            self._followers[leader] -= 1
            if not self._followers[leader]:
                self._ready.append(leader)
        self.go()


class Awaiting(Work):
    """A node whose outcome is settled, and is held back until some work has been undone."""

    def __init__(self, state: State, node: PlanNode, frame: Frame, go_on: Then, untolerated: int = 0) -> None:
        self.node = node
        self.untolerated = untolerated
        """The weight of the failures that it is about to fail with."""
        self._state, self._frame, self._go_on = state, frame, go_on
        frame.work[self] = None
        frame.counts[node.number].open += 1

    @property
    def gives_output(self) -> bool:
        return True

    def drop(self) -> None:
        self._leave()
        self._frame.counts[self.node.number].cancelled += 1
        self._state.failures.tolerated += self.untolerated

    def end(self) -> None:
        if self in self._frame.work:
            self._leave()
            self._state.schedule(lambda *_: self._go_on(), self.node, self._frame, self)

    def _leave(self) -> None:
        del self._frame.work[self]
        self._frame.counts[self.node.number].open -= 1
