"""Keeps an engine's leases in step with a ledger.

- Nothing is used before the ledger has recorded its lease.
- One *exchange* is under way at a time. It reports on all the leases that are *due*, and asks for what their demands
  lack. It is made at once if a step waits for it, and otherwise at the next look.
- A lease that has not been used between two sweeps is given back and forgotten.
- With a ledger in memory, no timer runs once nothing can change.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from fanfold.errors import StoreError
from fanfold.runner import clock
from fanfold.runner.pools.accounts import Declaration, Limits, Name, PoolId, Reply, Statement, limits_of
from fanfold.runner.pools.leases import TALLIES_A_WINDOW, Demand, Draw, Lease, Tally, Waiter
from fanfold.runner.pools.ledgers import MemoryLedger, StoreLedger

_LOOK_SECONDS = 0.05
_SWEEP_SECONDS = 1.0
_IDLE_LOOK_SECONDS = 5.0
_JUST_AFTER = 1e-6


class Broker:
    def __init__(self, ledger: MemoryLedger | StoreLedger) -> None:
        self.loop = asyncio.get_running_loop()
        self.leases: dict[Name, Lease] = {}
        self.demands: dict[Waiter, Demand] = {}
        self.trusted_until = -math.inf
        self.trusted_until_by_the_wall = -math.inf
        """The loop's clock stands still while the machine sleeps."""
        self.on_failure: dict[object, Callable[[StoreError], None]] = {}
        """For each run: what is called if it waits for an exchange that fails."""
        self._ledger = ledger
        self._declarations: Counter[Declaration] = Counter()
        self._limits: dict[PoolId, Limits] = {}
        self._due: dict[Lease, None] = {}
        self._offset: float | None = None
        self._swept_at = self.loop.time()
        self._timer: asyncio.Handle | None = None
        self._is_urgent = self._is_exchanging = self._is_closed = False
        self._flushes: list[asyncio.Future[None]] = []

    # What runs ask

    def declare(self, declarations: Sequence[Declaration]) -> None:
        is_new = any(each not in self._declarations for each in declarations)
        self._declarations.update(declarations)
        if is_new:
            self._start_afresh()

    async def retract(self, declarations: Sequence[Declaration], pools: Iterable[PoolId]) -> None:
        """Also give back what is spare of some pools, which another process may be about to want."""
        self._declarations -= Counter(declarations)
        pools = set(pools)
        for lease in self.leases.values():
            if lease.name[0] in pools:
                lease.give_back()
                self._due[lease] = None
        await self._flush()

    def wait(self, draws: Sequence[Draw], waiter: Waiter, owner: object) -> None:
        leases = [self._lease((draw.pool, draw.key)) for draw in draws]
        demand = self.demands.get(waiter)
        if demand is None or demand.leases != leases:
            self.withdraw(waiter)
            demand = self.demands[waiter] = Demand(waiter, draws, leases, owner)
        demand.draws, demand.is_waiting = draws, True
        # If the ledger had no place left, the next will come from a step that ends here, or be seen at a look.
        awaits_a_place = any(
            draw.takes_a_place and lease.running and not (lease.places or lease.terms.has_free_places)
            for draw, lease in zip(draws, leases, strict=True)
        )
        for lease in leases:
            lease.demands[demand] = None
            self.mark(lease, is_urgent=not awaits_a_place)

    def withdraw(self, waiter: Waiter) -> None:
        if demand := self.demands.pop(waiter, None):
            if demand.alarm is not None:
                demand.alarm.cancel()
            for lease in demand.leases:
                lease.demands.pop(demand, None)
                self.mark(lease, is_urgent=False)

    def wake(self, demands: Iterable[Demand]) -> None:
        for demand in list(demands):
            if demand.is_waiting and self.demands.get(demand.waiter) is demand:
                demand.is_waiting = False
                demand.waiter()
                if not demand.is_waiting and self.demands.get(demand.waiter) is demand:
                    self.withdraw(demand.waiter)

    def mark(self, lease: Lease, is_urgent: bool) -> None:
        self._due[lease] = None
        if is_urgent:
            self._hurry()
        elif self._timer is None:
            self._look_later()

    def open_tally(self, lease: Lease, now: float) -> Tally:
        lease.tally = Tally(now + lease.tally_seconds)
        lease.unreported[lease.tally] = None
        if len(lease.unreported) > TALLIES_A_WINDOW:
            self.mark(lease, is_urgent=False)
        if (closes := lease.tally.closes) < math.inf:
            self.loop.call_at(closes, self._allow_for_lateness, lease, lease.tally, closes + lease.tally_seconds)
        return lease.tally

    def _allow_for_lateness(self, lease: Lease, tally: Tally, expected_by: float) -> None:
        """The steps of a tally have had their first turn by now. If the loop was held up, so were their calls."""
        if (now := self.loop.time()) > expected_by:
            tally.time = now
            lease = self._lease(lease.name)
            lease.unreported[tally] = None
            self.mark(lease, is_urgent=False)

    def _lease(self, name: Name) -> Lease:
        if name not in self.leases:
            self.leases[name] = Lease(name)
        return self.leases[name]

    async def close(self) -> None:
        """The places of calls that are still running come back when the store is closed."""
        if self.leases and self._ledger.is_shared:
            await self.retract((), (pool for pool, _ in self.leases))
        self._is_closed = True
        if self._timer is not None:
            self._timer.cancel()

    # When to exchange

    def _start_afresh(self) -> None:
        for lease in self.leases.values():
            lease.give_back()
            self._due[lease] = None
        self._hurry()

    async def _flush(self) -> None:
        if not self._is_closed:
            self._flushes.append(flushed := self.loop.create_future())
            self._hurry()
            await flushed

    def _hurry(self) -> None:
        if self._is_urgent or self._is_closed:
            return
        self._is_urgent = True
        if not self._is_exchanging:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self.loop.call_soon(self._exchange)

    def _look_later(self) -> None:
        if self._is_exchanging or self._is_closed:
            return
        if self._is_urgent:
            self._timer = self.loop.call_soon(self._exchange)
        elif self._due or (self.leases and self._ledger.is_shared):
            self._timer = self.loop.call_later(_LOOK_SECONDS, self._exchange)
        elif self._declarations and self._ledger.is_shared:
            self._timer = self.loop.call_later(_IDLE_LOOK_SECONDS, self._exchange)

    def _ask_again(self, demand: Demand) -> None:
        for lease in demand.leases:
            self.mark(lease, is_urgent=True)

    # An exchange

    def _exchange(self) -> None:
        self._timer, self._is_urgent, self._is_exchanging = None, False, True
        now = self.loop.time()
        if now >= self._swept_at + _SWEEP_SECONDS:
            self._sweep(now)
        leases, demands = self._take_due()
        reports = {lease.name: lease.report() for lease in leases}
        if self._offset is None:
            demands = []  # Their age is told by the ledger's clock, which is not known yet.
        asked = []
        for demand in demands:
            if demand.since is None:
                demand.since = now + (self._offset or 0)
            lacks = {lease.name: lease.lack(draw) for lease, draw in zip(demand.leases, demand.draws, strict=True)}
            asked.append((demand.since, lacks))
        has_leases = any(lease.is_needed for lease in self.leases.values())
        statement = Statement(frozenset(self._declarations), reports, asked, has_leases)
        flushes, self._flushes = self._flushes, []
        self._ledger.exchange(statement, partial(self._exchanged, statement, demands, flushes))

    def _sweep(self, now: float) -> None:
        self._swept_at = now
        for lease in self.leases.values():
            is_idle = not (lease.is_in_use or lease.demands) and (lease.units or lease.places or not lease.holds)
            if is_idle:
                lease.give_back()
            if is_idle or lease.unreported:
                self._due[lease] = None
            lease.is_in_use = False

    def _take_due(self) -> tuple[list[Lease], list[Demand]]:
        """Return the leases that are due, with all that share a demand with them, and those demands, oldest first."""
        due, self._due = self._due, {}
        leases = list(due)
        demands: dict[Demand, None] = {}
        for lease in leases:
            demands |= lease.demands
            for other in (other for demand in lease.demands for other in demand.leases if other not in due):
                due[other] = None
                leases.append(other)
        return leases, sorted(demands, key=lambda demand: math.inf if demand.since is None else demand.since)

    def _exchanged(
        self,
        statement: Statement,
        demands: list[Demand],
        flushes: list[asyncio.Future[None]],
        reply: Reply | None,
        error: BaseException | None,
    ) -> None:
        try:
            if reply is None:
                self._failed(statement, error)
            else:
                self._accept(statement, demands, reply)
        finally:
            self._is_exchanging = False
            self._look_later()
            for flushed in flushes:
                if not flushed.done():
                    flushed.set_result(None)

    def _failed(self, statement: Statement, error: BaseException | None) -> None:
        for name, report in statement.reports.items():
            self.leases[name].take_report_back(report)
            self._due[self.leases[name]] = None
        if not isinstance(error, StoreError):
            error = StoreError(f"the store's record of pools cannot be used: {error!r}")
        for owner in {demand.owner for demand in self.demands.values()}:
            self.on_failure[owner](error)

    def _accept(self, statement: Statement, demands: list[Demand], reply: Reply) -> None:
        now = self.loop.time()
        if reply.limits != self._limits or reply.was_written_off or self._offset is None:
            self._limits = reply.limits
            if self.leases:
                self._start_afresh()
        self._offset, self.trusted_until = reply.offset, reply.trusted_until
        self.trusted_until_by_the_wall = clock.now() + reply.trusted_until - now
        is_outdated = not statement.declarations.issuperset(self._declarations)
        for name, terms in reply.terms.items():
            lease = self.leases[name]
            lease.accept(terms, limits_of(name[0], reply.limits))
            if is_outdated:
                lease.give_back()
        for demand, wait in zip(demands, reply.waits, strict=True):
            if demand.alarm is not None:
                demand.alarm.cancel()
            if 0 < wait < math.inf and self.demands.get(demand.waiter) is demand:
                demand.alarm = self.loop.call_later(wait + _JUST_AFTER, self._ask_again, demand)
        self.wake(demand for demand, wait in zip(demands, reply.waits, strict=True) if not wait)
        for name in reply.changed:
            if name in self.leases and name not in reply.terms:
                self.mark(self.leases[name], is_urgent=True)
        for name, report in statement.reports.items():
            lease = self.leases[name]
            if lease.has_what_others_want or (not lease.is_needed and (report.kept.units or report.kept.places)):
                self._due[lease] = None
            elif not lease.is_needed and lease not in self._due:
                del self.leases[name]
