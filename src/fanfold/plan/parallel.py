"""Finds which points may run in parallel: those that are reached by separate paths from one port.

Comparing every pair of points would be too slow for a large graph. Instead, one sweep visits the nodes in rank order.
For each edge whose source it has visited and whose target it has not, it keeps the set of points *beside* that edge.
A set is an integer with a bit for each point (see `dominators.py`). There are three rules:

1. What is beside any input of a node is parallel to the node, except for those inputs and what the node dominates.
2. What is parallel to a node is beside each of its outputs. If several edges leave one port, all that the port
   dominates is beside each of them too. The run's start counts as such a port.
3. A set that holds an edge holds all that the edge dominates, so it already has any node whose only input is that
   edge. But a node with several inputs is dominated by none of them. The sweep adds it, and what it dominates, to the
   sets of the waiting edges that are parallel to it.

The third rule passes over the edges that are sure to have the node already: those beside the point where its paths
parted and, if they parted on one port, those that the port dominates. Otherwise every join in a wide graph would have
to touch every waiting edge.

Being parallel says nothing of time. A join is parallel to the nodes of its own branches, as each is separate from the
path through another branch. `writes.py` works out which of them are over by then.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from fanfold.plan.dominators import Dominators
from fanfold.plan.model import Plan, PlanEdge, PlanNode
from fanfold.plan.order import set_bits


@dataclass(slots=True)
class Visit:
    node: PlanNode
    parallel: int
    """The points parallel to the node. It can be relied on only for nodes of lower rank."""
    input_groups: list[list[PlanEdge]]
    """Its inputs, grouped so that each group holds only alternatives of one another."""


def sweep(plan: Plan, dominators: Dominators) -> Iterator[Visit]:
    points = dominators.of
    everything = dominators.start.dominated
    # The set of each waiting edge, by the edge's bit, and the set of those edges themselves.
    beside: dict[int, int] = {}
    waiting = 0
    # A node with no inputs has no edge from the start, so its own bit stands for one.
    for node in plan.starts:
        beside[points[node].bit] = everything
        waiting |= 1 << points[node].bit
    # For each node at which paths part, the third rule needs what is parallel to it. Sets are large, so each is
    # dropped after the last of the nodes at which those paths meet.
    meetings: dict[PlanNode | None, int] = {}
    for node in plan.order:
        if len(node.inputs) > 1:
            parting = points[node].parent.node
            meetings[parting] = meetings.get(parting, 0) + 1
    beside_parting: dict[PlanNode | None, int] = {None: 0}

    for node in plan.order:
        point = points[node]
        bits = [points[edge].bit for edge in node.inputs] or [point.bit]
        sets = [beside.pop(bit) for bit in bits]
        own = sum(1 << bit for bit in bits)
        waiting ^= own
        parallel = 0
        for members in sets:
            parallel |= members
        parallel &= ~(point.dominated | own)

        if len(bits) > 1:
            parting = point.parent.node
            have_it = beside_parting[parting] | (point.parent.dominated if point.parent.is_port else 0)
            for bit in set_bits(parallel & waiting & ~have_it):
                beside[bit] |= point.dominated
            meetings[parting] -= 1
            if not meetings[parting]:
                del beside_parting[parting]
        if node in meetings:
            beside_parting[node] = parallel

        yield Visit(node, parallel, _group_alternatives(node.inputs, bits, sets))

        by_port: dict[int, int] = {}
        for edge in node.outputs:
            if not edge.is_reset:
                port = points[edge].parent
                if port.bit not in by_port:
                    is_fork = port.size > points[edge].size + 1
                    by_port[port.bit] = parallel | port.dominated if is_fork else parallel
                beside[points[edge].bit] = by_port[port.bit]
                waiting |= 1 << points[edge].bit


def _group_alternatives(edges: list[PlanEdge], bits: list[int], sets: list[int]) -> list[list[PlanEdge]]:
    """Put each edge in the first group that holds nothing parallel to it."""
    groups: list[list[PlanEdge]] = []
    members: list[int] = []
    seen = 0
    for edge, bit, parallel in zip(edges, bits, sets, strict=False):
        # An edge that is parallel to all before it needs no search, which keeps a wide join from being quadratic.
        has_alternative = seen & ~parallel
        candidates = range(len(groups) if has_alternative else 0)
        number = next((number for number in candidates if not members[number] & parallel), len(groups))
        if number == len(groups):
            groups.append([])
            members.append(0)
        groups[number].append(edge)
        members[number] |= 1 << bit
        seen |= 1 << bit
    return groups
