"""Resumes the runs that have lost their process, and wakes those that are parked."""

import asyncio
import contextlib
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
_SECONDS_BETWEEN_TAKEOVERS = 30
"""Of a run that could not be taken over. Its code may be deployed meanwhile, or its Ray cluster come back."""


class Recovery:
    def __init__(self, store: AsyncStore, resume: Callable[[RunRecord], Awaitable[Run[Any]]]) -> None:
        self._store = store
        self._resume = resume
        self._beyond_reach: dict[int, float] = {}
        """The tries that this process cannot go on with, and until when it leaves them to others."""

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
                    due = await self._store.call(self._store.blocking.parked_runs, clock.now() + _SECONDS_AHEAD)
                    for record in self._within_reach(due):
                        await self._take_over_and_follow(record, followers)
                await asyncio.sleep(_SECONDS_BETWEEN_WAKINGS)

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

    async def _take_over_and_follow(self, record: RunRecord, followers: asyncio.TaskGroup) -> None:
        if run := await self._take_over(record):
            followers.create_task(self._follow(record, run))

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
