"""Results as they come, for `for` and for `async for`."""

import asyncio
import contextlib
import inspect
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

from fanfold.base.values import Json
from fanfold.engine.bridge import Bridge
from fanfold.errors import FanfoldError
from fanfold.machine.effects import Item
from fanfold.runner.job import ItemListener

T = TypeVar("T", covariant=True)

Perform = Callable[[ItemListener, Bridge | None], Coroutine[Any, Any, object]]
"""Runs a run to its end, telling the listener of its items."""


class Stream(Generic[T]):
    """Goes through a run's results in the order in which they finish, with `for` or `async for`.

    The run starts with the loop, keeps pace with it, and is cancelled if it is left early. If the run
    fails, the loop ends by raising `RunFailed`.
    """

    def __init__(self, perform: Perform, pick: Callable[[Item[Json]], list[T]]) -> None:
        self._perform: Perform | None = perform
        self._pick = pick

    def items(self) -> "Stream[Item[T]]":
        """The same run, but as an `Item` for every item, with its index, and also for those that failed."""
        return Stream(self._take(), lambda item: [item])

    def __iter__(self) -> Iterator[T]:
        bridge = Bridge()
        ended: deque[Item[Json]] = deque()
        running = self._take()(lambda items: bridge.in_caller(partial(ended.extend, items)), bridge)
        with contextlib.closing(bridge.run_by_errands(running)) as errands:
            at_exit = weakref.finalize(bridge, _close_if_left, errands)
            try:
                for _ in errands:
                    while ended:
                        yield from self._pick(ended.popleft())
            finally:
                at_exit.detach()

    async def __aiter__(self) -> AsyncIterator[T]:
        ended: asyncio.Queue[list[Item[Json]] | None] = asyncio.Queue()

        async def hand_over(items: list[Item[Json]]) -> None:
            await ended.join()
            ended.put_nowait(items)

        running = asyncio.ensure_future(self._take()(hand_over, None))
        running.add_done_callback(lambda _: ended.put_nowait(None))
        try:
            while (items := await ended.get()) is not None:
                ended.task_done()
                for item in items:
                    for value in self._pick(item):
                        yield value
            running.result()
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)

    def _take(self) -> Perform:
        perform, self._perform = self._perform, None
        if perform is None:
            raise FanfoldError("a stream can be gone through only once; make another")
        return perform


def _close_if_left(errands: Generator[None, None, object]) -> None:
    """Stop a forgotten stream's run while its threads still run; the interpreter would close it only afterwards."""
    if inspect.getgeneratorstate(errands) == inspect.GEN_SUSPENDED:
        errands.close()


def stream_results(perform: Perform) -> Stream[Any]:
    return Stream(perform, lambda item: [item.output] if item.status == "succeeded" else [])
