"""Decides when each step's attempts run: slots, pools, and the waits between attempts."""

from __future__ import annotations

import asyncio
import contextvars
import heapq
import random
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from fanfold.expr import ExpressionError
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.requests import Kind, Request
from fanfold.plan.model import Plan, PlanNode
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt
from fanfold.runner.performers import AttemptView, Performer, late_argument
from fanfold.runner.pools import Pool
from fanfold.runner.services import Services
from fanfold.steps.base import StepError, StepInfo
from fanfold.values import decode, encode

_HTTP_TIMEOUT_SECONDS = 60.0
_LONGEST_BACKOFF_SECONDS = 3600.0
_SECONDS_TO_UNWIND = 5.0

_Queue = list[tuple[tuple[int, ...], int, Attempt]]
"""A heap in which earlier items come first."""


class Listener(Protocol):
    def attempt_ended(self, attempt: Attempt, retry_at: float | None, holds_slot: bool) -> None:
        """If it holds a slot, call `release` once this is on disk."""

    def attempt_starting(self, attempt: Attempt, start: Callable[[], None]) -> None:
        """Call `start` once it is on disk that this watched step is starting."""


class Scheduler:
    def __init__(
        self,
        listener: Listener,
        plan: Plan,
        performers: dict[PlanNode, Performer],
        services: Services,
        run_id: str,
        resources: Any,
        slots: int,
    ) -> None:
        self.performers = performers
        self.slots = slots
        self.key_salt = run_id
        self.watched: dict[int, bool] = {}
        """The steps that may have crashed the process, by request, and whether each must run alone."""
        self.attempts: dict[int, Attempt] = {}
        """The current attempt of each open request."""
        self._listener = listener
        self._services = services
        self._run_id = run_id
        self._resources = resources
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._taken = 0
        self._alone: Attempt | None = None
        self._queues: dict[Pool | None, _Queue] = {None: []}
        self._backoffs: dict[int, asyncio.TimerHandle] = {}
        self._unwinding: dict[Attempt, None] = {}
        self._memberships = [
            (services.pools[name], limits)
            for each in plan.with_subplans()
            for name, limits in each.document.pools.items()
        ]
        for pool, limits in self._memberships:
            pool.join(limits)
            self._queues[pool] = []

    def submit(self, request: Request, number: int = 1, delay: float = 0) -> None:
        """Queue an attempt. Nothing starts before `fill_slots`, so that the earliest items can go first."""
        node = request.node
        info = StepInfo(self._run_id, request.address, number, self._resources, request.fingerprint, self.key_salt)
        attempt = self.attempts[request.id] = Attempt(request, self.performers[node], info, self._ended)
        if "pool" in node.settings:
            attempt.pool = self._services.pools[node.settings["pool"]]
        if (node.tuning.computed or attempt.pool) and not self._tune(attempt):
            return
        if delay > 0:
            self._backoffs[request.id] = self._loop.call_later(delay, self._after_backoff, attempt)
        else:
            heapq.heappush(self._queues[attempt.pool], (request.frame.order, request.id, attempt))

    def _tune(self, attempt: Attempt) -> bool:
        view = attempt.request.view
        try:
            if view is not None:
                attempt.tuning = view.node.tuning.evaluate(AttemptView(view, attempt.info, attempt.performer.secrets))
            if attempt.pool and (cost := attempt.tuning.get("cost", 1)) > attempt.pool.largest_cost:
                raise ExpressionError(
                    f"cost: {cost:g} is more than the pool's whole rate, so the step could never start"
                )
        except ExpressionError as error:
            attempt.started = clock.now()
            attempt.fail(StepError(EXPRESSION_ERROR, str(error), is_retryable=False))
            self._report(attempt, holds_slot=False)
        return attempt.error is None

    def _after_backoff(self, attempt: Attempt) -> None:
        request = attempt.request
        del self._backoffs[request.id]
        heapq.heappush(self._queues[attempt.pool], (request.frame.order, request.id, attempt))
        self.fill_slots()

    def withdraw(self, request: Request) -> None:
        if backoff := self._backoffs.pop(request.id, None):
            backoff.cancel()
        if attempt := self.attempts.pop(request.id, None):
            attempt.follower = None
            if not attempt.is_given_up:
                attempt.give_up()
            if attempt.is_running:
                self._unwinding[attempt] = None

    def release(self, slots: int) -> None:
        self._taken -= slots
        if not self._taken:
            self._alone = None

    def fill_slots(self) -> None:
        while self._taken < self.slots and self._alone is None and (queue := self._next_queue()):
            attempt = queue[0][2]
            is_alone = self.watched.get(attempt.request.id) if self.watched else None
            if is_alone and self._taken:
                return
            heapq.heappop(queue)
            self._taken += 1
            if attempt.pool is not None:
                attempt.pool.enter(attempt.tuning.get("cost", 1))
            if is_alone is None:
                self._start(attempt)
            else:
                attempt.is_alone = is_alone
                self._alone = attempt if is_alone else None
                self._listener.attempt_starting(attempt, partial(self._start, attempt))

    def _next_queue(self) -> _Queue | None:
        best = None
        for pool, queue in self._queues.items():
            while queue and queue[0][2].is_given_up:
                heapq.heappop(queue)
            if not queue or (best is not None and best[0] < queue[0]):
                continue
            if pool is None or pool.admits(queue[0][2].tuning.get("cost", 1), self.fill_slots):
                best = queue
        return best

    def _start(self, attempt: Attempt) -> None:
        request, performer = attempt.request, attempt.performer
        attempt.started = clock.now()
        if attempt.is_given_up:
            attempt.fail(StepError("Cancelled", ""))
            return self._ended(attempt)
        argument = request.argument if request.kind is Kind.STEP or not request.view else request.view.input
        attempt.input = encode(argument)
        if performer.secrets is not None and request.view and request.node.templates:
            try:
                argument = decode(
                    encode(late_argument(request, AttemptView(request.view, attempt.info, performer.secrets)))
                )
            except ExpressionError as error:
                attempt.fail(StepError(EXPRESSION_ERROR, str(error), is_retryable=False))
                return self._ended(attempt)
        elif type(argument) is dict or type(argument) is list:
            argument = decode(attempt.input)  # The step may change its copy.
        attempt.start(argument, self._context, self._loop, self._services.threads)
        seconds = attempt.tuning.get("timeout", _HTTP_TIMEOUT_SECONDS if request.node.type == "http" else None)
        if seconds is not None:
            attempt.limit_time(seconds, self._loop, self._timed_out)
        return None

    def _timed_out(self, attempt: Attempt) -> None:
        self._unwinding[attempt] = None
        self._report(attempt, holds_slot=False)

    def _ended(self, attempt: Attempt) -> None:
        """The attempt's code has returned."""
        if attempt.pool is not None:
            attempt.pool.exit(attempt.error.retry_after if attempt.error else None)
        if not attempt.is_given_up:
            return self._report(attempt, holds_slot=True)
        self._unwinding.pop(attempt, None)
        if attempt.error is None:
            return self._listener.attempt_ended(attempt, None, True)
        self.release(1)
        if attempt.follower is not None:
            attempt.follower()
        return self.fill_slots()

    def _report(self, attempt: Attempt, holds_slot: bool) -> None:
        request, error, number = attempt.request, attempt.error, attempt.info.attempt
        if error is None or not error.is_retryable or number > attempt.tuning.get("retries", 0):
            del self.attempts[request.id]
            return self._listener.attempt_ended(attempt, None, holds_slot)
        base = attempt.tuning.get("retry_delay", 1.0)
        backoff = min(base * 2 ** min(number - 1, 60), max(base, _LONGEST_BACKOFF_SECONDS))
        delay = max(backoff * random.uniform(1, 1.25), error.retry_after or 0)
        self._listener.attempt_ended(attempt, clock.now() + delay, holds_slot)
        if attempt.is_running:
            due = self._loop.time() + delay
            attempt.follower = lambda: self.submit(request, number + 1, due - self._loop.time())
        else:
            self.submit(request, number + 1, delay)
        return None

    async def close(self) -> None:
        """Cancel what is left, and give cancelled steps a moment to clean up."""
        for attempt in list(self.attempts.values()):
            self.withdraw(attempt.request)
        for pool, limits in self._memberships:
            pool.leave(limits, self.fill_slots)
        if tasks := [attempt.task for attempt in self._unwinding if attempt.task]:
            await asyncio.wait(tasks, timeout=_SECONDS_TO_UNWIND)
