"""An event loop whose clock jumps ahead whenever nothing else can happen."""

import asyncio
import contextlib
import time
from unittest import mock

from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.threads import Threads

LONGEST_RUN_SECONDS = 3600


class Hang(BaseException):
    """Nothing will ever happen again."""


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.threads, self.stores = [], []
        select = self._selector.select

        def select_or_jump(timeout):
            if timeout == 0:
                return select(0)
            # Once they are closed, threads deliver nothing more.
            is_working = any(each.unfinished and each._threads for each in self.threads)
            if is_working or any(each.is_committing for each in self.stores):
                return select(None)
            if timeout is None or self.now > LONGEST_RUN_SECONDS:
                raise Hang
            self.now += timeout
            return select(0)

        self._selector.select = select_or_jump

    def time(self):
        return self.now


def run_virtually(coroutine, wall_clock=None):
    """Return the coroutine's result, and the virtual seconds that it took. Work in threads takes none."""
    loop = VirtualLoop()
    epoch = float(int(time.time())) if wall_clock is None else wall_clock

    def watched(kind, instances):
        make = kind.__init__

        def make_and_watch(self, *args, **kwargs):
            make(self, *args, **kwargs)
            instances.append(self)

        return mock.patch.object(kind, "__init__", make_and_watch)

    with (
        contextlib.closing(loop),
        mock.patch.object(clock, "now", lambda: epoch + loop.now),
        watched(Threads, loop.threads),
        watched(AsyncStore, loop.stores),
    ):
        return loop.run_until_complete(coroutine), loop.now
