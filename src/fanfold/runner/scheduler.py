"""Decides when each step's attempts run: slots, pools, and the waits between attempts.

- An attempt takes one of the run's slots when it starts. It gives that back only once its result is on disk, so that
  a crash repeats no more steps than there are slots.
- Of the attempts that could start, the one of the earliest item goes first. One that waits for its pool holds no slot.
- After a crash, the steps that were in flight are *watched*: their starts are recorded. One that has been seen to start
  before two crashes runs alone, which tells whether it is the cause.
"""

from __future__ import annotations

import asyncio
import bisect
import contextvars
import logging
import math
import random
from collections import deque
from typing import Any, Protocol

from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.effects import Request
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.fingerprints import FORMAT_1_LENGTH
from fanfold.plan.model import PlanNode
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt, describe_abandoned, forks
from fanfold.runner.job import Job
from fanfold.runner.limiters import Limiter
from fanfold.runner.reuse.reuse import Reuse
from fanfold.runner.services import Services
from fanfold.runner.shelf import unshelved
from fanfold.steps.current import StepInfo
from fanfold.steps.secrets import Secrets
from fanfold.steps.types import BoundStep

_logger = logging.getLogger("fanfold")

_LONGEST_BACKOFF_SECONDS = 3600.0
_SECONDS_TO_UNWIND = 5.0
_SECONDS_FOR_UNWANTED_CALLS = 60.0

_Queue = deque[tuple[tuple[int, ...], int, Request, int, dict[str, Any]]]
"""Each step's item order and request number, by which it is sorted, and its request, attempt number and tuning.

Most steps arrive in order, which makes this cheaper than a heap.
"""


class Listener(Protocol):
    def attempt_ended(self, attempt: Attempt, holds_slot: bool) -> None:
        """If it holds a slot, call `release` once this is on disk."""

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        """It had been given up. Call `release` once this is on disk."""

    def given_up_attempt_gone(self) -> None:
        """An attempt that had been given up has returned, or has been abandoned."""

    def attempt_starting(self, attempt: Attempt, is_alone: bool) -> None:
        """Start this watched attempt once it is on disk that it is starting."""


class Scheduler:
    def __init__(self, listener: Listener, job: Job, services: Services) -> None:
        self.loop = asyncio.get_running_loop()
        self.threads = services.threads
        self.context = contextvars.copy_context()
        self.forks = len(forks)
        self.watched: dict[Request, bool] = {}
        """Whether each must run alone."""
        self.attempts: dict[Request, Attempt] = {}
        """Those that have a slot."""
        self.reuse: Reuse | None = None
        self.held_by_earlier_calls = 0
        """The slots of calls that were still finishing when this run was last left."""
        self.finishing: dict[Attempt, None] = {}
        """The attempts that have been given up, and are still running in threads."""
        self.unwinding: dict[Attempt, None] = {}
        """The attempts that have been given up, and whose tasks have yet to end."""
        self.abandoned: dict[str, tuple[int, str]] = {}
        """For each node, how many of its attempts were abandoned, and the address of the first."""
        self._listener, self._job, self._services = listener, job, services
        self._salt = f"{job.run_id} {job.settings.salt}".strip()
        self._resources = job.attachments.get("resources")
        self._slots, self._taken = job.slots, 0
        self._is_closed = self._runs_one_alone = False
        self._backoffs: dict[Request, asyncio.TimerHandle] = {}

        self._equipment: dict[PlanNode, tuple[BoundStep, Limiter | None, Secrets | None]] = {}
        for node, step in job.steps.items():
            pool = node.settings.get("pool", step.limits)
            self._equipment[node] = step, services.limiter(pool) if pool else None, Secrets() if node.is_late else None
        self._queues: dict[Limiter | None, _Queue] = {limiter: deque() for _, limiter, _ in self._equipment.values()}
        declared = [pool for plan in job.plan.with_subplans() for pool in plan.document.pools.items()]
        self._memberships = [(services.limiter(name), limits) for name, limits in declared]
        for limiter, limits in self._memberships:
            limiter.join(limits)
        self._watched_attempts = services.loop_watch.attempts if job.steps else {}
        self._watched_attempts[self] = self.attempts

    def widen(self, slots: int) -> None:
        """A split that asks for more branches than there are slots gets them, unless the run has a limit of its own."""
        if not (self._job.settings.concurrency or self._job.plan.document.concurrency):
            self._slots = max(self._slots, slots)

    # Queueing

    def submit(self, request: Request, number: int = 1, delay: float = 0) -> None:
        """Queue an attempt. Nothing starts before `fill_slots`, so that the earliest items can go first."""
        if delay > 0:
            self._backoffs[request] = self.loop.call_later(delay, self._after_backoff, request, number)
            return
        node, limiter = request.node, self._equipment[request.node][1]
        tuning = self._tune(request, number) if limiter or node.tuning.computed else node.tuning.fixed
        if tuning is not None:
            queue, place = self._queues[limiter], (request.order, request.number, request, number, tuning)
            if not queue or queue[-1] < place:
                queue.append(place)
            else:
                bisect.insort(queue, place)

    def _tune(self, request: Request, number: int) -> dict[str, Any] | None:
        """Return None if that fails, and with it the step."""
        attempt = self._new_attempt(request, number, request.node.tuning.fixed)
        try:
            if request.node.tuning.computed and (scope := unshelved(request)[1]) is not None:
                attempt.tuning = request.node.tuning.evaluate(attempt.late_scope(scope))
            if attempt.limiter and (cost := attempt.tuning.get("cost", 1)) > attempt.limiter.largest_cost:
                raise ExpressionError(f"cost: {cost:g} is more than the pool's whole rate, so it could never start")
        except ExpressionError as error:
            attempt.fail(StepError(EXPRESSION_ERROR, str(error), is_retryable=False))
            self._listener.attempt_ended(attempt, holds_slot=False)
            return None
        return attempt.tuning

    def _new_attempt(self, request: Request, number: int, tuning: dict[str, Any]) -> Attempt:
        run_id, (step, limiter, secrets) = self._job.run_id, self._equipment[request.node]
        salt, place = f"{self._salt} on_partial" if request.is_cleanup else self._salt, request.place
        if self.reuse is not None:
            place, forced = self.reuse.key_parts(request)
            salt += forced and f" after {forced}"
        # A run of store format 1 keeps its keys, which rest on the part of a fingerprint that it had.
        info = StepInfo(
            run_id, request.address, number, self._resources, request.fingerprint[:FORMAT_1_LENGTH], salt, place
        )
        if secrets is not None:
            info._mask = secrets.mask
        return Attempt(self, request, info, tuning, step, limiter, secrets, clock.now())

    def _after_backoff(self, request: Request, number: int) -> None:
        del self._backoffs[request]
        self.submit(request, number)
        self.fill_slots()

    def release(self, slots: int) -> None:
        self._taken -= slots
        if not self._taken:
            self._runs_one_alone = False

    def fill_slots(self) -> None:
        free = 0 if self._is_closed else self._slots - self.held_by_earlier_calls
        while self._taken < free and not self._runs_one_alone and (queue := self._next_queue()):
            _, _, request, number, tuning = queue[0]
            is_alone = self.watched.get(request)
            if is_alone and self._taken:
                return
            queue.popleft()
            self._taken += 1
            attempt = self.attempts[request] = self._new_attempt(request, number, tuning)
            if attempt.limiter is not None:
                attempt.limiter.enter(tuning.get("cost", 1))
            if is_alone is None:
                attempt.start()
            else:
                self._runs_one_alone = is_alone
                self._listener.attempt_starting(attempt, is_alone)
        if self.finishing and self._taken >= self._slots and any(self._queues.values()):
            self._lose_patience()

    def _lose_patience(self) -> None:
        """Calls that nobody wants, such as the losers of races, must not keep other steps from a slot for ever."""
        for attempt in self.finishing:
            if attempt.abandon_at == math.inf:
                attempt.give_up(_SECONDS_FOR_UNWANTED_CALLS)

    def _next_queue(self) -> _Queue | None:
        best = None
        for limiter, queue in self._queues.items():
            while queue and not queue[0][2].is_open:
                queue.popleft()
            if not queue or (best is not None and best[0] < queue[0]):
                continue
            if limiter is None or limiter.admits(queue[0][4].get("cost", 1), self.fill_slots):
                best = queue
        return best

    # Hearing from attempts

    def attempt_returned(self, attempt: Attempt) -> None:
        error = attempt.error
        if attempt.limiter is not None:
            attempt.limiter.exit(error.retry_after if error and "pool" in attempt.request.node.settings else None)
        if not attempt.is_given_up:
            del self.attempts[attempt.request]
            if error is None:
                self._listener.attempt_ended(attempt, holds_slot=True)
            else:
                self._report_failure(attempt, error, holds_slot=True)
            return
        was_in_thread = self._lose_track_of(attempt)
        # What a coroutine returns once it has timed out may be only a part. A thread never learns of its timeout.
        is_whole = not attempt.has_timed_out or (was_in_thread and attempt.follower is None)
        if attempt.output is not None and is_whole:
            self._listener.attempt_succeeded_late(attempt)
        else:
            self._go_on_without(attempt)

    def attempt_timed_out(self, attempt: Attempt, error: StepError) -> None:
        self._keep_track_of(attempt)
        self._report_failure(attempt, error, holds_slot=False)

    def attempt_abandoned(self, attempt: Attempt) -> None:
        request = attempt.request
        count, first = self.abandoned.get(request.node_path, (0, request.address))
        self.abandoned[request.node_path] = count + 1, first
        if not count and not self._is_closed:
            _logger.warning("run %s: %s", self._job.run_id, describe_abandoned(1, first))
        if attempt.task is not None:
            self._services.abandon(attempt.task)
        if attempt.limiter is not None:
            attempt.limiter.exit(None)
        self._lose_track_of(attempt)
        self._go_on_without(attempt)

    def _report_failure(self, attempt: Attempt, error: StepError, holds_slot: bool) -> None:
        request, number = attempt.request, attempt.info.attempt
        if not error.is_retryable or number > attempt.tuning.get("retries", 0):
            self._listener.attempt_ended(attempt, holds_slot)
            return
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

    # Giving up

    def withdraw(self, request: Request) -> None:
        """If it is only queued, it is dropped when its turn comes."""
        if backoff := self._backoffs.pop(request, None):
            backoff.cancel()
        if attempt := self.attempts.pop(request, None):
            attempt.follower = None
            if not attempt.is_given_up:
                attempt.give_up(request.cut_off_after)
            self._keep_track_of(attempt)

    def _keep_track_of(self, given_up: Attempt) -> None:
        if given_up.is_running:
            (self.finishing if given_up.is_in_thread else self.unwinding)[given_up] = None

    def _lose_track_of(self, given_up: Attempt) -> bool:
        """Return whether it ran in a thread."""
        self.attempts.pop(given_up.request, None)
        was_in_thread = given_up in self.finishing
        (self.finishing if was_in_thread else self.unwinding).pop(given_up, None)
        self._listener.given_up_attempt_gone()
        return was_in_thread

    def _go_on_without(self, given_up: Attempt) -> None:
        self.release(1)
        if given_up.follower is not None:
            given_up.follower()
        self.fill_slots()

    def withdraw_all(self) -> None:
        self._is_closed = True
        for request in [*self._backoffs, *self.attempts]:
            self.withdraw(request)

    async def close(self) -> None:
        """Call this after `withdraw_all`. If a commit has failed, cancelled steps still need a moment to clean up."""
        for limiter, limits in self._memberships:
            limiter.leave(limits, self.fill_slots)
        self._watched_attempts.pop(self, None)
        if tasks := [attempt.task for attempt in self.unwinding if attempt.task]:
            for task in (await asyncio.wait(tasks, timeout=_SECONDS_TO_UNWIND))[1]:
                self._services.abandon(task)
