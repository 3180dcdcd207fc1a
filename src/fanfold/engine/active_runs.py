"""The runs that one engine is driving, and the `Run` objects that follow them."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec import Raw

from fanfold.engine.launch import Launcher
from fanfold.engine.runs import NO_RESULT, Run, raise_if_unsuccessful
from fanfold.errors import NotFound
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.job import Job
from fanfold.runner.live_run import LiveRun
from fanfold.runner.services import Services
from fanfold.store.queries import RunRecord
from fanfold.store.records import FINAL, Ending, Entry, Status
from fanfold.store.store import Claim, Store

T = TypeVar("T")

logger = logging.getLogger("fanfold")

_POLL_SECONDS = 0.05
_MOST_PRIVATE_RUNS = 1000


@dataclass(slots=True)
class _Active:
    live: LiveRun
    task: asyncio.Task[Ending]


class ActiveRuns:
    def __init__(self, store: AsyncStore, services: Services, launcher: Launcher) -> None:
        self.is_closed = False
        self._store = store
        self._services = services
        self._launcher = launcher
        self._active: dict[str, _Active] = {}
        self._launches: set[asyncio.Task[Any]] = set()
        self._private_runs: deque[str] = deque()
        self._claim_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def claiming(self, run_id: str) -> asyncio.Lock:
        """Hold this from claiming a run until `begin`. Between the two, the run seems to be another process's."""
        return self._claim_locks.setdefault(run_id, asyncio.Lock())

    def live_run(self, run_id: str) -> LiveRun | None:
        active = self._active.get(run_id)
        return active.live if active and active.live.claim.is_held else None

    def launch(self, launching: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Claiming a run and starting its driver happen in a task, so that no caller's cancellation parts them."""
        task = asyncio.ensure_future(launching)
        self._launches.add(task)
        task.add_done_callback(self._launches.discard)
        return task

    async def see_through(self, launch: asyncio.Future[Run[T]], wait: bool = True) -> Run[T]:
        """Return the launched run, with `wait` once it has ended or waits. Cancelling this cancels the run."""
        try:
            run = await asyncio.shield(launch)
            return await run if wait else run
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                if active := self._active.get((await launch).id):
                    active.live.stop("cancelled")
                    await asyncio.wait([active.task])
            raise

    def begin(self, job: Job, claim: Claim) -> Run[Any]:
        return self.drive(LiveRun(job, claim, self._store, self._services))

    def drive(self, live: LiveRun) -> Run[Any]:
        job = live.job
        active = self._active[job.run_id] = _Active(live, asyncio.ensure_future(live.drive()))
        active.task.add_done_callback(partial(self._ended, active))
        logger.info("run %s of %s is running", job.run_id, job.plan.document.name)
        return self._following(active)

    async def find(self, name: str) -> RunRecord:
        return await self._store.call(self._store.blocking.named, name)

    async def records(self, most: int | None, workflow: str | None, status: Status | None) -> list[RunRecord]:
        return await self._store.call(self._store.blocking.runs, most, workflow, status)

    async def view(self, record: RunRecord) -> Run[Any]:
        if self.live_run(record.id):
            return self._following(self._active[record.id])

        def read() -> Run[Any]:
            store = self._store.blocking
            error, progress = store.tries(record.number)[-1].error, store.progress(record.try_key)
            entries = partial(self._entries, record.id, record.try_key)
            return Run(
                record.id,
                record.status,
                (store.encoded_output(record.try_key), Raw(store.encoded_output(record.try_key, of_pickles=True))),
                error,
                lambda: progress,
                entries,
                self._follow,
            )

        return await self._store.call(read)

    def stop(self, status: Status) -> None:
        if self._active or self._launches:
            self._store.blocking.database.hurry()
        for active in list(self._active.values()):
            active.live.stop(status)

    async def close(self) -> None:
        self.is_closed = True
        await asyncio.gather(*self._launches, return_exceptions=True)
        self.stop("interrupted")
        await asyncio.gather(*(active.task for active in self._active.values()), return_exceptions=True)

    def _ended(self, active: _Active, task: asyncio.Task[Ending]) -> None:
        run_id = active.live.job.run_id
        if self._active.get(run_id) is active:
            del self._active[run_id]
        if task.cancelled() or task.exception():
            reason = "its task was cancelled" if task.cancelled() else repr(task.exception())
            logger.warning("run %s is interrupted: %s", run_id, reason)
            return
        status = task.result().status
        logger.info("run %s: %s", run_id, status)
        for note in active.live.notes():
            logger.warning("run %s: %s", run_id, note, extra={"is_in_summary": True})
        if status == "succeeded":
            self._launcher.forget(run_id)
        if self._store.blocking.database.location is None and status in FINAL and not self.is_closed:
            self._private_runs.append(run_id)
            if len(self._private_runs) > _MOST_PRIVATE_RUNS:
                store, oldest = self._store.blocking, self._private_runs.popleft()
                self._store.call(lambda: (record := store.get(oldest)) and store.remove(record))

    def _following(self, active: _Active) -> Run[Any]:
        live, job = active.live, active.live.job
        entries = partial(self._entries, job.run_id, live.claim.try_key)
        return Run(
            job.run_id,
            "running",
            NO_RESULT,
            None,
            live.progress,
            entries,
            partial(self._await, active),
            job.workflow,
        )

    async def _await(self, active: _Active, run: Run[Any]) -> None:
        ending = await asyncio.shield(active.task)
        progress, outcome = active.live.final_progress or active.live.progress(), active.live.outcome
        run.status, run.error, run._result = ending.status, ending.error, (ending.output or b"null", ending.pickles)
        run._progress, run._settle = lambda: progress, self._follow
        raise_if_unsuccessful(run, outcome.exception if outcome else None)

    async def _follow(self, run: Run[Any]) -> None:
        """Bring up to date a run that is driven elsewhere, or not at all."""
        while not self.is_closed and run.status not in FINAL:
            if self.live_run(run.id):
                return await self._await(self._active[run.id], run)
            record = await self.find(run.id)
            if record.status != "running" and (latest := await self.view(record)).status != "running":
                vars(run).update(vars(latest), _workflow=run._workflow)
                break
            await asyncio.sleep(_POLL_SECONDS)
        return raise_if_unsuccessful(run)

    def _entries(self, run_id: str, try_key: int) -> Iterator[Entry]:
        with contextlib.ExitStack() as stack:
            location = self._store.blocking.database.location
            store = (
                self._store.blocking if location is None else stack.enter_context(contextlib.closing(Store(location)))
            )
            if store.get(run_id) is None:
                raise NotFound(f"run {run_id} is no longer in the store")
            yield from store.all_entries(try_key)
