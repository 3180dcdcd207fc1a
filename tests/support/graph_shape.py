"""What a workflow's edges mean, found by brute force and without the engine's planner.

It reads only valid workflows whose edges are all written as `{from, to}`.
"""

from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

ITEM_SPLITS = ("for_each", "loop")
SPLITS = ("split", "fan_out", "parallel_fork", *ITEM_SPLITS)
JOINS = ("join", "merge", "collect", "reduce", "gate", "fan_in", "parallel_join")


@dataclass(frozen=True, eq=False)
class Edge:
    source: str
    port: str
    target: str
    is_reset: bool
    when: str | None


def _read_edge(written):
    source, _, port = written["from"].partition(".")
    target, _, entry = written["to"].partition(".")
    port = "main" if port in ("", "on_complete", "success") else port
    return Edge(source, port, target, entry == "reset", written.get("when"))


class Shape:
    def __init__(self, workflow):
        self.nodes = workflow["nodes"]
        self.edges = [_read_edge(written) for written in workflow["edges"]]
        self.type = {node: settings["type"] for node, settings in self.nodes.items()}
        self.leaving = {node: [e for e in self.edges if e.source == node] for node in self.nodes}
        self.onward = {node: [e for e in self.leaving[node] if e.port != "error"] for node in self.nodes}
        self.entering = {n: [e for e in self.edges if e.target == n and not e.is_reset] for n in self.nodes}
        sources = {node: [edge.source for edge in self.entering[node]] for node in self.nodes}
        self.order = list(TopologicalSorter(sources).static_order())
        self.before = {}
        self.always_before = {}
        for node in self.order:
            self.before[node] = set().union(*({s} | self.before[s] for s in sources[node]))
            passed = [{source} | self.always_before[source] for source in sources[node]]
            self.always_before[node] = set.intersection(*passed) if passed else set()

    def parting_point(self, join):
        """The last node that all the join's inputs pass through, or None for the run's start."""
        return max(self.always_before[join], key=self.order.index, default=None)

    def can_part(self, first, second):
        """Whether paths that end with these two edges can part on one port and share no node since.

        Two walkers go backwards. The one further down moves, so they cannot pass through one node unseen.
        """
        seen = set()
        waiting = [(first, second)]
        while waiting:
            low, high = sorted(waiting.pop(), key=lambda edge: -self.order.index(edge.source))
            if (low, high) in seen:
                continue
            seen.add((low, high))
            if low.source == high.source:
                if low.port == high.port:
                    return True
            elif self.entering[low.source]:
                waiting += [(edge, high) for edge in self.entering[low.source]]
            else:  # First nodes come first in the order, so both walkers are at the run's start.
                return True
        return False

    def alternatives(self, join):
        """The branches of a join of plain edges: each is a list of edges."""
        groups = []
        for edge in self.entering[join]:
            fitting = (group for group in groups if not any(self.can_part(edge, other) for other in group))
            if (group := next(fitting, None)) is None:
                groups.append([edge])
            else:
                group.append(edge)
        return groups

    def home_after(self, edge, homes):
        """The open splits, each with the number of a branch, in which an edge lies."""
        home = homes[edge.source]
        if self.type[edge.source] not in SPLITS or edge.port == "error":
            return home
        number = 0 if self.type[edge.source] in ITEM_SPLITS else self.onward[edge.source].index(edge)
        return (*home, (edge.source, number))

    @cached_property
    def pairing(self):
        """Each node's open splits, and each split's join. `join` and `merge` close no one-branch split."""
        homes, join_of = {}, {}
        for node in self.order:
            arriving = {self.home_after(edge, homes) for edge in self.entering[node]}
            homes[node] = home = min(arriving, default=())
            stays_inside = self.type[node] in ("join", "merge") and len(arriving) == 1
            if home and self.type[node] in JOINS and not stays_inside:
                join_of[home[-1][0]] = node
                homes[node] = home[:-1]
        return homes, join_of

    def only_resets(self, edge):
        """Whether all that the edge leads to, through no split or join, is the reset port of a gate."""
        if edge.is_reset or self.type[edge.target] in SPLITS + JOINS:
            return edge.is_reset
        onward = self.onward[edge.target]
        return bool(onward) and all(map(self.only_resets, onward))

    def carrying(self, node):
        """The edges by which a failure goes on."""
        return [edge for edge in self.onward[node] if not self.only_resets(edge)]

    def ends_of(self, node, join):
        """Where the paths from the node stop, error ports and resets aside, if they stop at the join."""
        if node == join or not self.carrying(node):
            return {node}
        return set().union(*(self.ends_of(edge.target, join) for edge in self.carrying(node)))

    def between(self, join):
        """The nodes in the branches of a join of plain edges."""
        parting = self.parting_point(join)
        return {node for node in self.before[join] if parting is None or parting in self.before[node]}

    def cancellable(self, join):
        inside = self.between(join)
        return {node for node in inside if self.ends_of(node, join) <= {join, *inside}}

    def is_behind(self, gate, node, reader):
        """Whether the reader follows the gate, and every path to it from the node passes a gate over that node."""

        def gets_round(source):
            if source == reader:
                return True
            is_barrier = self.type[source] == "gate" and node in self.between(source)
            return not is_barrier and any(gets_round(e.target) for e in self.leaving[source] if not e.is_reset)

        return gate in self.before[reader] and not gets_round(node)

    def leads_to(self, edge, join):
        return (edge.target == join and not edge.is_reset) or edge.target in self.before.get(join, ())
