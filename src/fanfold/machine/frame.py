"""A frame is the state of one branch, item or workflow while it runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from fanfold.base.values import Json, preview
from fanfold.expr import ExpressionError
from fanfold.machine.failures import Failure
from fanfold.machine.variables import ABSENT, Variables
from fanfold.plan.model import PlanEdge, PlanNode, Region

if TYPE_CHECKING:
    from fanfold.machine.calls import Call

_MOST_FAILURES_KEPT = 1000


class Work(Protocol):
    """Something under way in a frame: a request, a split, a join or a sub-workflow."""

    node: PlanNode

    def frames(self) -> Iterable[Frame]:
        """The frames that are open inside it."""

    def abandon(self) -> None:
        """Drop it without settling any edge. Its frames are the caller's to deal with."""


class Owner(Protocol):
    def frame_failed(self, frame: Frame, failure: Failure) -> None:
        """A failure in the frame was neither handled nor tolerated there."""

    def frame_ended(self, frame: Frame) -> None:
        """All of the frame's work is over."""


class Frame:
    """It ends when it has neither `work` nor `queued` tasks."""

    __slots__ = (
        "call",
        "doomed",
        "dropped_weight",
        "failures",
        "handled",
        "in_item",
        "is_over",
        "item",
        "label",
        "last_leaf",
        "meters",
        "notes",
        "number",
        "order",
        "owner",
        "parent",
        "prefix",
        "queued",
        "region",
        "results",
        "variables",
        "work",
    )

    def __init__(
        self,
        owner: Owner,
        call: Call,
        region: Region,
        parent: Frame | None,
        variables: Variables,
        number: int,
        item: Json,
        prefix: str,
        order: tuple[int, ...],
        in_item: bool,
    ) -> None:
        self.owner = owner
        self.call = call
        self.meters = call.site.meters
        self.region = region
        self.parent = parent
        """The frame around this one in the same workflow."""
        self.variables = variables
        self.number = number
        self.item = item
        self.label: str | None = None
        self.prefix = prefix
        """What stands before a node's id in its address."""
        self.order = order
        """The indexes of the items around it, outermost first."""
        self.in_item = in_item
        self.is_over = False
        self.queued = 0
        self.work: dict[Work, None] = {}
        self.doomed: frozenset[PlanNode] | None = parent.doomed if parent else None
        """The nodes that a join of plain edges has cancelled."""
        self.notes: dict[object, Any] = {}
        """Outputs and tallies that are read later, and the state of nodes with several inputs."""
        self.results: tuple[tuple[PlanEdge, Json], ...] = ()
        self.last_leaf: Json = ABSENT
        """In an item, the output of the last node that had no edge to leave by."""
        self.failures: list[Failure] | None = None
        """Those neither handled nor tolerated here. The earliest root cause comes first."""
        self.dropped_weight = 0
        self.handled: list[Failure] | None = None

    def outwards(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def item_frame(self) -> Frame:
        frame = self
        while frame.parent is not None and not frame.region.is_item:
            frame = frame.parent
        return frame

    def inwards(self) -> list[Frame]:
        """This frame and all that are open inside it."""
        frames = [self]
        for frame in frames:
            for work in frame.work:
                frames += work.frames()
        return frames

    def add_failure(self, failure: Failure, taker: str | None = None) -> None:
        """`taker` is the address of the join or sub-workflow that will answer for the frame's failures."""
        if self.failures is None:
            self.failures = [failure]
        elif failure not in self.failures[-8:]:
            is_earliest = failure.root.precedence < self.failures[0].root.precedence
            self.failures.insert(0 if is_earliest else len(self.failures), failure)
            # A for_each with no join hands over a failure for every item. Those that are not kept still count.
            if len(self.failures) > _MOST_FAILURES_KEPT:
                dropped = self.failures.pop()
                if taker is not None:
                    self.dropped_weight += self.call.machine.ledger.take([dropped], taker)

    def hand_failures_to(self, taker: str) -> int:
        """Return the weight of those that had not been counted before."""
        weight, self.dropped_weight = self.dropped_weight, 0
        return weight + self.call.machine.ledger.take(self.failures or [], taker)

    def item_name(self) -> str | None:
        """Name the innermost item for a report."""
        frame: Frame | None = self
        while frame is not None and not frame.region.is_item:
            frame = frame.parent or frame.call.caller
        if frame is None:
            return None
        if frame.label is not None:
            return frame.label
        is_pass = frame.region.split is not None and "while" in frame.region.split.templates
        return f"pass {frame.number}" if is_pass else preview(frame.item)


def output_key(node_id: str) -> object:
    return node_id


def tally_key(node_id: str) -> object:
    return f"tally {node_id}"


def hidden_key(gate: PlanNode) -> object:
    return f"hidden {gate.id}"


class View:
    """What an expression sees from one node in one frame. It does not change with later writes."""

    __slots__ = ("acc", "frame", "input", "node", "variables")

    def __init__(self, node: PlanNode, frame: Frame, value: Json) -> None:
        self.node = node
        self.frame = frame
        self.input = value
        self.variables = frame.variables.values
        self.acc: Json = None

    def item(self) -> Json:
        return self.frame.item_frame().item

    def index(self) -> Json:
        return self.frame.item_frame().number

    def run(self) -> Json:
        return self.frame.call.run

    def output(self, node_id: str) -> Json:
        return self._noted(node_id, output_key(node_id))

    def tally(self, node_id: str) -> Json:
        return self._noted(node_id, tally_key(node_id))

    def secret(self, name: str) -> str:
        raise ExpressionError(f"$secret.{name} is known only while a step runs")

    def step(self) -> Json:
        raise ExpressionError("$step is known only while a step runs")

    def _noted(self, node_id: str, key: object) -> Json:
        for frame in self.frame.outwards():
            if key in frame.notes:
                hidden = (frame.notes.get(hidden_key(gate), ()) for gate in self.node.gates_before.get(node_id, ()))
                return None if any(node_id in ids for ids in hidden) else frame.notes[key]
        return None
