"""A frame is the state of one branch, one item or one workflow while it runs.

- Frames form a tree. A frame holds *work*, and a split or a sub-workflow among that work holds further frames.
- A frame ends as soon as it has neither work nor queued tasks, and its owner is then told, once.
- A frame that has been cancelled is over without ending: its owner is told nothing, and its tasks do nothing.
- When the run is stopped, the tree is taken apart. A frame then lives on only for what follows an `on_partial`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import Struct

from fanfold.base.exact import as_container
from fanfold.base.values import Json, loosely, preview
from fanfold.document.model import FIRST_RULES
from fanfold.machine.counts import NodeCounts, PlanCounts
from fanfold.machine.failures import PendingFailure
from fanfold.machine.ledger import Ledger
from fanfold.machine.other_files import OtherFiles
from fanfold.machine.scope import NodeScope
from fanfold.machine.variables import ABSENT, Variables
from fanfold.plan.model import PlanEdge, PlanNode, Region

_ANY_NODE, _LEAF, _END = range(3)
_NOTHING: dict[tuple[str, str], Json] = {}


class Work:
    """Something under way in a frame: a request, a split, a join or a sub-workflow."""

    __slots__ = ()
    node: PlanNode

    @property
    def gives_output(self) -> bool:
        """It is all that its node does, as a step's request is and a join's timer is not."""
        return False

    def frames(self) -> Iterable[Frame]:
        """The frames that are open inside it."""
        return ()

    def drop(self) -> None:
        """Leave the frame without settling any edge. Only `cancel` may do this to work that has frames."""
        raise NotImplementedError

    def open_no_more(self) -> None:
        """Only a split has anything to do here."""

    def reset(self) -> None:
        """Only a join has anything to do here."""


class Owner(Protocol):
    def frame_failed(self, frame: Frame, failure: PendingFailure) -> None:
        """A failure in the frame was neither handled nor tolerated there."""

    def frame_ended(self, frame: Frame) -> None:
        """All of the frame's work is over."""


class EdgeListener(Protocol):
    """What edges need of a join whose branches they are. See `plain_joins.py`."""

    def start(self, value: Json) -> None: ...

    def delivered(self, edge: PlanEdge, value: Json) -> None: ...

    def closed(self, edge: PlanEdge, failure: PendingFailure | None) -> None: ...


@dataclass(slots=True)
class WorkflowCall:
    """What the frames of one execution of a workflow share. That is the run itself, or a sub-workflow."""

    counts: PlanCounts
    run: dict[str, Json]
    """The value of `$run`."""
    columns: dict[str, str]
    """All the calls of a run share these. See `expr.Scope.columns`."""
    environment: dict[str, str]
    other_files: OtherFiles
    caller: Frame | None = None
    called_by: PlanNode | None = None
    output: Json = None
    output_node: PlanNode | None = None
    _output_rank: int = _ANY_NODE
    offers: list[tuple[Frame, PlanNode, Json, bool]] | None = None
    """If the run may undo: all that has been offered, since the branch of the best may yet be thrown away."""

    def note_columns(self, rows: list[Json]) -> None:
        # A run that store format 1 recorded read such a column as null, and its replay must do so too.
        if rows and type(row := as_container(rows[0])) is dict and self.counts.plan.document.rules != FIRST_RULES:
            self.columns |= {loosely(name): name for name in row}

    def drop_offers_thrown_away(self) -> None:
        offers, self.offers = self.offers, None
        if offers:
            self.output, self.output_node, self._output_rank = None, None, _ANY_NODE
            for frame, node, output, is_leaf in offers:
                if not any(each.ledger and each.ledger.is_thrown_away for each in frame.outwards()):
                    self.offer_output(frame, node, output, is_leaf)

    def offer_output(self, frame: Frame, node: PlanNode, output: Json, is_leaf: bool) -> None:
        """The result is the last `end`'s output, else the last leaf's, else the last node's."""
        if self.offers is not None:
            self.offers.append((frame, node, output, is_leaf))
        rank = _END if node.type == "end" else _LEAF if is_leaf else _ANY_NODE
        if rank >= self._output_rank:
            self.output, self.output_node, self._output_rank = output, node, rank


class Frame(Struct, eq=False):
    owner: Owner
    call: WorkflowCall
    counts: list[NodeCounts]
    """By node number."""
    region: Region
    variables: Variables
    prefix: str
    """What stands before a node's id in its address."""
    place: str
    """What stands before a node's id in its place."""
    order: tuple[int, ...]
    """The indexes of the items around it, outermost first."""
    parent: Frame | None = None
    """The frame around this one in the same workflow."""
    number: int = 0
    """Which of its split's branches it is."""
    item: Json = None
    in_item: bool = False
    cancelled_nodes: frozenset[PlanNode] = frozenset()
    """These are skipped, whatever their edges bring."""
    label: str | None = None

    is_over: bool = False
    queued: int = 0
    work: dict[Work, None] = {}
    kept: dict[tuple[str, str], Json] = {}
    """What later expressions read, by node id: an `output`, a join's `tally`, and the ids that a gate has `hidden`."""
    meetings: dict[PlanNode, Any] = {}
    """The state of each node at which several edges meet. See `edges.py`."""
    results: tuple[tuple[PlanEdge, Json], ...] = ()
    """What has reached its split's join."""
    last_leaf: Json = ABSENT
    """In an item, the output of the last node that had no edge to leave by."""
    failures: list[PendingFailure] | None = None
    """Those that have escalated to it. The one with the earliest root cause comes first."""
    unlisted_weight: int = 0
    """That of the failures for which there was no room in the list."""
    handled: list[PendingFailure] | None = None
    is_reused: bool | None = None
    """If items are streamed: whether all the answers in it so far came from earlier tries."""
    ledger: Ledger | None = None

    def outwards(self) -> Iterator[Frame]:
        """This frame and those around it, through the callers of sub-workflows up to the run's own."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent or frame.call.caller

    def inwards(self) -> list[Frame]:
        """This frame and all that are open inside it."""
        frames = [self]
        for frame in frames:
            for work in frame.work:
                frames += work.frames()
        return frames

    def item_frame(self) -> Frame:
        """The innermost item's frame in this workflow, or else the workflow's own."""
        frame = self
        while frame.parent is not None and not frame.region.is_item:
            frame = frame.parent
        return frame

    def item_name(self) -> str | None:
        """Name the innermost item for a report."""
        for frame in self.outwards():
            if frame.region.split is not None and frame.region.is_item:
                if frame.label is not None:
                    return frame.label
                return f"pass {frame.number}" if "while" in frame.region.split.templates else preview(frame.item)
        return None

    def scope(self, node: PlanNode, value: Json) -> NodeScope:
        """Return what a node's expressions see here and now, with `value` as `$input`."""
        item, call = self.item_frame(), self.call
        upstream = {key: self._look_up(node, key) for key in node.upstream_reads} if node.upstream_reads else _NOTHING
        return NodeScope(
            value, self.variables.values, item.item, item.number, call.run, upstream,
            call.columns, call.environment, call.other_files, self.prefix,
        )  # fmt: skip

    def _look_up(self, reader: PlanNode, key: tuple[str, str]) -> Json:
        frame, node_id = self, key[1]
        while key not in frame.kept:
            if frame.parent is None:
                return None
            frame = frame.parent
        gates = reader.gates_before.get(node_id, ())
        is_hidden = any(node_id in frame.kept.get(("hidden", gate.id), ()) for gate in gates)
        return None if is_hidden else frame.kept[key]
