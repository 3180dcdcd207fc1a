"""The dominator tree of a plan.

One point *dominates* another if every path from the run's start to the other passes through it. A point's parent in the
tree is the nearest one that does. So the parent of a node with several inputs is where the paths to it parted.

Points are the run's start, nodes, their ports and their edges. Ports are included because they tell how paths parted:
those that leave by one port run in parallel, and those that leave by different ports are alternatives. A split runs all
its branches, so its ports other than `error` count as one.

The graph has no cycles, so one pass in rank order builds the tree: a node's parent is the common ancestor of its input
edges, which are all in the tree by then.

Each point is then given a bit, in preorder. All that a point dominates is thus one run of bits, and a set of points is
an integer to which a whole subtree can be added at once. `parallel.py` relies on that.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

from fanfold.document.model import ERROR, MAIN
from fanfold.plan.model import Plan, PlanEdge, PlanNode


@dataclass(eq=False, slots=True)
class Point:
    node: PlanNode | None
    """The node itself, or the one that the port or edge leaves. None for the run's start."""
    is_port: bool
    parent: Point = field(init=False)
    jump: Point = field(init=False)
    """A further ancestor, chosen so that any ancestor is a logarithmic number of hops away."""
    depth: int = 0
    bit: int = 0
    """Its position in a set of points."""
    size: int = 1
    """How many points it dominates, itself included."""

    @property
    def dominated(self) -> int:
        """A bit for this point and for each that it dominates."""
        return ((1 << self.size) - 1) << self.bit


class Dominators:
    def __init__(self, plan: Plan) -> None:
        self.start = Point(None, is_port=True)
        self.start.parent = self.start.jump = self.start
        self.of: dict[PlanNode | PlanEdge, Point] = {}
        self._points: list[Point] = []
        for node in plan.order:
            inputs = [self.of[edge] for edge in node.inputs]
            self.of[node] = self._add(reduce(_common_dominator, inputs) if inputs else self.start, node)
            ports: dict[str, Point] = {}
            for edge in node.outputs:
                port = MAIN if node.is_split and edge.port != ERROR else edge.port
                if port not in ports:
                    ports[port] = self._add(self.of[node], node, is_port=True)
                self.of[edge] = self._add(ports[port], node)
        self._number_in_preorder()

    def _add(self, parent: Point, node: PlanNode, is_port: bool = False) -> Point:
        point = Point(node, is_port, depth=parent.depth + 1)
        point.parent = parent
        # If the parent's jump and the one after it are equally long, this one spans both. Jumps are then 1, 3, 7,
        # 15... levels long, and depend only on depth.
        far = parent.jump
        point.jump = far.jump if parent.depth - far.depth == far.depth - far.jump.depth else parent
        self._points.append(point)
        return point

    def _number_in_preorder(self) -> None:
        # A point was added after its parent, so neither pass needs to recurse.
        for point in reversed(self._points):
            point.parent.size += point.size
        next_bit = {self.start: 1}
        for point in self._points:
            point.bit = next_bit[point.parent]
            next_bit[point.parent] += point.size
            next_bit[point] = point.bit + 1


def _common_dominator(one: Point, other: Point) -> Point:
    """Climb to the same depth and then climb together, taking each jump that does not go too far."""
    if one.depth < other.depth:
        one, other = other, one
    while one.depth > other.depth:
        one = one.jump if one.jump.depth >= other.depth else one.parent
    while one is not other:
        one, other = (one.parent, other.parent) if one.jump is other.jump else (one.jump, other.jump)
    return one
