"""Decides when each step's attempts run: slots, pools, and the waits between attempts.

- An attempt takes one of the run's slots when it starts. It gives that back only once its result is on disk, so that
  a crash repeats no more steps than there are slots.
- Of the attempts that could start, the one of the earliest item goes first. One that waits for the cache, for a
  credential or for its pools holds no slot.
- After a crash, the steps that were in flight are *watched*: their starts are recorded. One that has been seen to start
  before two crashes runs alone, which tells whether it is the cause.
"""

from __future__ import annotations

import asyncio
import contextvars
from itertools import groupby, islice
from operator import attrgetter
from typing import Protocol

from msgspec.structs import replace

from fanfold.base.exact import Encoded, decode_exactly
from fanfold.document.model import CREDENTIALS, UNDO
from fanfold.errors import StepError, StoreError
from fanfold.expr import ExpressionError
from fanfold.machine.effects import Kind, Request
from fanfold.machine.failures import EXPRESSION_ERROR, UNKNOWN_OUTCOMES, FailureRecord
from fanfold.machine.fingerprints import FORMAT_1_LENGTH
from fanfold.runner import clock, retries
from fanfold.runner.allowances import Allowances
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.attempts import Attempt, forks
from fanfold.runner.cache import Cache
from fanfold.runner.cache_keys import CacheKeys
from fanfold.runner.credentials import Credentials, can_stop_the_run, is_worth_repeating, note_success
from fanfold.runner.given_up import GivenUp
from fanfold.runner.job import Job
from fanfold.runner.reuse.reuse import Reuse
from fanfold.runner.services import Services
from fanfold.runner.shared_task import SharedTask
from fanfold.runner.shelf import unshelved
from fanfold.runner.tickets import Line, Lines, Ticket
from fanfold.steps.current import StepInfo
from fanfold.steps.python.function import NotBegun
from fanfold.store.cache import salt_of
from fanfold.store.store import Claim

_UNAUTHORIZED = 401


class Listener(Protocol):
    def attempt_ended(self, attempt: Attempt, holds_slot: bool) -> None:
        """If it holds a slot, call `release` once this is on disk."""

    def attempt_succeeded_late(self, attempt: Attempt) -> None:
        """It had been given up. Call `release` once this is on disk."""

    def answer_from_cache(self, request: Request, output: Encoded) -> None: ...

    def unrecorded_attempt_gone(self) -> None:
        """An attempt of which the journal hears nothing more has returned, or has been abandoned."""

    def slots_taken(self) -> None:
        """Attempts have started, perhaps after a wait and so outside any turn of the driver."""

    def attempt_starting(self, attempt: Attempt, is_alone: bool | None) -> None:
        """Start it after the next commit. If it is watched, that commit must say so, and whether it runs alone."""

    def withdrawn(self, request: Request) -> None:
        """An unwanted step will make no further call."""

    def halt(self, reason: FailureRecord) -> None:
        """Stop the run once the steps under way have ended."""

    def break_off(self, error: StoreError) -> None: ...


class Scheduler:
    def __init__(self, listener: Listener, job: Job, services: Services, store: AsyncStore, claim: Claim) -> None:
        self.loop = asyncio.get_running_loop()
        self.threads, self.shared_task = services.threads, SharedTask()
        self.context = contextvars.copy_context()
        self.forks = len(forks)
        self.watched: dict[Request, bool] = {}
        """Whether each must run alone."""
        self.attempts: dict[Request, Attempt] = {}
        """Those that have a slot."""
        self.reuse: Reuse | None = None
        self.held_by_earlier_calls = 0
        """The slots of calls that were still finishing when this run was last left."""
        self.given_up = GivenUp(job.run_id, services.abandon)
        self.is_halted = False
        """No further attempt is let through, except to undo."""
        self.undoable: dict[Request, bool] = {}
        """The steps with an `undo` that have been submitted, and whether each is possibly done."""
        self._listener, self._job, self._store, self._claim = listener, job, store, claim
        self._salt = f"{job.run_id} {job.settings.salt}".strip()
        self._resources = job.attachments.get("resources")
        self._secrets = job.secrets if job.secrets.is_needed else None
        self._slots, self._taken = job.slots, 0
        self._is_closed = self._runs_one_alone = self._is_filling = False
        self._backoffs: dict[Request, asyncio.TimerHandle] = {}
        self._lines = Lines(self.fill_slots)
        self._credentials = Credentials(job.secrets, self.submit, self.queue, self._fail)
        self._cache_keys = CacheKeys(job, self._credentials.sources_of)
        self.cache = Cache(self, job, store, claim, listener.answer_from_cache, listener.break_off)
        self.allowances = Allowances(job, services.pools, listener.break_off)
        self._simple = {
            node: draws
            for node in job.steps
            if not (node.credentials or node.serves or node.nested or "cache" in node.tuning)
            and (draws := self.allowances.fixed_draws(node)) is not None
        }
        """See `Ticket.is_simple`. They are most steps, and take a shorter way."""
        self._watched_attempts = services.loop_watch.attempts if job.steps else {}
        self._watched_attempts[self] = self.attempts

    async def open(self) -> None:
        store = self._store
        if self._cache_keys.cached:
            self._cache_keys.salt = await store.call(salt_of, store.blocking.database)
        if not self._claim.is_new_run:
            self.allowances.budgets.spent = await store.call(store.blocking.spending, self._claim.run)

    def widen(self, slots: int) -> None:
        """A split that asks for more branches than there are slots gets them, unless the run has a limit of its own."""
        if not (self._job.settings.concurrency or self._job.plan.document.concurrency):
            self._slots = max(self._slots, slots)

    # Queueing

    def submit(self, request: Request, number: int = 1, delay: float = 0) -> None:
        """Queue an attempt. Nothing starts before `fill_slots`, so that the earliest items can go first."""
        if request.is_unwanted and not self.undoable.get(request):
            self._listener.withdrawn(request)
            return
        if delay > 0:
            self._backoffs[request] = self.loop.call_later(delay, self._after_backoff, request, number)
            return
        node = request.node
        if (draws := self._simple.get(node)) is not None:
            self._lines.add(Ticket(request.order, request.number, request, number, node.tuning.fixed, draws, True))
            return
        ticket = Ticket(request.order, request.number, request, number, node.tuning.fixed)
        try:
            if node.tuning.computed and (scope := unshelved(request)[1]) is not None:
                ticket.tuning = node.tuning.evaluate(self._new_attempt(ticket).late_scope(scope))
            ticket.draws = self.allowances.draws_of(node, ticket.tuning)
            self._credentials.sources_of(request)
            is_cached = node in self._cache_keys.cached and not self.cache.is_caller(request)
            key = self._cache_keys.key_of(ticket) if is_cached else None
        except ExpressionError as error:
            self._fail(ticket, StepError(EXPRESSION_ERROR, str(error), is_retryable=False))
            return
        if key is None:
            self._lines.add(ticket)
        else:
            self.cache.submit(ticket, key)

    def submit_new(self, requests: list[Request]) -> None:
        """`submit` the first attempts of steps that have no nested ones."""
        for node, alike in groupby(requests, attrgetter("node")):
            if (draws := self._simple.get(node)) is None:
                for request in alike:
                    self.submit(request)
            else:
                tuning = node.tuning.fixed
                self._lines.add(*[Ticket(each.order, each.number, each, 1, tuning, draws, True) for each in alike])

    def queue(self, ticket: Ticket) -> None:
        self._lines.add(ticket)

    def _after_backoff(self, request: Request, number: int) -> None:
        del self._backoffs[request]
        self.submit(request, number)
        self.fill_slots()

    def is_forced(self, request: Request) -> bool:
        return self.reuse is not None and self.reuse.is_forced(request)

    def _new_attempt(self, ticket: Ticket) -> Attempt:
        request = ticket.request
        salt, place = f"{self._salt} on_partial" if request.is_cleanup else self._salt, request.place
        if self.reuse is not None and not (request.node.is_credential or request.kind == Kind.NOTICE):
            place, forced = self.reuse.key_parts(request)
            salt += forced and f" after {forced}"
        # A run of store format 1 keeps its keys, which rest on the part of a fingerprint that it had.
        asked, node = request.fingerprint[:FORMAT_1_LENGTH], request.node
        info = StepInfo(
            self._job.run_id, request.address, ticket.attempt, self._resources, asked, salt, place, node.pools
        )
        if self._secrets is not None:
            info.holds_secret = self._secrets.are_in
        return Attempt(self, ticket, request, info, ticket.tuning, self._job.steps[node], self._secrets, clock.now())

    def _fail(self, ticket: Ticket, error: StepError) -> None:
        """Fail an attempt that cannot be made."""
        if ticket.request.is_open:
            attempt = self._new_attempt(ticket)
            attempt.fail(error)
            self._report_failure(attempt, holds_slot=False)

    # Starting

    def release(self, slots: int) -> None:
        self._taken -= slots
        if not self._taken:
            self._runs_one_alone = False

    def fill_slots(self) -> None:
        if self._is_filling:  # An attempt that fails at once has called this again.
            return
        self._is_filling, taken = True, self._taken
        try:
            free = 0 if self._is_closed else self._slots - self.held_by_earlier_calls
            while self._taken < free and not self._runs_one_alone:
                if (line := self._lines.take_first()) is None:
                    break
                has_moved = self._serve(line, free)
                self._lines.put_forward(line)
                if not has_moved:
                    return
        finally:
            self._is_filling = False
            if self._taken > taken:
                self._listener.slots_taken()
        if self.given_up.finishing and self.is_full and self._lines:
            self.given_up.lose_patience()

    def _serve(self, line: Line, free: int) -> bool:
        """Deal with the first step of a line. Return False if it has to run alone, and all must wait for that."""
        first = line.tickets[0]
        if not first.request.is_open or (first.request.is_unwanted and not self.undoable.get(first.request)):
            line.tickets.popleft()
        elif self.is_halted and first.request.node.serves not in (UNDO, CREDENTIALS):
            line.is_set_aside = True
        elif first.is_simple and not self.watched:
            self._start_simple_steps(line, 1 if self._lines.fronts else free - self._taken)
        elif self._taken and self.watched.get(first.request):
            return False
        else:
            self._let_through(line)
        return True

    def _start_simple_steps(self, line: Line, most: int) -> None:
        """Start the first steps of a line that are all of one node, since their pools can be taken in one go."""
        tickets, hold, count = line.tickets, None, 0
        node, draws = tickets[0].request.node, tickets[0].draws
        for ticket in islice(tickets, 1 if node.pools and self._job.steps[node].announces_start else most):
            if ticket.request.node is not node or not ticket.request.is_open:
                break
            count += 1
        if draws:
            if (hold := self.allowances.pools.take(draws, line.wake, count)) is None:
                line.is_set_aside = True
                return
            count = hold.count
            self.allowances.simple_attempts[node] += count
        self._taken += count
        for ticket in [tickets.popleft() for _ in range(count)]:
            attempt = self.attempts[ticket.request] = self._new_attempt(ticket)
            attempt.hold = hold
            attempt.start()

    def _let_through(self, line: Line) -> None:
        """Start the first step of a line, if its credentials, its budgets and its pools allow."""
        ticket = line.tickets[0]
        request, allowances = ticket.request, self.allowances
        sources = self._credentials.sources_of(request)
        tokens = {name: source.token for name, source in sources.items() if source.token}
        if reason := allowances.why_unaffordable(ticket, line):
            if request.is_cleanup or request.is_unwanted:
                self._fail(line.tickets.popleft(), StepError(reason.type, reason.message, is_retryable=False))
            else:
                self._halt(reason)
        elif line.is_set_aside or (hold := allowances.pools.take(ticket.draws, line.wake)) is None:
            line.is_set_aside = True
        elif len(tokens) < len(sources):
            # It is fetched only now that the pools would let the step through, or it might expire during the wait.
            self._credentials.wait_for(sources, line.tickets.popleft())
            hold.end()
        else:
            self._taken += 1
            self._runs_one_alone = self.watched.get(request, False)
            attempt = self.attempts[request] = self._new_attempt(line.tickets.popleft())
            attempt.hold, attempt.tokens = hold, tokens
            allowances.charge(attempt)
            attempt.must_be_recorded |= request in self.undoable or request.kind == Kind.UNDO
            if not self.cache.must_reserve(attempt):
                self.start(attempt)

    def start(self, attempt: Attempt) -> None:
        is_alone = self.watched.get(attempt.request)
        if is_alone is None and not attempt.must_be_recorded:
            attempt.start()
        else:
            self._listener.attempt_starting(attempt, is_alone)

    def take_back(self, attempt: Attempt) -> None:
        """Free all that an attempt has been given, before it has begun."""
        attempt.give_up(None)
        attempt.start()

    def go_on(self) -> None:
        if self.is_halted:
            self.is_halted = False
            self._lines.wake_all()

    def _halt(self, reason: FailureRecord) -> None:
        self.is_halted = True
        self._listener.halt(reason)

    def _recall(self) -> None:
        """A step that waits for the store or for a worker is not under way, unless it has an undo."""
        for request, attempt in self.attempts.items():
            attempt.is_recalled = not (request.node.nested or request.node.serves)
        for node, step in self._job.steps.items():
            if step.recall is not None and UNDO not in node.nested:
                step.recall()

    @property
    def is_full(self) -> bool:
        return self._taken >= self._slots

    @property
    def has_backlog(self) -> bool:
        return bool(self._lines.fronts) and len(self._lines.fronts[0][-1].tickets) >= 2 * self._slots

    @property
    def has_steps_under_way(self) -> bool:
        return not all(attempt.is_given_up for attempt in self.attempts.values())

    # Hearing from attempts

    def attempt_returned(self, attempt: Attempt) -> None:
        if attempt.is_given_up:
            self._given_up_attempt_returned(attempt)
            return
        del self.attempts[attempt.request]
        if attempt.error is not None:
            self._attempt_failed(attempt, attempt.error)
        elif attempt.costs is not None:
            self._report_success(attempt)
        else:  # It has taken the shorter way.
            self._listener.attempt_ended(attempt, holds_slot=True)
            if (hold := attempt.hold) is not None:
                if attempt.info.real_costs or (attempt.step.announces_start and attempt.request.node.pools):
                    self.allowances.settle(attempt)
                else:
                    hold.end()

    def _report_success(self, attempt: Attempt) -> None:
        note_success(attempt.tokens or {})
        if attempt.request.node.is_credential:
            assert attempt.output is not None
            self._credentials.fetched(attempt.request, decode_exactly(*attempt.output, self._job.workflow.pickler))
            self._forget(attempt)
        else:
            self._listener.attempt_ended(attempt, holds_slot=True)
            self.cache.succeeded(attempt)
            self.allowances.settle(attempt)

    def _attempt_failed(self, attempt: Attempt, error: StepError) -> None:
        request = attempt.request
        retries.judge(error, request.node.settings.get("no_retry", ()))
        if retries.is_of_type(error, "fanfold.Stop") and can_stop_the_run(request):
            if not request.node.is_credential or self._credentials.stopped(request, error):
                self._halt(FailureRecord("Stop", error.message, address=request.address, item=request.label))
                self.loop.call_soon(self._recall)  # By then, those that have only just started are in line too.
            self._forget(attempt)
        elif isinstance(error, NotBegun):
            attempt.was_made = False
            self.queue(attempt.ticket)
            self._forget(attempt)
        elif attempt.tokens and error.status == _UNAUTHORIZED and is_worth_repeating(attempt.ticket, attempt.tokens):
            self.queue(replace(attempt.ticket, is_repeat=True))
            if request.is_unwanted:
                self.unwant(request)
            self._forget(attempt)
        else:
            # The pause comes first, or the next step would get through before it.
            self.allowances.settle(attempt, error.retry_after)
            self._report_failure(attempt, holds_slot=True)

    def _forget(self, attempt: Attempt) -> None:
        """Be done with an attempt that is not recorded."""
        self.release(1)
        self.allowances.settle(attempt)
        self._listener.unrecorded_attempt_gone()
        self.fill_slots()

    def _given_up_attempt_returned(self, attempt: Attempt) -> None:
        was_in_thread = attempt in self.given_up.finishing
        self._lose_track_of(attempt)
        # What a coroutine returns once it has timed out may be only a part. A thread never learns of its timeout.
        is_whole = not attempt.has_timed_out or (was_in_thread and attempt.follower is None)
        if attempt.output is not None and is_whole and not attempt.request.node.is_credential:
            self._listener.attempt_succeeded_late(attempt)
            self.cache.succeeded(attempt)
            self.allowances.settle(attempt)
        else:
            self._go_on_without(attempt)

    def attempt_timed_out(self, attempt: Attempt, error: StepError) -> None:
        retries.judge(error, attempt.request.node.settings.get("no_retry", ()))
        self.given_up.add(attempt)
        self._report_failure(attempt, holds_slot=False)

    def attempt_abandoned(self, attempt: Attempt) -> None:
        self.given_up.abandon(attempt, is_worth_a_warning=not self._is_closed)
        self._lose_track_of(attempt)
        self._go_on_without(attempt)

    def _report_failure(self, attempt: Attempt, holds_slot: bool) -> None:
        request, number, error = attempt.request, attempt.info.attempt, attempt.error
        assert error is not None
        delay = retries.delay_after(error, number, attempt.tuning)
        if request in self.undoable:
            self.undoable[request] = error.type in UNKNOWN_OUTCOMES or (self.undoable[request] and not attempt.was_made)
            delay = None if request.is_unwanted and not self.undoable[request] else delay
        attempt.retry_at = None if delay is None else clock.now() + delay
        if not request.node.is_credential:
            self._listener.attempt_ended(attempt, holds_slot)
        if delay is not None:
            self._retry(attempt, delay)
        elif request.node.is_credential:
            self._credentials.failed(request, error)
        elif not attempt.is_running:
            self.cache.leave(request)
        if request.node.is_credential and holds_slot:
            self._forget(attempt)

    def _retry(self, failed: Attempt, delay: float) -> None:
        """The next attempt never runs beside one that has timed out and has not returned."""
        request, number, due = failed.request, failed.info.attempt + 1, self.loop.time() + delay
        if failed.is_running:
            failed.follower = lambda: self.submit(request, number, due - self.loop.time())
        else:
            self.submit(request, number, delay)

    # Giving up

    def unwant(self, request: Request) -> None:
        """Withdraw a step that has an `undo`, unless a call of it is under way or is possibly done."""
        attempt = self.attempts.get(request)
        if self.undoable.get(request) is False and attempt is None:
            self.withdraw(request)
            self._listener.withdrawn(request)

    def withdraw(self, request: Request) -> None:
        """If it is only queued, it is dropped when its turn comes."""
        if backoff := self._backoffs.pop(request, None):
            backoff.cancel()
        if attempt := self.attempts.pop(request, None):
            attempt.follower = None
            if not attempt.is_given_up:
                attempt.give_up(request.cut_off_after)
            self.given_up.add(attempt)
            attempt.start()  # If it had yet to begin, this ends it.
        else:
            self.cache.leave(request)

    def _lose_track_of(self, given_up: Attempt) -> None:
        if self.attempts.get(given_up.request) is given_up:
            del self.attempts[given_up.request]
        self.given_up.remove(given_up)

    def _go_on_without(self, given_up: Attempt) -> None:
        if given_up.follower is not None:
            given_up.follower()
        else:
            self.cache.leave(given_up.request)
        self._forget(given_up)

    def withdraw_all(self) -> None:
        self._is_closed = True
        for request in [*self._backoffs, *self.attempts]:
            self.withdraw(request)

    async def close(self) -> None:
        """Call this after `withdraw_all`."""
        self.cache.close()
        self._watched_attempts.pop(self, None)
        await self.given_up.close()
        await self.allowances.pools.close()
