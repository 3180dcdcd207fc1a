"""Groups a later try's items into batches, so that one inserted item does not shift and repeat them all.

An earlier batch stays as it was if all its members are still there. The other items make new batches.
"""

from collections.abc import Iterator
from itertools import islice

from fanfold.base.values import Json
from fanfold.machine.places import Matched
from fanfold.runner.reuse.earlier_items import Earlier
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.listed_items import BAD, ListedItems, bad_item

TABLE = """
CREATE TABLE members (
    list INTEGER, place TEXT, member INTEGER, position INTEGER, try INTEGER, size INTEGER, is_done INTEGER,
    choice INTEGER, PRIMARY KEY (list, place, member)
) WITHOUT ROWID;
"""


class Batches:
    def __init__(self, index: Index, listed: ListedItems, size: int) -> None:
        self._execute, self._listed, self._size = index.database.execute, listed, size

    def add_member(self, position: int, taken: list[Earlier]) -> None:
        """Note the earlier batches that an item was in."""
        for choice, each in enumerate(taken):
            row = self._listed.number, each.place, each.member, position, each.try_number, each.size, each.is_done
            self._execute("INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, choice))

    def keep_whole_ones(self) -> Iterator[tuple[str, str]]:
        """Where another split has made the same batch, give the place that it keeps and that alias.

        One that is larger than `batch` now allows is kept only if it has succeeded.
        """
        whole = self._execute(
            "SELECT place FROM members WHERE list = ? GROUP BY place HAVING count(*) = size AND (is_done OR size <= ?) "
            "ORDER BY is_done DESC, try DESC, min(position), min(choice)",
            (self._listed.number, self._size),
        )
        for (place,) in whole:
            members = self._members_of(place)
            kept = next((taken_by for _, taken_by, _ in members if taken_by), None)
            if kept is None:
                for position, _, _ in members:
                    self._listed.set_place(position, place)
            elif members == self._members_of(kept):
                yield kept, place

    def branches(self) -> Iterator[tuple[Json, bool]]:
        """As `ListedItems.branches`. They come in the order of their first members."""
        listed, loose, loose_until = self._listed, self._listed.unmatched(), -1
        sql = (
            "SELECT min(position), place, value FROM listed WHERE list = ? "
            "GROUP BY coalesce(nullif(place, ?), position) ORDER BY 1"
        )
        for position, place, packed in self._execute(sql, (listed.number, BAD)):
            if place == BAD:
                yield bad_item(packed), False
            elif place is not None:
                positions, _, members = zip(*self._members_of(place), strict=True)
                yield Matched(list(map(listed.load, members)), place, positions), False
            elif position > loose_until:
                positions, batch = zip(*islice(loose, self._size), strict=True)
                loose_until = positions[-1]
                yield Matched(list(batch), None, positions), False
        self._execute("DELETE FROM members WHERE list = ?", (listed.number,))

    def _members_of(self, place: str) -> list[tuple[int, str | None, bytes]]:
        sql = (
            "SELECT position, listed.place, value FROM members JOIN listed USING (list, position) "
            "WHERE list = ? AND members.place = ? ORDER BY member"
        )
        return self._execute(sql, (self._listed.number, place)).fetchall()
