"""For a resume: answers requests from the try's own journal.

- A record is found by what was asked: the address, the kind of request and its fingerprint.
- Records are given back in the order in which they were made, so each race has the winner that it had.
- One about an item that has not been opened yet is set aside until it is asked for. So a version of fanfold that opens
  items at other moments can still go on with the run.
- Any other record that does not fit means that the run would now go another way, and it is refused.
"""

import heapq
from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from fanfold.base.values import decode
from fanfold.errors import Conflict
from fanfold.machine.effects import Effects, EndedItems, Kind, Request
from fanfold.runner.async_store import AsyncStore
from fanfold.store.records import Entry, Event

_ANSWERS = (Event.DONE, Event.FAILED)


@dataclass(slots=True)
class History:
    """What the journal says about one request that is still open."""

    since: tuple[float, float] | None = None
    """When its timer started: by the wall clock, and in time driven."""
    attempts: int = 0
    retry_at: float = 0
    starts: int = 0
    """How often the process died after this step's current attempt had started."""
    was_alone: bool = False
    success: Entry | None = None
    """It finished after it had been given up."""


class Replay:
    def __init__(self, store: AsyncStore, run_id: str, try_key: int) -> None:
        self.histories: dict[str, History] = defaultdict(History)
        """By address."""
        self.driven_seconds = 0.0
        self.unlisted_items: list[EndedItems] = []
        """Those that have ended since the store's list of items was last added to."""
        self._store, self._run_id = store, run_id
        self._pages = store.blocking.journal_pages(try_key)
        self._is_read_through = False
        self._entries: deque[Entry] = deque()
        self._asked: dict[str, Request] = {}
        self._without_start: list[Request] = []
        self._numbers = count()
        self._set_aside: dict[str, list[tuple[int, Entry]]] = defaultdict(list)
        self._asked_for_since: list[tuple[int, Entry]] = []
        """A heap of records that were set aside. They come before the rest of the journal."""

    @property
    def next_entry(self) -> Entry | None:
        if self._asked_for_since:
            return self._asked_for_since[0][1]
        return self._entries[0] if self._entries else None

    async def has_next(self) -> bool:
        while self.next_entry is None and not self._is_read_through:
            rows = await self._store.call(next, self._pages, [])
            self._entries += (entry for _, entries in rows for entry in entries if not entry.is_cleanup)
            self._is_read_through = not rows
        return self.next_entry is not None

    def offer(self, effects: Effects) -> list[Request]:
        """Take note of what the machine has asked. Return the requests that are now known to have no record."""
        for request in effects.withdrawn:
            self._asked.pop(request.address, None)
            self.histories.pop(request.address, None)
        if not self._is_read_through:
            self.unlisted_items += effects.ended_items.values()
            effects.ended_items.clear()
        elif not self._set_aside and not self._asked:
            return effects.requests
        for request in effects.requests:
            if request.is_open:
                self._asked[request.address] = request
                if request.kind != Kind.STEP:
                    self._without_start.append(request)
                for numbered in self._set_aside.pop(request.address, ()):
                    heapq.heappush(self._asked_for_since, numbered)
        if not self._is_read_through or self._asked_for_since:
            return []
        unanswered, self._asked, self._without_start = list(self._asked.values()), {}, []
        return unanswered

    def awaits_request(self, entry: Entry) -> bool:
        """Whether an entry is the answer to something that the machine has not asked."""
        request = self._asked.get(entry.address)
        return entry.event in _ANSWERS and (request is None or not request.is_open)

    def take_next(self) -> tuple[Request, Entry] | None:
        """Go past `next_entry`. If it answers a request, return the two."""
        entry = heapq.heappop(self._asked_for_since)[1] if self._asked_for_since else self._entries.popleft()
        address, request = entry.address, self._asked.get(entry.address)
        if not address:
            self._note_time(entry)
        elif self.awaits_request(entry):
            if "[" not in address and entry.kind != Kind.READ:
                raise self._mismatch(address)
            self._set_aside[address].append((next(self._numbers), entry))
        elif request is None or (request.kind, request.fingerprint) != (entry.kind, entry.fingerprint):
            if entry.event in _ANSWERS:
                raise self._mismatch(address)
        elif entry.event in _ANSWERS:
            self.histories.pop(address, None)
            return self._asked.pop(address), entry
        else:
            self._note_attempt(self.histories[address], entry)
        return None

    def _note_time(self, entry: Entry) -> None:
        self.driven_seconds = decode(entry.output)
        for request in self._without_start:
            if request.is_open:
                self.histories[request.address].since = entry.started, self.driven_seconds
        self._without_start.clear()
        if entry.event == Event.LISTED:
            self.unlisted_items.clear()
        elif entry.event == Event.STOPPED:
            for history in self.histories.values():
                history.starts, history.was_alone = 0, False

    @staticmethod
    def _note_attempt(history: History, entry: Entry) -> None:
        if entry.event == Event.LATE:
            history.success = replace(entry, event=Event.DONE)
        elif entry.event == Event.RETRYING:
            history.attempts, history.retry_at = entry.attempt, entry.retry_at
            history.starts, history.was_alone = 0, False
        else:
            history.starts, history.was_alone = history.starts + 1, decode(entry.output)

    def _mismatch(self, address: str) -> Conflict:
        return Conflict(
            f"run {self._run_id} cannot be resumed: its record of {address} does not match what it would do now; "
            f"`fanfold retry {self._run_id}` goes through it again and reuses the recorded steps"
        )
