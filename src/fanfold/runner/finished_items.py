"""The items of a straight split that one try has finished, read from its journal for a resume or a retry to take over.

An item is finished if its last step has succeeded (see `plan/straight.py`). Left out are those with a large value,
with aliases or with a result that no longer loads, which go through their nodes like any other.

An item's *index* is the one that it had in this try. Its entries may lie in an earlier one, its *holder*, where it has
its *recorded* index.

Values and results are kept as they were recorded, in blocks of neighbouring items that wait on a shelf.
"""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

import msgspec
from msgspec import Raw, Struct

from fanfold.base.exact import NO_PICKLES, as_line, decode_exactly, decode_lines, encode_as_line, has_pickles, load
from fanfold.base.ranges import spans_of
from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.machine.effects import Held
from fanfold.machine.places import STILL_MATCHING, Finished
from fanfold.machine.streams import NOT_YET
from fanfold.plan.model import PlanNode
from fanfold.runner.job import Job
from fanfold.runner.shelf import Shelf
from fanfold.store.large_values import LARGE_BYTES
from fanfold.store.queries import JournalFilter, Queries
from fanfold.store.records import FROM_CACHE, Entry, Event, Reference
from fanfold.store.schema import try_of

BLOCK_ITEMS = 1000
NOWHERE = -1
"""Stands for the index of an item that is not in a list."""

_MOST_BLOCKS_LOADED = 2
_NONE_PICKLED = len(NO_PICKLES)


class _Opened(Struct):
    recipe: str
    indexes: list[int]
    values: list[Raw]
    places: list[str]
    with_aliases: list[int]


_decode_opened = msgspec.json.Decoder(_Opened).decode


class Block(Struct):
    """All are by index."""

    values: dict[int, bytes] = {}
    results: dict[int, bytes] = {}
    labels: dict[int, str] = {}
    own: dict[int, None] = {}
    """The items of which some step ran in the try itself. They are noted only if items are streamed."""


def splits_to_take_over(job: Job) -> list[PlanNode]:
    """In a later try, a wait or an item file must hear of each step before it. See `reuse/lineage.py`."""
    listeners = [node.rank for node in job.plan.order if node.type == "wait" or node.source == "file"]
    last_listener = max(listeners, default=0) if job.settings.try_number else 0
    return [split for split in job.straight_splits if split.rank >= last_listener]


class FinishedItems:
    def __init__(self, split: PlanNode, job: Job, shelf: Shelf, keeps_values: bool) -> None:
        """Only to compare them or to stream them are the items themselves needed, besides their results."""
        self.split = split
        self.recipe = ""
        self.holders = array("I")
        """For each index, the key of the try whose journal holds the item's entries, or 0 if it is not finished."""
        self.recorded_indexes = array("i")
        self.rows: dict[tuple[int, int], tuple[int, int]] = {}
        """For each block and each holder, the first and the last row of the journal that has any of its entries."""
        self.too_large: set[int] = set()
        """The indexes of the items that are too large to be kept."""
        self.last_to_finish: int | None = None
        self.cached: Counter[str] = Counter()
        self.reused: Counter[str] = Counter()
        """How many entries of each step came from the cache and from earlier tries, finished or not."""

        self._pickler, self._shelf, self._keeps_values = job.workflow.pickler, shelf, keeps_values
        self._is_streamed = job.on_items is not None
        self._stem, self._last_step = f"{split.id}[", split.chain[-1].id
        self._spans: dict[int, range] = {}
        """For each row that holds nothing but entries of these items, the indexes that they have there."""
        self._moves: dict[int, array[int]] = {}
        """For each try that is referred to, the index that each of its items has here, or `NOWHERE`."""
        self._indexes: dict[str, array[int]] = defaultdict(lambda: array("i"))
        """The index of the item at each place, by what stands before the place's number. Empty for a first try."""
        self._origins: dict[int, array[int]] = defaultdict(lambda: array("Q"))
        """Those of the successes that are copies, in order. They are by block, since sorting takes much memory."""
        self._unfit: set[int] = set()
        """The indexes of the items that are left out."""
        self._filling: dict[int, Block] = defaultdict(Block)
        self._shelved: dict[int, list[Held]] = defaultdict(list)
        self._loaded: dict[int, Block] = {}

    # Reading

    def read(self, store: Queries, try_key: int, references: list[Reference]) -> None:
        """Take in what a try has finished, by itself or by these references. This blocks."""
        self._read_rows(store, try_key, 0, None)
        _make_room(self.holders, max((spans_of(each.indexes)[-1][-1] for each in references), default=-1), 0)
        self.recorded_indexes = array("i", range(len(self.holders)))
        rows_by_holder: dict[int, list[int]] = defaultdict(list)
        for reference in references:
            holder, self.recipe = try_of(reference.first_row), reference.recipe
            rows_by_holder[holder] += reference.first_row, reference.last_row
            moves = self._moves.setdefault(holder, array("i"))
            _make_room(moves, spans_of(reference.recorded_indexes)[-1][-1], NOWHERE)
            for recorded, index in reference.moves().items():
                self.holders[index], self.recorded_indexes[index], moves[recorded] = holder, recorded, index
        for holder, rows in rows_by_holder.items():
            self._read_rows(store, holder, min(rows), max(rows))
        for index in self._unfit | self.too_large:
            self.release(index)
        for origins in self._origins.values():
            origins[:] = array("Q", sorted(origins))

    def _read_rows(self, store: Queries, try_key: int, first_row: int, last_row: int | None) -> None:
        for page in store.stored_pages(try_key, first_row, JournalFilter(last_row=last_row)):
            for row_id, entries in page:
                self._read_row(row_id, entries)
            for number, block in self._filling.items():
                self._shelved[number].append(self._shelf.hold(msgspec.structs.astuple(block)))
            self._filling.clear()

    def _read_row(self, row_id: int, entries: list[Entry]) -> None:
        holder, stem = try_of(row_id), self._stem
        steps = [entry for entry in entries if entry.address.startswith(stem)]
        others = [entry for entry in entries if not entry.address.startswith(stem)]
        recorded = [int(entry.address[len(stem) :].partition("]")[0]) for entry in steps]
        indexes = self._indexes_here(recorded, holder)
        _make_room(self.holders, max(indexes, default=0), 0)
        for index, entry in zip(indexes, steps, strict=True):
            if entry.origin or entry.attempt == FROM_CACHE:
                (self.reused if entry.origin else self.cached)[entry.node] += 1
            if entry.event == Event.DONE and index != NOWHERE:
                self._read_success(entry, index, holder)
        opened = [entry for entry in others if entry.event == Event.OPENED and entry.address == self.split.id]
        for entry in opened:
            recorded += self._read_opened(entry, holder)
        if recorded and len(opened) == len(others):
            self._spans[row_id] = range(min(recorded), max(recorded) + 1)
        for block in {index // BLOCK_ITEMS for index in self._indexes_here(recorded, holder)}:
            self.rows[block, holder] = self.rows.get((block, holder), (row_id,))[0], row_id

    def _indexes_here(self, recorded: list[int], holder: int) -> list[int]:
        if (moves := self._moves.get(holder)) is None:
            return recorded
        return [moves[index] if index < len(moves) else NOWHERE for index in recorded]

    def _read_success(self, entry: Entry, index: int, holder: int) -> None:
        block, result = self._filling[index // BLOCK_ITEMS], bytes(entry.output)
        if entry.origin:
            self._origins[index // BLOCK_ITEMS].append(entry.origin)
        elif self._is_streamed:
            block.own[index] = None
        if len(result) + len(entry.input) + (pickled := len(entry.pickles)) >= LARGE_BYTES:
            self._unfit.add(index)
        elif entry.node == self._last_step:
            if pickled > _NONE_PICKLED and not self._loads(result := as_line(result, entry.pickles)):
                self._unfit.add(index)
            if entry.label is not None:
                block.labels[index] = entry.label
            block.results[index], self.holders[index], self.last_to_finish = result, holder, index

    def _read_opened(self, entry: Entry, holder: int) -> list[int]:
        """Return the indexes that the items have in the entry."""
        opened, is_referred_to = _decode_opened(entry.output), holder in self._moves
        self.recipe = self.recipe if is_referred_to else opened.recipe
        if not self._keeps_values:
            return opened.indexes
        self._unfit.update(self._indexes_here(opened.with_aliases, holder))
        values: Iterator[bytes] = map(bytes, opened.values)
        if has_pickles(entry.pickles):
            exact = decode_exactly(entry.output, entry.pickles, self._pickler)["values"]
            values = map(encode_as_line, exact)
        indexes, places = self._indexes_here(opened.indexes, holder), opened.places or repeat("")
        for recorded, index, value, place in zip(opened.indexes, indexes, values, places, strict=False):
            if index == NOWHERE:
                continue
            if len(value) < LARGE_BYTES:
                self._filling[index // BLOCK_ITEMS].values[index] = value
            else:
                self.too_large.add(index)
            if place or is_referred_to:
                head, number = _parts_of(place) if place else (self._stem, recorded)
                _make_room(self._indexes[head], number, NOWHERE)
                self._indexes[head][number] = index
        return opened.indexes

    def _loads(self, result: bytes) -> bool:
        try:
            load(self.value_of(result))
        except Exception:
            return False
        return True

    # Asking

    def holder_of(self, index: int) -> int:
        return self.holders[index] if 0 <= index < len(self.holders) else 0

    def index_at(self, place: str) -> int:
        """Return the index that the try gave to the item at a place, or `NOWHERE`. It must keep values."""
        head, number = _parts_of(place)
        if not self._indexes:
            return number if head == self._stem else NOWHERE
        return indexes[number] if (indexes := self._indexes.get(head)) and number < len(indexes) else NOWHERE

    def holds_all(self, span: range, holder: int) -> bool:
        """Whether all the items that have these indexes in a try are finished, and held by that try."""
        first, last = self._indexes_here([span[0], span[-1]], holder)
        # Items keep their order, so between these two there can be no others of that try.
        return first != NOWHERE and self.holders[first : last + 1].count(holder) == len(span)

    def covers(self, row_id: int) -> bool:
        """Whether a row of the journal is only about finished items."""
        return row_id in self._spans and self.holds_all(self._spans[row_id], try_of(row_id))

    def has_success(self, index: int, origin: int) -> bool:
        """Whether the success with this origin is one that a finished item has, itself or as a copy."""
        origins = self._origins[index // BLOCK_ITEMS]
        at = bisect_left(origins, origin)
        return self.holder_of(index) == try_of(origin) or origin in origins[at : at + 1]

    def release_from(self, index: int) -> None:
        del self.holders[index:]

    def release(self, index: int) -> None:
        """Have an item go through its nodes after all."""
        if 0 <= index < len(self.holders):
            self.holders[index] = 0

    def block(self, number: int) -> Block:
        if number not in self._loaded:
            if len(self._loaded) == _MOST_BLOCKS_LOADED:
                del self._loaded[next(iter(self._loaded))]
            whole = self._loaded[number] = Block()
            for part in self._shelved.get(number, ()):
                for members, more in zip(msgspec.structs.astuple(whole), part.read(), strict=True):
                    members.update(more)
        return self._loaded[number]

    def value_of(self, kept: bytes) -> Json:
        return decode_lines([kept], self._pickler)[0]

    # Taking over

    def take_over(
        self, values: Iterator[Json], earlier_indexes: Sequence[int], on_taking: Callable[[range], None] | None = None
    ) -> Iterator[Json]:
        """Put a `Finished` in the place of each stretch of finished items. With `on_taking`, they count as reused.

        `earlier_indexes` has, for each index in the list, that of the finished item that stands there, or `NOWHERE`.
        """

        def stretch() -> Finished:
            span, block = range(start, end), self.block(start // BLOCK_ITEMS)
            streamed = span if self._is_streamed else ()
            if on_taking is not None:
                on_taking(range(index - len(span), index))
            return Finished(
                decode_lines([block.results[earlier] for earlier in span], self._pickler),
                [block.labels[earlier] for earlier in span] if block.labels else [],
                decode_lines([block.values[earlier] for earlier in streamed], self._pickler),
                [on_taking is not None or earlier not in block.own for earlier in streamed],
            )

        index = start = end = 0
        for value in values:
            is_item = value is not NOT_YET and value is not STILL_MATCHING and type(value) not in (StepError, Finished)
            earlier = earlier_indexes[index] if is_item and index < len(earlier_indexes) else NOWHERE
            if start < end and (earlier != end or end % BLOCK_ITEMS == 0):
                yield stretch()
                start = end
                if value is NOT_YET:  # The chunk may have come meanwhile.
                    continue
            if earlier == NOWHERE:
                yield value
                index += len(value.results) if type(value) is Finished else is_item
            else:
                start, end, index = start if start < end else earlier, earlier + 1, index + 1
        if start < end:
            yield stretch()


def _parts_of(place: str) -> tuple[str, int]:
    """Split an outermost item's place, such as `each[2.17]`, before its last number."""
    start = max(place.rfind("."), place.rfind("[")) + 1
    return place[:start], int(place[start:-1])


def _make_room(numbers: "array[int]", index: int, filler: int) -> None:
    if index >= len(numbers):
        numbers.extend(repeat(filler, index + 1 - len(numbers)))
