"""Resumes the runs that have lost their process."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from fanfold.drives import logger
from fanfold.errors import FanfoldError, RunBusy, StoreError
from fanfold.runner.gateway import Gateway
from fanfold.store.queries import RunRecord

_SECONDS_BETWEEN_LOOKS = 1.5


class Recovery:
    def __init__(self, gateway: Gateway, resume: Callable[[RunRecord], Awaitable[object]]) -> None:
        self._gateway = gateway
        self._resume = resume
        self._beyond_reach: set[str] = set()

    async def resume_all(self) -> None:
        for record in await self._interrupted():
            await self._take_over(record)

    async def keep_watch(self) -> None:
        """Go on taking over from the other processes that share the store, for as long as this one lives."""
        seen_before: set[tuple[str, float]] = set()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            with contextlib.suppress(StoreError):
                found = await self._interrupted()
                # Only at the second look: after the database restarts, owners need a moment to lock their runs again.
                for record in found:
                    if (record.id, record.updated) in seen_before:
                        await self._take_over(record)
                seen_before = {(record.id, record.updated) for record in found}

    async def _interrupted(self) -> list[RunRecord]:
        found = await self._gateway.call(self._gateway.store.runs, None, None, "interrupted")
        return [record for record in reversed(found) if record.id not in self._beyond_reach]

    async def _take_over(self, record: RunRecord) -> None:
        try:
            await self._resume(record)
        except (RunBusy, StoreError) as error:
            logger.info("%s", error)
        except FanfoldError as error:
            self._beyond_reach.add(record.id)
            logger.warning("%s", error)
