"""For a retry: takes over the items that the last try finished, and refers to their records instead of copying them.

- An item is taken over if the last try had the same, under the same recipe. Each of its steps would then be asked what
  it was, and be given its record. `alignment.py` says which earlier item each is.
- The index leaves out all that any try holds about such items, so its size follows the work that is missing.
- An item may turn out not to be taken over, and is then *released*. The index reads what it had left out of those, and
  `matching.py` takes them from there.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Raw

from fanfold.base.ranges import as_ranges, spans_of
from fanfold.base.values import Json, encode
from fanfold.errors import StepError
from fanfold.machine.places import STILL_MATCHING, ItemList
from fanfold.machine.streams import NOT_YET
from fanfold.plan.model import PlanNode
from fanfold.plan.straight import shape_of
from fanfold.runner import clock
from fanfold.runner.finished_items import BLOCK_ITEMS, NOWHERE, FinishedItems, splits_to_take_over
from fanfold.runner.job import Job
from fanfold.runner.reuse.alignment import Alignment
from fanfold.runner.reuse.earlier_splits import EarlierSplits
from fanfold.runner.shelf import Shelf
from fanfold.store.queries import JournalFilter, Queries, TryRecord, outermost_index
from fanfold.store.records import Entry, Event, Reference
from fanfold.store.schema import try_of

TAKEN_OVER: Json = object()
"""Stands for such an item in its list."""

_LEAST_HELD = 100
_MOST_HOLDERS = 32


def read_takeovers(
    store: Queries, job: Job, last: TryRecord, own_key: int | None, splits: EarlierSplits
) -> dict[str, "Takeover"]:
    """Return one for each split that has anything to take over, by its id. This blocks."""
    takeovers, shelf = {}, Shelf(job.settings)
    for split in splits_to_take_over(job):
        # If an earlier split's steps are now in two, each needs all its items, so none can be left out of the index.
        has_shared = any(len(splits.heirs_of(execution)) > 1 for execution in splits.before(split.id))
        if has_shared or any(node.id in job.settings.rerun for node in split.chain):
            continue
        finished, references = FinishedItems(split, job, shelf, True), _references(store, last.key, split)
        finished.read(store, last.key, references)
        _release_scattered(finished.holders)
        for index in (outermost_index(name) for name in job.settings.rerun if name.startswith(f"{split.id}[")):
            if index not in finished.block(index // BLOCK_ITEMS).values:
                return {}  # It is an older try's address, and its item may stand anywhere by now.
            finished.release(index)
        if finished.recipe.startswith(shape_of(split)) and any(finished.holders):
            final = {try_of(each.first_row) for each in references if each.is_final}
            recorded = _references(store, own_key, split) if own_key else []
            takeovers[split.id] = Takeover(
                finished,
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
    def __init__(self, finished: FinishedItems, final_holders: set[int], recorded_until: int) -> None:
        """`recorded_until` is how far this try's own journal has its references already, if it is being resumed."""
        self.finished = finished
        self.columns: set[str] = set()
        """Those of the rows that are taken over, which count when the others are compared."""
        self.earlier_indexes = array("i")
        """For each item so far, the index that it had in the last try, or `NOWHERE` if it is not taken over."""
        self.count = 0
        """How many items have been taken over so far."""
        self.left_out = array("I", finished.holders)
        """The holders as they were when the index last read the journals, and left their items out."""
        self.is_waiting = False
        """Its list cannot go on until the index has read them again."""
        self._final_holders, self._recorded_until = final_holders, recorded_until
        self._unrecorded: dict[tuple[int, int], list[int]] = defaultdict(list)
        """By block and holder."""
        self._alignment: Alignment | None = None

    # Going through the list

    def marked(self, items: ItemList, values: Iterator[Json], is_read_whole: bool) -> Iterator[Json]:
        """Put `TAKEN_OVER` in the place of each such item."""
        holders, earlier_indexes = self.finished.holders, self.earlier_indexes
        self._alignment = alignment = Alignment(self.finished, items, is_read_whole)
        if items.recipe != self.finished.recipe:
            self.finished.release_from(0)
        for value in values:
            if value is NOT_YET or type(value) is StepError:
                yield value
                continue
            earlier = alignment.expected
            if earlier >= len(holders):
                earlier = NOWHERE
            elif not alignment.take_if_expected(value, len(earlier_indexes)):
                earlier = yield from alignment.look_for(value, len(earlier_indexes))
            if 0 <= earlier < len(holders) and holders[earlier]:
                earlier_indexes.append(earlier)
                self.columns.update(value if type(value) is dict else ())
                yield TAKEN_OVER
            else:
                earlier_indexes.append(NOWHERE)
                if alignment.expected >= len(holders) and not is_read_whole:
                    yield from self.wait_for_index()
                yield value

    def wait_for_index(self) -> Iterator[Json]:
        """No further item is taken over. Only the first call of this counts."""
        if (alignment := self._alignment) is not None:
            self.close()
            self.finished.release_from(alignment.expected)
            holders = self.finished.holders
            self.is_waiting = len(holders) - holders.count(0) < len(self.left_out) - self.left_out.count(0)
        while self.is_waiting:
            yield STILL_MATCHING

    def close(self) -> None:
        alignment, self._alignment = self._alignment, None
        if alignment is not None:
            alignment.close()

    # Recording it

    def gathered(self, branches: Iterator[Json]) -> Iterator[Json]:
        return self.finished.take_over(branches, self.earlier_indexes, self._note_taken)

    def _note_taken(self, span: range) -> None:
        self.count += len(span)
        block, holders = self.earlier_indexes[span.start] // BLOCK_ITEMS, self.finished.holders
        for index in range(max(span.start, self._recorded_until), span.stop):
            self._unrecorded[block, holders[self.earlier_indexes[index]]].append(index)

    def take_references(self) -> list[Entry]:
        """Return the entries that stand for all that has been taken over since the last call."""
        finished, now, entries = self.finished, clock.now(), []
        steps = [node.id for node in finished.split.chain if node.is_step]
        for (block, holder), indexes in self._unrecorded.items():
            rows, is_final = finished.rows[block, holder], holder in self._final_holders
            recorded = [finished.recorded_indexes[self.earlier_indexes[index]] for index in indexes]
            moved_from = None if recorded == indexes else as_ranges(recorded)
            reference = Reference(as_ranges(indexes), steps, finished.recipe, *rows, is_final, moved_from)
            entries.append(Entry(Event.TAKEN, "", "", finished.split.id, "", now, now, Raw(encode(reference))))
        self._unrecorded.clear()
        return entries
