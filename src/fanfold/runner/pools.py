"""Keeps the limits of pools on concurrency and rate."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fanfold.document.model import PoolLimits
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.limiters import Limiter

Waiter = Callable[[], None]
Pool = str | PoolLimits
"""A name, or the limits that a step type gives its steps, which hold within one engine."""


class Draw(NamedTuple):
    """What one attempt needs of one pool."""

    pool: Pool
    key: str
    """Stands for the value of `pool_key`, and is empty without one."""
    cost: float
    takes_a_place: bool = True
    """It counts towards the pool's concurrency."""


class Hold:
    """What an attempt has of its pools, from when it is let through until its code has returned."""

    def __init__(self, taken: list[tuple[Limiter, Draw]]) -> None:
        self._taken, self._has_started = taken, False

    def start(self) -> None:
        """The call is being made now, so its units count from now. Only the first call of this counts."""
        if not self._has_started:
            self._has_started = True
            for limiter, draw in self._taken:
                limiter.spend(draw.cost)

    def end(self, real_costs: Mapping[Pool, float], pause: float | None) -> None:
        """If it has not started, it has spent nothing. `pause` is how long its named pools let nobody through."""
        self.start()
        for limiter, draw in self._taken:
            limiter.exit(pause if isinstance(draw.pool, str) else None)


class Pools:
    """The pools as one run sees them."""

    def __init__(self, engine: "EnginePools", declared: Sequence[tuple[str, PoolLimits]]) -> None:
        self._engine, self._declared = engine, declared
        for name, limits in declared:
            engine.limiter(name).join(limits)

    def take(self, draws: Sequence[Draw], waiter: Waiter) -> Hold | None:
        """Take all or none. With None, `waiter` is called once, later, when that may have changed."""
        taken = [(self._engine.limiter(draw.pool), draw) for draw in draws]
        if not all(limiter.admits(draw.cost, waiter) for limiter, draw in taken):
            return None
        for limiter, draw in taken:
            limiter.enter(draw.cost)
        return Hold(taken)

    def pauses(self) -> dict[tuple[str, str], float]:
        """By pool and key: until when, by the wall clock, each that this run waits for or has paused is paused."""
        return {}

    async def close(self) -> None:
        """The run has ended, so its limits lapse. Holds may yet end after this."""
        for name, limits in self._declared:
            self._engine.limiter(name).leave(limits, print)


class EnginePools:
    def __init__(self, store: AsyncStore) -> None:
        self._limiters: dict[Pool, Limiter] = {}

    def join(self, declared: Sequence[tuple[str, PoolLimits]]) -> Pools:
        """Make a run's limits hold. One name may come twice, from a workflow and its sub-workflow."""
        return Pools(self, declared)

    def limiter(self, pool: Pool) -> Limiter:
        if pool not in self._limiters:
            self._limiters[pool] = Limiter()
            if isinstance(pool, PoolLimits):
                self._limiters[pool].join(pool)
        return self._limiters[pool]

    async def close(self) -> None:
        """The store is still open."""
