"""For a resume: answers requests from the try's own journal.

- A record is found by what was asked: the address, the kind of request and its fingerprint.
- Records are given back in the order in which they were made, so each race has the winner that it had.
- An answer to something that the machine does not ask means that the run would now go another way. It is refused.
"""

from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from fanfold.errors import Conflict
from fanfold.machine.effects import Effects, Kind, OpenedItems, Request
from fanfold.machine.failures import UNKNOWN_OUTCOMES
from fanfold.machine.fingerprints import FORMAT_1_LENGTH
from fanfold.machine.places import Matcher
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.job import Job
from fanfold.runner.resumed_items import ResumedItems
from fanfold.store.records import Abort, Entry, Event


class _Indexes(msgspec.Struct):
    indexes: list[int]


_decode_indexes = msgspec.json.Decoder(_Indexes).decode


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
    asking: str | None = None
    """For a wait, its id."""
    is_possibly_done: bool = False
    """For a step that has an `undo`: a call of it has been made, and nobody knows what came of it."""

    def add_attempt(self, entry: Entry) -> None:
        if entry.event == Event.LATE:
            self.success = replace(entry, event=Event.DONE)
        elif entry.event == Event.ASKED:
            self.asking = entry.value()
        elif entry.event == Event.BEGUN:
            self.is_possibly_done = True
        elif entry.event in (Event.RETRYING, Event.STUCK):
            self.attempts, self.retry_at = (entry.attempt, entry.retry_at) if entry.event == Event.RETRYING else (0, 0)
            self.starts, self.was_alone = 0, False
            self.is_possibly_done = entry.value()["type"] in UNKNOWN_OUTCOMES
        else:
            self.starts, self.was_alone = self.starts + 1, entry.value()


class Replay:
    def __init__(
        self,
        store: AsyncStore,
        job: Job,
        try_key: int,
        resumed: ResumedItems | None = None,
        earlier: Matcher | None = None,
    ) -> None:
        self.resumed = resumed
        self.matcher = resumed or earlier
        """What the machine that is replayed must know its items by."""
        self.entries: deque[Entry] = deque()
        """Those that have been read, and not yet given back."""
        self.open_requests: dict[str, Request] = {}
        self.histories: dict[str, History] = defaultdict(History)
        """Both are by address."""
        self.unrecorded_items: dict[str, OpenedItems] = {}
        """Those that the machine has opened, and that the journal has not had so far, by their split's address."""
        self.notices: dict[str, Entry] = {}
        """The latest entry of each wait's reminders and of `on_failure`, by their address without its number."""
        self.alert: Entry | None = None
        """What `on_failure` was last due to be told."""
        self.abort: Abort | None = None
        self.driven_seconds = 0.0
        self.parked_at: float | None = None
        """When the run was parked, if it has not been driven since."""
        self._store, self._run_id = store, job.run_id
        self._is_format_1 = job.settings.is_format_1
        """Such a try records no items, and only the start of some fingerprints."""
        self._pages = store.blocking.stored_pages(try_key, is_needless=resumed.covers_row if resumed else None)
        self._awaiting_start_time: list[Request] = []

    @classmethod
    async def read(cls, store: AsyncStore, job: Job, try_key: int, earlier: Matcher | None) -> "Replay":
        """Begin one that passes over what can be taken over whole. `earlier` knows the items of earlier tries."""
        resumed = await store.call(ResumedItems.read, store.blocking, job, try_key, earlier)
        return cls(store, job, try_key, resumed, earlier)

    async def read_on(self) -> bool:
        """Return whether there are `entries` left."""
        while not self.entries and (rows := await self._store.call(next, self._pages, [])):
            entries = [entry for _, row in rows for entry in row if entry.event != Event.TAKEN]
            if self.resumed is not None:
                entries = self.resumed.to_replay(entries)
            self.entries += (entry for entry in entries if not entry.is_cleanup)
            self.notices |= {each.address.rpartition(".")[0]: each for each in entries if each.kind == Kind.NOTICE}
            self.alert = next((entry for entry in reversed(entries) if entry.event == Event.DUE), self.alert)
        return bool(self.entries)

    def offer(self, effects: Effects) -> None:
        """Take note of what the machine has asked."""
        for address, opened in effects.opened_items.items() if not self._is_format_1 else ():
            if (earlier := self.unrecorded_items.setdefault(address, opened)) is not opened:
                earlier.extend(opened)
        for request in effects.withdrawn:
            self.open_requests.pop(request.address, None)
            self.histories.pop(request.address, None)
        for request in effects.requests:
            if request.is_open:
                self.open_requests[request.address] = request
                if request.kind != Kind.STEP:
                    self._awaiting_start_time.append(request)

    def is_early_for(self, entry: Entry) -> bool:
        """Whether an entry answers a request that the machine has not made."""
        request = self.open_requests.get(entry.address)
        return entry.event in Event.ANSWERS and (request is None or not request.is_open)

    def take_next(self) -> tuple[Request, Entry] | None:
        """Go past the first of the `entries`. If it answers a request, return the two."""
        entry = self.entries.popleft()
        request = self.open_requests.get(entry.address)
        fits = request is not None and request.is_open and self._is_about(entry, request)
        if entry.event in Event.ABOUT_THE_RUN:
            self._note_time(entry)
        elif entry.event == Event.ABORTED:
            self.abort = msgspec.json.decode(entry.output, type=Abort)
        elif entry.event == Event.OPENED:
            self._forget_opened(entry)
        elif entry.event not in Event.ANSWERS:
            if fits:
                self.histories[entry.address].add_attempt(entry)
        elif fits:
            self.histories.pop(entry.address, None)
            return self.open_requests.pop(entry.address), entry
        else:
            raise Conflict(
                f"run {self._run_id} cannot be resumed: its record of {entry.address} does not match what it would do "
                f"now; `fanfold retry {self._run_id}` goes through it again and reuses the recorded steps"
            )
        return None

    def _is_about(self, entry: Entry, request: Request) -> bool:
        length = FORMAT_1_LENGTH if self._is_format_1 else None
        return request.kind == entry.kind and request.fingerprint[:length] == entry.fingerprint[:length]

    def _forget_opened(self, entry: Entry) -> None:
        if opened := self.unrecorded_items.get(entry.address):
            recorded = bisect_right(opened.indexes, _decode_indexes(entry.output).indexes[-1])
            del opened.indexes[:recorded], opened.values[:recorded], opened.places[:recorded]
            if not opened.indexes:
                del self.unrecorded_items[entry.address]

    def _note_time(self, entry: Entry) -> None:
        self.driven_seconds = entry.value()
        self.parked_at = entry.started if entry.event == Event.PARKED else None
        if entry.event == Event.STOPPED:  # No timer starts then.
            for history in self.histories.values():
                history.starts, history.was_alone = 0, False
            return
        for request in self._awaiting_start_time:
            if request.is_open:
                self.histories[request.address].since = entry.started, self.driven_seconds
        self._awaiting_start_time.clear()
