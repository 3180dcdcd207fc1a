"""Gives a run that goes on another budget than the one that its recorded workflow declares."""

from collections.abc import Mapping

from msgspec.structs import replace

from fanfold.errors import InputError, did_you_mean
from fanfold.plan.model import Plan
from fanfold.store.records import RunSettings

Budget = Mapping[str, float]


def with_budgets(settings: RunSettings, recorded: Plan, budgets: Mapping[str, float | None]) -> RunSettings:
    declared = recorded.budgets
    changed = settings.changed_budgets | {pool: (declared.get(pool), units) for pool, units in budgets.items()}
    return replace(settings, changed_budgets={pool: pair for pool, pair in changed.items() if pair[0] != pair[1]})


def declared_anew(recorded: Plan, given: Plan) -> dict[str, float | None]:
    return dict.fromkeys(recorded.budgets) | given.budgets


def check_budget(budget: Budget, plan: Plan) -> None:
    pools = [name for each in plan.with_subplans() for name in each.document.pools]
    if not isinstance(budget, Mapping):
        raise InputError(f'budget takes a dict, such as {{"tokens": 50_000}}, not {budget!r}')
    for pool, units in budget.items():
        if pool not in pools:
            fix = did_you_mean(str(pool), pools) or f"its pools are: {', '.join(pools) or 'none'}"
            raise InputError(f"budget: the run has no pool '{pool}'; {fix}")
        if type(units) not in (int, float) or not 0 <= units <= 1e14:
            raise InputError(f"budget: {units!r} is not a number from 0 to 1e14")
