"""Ends an event loop, although a step on it may refuse to be cancelled."""

import asyncio
import ctypes
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_TO_UNWIND = 5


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
            leave_behind(task)
    await asyncio.get_running_loop().shutdown_asyncgens()


def leave_behind(task: asyncio.Task[Any]) -> None:
    """Let the loop close and the program exit without a task that swallows each cancellation."""
    asyncio._unregister_task(task)  # `asyncio.run` waits for every task that it knows of.
    # Collecting a coroutine runs it once more, even as Python exits, and a bare `except:` in a loop would spin.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(task))
