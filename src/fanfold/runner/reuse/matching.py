"""Gives the items of a later try the places that they had before. `comparing.py` says which are the same.

- A list is read whole first, unless it may be endless, since only then is it known which earlier items are gone.
- Each earlier item is taken once. Equal ones are taken in their order, those of the latest try first.
- An item may have had several places, if it was edited and only then given a `key`. It keeps the latest, and the
  others are its *aliases*, under which its records are looked for too.
- If steps have moved here from another split over the same items, an item's place in that split is an alias too.
- A row that stands where a row that had not succeeded is gone, and agrees with it on half its columns, is that row.
- An earlier batch stays as it was if all its members are still there. The other items make new batches.
- Items that are taken over whole are passed on as `TAKEN_OVER`, and neither they nor their places take part.

The generators here yield `STILL_MATCHING` every few items, so that a long list holds nothing else up.
"""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain, count, islice, product, repeat
from typing import Any, NamedTuple

from fanfold.base.values import Json
from fanfold.document.model import PAGES
from fanfold.errors import StepError
from fanfold.machine.places import STILL_MATCHING, ItemList, Matched, first_seen, new_place
from fanfold.machine.streams import NOT_YET, BadItem
from fanfold.runner.reuse.comparing import BY_VALUE, Comparison, agreement
from fanfold.runner.reuse.earlier_splits import EarlierSplits
from fanfold.runner.reuse.edits import Edits
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.takeover import TAKEN_OVER, Takeover
from fanfold.runner.shelf import pack, unpack

_ITEMS_AT_A_TIME = 10
_GAPS_AT_A_TIME = 50
_LEAST_AGREEMENT = 0.5
_MOST_NEIGHBOURS = 20
"""A row is compared with so many of those that are gone, however many have changed at once."""

_TABLES = """
CREATE TABLE untaken (
    list INTEGER, digest TEXT, try INTEGER, position INTEGER, member INTEGER, size INTEGER, place TEXT,
    is_done INTEGER, item INTEGER, node TEXT, PRIMARY KEY (list, digest, try DESC, position, member, place)
) WITHOUT ROWID;
CREATE INDEX by_split ON untaken (list, digest, node, try, position);
CREATE TABLE listed (
    list INTEGER, position INTEGER, place TEXT, earlier_position INTEGER, is_edited INTEGER, value BLOB,
    PRIMARY KEY (list, position)
);
CREATE TABLE gone (
    list INTEGER, position INTEGER, digest TEXT, place TEXT, is_done INTEGER, item INTEGER,
    PRIMARY KEY (list, position, place)
) WITHOUT ROWID;
CREATE TABLE members (
    list INTEGER, place TEXT, member INTEGER, position INTEGER, try INTEGER, size INTEGER, is_done INTEGER,
    PRIMARY KEY (list, place, member)
) WITHOUT ROWID;
"""
_UNTAKEN = "SELECT digest, try, position, member, size, place, is_done, node FROM untaken"


class _Earlier(NamedTuple):
    """An earlier item, or one member of an earlier batch."""

    digest: str
    try_number: int
    position: int
    member: int
    size: int
    place: str
    is_done: bool
    node: str = ""


class ItemMatcher:
    def __init__(self, index: Index, try_number: int, takeovers: dict[str, Takeover]) -> None:
        index.database.executescript(_TABLES)
        self.index, self.try_number, self._takeovers = index, try_number, takeovers
        self.edits = Edits(index)
        self.aliases: dict[str, list[str]] = {}
        """For an item's place, all its places, in the order in which their records are preferred."""
        self.loaded_bytes = 0
        """How much has been read back of the lists that were read whole. An opened item is held until a commit."""
        self._numbers = count()

    def match(self, items: ItemList, values: Iterator[Json]) -> Iterator[Json]:
        takeover = self._takeovers.get(items.address)
        matching = _Matching(self, items, next(self._numbers), takeover)
        # A try of format 1 that goes on must read and group its items as it began to.
        is_in_order = self.try_number == 0 or (items.may_be_endless and not items.batch_size) or not matching.tries
        values = takeover.marked(items, values, is_read_whole=not is_in_order) if takeover else values
        branches = matching.as_they_come(values) if is_in_order else matching.as_a_whole(values)
        return takeover.gathered(branches) if takeover else branches

    def places_of(self, place: str) -> list[str]:
        """Return all the places that a request has had."""
        item = place[: place.rfind("]") + 1]
        return [alias + place[len(item) :] for alias in self.aliases[item]] if item in self.aliases else [place]


class _Matching:
    """The matching of one list."""

    def __init__(self, matcher: ItemMatcher, items: ItemList, number: int, takeover: Takeover | None) -> None:
        self._matcher, self._items, self._number, self._takeover = matcher, items, number, takeover
        self._index, self._execute = matcher.index, matcher.index.database.execute
        self._by_key = Comparison(items.key_of) if items.key_of else None
        self._comparisons: list[Comparison] = [self._by_key] if self._by_key else []
        self._earlier_lists: set[tuple[str, int]] = set()
        """The split and the try in which each earlier item was last seen."""
        self._is_regrouped = False
        self._length = self._last_listed = 0
        self._look_at_index()

    def _look_at_index(self) -> None:
        matcher, items = self._matcher, self._items
        self._splits = EarlierSplits(self._index, items)
        scopes = list(product(matcher.aliases.get(items.parent, [items.parent]), self._splits.names))
        self._in_scope = "(" + " OR ".join(["parent = ? AND node = ?"] * len(scopes)) + ")"
        self._scopes = [part for scope in scopes for part in scope]
        self.tries = {number for (number,) in self._of_scope("SELECT DISTINCT try FROM items WHERE {}")}
        if self._takeover is not None:  # The index may have left out all of the last try's items.
            self.tries.add(matcher.try_number - 1)

    def as_they_come(self, values: Iterator[Json]) -> Iterator[Json]:
        yield from self._list_earlier(columns=None)
        is_placed_by_index = not self.tries or self._matcher.try_number == 0
        index, has_waited = 0, False
        for value in values:
            if value is STILL_MATCHING:
                has_waited = True
            elif has_waited:  # The index has read on.
                has_waited = False
                self._look_at_index()
                yield from self._list_earlier(columns=None)
            if (
                value is TAKEN_OVER
                or value is NOT_YET
                or value is STILL_MATCHING
                or type(value) in (StepError, BadItem)
            ):
                yield value
            else:
                taken = self._take(value, index) if self.tries else []
                own = new_place(self._items.stem, 0, index) if is_placed_by_index else None
                yield Matched(value, self._place_of(taken, own))
            index += value is not NOT_YET and value is not STILL_MATCHING
        self._forget()

    def as_a_whole(self, values: Iterator[Json]) -> Iterator[Json]:
        self._is_regrouped = bool(self._items.batch_size)
        columns, error = yield from self._list_all(values)
        if self._takeover is not None:
            yield from self._takeover.wait_for_index(until=self._length)
            self._look_at_index()
        is_table = self._items.node.source not in (None, PAGES)
        yield from self._list_earlier(columns if is_table else None)
        for position, value in self._unmatched():
            self._find_earlier(position, value)
            if position % _ITEMS_AT_A_TIME == 0:
                yield STILL_MATCHING
        if self._is_regrouped:
            self._keep_whole_batches()
        elif is_table and self._by_key is None:
            yield from self._find_mended_rows()
        gone = self._gone() if self._by_key is None else []
        has_gone_calls = self._matcher.edits.note_gone(self._items, gone)
        for index, (branch, is_edited) in enumerate(self._batches() if self._is_regrouped else self._single_items()):
            if has_gone_calls and type(branch) is Matched:
                seen_in = "" if branch.place is None or is_edited else self._seen_in(branch.place)
                self._matcher.edits.note_present(f"{self._items.address}[{index}]", seen_in, branch.value)
            yield branch
        self._forget()
        if error is not None:
            yield error

    # Listing the two sides

    def _list_all(self, values: Iterator[Json]) -> Generator[Json, None, tuple[set[str], StepError | None]]:
        """Return the items' columns, and the error that ended the list, if one did."""
        columns: set[str] = set()
        for value in values:
            if type(value) is StepError:
                return columns, value
            if value is NOT_YET:
                yield value
            elif value is TAKEN_OVER:  # It leaves a gap in the positions.
                self._length += 1
                if self._length % _GAPS_AT_A_TIME == 0:
                    yield STILL_MATCHING
            else:
                for item in value if self._is_regrouped and type(value) is not BadItem else [value]:
                    columns.update(item if type(item) is dict else ())
                    is_bad = type(item) is BadItem
                    packed = pack([item.text, item.error.message] if is_bad else [item])
                    row = self._number, self._length, "" if is_bad else None, packed
                    self._execute("INSERT INTO listed VALUES (?, ?, ?, NULL, 0, ?)", row)
                    self._length += 1
                    if self._length % _ITEMS_AT_A_TIME == 0:
                        yield STILL_MATCHING
        return columns, None

    def _list_earlier(self, columns: set[str] | None) -> Iterator[Json]:
        comparisons = {number: self._comparison_with(number, columns) for number in self.tries}
        rows = self._of_scope(
            "SELECT rowid, node, max(try), position, place, is_done, digest, form, pickles FROM items "
            "WHERE {} AND is_batch = ? AND rowid > ? GROUP BY place",
            *(bool(self._items.batch_size), self._last_listed),
        )
        [(self._last_listed,)] = self._execute("SELECT coalesce(max(rowid), 0) FROM items")
        for done, (row, node, try_number, position, place, is_done, digest, *encoded) in enumerate(rows, 1):
            comparison = comparisons[try_number]
            if self._splits.is_of_another_split(place):
                digests = []
            elif comparison == BY_VALUE and self._by_key is None and not self._is_regrouped:
                digests = [self._noting(comparison, digest)]
            else:
                value = self._index.value_of(*encoded)
                members = value if self._is_regrouped else [value]
                digests = [self._digest_of_earlier(member, position, comparison) for member in members]
            for member, digest in enumerate(digests):
                untaken = self._number, digest or place, try_number, position, member, len(digests), place, is_done, row
                self._execute("INSERT INTO untaken VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*untaken, node))
                self._earlier_lists.add((node, try_number))
            if done % _ITEMS_AT_A_TIME == 0:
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

    def _digest_of_earlier(self, item: Json, position: int, comparison: Comparison) -> str | None:
        key = self._by_key and self._by_key.digest(item, position)
        return key or self._noting(comparison, comparison.digest(item, position))

    def _noting(self, comparison: Comparison, digest: str | None) -> str | None:
        if comparison not in self._comparisons:
            self._comparisons.append(comparison)
        return digest

    def _unmatched(self, start: int = 0) -> Iterator[tuple[int, Json]]:
        sql = "SELECT position, value FROM listed WHERE list = ? AND position >= ? AND place IS NULL ORDER BY position"
        return ((position, self._load(packed)) for position, packed in self._execute(sql, (self._number, start)))

    # Matching

    def _take(self, item: Json, position: int) -> list[_Earlier]:
        """Return the earlier item that this one is, and then those that it was before that."""
        digests = [digest for comparison in self._comparisons if (digest := comparison.digest(item, position))]
        taken: list[_Earlier] = []
        before = self._matcher.try_number
        while before > min(self.tries) and (found := self._first_untaken(digests, before)):
            self._remove(found)
            taken.append(found)
            before = first_seen(found.place)  # An equal item that was there at the same time is another one.
        if taken and len(self._splits.names) > 1:
            self._take_from_other_splits(digests, taken)
        return taken

    def _take_from_other_splits(self, digests: list[str], taken: list[_Earlier]) -> None:
        sql = f"{_UNTAKEN} INDEXED BY by_split WHERE (list, digest, node, try) = (?, ?, ?, ?) ORDER BY position LIMIT 1"
        for earlier_list in sorted(self._earlier_lists - {(each.node, each.try_number) for each in taken}):
            rows = [row for digest in digests for row in self._execute(sql, (self._number, digest, *earlier_list))]
            for found in map(_Earlier._make, rows[:1]):
                if all(self._splits.is_same_item(found.place, *earlier_list, each.place) for each in taken):
                    self._remove(found)
                    taken.append(found)

    def _first_untaken(self, digests: list[str], before: int) -> _Earlier | None:
        sql = f"{_UNTAKEN} WHERE list = ? AND digest = ? AND try < ? ORDER BY try DESC, position, member LIMIT 1"
        found = [
            _Earlier._make(row) for digest in digests for row in self._execute(sql, (self._number, digest, before))
        ]
        return min(found, key=lambda earlier: (-earlier.try_number, earlier.position), default=None)

    def _remove(self, earlier: _Earlier) -> None:
        sql = "DELETE FROM untaken WHERE (list, digest, try, position, member, place) = (?, ?, ?, ?, ?, ?)"
        self._execute(sql, (self._number, *earlier[:4], earlier.place))

    def _find_earlier(self, position: int, item: Json) -> None:
        taken = self._take(item, position)
        if self._is_regrouped:
            for each in taken:
                row = self._number, each.place, each.member, position, each.try_number, each.size, each.is_done
                self._execute("INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        elif taken:
            in_latest = taken[0].position if taken[0].try_number == max(self.tries) else None
            self._set_place(position, self._place_of(taken), in_latest)

    def _place_of(self, taken: list[_Earlier], own: str | None = None) -> str | None:
        place = own or (taken[0].place if taken else None)
        if place is not None and len(taken) > (own is None):
            # What a success rests on is preferred, and after that the oldest, which a later one may have repeated.
            succeeded = [each.place for each in taken if each.is_done]
            places = [*succeeded, *(each.place for each in taken[::-1]), place]
            # Another split that has this place too may still be looking for its own steps' records.
            self._matcher.aliases[place] = list(dict.fromkeys(places + self._matcher.aliases.get(place, [])))
        return place

    def _set_place(self, position: int, place: str | None, earlier: int | None = None, is_edited: bool = False) -> None:
        sql = "UPDATE listed SET place = ?, earlier_position = ?, is_edited = ? WHERE list = ? AND position = ?"
        self._execute(sql, (place, earlier, is_edited, self._number, position))

    def _find_mended_rows(self) -> Iterator[Json]:
        """New rows stand where those stood that followed the row before them, or else at their own indexes."""
        self._execute(
            "INSERT INTO gone SELECT list, position, digest, place, is_done, item FROM untaken "
            "WHERE list = ? AND try = ?",
            (self._number, max(self.tries)),
        )
        if max(self.tries) in self._index.crashed_tries:
            self._note_unlisted_successes()
        if not self._execute("SELECT 1 FROM gone WHERE list = ? AND NOT is_done", (self._number,)).fetchone():
            return
        expected, following = 0, 0
        run: list[tuple[int, Json]] = []
        sql = "SELECT position, place, earlier_position, value FROM listed WHERE list = ? ORDER BY position"
        for position, place, earlier, packed in chain(self._execute(sql, (self._number,)), [(-1, "", 0, b"")]):
            if position > following:  # The rows in a gap have been taken over, and stand where they stood.
                self._pair_rows(run, self._gone_from(expected) or self._gone_from(run[0][0]) if run else [])
                expected, run = position, []
            following = position + 1
            if place is None:
                run.append((position, unpack(packed)[0]))
            if run and (earlier is not None or len(run) == _MOST_NEIGHBOURS):
                self._pair_rows(run, self._gone_from(expected) or self._gone_from(run[0][0]))
                expected, run = expected + len(run), []
                yield STILL_MATCHING
            if earlier is not None:
                expected = earlier + 1

    def _note_unlisted_successes(self) -> None:
        """A crash loses the list of the last rows to end. Those whose every step had succeeded count as done."""
        callers = self._items.node_path.removesuffix(self._items.node.id)
        wanted = {node.id for node in self._items.node.recorded_inside if node.policy.is_recorded or node.subplan}
        sql = "SELECT node, is_usable FROM records WHERE place > ?1 || '/' AND place < ?1 || '0' AND try = ?2"
        unlisted = self._execute("SELECT position, place FROM gone WHERE list = ? AND NOT is_done", (self._number,))
        for position, place in unlisted.fetchall():
            records = self._execute(sql, (place, max(self.tries))).fetchall()
            reached = {path.removeprefix(callers).partition("/")[0] for path, _ in records}
            if reached >= wanted and all(is_usable for _, is_usable in records):
                self._execute("UPDATE gone SET is_done = 1 WHERE list = ? AND position = ?", (self._number, position))

    def _gone_from(self, start: int) -> list[tuple[_Earlier, Json]]:
        """Return the rows that are gone from a position on, up to the next that is still there."""
        rows = self._execute(
            "SELECT gone.digest, try, gone.position, 0, 1, gone.place, gone.is_done, form, pickles FROM gone "
            "JOIN items ON items.rowid = item WHERE list = ? AND gone.position >= ? ORDER BY gone.position LIMIT ?",
            (self._number, start, _MOST_NEIGHBOURS),
        )
        in_a_row = [row for offset, row in enumerate(rows) if row[2] == start + offset]
        return [(_Earlier(*row[:-2]), self._index.value_of(*row[-2:])) for row in in_a_row]

    def _pair_rows(self, run: list[tuple[int, Json]], gone: list[tuple[_Earlier, Json]]) -> None:
        """The closest pairs go first. Rows that succeeded take part too, so that their edits mend no other row."""
        if all(earlier.is_done for earlier, _ in gone):
            return
        pairs = [
            (-share, abs(offset - earlier_offset), position, earlier)
            for offset, (position, row) in enumerate(run)
            for earlier_offset, (earlier, earlier_row) in enumerate(gone)
            if (share := agreement(earlier_row, row)) >= _LEAST_AGREEMENT
        ]
        paired: set[int | str] = set()
        for _, _, position, earlier in sorted(pairs):
            if paired.isdisjoint((position, earlier.place)):
                paired.update((position, earlier.place))
                if not earlier.is_done:
                    self._remove(earlier)
                    self._execute("DELETE FROM gone WHERE list = ? AND position = ?", (self._number, earlier.position))
                    self._set_place(position, earlier.place, is_edited=True)

    def _keep_whole_batches(self) -> None:
        """One that is larger than `batch` now allows is kept only if it has succeeded."""
        whole = self._execute(
            "SELECT place FROM members WHERE list = ? GROUP BY place "
            "HAVING count(*) = size AND (is_done OR size <= ?) ORDER BY is_done DESC, try DESC, min(position)",
            (self._number, self._items.batch_size),
        )
        for (place,) in whole:
            members = self._members_of(place)
            kept = next((taken_by for _, taken_by, _ in members if taken_by), None)
            if kept is None:
                for position, _, _ in members:
                    self._set_place(position, place)
            elif members == self._members_of(kept):  # Another split made the same batch.
                self._matcher.aliases.setdefault(kept, [kept]).append(place)

    def _members_of(self, place: str) -> list[tuple[int, str | None, bytes]]:
        sql = (
            "SELECT position, listed.place, value FROM members JOIN listed USING (list, position) "
            "WHERE list = ? AND members.place = ? ORDER BY member"
        )
        return self._execute(sql, (self._number, place)).fetchall()

    def _gone(self) -> Iterable[tuple[str, int]]:
        return self._execute("SELECT DISTINCT place, item FROM untaken WHERE list = ?", (self._number,))

    def _seen_in(self, place: str) -> str:
        return " ".join(tries for (tries,) in self._of_scope("SELECT seen_in FROM items WHERE {} AND place = ?", place))

    # Giving the branches

    def _single_items(self) -> Iterator[tuple[Json, bool]]:
        sql = "SELECT position, place, is_edited, value FROM listed WHERE list = ? ORDER BY position"
        following = 0
        for position, place, is_edited, packed in self._execute(sql, (self._number,)):
            yield from repeat((TAKEN_OVER, False), position - following)
            yield _bad_item(packed) if place == "" else Matched(self._load(packed), place), is_edited
            following = position + 1
        yield from repeat((TAKEN_OVER, False), self._length - following)

    def _batches(self) -> Iterator[tuple[Json, bool]]:
        """They come in the order of their first members."""
        loose, loose_until = self._unmatched(), -1
        sql = (
            "SELECT min(position), place, value FROM listed WHERE list = ? "
            "GROUP BY coalesce(nullif(place, ''), position) ORDER BY 1"
        )
        for position, place, packed in self._execute(sql, (self._number,)):
            if place == "":
                yield _bad_item(packed), False
            elif place is not None:
                members = self._members_of(place)
                yield (
                    Matched([self._load(packed) for *_, packed in members], place, [each[0] for each in members]),
                    False,
                )
            elif position > loose_until:
                positions, batch = zip(*islice(loose, self._items.batch_size), strict=True)
                loose_until = positions[-1]
                yield Matched(list(batch), None, positions), False

    def _load(self, packed: bytes) -> Json:
        self._matcher.loaded_bytes += len(packed)
        return unpack(packed)[0]

    def _of_scope(self, sql: str, *parameters: object) -> Iterator[Any]:
        return self._execute(sql.format(self._in_scope), (*self._scopes, *parameters))

    def _forget(self) -> None:
        for table in ("untaken", "listed", "gone", "members") if self.tries else ():
            self._execute(f"DELETE FROM {table} WHERE list = ?", (self._number,))


def _bad_item(packed: bytes) -> BadItem:
    text, message = unpack(packed)
    return BadItem(text, StepError("ValueError", message))
