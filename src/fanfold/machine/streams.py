"""Items that arrive a chunk at a time, from a file or from the caller, just ahead of being opened."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fanfold.base.values import Json
from fanfold.machine.failures import Fault
from fanfold.machine.frame import Frame
from fanfold.machine.requests import Kind, Request
from fanfold.plan.model import PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine

NOT_YET: Json = object()

MOST_NOTES = 20


@dataclass(frozen=True, slots=True)
class BadItem:
    """It keeps its place among the items, and fails."""

    text: Json
    fault: Fault


class ItemStream:
    """An iterator that gives `NOT_YET` while it waits for a chunk, and then calls `on_ready`."""

    def __init__(
        self,
        machine: Machine,
        node: PlanNode,
        frame: Frame,
        origin: Json,
        chunk_size: int,
        limit: int | None,
        batch: int | None,
    ) -> None:
        self.on_ready: Callable[[], None] = lambda: None
        self.most_open: int | None = None
        """How many branches fit in memory, if the latest chunk said how many of its items do."""
        self._machine = machine
        self._node = node
        self._frame = frame
        self._origin = origin
        self._chunk_size = chunk_size
        self._wanted = limit
        self._batch_size = batch
        self._batch: list[Json] = []
        self._ready: deque[Json] = deque()
        self._refill_at = 0
        self._cursor: Json = None
        self._request: Request | None = None
        self._has_ended = limit == 0

    def __iter__(self) -> ItemStream:
        return self

    def __next__(self) -> Json:
        if len(self._ready) <= self._refill_at and self._request is None and not self._has_ended:
            most = self._chunk_size if self._wanted is None else min(self._chunk_size, self._wanted)
            argument = {**self._origin, "cursor": self._cursor, "most": most}
            self._request = Request(
                self._machine, Kind.READ, self._node, self._frame, argument, "", None, self._receive
            )
        if self._ready:
            return self._ready.popleft()
        if self._has_ended:
            raise StopIteration
        return NOT_YET

    def close(self) -> None:
        if self._request is not None:
            self._request.abandon()

    def _receive(self, chunk: Json, fault: Fault | None) -> None:
        self._request = None
        if fault is not None:
            self._ready.append(fault)
            self._has_ended = True
        else:
            self._take(chunk)
        self.on_ready()

    def _take(self, chunk: Json) -> None:
        items = chunk["items"]
        for position, message in chunk["bad"]:
            items[position] = BadItem(items[position], Fault("ValueError", message))
        self._report(chunk)
        if "fitting" in chunk:
            self.most_open = max(chunk["fitting"] // (self._batch_size or 1), chunk["slots"])
        if self._wanted is not None:
            del items[self._wanted :]
            self._wanted -= len(items)
        self._cursor = chunk["cursor"]
        self._has_ended = self._cursor is None or self._wanted == 0
        self._refill_at = len(items) // (2 * (self._batch_size or 1))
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

    def _report(self, chunk: Json) -> None:
        notes, address = self._machine.notes, self._frame.prefix + self._node.id
        if chunk["notes"] and (address in notes or len(notes) < MOST_NOTES):
            notes[address] = chunk["notes"]
        if (estimate := chunk.get("estimate")) is not None:
            estimate = estimate if self._wanted is None else min(estimate, self._wanted)
            self._frame.meters[self._node.number].estimate += -(-estimate // (self._batch_size or 1))
