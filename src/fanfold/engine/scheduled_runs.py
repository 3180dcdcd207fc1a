"""Starts the run for one time of a schedule, unless the one before it is still at work."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from hashlib import sha256
from typing import TypeVar

from fanfold.document.model import Schedule
from fanfold.document.registries import STEP_TYPES
from fanfold.engine.active_runs import ActiveRuns
from fanfold.engine.launch import Launcher
from fanfold.errors import Conflict, FanfoldError, RunBusy, StoreError
from fanfold.plan.workflow import Workflow
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.store import schedules
from fanfold.store.queries import RunRecord
from fanfold.store.records import Progress
from fanfold.store.schedules import ScheduleRecord

T = TypeVar("T")

_LONGEST_NAME = 150


def scheduled_id(name: str, time: int) -> str:
    """A name that an id cannot hold is told from others by a hash, behind a `=` that no name keeps."""
    plain = re.sub(r"^\W|[^\w.-]", "_", name)[:_LONGEST_NAME]
    mark = "" if plain == name else f"={sha256(name.encode()).hexdigest()[:8]}"
    return f"{plain}{mark}@{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%MZ}"


class ScheduledRuns:
    def __init__(
        self,
        store: AsyncStore,
        launcher: Launcher,
        active: ActiveRuns,
        take_over: Callable[[RunRecord], Awaitable[object]],
    ) -> None:
        self._store, self._launcher, self._active, self._take_over = store, launcher, active, take_over
        self._resumed: dict[str, str] = {}
        """For each schedule, the last of its runs that was found interrupted and resumed."""

    async def in_store(self, function: Callable[..., T], *arguments: object) -> T:
        """Call one of the functions of `store/schedules.py`."""
        return await self._store.call(function, self._store.blocking.database, *arguments)

    async def is_busy(self, record: ScheduleRecord) -> bool | None:
        """Whether the schedule's last run is still at work. None if it is being resumed, and has yet to say."""
        store = self._store
        run = await store.call(store.blocking.get, record.last_run) if record.last_run else None
        if run is None or run.status not in ("running", "interrupted"):
            return False
        if run.status == "interrupted" and not await self._resume(record.name, run):
            return False
        progress = await store.call(store.blocking.progress, run.try_key)
        open_types = {node.type for node in progress.nodes if node.running or node.waiting}
        return not _only_waits(run, progress, open_types) if open_types else None

    async def _resume(self, name: str, run: RunRecord) -> bool:
        """Return whether the run goes on. On SQLite, nothing else would resume it while this server lives.

        It gets one chance, since a run that cannot go on must not block its schedule for ever.
        """
        if self._resumed.get(name) == run.id:
            return False
        try:
            await self._take_over(run)
        except RunBusy:
            return True
        except StoreError:
            raise
        except FanfoldError:
            return False
        self._resumed[name] = run.id
        return True

    async def start(self, record: ScheduleRecord, time: int, workflow: Workflow, schedule: Schedule) -> str | None:
        """Return the run's id, or None if another server was first."""
        active, launcher, store = self._active, self._launcher, self._store.blocking
        job = launcher.prepare(workflow, schedule.input, {"run_id": scheduled_id(record.name, time)})

        def mark() -> bool:
            is_first = schedules.mark_started(store.database, record, time, job.run_id)
            if is_first and store.get(job.run_id):
                raise Conflict(f"another run has the id {job.run_id} already")
            return is_first

        async def begin() -> str | None:
            async with active.claiming(job.run_id):
                claim = await launcher.create_if(job, mark)
                return active.begin(job, claim).id if claim else None

        return await asyncio.shield(active.launch(begin()))


def _only_waits(run: RunRecord, progress: Progress, open_types: set[str]) -> bool:
    """A run that waits counts as running from a little before each of its timers, such as a daily reminder."""
    is_woken_early = run.wake_at is not None and run.wake_at >= clock.now()
    is_waiting = bool(progress.open_waits) or is_woken_early
    return is_waiting and not progress.running and open_types.isdisjoint(STEP_TYPES)
