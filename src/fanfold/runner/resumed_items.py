"""For a resume: takes over the items that the try itself has finished, so that its replay passes their entries over.

They end as soon as they are opened, which is sooner than they did. Three things keep that from changing anything:

- The item that finished last is replayed like any other, so its split ends at the same point of the journal.
- Each entry is given to a machine at rest, which has then asked at least all that it had when the entry was made.
- Failures may come in another order, so they are all written again.
"""

from array import array
from collections.abc import Iterator

from fanfold.base.values import Json
from fanfold.machine.places import ItemList, Matcher
from fanfold.runner.finished_items import NOWHERE, FinishedItems, splits_to_take_over
from fanfold.runner.job import Job
from fanfold.runner.shelf import Shelf
from fanfold.store.queries import Queries, outermost_index
from fanfold.store.records import Entry

_MOST_FAILURES = 10_000
"""They are held in memory until the replay has ended."""


class ResumedItems:
    def __init__(self, finished: dict[str, FinishedItems], matcher: Matcher | None) -> None:
        self.finished, self._matcher = finished, matcher

    @classmethod
    def read(cls, store: Queries, job: Job, try_key: int, matcher: Matcher | None) -> "ResumedItems | None":
        """Return None if every item has to be replayed. `matcher` is that of the earlier tries. This blocks."""
        if not (splits := splits_to_take_over(job)) or store.count_failures(try_key) > _MOST_FAILURES:
            return None
        shelf, is_streamed = Shelf(job.settings), job.on_items is not None
        finished = {split.id: FinishedItems(split, job, shelf, is_streamed) for split in splits}
        for items in finished.values():
            items.read(store, try_key, [])
            if items.last_to_finish is not None:
                items.release(items.last_to_finish)
        return cls(finished, matcher)

    def match(self, items: ItemList, values: Iterator[Json]) -> Iterator[Json]:
        values = self._matcher.match(items, values) if self._matcher else values
        if (finished := self.finished.get(items.address)) is None:
            return values
        earlier_indexes = array("i", (index if holder else NOWHERE for index, holder in enumerate(finished.holders)))
        return finished.take_over(values, earlier_indexes)

    def covers_row(self, row_id: int) -> bool:
        return any(items.covers(row_id) for items in self.finished.values())

    def to_replay(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if not self._covers(entry)]

    def _covers(self, entry: Entry) -> bool:
        items = self.finished.get(entry.address.partition("[")[0])
        return items is not None and bool(items.holder_of(outermost_index(entry.address)))
