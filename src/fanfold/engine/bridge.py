"""Lets code that is not async use the engine, on an event loop in a thread of its own.

That needs no signal handler, and works where a loop is already running, as in a notebook.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine, Generator
from queue import SimpleQueue
from typing import Any, TypeVar

from fanfold.runner.loops import run_and_close
from fanfold.runner.threads import settle

T = TypeVar("T")


class Bridge:
    def __init__(self) -> None:
        self._errands: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()

    async def in_caller(self, function: Callable[[], T]) -> T:
        """Have the waiting thread call `function`. Its iterators, a database cursor for one, may work nowhere else."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._errands.put((function, future))
        return await future

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        errands = self.run_by_errands(coroutine)
        while True:
            try:
                next(errands)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]

    def run_by_errands(self, coroutine: Coroutine[Any, Any, T]) -> Generator[None, None, T]:
        """Yield after each errand. Closing the generator, like Ctrl-C, cancels the coroutine and waits for it."""
        loop = asyncio.new_event_loop()
        task = loop.create_task(coroutine, context=contextvars.copy_context())

        def work() -> None:
            try:
                run_and_close(asyncio.wait([task]), loop)
            finally:
                self._errands.put(None)

        def tell(callback: Callable[..., object], *arguments: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(callback, *arguments)

        thread = threading.Thread(target=work, name="fanfold-loop", daemon=True)
        caller = threading.get_ident()
        thread.start()
        try:
            while errand := self._errands.get():
                try:
                    tell(settle, errand[1], errand[0](), None)
                except Exception as error:
                    tell(settle, errand[1], None, error)
                yield
        except BaseException as leaving:
            tell(task.cancel)
            if isinstance(leaving, GeneratorExit) and threading.get_ident() != caller:
                # The collector closes a forgotten generator in any thread, perhaps one that the run needs.
                raise
            thread.join()  # A second Ctrl-C gives up waiting.
            if not task.cancelled():
                task.exception()  # Whatever it was, the caller has left.
            raise
        thread.join()
        return task.result()
