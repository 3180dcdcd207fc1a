"""One-call ways to run a workflow, each over an engine of its own."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar, Unpack

from fanfold.engine import Engine
from fanfold.options import Runnable, RunOptions, StoreLocation
from fanfold.runs import Run

T = TypeVar("T")


async def arun(
    flow: Runnable, input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]
) -> Run[Any]:
    """Run a workflow until it ends or waits. `store` is as for `Engine`. Raises `RunFailed` if it fails."""
    async with Engine(store) as engine:
        return await engine.run(flow, input, **options)


def run(flow: Runnable, input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]) -> Run[Any]:
    """Like `arun`, for code that is not async. It also works where a loop is running, as in a notebook."""
    return block_on(arun(flow, input, store=store, **options))


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a loop in a thread of its own, so that no signal handler is needed and any caller will do."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine, context=contextvars.copy_context())
    is_over = threading.Event()

    def work() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            is_over.set()

    thread = threading.Thread(target=work, name="fanfold-loop", daemon=True)
    thread.start()
    try:
        is_over.wait()
    except BaseException:  # Ctrl-C. A second one gives up waiting.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        is_over.wait()
        raise
    thread.join()
    return task.result()
