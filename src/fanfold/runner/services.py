"""What the runs of one engine share: threads, step types with their connections and processes, and limits."""

import asyncio
from functools import cached_property

from fanfold.document.registries import STEP_TYPES
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.loop_watch import LoopWatch
from fanfold.runner.loops import leave_behind
from fanfold.runner.pools import EnginePools
from fanfold.runner.threads import Threads
from fanfold.steps.log_records import name_steps_in_records
from fanfold.steps.types import StepType


class Services:
    def __init__(self, store: AsyncStore) -> None:
        name_steps_in_records()
        self.threads = Threads("step")
        self._step_types: dict[str, StepType] = {}
        self.pools = EnginePools(store)
        self._abandoned: set[asyncio.Task[None]] = set()

    def step_type(self, name: str) -> StepType:
        if name not in self._step_types:
            self._step_types[name] = STEP_TYPES[name]()
        return self._step_types[name]

    def abandon(self, task: asyncio.Task[None]) -> None:
        """Leave a step that ignores its cancellation to go on for as long as the engine does."""
        self._abandoned.add(task)
        task.add_done_callback(self._abandoned.discard)

    @cached_property
    def loop_watch(self) -> LoopWatch:
        return LoopWatch()

    async def close(self) -> None:
        for task in self._abandoned:
            leave_behind(task)
        if "loop_watch" in vars(self):
            self.loop_watch.close()
        for name, step_type in self._step_types.items():
            with STEP_TYPES.closing(name):
                await step_type.close()
        await self.pools.close()
        self.threads.close()
