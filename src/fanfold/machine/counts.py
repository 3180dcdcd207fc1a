"""How far each node has got."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from fanfold.base.values import Json
from fanfold.document.model import SPLITS
from fanfold.machine.variables import ABSENT
from fanfold.plan.model import Plan, PlanNode


@dataclass(eq=False, slots=True)
class Counts:
    open: int = 0
    done: int = 0
    failed: int = 0
    skipped: int = 0
    cancelled: int = 0
    total: int = 0
    """For branches: how many are known of, opened or not."""


@dataclass(eq=False, slots=True)
class Meter:
    node: PlanNode
    path: str
    """The node's id behind those of the `workflow` nodes that lead to it."""
    runs: Counts
    branches: Counts | None
    latest_output: Json = ABSENT
    """Kept only for a driver that samples."""
    knows_total: bool = True
    """Its source says beforehand how many branches there are."""
    estimate: int = 0
    """About how many items its files hold."""


class Site:
    """One plan at one place in a run. A sub-workflow has a site for each node that calls it."""

    def __init__(self, plan: Plan, prefix: str = "", numbers: tuple[int, ...] = ()) -> None:
        self.plan = plan
        self.numbers = numbers
        self.meters = [
            Meter(node, prefix + node.id, Counts(), Counts() if node.type in SPLITS else None)
            for node in plan.nodes.values()
        ]
        self.closed_edges: Counter[int] = Counter()
        """How often each edge, by number, was skipped or failed."""
        self._called: dict[PlanNode, Site] = {}

    def called_by(self, node: PlanNode) -> Site:
        if node not in self._called:
            assert node.subplan
            prefix = f"{self.meters[node.number].path}/"
            self._called[node] = Site(node.subplan, prefix, (*self.numbers, node.number))
        return self._called[node]

    def all_meters(self) -> Iterator[Meter]:
        for node in self.plan.order:
            yield self.meters[node.number]
            if node in self._called:
                yield from self._called[node].all_meters()
