"""Ends an event loop, although a step on it may refuse to be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_TO_UNWIND = 5


class Detachable(Coroutine[Any, Any, None]):
    """Stands between a task and its coroutine, so that the task can end while the coroutine will not.

    `asyncio.run` waits for every task, so one that swallows each cancellation would keep the caller's program up.
    """

    __slots__ = ("_coroutine", "_is_detached", "send")
    send: Callable[[Any], Any]

    def __init__(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._coroutine = coroutine
        self._is_detached = False
        self.send = coroutine.send

    def detach(self) -> None:
        """Have the task's next cancellation end it, and never resume the coroutine."""
        self._is_detached = True
        _keep_for_ever(self._coroutine)

    def throw(self, *exception: Any) -> Any:
        if self._is_detached:
            raise asyncio.CancelledError
        return self._coroutine.throw(*exception)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, None]:
        return self._coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        """Debuggers and libraries such as anyio look at the frame and the state of a task's coroutine."""
        return getattr(self._coroutine, name)


def run_and_close(main: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Like `asyncio.run`, but it waits only so long for the tasks that are left, and not at all for their threads."""
    loop = loop or asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        return loop.run_until_complete(main)
    finally:
        try:
            loop.run_until_complete(_clean_up())
        finally:
            asyncio.set_event_loop(None)
            loop.close()


async def _clean_up() -> None:
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        _, stubborn = await asyncio.wait(tasks, timeout=_SECONDS_TO_UNWIND)
        for task in stubborn:
            _keep_for_ever(task)
    await asyncio.get_running_loop().shutdown_asyncgens()


def _keep_for_ever(holder: object) -> None:
    """Collecting a coroutine runs it once more, even as Python exits, and a bare `except:` in a loop would spin."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))
