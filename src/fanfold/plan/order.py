"""Puts nodes in an order in which every edge leads forwards, or finds the cycles that prevent it.

A node's position in that order is its *rank*. Of the nodes whose sources are all ranked, the one that was written first
comes next, so the order keeps as close to the file's as it can.
"""

import heapq
from collections.abc import Iterator

from fanfold.errors import Problem
from fanfold.plan.model import Plan, PlanEdge, PlanNode


def rank_nodes(plan: Plan, problems: list[Problem]) -> set[PlanNode]:
    """Fill in `plan.order` and each node's rank. Return the nodes that lie on or after a cycle."""
    nodes = list(plan.nodes.values())
    unranked_sources = {node: len(node.inputs) + len(node.resets) for node in nodes}
    ready = [node.number for node in nodes if not unranked_sources[node]]
    while ready:
        node = nodes[heapq.heappop(ready)]
        del unranked_sources[node]
        node.rank = len(plan.order)
        plan.order.append(node)
        for edge in node.outputs:
            unranked_sources[edge.target] -= 1
            if not unranked_sources[edge.target]:
                heapq.heappush(ready, edge.target.number)
    for cycle in _cycles(unranked_sources):
        names = [edge.source.id for edge in cycle] + [cycle[0].source.id]
        path = " -> ".join(names if len(names) < 12 else [*names[:5], "...", *names[-5:]])
        last_written = max(cycle, key=lambda edge: edge.number)
        fix = "remove an edge; to repeat work, put it after a `loop` node"
        problems.append(plan.document.problem(last_written.location, f"the edges form a cycle: {path}", fix))
    return set(unranked_sources)


def _cycles(stuck: dict[PlanNode, int]) -> Iterator[list[PlanEdge]]:
    # Every stuck node has a stuck source, so a walk backwards ends at a node that has been visited. If this same walk
    # visited it, that is a new cycle.
    visited: set[PlanNode] = set()
    for node in stuck:
        walk: dict[PlanNode, PlanEdge] = {}
        while node not in visited:
            visited.add(node)
            walk[node] = next(edge for edge in (*node.inputs, *node.resets) if edge.source in stuck)
            node = walk[node].source
        if node in walk:
            yield list(walk.values())[list(walk).index(node) :][::-1]


def ancestors(plan: Plan) -> list[int]:
    """For each node, by rank: a bit for the rank of every node upstream of it."""
    upstream: list[int] = []
    for node in plan.order:
        bits = 0
        for edge in node.inputs:
            bits |= upstream[edge.source.rank] | (1 << edge.source.rank)
        upstream.append(bits)
    return upstream


def set_bits(bits: int) -> Iterator[int]:
    """The positions of the bits that are set, highest first."""
    while bits:
        position = bits.bit_length() - 1
        yield position
        bits ^= 1 << position
