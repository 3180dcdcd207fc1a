"""Runs blocking functions off the event loop.

Unlike the standard executor's, these threads do not keep a process from exiting, which Ctrl-C needs,
and many results share one wake-up of the loop.
"""

import asyncio
import contextlib
import errno
import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

Callback = Callable[[Any, BaseException | None], None]


def settle(future: asyncio.Future[T], result: T, error: BaseException | None) -> None:
    """Give a future its result or its error, unless it has been cancelled."""
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


class Threads:
    """Starts a thread whenever all are busy, up to `most`."""

    def __init__(self, name: str, most: int = sys.maxsize) -> None:
        self._name = name
        self._most = most
        self._loop = asyncio.get_running_loop()
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Callback] | None] = SimpleQueue()
        self._results: deque[tuple[Callback, Any, BaseException | None]] = deque()
        self._will_deliver = False
        self.unfinished = 0

    def submit(self, function: Callable[[], Any], callback: Callback) -> None:
        """Have `callback` called on the loop with the function's result or its exception."""
        if len(self._threads) <= self.unfinished < self._most:
            thread = threading.Thread(target=self._work, name=f"fanfold-{self._name}", daemon=True)
            try:
                thread.start()
            except RuntimeError:
                reason = "the system allows this process no more threads; lower the concurrency, or raise its limits"
                self._loop.call_soon(callback, None, OSError(errno.EAGAIN, reason))
                return
            self._threads.append(thread)
        self.unfinished += 1
        self._jobs.put((function, callback))

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        future = self._loop.create_future()
        self.submit(function, partial(settle, future))
        return future

    def close(self) -> None:
        """Idle threads end now. A busy one cannot be stopped, and ends when its function returns."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in () if self.unfinished else self._threads:
            thread.join()
        self._threads.clear()

    def _work(self) -> None:
        while job := self._jobs.get():
            if self._results:
                self._wake_loop()
            try:
                self._results.append((job[1], job[0](), None))
            except BaseException as error:
                self._results.append((job[1], None, error))
            del job
            self._wake_loop()

    def _wake_loop(self) -> None:
        # Waking the loop hands it the GIL. While jobs are queued, each has a thread on its way that will
        # come by here before it starts, so a burst of short jobs can finish first and share one commit.
        if self._results and not self._will_deliver and (self._jobs.empty() or self.unfinished > self._most):
            self._will_deliver = True
            with contextlib.suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._will_deliver = False
        for _ in range(len(self._results)):
            callback, result, error = self._results.popleft()
            self.unfinished -= 1
            callback(result, error)
