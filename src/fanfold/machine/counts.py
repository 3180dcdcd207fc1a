"""How far each node has got. The rules never look at these counts; they are only for reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from fanfold.base.values import Json
from fanfold.machine.variables import ABSENT
from fanfold.plan.model import Plan, PlanNode


@dataclass(eq=False, slots=True)
class Counts:
    open: int = 0
    done: int = 0
    failed: int = 0
    skipped: int = 0
    cancelled: int = 0


@dataclass(eq=False, slots=True)
class NodeCounts(Counts):
    """How often a node has run, and for a `for_each` or `loop` also how its items have fared."""

    node: PlanNode = field(kw_only=True)
    path: str = field(kw_only=True)
    """The node's id, behind those of the `workflow` nodes that lead to it."""
    items: Counts = field(default_factory=Counts)
    items_known: int = 0
    """Opened or not."""
    knows_total: bool = True
    """Its source says beforehand how many items there are."""
    unread: int = 0
    """How many of its executions have not come to the end of their source."""
    estimate: int = 0
    """About how many items its files hold."""
    latest_output: Json = ABSENT
    """Kept only in a run that is sampled."""


class PlanCounts:
    """The counts of one plan at one place in a run. A sub-workflow has its own for each node that calls it."""

    def __init__(self, plan: Plan, prefix: str = "", callers: tuple[int, ...] = ()) -> None:
        self.plan = plan
        self.callers = callers
        """The numbers of the `workflow` nodes that lead here."""
        by_number = [*plan.nodes.values(), *(step for node in plan.nodes.values() for step in node.nested.values())]
        self.nodes = [NodeCounts(node=node, path=prefix + node.id) for node in by_number]
        self.closed_edges: Counter[int] = Counter()
        """How often each edge, by number, was skipped or failed."""
        self._called: dict[PlanNode, PlanCounts] = {}

    def called_by(self, node: PlanNode) -> PlanCounts:
        if node not in self._called:
            assert node.subplan
            prefix = f"{self.nodes[node.number].path}/"
            self._called[node] = PlanCounts(node.subplan, prefix, (*self.callers, node.number))
        return self._called[node]

    def all_nodes(self) -> Iterator[NodeCounts]:
        for node in self.plan.with_nested_steps():
            if node.location[0] == "nodes":
                yield self.nodes[node.number]
            if node in self._called:
                yield from self._called[node].all_nodes()
