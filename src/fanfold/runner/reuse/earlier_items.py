"""The items that earlier tries had in a list, and which of them an item of this try is.

- Each earlier item is taken once. Equal ones are taken in their order, those of the latest try first.
- One item may have had several places: if it was edited and only then given a `key`, or if steps have moved here from
  another split over the same items. So it takes one equal item from each execution.
  `earlier_splits.py` says which of those count.
- Two equal items that were ever in one execution are two items.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

from fanfold.base.values import Json
from fanfold.machine.places import STILL_MATCHING, ItemList
from fanfold.runner.reuse.comparing import BY_VALUE, Comparison
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.listed_items import ITEMS_AT_A_TIME
from fanfold.runner.reuse.takeover import Takeover

COLUMNS = """
    list INTEGER, digest TEXT, execution INTEGER, position INTEGER, member INTEGER, place TEXT, try INTEGER,
    size INTEGER, is_done INTEGER, executions TEXT, item INTEGER
"""
"""After the number of the list, they are the fields of an `Earlier`."""

TABLE = f"""
CREATE TABLE untaken ({COLUMNS}, PRIMARY KEY (list, digest, execution DESC, position, member, place)) WITHOUT ROWID;
"""


class Earlier(NamedTuple):
    """An earlier item, or one member of an earlier batch, as it was last seen."""

    digest: str
    execution: int
    position: int
    member: int
    place: str
    try_number: int
    size: int
    is_done: bool
    executions: str
    """The numbers of all that it was in."""
    item: int
    """Its row in the index."""


class EarlierItems:
    def __init__(
        self, index: Index, number: int, items: ItemList, parents: list[str], try_number: int, takeover: Takeover | None
    ) -> None:
        """`number` tells the list from others that are being matched. `parents` are its outer item's places."""
        self._index, self._execute = index, index.database.execute
        self._number, self.items = number, items
        before = index.splits.before(items.node_path)
        self._related = [str(execution.number) for execution in before]
        scopes = list(product(parents, {items.node_path, *(execution.path for execution in before)}))
        self._in_scope = "(" + " OR ".join(["parent = ? AND node = ?"] * len(scopes)) + ")"
        self._scopes = [part for scope in scopes for part in scope]
        self._try_number, self._takeover = try_number, takeover
        self._by_key = Comparison(items.key_of) if items.key_of else None
        self._comparisons: list[Comparison] = [self._by_key] if self._by_key else []
        self._executions: set[int] = set()
        self._last_listed = 0
        self.look_at_index()

    def look_at_index(self) -> None:
        """Call this again when the index has read on."""
        self.tries = {number for (number,) in self._of_scope("SELECT DISTINCT try FROM items WHERE {}")}
        if self._takeover is not None:  # The index may have left out all of the last try's items.
            self.tries.add(self._try_number - 1)

    # Listing them

    def list_new(self, columns: set[str] | None) -> Iterator[Json]:
        """Add those that the index has read since the last call. `columns` are today's, if the items are a table's."""
        comparisons = {number: self._comparison_with(number, columns) for number in self.tries}
        rows = self._of_scope(
            "SELECT max(execution), position, place, try, is_done, group_concat(executions, ' '), rowid, "
            "digest, form, pickles FROM items WHERE {} AND is_batch = ? AND rowid > ? GROUP BY place",
            *(bool(self.items.batch_size), self._last_listed),
        )
        [(self._last_listed,)] = self._execute("SELECT coalesce(max(rowid), 0) FROM items")
        related = set(self._related)
        for count, (execution, position, place, try_number, is_done, executions, row, *stored) in enumerate(rows, 1):
            is_related = not related.isdisjoint(executions.split())
            digests = self._digests_of(comparisons[try_number], position, *stored) if is_related else []
            rest = place, try_number, len(digests), is_done, executions, row
            for member, digest in enumerate(digests):
                untaken = self._number, digest or place, execution, position, member, *rest
                self._execute("INSERT INTO untaken VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", untaken)
            self._executions.add(execution)
            if count % ITEMS_AT_A_TIME == 0:
                yield STILL_MATCHING

    def _comparison_with(self, try_number: int, columns: set[str] | None) -> Comparison:
        if columns:
            earlier = {name for (name,) in self._of_scope("SELECT name FROM columns WHERE {} AND try = ?", try_number)}
            if self._takeover is not None:
                columns = columns | self._takeover.columns
                earlier |= self._takeover.columns if try_number in self._index.tries_taken_over else set()
            if earlier != columns:
                return Comparison(columns=frozenset(earlier & columns))
        return Comparison(is_by_form=self._index.is_format_1(try_number))

    def _digests_of(
        self, comparison: Comparison, position: int, digest: str, form: bytes, pickles: bytes
    ) -> list[str | None]:
        """Return one for each member of a batch, or else the item's."""
        if comparison == BY_VALUE and self._by_key is None and not self.items.batch_size:
            return [self._noting(comparison, digest)]
        value = self._index.value_of(form, pickles)
        return [
            (self._by_key and self._by_key.digest(member, position))
            or self._noting(comparison, comparison.digest(member, position))
            for member in (value if self.items.batch_size else [value])
        ]

    def _noting(self, comparison: Comparison, digest: str | None) -> str | None:
        if comparison not in self._comparisons:
            self._comparisons.append(comparison)
        return digest

    # Taking them

    def take(self, item: Json, position: int) -> list[Earlier]:
        """Return the earlier item that this one is, and then the others that it has been."""
        digests = [digest for comparison in self._comparisons if (digest := comparison.digest(item, position))]
        taken: list[Earlier] = []
        seen_in: set[str] = set()
        for found in self._first_of_each_execution(digests):
            if seen_in.isdisjoint(executions := found.executions.split()):
                self.remove(found)
                seen_in.update(executions)
                taken.append(found)
        if len(taken) > 1:  # A call that a crash has left unrecorded must keep its key, and so its place.
            taken.sort(key=lambda earlier: self._related[-1] not in earlier.executions.split())
        return taken

    def _first_of_each_execution(self, digests: list[str]) -> Iterator[Earlier]:
        """The latest execution comes first."""
        sql = (
            "SELECT * FROM untaken WHERE list = ? AND digest = ? AND execution < ? "
            "ORDER BY execution DESC, position, member LIMIT 1"
        )
        before, oldest = max(self._executions, default=0) + 1, min(self._executions, default=1)
        while before > oldest:
            rows = [row[1:] for digest in digests for row in self._execute(sql, (self._number, digest, before))]
            if not rows:
                return
            found = min(map(Earlier._make, rows), key=lambda earlier: (-earlier.execution, earlier.position))
            yield found
            before = found.execution

    def remove(self, earlier: Earlier) -> None:
        sql = "DELETE FROM untaken WHERE (list, digest, execution, position, member, place) = (?, ?, ?, ?, ?, ?)"
        self._execute(
            sql, (self._number, earlier.digest, earlier.execution, earlier.position, earlier.member, earlier.place)
        )

    # What is left

    def gone(self) -> Iterable[tuple[str, int]]:
        """Return the place and the row of each that nothing has taken."""
        return self._execute("SELECT DISTINCT place, item FROM untaken WHERE list = ?", (self._number,))

    def seen_in(self, place: str) -> str:
        return " ".join(tries for (tries,) in self._of_scope("SELECT seen_in FROM items WHERE {} AND place = ?", place))

    def forget(self) -> None:
        self._execute("DELETE FROM untaken WHERE list = ?", (self._number,))

    def _of_scope(self, sql: str, *parameters: object) -> Iterator[Any]:
        return self._execute(sql.format(self._in_scope), (*self._scopes, *parameters))
