"""The rules by which engines share a pool. There is no clock and no I/O here.

Each key of a pool has an *account*: what was spent and when, what each engine has on lease, and who waits.

- A unit on lease counts in every window until its engine says when it was spent, or gives it back.
- A demand is granted on all its accounts or on none. What an older demand waits for is kept for it, so the oldest is
  always served in the end, and no order of pools can deadlock.
- A demand that must wait a known time keeps nothing that others could use and have done with meanwhile.
- An engine that is served gets some to spare, so that most steps need no transaction.
"""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct

from fanfold.steps.types import Capacity

PoolId = str | Capacity
"""A name, or the limit that a step type gives its steps, which holds within one engine."""
Name = tuple[PoolId, str]
"""A pool and a key."""
Declaration = tuple[str, int | None, tuple[float, float] | None]
"""A pool's name, concurrency and rate."""
Seniority = tuple[float, int]
"""Since when a demand has waited, and its engine, which settles a tie."""

_MARGIN = 1.02
"""A step reaches its server a little after it is let through, and not always equally late."""
_ROUNDING = 1 + 1e-9
_SPARE_PART = 0.1
_SPARE_SECONDS = 0.1


class Limits(Struct, frozen=True):
    """All that live runs declare of one pool."""

    concurrency: float = math.inf
    rates: frozenset[tuple[float, float]] = frozenset()

    def tightened(self, concurrency: int | None, rate: tuple[float, float] | None) -> "Limits":
        return Limits(min(self.concurrency, concurrency or math.inf), self.rates | {rate} if rate else self.rates)

    @property
    def longest_window(self) -> float:
        return max((seconds * _MARGIN for _, seconds in self.rates), default=0)

    @property
    def largest_cost(self) -> float:
        return min((units * _ROUNDING for units, _ in self.rates), default=math.inf)

    @property
    def units_to_spare(self) -> float:
        """Few enough that they are hardly missed if their engine dies."""
        parts = (units * max(_SPARE_PART, _SPARE_SECONDS / seconds) for units, seconds in self.rates)
        return min(parts, default=math.inf)


def combined(declarations: Iterable[Declaration]) -> dict[PoolId, Limits]:
    limits: dict[PoolId, Limits] = {}
    for pool, concurrency, rate in declarations:
        limits[pool] = limits.get(pool, Limits()).tightened(concurrency, rate)
    return limits


def limits_of(pool: PoolId, declared: Mapping[PoolId, Limits]) -> Limits:
    return declared.get(pool, Limits()) if isinstance(pool, str) else Limits(pool.concurrency)


class Amount(Struct, array_like=True):
    units: float = 0.0
    places: float = 0.0


class Want(Struct, array_like=True):
    since: float
    holder: int
    amount: Amount
    is_joint: bool
    """Its demand is on several accounts."""


class Account(Struct, array_like=True):
    spent: dict[tuple[int, int], tuple[float, float]] = {}
    """When, and how many units, by the engine and its number for the tally."""
    leases: dict[int, Amount] = {}
    wants: list[Want] = []
    paused_until: float = 0.0
    window: float = 0.0
    """How long what was spent is remembered. It outlasts the run that declared it, or the next would get a burst."""

    @property
    def expires(self) -> float | None:
        if self.leases or self.wants:
            return None
        return max([self.paused_until, *(time + self.window for time, _ in self.spent.values())])

    def write_off(self, holder: int, limits: Limits, time: float) -> None:
        """An engine is gone. It may have spent all its units at the last moment."""
        self.wants = [want for want in self.wants if want.holder != holder]
        if (lease := self.leases.pop(holder, None)) and 0 < lease.units < math.inf:
            self.spent[holder, -round(time)] = time, lease.units
            self.window = max(self.window, limits.longest_window)

    def free_units(self, limits: Limits, now: float) -> float:
        leased = sum(lease.units for lease in self.leases.values())
        free = math.inf
        for units, seconds in limits.rates:
            spent = sum(each for time, each in self.spent.values() if time + seconds * _MARGIN > now)
            free = min(free, units * _ROUNDING - leased - spent)
        return free

    def free_places(self, limits: Limits) -> float:
        if limits.concurrency == math.inf:
            return math.inf
        return limits.concurrency - sum(lease.places for lease in self.leases.values())

    def wanted(self, until: Seniority = (math.inf, 0)) -> Amount:
        amounts = [want.amount for want in self.wants if (want.since, want.holder) <= until]
        return Amount(sum(each.units for each in amounts), sum(each.places for each in amounts))

    def free_at(self, cost: float, seniority: Seniority, limits: Limits, now: float) -> float:
        """Return when a cost will fit, if all that is on lease or kept for older demands is spent now."""
        if cost > limits.largest_cost:
            return math.inf
        free_at = max(now, self.paused_until)
        if not cost:
            return free_at
        for units, seconds in limits.rates:
            total = cost + self.wanted(seniority).units + sum(lease.units for lease in self.leases.values())
            for time, spent in [(now, 0.0), *sorted(self.spent.values(), reverse=True)]:
                total += spent
                if total > units * _ROUNDING:
                    free_at = max(free_at, time + seconds * _MARGIN)
                    break
        return free_at


class Report(Struct):
    """What an engine says of one account. Its times are by the engine's loop."""

    kept: Amount
    tallies: list[tuple[int, float, float]]
    """The number, time and units of each that is new or has changed."""
    pause: float | None


class Statement(Struct):
    """All that an engine says in one exchange."""

    declarations: frozenset[Declaration]
    reports: dict[Name, Report]
    demands: list[tuple[float, dict[Name, Amount]]]
    """Oldest first: since when each has waited, by the ledger's clock, and what it lacks."""
    has_leases: bool


class Terms(Struct):
    """What an engine learns of one account."""

    granted: Amount
    paused_for: float = 0.0
    are_units_wanted: bool = False
    """By another engine."""
    quota: float = math.inf
    """If others wait for places, how many this engine may go on using."""
    has_free_places: bool = True


class Reply(Struct):
    limits: dict[PoolId, Limits]
    terms: dict[Name, Terms]
    waits: list[float]
    """For each demand, the seconds until it is worth asking again: 0 if it is granted, and infinity if nobody knows."""
    offset: float
    """What turns the loop's time into the ledger's. It errs towards later."""
    trusted_until: float = math.inf
    changed: list[Name] = []
    """The accounts that other engines have changed."""
    was_written_off: bool = False


def settle(
    statement: Statement,
    holder: int,
    accounts: Mapping[Name, Account],
    declared: dict[PoolId, Limits],
    now: float,
    offset: float,
) -> Reply:
    """Enter an engine's reports in the accounts, and grant what can be granted."""
    limits = {name: limits_of(name[0], declared) for name in statement.reports}
    terms = {}
    for name, report in statement.reports.items():
        _enter(report, holder, accounts[name], limits[name], now, offset)
    waits = []
    for since, lacks in statement.demands:
        parts = [(accounts[name], limits[name], amount) for name, amount in lacks.items()]
        waits.append(_serve(parts, holder, since, now))
    served = {name for (_, lacks), wait in zip(statement.demands, waits, strict=True) if not wait for name in lacks}
    for name, report in statement.reports.items():
        account, lease = accounts[name], accounts[name].leases[holder]
        if name in served:
            _add_spare(account, lease, report.kept, limits[name], now)
        places = lease.places - report.kept.places if lease.places > report.kept.places else 0.0
        terms[name] = Terms(
            Amount(_gain(report.kept.units, lease.units), places),
            max(0.0, account.paused_until - now),
            any(want.amount.units for want in account.wants if want.holder != holder),
            _quota(account, holder, limits[name]),
            account.free_places(limits[name]) > account.wanted().places,
        )
        if not (lease.units or lease.places):
            del account.leases[holder]
    return Reply(declared, terms, waits, offset)


def _enter(report: Report, holder: int, account: Account, limits: Limits, now: float, offset: float) -> None:
    account.leases[holder] = Amount(report.kept.units, report.kept.places)
    account.wants = [want for want in account.wants if want.holder != holder]
    account.window = max(account.window, limits.longest_window)
    account.spent |= {(holder, number): (time + offset, units) for number, time, units in report.tallies}
    account.spent = {tally: each for tally, each in account.spent.items() if each[0] > now - account.window}
    if report.pause is not None:
        account.paused_until = max(account.paused_until, report.pause + offset)


def _serve(parts: list[tuple[Account, Limits, Amount]], holder: int, since: float, now: float) -> float:
    """Grant a demand or queue it, and return how long it has to wait."""
    seniority = since, holder
    wait = max(account.free_at(lack.units, seniority, limits, now) for account, limits, lack in parts) - now
    if not wait and all(
        not lack.places or account.free_places(limits) > account.wanted(seniority).places
        for account, limits, lack in parts
    ):
        for account, _, lack in parts:
            account.leases[holder].units += lack.units
            account.leases[holder].places += lack.places
        return 0
    for account, limits, lack in parts:
        amount = Amount(lack.units if wait <= limits.longest_window + 1e-3 else 0.0, 0.0 if wait else lack.places)
        # A want of nothing still has its engine told when the account changes.
        account.wants.append(Want(since, holder, amount, len(parts) > 1))
        account.wants.sort(key=lambda want: (want.since, want.holder))
    return wait or math.inf


def _add_spare(account: Account, lease: Amount, kept: Amount, limits: Limits, now: float) -> None:
    wanted = account.wanted()
    if lease.units > kept.units:
        lease.units += max(0.0, min(limits.units_to_spare, account.free_units(limits, now) - wanted.units))
    if (places := account.free_places(limits) - wanted.places) > 0:
        lease.places += places // (1 + wanted.places) if places < math.inf else places


def _gain(before: float, after: float) -> float:
    """Subtraction may round down, and what was granted must not then fall short of the cost that it is for."""
    return after - before + 2 * math.ulp(after) if after > before else 0.0


def _quota(account: Account, holder: int, limits: Limits) -> float:
    """A joint demand counts as a party of its own, or the other steps of its engine would never leave it a place."""
    wants = [want for want in account.wants if want.amount.places]
    if limits.concurrency == math.inf or not any(want.holder != holder or want.is_joint for want in wants):
        return math.inf
    parties = {want.holder for want in wants} | {each for each, lease in account.leases.items() if lease.places}
    return limits.concurrency // (len(parties) + any(want.is_joint for want in wants))
