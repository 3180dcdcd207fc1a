"""Gives answers to the machine and writes each in the journal, so that the two cannot differ."""

from msgspec import Raw

from fanfold.machine.failures import Fault
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Request
from fanfold.records import Entry, Event, FailureRecord, JournalRow, Message
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt
from fanfold.runner.causes import Causes
from fanfold.runner.replay import give_answer
from fanfold.store.store import Batch, Claim
from fanfold.values import decode, encode

_LONGEST_INPUT = 64 * 1024
_SHOWN_OF_LONG_INPUT = 1000


class RaisedFault(Fault, frozen=True):
    """A fault that still has its exception, which lives for as long as the machine needs the failure."""

    exception: BaseException | None = None


class Recorder:
    def __init__(self, machine: Machine, claim: Claim) -> None:
        self.causes = Causes()
        self.entries: list[JournalRow] = []
        self.is_cleanup = False
        self._failures: list[FailureRecord] = []
        self._used_signals: list[str] = []
        self._machine = machine
        self._claim = claim

    def attempt_ended(self, attempt: Attempt, retry_at: float | None) -> None:
        request, error, machine = attempt.request, attempt.error, self._machine
        is_open = request.id in machine.requests
        number = attempt.info.attempt
        if error is None:
            self._add(
                Event.DONE if is_open else Event.LATE,
                request,
                attempt.started,
                attempt.output,
                attempt.input,
                number,
            )
            if is_open:
                machine.answer(request, decode(attempt.output))
            return
        parts = error.type, error.message, error.details, error.traceback
        event = Event.FAILED if is_open and retry_at is None else Event.RETRYING
        self._add(
            event,
            request,
            attempt.started,
            encode(Fault(*parts)),
            attempt.input,
            number,
            retry_at=retry_at or 0,
        )
        if event is Event.FAILED:
            machine.answer(request, None, RaisedFault(*parts, error.exception))

    def attempt_starting(self, attempt: Attempt) -> None:
        self._add(
            Event.STARTED,
            attempt.request,
            clock.now(),
            encode(attempt.is_alone),
            attempt=attempt.info.attempt,
        )

    def answer(self, request: Request, started: float, news: Message | Fault | None) -> None:
        """Answer a request that no attempt answered: with a signal, a fault, or just the end of its time."""
        if not request.is_open:
            return
        output = b"null"
        if isinstance(news, Message):
            self._used_signals += () if self.is_cleanup else (news.address,)
            output, news = bytes(news.data), None if news.failure is None else Fault("Failed", news.failure)
        event = Event.DONE if news is None else Event.FAILED
        self._add(event, request, started, output if news is None else encode(news), encode(request.argument))
        self._machine.answer(request, decode(output), news)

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
        give_answer(self._machine, request, entry)

    def mark_time(self, now: float, driven_seconds: float) -> None:
        self._add_about_run(Event.CLOCK, now, driven_seconds)

    def mark_stop(self, driven_seconds: float) -> None:
        self._add_about_run(Event.STOPPED, clock.now(), driven_seconds)
        self._gather_failures()
        self.is_cleanup = True

    def _add_about_run(self, event: Event, now: float, driven_seconds: float) -> None:
        if not self.is_cleanup:
            entry = Entry(event, "", self._machine.tick, 0, "", now, now, Raw(encode(driven_seconds)))
            self._claim.last_id += 1
            self.entries.append((self._claim.last_id, "", "", encode(entry).decode()))

    def _add(
        self,
        event: Event,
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
            self.is_cleanup,
            retry_at,
        )
        claim.last_id += 1
        self.entries.append(
            (claim.last_id, frame.meters[request.node.number].path, request.address, encode(entry).decode())
        )

    def take_batch(self) -> Batch:
        self._gather_failures()
        batch = Batch(self._claim, clock.now(), self.entries, self._failures, self._used_signals)
        self.entries, self._failures, self._used_signals = [], [], []
        return batch

    def _gather_failures(self) -> None:
        if changed := self._machine.ledger.changed:
            records = [self.causes.record(changed[number]) for number in sorted(changed)]
            self._failures += () if self.is_cleanup else records
            changed.clear()
