"""For a retry: answers requests from what earlier tries recorded.

- A record is found by what was asked: the address and the fingerprint. Failing that, one of the same node with the same
  fingerprint will do, since an item may have moved. Each is used once.
- Records are given back in the order in which they were first made, and before any step really runs, so a race that
  was decided comes out the same way.
- A failure or a timeout is given back only if the workflow handled it. Files are read and written afresh.
"""

from __future__ import annotations

import heapq
import sqlite3

import msgspec

from fanfold.base.values import encode
from fanfold.machine.effects import Kind, Request
from fanfold.machine.failures import FailureRecord
from fanfold.store.queries import Queries, TryRecord
from fanfold.store.records import AT_ONCE, AT_REST, Entry, Event, RunSettings
from fanfold.store.schema import id_range

_decode_entry = msgspec.json.Decoder(Entry).decode

_TABLES = """
CREATE TABLE records (
    origin INTEGER PRIMARY KEY, address TEXT, node TEXT, fingerprint TEXT, is_timeout INTEGER,
    is_failure INTEGER, is_usable INTEGER, position INTEGER, UNIQUE (address, fingerprint)
);
CREATE TABLE bodies (origin INTEGER PRIMARY KEY, body BLOB);
CREATE INDEX elsewhere ON records (node, fingerprint, origin) WHERE is_usable AND NOT is_timeout;
"""


class Reuse:
    """The records lie in a temporary database, so that memory does not grow with their number."""

    def __init__(self, store: Queries, earlier: list[TryRecord], settings: RunSettings) -> None:
        """This reads every earlier entry, so call it off the event loop."""
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.executescript(_TABLES)
        self._matched: list[tuple[int, int, int, Request]] = []
        self._unmatched: list[Request] = []
        self._to_run: list[Request] = []
        for record in earlier:
            self._forget_forced(record.settings)
            self._add_try(store, record)
        self._forget_forced(settings)

    @staticmethod
    def for_run(store: Queries, run: int) -> Reuse | None:
        """Return what a run's latest try can reuse, or None for a first try."""
        *earlier, latest = store.tries(run)
        return Reuse(store, earlier, latest.settings) if earlier else None

    def close(self) -> None:
        self._index.close()

    def _forget_forced(self, settings: RunSettings) -> None:
        for node in settings.rerun:
            self._index.execute("DELETE FROM records WHERE node = ?1 OR instr(node, ?1 || '/') = 1", (node,))
        if settings.rerun_handled:
            self._index.execute("DELETE FROM records WHERE is_failure OR is_timeout")

    def _add_try(self, store: Queries, record: TryRecord) -> None:
        self._index.execute("DELETE FROM records WHERE NOT is_usable")
        is_handled, position = _fates(store, record), AT_REST
        for number, entry in enumerate(store.all_entries(record.key), id_range(record.key)[0] + 1):
            position = position if entry.position == AT_ONCE else entry.position
            if entry.event not in (Event.DONE, Event.FAILED, Event.LATE) or entry.is_cleanup:
                continue
            if entry.kind in (Kind.READ, Kind.WRITE):
                continue
            if entry.event == Event.LATE and is_handled.get(entry.address):  # A timeout that was handled stands.
                continue
            origin, is_timeout, is_failure = (
                entry.origin or number,
                entry.kind == Kind.TIMEOUT,
                entry.event == Event.FAILED,
            )
            is_usable = is_handled.get(entry.address, True) if is_failure or is_timeout else True
            row = origin, entry.address, entry.node, entry.fingerprint, is_timeout, is_failure, is_usable, position
            self._index.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            self._index.execute("INSERT OR REPLACE INTO bodies VALUES (?, ?)", (origin, encode(entry)))

    def offer(self, requests: list[Request]) -> None:
        for request in requests:
            own = self._index.execute(
                "SELECT origin, position, is_usable FROM records WHERE address = ? AND fingerprint = ?",
                (request.address, request.fingerprint),
            ).fetchone()
            if own is None:
                self._unmatched.append(request)
            elif own[2]:
                self._match(request, *own[:2])
            else:  # It failed here, and must not take the success of a twin at another index.
                self._to_run.append(request)

    def next_position(self) -> int:
        return self._matched[0][2] if self._matched else AT_REST

    def next_answer(self) -> tuple[Request, Entry] | None:
        """The earliest record that answers an open request."""
        while True:
            if not self._matched:
                self._match_elsewhere()
            if not self._matched:
                return None
            origin, _, _, request = heapq.heappop(self._matched)
            if request.is_open:
                [(body,)] = self._index.execute("SELECT body FROM bodies WHERE origin = ?", (origin,))
                entry = _decode_entry(body)
                entry.origin = origin
                entry.event = Event.DONE if entry.event == Event.LATE else entry.event
                return request, entry

    def refuse(self, request: Request) -> None:
        """The record that `next_answer` gave for this request will not do."""
        self._to_run.append(request)

    def take_unanswered(self) -> list[Request]:
        """Return the requests that must really be carried out, unless records have yet to be given back."""
        if self._matched or self._unmatched:
            return []
        requests, self._to_run = self._to_run, []
        return sorted((request for request in requests if request.is_open), key=lambda request: request.number)

    def _match_elsewhere(self) -> None:
        unmatched, self._unmatched = self._unmatched, []
        for request in filter(lambda request: request.is_open, unmatched):
            found = None
            if can_move(request):
                found = self._index.execute(
                    "SELECT origin, position FROM records WHERE node = ? AND fingerprint = ? "
                    "AND is_usable AND NOT is_timeout ORDER BY origin LIMIT 1",
                    (request.node_path, request.fingerprint),
                ).fetchone()
            if found:
                self._match(request, *found)
            else:
                self._to_run.append(request)

    def _match(self, request: Request, origin: int, position: int) -> None:
        self.discard(origin)
        heapq.heappush(self._matched, (origin, request.number, position, request))

    def discard(self, origin: int) -> None:
        """The record has been used."""
        self._index.execute("DELETE FROM records WHERE origin = ?", (origin,))


def can_move(request: Request) -> bool:
    """Whether the same thing would be asked at another address."""
    reads = (read for _, read in request.node.reads if read.root == "step")
    return request.kind != Kind.TIMEOUT and not any(read.path[:1] in ((), ("address",)) for read in reads)


def _fates(store: Queries, record: TryRecord) -> dict[str, bool]:
    """For each address that failed: whether its own error port handled that, or one that it reached."""
    failures: list[FailureRecord] = []
    while page := store.failures(record.key, failures[-1].number if failures else 0):
        failures += [msgspec.structs.replace(failure, message="", item=None) for failure in page]
    is_handled: dict[str, bool] = {}
    for failure in reversed(failures):  # A join fails after the branches that it answers for.
        is_handled[failure.address or ""] = (
            is_handled.get(failure.taken_by, False) if failure.taken_by else failure.is_handled
        )
    return is_handled
