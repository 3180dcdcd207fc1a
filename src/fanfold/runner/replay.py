"""Rebuilds a machine from its journal, checking at each entry that it asks what it asked before."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import msgspec

from fanfold.base.values import decode
from fanfold.errors import Conflict
from fanfold.files.writer import Writer
from fanfold.machine.failures import Fault
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.job import Job
from fanfold.runner.overflow import DiskOverflow
from fanfold.runner.transfers import written_path
from fanfold.store.records import Entry, Event

decode_fault = msgspec.json.Decoder(Fault).decode

TICKS_AT_ONCE = 2000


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
    """It finished after the run was stopped."""


@dataclass(slots=True)
class Replay:
    machine: Machine
    run_id: str
    writer: Writer | None = None
    """It is told of the files that the run has written."""
    histories: dict[int, History] = field(default_factory=lambda: defaultdict(History))
    driven_seconds: float = 0

    async def follow(self, gateway: AsyncStore, try_key: int) -> AsyncIterator[None]:
        """Replay a try, yielding now and then so that the caller can take what has piled up."""
        pages = gateway.store.journal_pages(try_key)
        while rows := await gateway.call(next, pages, None):
            for _ in self._apply(chain.from_iterable(entries for _, entries in rows)):
                self._tidy()
                await asyncio.sleep(0)
                yield

    def _apply(self, entries: Iterable[Entry]) -> Iterator[None]:
        machine, histories = self.machine, self.histories
        for entry in entries:
            event = entry.event
            if entry.is_cleanup:
                continue
            if event == Event.LATE:
                if entry.request in machine.requests:
                    histories[entry.request].success = msgspec.structs.replace(entry, event=Event.DONE)
                continue
            while entry.tick - machine.tick > TICKS_AT_ONCE and not machine.advance(machine.tick + TICKS_AT_ONCE):
                yield
            machine.advance(entry.tick)
            if machine.tick != entry.tick:
                raise self._mismatch()
            request = machine.requests.get(entry.request)
            if event == Event.DONE or event == Event.FAILED:
                if request is None or request.fingerprint != entry.fingerprint or request.address != entry.address:
                    raise self._mismatch()
                if histories:
                    histories.pop(request.id, None)
                if self.writer is not None and event == Event.DONE and (path := written_path(request)) is not None:
                    self.writer.remember(self.writer.folder / path, request.address)
                give_answer(machine, request, entry)
            elif request is not None:
                self._note_attempt(histories[request.id], entry)
            elif not entry.request:
                self._mark_time(entry)
        yield

    def _tidy(self) -> None:
        machine = self.machine
        for request in machine.withdrawn:
            self.histories.pop(request.id, None)
        machine.withdrawn.clear()
        machine.issued[:] = [request for request in machine.issued if request.kind != Kind.STEP and request.is_open]

    def _mark_time(self, clock_entry: Entry) -> None:
        self.driven_seconds = decode(clock_entry.output)
        for request in self.machine.issued:
            if request.kind != Kind.STEP and request.is_open:
                self.histories[request.id].since = clock_entry.started, self.driven_seconds
        self.machine.issued.clear()
        if clock_entry.event == Event.LISTED:
            self.machine.take_rolls()
        for history in self.histories.values() if clock_entry.event == Event.STOPPED else ():
            history.starts, history.was_alone = 0, False

    @staticmethod
    def _note_attempt(history: History, entry: Entry) -> None:
        if entry.event == Event.RETRYING:
            history.attempts, history.retry_at = entry.attempt, entry.retry_at
            history.starts, history.was_alone = 0, False
        else:
            history.starts, history.was_alone = history.starts + 1, decode(entry.output)

    def _mismatch(self) -> Conflict:
        return Conflict(
            f"run {self.run_id} cannot be resumed: its record does not match what this version of fanfold would do; "
            f"`fanfold retry {self.run_id}` goes through it again and reuses the recorded steps"
        )


def give_answer(machine: Machine, request: Request, entry: Entry) -> None:
    if entry.event == Event.FAILED:
        machine.answer(request, None, decode_fault(entry.output))
    else:
        machine.answer(request, decode(entry.output))


async def replay_items(job: Job, gateway: AsyncStore, try_key: int) -> None:
    """Give the items of a run that is over to the job's listener."""

    async def hand_over() -> None:
        assert job.on_items is not None
        machine.forget_reports()
        items, machine.ended_items = machine.ended_items, []
        await job.on_items(items or [])

    with contextlib.closing(DiskOverflow(job.setup, keeps_rows=False)) as overflow:
        machine = job.machine(overflow)
        async for _ in Replay(machine, job.run_id).follow(gateway, try_key):
            await hand_over()
        while not machine.advance(machine.tick + TICKS_AT_ONCE):
            await hand_over()
        await hand_over()
