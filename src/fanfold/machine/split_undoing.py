"""Decides which of a split's branches are thrown away. See `undoing.py`."""

from fanfold.machine.failures import PendingFailure
from fanfold.machine.frame import Frame
from fanfold.machine.ledger import Group, Then
from fanfold.machine.state import State
from fanfold.machine.undoing import (
    fails_by_items,
    group_of,
    has_plain_joins,
    ledger_of,
    nothing,
    throw_away_branches,
    throw_away_frames,
)
from fanfold.machine.waste import note_branches_ended
from fanfold.plan.model import PlanNode


class SplitUndoing:
    def __init__(self, state: State, node: PlanNode, frame: Frame, is_nested: bool) -> None:
        self._state, self._node, self._frame = state, node, frame
        if node.policy.has_parallel_items and not is_nested and not node.settings.get("all_or_nothing"):
            # Its items may have nothing to undo, and still rest on steps before it that have.
            group_of(frame, node).is_batch = True
        if node.join is not None and has_plain_joins(frame) and (edges := ledger_of(frame).edges) is not None:
            edges.busy_joins.add(node.join)

    @property
    def _group(self) -> Group:
        entry = self._frame.ledger and self._frame.ledger.entries.get(self._node)
        return entry if isinstance(entry, Group) else Group(is_sequential=False)

    def keep(self, branch: Frame) -> None:
        self._group.successes += 1
        if (ledger := branch.ledger) is not None:
            ledger.is_open, ledger.has_succeeded, ledger.has_arrived = False, True, bool(branch.results)

    def throw_away(self, branch: Frame, then: Then) -> None:
        spares = fails_by_items(branch) and not self._node.policy.has_parallel_items
        group = self._group

        def forget() -> None:
            if not spares:
                group.ledgers.pop(branch.number, None)
            then()

        throw_away_frames(self._state, [branch], spares, forget)

    def joined_branches_ended(self) -> None:
        if self._node.join is not None and self._state.undoes:
            note_branches_ended(self._state, self._node.join, self._frame)

    def blame_items(self, failure: PendingFailure) -> None:
        """An item's failure has escalated, since there is no join to take it."""
        if self._group.is_batch:
            self._group.is_spared = failure.is_of_items = True

    def throw_away_arrivals(self) -> None:
        group = self._group
        arrived = [number for number, ledger in group.ledgers.items() if ledger.has_arrived]
        for number in arrived:
            group.ledgers[number].has_arrived = group.ledgers[number].has_succeeded = False
        throw_away_branches(self._state, Group(group.is_sequential, group.ledgers), arrived, nothing, spares=False)

    def throw_away_all(self, are_to_blame: bool, are_of_items: bool, then: Then) -> bool:
        group = self._group
        group.is_spared = are_to_blame and group.is_batch
        spares = group.is_spared or (are_to_blame and are_of_items)
        throw_away_branches(self._state, group, group.joined, then, spares)
        return spares
