"""Finds the rows of a table that have been mended since the last try.

A new row that stands where a row that had not succeeded is gone, and agrees with it on half its columns, is that row.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from fanfold.base.values import Json
from fanfold.machine.places import STILL_MATCHING
from fanfold.runner.reuse.comparing import agreement
from fanfold.runner.reuse.earlier_items import COLUMNS, Earlier, EarlierItems
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.listed_items import ListedItems
from fanfold.runner.shelf import unpack

_LEAST_AGREEMENT = 0.5
_MOST_NEIGHBOURS = 20
"""A row is compared with so many of those that are gone, however many have changed at once."""

TABLE = f"CREATE TABLE gone ({COLUMNS}, PRIMARY KEY (list, position, place)) WITHOUT ROWID;"
"""The rows of `untaken` that the last try had, by their positions."""


class MendedRows:
    def __init__(
        self, index: Index, listed: ListedItems, earlier: EarlierItems, earlier_indexes: Sequence[int]
    ) -> None:
        """`earlier_indexes` are the earlier positions of the rows that are taken over."""
        self._items, self._earlier_indexes = earlier.items, earlier_indexes
        self._index, self._execute = index, index.database.execute
        self._listed, self._earlier, self._number = listed, earlier, listed.number

    def find(self) -> Iterator[Json]:
        """Give each its place. Call this once the items that are equal to earlier ones have theirs."""
        last = max(self._earlier.tries)
        sql = "INSERT INTO gone SELECT * FROM untaken WHERE list = ? AND try = ?"
        self._execute(sql, (self._number, last))
        if last in self._index.crashed_tries:
            self._note_unlisted_successes(last)
        if self._execute("SELECT 1 FROM gone WHERE list = ? AND NOT is_done", (self._number,)).fetchone():
            yield from self._pair_stretches()
        self._execute("DELETE FROM gone WHERE list = ?", (self._number,))

    def _note_unlisted_successes(self, try_number: int) -> None:
        """A crash loses the list of the last rows to end. Those whose every step had succeeded count as done."""
        callers = self._items.node_path.removesuffix(self._items.node.id)
        wanted = {node.id for node in self._items.node.recorded_inside if node.policy.is_recorded or node.subplan}
        sql = "SELECT node, is_usable FROM records WHERE place > ?1 || '/' AND place < ?1 || '0' AND try = ?2"
        unlisted = self._execute("SELECT position, place FROM gone WHERE list = ? AND NOT is_done", (self._number,))
        for position, place in unlisted.fetchall():
            records = self._execute(sql, (place, try_number)).fetchall()
            reached = {path.removeprefix(callers).partition("/")[0] for path, _ in records}
            if reached >= wanted and all(is_usable for _, is_usable in records):
                self._execute("UPDATE gone SET is_done = 1 WHERE list = ? AND position = ?", (self._number, position))

    def _pair_stretches(self) -> Iterator[Json]:
        """New rows stand where those stood that followed the row before them, or else at their own indexes."""
        expected, following = 0, 0
        new: list[tuple[int, Json]] = []
        sql = "SELECT position, place, earlier_position, value FROM listed WHERE list = ? ORDER BY position"
        end = -1, "", 0, b""  # It passes for a matched row, which closes the last stretch.
        for position, place, earlier, packed in chain(self._execute(sql, (self._number,)), [end]):
            if position > following:  # The rows in a gap have been taken over.
                self._pair(new, expected)
                expected, new = self._earlier_indexes[position - 1] + 1, []
            following = position + 1
            if place is None:
                new.append((position, unpack(packed)[0]))
            if new and (earlier is not None or len(new) == _MOST_NEIGHBOURS):
                self._pair(new, expected)
                expected, new = expected + len(new), []
                yield STILL_MATCHING
            if earlier is not None:
                expected = earlier + 1

    def _pair(self, new: list[tuple[int, Json]], expected: int) -> None:
        """The closest pairs go first. Rows that succeeded take part too, so that their edits mend no other row."""
        gone = (self._gone_from(expected) or self._gone_from(new[0][0])) if new else []
        if all(earlier.is_done for earlier, _ in gone):
            return
        pairs = [
            (-share, abs(offset - earlier_offset), position, earlier)
            for offset, (position, row) in enumerate(new)
            for earlier_offset, (earlier, earlier_row) in enumerate(gone)
            if (share := agreement(earlier_row, row)) >= _LEAST_AGREEMENT
        ]
        paired: set[int | str] = set()
        for _, _, position, earlier in sorted(pairs):
            if paired.isdisjoint((position, earlier.place)):
                paired.update((position, earlier.place))
                if not earlier.is_done:
                    self._earlier.remove(earlier)
                    self._execute("DELETE FROM gone WHERE list = ? AND position = ?", (self._number, earlier.position))
                    self._listed.set_place(position, earlier.place, is_edited=True)

    def _gone_from(self, start: int) -> list[tuple[Earlier, Json]]:
        """Return the rows that are gone from a position on, up to the next that is still there."""
        rows = self._execute(
            "SELECT form, pickles, gone.* FROM gone JOIN items ON items.rowid = item "
            "WHERE list = ? AND gone.position >= ? ORDER BY gone.position LIMIT ?",
            (self._number, start, _MOST_NEIGHBOURS),
        )
        found = [(Earlier._make(earlier), form, pickles) for form, pickles, _, *earlier in rows]
        return [
            (earlier, self._index.value_of(form, pickles))
            for position, (earlier, form, pickles) in enumerate(found, start)
            if earlier.position == position
        ]
