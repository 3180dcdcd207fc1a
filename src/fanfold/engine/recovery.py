"""Resumes the runs that have lost their process, and wakes those that are parked."""

import asyncio
import contextlib
import heapq
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from fanfold.engine.active_runs import logger
from fanfold.engine.runs import Run, RunEnded
from fanfold.errors import RunBusy, StoreError
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.store.queries import RunRecord

_SECONDS_BETWEEN_LOOKS = 1.5
_SECONDS_BETWEEN_WAKINGS = 0.25
_SECONDS_AHEAD = 30.0
"""A parked run is woken early, so that its timer is on time although its replay, and those of others, take a while."""
_MOST_WOKEN_AHEAD = 100
"""Each takes memory until its time. Past this many, a run is woken only when it is due before the next look."""
_MOST_WAKING = 32
"""Enough that their commits are grouped, and few enough that the store is soon free for those that are due."""
_SECONDS_BETWEEN_TAKEOVERS = 30
"""Of a run that could not be taken over. Its code may be deployed meanwhile, or its Ray cluster come back."""


class Recovery:
    def __init__(self, store: AsyncStore, resume: Callable[[RunRecord], Awaitable[Run[Any]]]) -> None:
        self._store = store
        self._resume = resume
        self._beyond_reach: dict[int, float] = {}
        """The tries that this process cannot go on with, and until when it leaves them to others."""
        self._waking: dict[int, asyncio.Task[None]] = {}
        """By try."""
        self._times_ahead: list[float] = []
        """When the runs that were woken early are due, as a heap."""

    async def resume_all(self) -> None:
        for record in await self._interrupted():
            await self._take_over(record)

    async def keep_watch(self, takes_over: bool) -> None:
        """Wake parked runs for as long as this process lives, and perhaps take over from others on the store."""
        async with asyncio.TaskGroup() as followers:
            if takes_over:
                followers.create_task(self._take_over_from_others(followers))
            while True:
                with contextlib.suppress(StoreError):
                    while await self._wake_some(followers):
                        await asyncio.wait(self._waking.values(), timeout=_SECONDS_BETWEEN_WAKINGS)
                await asyncio.sleep(_SECONDS_BETWEEN_WAKINGS)

    async def _wake_some(self, followers: asyncio.TaskGroup) -> bool:
        """Return whether there may be more to wake."""
        now = clock.now()
        while self._times_ahead and self._times_ahead[0] <= now:
            heapq.heappop(self._times_ahead)
        ahead = _SECONDS_AHEAD if len(self._times_ahead) < _MOST_WOKEN_AHEAD else _SECONDS_BETWEEN_WAKINGS
        # Runs that cannot be woken stay first in the list, and must not hide those behind them.
        most = _MOST_WAKING + len(self._waking) + len(self._beyond_reach)
        found = await self._store.call(self._store.blocking.parked_runs, now + ahead, most)
        due = [record for record in self._within_reach(found) if record.try_key not in self._waking]
        for record in due[:_MOST_WAKING]:
            self._waking[record.try_key] = followers.create_task(self._wake(record, followers))
        return len(due) >= _MOST_WAKING

    async def _wake(self, record: RunRecord, followers: asyncio.TaskGroup) -> None:
        if await self._take_over_and_follow(record, followers):
            heapq.heappush(self._times_ahead, record.wake_at or 0)
        else:  # If the store refused, it would otherwise be asked again without a pause.
            await asyncio.sleep(_SECONDS_BETWEEN_WAKINGS)
        del self._waking[record.try_key]

    async def _take_over_from_others(self, followers: asyncio.TaskGroup) -> None:
        seen_before: set[tuple[str, float]] = set()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            found = []
            with contextlib.suppress(StoreError):
                found = await self._interrupted()
            # Only at the second look: after the database restarts, owners need a moment to lock their runs again.
            for record in found:
                if (record.id, record.updated) in seen_before:
                    await self._take_over_and_follow(record, followers)
            seen_before = {(record.id, record.updated) for record in found}

    async def _interrupted(self) -> list[RunRecord]:
        found = await self._store.call(self._store.blocking.runs, None, None, "interrupted")
        return self._within_reach(found[::-1])

    def _within_reach(self, records: list[RunRecord]) -> list[RunRecord]:
        now = time.monotonic()
        return [record for record in records if self._beyond_reach.get(record.try_key, now) <= now]

    async def _take_over_and_follow(self, record: RunRecord, followers: asyncio.TaskGroup) -> bool:
        if run := await self._take_over(record):
            followers.create_task(self._follow(record, run))
        return run is not None

    async def _take_over(self, record: RunRecord) -> Run[Any] | None:
        try:
            return await self._resume(record)
        except (RunBusy, StoreError) as error:
            logger.info("%s", error)
        except Exception as error:  # One run must not end the watch over all the others.
            if record.try_key not in self._beyond_reach:
                logger.warning("%s", error)
            self._beyond_reach[record.try_key] = time.monotonic() + _SECONDS_BETWEEN_TAKEOVERS
        return None

    async def _follow(self, record: RunRecord, run: Run[Any]) -> None:
        """A run whose replay is refused is left interrupted again, and must not be taken up for ever."""
        try:
            with contextlib.suppress(RunEnded, StoreError):
                await run
        except Exception:
            self._beyond_reach[record.try_key] = math.inf
