"""A limiter keeps a pool's limits on concurrency and rate, for all the runs of one engine."""

import asyncio
import math
from collections import deque
from collections.abc import Callable

from fanfold.document.model import PoolLimits

_MARGIN = 1.02
"""A step reaches its server a little after it is let through, and not always equally late."""


class Limiter:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._declared: list[PoolLimits] = []
        self._concurrency: int | None = None
        self._windows: dict[tuple[float, float], _Window] = {}
        self._every_window: dict[tuple[float, float], _Window] = {}
        self._running = 0
        self._held = 0.0
        self._paused_until = 0.0
        self._waiters: dict[Callable[[], None], None] = {}
        self._alarm: asyncio.TimerHandle | None = None

    def join(self, limits: PoolLimits) -> None:
        """Runs may declare one pool differently. All their limits then hold."""
        self._declared.append(limits)
        # A window outlives its run, or back-to-back runs would each get a full burst.
        rates = dict.fromkeys(each.rate for each in self._declared if each.rate)
        self._windows = {rate: self._every_window.setdefault(rate, _Window(*rate)) for rate in rates}
        self._update_concurrency()

    def leave(self, limits: PoolLimits, waiter: Callable[[], None]) -> None:
        self._declared.remove(limits)
        self._waiters.pop(waiter, None)
        self._update_concurrency()
        self._wake()

    def _update_concurrency(self) -> None:
        self._concurrency = min((each.concurrency for each in self._declared if each.concurrency), default=None)

    @property
    def largest_cost(self) -> float:
        return min((units for units, _ in self._windows), default=math.inf)

    def admits(self, cost: float, waiter: Callable[[], None]) -> bool:
        """If not, `waiter` is called when that may have changed."""
        if self._concurrency is None or self._running < self._concurrency:
            now = self._loop.time()
            free_at = max(
                [self._paused_until, *(window.free_at(cost + self._held, now) for window in self._windows.values())]
            )
            if free_at <= now:
                return True
            if free_at < (self._alarm.when() if self._alarm else math.inf):
                self._cancel_alarm()
                self._alarm = self._loop.call_at(free_at + 1e-6, self._wake)
        self._waiters[waiter] = None
        return False

    def enter(self, cost: float) -> None:
        """Take a place. The cost is held until `spend`, since a step may yet wait for a worker before it starts."""
        self._running += 1
        self._held += cost

    def spend(self, cost: float) -> None:
        self._held -= cost
        for window in self._windows.values():
            window.spend(cost, self._loop.time())
        if self._waiters and self._alarm is None and self._windows:
            self._alarm = self._loop.call_later(0, self._wake)

    def exit(self, pause: float | None) -> None:
        self._running -= 1
        if pause:
            self._paused_until = max(self._paused_until, self._loop.time() + pause)
        if self._concurrency is not None:
            self._wake()

    def _wake(self) -> None:
        self._cancel_alarm()
        waiters = list(self._waiters)
        self._waiters.clear()
        for waiter in waiters:
            waiter()
        # Whoever went first goes last next time, so that one run cannot keep the pool to itself.
        if waiters and waiters[0] in self._waiters:
            self._waiters[waiters[0]] = self._waiters.pop(waiters[0])

    def _cancel_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None


class _Window:
    """What was spent in the last so many seconds. Unlike a token bucket, it holds over every such stretch."""

    def __init__(self, units: float, seconds: float) -> None:
        self._units = units * (1 + 1e-9)
        self._seconds = seconds * _MARGIN
        self._spent: deque[tuple[float, float]] = deque()
        self._total = 0.0

    def free_at(self, cost: float, now: float) -> float:
        while self._spent and self._spent[0][0] <= now:
            self._total -= self._spent.popleft()[1]
        excess = self._total + cost - self._units
        free_at = now
        for expiry, spent in self._spent:
            if excess <= 0:
                break
            excess -= spent
            free_at = expiry
        return free_at if excess <= 0 else math.inf

    def spend(self, cost: float, now: float) -> None:
        self._spent.append((now + self._seconds, cost))
        self._total += cost
