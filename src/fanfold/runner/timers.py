"""Calls back when requests are due: earliest first, and in the order asked when they tie."""

import asyncio
import heapq
from collections.abc import Callable

from fanfold.machine.requests import Request


class Timers:
    def __init__(self, on_due: Callable[[Request], None]) -> None:
        self._on_due = on_due
        self._loop = asyncio.get_running_loop()
        self._requests: dict[int, Request] = {}
        self._deadlines: list[tuple[float, int]] = []
        self._alarm: asyncio.TimerHandle | None = None

    def __bool__(self) -> bool:
        return bool(self._requests)

    def add(self, request: Request, deadline: float) -> None:
        """`deadline` is on the loop's clock."""
        self._requests[request.id] = request
        heapq.heappush(self._deadlines, (deadline, request.id))
        if self._deadlines[0][1] == request.id:
            self._set_alarm()

    def discard(self, request: Request) -> None:
        if self._requests.pop(request.id, None) and len(self._deadlines) > 2 * len(self._requests) + 100:
            self._deadlines = sorted(entry for entry in self._deadlines if entry[1] in self._requests)

    def close(self) -> None:
        self._deadlines.clear()
        self._set_alarm()

    def _set_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        if self._deadlines:
            self._alarm = self._loop.call_at(self._deadlines[0][0], self._ring, self._deadlines[0][0])

    def _ring(self, set_for: float) -> None:
        now = max(self._loop.time(), set_for)
        while self._deadlines and self._deadlines[0][0] <= now:
            if request := self._requests.pop(heapq.heappop(self._deadlines)[1], None):
                self._on_due(request)
        self._set_alarm()
