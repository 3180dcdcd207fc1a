"""Says which entries of the earlier tries the index is to read: all but those of the items that are taken over.

When some of those turn out not to be, the journals are read again, and then for nothing else.
"""

from array import array

from fanfold.base.ranges import spans_of
from fanfold.runner.finished_items import BLOCK_ITEMS
from fanfold.runner.reuse.takeover import Takeover
from fanfold.store.records import Entry, Reference
from fanfold.store.schema import try_of


class Selection:
    def __init__(self, takeovers: dict[str, Takeover], is_again: bool = False) -> None:
        self.is_again = is_again
        self._takeovers = takeovers

    def skips_row(self, row_id: int) -> bool:
        return any(takeover.finished.covers(row_id) for takeover in self._takeovers.values())

    def skips_reference(self, entry: Entry) -> bool:
        if (takeover := self._takeovers.get(entry.address)) is None:
            return self.is_again
        reference = Reference.of(entry)
        return all(
            takeover.finished.holds_all(span, try_of(reference.first_row)) for span in spans_of(reference.indexes)
        )

    def wants(self, place: str) -> bool:
        takeover, index = self._find(place)
        if takeover is None:
            return not self.is_again
        was_left_out = 0 <= index < len(takeover.left_out) and takeover.left_out[index] != 0
        return not takeover.finished.holder_of(index) and (was_left_out or not self.is_again)

    def hides(self, place: str, origin: int) -> bool:
        """Whether a success is left out whose item is taken over with another, so that its try is still needed."""
        takeover, index = self._find(place)
        if takeover is None or takeover.finished.holder_of(index) in (0, try_of(origin)):
            return False
        return origin not in takeover.finished.block(index // BLOCK_ITEMS).origins

    def _find(self, place: str) -> tuple[Takeover | None, int]:
        split, bracket, _ = place.partition("[")
        takeover = self._takeovers.get(split) if bracket else None
        return takeover, takeover.finished.index_at(place[: place.index("]") + 1]) if takeover else -1

    def finish(self) -> None:
        """All the journals have been read."""
        for takeover in self._takeovers.values():
            takeover.left_out, takeover.is_waiting = array("L", takeover.finished.holders), False
