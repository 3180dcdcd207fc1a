"""The world of a run that really happens: it commits each turn's answers, and only then acts on what follows.

- The machine may run ahead of the disk, since it does nothing by itself. No request is carried out, no slot is given
  back and no item is streamed until all that led to it is committed. So nothing acts on what a crash could lose.
- Whatever steps, timers and files have to say waits in `news` until the driver asks for it.

`dispatch.py` carries requests out, and `endings.py` says when the run is over.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from fanfold.base.exact import Encoded
from fanfold.base.values import Json
from fanfold.errors import Conflict, StepError, StoreError
from fanfold.files.errors import Unusable
from fanfold.machine.effects import Effects, Item, Kind, Outcome, Request
from fanfold.machine.failures import FailureRecord
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.attempts import Attempt
from fanfold.runner.dispatch import Dispatcher
from fanfold.runner.driver import Answer, Driver, World
from fanfold.runner.earlier_calls import EarlierCalls
from fanfold.runner.earlier_tries import read_earlier_tries
from fanfold.runner.endings import Endings
from fanfold.runner.file_requests import FileRequests
from fanfold.runner.finishing import follow_unfinished_calls, listing_of
from fanfold.runner.job import Job
from fanfold.runner.notices import Notices
from fanfold.runner.parts import Parts
from fanfold.runner.progress import notes_for_caller, take_progress
from fanfold.runner.recorder import Recorder
from fanfold.runner.replay import Replay
from fanfold.runner.reuse.reuse import Reuse
from fanfold.runner.scheduler import Scheduler
from fanfold.runner.services import Services
from fanfold.runner.shelf import Shelf
from fanfold.runner.timings import Timings
from fanfold.runner.undoing import Undoing
from fanfold.runner.waits import Waits
from fanfold.steps.tracing import Span
from fanfold.store.records import FROM_CACHE, Ending, Entry, Event, ItemFile, Message, Progress, Status
from fanfold.store.store import Claim, new_lock_number

_SNAPSHOT_SECONDS = 0.25


class LiveRun(World):
    def __init__(
        self, job: Job, claim: Claim, store: AsyncStore, services: Services, script: Job | None = None
    ) -> None:
        """`script` is the job whose machine is driven, if that is not the one whose steps are run."""
        super().__init__()
        self.job = job
        self.claim = claim
        self.final_progress: Progress | None = None
        self._script = script = script or job
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._shelf = Shelf(job.settings)
        self._reuse: Reuse | None = None
        self._recorder = recorder = Recorder(claim, job.run_id)
        self._scheduler = scheduler = Scheduler(self, job, services, store, claim)
        self._waits = waits = Waits(lambda request, started, answer: self._report(request, started, lambda: answer))
        self._files = files = FileRequests(job, services.threads, self._report, self._announce_file)
        self._notices, self._undoing = notices, undoing = Notices(job, scheduler), Undoing(scheduler.undoable)
        self._earlier = EarlierCalls(store, claim)
        machine = script.machine(self._shelf, None)
        self._parts = parts = Parts(job, machine, recorder, scheduler, waits, files, notices, undoing, self._tell)
        self._dispatcher = Dispatcher(
            parts, self._earlier, self.reuse, claim.found == "running" and not claim.is_new_run
        )
        self._endings = Endings(parts)

        self._streamed_items: list[Item[Json]] = []
        self._slots_to_release = 0
        self._starts: list[Callable[[], None]] = []
        """What waits for the commit which says that it is about to happen: an attempt, or the replacing of a file."""
        self._wakeup: asyncio.Future[None] | None = None
        self._streaming: asyncio.Future[None] | None = None
        self._snapshot_alarm: asyncio.TimerHandle | None = None
        self._snapshot_is_due = False
        self._last_message = 0
        self._is_catching_up = not claim.is_new_run
        self._ended_as: Ending | None = None

    # What the engine calls

    @property
    def outcome(self) -> Outcome | None:
        return self._endings.outcome

    async def drive(self) -> Ending:
        """Go on until the run ends or waits, then give the claim up. Raises `StoreError` if a commit fails."""
        store, claim, script, replay = self._store, self.claim, self._script, None
        span = Span.of_run(self.job.run_id, self.job.workflow.name, self._scheduler.context)
        try:
            # Whoever started the run must have it, and so be able to stop it, before a step can block the loop.
            await asyncio.sleep(0)
            await self._scheduler.open()
            if claim.is_new_run:
                self._go_live()
            else:
                replay = await self._read_journals()
            await Driver(script, self._parts.machine, self, self._shelf).drive(replay, self._reuse)
            assert self._ended_as is not None
            return self._ended_as
        except Conflict:
            if self._is_catching_up:
                await store.leave(claim, claim.as_found)
            raise
        finally:
            if span is not None:
                ending = self._ended_as or Ending("interrupted")
                span.end(ending.status, ending.error.type if ending.error else None)
            store.stop_listening(claim.run, self)
            for pending in (self._snapshot_alarm, self._streaming):
                if pending is not None:
                    pending.cancel()
            for part in (self._endings, self._waits.timers, self._notices.timers, self._earlier):
                part.close()
            try:
                self._scheduler.withdraw_all()
                if self._ended_as is None:
                    follow_unfinished_calls(store.blocking, claim, self._late_entries(), None)
                await self._files.close()
                await self._scheduler.close()
            finally:
                if self._reuse is not None:
                    self._reuse.close()
                await store.release(claim)

    def stop(self, status: Status, error: FailureRecord | None = None) -> None:
        """This may be called from a signal handler."""
        self._endings.stop(status, error)
        self._loop.call_soon_threadsafe(self._hear_stop)

    def _hear_stop(self) -> None:
        if self._streaming is not None:
            self._streaming.cancel()  # A listener that has stopped listening must not keep the run from stopping.
        self._wake()

    async def read_messages(self) -> None:
        messages = await self._store.call(self._store.blocking.messages, [self.claim.run])
        self.receive(messages.get(self.claim.run, []))

    def progress(self) -> Progress:
        is_leaving = self._ended_as is None and (self.outcome is not None or self._endings.abort is not None)
        progress = take_progress(self._parts, names_earlier_deeds=is_leaving)
        progress.finishing += len(self._earlier.calls)
        progress.pauses = [] if self.is_stopping or self.outcome else self._scheduler.allowances.pauses()
        progress.is_aborted = self._endings.abort is not None
        return progress

    def notes(self) -> list[str]:
        """What a caller should be told even if it never looks at the run."""
        return notes_for_caller(self._parts)

    # News

    def attempt_ended(self, attempt: Attempt, holds_slot: bool) -> None:
        self._slots_to_release += holds_slot
        self.news.append(attempt)
        if self._wakeup is not None:
            self._wake()

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        self._slots_to_release += 1
        self._tell(partial(self._recorder.attempt_succeeded_late, attempt))

    def answer_from_cache(self, request: Request, output: Encoded) -> None:
        self._tell(partial(self._recorder.cache_hit, request, output))

    def unrecorded_attempt_gone(self) -> None:
        if self.claim.is_held:
            self._snapshot_later()
        self._wake()

    def slots_taken(self) -> None:
        self._snapshot_later()

    def attempt_starting(self, attempt: Attempt, is_alone: bool | None) -> None:
        self._starts.append(attempt.start)
        self._tell(partial(self._record_start, attempt, is_alone))

    def _record_start(self, attempt: Attempt, is_alone: bool | None) -> None:
        if is_alone is not None:
            self._recorder.attempt_starting(attempt, is_alone)
        if attempt.request in self._scheduler.undoable or attempt.request.kind == Kind.UNDO:
            self._recorder.attempt_begun(attempt)

    def withdrawn(self, request: Request) -> None:
        self._report(request, clock.now(), lambda: StepError("Cancelled", "its result was no longer wanted"))

    def halt(self, reason: FailureRecord) -> None:
        self._endings.halt(reason)
        self._tell(lambda: None)

    def break_off(self, error: StoreError) -> None:
        def raise_it() -> None:
            raise error

        self._tell(raise_it)

    def _announce_file(self, path: str, sha256: str, publish: Callable[[], None]) -> None:
        self._starts.append(publish)
        self._tell(lambda: self._recorder.batch.written_files.append((path, sha256)))

    def _report(self, request: Request, started: float, answer: Callable[[], Encoded | StepError]) -> None:
        self._parts.report(request, started, answer)

    def check_claim(self) -> None:
        self._snapshot_later()  # Any commit finds out.

    def receive(self, messages: list[Message]) -> None:
        for message in messages:
            if message.number > self._last_message:
                self._last_message = message.number
                if message.address:
                    self._waits.signal(message)
                elif message.asks_to_undo:
                    self._endings.cancel_and_undo()
                else:
                    self.stop("cancelled")

    def _tell(self, news: Callable[[], Answer | None]) -> None:
        self.news.append(news)
        self._wake()

    def _wake(self) -> None:
        wakeup, self._wakeup = self._wakeup, None
        if wakeup is not None and not wakeup.done():
            wakeup.set_result(None)

    # What the driver calls

    @property
    def has_backlog(self) -> bool:
        return bool(self.news) and self._scheduler.has_backlog

    def take_news(self, position: int) -> Answer | None:
        news, self._recorder.position = self.news.popleft(), position
        answer: Answer | None = self._recorder.attempt_ended(news) if type(news) is Attempt else news()
        if answer is None or not (answer[0].node.nested or answer[0].node.serves):
            return answer
        request, _, error = answer
        if request.kind == Kind.NOTICE:
            self._notices.ended(request, error)
            return None
        self._notices.wait_ended(request)
        return self._undoing.pass_on(answer)

    def replayed(self, request: Request, entry: Entry) -> None:
        if entry.attempt == FROM_CACHE and not entry.origin:
            self._scheduler.cache.hits[request.node_path] += 1
        if entry.event != Event.DONE:
            self._undoing.note_answer(request, entry)
        elif (path := self._written_path(request, entry)) is not None:
            self.job.writer.remember(self.job.writer.folder / path, request.address)

    async def caught_up(self, replay: Replay) -> None:
        recorded = await self._store.call(self._store.blocking.progress, self.claim.try_key)
        self._waits.driven_seconds = max(replay.driven_seconds, recorded.driven_seconds)
        if replay.parked_at is not None:
            self._waits.driven_seconds += max(0.0, clock.now() - replay.parked_at)
            self._recorder.mark_time(Event.CLOCK, clock.now(), self._waits.driven_seconds)
        for items in replay.resumed.finished.values() if replay.resumed else ():
            # These counts are of all the entries, and the replay has seen only some.
            self._scheduler.cache.hits |= items.cached
            if self._reuse is not None:
                self._reuse.given |= items.reused
        self._recorder.timings = Timings(recorded)
        self._scheduler.given_up.abandoned = dict(recorded.abandoned)
        self._dispatcher.histories = replay.histories
        self._recorder.note_opened_items(replay.unrecorded_items)
        self._notices.go_on_from(replay.notices, replay.alert, recorded)
        if replay.abort is not None:
            self._endings.go_on_with(replay.abort)
        self._earlier.follow(self.job.run_id, self._count_earlier_calls)
        self._scheduler.held_by_earlier_calls = len(self._earlier.calls)
        await self.read_messages()
        self._go_live()

    def reuse(self, request: Request, entry: Entry, position: int) -> bool:
        """The step has to run after all if this try has put another file in its file's place."""
        if (path := self._written_path(request, entry)) is not None:
            try:
                self.job.writer.check(self.job.writer.folder / path, request.address)
            except Unusable:
                return False
        self.replayed(request, entry)
        self._recorder.position = position
        self._recorder.reuse(request, entry)
        if request.kind == Kind.READ and self._reuse and (file := ItemFile.of_chunk(bytes(entry.output))):
            self._recorder.batch.item_files.append(self._reuse.files.as_taken(file))
        return True

    def refuse(self, conflict: Conflict) -> None:
        self.stop("failed", FailureRecord("Conflict", str(conflict)))

    def take(self, effects: Effects) -> None:
        endings = self._endings
        endings.open_requests = effects.open_requests
        endings.outcome = effects.outcome or endings.outcome
        if effects.opened_items and not self._is_catching_up and not self.job.settings.is_format_1:
            self._recorder.note_opened_items(effects.opened_items)
        for place in () if self._is_catching_up else effects.ended_listings:
            self._recorder.add_ended_listing(place)
        if effects.ended_items:
            self._recorder.item_lists.add(effects.ended_items.values())
        self._streamed_items += effects.streamed_items
        if effects.failures:
            self._recorder.add_failures(effects.failures)
        if effects.rows or effects.closed_files:
            self._files.take_rows(effects)
        if effects.widest_split:
            self._scheduler.widen(effects.widest_split)
        for request in effects.withdrawn:
            request.cut_off_after = request.cut_off_after or endings.timed_out_after
            self._dispatcher.withdraw(request)
        for request in effects.unwanted:
            self._scheduler.unwant(request)

    async def act(self, requests: list[Request], position: int, is_idle: bool) -> bool:
        recorder, scheduler, endings = self._recorder, self._scheduler, self._endings
        recorder.position = position
        if self._is_catching_up:
            return await self._act_while_catching_up()
        recorder.add_opened_items()
        if self._reuse is not None:
            recorder.batch.references += self._reuse.take_references()
            recorder.batch.item_files = self._reuse.files.with_edits_noted(recorder.batch.item_files)
        if endings.move_on(is_quiet=is_idle and not self.news and not requests):
            self.is_stopping = True
            return False

        requests, now, driven = self._to_carry_out(requests), clock.now(), self._waits.driven_seconds
        if {request.kind for request in requests} - {Kind.STEP, Kind.UNDO}:
            recorder.mark_time(Event.CLOCK, now, driven)
            self._dispatcher.ask(requests)
        slots, starts = 0, []
        if not self.news:  # Slots are given back, and watched attempts start, only once all the news is committed.
            slots, self._slots_to_release = self._slots_to_release, 0
            starts, self._starts = self._starts, []
        # A cancelled task is waited for, since it may yet succeed and since it has its clean-up to do.
        ending = endings.due() if is_idle and not (scheduler.given_up.unwinding or self.news) else None
        if ending is not None and (alert := endings.alert_before(ending)):
            ending, starts = None, [*starts, alert]
        batch = recorder.batch
        if batch.entries or batch.references or batch.failures or starts or ending or self._snapshot_is_due:
            await self._commit(ending)
        if self._streamed_items:
            await self._stream_items()
        if self._ended_as is not None:
            return True

        scheduler.release(slots)
        for start in starts:
            start()
        self._dispatcher.dispatch(requests, now, driven)
        if requests or not is_idle:
            self._snapshot_later()
        # Items that have been opened meanwhile can wait for the next turn, if no slot is free before then.
        may_rest = is_idle or (self.meanwhile is not None and scheduler.is_full)
        has_more_to_do = self.news or self._snapshot_is_due or endings.has_work
        if scheduler.shared_task.has_calls:  # They will have ended after one round of the loop.
            await asyncio.sleep(0)
        elif may_rest and not has_more_to_do and (scheduler.given_up.unwinding or not endings.due()):
            self._wakeup = self._loop.create_future()
            await self._wakeup
        else:
            # After two rounds of the loop, steps that end at once have done so, and share a commit with the news.
            for _ in range(2 if slots else 1):
                await asyncio.sleep(0)
        return False

    def _to_carry_out(self, requests: list[Request]) -> list[Request]:
        return [request for request in requests if request.node.is_step] if self._endings.is_halting else requests

    # Committing

    async def _commit(self, ending: Ending | None) -> None:
        takes_snapshot, self._snapshot_is_due = ending or self._snapshot_is_due, False
        if takes_snapshot:
            self._recorder.list_items()
        if ending is not None and ending.wake_at is not None:
            self._recorder.mark_time(Event.PARKED, clock.now(), self._waits.driven_seconds)
        batch = self._recorder.take_batch()
        batch.ending, batch.last_message = ending, self._last_message
        cache, budgets = self._scheduler.cache, self._scheduler.allowances.budgets
        batch.cached, cache.unsaved = cache.unsaved, []
        if takes_snapshot or budgets.must_be_saved:
            batch.spending, budgets.must_be_saved = self._scheduler.allowances.spent, False
        if takes_snapshot:
            batch.progress = self.progress()
            batch.progress.wake_at = ending.wake_at if ending else None
        if late := self._late_entries() if ending else []:
            batch.finishing = [listing_of(entry, self.claim) for _, entry in late]
            batch.finishing_lock = new_lock_number()
        # An edit that was made for a retry is not the doing of the try whose loose ends are tied up.
        if ending is not None and self._files.has_sources and self._script is self.job:
            recorded = await self._store.call(self._store.blocking.item_files, self.claim.try_key)
            batch.left_files = await self._files.digests_as_left(recorded + batch.item_files)
        if self.job.writer.unsynced_folders:
            await self._files.sync_folders()
        has_ended = await self._store.commit(batch, self.meanwhile)
        if has_ended:
            self._ended_as, self.final_progress = ending, batch.progress
            follow_unfinished_calls(self._store.blocking, self.claim, late, batch.finishing_lock)
            return
        if ending is not None:  # A message has come just in time to keep the run from being left waiting.
            self._recorder.mark_time(Event.CLOCK, clock.now(), self._waits.driven_seconds)
            await self.read_messages()
        # While a timeout may be running, keep recording the time driven, so that a crash does not wind it back.
        if batch.entries or self._endings.has_timers:
            self._snapshot_later()

    def _late_entries(self) -> list[tuple[Attempt, Entry]]:
        return [
            (attempt, self._recorder.late_entry(attempt))
            for attempt in self._scheduler.given_up.finishing
            if not attempt.request.node.is_credential
        ]

    def _snapshot_later(self) -> None:
        if self._snapshot_alarm is None:
            self._snapshot_alarm = self._loop.call_later(_SNAPSHOT_SECONDS, self._ask_for_snapshot)

    def _ask_for_snapshot(self) -> None:
        self._snapshot_alarm, self._snapshot_is_due = None, True
        self._wake()

    # Acting

    async def _stream_items(self) -> None:
        items, self._streamed_items = self._streamed_items, []
        if items and self.job.on_items is not None and self._endings.asked is None:
            self._streaming = asyncio.ensure_future(self.job.hand_over(items))
            await asyncio.wait([self._streaming])
            if not self._streaming.cancelled():
                self._streaming.result()

    def _written_path(self, request: Request, entry: Entry) -> str | None:
        if entry.event != Event.DONE:
            return None
        if request.kind == Kind.WRITE:
            return str(request.argument)
        step = self.job.steps.get(request.node)
        return step.written_path(entry.value()) if step and step.written_path else None

    # Resuming

    async def _read_journals(self) -> Replay:
        """Give the run a machine that knows its items, from earlier tries and from what this one has finished."""
        store, script, try_key = self._store, self._script, self.claim.try_key
        # This comes first, so that the result of a call that returns meanwhile is not missed by both.
        await self._earlier.look()
        self._reuse = self._scheduler.reuse = await read_earlier_tries(store, script, self.claim.run, try_key)
        replay = await Replay.read(store, script, try_key, self._reuse.matcher if self._reuse else None)
        self._parts.machine = script.machine(self._shelf, replay.matcher)
        await store.call(self._recorder.item_lists.note_stored, store.blocking, try_key, bool(script.straight_splits))
        if replay.resumed is None:  # Otherwise they may come in another order, and are all written again.
            self._recorder.stored_failures = await store.call(store.blocking.count_failures, try_key)
        return replay

    def _go_live(self) -> None:
        self._is_catching_up = False
        self._store.listen(self.claim.run, self)
        self._endings.start_clock()

    async def _act_while_catching_up(self) -> bool:
        self._recorder.drop_stored_failures()
        await asyncio.sleep(0)
        await self._stream_items()
        if self._endings.asked is not None:
            self._ended_as = self._endings.asked
            await self._store.leave(self.claim, self._ended_as)
        return self._ended_as is not None

    def _count_earlier_calls(self) -> None:
        self._scheduler.held_by_earlier_calls = len(self._earlier.calls)
        self._scheduler.fill_slots()
        self._snapshot_later()
