"""Gives answers to the machine and writes each in the journal, so that the two cannot differ."""

import sys

from msgspec import Raw

from fanfold.machine.failures import Fault
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.records import NULL, Entry, Event, FailureRecord, JournalRow, Message
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt, fault_of
from fanfold.runner.causes import Causes
from fanfold.runner.replay import decode_fault, give_answer
from fanfold.store.store import Batch, Claim
from fanfold.values import decode, encode

_LONGEST_INPUT = 64 * 1024
_SHOWN_OF_LONG_INPUT = 1000


class Recorder:
    def __init__(self, machine: Machine, claim: Claim) -> None:
        self.causes = Causes()
        self.entries: list[JournalRow] = []
        self.doubts_failures = False
        """A stop is on its way. Ctrl-C reaches a step's own children too, and their deaths are not its failure."""
        self._is_cleanup = False
        self._last_request_before_stop = sys.maxsize
        self._failures: list[FailureRecord] = []
        self._used_signals: list[Message] = []
        self._item_files: list[tuple[str, str]] = []
        self._machine = machine
        self._claim = claim

    def attempt_ended(self, attempt: Attempt) -> None:
        request, error, machine = attempt.request, attempt.error, self._machine
        is_open = request.id in machine.requests
        number = attempt.info.attempt
        if error is None:
            event = Event.DONE if is_open else Event.LATE
            self._add(event, request, attempt.started, attempt.output, attempt.input, number)
            if is_open:
                machine.answer(request, decode(attempt.output))
        elif is_open and not self.doubts_failures:
            fault, retry_at = fault_of(error), attempt.retry_at
            event = Event.FAILED if retry_at is None else Event.RETRYING
            self._add(event, request, attempt.started, fault.encoded(), attempt.input, number, 0, retry_at or 0)
            if retry_at is None:
                machine.answer(request, None, fault)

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
        if request.kind == Kind.READ and "file" in request.argument and "sha256" in value and not self._is_cleanup:
            self._item_files.append((request.argument["file"], value["sha256"]))
        return self._machine.answer(request, value)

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
            self._used_signals.append(Message(0, request.address, 0, *parts))

    def mark_time(self, now: float, driven_seconds: float) -> None:
        self._add_about_run(Event.CLOCK, now, driven_seconds)

    def mark_stop(self, driven_seconds: float) -> None:
        self._add_about_run(Event.STOPPED, clock.now(), driven_seconds)
        self._gather_failures()
        self._is_cleanup, self.doubts_failures = True, False
        self._last_request_before_stop = self._machine.requests_made

    def _add_about_run(self, event: str, now: float, driven_seconds: float) -> None:
        if not self._is_cleanup:
            entry = Entry(event, "", self._machine.tick, 0, "", now, now, Raw(encode(driven_seconds)))
            self._claim.last_id += 1
            self.entries.append((self._claim.last_id, "", "", encode(entry).decode()))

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
        frame, claim = request.frame, self._claim
        entry = Entry(
            event,
            request.kind,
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
        claim.last_id += 1
        self.entries.append(
            (claim.last_id, frame.meters[request.node.number].path, request.address, encode(entry).decode())
        )

    def take_batch(self) -> Batch:
        self._gather_failures()
        batch = Batch(self._claim, clock.now(), self.entries, self._failures, self._used_signals, self._item_files)
        self.entries, self._failures, self._used_signals, self._item_files = [], [], [], []
        return batch

    def _gather_failures(self) -> None:
        if changed := self._machine.ledger.changed:
            records = [self.causes.record(changed[number]) for number in sorted(changed)]
            self._failures += () if self._is_cleanup else records
            changed.clear()
