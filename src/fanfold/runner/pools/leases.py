"""What one engine has on lease of one account, and the demands that wait for more."""

from __future__ import annotations

import asyncio
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fanfold.runner import clock
from fanfold.runner.pools.accounts import Amount, Limits, Name, PoolId, Report, Terms

Waiter = Callable[[], None]

TALLIES_A_WINDOW = 200
_numbers = itertools.count()


class Draw(NamedTuple):
    """What one attempt needs of one pool."""

    pool: PoolId
    key: str
    """Stands for the value of `pool_key`, and is empty without one."""
    cost: float
    takes_a_place: bool = True
    """It counts towards the pool's concurrency."""


@dataclass(slots=True, eq=False)
class Tally:
    """Units that were spent at nearly the same time. All count from the last, which keeps an account small."""

    closes: float = -math.inf
    time: float = 0.0
    units: float = 0.0
    number: int = field(default_factory=_numbers.__next__)


@dataclass(slots=True, eq=False)
class Demand:
    """Draws that could not be taken."""

    waiter: Waiter
    draws: Sequence[Draw]
    leases: list[Lease]
    owner: object
    since: float | None = None
    """By the ledger's clock."""
    is_waiting: bool = True
    """This is false while its waiter is being called. If that asks again in vain, it keeps its turn."""
    alarm: asyncio.TimerHandle | None = None


@dataclass(slots=True, eq=False)
class Lease:
    name: Name
    units: float = 0.0
    """Those to spare."""
    held: float = 0.0
    """The units of attempts that have been let through, and have yet to start."""
    places: float = 0.0
    """Those to spare."""
    running: int = 0
    """The places in use."""
    is_paused: bool = True
    """A new lease counts as paused until the ledger has said otherwise."""
    paused_until: float = 0.0
    """By the wall clock."""
    terms: Terms = field(default_factory=lambda: Terms(Amount()))
    demands: dict[Demand, None] = field(default_factory=dict)
    holds: int = 0
    is_in_use: bool = True
    """Something has been taken of it lately."""
    tally: Tally = field(default_factory=Tally)
    tally_seconds: float = 0.0
    unreported: dict[Tally, None] = field(default_factory=dict)
    unreported_pause: float | None = None

    def pause(self, seconds: float, now: float) -> None:
        self.is_paused = True
        self.paused_until = max(self.paused_until, clock.now() + seconds)
        self.unreported_pause = max(self.unreported_pause or 0, now + seconds)

    def give_back(self) -> None:
        self.units = self.places = 0.0

    def report(self) -> Report:
        """Give back what others want, and what is too little to serve a demand."""
        costs = (draw.cost for demand in self.demands for draw in demand.draws if draw[:2] == self.name)
        if self.terms.are_units_wanted or self.units < max(costs, default=0):
            self.units = 0.0
        if self.terms.quota < math.inf:
            self.places = 0.0
        # What is held may be a rounding error.
        kept = Amount(self.units + (max(self.held, 0.0) if self.holds else 0.0), self.places + self.running)
        report = Report(kept, [(each.number, each.time, each.units) for each in self.unreported], self.unreported_pause)
        self.unreported, self.unreported_pause = {}, None
        self.tally.closes = -math.inf
        return report

    def take_report_back(self, report: Report) -> None:
        """It may not have reached the ledger. To enter it twice does no harm."""
        earlier = {Tally(time=time, units=units, number=number): None for number, time, units in report.tallies}
        self.unreported = earlier | self.unreported
        if report.pause is not None:
            self.unreported_pause = max(self.unreported_pause or 0, report.pause)

    def lack(self, draw: Draw) -> Amount:
        return Amount(draw.cost if draw.cost > self.units else 0.0, float(draw.takes_a_place and not self.places))

    def accept(self, terms: Terms, limits: Limits) -> None:
        self.terms = terms
        self.units += terms.granted.units
        self.places += terms.granted.places
        self.is_paused = bool(terms.paused_for) or self.unreported_pause is not None
        if terms.paused_for:
            self.paused_until = max(self.paused_until, clock.now() + terms.paused_for)
        self.tally_seconds = min((seconds / TALLIES_A_WINDOW for _, seconds in limits.rates), default=math.inf)

    @property
    def has_what_others_want(self) -> bool:
        return bool((self.units and self.terms.are_units_wanted) or (self.places and self.terms.quota < math.inf))

    @property
    def is_needed(self) -> bool:
        has_news = self.unreported or self.unreported_pause is not None
        return bool(self.holds or self.demands or self.units or self.places or has_news)
