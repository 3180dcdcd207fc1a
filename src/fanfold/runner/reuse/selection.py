"""Says which entries of the earlier tries the index is to read: all but those of the items that are taken over.

When some of those turn out not to be, the journals are read again, and then for nothing else.
"""

from array import array

from fanfold.base.ranges import spans_of
from fanfold.runner.reuse.takeover import Takeover
from fanfold.store.records import Entry, Reference
from fanfold.store.schema import try_of


class Selection:
    def __init__(self, takeovers: dict[str, Takeover], is_again: bool = False) -> None:
        self.is_again = is_again
        self.is_mistaken = False
        """It has left out what another split needs. Two share places if a step has moved, or a name has passed on."""
        self._takeovers = takeovers

    def skips_row(self, row_id: int) -> bool:
        return any(takeover.finished.covers(row_id) for takeover in self._takeovers.values())

    def skips_reference(self, entry: Entry) -> bool:
        takeover, reference = self._takeovers.get(entry.address), Reference.of(entry)
        spans, holder = spans_of(reference.recorded_indexes), try_of(reference.first_row)
        return takeover is not None and all(takeover.finished.holds_all(span, holder) for span in spans)

    def wants(self, place: str) -> bool:
        takeover, index = self._find(place)
        if takeover is not None and takeover.finished.holder_of(index):
            return False
        was_left_out = takeover is not None and index < len(takeover.left_out) and takeover.left_out[index] != 0
        return was_left_out == self.is_again

    def note_left_out(self, place: str, node_path: str) -> None:
        if takeover := self._find(place)[0]:
            self.is_mistaken |= node_path in takeover.steps_of_other_splits

    def hides(self, place: str, origin: int) -> bool:
        """Whether this success is left out, and its item is taken over with another. Its try is then still needed."""
        takeover, index = self._find(place)
        if takeover is None or not takeover.finished.holder_of(index):
            return False
        return not takeover.finished.has_success(index, origin)

    def _find(self, place: str) -> tuple[Takeover | None, int]:
        """Return the split and the index that the last try had for the item around a place.

        The place does not say which split that is, since it keeps the name that its split had at first.
        """
        if item := place[: place.find("]") + 1]:
            for takeover in self._takeovers.values():
                if (index := takeover.finished.index_at(item)) >= 0:
                    return takeover, index
        return None, -1

    def finish(self) -> None:
        """All the journals have been read."""
        for takeover in self._takeovers.values():
            takeover.left_out, takeover.is_waiting = array("I", takeover.finished.holders), False
