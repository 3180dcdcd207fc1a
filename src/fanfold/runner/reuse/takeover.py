"""For a retry: takes over the items that the last try finished, and refers to their records instead of copying them.

- An item is taken over if it is the same as the last try had at its index, under the same recipe. Each of its steps
  would then be asked what it was, and be given its record.
- The index leaves out all that any try holds about such items, so its size follows the work that is missing.
- Once an item differs, the rest of its list may have moved. So none of the rest is taken over, the index reads what it
  had left out of them, and `matching.py` takes them from there.
- In a list that is read whole, a row that has been edited where it stands does not hold up those after it.
"""

import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Raw

from fanfold.base.exact import encode_as_line
from fanfold.base.ranges import as_ranges, spans_of
from fanfold.base.values import Json, encode
from fanfold.document.model import PAGES
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.places import STILL_MATCHING, ItemList
from fanfold.machine.streams import NOT_YET, BadItem
from fanfold.plan.model import PlanNode
from fanfold.plan.straight import shape_of
from fanfold.runner import clock
from fanfold.runner.finished_items import BLOCK_ITEMS, FinishedItems, splits_to_take_over
from fanfold.runner.job import Job
from fanfold.runner.reuse.comparing import Comparison
from fanfold.runner.shelf import Shelf
from fanfold.store.queries import JournalFilter, Queries, TryRecord, outermost_index
from fanfold.store.records import Entry, Event, Reference
from fanfold.store.schema import try_of

TAKEN_OVER: Json = object()
"""Stands for such an item in its list."""

_LEAST_HELD = 100
_MOST_HOLDERS = 32


def read_takeovers(store: Queries, job: Job, last: TryRecord, own_key: int | None) -> dict[str, "Takeover"]:
    """Return one for each split that has anything to take over, by its id. This blocks."""
    takeovers, shelf = {}, Shelf(job.settings)
    for split in splits_to_take_over(job):
        if any(node.id in job.settings.rerun for node in split.chain):
            continue
        finished, references = FinishedItems(split, job, shelf, True), _references(store, last.key, split)
        finished.read(store, last.key, references)
        _release_scattered(finished.holders)
        for index in (outermost_index(name) for name in job.settings.rerun if name.startswith(f"{split.id}[")):
            if index not in finished.block(index // BLOCK_ITEMS).values:
                return {}  # It is an older try's address, and its item may stand anywhere by now.
            finished.release(index)
        others = {node.id for each in job.straight_splits if each is not split for node in each.recorded_inside}
        if others and finished.has_places_of_another_name:  # The split that has that name now may have them too.
            continue
        if finished.recipe.startswith(shape_of(split)) and any(finished.holders):
            final = {try_of(each.first_row) for each in references if each.is_final}
            recorded = _references(store, own_key, split) if own_key else []
            takeovers[split.id] = Takeover(
                finished,
                steps_of_other_splits=others,
                final_holders=set(finished.holders) if last.status == "succeeded" else final,
                recorded_until=max((spans_of(each.indexes)[-1].stop for each in recorded), default=0),
            )
    return takeovers


def _release_scattered(holders: "array[int]") -> None:
    """A try that is referred to has to be read for good. So if it holds only a few items, those are copied instead."""
    counts = Counter(filter(None, holders))
    enough = max(_LEAST_HELD, counts.total() // _MOST_HOLDERS)
    if small := {holder for holder, count in counts.most_common()[1:] if count < enough}:
        holders[:] = array("I", (0 if holder in small else holder for holder in holders))


def _references(store: Queries, try_key: int, split: PlanNode) -> list[Reference]:
    rows = store.stored_rows(try_key, 0, JournalFilter(f'["{Event.TAKEN}",'))
    return [Reference.of(first) for _, (first, *_) in rows if (first.event, first.address) == (Event.TAKEN, split.id)]


class Takeover:
    def __init__(
        self, finished: FinishedItems, steps_of_other_splits: set[str], final_holders: set[int], recorded_until: int
    ) -> None:
        """`recorded_until` is how far this try's own journal has its references already, if it is being resumed."""
        self.finished, self.steps_of_other_splits = finished, steps_of_other_splits
        self.columns: set[str] = set()
        """Those of the rows that are taken over, which count when the others are compared."""
        self.count = 0
        """How many items have been taken over so far."""
        self.left_out = array("I", finished.holders)
        """The holders as they were when the index last read the journals, and left their items out."""
        self.is_waiting = False
        """Its list cannot go on until the index has read them again."""
        self._final_holders, self._recorded_until = final_holders, recorded_until
        self._unrecorded: dict[tuple[int, int], list[int]] = defaultdict(list)
        """By block and holder."""
        self._hashes: sqlite3.Connection | None = None

    # Going through the list

    def marked(self, items: ItemList, values: Iterator[Json], is_read_whole: bool) -> Iterator[Json]:
        """Put `TAKEN_OVER` in the place of each such item."""
        finished, holders, index = self.finished, self.finished.holders, 0
        if items.recipe != finished.recipe:
            finished.release_from(0)
        for value in values:
            if value is NOT_YET or type(value) is StepError:
                yield value
                continue
            if index < len(holders) and not self._is_same(items, index, value):
                if is_read_whole and self._is_edited_in_place(items, index, value):
                    finished.release(index)
                else:
                    finished.release_from(index)
            if index < len(holders) and holders[index]:
                self.columns.update(value if type(value) is dict else ())
                yield TAKEN_OVER
            else:
                if index == len(holders) and not is_read_whole:
                    yield from self.wait_for_index(until=index)
                yield value
            index += 1

    def wait_for_index(self, until: int) -> Iterator[Json]:
        """No item from the index `until` on is taken over."""
        self.finished.release_from(until)
        holders = self.finished.holders
        self.is_waiting = len(holders) - holders.count(0) < len(self.left_out) - self.left_out.count(0)
        while self.is_waiting:
            yield STILL_MATCHING

    def _is_same(self, items: ItemList, index: int, value: Json) -> bool:
        block = self.finished.block(index // BLOCK_ITEMS)
        if type(value) is BadItem:
            return index not in block.values and not self.finished.holders[index]
        if block.values.get(index) != encode_as_line(value):
            return False
        if not self.finished.holders[index]:
            return True
        try:
            return block.labels.get(index) == (items.label_of and items.label_of(value, index))
        except ExpressionError:
            return False

    def _is_edited_in_place(self, items: ItemList, index: int, value: Json) -> bool:
        """Whether this difference leaves all other items what they were. Equal items are told apart by their order."""
        before = self.finished.block(index // BLOCK_ITEMS).values.get(index)
        now = None if type(value) is BadItem else encode_as_line(value)
        if items.key_of is not None:
            key = Comparison(items.key_of).digest
            return (
                before is not None
                and now is not None
                and key(self.finished.value_of(before), index) == key(value, index)
            )
        is_table = items.node.source not in (None, PAGES)
        return is_table and not any(self._stands_elsewhere(row, index) for row in (before, now) if row is not None)

    def _stands_elsewhere(self, row: bytes, index: int) -> bool:
        if self._hashes is None:
            self._hashes = sqlite3.connect("", check_same_thread=False)
            self._hashes.execute("CREATE TABLE rows (hash INTEGER, position INTEGER)")
            for number in range(len(self.left_out) // BLOCK_ITEMS + 1):
                rows = self.finished.block(number).values
                self._hashes.executemany(
                    "INSERT INTO rows VALUES (?, ?)", zip(map(hash, rows.values()), rows, strict=True)
                )
            self._hashes.execute("CREATE INDEX rows_by_hash ON rows (hash)")
        sql = "SELECT 1 FROM rows WHERE hash = ? AND position != ?"
        return self._hashes.execute(sql, (hash(row), index)).fetchone() is not None

    def close(self) -> None:
        if self._hashes is not None:
            self._hashes.close()

    # Recording it

    def gathered(self, branches: Iterator[Json]) -> Iterator[Json]:
        return self.finished.take_over(branches, self._note_taken)

    def _note_taken(self, span: range) -> None:
        self.count += len(span)
        for index in range(max(span.start, self._recorded_until), span.stop):
            self._unrecorded[span.start // BLOCK_ITEMS, self.finished.holders[index]].append(index)

    def take_references(self) -> list[Entry]:
        """Return the entries that stand for all that has been taken over since the last call."""
        finished, now, entries = self.finished, clock.now(), []
        steps = [node.id for node in finished.split.chain if node.is_step]
        for (block, holder), indexes in self._unrecorded.items():
            rows, is_final = finished.rows[block, holder], holder in self._final_holders
            reference = Reference(as_ranges(indexes), steps, finished.recipe, *rows, is_final)
            entries.append(Entry(Event.TAKEN, "", "", finished.split.id, "", now, now, Raw(encode(reference))))
        self._unrecorded.clear()
        return entries
