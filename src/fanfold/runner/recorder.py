"""Gives answers to the machine and writes each in the journal, so that the two cannot differ."""

import logging
import os
import sys

from msgspec import Raw

from fanfold.base.values import Json, decode, encode
from fanfold.machine.failures import Fault
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt, fault_of
from fanfold.runner.causes import Causes
from fanfold.runner.replay import decode_fault, give_answer
from fanfold.runner.timings import Timings
from fanfold.store.queries import OUTSIDE_ITEMS
from fanfold.store.records import NULL, Entry, Event, ItemFile, Message
from fanfold.store.store import Batch, Claim

_logger = logging.getLogger("fanfold")

_LONGEST_INPUT = 64 * 1024
_SHOWN_OF_LONG_INPUT = 1000


class Recorder:
    def __init__(self, machine: Machine, claim: Claim) -> None:
        self.causes = Causes()
        self.timings = Timings()
        self._batch = Batch(claim, 0, [])
        self.entries = self._batch.entries
        self.doubts_failures = False
        """A stop is on its way. Ctrl-C reaches a step's own children too, and their deaths are not its failure."""
        self._is_cleanup = False
        self._last_request_before_stop = sys.maxsize
        self._orders: list[tuple[int, ...]] = []
        self._machine = machine
        self._claim = claim

    def attempt_ended(self, attempt: Attempt) -> None:
        request, error, machine = attempt.request, attempt.error, self._machine
        is_open = request.id in machine.requests
        number = attempt.info.attempt
        if error is None:
            assert attempt.output is not None
            event = Event.DONE if is_open else Event.LATE
            self._add(event, request, attempt.started, attempt.output, attempt.input, number)
            if is_open:
                machine.answer(request, decode(attempt.output))
        elif is_open and not self.doubts_failures:
            fault, retry_at = fault_of(error), attempt.retry_at
            event = Event.FAILED if retry_at is None else Event.RETRYING
            self._add(event, request, attempt.started, fault.encoded(), attempt.input, number, 0, retry_at or 0)
            _logger.info(
                "%s of run %s failed in attempt %d: %s: %s",
                request.address,
                machine.run_id,
                number,
                fault.type,
                fault.message,
            )
            if retry_at is None:
                machine.answer(request, None, fault)

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        assert attempt.output is not None
        self._add(Event.LATE, attempt.request, attempt.started, attempt.output, attempt.input, attempt.info.attempt)

    def late_entry(self, attempt: Attempt) -> Entry:
        """Return, without adding it to the journal, the entry for an attempt that may yet succeed."""
        self._add(Event.LATE, attempt.request, attempt.started, b"null", attempt.input, attempt.info.attempt)
        return self.entries.pop()

    def attempt_starting(self, attempt: Attempt, is_alone: bool) -> None:
        self._add(Event.STARTED, attempt.request, clock.now(), encode(is_alone), attempt=attempt.info.attempt)

    def answer(self, request: Request, started: float, news: Message | Fault | bytes) -> None:
        """Answer a request that is not a step's: with a signal, a fault, or a value."""
        if not request.is_open:
            return None
        if isinstance(news, Message):
            news = bytes(news.data) if news.failure is None else Fault("Failed", news.failure)
        if request.kind == Kind.WAIT:
            self._close_wait(request, news)
        if isinstance(news, Fault):
            self._add(Event.FAILED, request, started, news.encoded(), encode(request.argument))
            return self._machine.answer(request, None, news)
        self._add(Event.DONE, request, started, news, encode(request.argument))
        value = decode(news)
        if request.kind == Kind.WRITE:
            self._batch.written_files.append((os.path.normpath(request.argument), value["sha256"]))
        elif request.kind == Kind.READ and "file" in request.argument and not self._is_cleanup:
            self._note_item_file(request.argument, value)
        return self._machine.answer(request, value)

    def _note_item_file(self, argument: Json, chunk: Json) -> None:
        if argument["cursor"] is None or chunk["cursor"] is None:
            sha256 = (argument["cursor"] or chunk)["sha256"]
            self._batch.item_files.append(ItemFile(os.path.normpath(argument["file"]), sha256, chunk["cursor"] is None))

    def reuse(self, request: Request, entry: Entry) -> None:
        self._add(
            entry.event,
            request,
            clock.now(),
            bytes(entry.output),
            bytes(entry.input),
            entry.attempt,
            entry.origin,
        )
        if request.kind == Kind.WAIT:
            self._close_wait(
                request, decode_fault(entry.output) if entry.event == Event.FAILED else bytes(entry.output)
            )
        give_answer(self._machine, request, entry)

    def _close_wait(self, request: Request, answer: Fault | bytes) -> None:
        if not self._is_cleanup:
            parts = (NULL, answer.message) if isinstance(answer, Fault) else (Raw(answer), None)
            self._batch.used_signals.append(Message(0, request.address, 0, *parts))

    def mark_time(self, now: float, driven_seconds: float) -> None:
        self._add_about_run(Event.CLOCK, now, driven_seconds)

    def list_items(self, driven_seconds: float) -> None:
        """Have the items that have ended written down. Not every commit need do so, as a replay makes up for it."""
        rolls = self._machine.take_rolls()
        if rolls and not self._is_cleanup:
            self._add_about_run(Event.LISTED, clock.now(), driven_seconds)
            for roll in rolls:
                for status, numbers in (("done", roll.done), ("failed", roll.failed), ("skipped", roll.skipped)):
                    if numbers:
                        labels = list(map(roll.labels.get, numbers)) if numbers[0] in roll.labels else []
                        self._batch.rolls.setdefault((roll.node, status), []).append((roll.stem, numbers, labels))

    def mark_stop(self, driven_seconds: float) -> None:
        self.list_items(driven_seconds)
        self._add_about_run(Event.STOPPED, clock.now(), driven_seconds)
        self._gather_failures()
        self._is_cleanup, self.doubts_failures = True, False
        self._last_request_before_stop = self._machine.requests_made

    def _add_about_run(self, event: str, now: float, driven_seconds: float) -> None:
        if not self._is_cleanup:
            self.entries.append(
                Entry(event, "", "", "", self._machine.tick, 0, "", now, now, Raw(encode(driven_seconds)))
            )

    def _add(
        self,
        event: str,
        request: Request,
        started: float,
        output: bytes,
        input: bytes = b"null",
        attempt: int = 1,
        origin: int = 0,
        retry_at: float = 0,
    ) -> None:
        if len(input) > _LONGEST_INPUT:
            # An input is kept only to be looked at, and one large value may be given to every item.
            start = input[:_SHOWN_OF_LONG_INPUT].decode(errors="ignore")
            input = encode(f"{start}... ({len(input):,} bytes, not kept)")
        frame = request.frame
        entry = Entry(
            event,
            request.kind,
            frame.meters[request.node.number].path,
            request.address,
            self._machine.tick,
            request.id,
            request.fingerprint,
            started,
            clock.now(),
            Raw(output),
            Raw(input),
            attempt,
            frame.label,
            origin,
            request.id > self._last_request_before_stop,
            retry_at,
        )
        self.entries.append(entry)
        if request.kind != Kind.READ:  # Chunks are large, and nobody looks one up by its item.
            self._orders.append(frame.order)

    def take_batch(self) -> Batch:
        self._gather_failures()
        batch, self._batch = self._batch, Batch(self._claim, 0, [])
        batch.time, self.entries = clock.now(), self._batch.entries
        if self._orders:
            lowest, highest = min(self._orders), max(self._orders)
            batch.indexes = lowest[0] if lowest else OUTSIDE_ITEMS, highest[0] if highest else OUTSIDE_ITEMS
            self._orders.clear()
        if batch.entries:
            self.timings.add(batch.entries)
        return batch

    def _gather_failures(self) -> None:
        if changed := self._machine.ledger.changed:
            records = [self.causes.record(changed[number]) for number in sorted(changed)]
            self._batch.failures += () if self._is_cleanup else records
            changed.clear()
