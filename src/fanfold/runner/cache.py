"""Answers steps from the store's cache, and sees to it that equal calls are made once.

- A step is looked up before it is queued, so a hit waits for no pool and spends nothing.
- Of the steps that miss with one key, the first is the *caller*, and the others wait for it without a slot. If it
  fails or is withdrawn, the next takes its turn.
- The caller reserves the key only when it is about to start. If another run has got there first, it gives its slot
  back and waits too.
"""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from fanfold.base.exact import Encoded, decode_exactly, has_pickles, load
from fanfold.errors import StoreError
from fanfold.machine.effects import Request
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.attempts import Attempt
from fanfold.runner.job import Job
from fanfold.runner.tickets import Ticket
from fanfold.store import cache as stored
from fanfold.store.cache import CachedResult
from fanfold.store.store import Claim

_POLL_SECONDS = 0.05


class Host(Protocol):
    def is_forced(self, request: Request) -> bool: ...

    def queue(self, ticket: Ticket) -> None: ...

    def fill_slots(self) -> None: ...

    def start(self, attempt: Attempt) -> None: ...

    def take_back(self, attempt: Attempt) -> None: ...


class _Call(Struct, eq=False, gc=False):
    key: str
    waiting: list[Ticket]
    is_reserved: bool = False
    not_before: float = 0
    """A result from before this time has been found not to load."""


class Cache:
    def __init__(
        self,
        host: Host,
        job: Job,
        store: AsyncStore,
        claim: Claim,
        on_hit: Callable[[Request, Encoded], None],
        on_error: Callable[[StoreError], None],
    ) -> None:
        self.unsaved: list[CachedResult] = []
        """The run's next commit takes these."""
        self.hits: defaultdict[str, int] = defaultdict(int)
        self._host, self._job, self._store, self._claim = host, job, store, claim
        self._on_hit, self._on_error = on_hit, on_error
        self._started = clock.now()
        self._calls: dict[str, _Call] = {}
        self._callers: dict[Request, _Call] = {}
        self._to_look_up: dict[str, _Call] = {}
        self._to_poll: dict[str, _Call] = {}
        self._to_reserve: list[Attempt] = []
        self._to_release: list[str] = []
        self._has_work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def is_caller(self, request: Request) -> bool:
        return request in self._callers

    def submit(self, ticket: Ticket, key: str) -> None:
        if call := self._calls.get(key):
            call.waiting.append(ticket)
            return
        if not self._to_look_up:
            self._has_work.set()
            self._task = self._task or asyncio.create_task(self._work())
        self._calls[key] = self._to_look_up[key] = _Call(key, [ticket])

    def must_reserve(self, attempt: Attempt) -> bool:
        """If so, the attempt is started or taken back later."""
        call = self._callers.get(attempt.request)
        if call is None or call.is_reserved:
            return False
        self._to_reserve.append(attempt)
        self._has_work.set()
        return True

    def succeeded(self, attempt: Attempt) -> None:
        if call := self._callers.pop(attempt.request, None):
            assert attempt.output is not None
            now = clock.now()
            self.unsaved.append(CachedResult(call.key, now, now + attempt.tuning["cache"], attempt.output))
            del self._calls[call.key]
            for ticket in call.waiting:
                self._hit(ticket, attempt.output)

    def leave(self, request: Request) -> None:
        """The step will give no result."""
        if call := self._callers.pop(request, None):
            self._choose_caller(call)
            self._host.fill_slots()

    def close(self) -> None:
        """The run's reservations lapse with its claim."""
        if self._task is not None:
            self._task.cancel()

    def _hit(self, ticket: Ticket, output: Encoded) -> None:
        if ticket.request.is_open:
            self.hits[ticket.request.node_path] += 1
            self._on_hit(ticket.request, output)

    def _choose_caller(self, call: _Call) -> None:
        while call.waiting:
            if (ticket := call.waiting.pop(0)).request.is_open:
                self._callers[ticket.request] = call
                self._host.queue(ticket)
                return
        del self._calls[call.key]
        if call.is_reserved:
            self._to_release.append(call.key)
            self._has_work.set()

    def _oldest_usable(self, ticket: Ticket, call: _Call, now: float) -> float:
        oldest: float = max(now - ticket.tuning["cache"], call.not_before)
        return max(oldest, self._started) if self._host.is_forced(ticket.request) else oldest

    # Asking the store

    async def _work(self) -> None:
        loop, database, claim = asyncio.get_running_loop(), self._store.blocking.database, self._claim
        renew_at = poll_at = loop.time()
        try:
            while True:
                self._has_work.clear()
                if released := self._to_release:
                    self._to_release = []
                    await self._store.call(stored.release, database, claim.run, released)
                if not any(call.is_reserved for call in self._callers.values()):
                    renew_at = loop.time() + stored.RESERVED_SECONDS / 3
                elif loop.time() >= renew_at:
                    renew_at = loop.time() + stored.RESERVED_SECONDS / 3
                    await self._store.call(stored.renew, database, claim.run, claim.epoch, clock.now())
                if loop.time() >= poll_at:
                    self._to_look_up |= self._to_poll
                    self._to_poll, poll_at = {}, loop.time() + _POLL_SECONDS
                await self._reserve()
                await self._look_up()
                if not (self._to_look_up or self._to_reserve):
                    due = poll_at if self._to_poll else renew_at if self._callers else None
                    alarm = None if due is None else loop.call_at(due + 1e-6, self._has_work.set)
                    await self._has_work.wait()
                    if alarm is not None:
                        alarm.cancel()
        except StoreError as error:
            self._on_error(error)

    async def _look_up(self) -> None:
        calls = {key: self._to_look_up.pop(key) for key in list(itertools.islice(self._to_look_up, stored.MOST_KEYS))}
        if not calls:
            return
        database = self._store.blocking.database
        found, left = await self._store.call(stored.look_up, database, calls, clock.now())
        self._to_look_up |= {key: calls.pop(key) for key in left}
        now = clock.now()
        for result in found:
            self._use(call := calls[result.key], result, now)
            if not call.waiting:
                del calls[call.key], self._calls[call.key]
        # A result that has been committed since the look-up is seen by neither, and `reserve` then finds it.
        reserved = await self._store.call(stored.reserved_keys, database, calls, now) if calls else set()
        for key, call in calls.items():
            if key in reserved and any(ticket.request.is_open for ticket in call.waiting):
                self._to_poll[key] = call
            else:
                self._choose_caller(call)
        self._host.fill_slots()

    def _use(self, call: _Call, result: CachedResult, now: float) -> None:
        if has_pickles(result.output[1]):
            try:
                load(decode_exactly(*result.output, self._job.workflow.pickler))
            except Exception:  # Its class has gone or changed.
                call.not_before = result.created + 1e-6
        waiting, call.waiting = call.waiting, []
        for ticket in waiting:
            if result.created >= self._oldest_usable(ticket, call, now):
                self._hit(ticket, result.output)
            else:
                call.waiting.append(ticket)

    async def _reserve(self) -> None:
        attempts, self._to_reserve = self._to_reserve[: stored.MOST_KEYS], self._to_reserve[stored.MOST_KEYS :]
        calls = {attempt: call for attempt in attempts if (call := self._callers.get(attempt.request))}
        if not calls:
            return
        now = clock.now()
        wanted = {call.key: self._oldest_usable(attempt.ticket, call, now) for attempt, call in calls.items()}
        database, claim = self._store.blocking.database, self._claim
        taken = await self._store.call(stored.reserve, database, claim.run, claim.epoch, wanted, now)
        for attempt, call in calls.items():
            if attempt.request not in self._callers:  # It was withdrawn meanwhile.
                self._to_release += {call.key} & taken
                self._has_work.set()
            elif call.key in taken:
                call.is_reserved = True
                self._host.start(attempt)
            else:
                del self._callers[attempt.request]
                call.waiting.insert(0, attempt.ticket)
                self._to_look_up[call.key] = call
                self._host.take_back(attempt)
