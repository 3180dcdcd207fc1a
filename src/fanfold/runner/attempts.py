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
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from inspect import isawaitable
from types import CoroutineType
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from fanfold.base.exact import Encoded, encode_form, form_of, has_exact_parts, load
from fanfold.base.shape import NotJson, check_shape
from fanfold.base.values import Json, decode, encode
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.effects import Held, Kind, Request
from fanfold.machine.failures import EXPRESSION_ERROR, TIMEOUT
from fanfold.machine.scope import NodeScope
from fanfold.machine.steps import what_is_asked
from fanfold.runner.credentials import Token
from fanfold.runner.deadline import Deadline
from fanfold.runner.pools import Hold
from fanfold.runner.shared_task import SharedTask
from fanfold.runner.shelf import unshelved
from fanfold.runner.threads import Threads
from fanfold.runner.tickets import Ticket
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.logs import Log
from fanfold.steps.python.function import NotBegun, end_fork, final_error, step_error
from fanfold.steps.python.interrupts import call_unless_interrupted
from fanfold.steps.secrets import Kept, Secrets, without_url_passwords
from fanfold.steps.tracing import Span, run_span
from fanfold.steps.types import BoundStep

LEAST_SECONDS_TO_ABANDON = 10.0

_Unawaited = tuple[Awaitable[object], contextvars.Context]

forks: list[None] = []
"""It grows in each forked child. One that a step has made must end when it leaves the step, and not drive the run."""
os.register_at_fork(after_in_child=partial(forks.append, None))


def _copy(value: Json) -> Any:
    return load(value) if has_exact_parts(value) else decode(encode(value))


class Host(Protocol):
    loop: asyncio.AbstractEventLoop
    threads: Threads
    shared_task: SharedTask
    context: contextvars.Context
    """The caller's context variables. Each attempt gets a copy."""
    forks: int

    def attempt_returned(self, attempt: Attempt) -> None: ...

    def attempt_timed_out(self, attempt: Attempt, error: StepError) -> None: ...

    def attempt_abandoned(self, attempt: Attempt) -> None: ...


class Attempt(Struct, eq=False):
    host: Host
    ticket: Ticket
    request: Request
    info: StepInfo
    tuning: dict[str, Any]
    step: BoundStep
    secrets: Secrets | None
    """Set if the run has any."""
    started: float

    hold: Hold | None = None
    tokens: dict[str, Token] | None = None
    kept_secrets: Sequence[Kept] = ()
    """Keeps the texts that were made for it from being forgotten while it may still give them back."""
    costs: dict[str, float] | None = None
    """What it has been charged against the run's budgets."""
    must_be_recorded: bool = False
    """It may not start until the run's next commit is on disk."""
    input: bytes = b"null"
    output: Encoded | None = None
    """What its code returned. A thread sets this itself, since it may outlive the loop."""
    error: StepError | None = None
    retry_at: float | None = None
    """When the next attempt is due, by the wall clock, if there is to be one."""
    has_begun: bool = False
    is_recalled: bool = False
    """Its run has halted, so it is not to begin if it has not yet."""
    was_made: bool = False
    """It got as far as its call."""
    is_running: bool = False
    """Its code has not returned yet, whatever has been reported."""
    is_in_thread: bool = False
    has_left_thread: bool = False
    is_given_up: bool = False
    has_timed_out: bool = False
    abandon_at: float = math.inf
    """When it is abandoned if its code is still running, on the loop's clock."""
    follower: Callable[[], None] | None = None
    """Queues the next attempt, which had to wait for this one's code to return."""
    task: asyncio.Task[None] | None = None
    _alarm: asyncio.TimerHandle | Deadline | None = None
    _span: Span | None = None

    def late_scope(self, scope: NodeScope) -> NodeScope:
        """Add what is known only now."""
        step = {name: getattr(self.info, name) for name in ("run_id", "address", "attempt", "idempotency_key")}
        credentials = self.tokens and {name: token.value for name, token in self.tokens.items()}
        return replace(scope, step_value=step, read_secret=self.secrets and self.secrets.read, credentials=credentials)

    def start(self) -> None:
        """Only the first call of this counts."""
        if self.has_begun:
            return
        step, host = self.step, self.host
        self.is_running = self.has_begun = True
        try:
            if self.is_given_up:
                raise asyncio.CancelledError
            if self.is_recalled:
                raise NotBegun
            invoke, argument = self._own_argument()
        except (asyncio.CancelledError, StepError) as error:
            self._end(None, error)
            return
        self.was_made = True
        context = host.context.copy()
        context.run(running_step.set, self.info)
        if run_span in context:
            self._span = Span.of_attempt(self.info, self.request.node_path, context)
        if step.needs_thread:
            self.is_in_thread = True
            host.threads.submit(partial(context.run, self._call_in_thread, invoke, argument), self._thread_returned)
        elif step.never_waits:
            host.shared_task.submit((context, self._call_in_shared_task, invoke, argument))
        else:
            self.task = asyncio.Task(self._call(invoke, argument), loop=host.loop, context=context)
        if (self.tuning or (self.hold and self.hold.tallies is None)) and not step.announces_start:
            self._really_start()

    def _own_argument(self) -> tuple[Callable[..., Any], Any]:
        """Return what to call, and a copy of the argument that it may change. The recorded input holds no secret."""
        request, step = self.request, self.step
        node, argument, scope = request.node, request.argument, request.scope
        if isinstance(argument, Held):
            argument, scope = unshelved(request)
        try:
            if scope is not None and request.kind != Kind.STEP:
                # It is an undo or a notice, or else a wait or a delay that is faked.
                argument = what_is_asked(node, scope, scope.input)[0] if node.is_step else scope.input
                check_shape(argument)
            encoded, is_json = encode_form(argument)
            self.input = without_url_passwords(encoded)
            if self.tokens:
                self.info.credentials = {name: _copy(token.value) for name, token in self.tokens.items()}
            if self.secrets is not None:
                self.info.secrets = self.secrets
                if node.is_credential:
                    self.info.is_credential, self.info.log = True, Log(self.secrets, is_withheld=True)
                kept: list[Kept] = []
                self.kept_secrets = kept
                if scope is not None and node.is_late and node.templates:
                    argument = node.argument(self.secrets.evaluate(node, self.late_scope(scope), kept), argument)
                    encoded, is_json = encode_form(argument)
                self.secrets.hide_login(node, argument, kept)
            if is_json:
                return step.invoke, decode(encoded) if type(argument) is dict or type(argument) is list else argument
            if step.invoke_exactly is None:
                return step.invoke, form_of(argument)
            return step.invoke_exactly, load(argument)
        except ExpressionError as error:
            raise StepError(EXPRESSION_ERROR, str(error), is_retryable=False) from None
        except NotJson as error:
            raise StepError("ValueError", error.describe("the step's settings"), is_retryable=False) from None
        except Exception as exception:
            raise final_error(exception, "the step's argument cannot be loaded") from None

    def give_up(self, timeout: float | None) -> None:
        """`timeout` is what has run out, if anything has. Without one, a thread is waited for however long it takes."""
        self.is_given_up, now = True, self.host.loop.time()
        if self._span is not None:
            self._span.end("cancelled")
        if self._alarm is not None:
            self._alarm.cancel()
        if self.task is not None and self.task.cancel():
            # A task that is cancelled before its first turn never enters its coroutine.
            self.task.add_done_callback(lambda task: self._end(None, asyncio.CancelledError()))
            self.abandon_at = now + LEAST_SECONDS_TO_ABANDON
        elif timeout is not None:
            self.abandon_at = min(self.abandon_at, now + max(timeout, LEAST_SECONDS_TO_ABANDON))
        if self.is_running and self.abandon_at < math.inf:
            self._alarm = self.host.loop.call_at(self.abandon_at, self._abandon)

    def _abandon(self) -> None:
        self.is_running = False
        self.host.attempt_abandoned(self)

    def fail(self, error: StepError) -> None:
        self.error = error if self.secrets is None else self.secrets.mask_error(error)

    def _really_start(self) -> None:
        if self.hold is not None:
            self.hold.start()
        if (seconds := self.tuning.get("timeout")) is not None:
            due = self.host.loop.time() + seconds
            self._alarm = Deadline(due, partial(self._time_out, seconds))
            self.abandon_at = due + max(seconds, LEAST_SECONDS_TO_ABANDON)

    def _time_out(self, seconds: float) -> None:
        if self._span is not None:
            self._span.end("failed", TIMEOUT)
        self.give_up(seconds)
        self.has_timed_out = True
        self.error = StepError(TIMEOUT, f"the step did not finish within {seconds:g} s")
        self.host.attempt_timed_out(self, self.error)

    async def _call(self, invoke: Callable[..., Any], argument: Any) -> None:
        step = self.step
        try:
            output = invoke(argument, self._really_start) if step.announces_start else invoke(argument)
            if type(output) is CoroutineType or isawaitable(output):
                output = await output
            encoded = step.encode_output(output) if self.secrets is None else self._masked(output, self.secrets)
        except BaseException as error:
            # Unless the step has raised it, this means that the coroutine is being thrown away.
            if type(error) is not GeneratorExit or asyncio.current_task(self.host.loop) is self.task:
                self._end(None, error)
        else:
            self._end(encoded, None)

    def _call_in_shared_task(self, task: asyncio.Task[None], invoke: Callable[..., Any], argument: Any) -> None:
        if self.is_given_up:
            self._end(None, asyncio.CancelledError())
            return
        self.task, call = task, self._call(invoke, argument)
        for _ in call.__await__():  # This makes the call, and yields only if that waits after all.
            self._end(None, RuntimeError("the function was reloaded during the run, and awaits now; run it again"))
            call.close()
            break

    def _call_in_thread(self, invoke: Callable[..., Any], argument: Any) -> _Unawaited | None:
        try:
            output = call_unless_interrupted(invoke, argument)
            if len(forks) != self.host.forks:
                end_fork(None)
            if hasattr(output, "__await__"):
                if self.is_given_up and type(output) is CoroutineType:  # The loop may be gone, and never take it.
                    output.close()
                return output, contextvars.copy_context()
            self.output = (
                self.step.encode_output(output) if self.secrets is None else self._masked(output, self.secrets)
            )
            return None
        except BaseException as error:
            if len(forks) != self.host.forks:
                end_fork(error)
            raise
        finally:
            self.has_left_thread = True

    def _thread_returned(self, result: Any, error: BaseException | None) -> None:
        self.is_in_thread = False
        if result is None:
            self._end(self.output, error)
            return
        awaitable, context = result  # A plain function, such as a lambda, has handed back a coroutine.
        if not self.is_given_up:
            self.task = self.host.loop.create_task(self._call(lambda _: awaitable, None), context=context)
            return
        if type(awaitable) is CoroutineType:
            awaitable.close()
        self._end(None, asyncio.CancelledError())

    def _masked(self, output: object, secrets: Secrets) -> Encoded:
        encoded = self.step.encode_output(output)
        if self.request.node.is_credential:
            return encoded
        return secrets.mask_output(encoded, self.step.pickler, self.kept_secrets)

    def _end(self, output: Encoded | None, exception: BaseException | None) -> None:
        if len(forks) != self.host.forks:
            end_fork(exception)
        if not self.is_running:
            return
        self.is_running = False
        self.task = None
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        if exception is None:
            self.output = output
        elif not self.is_given_up:
            self.fail(step_error(exception))
        if self._span is not None:
            self._span.end("failed" if self.error else "succeeded", self.error.type if self.error else None)
        self.host.attempt_returned(self)
        # This comes last, since only now is a credential known as a secret. One that was given up never is.
        if self.info.log is not None and not (self.is_given_up and self.info.is_credential):
            self.info.log.finish()
