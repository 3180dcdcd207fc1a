"""A timeout that is fair to work which finished while the event loop was blocked."""

import asyncio
from collections.abc import Callable

_NOTICEABLE_LAG_SECONDS = 0.01
_LONGEST_GRACE_SECONDS = 1.0
_GRACE_TURNS = 20


class Deadline:
    """Calls back when its time has come, unless it is cancelled first.

    A loop that wakes from being blocked finds the deadline past, and has not yet heard what happened meanwhile. News
    of a program's exit or of a response takes several turns to get through, so a deadline that is met late waits for
    those. It waits for a fixed number, and so runs out even on a loop that is blocked again and again.
    """

    __slots__ = ("_callback", "_handle", "_loop")

    def __init__(self, due: float, callback: Callable[[], object]) -> None:
        """`due` is on the loop's clock."""
        self._loop = asyncio.get_running_loop()
        self._callback = callback
        self._handle = self._loop.call_at(due, self._ring, max(due, self._loop.time()))

    def cancel(self) -> None:
        self._handle.cancel()

    def _ring(self, due: float) -> None:
        lag = self._loop.time() - due
        self._count_down(_GRACE_TURNS * (lag > _NOTICEABLE_LAG_SECONDS), min(lag, _LONGEST_GRACE_SECONDS))

    def _count_down(self, turns: int, grace_seconds: float) -> None:
        if turns:
            self._handle = self._loop.call_later(
                grace_seconds / _GRACE_TURNS, self._count_down, turns - 1, grace_seconds
            )
        else:
            self._callback()
