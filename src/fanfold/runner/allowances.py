"""What one run's steps draw on its pools, and whether they may: the shared limits, and the run's own budgets."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

from fanfold.base.values import Json, encode, fingerprint
from fanfold.document.model import CREDENTIALS, ON_FAILURE, UNDO
from fanfold.errors import StoreError
from fanfold.expr import ExpressionError
from fanfold.machine.failures import FailureRecord
from fanfold.plan.model import PlanNode
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt
from fanfold.runner.budgets import Budgets
from fanfold.runner.job import Job
from fanfold.runner.pools import Draw, EnginePools
from fanfold.runner.tickets import Line, Ticket
from fanfold.store.records import Pause, Spending

_LONGEST_KEY = 100
_MOST_PAUSES_LISTED = 20


class Allowances:
    def __init__(self, job: Job, pools: EnginePools, on_failure: Callable[[StoreError], None]) -> None:
        declared = [pool for plan in job.plan.with_subplans() for pool in plan.document.pools.items()]
        own = f" of run {job.run_id} {job.settings.salt}"
        self._shared_names = {name: name + own * limits.is_private for name, limits in declared}
        self._largest_costs = dict.fromkeys(self._shared_names, math.inf)
        for name, limits in declared:
            self._largest_costs[name] = min(self._largest_costs[name], limits.rate[0] if limits.rate else math.inf)
        self._steps = job.steps
        self.simple_attempts = dict.fromkeys((node for node, step in job.steps.items() if node.pools or step.limits), 0)
        """How many of each step have been let through with no charge, which `spent` makes up for."""
        self._waits_asked_for: dict[str, float] = {}
        """By node: until when a service has asked one of its steps to wait, where there is no pool to pause."""
        self.pools = pools.join([(self._shared_names[name], limits) for name, limits in declared], on_failure)
        self.budgets = Budgets(job.budgets)

    def fixed_draws(self, node: PlanNode) -> tuple[Draw, ...] | None:
        """Return those of a step that has no budget and always draws the same."""
        is_fixed = not node.tuning.computed and self.budgets.budgets.keys().isdisjoint(node.pools)
        with contextlib.suppress(ExpressionError):  # Each of its attempts will report it.
            return self.draws_of(node, node.tuning.fixed) if is_fixed else None
        return None

    def draws_of(self, node: PlanNode, tuning: dict[str, Any]) -> tuple[Draw, ...]:
        """Raises `ExpressionError`."""
        if not node.pools:
            return (Draw(limits, "", 1),) if (limits := self._steps[node].limits) else ()
        key = _key_of(node, tuning["pool_key"]) if "pool_key" in tuning else ""
        draws = []
        for pool, setting in node.pools.items():
            if (cost := tuning.get(setting, 1)) > self._largest_costs[pool]:
                raise ExpressionError(
                    f"{setting}: {cost:g} is more than the pool's whole rate, so it could never start"
                )
            draws.append(Draw(self._shared_names[pool], key, cost, not node.is_credential))
        return tuple(draws)

    def why_unaffordable(self, ticket: Ticket, line: Line) -> FailureRecord | None:
        """Say why the run cannot go on, if a budget is spent. If that is not yet certain, set the line aside."""
        if not self.budgets.budgets:
            return None
        costs = _costs_of(ticket.request.node, ticket.tuning)
        if (pool := self.budgets.too_small_for(costs)) is None:
            return None
        line.is_set_aside = self.budgets.may_grow(pool, line.wake)
        return None if line.is_set_aside else self.budgets.reason_to_stop(pool, costs[pool], ticket.request.address)

    def charge(self, attempt: Attempt) -> None:
        attempt.costs = _costs_of(attempt.request.node, attempt.tuning)
        attempt.must_be_recorded = self.budgets.charge(attempt.costs)

    @property
    def spent(self) -> dict[str, float]:
        for node, count in self.simple_attempts.items():
            if count:
                self.budgets.charge({pool: cost * count for pool, cost in _costs_of(node, node.tuning.fixed).items()})
                self.simple_attempts[node] = 0
        return dict(self.budgets.spent)

    def report(self) -> list[Spending]:
        spent, budgets = self.spent, self.budgets.budgets
        return [Spending(pool, round(spent.get(pool, 0), 9), budgets.get(pool)) for pool in budgets | spent]

    def settle(self, attempt: Attempt, pause: float | None = None) -> None:
        """The attempt's code has returned. Only the first call of this counts."""
        if pause and not attempt.request.node.pools and attempt.info.attempt <= attempt.tuning.get("retries", 0):
            path = attempt.request.node_path
            self._waits_asked_for[path] = max(clock.now() + pause, self._waits_asked_for.get(path, 0))
        hold, attempt.hold = attempt.hold, None
        if hold is None:
            return
        costs = attempt.costs or _costs_of(attempt.request.node, attempt.tuning)
        real_costs = attempt.info.real_costs if attempt.was_made else dict.fromkeys(costs, 0.0)
        if attempt.was_made:
            hold.start()
        hold.end({self._shared_names[pool]: cost for pool, cost in real_costs.items()}, pause)
        self.budgets.settle(costs, real_costs)

    def pauses(self) -> list[Pause]:
        names = {shared: name for name, shared in self._shared_names.items()}
        pauses = [Pause(until, pool=names[pool], key=key or None) for (pool, key), until in self.pools.pauses().items()]
        pauses += [Pause(until, node=path) for path, until in self._waits_asked_for.items()]
        return [pause for pause in pauses if pause.until > clock.now()][:_MOST_PAUSES_LISTED]


def _costs_of(node: PlanNode, tuning: dict[str, Any]) -> dict[str, float]:
    """Return what counts against budgets."""
    return (
        {}
        if node.serves in (CREDENTIALS, UNDO, ON_FAILURE)
        else {pool: tuning.get(name, 1) for pool, name in node.pools.items()}
    )


def _key_of(node: PlanNode, value: Json) -> str:
    """A key is stored and shown, so it is readable unless it may be a secret."""
    text = encode(value).decode().strip('"')
    is_readable = len(text) <= _LONGEST_KEY and not node.tuning.computed["pool_key"][0].is_late
    return text if is_readable else fingerprint(value)
