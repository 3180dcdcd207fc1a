"""Says which splits of earlier tries had a list's items, when the workflow has been edited since.

A name is not enough. A split may have been renamed, its name may have passed to another, as a `Flow` numbers them, and
a step may have moved from one split to another over the same items. So a split is known by the steps in it.
"""

from typing import NamedTuple

from fanfold.plan.model import Plan
from fanfold.plan.upstream import steps_by_split

_MOST_SPLITS = 2**32


class Execution(NamedTuple):
    """One split in one try."""

    number: int
    """Those of a later try are higher."""
    try_number: int
    path: str
    steps: frozenset[str]


class EarlierSplits:
    def __init__(self, plan: Plan) -> None:
        self._steps_now = steps_by_split(plan)
        self._executions: dict[tuple[int, str], Execution] = {}
        self._related: dict[str, list[Execution]] = {path: [] for path in self._steps_now}

    def add(self, try_number: int, splits: dict[str, list[str]]) -> None:
        """`splits` are that try's, as `steps_by_split` gives them."""
        for count, (path, steps) in enumerate(splits.items()):
            execution = Execution(try_number * _MOST_SPLITS + count, try_number, path, frozenset(steps))
            self._executions[try_number, path] = execution
            for heir in self.heirs_of(execution):
                self._related[heir].append(execution)

    def execution(self, try_number: int, path: str) -> Execution:
        return self._executions[try_number, path]

    def heirs_of(self, execution: Execution) -> list[str]:
        """Return the paths of today's splits that have any of its steps."""
        return [path for path, steps in self._steps_now.items() if not execution.steps.isdisjoint(steps)]

    def before(self, path: str) -> list[Execution]:
        """Return those that had any step of one of today's splits. The latest, and then the most alike, comes last."""
        steps = self._steps_now.get(path, [])
        return sorted(
            self._related.get(path, []), key=lambda each: (each.try_number, len(each.steps.intersection(steps)))
        )
