"""Decides when each step's attempts run: slots, pools, and the waits between attempts."""

from __future__ import annotations

import asyncio
import bisect
import contextvars
import logging
import os
import random
from collections import deque
from collections.abc import Callable, Container
from typing import Any, Protocol

from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.requests import Request
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt, describe_abandoned
from fanfold.runner.job import Job, concurrency_of
from fanfold.runner.performers import AttemptView
from fanfold.runner.pools import Pool
from fanfold.runner.services import Services
from fanfold.steps.current import StepInfo

_logger = logging.getLogger("fanfold")

_LONGEST_BACKOFF_SECONDS = 3600.0
_SECONDS_TO_UNWIND = 5.0

_Queue = deque[tuple[tuple[int, ...], int, Request, int, dict[str, Any]]]
"""Each step's item order, id, request, attempt number and tuning; sorted, so that earlier items come first.

Most steps arrive in that order, which makes this cheaper than a heap.
"""


class Listener(Protocol):
    def attempt_ended(self, attempt: Attempt, holds_slot: bool) -> None:
        """If it holds a slot, call `release` once this is on disk."""

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        """It has been reported as timed out. Call `release` once this is on disk."""

    def attempt_let_go(self) -> None:
        """An attempt that had been given up has returned, or has been abandoned."""

    def attempt_starting(self, attempt: Attempt, is_alone: bool, start: Callable[[], None]) -> None:
        """Call `start` once it is on disk that this watched step is starting."""


class Scheduler:
    def __init__(self, listener: Listener, job: Job, services: Services, open_requests: Container[int]) -> None:
        self.slots = concurrency_of(job.plan, job.setup.concurrency)
        self.key_salt = job.run_id
        self.watched: dict[int, bool] = {}
        """The steps that may have crashed the process, by request, and whether each must run alone."""
        self.attempts: dict[int, Attempt] = {}
        """The attempts that have a slot, by request."""
        self.loop = asyncio.get_running_loop()
        self.threads = services.threads
        self.context = contextvars.copy_context()
        self.pid = os.getpid()
        self.held_by_earlier_calls = 0
        """The slots of calls that were still finishing when this run was last left."""
        self.finishing: dict[Attempt, None] = {}
        """The attempts that have been given up, and are still running in threads."""
        self.unwinding: dict[Attempt, None] = {}
        """The attempts that have been given up, and whose tasks have yet to end."""
        self.abandoned: dict[str, tuple[int, str]] = {}
        """For each node, how many of its attempts were abandoned, and the address of the first."""
        self._services = services
        self._listener = listener
        self._open_requests = open_requests
        self._performers, self._run_id, self._resources = job.performers, job.run_id, job.resources
        self._taken = 0
        self._is_closed = False
        self._runs_one_alone = False
        self._queues: dict[Pool | None, _Queue] = {performer.pool: deque() for performer in job.performers.values()}
        self._backoffs: dict[int, asyncio.TimerHandle] = {}
        self._memberships = [
            (services.pools[name], limits)
            for plan in job.plan.with_subplans()
            for name, limits in plan.document.pools.items()
        ]
        for pool, limits in self._memberships:
            pool.join(limits)
        has_python = any(node.type == "python" for node in job.performers)
        self._watched_attempts = services.loop_watch.attempts if has_python else {}
        self._watched_attempts[self] = self.attempts

    def submit(self, request: Request, number: int = 1, delay: float = 0) -> None:
        """Queue an attempt. Nothing starts before `fill_slots`, so that the earliest items can go first."""
        if delay > 0:
            self._backoffs[request.id] = self.loop.call_later(delay, self._after_backoff, request, number)
            return
        node = request.node
        pool = self._performers[node].pool
        tuning = self._tune(request, number) if pool or node.tuning.computed else node.tuning.fixed
        if tuning is not None:
            queue, place = self._queues[pool], (request.frame.order, request.id, request, number, tuning)
            if not queue or queue[-1] < place:
                queue.append(place)
            else:
                bisect.insort(queue, place)

    def _tune(self, request: Request, number: int) -> dict[str, Any] | None:
        """Return None if that fails, and with it the step."""
        attempt = self._attempt(request, number, request.node.tuning.fixed)
        view, performer = request.view, attempt.performer
        try:
            if view is not None:
                attempt.tuning = view.node.tuning.evaluate(AttemptView(view, attempt.info, performer.secrets))
            if performer.pool and (cost := attempt.tuning.get("cost", 1)) > performer.pool.largest_cost:
                raise ExpressionError(f"cost: {cost:g} is more than the pool's whole rate, so it could never start")
        except ExpressionError as error:
            attempt.fail(StepError(EXPRESSION_ERROR, str(error), is_retryable=False))
            self._listener.attempt_ended(attempt, False)
            return None
        return attempt.tuning

    def _attempt(self, request: Request, number: int, tuning: dict[str, Any]) -> Attempt:
        info = StepInfo(self._run_id, request.address, number, self._resources, request.fingerprint, self.key_salt)
        return Attempt(self, request, self._performers[request.node], info, tuning)

    def _after_backoff(self, request: Request, number: int) -> None:
        del self._backoffs[request.id]
        self.submit(request, number)
        self.fill_slots()

    def withdraw(self, request: Request) -> None:
        """If it is only queued, it is dropped when its turn comes."""
        if backoff := self._backoffs.pop(request.id, None):
            backoff.cancel()
        if attempt := self.attempts.pop(request.id, None):
            attempt.follower = None
            if not attempt.is_given_up:
                attempt.give_up()
            self._keep_track_of(attempt)

    def _keep_track_of(self, given_up: Attempt) -> None:
        if given_up.is_running:
            (self.finishing if given_up.is_in_thread else self.unwinding)[given_up] = None

    def release(self, slots: int) -> None:
        self._taken -= slots
        if not self._taken:
            self._runs_one_alone = False

    def fill_slots(self) -> None:
        free = self.slots - self.held_by_earlier_calls
        while self._taken < free and not self._runs_one_alone and (queue := self._next_queue()):
            _, request_id, request, number, tuning = queue[0]
            is_alone = self.watched.get(request_id)
            if is_alone and self._taken:
                return
            queue.popleft()
            self._taken += 1
            attempt = self.attempts[request_id] = self._attempt(request, number, tuning)
            if attempt.performer.pool is not None:
                attempt.performer.pool.enter(tuning.get("cost", 1))
            if is_alone is None:
                attempt.start()
            else:
                self._runs_one_alone = is_alone
                self._listener.attempt_starting(attempt, is_alone, attempt.start)

    def _next_queue(self) -> _Queue | None:
        best = None
        for pool, queue in self._queues.items():
            while queue and queue[0][1] not in self._open_requests:
                queue.popleft()
            if not queue or (best is not None and best[0] < queue[0]):
                continue
            if pool is None or pool.admits(queue[0][4].get("cost", 1), self.fill_slots):
                best = queue
        return best

    def attempt_timed_out(self, attempt: Attempt) -> None:
        assert attempt.error is not None
        self._keep_track_of(attempt)
        self._report(attempt, attempt.error, holds_slot=False)

    def attempt_returned(self, attempt: Attempt) -> None:
        error, pool = attempt.error, attempt.performer.pool
        if pool is not None:
            pool.exit(error.retry_after if error and "pool" in attempt.request.node.settings else None)
        if not attempt.is_given_up:
            del self.attempts[attempt.request.id]
            return self._listener.attempt_ended(attempt, True) if error is None else self._report(attempt, error, True)
        was_in_thread = self._lose_track_of(attempt)
        if error is None:
            return self._listener.attempt_ended(attempt, holds_slot=True)
        # What a coroutine returns once it is cancelled may be only a part. A thread never learns of its timeout.
        if was_in_thread and attempt.output is not None and attempt.follower is None:
            return self._listener.attempt_succeeded_late(attempt)
        return self._go_on_without(attempt)

    def attempt_abandoned(self, attempt: Attempt) -> None:
        request = attempt.request
        count, first = self.abandoned.get(request.node_path, (0, request.address))
        self.abandoned[request.node_path] = count + 1, first
        if not count and not self._is_closed:
            _logger.warning("run %s: %s", self._run_id, describe_abandoned(1, first))
        if attempt.task is not None:
            self._services.abandon(attempt.task)
        if attempt.performer.pool is not None:
            attempt.performer.pool.exit(None)
        self._lose_track_of(attempt)
        self._go_on_without(attempt)

    def _lose_track_of(self, given_up: Attempt) -> bool:
        """Return whether it ran in a thread."""
        self.attempts.pop(given_up.request.id, None)
        was_in_thread = given_up in self.finishing
        (self.finishing if was_in_thread else self.unwinding).pop(given_up, None)
        self._listener.attempt_let_go()
        return was_in_thread

    def _go_on_without(self, given_up: Attempt) -> None:
        self.release(1)
        if given_up.follower is not None:
            given_up.follower()
        self.fill_slots()

    def _report(self, attempt: Attempt, error: StepError, holds_slot: bool) -> None:
        request, number = attempt.request, attempt.info.attempt
        if not error.is_retryable or number > attempt.tuning.get("retries", 0):
            return self._listener.attempt_ended(attempt, holds_slot)
        base = attempt.tuning.get("retry_delay", 1.0)
        backoff = min(base * 2 ** min(number - 1, 60), max(base, _LONGEST_BACKOFF_SECONDS))
        delay = max(backoff * random.uniform(1, 1.25), error.retry_after or 0)
        attempt.retry_at = clock.now() + delay
        self._listener.attempt_ended(attempt, holds_slot)
        if attempt.is_running:
            due = self.loop.time() + delay
            attempt.follower = lambda: self.submit(request, number + 1, due - self.loop.time())
        else:
            self.submit(request, number + 1, delay)
        return None

    def withdraw_all(self) -> None:
        self._open_requests, self._is_closed = (), True
        for backoff in self._backoffs.values():
            backoff.cancel()
        for attempt in list(self.attempts.values()):
            self.withdraw(attempt.request)

    async def close(self) -> None:
        """Call this after `withdraw_all`. If a commit has failed, cancelled steps still need a moment to clean up."""
        for pool, limits in self._memberships:
            pool.leave(limits, self.fill_slots)
        self._watched_attempts.pop(self, None)
        if tasks := [attempt.task for attempt in self.unwinding if attempt.task]:
            for task in (await asyncio.wait(tasks, timeout=_SECONDS_TO_UNWIND))[1]:
                self._services.abandon(task)
