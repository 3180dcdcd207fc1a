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
        self.holding_tries: set[int] = set()
        """The keys of those that have successes which the index has not seen, or which others refer to."""
        self._takeovers = takeovers

    def skips_row(self, row_id: int) -> bool:
        if is_skipped := any(takeover.finished.covers(row_id) for takeover in self._takeovers.values()):
            self.holding_tries.add(try_of(row_id))
        return is_skipped

    def skips_reference(self, entry: Entry) -> bool:
        reference, takeover = Reference.of(entry), self._takeovers.get(entry.address)
        self.holding_tries.add(holder := try_of(reference.first_row))
        if takeover is None:
            return self.is_again
        return all(takeover.finished.holds_all(span, holder) for span in spans_of(reference.indexes))

    def wants(self, place: str, success_of: int | None = None) -> bool:
        """`success_of` is the key of a try, if the entry at this place is a success that it holds itself."""
        split, bracket, _ = place.partition("[")
        if not bracket or (takeover := self._takeovers.get(split)) is None:
            return not self.is_again
        index = takeover.finished.index_at(place[: place.index("]") + 1])
        if takeover.finished.holder_of(index):
            if success_of is not None:
                self.holding_tries.add(success_of)
            return False
        return not self.is_again or (0 <= index < len(takeover.left_out) and takeover.left_out[index] != 0)

    def finish(self) -> None:
        """All the journals have been read."""
        for takeover in self._takeovers.values():
            takeover.left_out, takeover.is_waiting = array("L", takeover.finished.holders), False
