"""ActiveRuns one run: gives answers to the machine, commits them, and only then acts on what follows.

Each turn is: answer, advance, commit, dispatch. The machine may run ahead of the disk, as it has no
effects; no request is carried out, and no slot given back, until all that led to it is committed.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

from fanfold.base import limits
from fanfold.base.values import encode
from fanfold.errors import Conflict
from fanfold.files.errors import Unusable
from fanfold.machine.failures import TIMEOUT, Fault
from fanfold.machine.requests import Kind, Request
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.attempts import Attempt, describe_abandoned
from fanfold.runner.deadline import Deadline
from fanfold.runner.earlier_calls import EarlierCalls, find_calls
from fanfold.runner.finishing import listing_of, see_out
from fanfold.runner.job import Job
from fanfold.runner.overflow import DiskOverflow
from fanfold.runner.pauses import Pauses
from fanfold.runner.recorder import Recorder
from fanfold.runner.replay import History, Replay
from fanfold.runner.reuse import Reuse
from fanfold.runner.scheduler import Scheduler
from fanfold.runner.services import Services
from fanfold.runner.snapshot import snapshot
from fanfold.runner.timings import Timings
from fanfold.runner.transfers import Transfers, written_path
from fanfold.store.records import Ending, Entry, Event, Message, Progress, RunError, Status
from fanfold.store.store import Claim, new_lock_number

_TICKS_A_TURN = 2000
_REUSES_A_TURN = 500
_REUSED_BYTES_A_TURN = 8 * limits.MB
_CLEANUP_SECONDS = 30.0
_SNAPSHOT_SECONDS = 0.25
_DEATHS_BEFORE_ALONE = 2


class Driver:
    def __init__(self, job: Job, claim: Claim, gateway: AsyncStore, services: Services) -> None:
        self.job = job
        self.claim = claim
        self._overflow = DiskOverflow(job.setup)
        self.machine = job.machine(self._overflow)
        self.final_progress: Progress | None = None
        self._gateway = gateway
        self._loop = asyncio.get_running_loop()
        self._recorder = Recorder(self.machine, claim)
        self._pauses = Pauses(self._answer)
        self._has_fixed_slots = bool(job.setup.concurrency or job.plan.document.concurrency)
        self._scheduler = Scheduler(self, job, services, self.machine.requests)
        self._transfers = Transfers(job.writer, job.feed, services.threads, self._answer_if_open, self._scheduler.slots)
        self._reuse: Reuse | None = None
        self._earlier: EarlierCalls | None = None
        self._following_earlier: asyncio.Future[None] | None = None
        self._has_handed_calls_over = False

        self._news: deque[Attempt | Callable[[], None]] = deque()
        self._wakeup: asyncio.Future[None] | None = None
        self._handing: asyncio.Future[None] | None = None
        self._after_commit: list[Callable[[], None]] = []
        self._slots_to_release = 0
        self._last_message = 0
        self._deadline: asyncio.TimerHandle | Deadline | None = None
        self._snapshot_alarm: asyncio.TimerHandle | None = None
        self._snapshot_is_due = False
        self._histories: dict[int, History] = {}
        self._suspects_a_crash = False
        self._asked_to_stop: Ending | None = None
        self._stopped_as: Ending | None = None

    # What the engine calls

    async def drive(self) -> Ending:
        """Go on until the run ends or waits, then give the claim up. Raises `StoreError` if a commit fails."""
        try:
            if not self.claim.is_new_run and (ending := await self._catch_up()):
                await self._gateway.leave(self.claim, ending)
                return ending
            self._gateway.listen(self.claim.run, self)
            if (seconds := self.job.plan.document.timeout) is not None:
                error = RunError(TIMEOUT, f"the run did not finish within its timeout of {seconds:g} s")
                self._deadline = Deadline(
                    self._loop.time() + seconds - self._pauses.driven_seconds, partial(self.stop, "failed", error)
                )
            if self._asked_to_stop is not None:
                await asyncio.sleep(0)  # Hear a cancel that was waiting, before any step starts again.
            while (ending := await self._turn()) is None:
                pass
            return ending
        finally:
            self._gateway.stop_listening(self.claim.run, self)
            self._pauses.timers.close()
            for pending in (self._deadline, self._snapshot_alarm, self._handing, self._following_earlier):
                if pending is not None:
                    pending.cancel()
            if self._reuse is not None:
                self._reuse.close()
            try:
                self._scheduler.withdraw_all()
                if not self._has_handed_calls_over:
                    self._see_out(self._late_entries(), None)
                await self._transfers.close()
                await self._scheduler.close()
            finally:
                self._overflow.close()
                await self._gateway.release(self.claim)

    def stop(self, status: Status, error: RunError | None = None) -> None:
        """This may be called from a signal handler."""
        if self._asked_to_stop is None:
            self._asked_to_stop = Ending(status, error=error)
            self._recorder.doubts_failures = True
            self._loop.call_soon_threadsafe(self._hear_stop)

    def _hear_stop(self) -> None:
        if self._handing is not None:
            self._handing.cancel()  # A listener that has stopped listening must not keep the run from stopping.
        self._tell(self._begin_stopping)

    async def read_messages(self) -> None:
        messages = await self._gateway.call(self._gateway.store.messages, [self.claim.run])
        self.receive(messages.get(self.claim.run, []))

    def progress(self) -> Progress:
        running = (attempt.request for attempt in self._scheduler.attempts.values() if attempt.is_running)
        progress = snapshot(
            self.machine,
            running,
            self._recorder.causes.commonest_first(),
            self._recorder.timings,
            self._pauses.driven_seconds,
        )
        progress.finishing = len(self._scheduler.finishing) + self._scheduler.held_by_earlier_calls
        progress.abandoned = dict(self._scheduler.abandoned)
        progress.notes += [describe_abandoned(*abandoned) for abandoned in progress.abandoned.values()]
        return progress

    # News

    def attempt_ended(self, attempt: Attempt, holds_slot: bool) -> None:
        self._slots_to_release += holds_slot
        self._tell(attempt)

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        self._slots_to_release += 1
        self._tell(partial(self._recorder.attempt_succeeded_late, attempt))

    def attempt_let_go(self) -> None:
        if self.claim.is_held:
            self._snapshot_later()
        self._tell(lambda: None)

    def attempt_starting(self, attempt: Attempt, is_alone: bool, start: Callable[[], None]) -> None:
        self._after_commit.append(start)
        self._tell(partial(self._recorder.attempt_starting, attempt, is_alone))

    def _answer(self, request: Request, started: float, news: Message | Fault | bytes) -> None:
        self._tell(partial(self._recorder.answer, request, started, news))

    def _answer_if_open(self, request: Request, started: float, answer: Callable[[], Fault | bytes]) -> None:
        self._tell(lambda: self._recorder.answer(request, started, answer()) if request.is_open else None)

    def doubt_claim(self) -> None:
        self._snapshot_later()  # Any commit finds out.

    def receive(self, messages: list[Message]) -> None:
        for message in messages:
            if message.number > self._last_message:
                self._last_message = message.number
                self._pauses.signal(message) if message.address else self.stop("cancelled")

    def _tell(self, news: Attempt | Callable[[], None]) -> None:
        self._news.append(news)
        if self._wakeup is not None:
            if not self._wakeup.done():
                self._wakeup.set_result(None)
            self._wakeup = None

    # Turns

    async def _turn(self) -> Ending | None:
        machine, recorder = self.machine, self._recorder
        requests, is_idle = self._advance()
        slots, self._slots_to_release = self._slots_to_release, 0
        after_commit, self._after_commit = self._after_commit, []
        for request in machine.withdrawn:
            self._scheduler.withdraw(request)
            self._pauses.withdraw(request)
            self._transfers.withdraw(request)
        machine.withdrawn.clear()

        now, driven = clock.now(), self._pauses.driven_seconds
        if machine.ledger.changed or {request.kind for request in requests} - {Kind.STEP}:
            recorder.mark_time(now, driven)
        # A cancelled task is waited for, since it may yet succeed and since it has its clean-up to do.
        ending = self._ending() if is_idle and not self._scheduler.unwinding else None
        if recorder.entries or ending or self._snapshot_is_due:
            if await self._commit(ending):
                await self._hand_over()
                return ending
        elif not is_idle:
            await asyncio.sleep(0)

        if machine.ended_items:
            await self._hand_over()
        self._scheduler.release(slots)
        for action in after_commit:
            action()
        self._dispatch(requests, now, driven)
        if requests or not is_idle:
            self._snapshot_later()
        if is_idle and not self._news and (self._scheduler.unwinding or not self._is_waiting()):
            self._wakeup = self._loop.create_future()
            await self._wakeup
        return None

    def _advance(self) -> tuple[list[Request], bool]:
        """Return the requests to carry out, and whether the machine has nothing left to do."""
        machine, news, reuse = self.machine, self._news, self._reuse
        until = machine.tick + _TICKS_A_TURN
        while news:
            latest = news.popleft()
            self._recorder.attempt_ended(latest) if isinstance(latest, Attempt) else latest()
            machine.advance(until)
        is_idle = machine.advance(until)
        if reuse is None or self._stopped_as is not None:
            requests, machine.issued = machine.issued, []
            return requests, is_idle
        room = _REUSED_BYTES_A_TURN
        for _ in range(_REUSES_A_TURN):
            reuse.offer(machine.issued)
            machine.issued.clear()
            if (answer := reuse.next_answer()) is None:
                return reuse.take_unanswerable(), is_idle
            if not self._reuse_result(*answer):
                reuse.refuse(answer[0])
            room -= len(answer[1].output) + len(answer[1].input)
            if not (is_idle := machine.advance(machine.tick + _TICKS_A_TURN)) or room < 0:
                break
        return [], False

    def _reuse_result(self, request: Request, entry: Entry) -> bool:
        """Return False if the step has to run after all, because this try has put another file in its file's place."""
        if entry.event == Event.DONE and (path := written_path(request)) is not None:
            writer = self.job.writer
            try:
                writer.check(writer.folder / path, request.address)
            except Unusable:
                return False
            writer.remember(writer.folder / path, request.address)
        self._recorder.reuse(request, entry)
        return True

    def _ending(self) -> Ending | None:
        machine = self.machine
        if self._stopped_as is not None:
            return None if machine.requests else self._stopped_as
        if machine.outcome is None:
            return Ending("waiting") if self._is_waiting() else None
        if (failure := machine.outcome.failure) is None:
            return Ending("succeeded", encode(machine.outcome.output))
        fault = failure.fault
        return Ending(
            "failed",
            error=RunError(fault.type, fault.message, failure.address, failure.item, fault.traceback),
        )

    def _is_waiting(self) -> bool:
        is_all_waits = 0 < len(self._pauses.waits) == len(self.machine.requests)
        return is_all_waits and not self._pauses.timers and self._asked_to_stop is None

    async def _commit(self, ending: Ending | None) -> bool:
        if ending or self._snapshot_is_due:
            self._recorder.list_items(self._pauses.driven_seconds)
        batch = self._recorder.take_batch()
        batch.ending, batch.last_message = ending, self._last_message
        if ending or self._snapshot_is_due:
            batch.progress = self.progress()
            self.final_progress = batch.progress if ending else None
        self._snapshot_is_due = False
        if late := self._late_entries() if ending else []:
            batch.finishing = [listing_of(entry, self.claim) for _, entry in late]
            batch.finishing_lock = new_lock_number()
        if self.job.writer.unsynced_folders:
            await self._transfers.sync_folders()
        if await self._gateway.commit(batch):
            self._see_out(late, batch.finishing_lock)
            return True
        if ending is not None:
            await self.read_messages()
        # While a timeout may be running, keep recording the time driven, so that a crash does not wind it back.
        if batch.entries or self._deadline or self._pauses.timers:
            self._snapshot_later()
        return False

    def _late_entries(self) -> list[tuple[Attempt, Entry]]:
        return [(attempt, self._recorder.late_entry(attempt)) for attempt in self._scheduler.finishing]

    def _see_out(self, late: list[tuple[Attempt, Entry]], lock: int | None) -> None:
        self._has_handed_calls_over = True
        if late:
            see_out(self._gateway.store, self.claim, late, lock)

    async def _hand_over(self) -> None:
        """Pass on the items that have ended."""
        if self.job.on_items is not None and (items := self.machine.ended_items):
            self.machine.ended_items = []
            if self._asked_to_stop is None:
                self._handing = asyncio.ensure_future(self.job.on_items(items))
                await asyncio.wait([self._handing])
                if not self._handing.cancelled():
                    self._handing.result()

    def _snapshot_later(self) -> None:
        if self._snapshot_alarm is None:
            self._snapshot_alarm = self._loop.call_later(_SNAPSHOT_SECONDS, self._tell, self._ask_for_snapshot)

    def _ask_for_snapshot(self) -> None:
        self._snapshot_alarm, self._snapshot_is_due = None, True

    def _dispatch(self, requests: list[Request], now: float, driven: float) -> None:
        scheduler, is_fresh = self._scheduler, not (self._histories or self._suspects_a_crash or self._earlier)
        for request in requests:
            if request.kind == Kind.STEP and is_fresh:
                scheduler.submit(request)
            elif request.is_open:
                self._carry_out(request, self._histories.pop(request.id, History()), now, driven)
        self._suspects_a_crash = self._suspects_a_crash and not scheduler.watched
        if self.machine.widest_split > scheduler.slots and not self._has_fixed_slots:
            scheduler.slots = self.machine.widest_split
        scheduler.fill_slots()

    def _carry_out(self, request: Request, history: History, now: float, driven: float) -> None:
        if request.kind in (Kind.READ, Kind.WRITE):
            self._transfers.start(request)
        elif request.handler is None and request.node in self.job.performers:
            self._resume_step(request, history)
        else:
            self._pauses.start(request, *(history.since or (now, driven)), now, driven)

    # Resuming and stopping

    async def _catch_up(self) -> Ending | None:
        """Replay the journal. Return an ending if the run is stopped before that is done."""
        gateway, claim = self._gateway, self.claim
        replay = Replay(self.machine, self.job.run_id, self.job.writer)
        # Before the journal is read, so that the result of a call that returns meanwhile is not missed by both.
        earlier_calls = await gateway.call(find_calls, gateway.store, claim.run)
        try:
            async for _ in replay.follow(gateway, claim.try_key):
                if self._asked_to_stop is not None:
                    return self._asked_to_stop
                self._recorder.take_batch()  # Its failures are in the store already, and need only be counted.
                await self._hand_over()
        except Conflict:
            await gateway.leave(claim, Ending(claim.found))
            raise
        recorded = await gateway.call(gateway.store.progress, claim.try_key)
        self._reuse = await gateway.call(Reuse.for_run, gateway.store, claim.run)
        self._pauses.driven_seconds = max(replay.driven_seconds, recorded.driven_seconds)
        self._recorder.timings = Timings(recorded)
        self._scheduler.abandoned = dict(recorded.abandoned)
        self._histories = dict(replay.histories)
        if earlier_calls:
            self._earlier = EarlierCalls(gateway, claim, earlier_calls)
            self._scheduler.held_by_earlier_calls = len(earlier_calls)
            following = self._earlier.follow(self.job.run_id, self._earlier_calls_ended)
            self._following_earlier = asyncio.ensure_future(following)
        self._suspects_a_crash = claim.found == "running"
        self.machine.issued[:] = self.machine.requests.values()
        await self.read_messages()
        return None

    def _earlier_calls_ended(self) -> None:
        assert self._earlier is not None
        self._scheduler.held_by_earlier_calls = len(self._earlier.calls)
        self._scheduler.fill_slots()
        self._snapshot_later()

    def _resume_step(self, request: Request, history: History) -> None:
        success = history.success
        if success is None and self._earlier is not None:
            if self._earlier.hold(request, partial(self._resume_step, request, history)):
                return None
            success = self._earlier.take_result(request, self.job.setup.rerun)
        if success is not None:
            return self._tell(partial(self._reuse_late_success, request, success))
        if history.was_alone:
            message = "the process died each time this step ran, even when no other step was running"
            return self._answer(request, clock.now(), Fault("Crashed", message))
        if self._suspects_a_crash:
            self._scheduler.watched[request.id] = history.starts >= _DEATHS_BEFORE_ALONE
        return self._scheduler.submit(request, history.attempts + 1, history.retry_at - clock.now())

    def _reuse_late_success(self, request: Request, success: Entry) -> None:
        if request.is_open and not self._reuse_result(request, success):
            self._scheduler.submit(request)

    def _begin_stopping(self) -> None:
        if self.machine.outcome is None:
            self._stopped_as = self._asked_to_stop
            self._recorder.mark_stop(self._pauses.driven_seconds)
            self._scheduler.key_salt += " on_partial"
            self.machine.stop()
            if self._deadline is not None:
                self._deadline.cancel()
            self._deadline = self._loop.call_later(_CLEANUP_SECONDS, self._tell, self.machine.abandon)
