"""What the runs of one engine share: threads, connections, child processes and pools."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from fanfold.base.quantities import count_cpus
from fanfold.document.model import PoolLimits
from fanfold.runner.loops import Detachable
from fanfold.runner.pools import Pool
from fanfold.runner.threads import Threads

if TYPE_CHECKING:
    from fanfold.runner.loop_watch import LoopWatch
    from fanfold.steps.command import Commands
    from fanfold.steps.http.client import HttpClient
    from fanfold.steps.processes.workers import Processes
    from fanfold.steps.ray.clusters import Clusters


class Services:
    """Each is imported and made when first needed, as that takes time."""

    def __init__(self, store_file: Path | None) -> None:
        self._store_file = store_file
        self.threads = Threads("step")
        self.pools: dict[str, Pool] = defaultdict(Pool)
        self._abandoned: set[asyncio.Task[None]] = set()

    def abandon(self, task: asyncio.Task[None]) -> None:
        """Leave a step that ignores its cancellation to go on for as long as the engine does."""
        self._abandoned.add(task)
        task.add_done_callback(self._abandoned.discard)

    @cached_property
    def loop_watch(self) -> LoopWatch:
        from fanfold.runner.loop_watch import LoopWatch

        return LoopWatch()

    @cached_property
    def http(self) -> HttpClient:
        from fanfold.steps.http.client import HttpClient

        return HttpClient()

    @cached_property
    def commands(self) -> Commands:
        from fanfold.steps.command import Commands

        return Commands()

    @cached_property
    def processes(self) -> Processes:
        from fanfold.steps.processes.workers import Processes

        return Processes()

    @cached_property
    def clusters(self) -> Clusters:
        from fanfold.steps.ray.clusters import Clusters

        return Clusters(self._store_file, self.threads.call)

    @cached_property
    def cores(self) -> Pool:
        """Keeps steps that wait for a worker process from holding slots, but for one in line behind each worker."""
        pool = Pool()
        pool.join(PoolLimits(concurrency=2 * count_cpus()))
        return pool

    async def close(self) -> None:
        for task in self._abandoned:
            cast(Detachable, task.get_coro()).detach()
            task.cancel()
        for name in ("loop_watch", "http", "commands", "processes", "clusters"):
            if name in vars(self):
                await getattr(self, name).close()
        self.threads.close()
