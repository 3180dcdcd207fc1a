"""Calls back when requests are due: earliest first, and in the order asked when they tie."""

import asyncio
import heapq
import math
from collections.abc import Callable
from functools import partial

from fanfold.machine.effects import Kind, Request
from fanfold.runner.deadline import Deadline


class Timers:
    def __init__(self, on_due: Callable[[Request], None]) -> None:
        self._on_due = on_due
        self._loop = asyncio.get_running_loop()
        self._requests: dict[int, Request] = {}
        self._deadlines: list[tuple[float, int]] = []
        self._alarm: asyncio.TimerHandle | Deadline | None = None
        self._has_timeouts = False
        """Whether one of these timers may cut steps short. All then wait as a `Deadline` does, to keep their order."""

    def __len__(self) -> int:
        return len(self._requests)

    @property
    def earliest(self) -> float:
        """On the loop's clock."""
        while self._deadlines and self._deadlines[0][1] not in self._requests:
            heapq.heappop(self._deadlines)
        return self._deadlines[0][0] if self._deadlines else math.inf

    def count(self, kind: str) -> int:
        return sum(request.kind == kind for request in self._requests.values())

    def add(self, request: Request, deadline: float) -> None:
        """`deadline` is on the loop's clock."""
        self._requests[request.number] = request
        heapq.heappush(self._deadlines, (deadline, request.number))
        is_first_timeout = request.kind == Kind.TIMEOUT and not self._has_timeouts
        self._has_timeouts |= is_first_timeout
        if self._deadlines[0][1] == request.number or is_first_timeout:
            self._set_alarm()

    def discard(self, request: Request) -> None:
        if self._requests.pop(request.number, None) and len(self._deadlines) > 2 * len(self._requests) + 100:
            self._deadlines = sorted(entry for entry in self._deadlines if entry[1] in self._requests)

    def close(self) -> None:
        self._deadlines.clear()
        self._set_alarm()

    def _set_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        if self._deadlines:
            due = self._deadlines[0][0]
            ring = partial(self._ring, due)
            self._alarm = Deadline(due, ring) if self._has_timeouts else self._loop.call_at(due, ring)

    def _ring(self, set_for: float) -> None:
        now = max(self._loop.time(), set_for)
        while self._deadlines and self._deadlines[0][0] <= now:
            if request := self._requests.pop(heapq.heappop(self._deadlines)[1], None):
                self._on_due(request)
        self._set_alarm()
