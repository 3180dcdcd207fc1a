"""Says which entries of the earlier tries the index is to read: all but those of the items that are taken over.

When some of those turn out not to be, the journals are read again, and then for nothing else.
"""

from array import array
from collections.abc import Callable, Iterable
from functools import partial

from fanfold.base.ranges import spans_of
from fanfold.plan.model import PlanNode
from fanfold.runner.finished_items import NOWHERE
from fanfold.runner.reuse.takeover import Takeover
from fanfold.store.records import Entry, Reference
from fanfold.store.schema import try_of


class Selection:
    def __init__(self, takeovers: dict[str, Takeover], splits: list[PlanNode], is_again: bool = False) -> None:
        """`splits` are all the straight ones, whether or not they take anything over."""
        self.is_again = is_again
        self._takeovers, self._all = takeovers, list(takeovers.values())
        self._by_step = {
            node.id: [takeovers[split.id]] if split.id in takeovers else []
            for split in splits
            for node in split.recorded_inside
        }
        """The takeovers that may leave a step's entries out. Two splits can share a place, so that does not tell."""

    def skips_row(self, row_id: int) -> bool:
        return any(takeover.finished.covers(row_id) for takeover in self._all)

    def skips_reference(self, entry: Entry) -> bool:
        takeover, reference = self._takeovers.get(entry.address), Reference.of(entry)
        spans, holder = spans_of(reference.recorded_indexes), try_of(reference.first_row)
        return takeover is not None and all(takeover.finished.holds_all(span, holder) for span in spans)

    def wants(self, entry: Entry) -> bool:
        return self._wants(self._takeovers_of(entry), entry.request_place)

    def wanted_items(self, steps: Iterable[str]) -> Callable[[str], bool]:
        """Return what tells by its place whether an item is wanted, of a split that had these steps.

        Any of them will do, since nothing is taken over by two splits that share the steps of an earlier one.
        """
        return partial(self._wants, next((self._by_step[step] for step in steps if step in self._by_step), self._all))

    def hides(self, entry: Entry, origin: int) -> bool:
        """Whether this success is left out, and its item is taken over with another. Its try is then still needed."""
        takeover, index = _find(self._takeovers_of(entry), entry.request_place)
        if takeover is None or not takeover.finished.holder_of(index):
            return False
        return not takeover.finished.has_success(index, origin)

    def _takeovers_of(self, entry: Entry) -> list[Takeover]:
        return self._by_step.get(entry.node.partition("/")[0], self._all)

    def _wants(self, takeovers: list[Takeover], place: str) -> bool:
        takeover, index = _find(takeovers, place)
        if takeover is not None and takeover.finished.holder_of(index):
            return False
        was_left_out = takeover is not None and index < len(takeover.left_out) and takeover.left_out[index] != 0
        return was_left_out == self.is_again

    def finish(self) -> None:
        """All the journals have been read."""
        for takeover in self._all:
            takeover.left_out, takeover.is_waiting = array("I", takeover.finished.holders), False


def _find(takeovers: list[Takeover], place: str) -> tuple[Takeover | None, int]:
    """Return the split and the index that the last try had for the item around a place."""
    if item := place[: place.find("]") + 1]:
        for takeover in takeovers:
            if (index := takeover.finished.index_at(item)) != NOWHERE:
                return takeover, index
    return None, NOWHERE
