"""Keeps the limits of pools on concurrency and rate, for every process on a store.

An attempt draws on what its engine has on lease, which takes no I/O. `broker.py` keeps the leases supplied from a
ledger (`ledgers.py`), by the rules in `accounts.py`.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from fanfold.document.model import PoolLimits
from fanfold.errors import StoreError
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.pools.accounts import PoolId
from fanfold.runner.pools.broker import Broker
from fanfold.runner.pools.leases import Draw, Lease, Tally, Waiter
from fanfold.runner.pools.ledgers import MemoryLedger, StoreLedger

__all__ = ["Draw", "EnginePools", "Hold", "Pools"]


class Hold(Struct, eq=False, gc=False):
    """What an attempt has of its pools, from when it is let through until its code has returned.

    Several that start together may share one. Each of them then ends it.
    """

    _pools: "Pools"
    _broker: Broker
    _taken: list[tuple[Lease, float, bool]]
    """With each lease, the cost and whether it takes a place."""
    count: int
    """How many attempts it is for."""
    tallies: list[Tally] | None = None
    """Where its units are counted, once it has started."""

    def start(self) -> None:
        """The call is being made now, so its units count from now. Only the first call of this counts."""
        if self.tallies is None:
            self.tallies = tallies = []
            now = self._broker.loop.time()
            for lease, cost, _ in self._taken:
                tally = lease.tally if now <= lease.tally.closes else self._broker.open_tally(lease, now)
                tally.time = now
                tally.units += cost * self.count
                lease.held -= cost * self.count
                tallies.append(tally)

    def end(self, real_costs: Mapping[PoolId, float] | None = None, pause: float | None = None) -> None:
        """If it has not started, it has spent nothing. `pause` is how long its named pools let nobody through."""
        broker = self._broker
        if real_costs or pause or self.tallies is None:
            self._correct(real_costs or {}, pause)
        is_wanted = False
        for lease, _, takes_a_place in self._taken:
            is_wanted = is_wanted or bool(lease.demands)
            lease.holds -= 1
            lease.running -= takes_a_place
            if not isinstance(capacity := lease.name[0], str):
                # A step type's own limit may have changed with this attempt. No other engine has a share of it, so
                # the lease can follow it without asking the ledger.
                lease.places = max(0, capacity.concurrency - lease.running)
            elif takes_a_place and lease.running + lease.places + 1 > lease.terms.quota:
                broker.mark(lease, is_urgent=True)  # It is another's turn to have this place.
            else:
                lease.places += takes_a_place
        if is_wanted:
            for lease, _, _ in self._taken:
                if lease.demands and lease.places:
                    broker.wake(lease.demands)

    def _correct(self, real_costs: Mapping[PoolId, float], pause: float | None) -> None:
        if self.tallies is None:
            self.count -= 1
        for index, (lease, cost, _) in enumerate(self._taken):
            pool, key = lease.name
            if self.tallies is None:
                lease.held -= cost
            elif excess := real_costs.get(pool, cost) - cost:
                self.tallies[index].units += excess
                lease.unreported[self.tallies[index]] = None
                lease.units -= max(0.0, excess)
            if pause and isinstance(pool, str):
                lease.pause(pause, self._broker.loop.time())
                self._pools.note_pause(pool, key, lease.paused_until)
            self._broker.mark(lease, is_urgent=bool(pause or lease.demands or lease.units < 0))


class Pools:
    """The pools as one run sees them."""

    def __init__(
        self,
        named: Broker,
        local: Broker,
        declared: Sequence[tuple[str, PoolLimits]],
        on_failure: Callable[[StoreError], None],
    ) -> None:
        self._named, self._local = named, local
        self._names = {name for name, _ in declared}
        self._declarations = [
            (name, limits.concurrency, limits.rate) for name, limits in declared if limits.concurrency or limits.rate
        ]
        self._pauses: dict[tuple[str, str], float] = {}
        named.on_failure[self] = on_failure
        named.declare(self._declarations)

    def take(self, draws: Sequence[Draw], waiter: Waiter, most: int = 1) -> Hold | None:
        """Take all or none, for up to `most` attempts. With None, `waiter` is called once that may have changed.

        Either all the pools are names, or none is.
        """
        broker = self._local if draws and type(draws[0][0]) is not str else self._named
        taken = []
        for pool, key, cost, takes_a_place in draws:
            lease = broker.leases.get((pool, key))
            if lease is None or lease.is_paused or lease.units < cost or lease.places < takes_a_place:
                broker.wait(draws, waiter, self)
                return None
            taken.append((lease, cost, takes_a_place))
            if most > 1:
                most = int(min(most, lease.units / cost if cost else most, lease.places if takes_a_place else most))
        if taken and (broker.loop.time() > broker.trusted_until or clock.now() > broker.trusted_until_by_the_wall):
            broker.wait(draws, waiter, self)
            return None
        for lease, cost, takes_a_place in taken:
            lease.units -= cost * most
            lease.held += cost * most
            lease.places -= takes_a_place * most
            lease.running += takes_a_place * most
            lease.holds += most
            lease.is_in_use = True
        if broker.demands:
            broker.withdraw(waiter)
        return Hold(self, broker, taken, most)

    def note_pause(self, pool: str, key: str, until: float) -> None:
        self._pauses[pool, key] = until

    def pauses(self) -> dict[tuple[str, str], float]:
        """By pool and key: until when, by the wall clock, each that this run waits for or has paused is paused."""
        awaited = (lease for demand in self._named.demands.values() if demand.owner is self for lease in demand.leases)
        for lease in awaited:
            if lease.paused_until:
                self.note_pause(str(lease.name[0]), lease.name[1], lease.paused_until)
        now = clock.now()
        self._pauses = {name: until for name, until in self._pauses.items() if until > now}
        return dict(self._pauses)

    async def close(self) -> None:
        """The run has ended, so its limits lapse. Holds may yet end after this."""
        for broker in (self._named, self._local):
            for waiter in [waiter for waiter, demand in broker.demands.items() if demand.owner is self]:
                broker.withdraw(waiter)
        del self._named.on_failure[self]
        if self._names:
            await self._named.retract(self._declarations, self._names)


class EnginePools:
    def __init__(self, store: AsyncStore) -> None:
        self._named = Broker(MemoryLedger() if store.blocking.database.location is None else StoreLedger(store))
        self._local = Broker(MemoryLedger())

    def join(self, declared: Sequence[tuple[str, PoolLimits]], on_failure: Callable[[StoreError], None]) -> Pools:
        """Make a run's limits hold. One name may come twice, from a workflow and its sub-workflow.

        `on_failure` is called if the run waits for a pool, and the store cannot be used.
        """
        return Pools(self._named, self._local, declared, on_failure)

    async def close(self) -> None:
        """Call this while the store is still open."""
        await self._local.close()
        await self._named.close()
