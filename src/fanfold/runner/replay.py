"""Rebuilds a machine from its journal, checking at each entry that it asks what it asked before."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec

from fanfold.errors import Conflict
from fanfold.machine.failures import Fault
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.records import Entry, Event
from fanfold.runner.gateway import Gateway
from fanfold.runner.job import Job
from fanfold.store.queries import StoredEntry
from fanfold.values import decode

decode_fault = msgspec.json.Decoder(Fault).decode

_TICKS_AT_ONCE = 2000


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
    histories: dict[int, History] = field(default_factory=lambda: defaultdict(History))
    driven_seconds: float = 0

    def apply(self, entries: list[StoredEntry]) -> None:
        machine, histories = self.machine, self.histories
        for _, _, address, entry in entries:
            if entry.is_cleanup:
                continue
            if entry.event == Event.LATE:
                if entry.request in machine.requests:
                    histories[entry.request].success = msgspec.structs.replace(entry, event=Event.DONE)
                continue
            if machine.tick != entry.tick:
                machine.advance(entry.tick)
                if machine.tick != entry.tick:
                    raise self.mismatch()
            if not entry.request:
                self._mark_time(entry)
                continue
            request = machine.requests.get(entry.request)
            if entry.event == Event.DONE or entry.event == Event.FAILED:
                if request is None or request.fingerprint != entry.fingerprint or request.address != address:
                    raise self.mismatch()
                if histories:
                    histories.pop(request.id, None)
                give_answer(machine, request, entry)
            elif request is not None:
                self._note_attempt(histories[request.id], entry)
        for request in machine.withdrawn:
            histories.pop(request.id, None)
        machine.withdrawn.clear()
        machine.issued[:] = [request for request in machine.issued if request.id in machine.requests]

    def _mark_time(self, clock_entry: Entry) -> None:
        self.driven_seconds = decode(clock_entry.output)
        for request in self.machine.issued:
            if request.kind != Kind.STEP and request.is_open:
                self.histories[request.id].since = clock_entry.started, self.driven_seconds
        self.machine.issued.clear()
        for history in self.histories.values() if clock_entry.event == Event.STOPPED else ():
            history.starts, history.was_alone = 0, False

    @staticmethod
    def _note_attempt(history: History, entry: Entry) -> None:
        if entry.event == Event.RETRYING:
            history.attempts, history.retry_at = entry.attempt, entry.retry_at
            history.starts, history.was_alone = 0, False
        else:
            history.starts, history.was_alone = history.starts + 1, decode(entry.output)

    def mismatch(self) -> Conflict:
        return Conflict(
            f"run {self.run_id} cannot be resumed: its record does not match what this version of fanfold would do; "
            f"`fanfold retry {self.run_id}` goes through it again and reuses the recorded steps"
        )


def give_answer(machine: Machine, request: Request, entry: Entry) -> None:
    if entry.event == Event.FAILED:
        machine.answer(request, None, decode_fault(entry.output))
    else:
        machine.answer(request, decode(entry.output))


async def read_journal(gateway: Gateway, try_key: int) -> AsyncIterator[list[StoredEntry]]:
    after = 0
    while entries := await gateway.call(gateway.store.entries, try_key, after):
        after = entries[-1][0]
        yield entries


async def replay_items(job: Job, gateway: Gateway, try_key: int) -> None:
    """Give the items of a run that is over to the job's listener."""
    assert job.on_items is not None
    machine = job.machine()
    replay, pages, is_done = Replay(machine, job.run_id), read_journal(gateway, try_key), False
    while not is_done:
        if entries := await anext(pages, None):
            replay.apply(entries)
        else:
            is_done = machine.advance(machine.tick + _TICKS_AT_ONCE)
        machine.forget_reports()
        items, machine.ended_items = machine.ended_items, []
        await job.on_items(items or [])
