"""One attempt at a step: starting it, timing it out, stopping it, and telling how it went.

An attempt is *given up* when it is cancelled or times out. Its code may go on all the same: a thread cannot be
stopped, and a coroutine can swallow its cancellation. So it keeps its slot until the code returns, or until it has
outstayed its welcome by so long that it is *abandoned*, after which nothing that it does counts.
"""

from __future__ import annotations

import asyncio
import contextvars
import math
import os
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable
from types import CoroutineType
from typing import Any, Protocol

from fanfold.base.values import Json, decode, encode, to_json
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.failures import EXPRESSION_ERROR, TIMEOUT, RaisedFault
from fanfold.machine.requests import Kind, Request
from fanfold.runner import clock
from fanfold.runner.deadline import Deadline
from fanfold.runner.loops import Detachable
from fanfold.runner.performers import AttemptView, Performer, late_argument
from fanfold.runner.threads import Threads
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.python.function import encode_output, end_fork, step_error
from fanfold.steps.python.interrupts import call_unless_interrupted

_HTTP_TIMEOUT_SECONDS = 60.0
LEAST_SECONDS_TO_ABANDON = 10.0


def fault_of(error: StepError) -> RaisedFault:
    return RaisedFault(error.type, error.message, error.details, error.traceback, error.exception)


def describe_abandoned(count: int, first_address: str) -> str:
    others = f", like {count - 1:,} more of its node's attempts" if count > 1 else ""
    return (
        f"{first_address} would not stop and was abandoned{others}; "
        "give the step `run_in: process`, where it can be killed"
    )


class Host(Protocol):
    loop: asyncio.AbstractEventLoop
    threads: Threads
    context: contextvars.Context
    """The caller's context variables. Each attempt gets a copy."""
    pid: int

    def attempt_returned(self, attempt: Attempt) -> None: ...

    def attempt_timed_out(self, attempt: Attempt) -> None: ...

    def attempt_abandoned(self, attempt: Attempt) -> None: ...


class Attempt:
    __slots__ = (
        "_alarm",
        "_has_spent",
        "_host",
        "abandon_at",
        "error",
        "follower",
        "has_left_thread",
        "info",
        "input",
        "is_given_up",
        "is_in_thread",
        "is_running",
        "output",
        "performer",
        "request",
        "retry_at",
        "started",
        "task",
        "tuning",
    )

    def __init__(
        self, host: Host, request: Request, performer: Performer, info: StepInfo, tuning: dict[str, Any]
    ) -> None:
        self.request = request
        self.performer = performer
        self.info = info
        self.tuning = tuning
        self.started = clock.now()
        self.input = b"null"
        self.output: bytes | None = None
        """What its code returned, as JSON. A thread sets this itself, since it may outlive the loop."""
        self.error: StepError | None = None
        self.retry_at: float | None = None
        """When the next attempt is due, by the wall clock, if there is to be one."""
        self.is_running = False
        """Its code has not returned yet, whatever has been reported."""
        self.is_in_thread = self.has_left_thread = False
        self.abandon_at = math.inf
        """When it is abandoned if its code is still running, on the loop's clock."""
        self.is_given_up = False
        """It was cancelled or timed out, so its own result does not count."""
        self.follower: Callable[[], None] | None = None
        """Queues the next attempt, which had to wait for this one's code to return."""
        self.task: asyncio.Task[None] | None = None
        self._host = host
        self._has_spent = False
        self._alarm: asyncio.TimerHandle | Deadline | None = None

    def start(self) -> None:
        request, performer, host = self.request, self.performer, self._host
        self.is_running = True
        if self.is_given_up:
            return self._end(b"", asyncio.CancelledError())
        view = request.view
        argument = request.argument if view is None or request.kind == Kind.STEP else view.input
        self.input = encode(argument)
        if performer.secrets is not None and view is not None and request.node.templates:
            try:
                argument = decode(encode(late_argument(request, AttemptView(view, self.info, performer.secrets))))
            except ExpressionError as error:
                return self._end(b"", StepError(EXPRESSION_ERROR, str(error), is_retryable=False))
        elif type(argument) is dict or type(argument) is list:
            argument = decode(self.input)  # The step may change its copy.
        context = host.context.copy()
        context.run(running_step.set, self.info)
        if performer.needs_thread:
            self.is_in_thread = True
            host.threads.submit(partial(context.run, self._call_in_thread, argument), self._thread_returned)
        else:
            self.task = asyncio.Task(Detachable(self._call(argument)), loop=host.loop, context=context)
        if (self.tuning or performer.pool or request.node.type == "http") and not performer.announces_start:
            self._really_start()
        return None

    def give_up(self) -> None:
        self.is_given_up = True
        if self._alarm is not None:
            self._alarm.cancel()
        if self.task is not None and self.task.cancel():
            # A task that is cancelled before its first turn never enters its coroutine.
            self.task.add_done_callback(lambda task: self._end(b"", asyncio.CancelledError()))
            self.abandon_at = self._host.loop.time() + LEAST_SECONDS_TO_ABANDON
        if self.is_running and self.abandon_at < math.inf:
            self._alarm = self._host.loop.call_at(self.abandon_at, self._abandon)

    def _abandon(self) -> None:
        self.is_running = False
        self._spend()
        self._host.attempt_abandoned(self)

    def fail(self, error: StepError) -> None:
        secrets = self.performer.secrets
        self.error = error if secrets is None else secrets.mask_error(error)

    def _spend(self) -> None:
        if self.performer.pool is not None and not self._has_spent:
            self._has_spent = True
            self.performer.pool.spend(self.tuning.get("cost", 1))

    def _really_start(self) -> None:
        self._spend()
        seconds = self.tuning.get("timeout", _HTTP_TIMEOUT_SECONDS if self.request.node.type == "http" else None)
        if seconds is not None:
            due = self._host.loop.time() + seconds
            self._alarm = Deadline(due, partial(self._time_out, seconds))
            self.abandon_at = due + max(seconds, LEAST_SECONDS_TO_ABANDON)

    def _time_out(self, seconds: float) -> None:
        self.give_up()
        self.error = StepError(TIMEOUT, f"the step did not finish within {seconds:g} s")
        self._host.attempt_timed_out(self)

    async def _call(self, argument: Json, output: Any = None) -> None:
        performer = self.performer
        try:
            if performer.announces_start:
                output = performer.invoke(argument, performer.by_keyword, self._really_start)
            elif output is None:
                output = performer.invoke(argument, performer.by_keyword)
            if type(output) is CoroutineType or isawaitable(output):
                output = await output
            encoded = encode_output(output) if performer.secrets is None else self._masked(output)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._end_if_forked(error)
            self._end(b"", error)
        else:
            self._end_if_forked(None)
            self._end(encoded, None)

    def _call_in_thread(self, argument: Json) -> bytes | tuple[Awaitable[object], contextvars.Context]:
        try:
            output = call_unless_interrupted(self.performer.invoke, argument, self.performer.by_keyword)
            self._end_if_forked(None)
            if hasattr(output, "__await__"):
                return output, contextvars.copy_context()
            self.output = encode_output(output) if self.performer.secrets is None else self._masked(output)
            return self.output
        except BaseException as error:
            self._end_if_forked(error)
            raise
        finally:
            self.has_left_thread = True

    def _end_if_forked(self, error: BaseException | None) -> None:
        if os.getpid() != self._host.pid:
            end_fork(error)

    def _thread_returned(self, result: Any, error: BaseException | None) -> None:
        self.is_in_thread = False
        if error is not None or type(result) is bytes:
            return self._end(result, error)
        awaitable, context = result  # A plain function, such as a lambda, has handed back a coroutine.
        if not self.is_given_up:
            self.task = self._host.loop.create_task(Detachable(self._call(None, awaitable)), context=context)
            return None
        if type(awaitable) is CoroutineType:
            awaitable.close()
        return self._end(b"", asyncio.CancelledError())

    def _masked(self, output: object) -> bytes:
        assert self.performer.secrets is not None
        return encode(to_json(self.performer.secrets.mask(decode(encode_output(output)))))

    def _end(self, output: bytes, exception: BaseException | None) -> None:
        if not self.is_running:
            return
        self.is_running = False
        self.task = None
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        if exception is None:
            self.output = output
        elif self.error is None:
            self.fail(step_error(exception))
        if self.performer.pool is not None:
            self._spend()
        self._host.attempt_returned(self)
