"""Counts what a run spends of each pool, over all its tries, and says whether a step still fits the budget.

An attempt's estimate counts from the moment it is let through. Under a budget that is on disk before the call is made,
so a crash cannot make a run forget what it has spent.
"""

from collections.abc import Callable, Mapping

from fanfold.machine.failures import FailureRecord

BUDGET_SPENT = "BudgetSpent"
_ROUNDING = 1 + 1e-9


class Budgets:
    def __init__(self, budgets: dict[str, float]) -> None:
        self.budgets = budgets
        self.spent: dict[str, float] = {}
        self.must_be_saved = False
        self._under_way: dict[str, int] = dict.fromkeys(budgets, 0)
        self._waiters: dict[Callable[[], None], None] = {}

    def too_small_for(self, costs: Mapping[str, float]) -> str | None:
        """Return a pool whose budget these costs would exceed."""
        for pool, budget in self.budgets.items():
            if pool in costs and self.spent.get(pool, 0) + costs[pool] > budget * _ROUNDING:
                return pool
        return None

    def may_grow(self, pool: str, waiter: Callable[[], None]) -> bool:
        """Whether a step under way may yet cost less than its estimate. If so, `waiter` is called when one ends."""
        if self._under_way[pool]:
            self._waiters[waiter] = None
        return bool(self._under_way[pool])

    def charge(self, costs: Mapping[str, float]) -> bool:
        """Return whether the attempt has to wait until this is saved."""
        is_budgeted = False
        for pool, cost in costs.items():
            self.spent[pool] = self.spent.get(pool, 0) + cost
            if pool in self.budgets:
                self._under_way[pool] += 1
                is_budgeted = self.must_be_saved = True
        return is_budgeted

    def settle(self, costs: Mapping[str, float], real_costs: Mapping[str, float]) -> None:
        for pool, cost in costs.items():
            if pool in self.budgets:
                self._under_way[pool] -= 1
            if pool in real_costs:
                self.spent[pool] = self.spent.get(pool, 0) + real_costs[pool] - cost
                self.must_be_saved |= pool in self.budgets
        if self._waiters:
            waiters, self._waiters = self._waiters, {}
            for waiter in waiters:
                waiter()

    def reason_to_stop(self, pool: str, cost: float, address: str) -> FailureRecord:
        message = (
            f"pool '{pool}' has spent {self.spent.get(pool, 0):,.12g} of its budget of {self.budgets[pool]:,.12g}, "
            f"and this step needs {cost:,.12g}; raise the budget to go on"
        )
        return FailureRecord(BUDGET_SPENT, message, address=address)
