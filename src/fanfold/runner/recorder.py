"""Turns what happens in a run into the batches that are committed.

Every answer that the machine gets in a live run comes from here, together with its entry in the journal, so that the
two cannot differ.
"""

import logging

from msgspec import Raw
from msgspec.structs import asdict

from fanfold.base.exact import Encoded, encode_exactly, has_pickles
from fanfold.base.text import start_of_bytes
from fanfold.base.values import Json, encode
from fanfold.errors import StepError
from fanfold.machine.effects import Kind, OpenedItems, Request
from fanfold.machine.failures import FailureRecord
from fanfold.machine.replacing import read_by_undo
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt
from fanfold.runner.causes import Causes
from fanfold.runner.driver import Answer
from fanfold.runner.item_lists import ItemLists
from fanfold.runner.shelf import unshelved
from fanfold.runner.timings import Timings
from fanfold.steps.secrets import without_url_passwords
from fanfold.store.queries import OUTSIDE_ITEMS
from fanfold.store.records import AT_ONCE, AT_REST, FROM_CACHE, NULL, Abort, Entry, Event, ItemFile, Message
from fanfold.store.store import Batch, Claim

_logger = logging.getLogger("fanfold")

_LONGEST_INPUT = 64 * 1024
_SHOWN_OF_LONG_INPUT = 1000
_LATEST_FAILURES = 1000


class Recorder:
    def __init__(self, claim: Claim, run_id: str) -> None:
        self.causes = Causes()
        self.timings = Timings()
        self.item_lists = ItemLists()
        self.batch = Batch(claim, 0, [])
        self.position = AT_REST
        """Where the machine stands. Set this before anything is recorded."""
        self.doubts_failures = False
        """A stop is on its way. Ctrl-C reaches a step's own children too, and their deaths are not its failure."""
        self.is_stopped = False
        """What the machine does from here on is not replayed, so only its steps are recorded."""
        self.stored_failures = 0
        """How many of those that a replay will give again are in the store already."""
        self._opened_items: dict[str, OpenedItems] = {}
        self._indexes: list[int] = []
        """Of the outermost items that the batch is about."""
        self._run_id = run_id

    # Attempts

    def attempt_ended(self, attempt: Attempt) -> Answer | None:
        request, error = attempt.request, attempt.error
        if error is None:
            assert attempt.output is not None
            if not request.is_open:
                self.attempt_succeeded_late(attempt)
                return None
            return request, self._add_attempt(Event.DONE, attempt, attempt.output), None
        attempt.error = None  # Its traceback leads back to the attempt, and would keep the argument from being freed.
        if not request.is_open or self.doubts_failures:
            return None
        event = Event.FAILED if attempt.retry_at is None else Event.RETRYING
        entry = self._add_attempt(event, attempt, _encode_failure(error))
        entry.retry_at = attempt.retry_at or 0
        message = "%s of run %s failed in attempt %d: %s: %s"
        _logger.info(message, request.address, self._run_id, entry.attempt, error.type, error.message)
        return (request, entry, error) if event == Event.FAILED else None

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        self._add_attempt(Event.LATE, attempt, attempt.output or (b"null", NULL)).position = AT_ONCE

    def _add_attempt(self, event: str, attempt: Attempt, output: Encoded) -> Entry:
        info = attempt.info
        entry = self._add(event, attempt.request, attempt.started, output, attempt.input, info.attempt)
        if info.log is not None:
            entry = self.batch.entries[-1] = entry.with_log(info.log.text())
        return entry

    def late_entry(self, attempt: Attempt) -> Entry:
        """Return, without adding it to the journal, the entry for an attempt that may yet succeed."""
        self.attempt_succeeded_late(attempt)
        return self.batch.entries.pop()

    def attempt_starting(self, attempt: Attempt, is_alone: bool) -> None:
        self._add(Event.STARTED, attempt.request, clock.now(), (encode(is_alone), NULL), b"null", attempt.info.attempt)

    def attempt_begun(self, attempt: Attempt) -> None:
        reads = read_by_undo(attempt.request) if attempt.request.kind == Kind.STEP else None
        self._add(Event.BEGUN, attempt.request, clock.now(), encode_exactly(reads), b"null", attempt.info.attempt)

    def replace_earlier_call(self, request: Request, earlier: Json) -> Answer:
        return request, self._add(Event.REPLACED, request, clock.now(), encode_exactly(earlier), b"null"), None

    def notice_due(self, request: Request) -> None:
        self._add(Event.DUE, request, clock.now(), (encode(request.argument), NULL), b"null")

    # Other answers

    def cache_hit(self, request: Request, output: Encoded) -> Answer | None:
        if not request.is_open:
            return None
        return request, self._add(Event.DONE, request, clock.now(), output, _shown_input(request), FROM_CACHE), None

    def answer(self, request: Request, started: float, news: Encoded | StepError) -> Answer:
        """Record the answer to an open request that is no step's."""
        if request.kind == Kind.WAIT:
            self._close_wait(request, news)
        if isinstance(news, StepError):
            return (
                request,
                self._add(Event.FAILED, request, started, _encode_failure(news), _shown_input(request)),
                news,
            )
        entry = self._add(Event.DONE, request, started, news, encode(request.argument))
        if request.kind == Kind.READ and not self.is_stopped and (file := ItemFile.of_chunk(news[0])):
            self.batch.item_files.append(file)
        return request, entry, None

    def reuse(self, request: Request, earlier: Entry) -> None:
        output = bytes(earlier.output), earlier.pickles.copy() if has_pickles(earlier.pickles) else NULL
        entry = self._add(earlier.event, request, clock.now(), output, bytes(earlier.input), earlier.attempt)
        entry.origin, entry.is_format_1, entry.is_final = earlier.origin, earlier.is_format_1, earlier.is_final
        self.batch.entries[-1] = entry.with_log(earlier.log)
        if request.kind == Kind.WAIT:
            self._close_wait(request, earlier.error() or output)

    def asked(self, request: Request, asking: str) -> None:
        self._add(Event.ASKED, request, clock.now(), (encode(asking), NULL), b"null")

    def _close_wait(self, request: Request, answer: Encoded | StepError) -> None:
        if not self.is_stopped:
            parts = (NULL, answer.message) if isinstance(answer, StepError) else (Raw(answer[0]), None)
            self.batch.used_signals.append(Message(0, request.address, 0, *parts))

    def _add(
        self, event: str, request: Request, started: float, output: Encoded, input: bytes, attempt: int = 1
    ) -> Entry:
        if len(input) > _LONGEST_INPUT:
            # An input is kept only to be looked at, and one large value may be given to every item.
            input = encode(f"{start_of_bytes(input, _SHOWN_OF_LONG_INPUT)} ({len(input):,} bytes, not kept)")
        entry = Entry(
            event, request.kind, request.node_path, request.address, request.fingerprint, started, clock.now(),
            Raw(output[0]), Raw(input), attempt, request.label, self.position, request.is_cleanup, 0, 0, output[1],
        )  # fmt: skip
        if request.place is not request.address and request.place != request.address:
            entry.place = request.place
        self.batch.entries.append(entry)
        if request.kind != Kind.READ:  # Chunks are large, and nobody looks one up by its item.
            self._indexes.append(request.order[0] if request.order else OUTSIDE_ITEMS)
        return entry

    # The run as a whole

    def drop_stored_failures(self) -> None:
        """The latest are written again, as more may have become of them since the last commit."""
        older, latest = self.batch.failures[:-_LATEST_FAILURES], self.batch.failures[-_LATEST_FAILURES:]
        self.batch.failures = [failure for failure in older if failure.number > self.stored_failures] + latest

    def note_opened_items(self, opened: dict[str, OpenedItems]) -> None:
        """They are gathered over a turn, since the machine opens one at a time."""
        for address, items in opened.items():
            if (earlier := self._opened_items.setdefault(address, items)) is not items:
                earlier.extend(items)

    def add_opened_items(self) -> None:
        opened, self._opened_items = self._opened_items, {}
        for address, items in () if self.is_stopped else opened.items():
            (form, pickles), now = encode_exactly(asdict(items)), clock.now()
            entry = Entry(
                Event.OPENED, "", "", address, "", now, now, Raw(form), position=self.position, pickles=pickles
            )
            self.batch.entries.append(entry)

    def add_ended_listing(self, place: str) -> None:
        if not self.is_stopped:
            now = clock.now()
            self.batch.entries.append(Entry(Event.LISTED, "", "", "", "", now, now, position=AT_ONCE, place=place))

    def add_failures(self, failures: list[FailureRecord]) -> None:
        records = list(map(self.causes.count, failures))
        if not self.is_stopped:
            self.batch.failures += records

    def mark_time(self, event: str, now: float, driven_seconds: float) -> None:
        if not self.is_stopped:
            seconds = Raw(encode(driven_seconds))
            self.batch.entries.append(Entry(event, "", "", "", "", now, now, seconds, position=self.position))

    def list_items(self) -> None:
        """Have the next commit write down the items that have ended."""
        if not self.is_stopped:
            self.item_lists.move_to(self.batch.items)

    def mark_stop(self, driven_seconds: float) -> None:
        self.list_items()
        self.mark_time(Event.STOPPED, clock.now(), driven_seconds)
        self.is_stopped, self.doubts_failures = True, False

    def mark_abort(self, abort: Abort) -> None:
        now = clock.now()
        self.batch.entries.append(
            Entry(Event.ABORTED, "", "", "", "", now, now, Raw(encode(abort)), position=self.position)
        )
        self.list_items()
        self.is_stopped = True

    def take_batch(self) -> Batch:
        batch, self.batch = self.batch, Batch(self.batch.claim, 0, [])
        batch.time = clock.now()
        if self._indexes:
            batch.indexes, self._indexes = (min(self._indexes), max(self._indexes)), []
        if batch.entries:
            self.timings.add(batch.entries)
        return batch


def _shown_input(request: Request) -> bytes:
    return without_url_passwords(encode(unshelved(request)[0]))


def _encode_failure(error: StepError) -> Encoded:
    return encode(FailureRecord.of(error)), NULL
