"""Keeps the schedules of the served folder.

- A schedule goes by its file's stem. Every server on the store looks at it each second, by the wall clock.
- The latest time that is due is started, skipped or noted as failed, by whichever server first writes that down.
- A file that no longer loads keeps the times that the store has for it, and each of them fails.
"""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from fanfold.base.values import Json, printable
from fanfold.document.model import Schedule
from fanfold.document.schedules import latest_time, times_after
from fanfold.engine.active_runs import logger
from fanfold.engine.engine import Engine, scheduled_runs_of
from fanfold.errors import FanfoldError, NotFound, StoreError
from fanfold.runner import clock
from fanfold.runner.threads import Threads
from fanfold.server.folder import WorkflowFolder
from fanfold.store import schedules
from fanfold.store.schedules import Miss, ScheduleRecord

_SECONDS_OF_GRACE = 10
"""For a file that is gone or does not load. It may only be being replaced, or another server may have a good copy."""
_LONGEST_REASON = 4000


class Scheduler:
    def __init__(self, engine: Engine, folder: WorkflowFolder, say: Callable[[str], None]) -> None:
        self._runs, self._folder, self._say = scheduled_runs_of(engine), folder, say
        self._folder_name = printable(str(folder.path))
        self._threads = Threads("schedules")
        self._declared: dict[str, Schedule] = {}
        """What this server last told the store. Servers whose files differ would otherwise overrule each other."""
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._errors: dict[str, str] = {}
        self._trouble: str | None = None

    async def keep(self) -> None:
        """Go on until cancelled."""
        with contextlib.closing(self._threads):
            async with asyncio.TaskGroup() as starts:
                while True:
                    try:
                        await self._look(starts)
                        self._trouble = None
                    except Exception as error:  # The folder or the store may well come back.
                        self._note_trouble(error)
                    await asyncio.sleep(1 - clock.now() % 1)

    def _note_trouble(self, error: Exception) -> None:
        if self._trouble != str(error):
            is_expected = isinstance(error, FanfoldError | OSError)
            logger.warning("schedules are held up: %s", error, exc_info=not is_expected)
        self._trouble = str(error)

    async def _look(self, starts: asyncio.TaskGroup) -> None:
        self._starting = {name: task for name, task in self._starting.items() if not task.done()}
        files = await self._threads.call(self._folder.schedules)
        records, now = await self._runs.in_store(schedules.read), clock.now()
        for name in sorted((files.keys() | records.keys()) - self._starting.keys()):
            found, record = files.get(name), records.get(name)
            known = record.schedule if record else None
            if isinstance(found, str) and self._errors.get(name) != found and (known or "schedule" in found):
                logger.warning("%s does not load, so its schedule cannot start it:\n%s", name, found)
            if isinstance(found, Schedule) and (known is None or self._declared.get(name) != found):
                await self._declare(name, found, now)
            elif record and (schedule := found if isinstance(found, Schedule) else known):
                until = now if isinstance(found, Schedule) else now - _SECONDS_OF_GRACE
                if found is None:
                    await self._withdraw(record, schedule, until)
                elif (time := _due(schedule, record, until)) is not None:
                    self._starting[name] = starts.create_task(self._settle(record, schedule, time))
        self._errors = {name: found for name, found in files.items() if isinstance(found, str)}

    async def _declare(self, name: str, schedule: Schedule, now: float) -> None:
        await self._runs.in_store(schedules.declare, name, self._folder_name, schedule, now)
        self._declared[name] = schedule
        following = _next(schedule, (await self._runs.in_store(schedules.read))[name], now)
        self._say(f'{name} is scheduled for "{schedule.cron}" in {schedule.timezone}; next at {following}')

    async def _withdraw(self, record: ScheduleRecord, schedule: Schedule, until: float) -> None:
        if self._declared.pop(record.name, None):
            self._say(f"{record.name} is no longer scheduled")
        # A server of another folder may share the store.
        if record.folder == self._folder_name and _due(schedule, record, until) is not None:
            await self._runs.in_store(schedules.withdraw, record)

    async def _settle(self, record: ScheduleRecord, schedule: Schedule, time: int) -> None:
        try:
            if (missed := await self._start(record, schedule, time)) is None:
                return
            if await self._runs.in_store(schedules.mark_missed, record, time, *missed):
                logger.warning("the start of %s at %s is %s: %s", record.name, _local(schedule, time), *missed)
        except StoreError as error:  # The time is still due at the next look.
            self._note_trouble(error)

    async def _start(self, record: ScheduleRecord, schedule: Schedule, time: int) -> tuple[Miss, str] | None:
        try:
            workflow = await self._threads.call(partial(self._folder.load, record.name))
            current = workflow.plan.document.schedule
            if current is None or current != schedule:
                return None  # The file has just been edited, which the next look finds.
            if (is_busy := await self._runs.is_busy(record)) is None:
                return None  # The time is still due at the next look.
            if is_busy:
                return "skipped", f"run {record.last_run} is still running"
            if run_id := await self._runs.start(record, time, workflow, current):
                self._say(f"started run {run_id}, which was scheduled for {_local(schedule, time)}")
        except StoreError:
            raise
        except NotFound:  # The file has just been removed.
            return None
        except Exception as error:  # One workflow must not end the schedules of all the others.
            return "failed", printable(str(error) or type(error).__name__)[:_LONGEST_REASON]
        return None


def schedule_report(summary: Json, record: ScheduleRecord | None) -> Json:
    """Describe the schedule of a workflow, given what the folder says of it."""
    schedule = record.schedule if record and summary["error"] else summary["schedule"]
    if schedule is None:
        return None
    last = missed = None
    if record and record.last_time is not None:
        last = {"time": _local(schedule, record.last_time), "run": record.last_run}
    if record and record.missed_time is not None:
        time = _local(schedule, record.missed_time)
        missed = {"time": time, "status": record.missed_as, "reason": record.missed_reason}
    following = _next(schedule, record, clock.now())
    return {"cron": schedule.cron, "timezone": schedule.timezone, "next": following, "last": last, "missed": missed}


def _due(schedule: Schedule, record: ScheduleRecord, now: float) -> int | None:
    is_due = next(times_after(schedule, record.settled), now + 1) <= now
    return latest_time(schedule, record.settled, now) if is_due else None


def _next(schedule: Schedule, record: ScheduleRecord | None, now: float) -> str | None:
    time = next(times_after(schedule, max(now, record.settled) if record else now), None)
    return None if time is None else _local(schedule, time)


def _local(schedule: Schedule, time: int) -> str:
    return datetime.fromtimestamp(time, ZoneInfo(schedule.timezone)).isoformat()
