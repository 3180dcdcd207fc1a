"""Items that come a chunk at a time, from a source or from the caller, just ahead of being opened."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from fanfold.base.values import Json
from fanfold.document.model import PAGES
from fanfold.errors import StepError

NOT_YET: Json = object()


@dataclass(frozen=True, slots=True)
class BadItem:
    """It keeps its place among the items, and fails."""

    text: Json
    error: StepError


class ItemStream:
    """An iterator that gives `NOT_YET` while it needs a chunk. Its split asks for the chunks."""

    def __init__(self, origin: dict[str, Json], chunk_size: int, limit: int | None, batch_size: int | None) -> None:
        self._origin = origin
        self._chunk_size = chunk_size
        self._wanted = limit
        self._batch_size = batch_size
        self._batch: list[Json] = []
        self._ready: deque[Json] = deque()
        self._refill_at = 0
        self._cursor: Json = None
        self._has_ended = limit == 0

    def __iter__(self) -> ItemStream:
        return self

    def __next__(self) -> Json:
        if self._ready:
            return self._ready.popleft()
        if self._has_ended:
            raise StopIteration
        return NOT_YET

    def next_read(self) -> dict[str, Json] | None:
        """Return what to ask for, once half of the latest chunk is used up, or once the latest page is begun."""
        if len(self._ready) > self._refill_at or self._has_ended:
            return None
        most = self._chunk_size if self._wanted is None else min(self._chunk_size, self._wanted)
        return {**self._origin, "cursor": self._cursor, "most": most}

    def count_branches(self, items: int) -> int:
        """Return how many branches so many more items would make."""
        items = items if self._wanted is None else min(items, self._wanted)
        return -(-items // (self._batch_size or 1))

    def branches_that_fit(self, chunk: Json) -> int:
        """A chunk of large items says how many of them fit in memory, and how many steps can run at once."""
        return int(max(chunk["fitting"] // (self._batch_size or 1), chunk["slots"]))

    def fail(self, error: StepError) -> None:
        """The items that have come are still opened, and then the split fails."""
        self._ready.append(error)
        self._has_ended = True

    def add(self, chunk: Json) -> None:
        items = chunk["items"]
        for position, message in chunk["bad"]:
            items[position] = BadItem(items[position], StepError("ValueError", message))
        if self._wanted is not None:
            del items[self._wanted :]
            self._wanted -= len(items)
        self._cursor = chunk["cursor"]
        self._has_ended = self._cursor is None or self._wanted == 0
        size = self._batch_size or 1
        self._refill_at = -(-len(items) // size) if self._origin["source"] == PAGES else len(items) // (2 * size)
        if self._batch_size is None:
            self._ready += items
            return
        for item in items:
            (self._ready if type(item) is BadItem else self._batch).append(item)
            if len(self._batch) == self._batch_size:
                self._end_batch()
        if self._has_ended and self._batch:
            self._end_batch()

    def _end_batch(self) -> None:
        self._ready.append(self._batch)
        self._batch = []
