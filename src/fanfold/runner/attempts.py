"""One attempt at a step: starting it, timing it out, stopping it, and telling how it went."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fanfold.machine.failures import TIMEOUT
from fanfold.machine.requests import Request
from fanfold.runner.performers import Performer
from fanfold.runner.pools import Pool
from fanfold.runner.threads import Threads
from fanfold.steps.base import StepError, StepInfo, running_step
from fanfold.steps.python import encode_output, step_error
from fanfold.values import Json, decode, encode, to_json


class Attempt:
    __slots__ = (
        "_alarm",
        "_context",
        "_on_end",
        "_task",
        "error",
        "follower",
        "info",
        "input",
        "is_alone",
        "is_given_up",
        "is_running",
        "output",
        "performer",
        "pool",
        "request",
        "started",
        "tuning",
    )

    def __init__(
        self, request: Request, performer: Performer, info: StepInfo, on_end: Callable[[Attempt], None]
    ) -> None:
        self.request = request
        self.performer = performer
        self.info = info
        self.tuning: dict[str, Any] = request.node.tuning.fixed
        self.pool: Pool | None = None
        self.started = 0.0
        self.input = b"null"
        self.output = b"null"
        self.error: StepError | None = None
        self.is_running = False
        """Its code has not returned yet, whatever has been reported."""
        self.is_given_up = False
        """It was cancelled or timed out, so its own result does not count."""
        self.is_alone = False
        self.follower: Callable[[], None] | None = None
        """Starts the next attempt, which had to wait for this one's code to return."""
        self._on_end = on_end
        self._task: asyncio.Task[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None

    def start(
        self, argument: Json, context: contextvars.Context, loop: asyncio.AbstractEventLoop, threads: Threads
    ) -> None:
        self.is_running = True
        self._context = context = context.copy()
        context.run(running_step.set, self.info)
        if self.performer.needs_thread:
            threads.submit(partial(context.run, self._call_in_thread, argument), self._thread_returned)
        else:
            self._task = loop.create_task(self._call(argument), context=context)

    def limit_time(
        self, seconds: float, loop: asyncio.AbstractEventLoop, on_timeout: Callable[[Attempt], None]
    ) -> None:
        def time_out() -> None:
            self.give_up()
            self.error = StepError(TIMEOUT, f"the step did not finish within {seconds:g} s")
            on_timeout(self)

        self._alarm = loop.call_later(seconds, time_out)

    def give_up(self) -> None:
        self.is_given_up = True
        if self._alarm is not None:
            self._alarm.cancel()
        if self._task is not None and self._task.cancel():
            # A task that is cancelled before its first turn never enters its coroutine.
            self._task.add_done_callback(lambda task: self._end(b"", asyncio.CancelledError()))

    @property
    def task(self) -> asyncio.Task[None] | None:
        return self._task

    async def _call(self, argument: Json, pending: Awaitable[object] | None = None) -> None:
        try:
            output = pending or self.performer.invoke(argument, self.performer.by_keyword)
            if inspect.isawaitable(output):
                output = await output
            encoded = self._encoded(output)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._end(b"", error)
        else:
            self._end(encoded, None)

    def _call_in_thread(self, argument: Json) -> bytes | Awaitable[object]:
        output = self.performer.invoke(argument, self.performer.by_keyword)
        return output if inspect.isawaitable(output) else self._encoded(output)

    def _thread_returned(self, result: Any, error: BaseException | None) -> None:
        if error is not None or type(result) is bytes:
            self._end(result, error)
        elif self.is_given_up:
            getattr(result, "close", bool)()
            self._end(b"", asyncio.CancelledError())
        else:  # A plain function, such as a lambda, has handed back a coroutine.
            self._task = asyncio.get_running_loop().create_task(self._call(None, result), context=self._context)

    def _encoded(self, output: object) -> bytes:
        encoded = encode_output(output)
        secrets = self.performer.secrets
        return encoded if secrets is None else encode(to_json(secrets.mask(decode(encoded))))

    def _end(self, output: bytes, exception: BaseException | None) -> None:
        if not self.is_running:
            return
        self.is_running = False
        self._task = None
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        if exception is None:
            self.output = output
        elif self.error is None:
            self.fail(step_error(exception))
        self._on_end(self)

    def fail(self, error: StepError) -> None:
        secrets = self.performer.secrets
        self.error = error if secrets is None else secrets.mask_error(error)
