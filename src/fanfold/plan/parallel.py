"""Which places may run in parallel: those reached by separate paths from one port.

One sweep in rank order keeps, for each edge not yet followed, the set of places parallel to it.
Sets are bits, and take whole dominator subtrees at a time, so that a wide or a long graph costs
a few big-integer operations an edge instead of a comparison for every pair.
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
    """The bits of the places parallel to the node. Complete for nodes of lower rank."""
    input_groups: list[list[PlanEdge]]
    """Its inputs, grouped so that each group holds only alternatives of one another."""


def sweep(plan: Plan, dominators: Dominators) -> Iterator[Visit]:
    places = dominators.of
    everything = dominators.start.dominated
    beside: dict[int, int] = {}
    """For each edge not yet followed, by its bit. A set still includes what its own edge dominates."""
    unfollowed = 0
    # A node with no inputs hangs on the start as if by an edge, which its own bit stands for.
    for node in plan.starts:
        beside[places[node].bit] = everything
        unfollowed |= 1 << places[node].bit
    # What is parallel to a place where several paths part, kept until they have all met again.
    meetings: dict[PlanNode | None, int] = {}
    for node in plan.order:
        if len(node.inputs) > 1:
            parting = places[node].parent.node
            meetings[parting] = meetings.get(parting, 0) + 1
    beside_parting: dict[PlanNode | None, int] = {None: 0}

    for node in plan.order:
        place = places[node]
        bits = [places[edge].bit for edge in node.inputs] or [place.bit]
        sets = [beside.pop(bit) for bit in bits]
        own = sum(1 << bit for bit in bits)
        unfollowed ^= own
        parallel = 0
        for members in sets:
            parallel |= members
        parallel &= ~(place.dominated | own)

        if len(bits) > 1:
            parting = place.parent.node
            aware = beside_parting[parting] | (place.parent.dominated if place.parent.is_port else 0)
            for bit in set_bits(parallel & unfollowed & ~aware):
                beside[bit] |= place.dominated
            meetings[parting] -= 1
            if not meetings[parting]:
                del beside_parting[parting]
        if node in meetings:
            beside_parting[node] = parallel

        yield Visit(node, parallel, _group_alternatives(node.inputs, bits, sets))

        by_port: dict[int, int] = {}
        for edge in node.outputs:
            if not edge.is_reset:
                port = places[edge].parent
                if port.bit not in by_port:
                    is_fork = port.size > places[edge].size + 1
                    by_port[port.bit] = parallel | port.dominated if is_fork else parallel
                beside[places[edge].bit] = by_port[port.bit]
                unfollowed |= 1 << places[edge].bit


def _group_alternatives(edges: list[PlanEdge], bits: list[int], sets: list[int]) -> list[list[PlanEdge]]:
    groups: list[list[PlanEdge]] = []
    members: list[int] = []
    seen = 0
    for edge, bit, parallel in zip(edges, bits, sets, strict=False):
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
