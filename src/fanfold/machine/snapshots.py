"""How far a run has got, as far as its machine knows. These shapes are part of the store's format."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import filterfalse, groupby, islice
from operator import attrgetter

from msgspec import Struct

from fanfold.base.values import preview
from fanfold.machine.counts import NodeCounts
from fanfold.machine.effects import Kind
from fanfold.machine.frame import Frame
from fanfold.machine.joins import Join
from fanfold.machine.state import State
from fanfold.machine.variables import ABSENT
from fanfold.plan.model import PlanNode

_MOST_JOINS = 50
_MOST_AWAITED = 10
_MOST_WAITS = 1000
_MOST_ITEMS_OF_A_NODE = 100


class NodeProgress(Struct, omit_defaults=True):
    """For a `for_each` or `loop`, these count its items."""

    node: str
    type: str
    done: int = 0
    running: int = 0
    waiting: int = 0
    failed: int = 0
    skipped: int = 0
    cancelled: int = 0
    total: int | None = None
    is_total_final: bool = False
    """The split has run once, and its source said beforehand how many branches there are."""
    estimate: int | None = None
    """About how many items there will be, while a file has not been read to its end."""
    unopened: int = 0
    """Of the items that are `waiting`, those that have not begun."""
    asking: int = 0
    """Of the items that have begun and not ended, those in which a `wait` is open."""
    has_more: bool = False
    """Its source has not been read to the end, so there may be more items than `total`."""
    is_partial: bool = False
    """It, or a `for_each` or `loop` around it, has not got through all of its items."""


class JoinProgress(Struct):
    address: str
    type: str
    arrived: int
    failed: int
    skipped: int
    total: int | None
    needed: int | None
    waiting_for: list[str]
    """The first few branches that are under way."""


class WaitProgress(Struct):
    address: str
    message: str | None
    item: str | None
    id: str | None = None
    """Names this asking of it. The runner fills it in."""


class OpenItem(Struct):
    node: str
    address: str
    item: str | None
    is_asking: bool = False


class Snapshot(Struct):
    """Lists of things that can be many hold the first few."""

    nodes: list[NodeProgress] = []
    joins: list[JoinProgress] = []
    open_joins: int = 0
    waits: list[WaitProgress] = []
    open_waits: int = 0
    open_items: list[OpenItem] = []
    closed_edges: dict[int, int] = {}
    """How often each of the main workflow's edges, by number, was skipped or failed."""
    samples: dict[str, str] = {}
    """If they were asked for: the start of each node's latest output, as JSON."""
    notes: list[str] = []
    """What else the user should know, such as the rows that were skipped in an item file."""
    handled: int = 0
    tolerated: int = 0
    skipped_items: int = 0


def take_snapshot(state: State, outermost: Frame, running: Mapping[str, int]) -> Snapshot:
    nodes, frames = list(outermost.call.counts.all_nodes()), outermost.inwards()
    joins = [work for frame in frames for work in frame.work if type(work) is Join and _namesake(work.node)]
    waits = [work for work in state.requests.values() if work.request.kind == Kind.WAIT]
    asking = {frame for wait in waits for frame in wait.frame.outwards() if frame.region.is_item}
    asking_by_node, partial = Counter(map(_path_of_split, asking)), _partial(nodes)
    return Snapshot(
        nodes=[
            _node(counts, running.get(counts.path, 0), asking_by_node[counts.path], counts.path in partial)
            for counts in _reported(nodes)
        ],
        joins=[_join(join) for join in joins[:_MOST_JOINS]],
        open_joins=len(joins),
        waits=[
            WaitProgress(wait.request.address, wait.request.argument["message"], wait.frame.item_name())
            for wait in waits[:_MOST_WAITS]
        ],
        open_waits=len(waits),
        open_items=_open_items(frames, asking),
        closed_edges=dict(outermost.call.counts.closed_edges),
        samples={each.path: preview(each.latest_output, 500) for each in nodes if each.latest_output is not ABSENT},
        notes=[f"{address}: {note}" for address, notes in state.notes.items() for note in notes],
        handled=state.failures.handled,
        tolerated=state.failures.tolerated,
        skipped_items=sum(counts.items.skipped for counts in nodes),
    )


def _reported(nodes: list[NodeCounts]) -> list[NodeCounts]:
    """Leave out the builder's nodes, except where one has a failure that no other node would show."""
    failed = [counts.node for counts in nodes if counts.failed]
    around_failures = {region.split for node in failed for region in node.region.outwards() if region.split}
    around_failures |= {counts.node for counts in nodes if counts.items.failed}

    def has_own_failure(counts: NodeCounts) -> bool:
        only_passes_on = counts.node.is_plain_join or counts.node.split in around_failures
        return bool(counts.failed or counts.items.failed) and not only_passes_on

    return [counts for counts in nodes if not counts.node.is_builders or has_own_failure(counts)]


def _namesake(join: PlanNode) -> PlanNode | None:
    """Return the node that the user knows a join by: itself, or else the `each`, `race` or `loop` that it closes."""
    return next((node for node in (join, join.split) if node and not node.is_builders), None)


def _path_of_split(item: Frame) -> str | None:
    split = item.region.split
    return item.counts[split.number].path if split is not None and item.region.is_item else None


def _open_items(frames: list[Frame], asking: set[Frame]) -> list[OpenItem]:
    """It goes split by split, since ten thousand may be open, and few of them are listed."""
    items: list[OpenItem] = []
    listed: Counter[tuple[str, bool]] = Counter()
    for _, group in groupby(frames, attrgetter("owner")):
        siblings = list(group)
        if path := _path_of_split(siblings[0]):
            chosen: list[Frame] = []
            for is_asking, choose in ((True, filter), (False, filterfalse)):
                room = _MOST_ITEMS_OF_A_NODE - listed[path, is_asking]
                chosen += (some := list(islice(choose(asking.__contains__, siblings), room)))
                listed[path, is_asking] += len(some)
            chosen.sort(key=attrgetter("number"))
            items += (OpenItem(path, frame.prefix[:-1], frame.item_name(), frame in asking) for frame in chosen)
    return items


def _partial(nodes: list[NodeCounts]) -> set[str]:
    """Return the paths of the splits with items left over, and of all in them. A node follows those around it."""
    paths: set[str] = set()
    for counts in nodes:
        node, caller = counts.node, counts.path.rpartition("/")[0]
        split = node.region.item_region.split
        is_inside = caller in paths or (split is not None and counts.path.removesuffix(node.id) + split.id in paths)
        is_left = counts.open or counts.cancelled or counts.unread or counts.items.cancelled
        if is_inside or (node.policy.has_items and is_left):
            paths.add(counts.path)
    return paths


def _node(counts: NodeCounts, running: int, asking: int, is_partial: bool) -> NodeProgress:
    name, items, known = (counts.path, counts.node.type), counts.items, counts.items_known
    executions = counts.open + counts.done + counts.cancelled
    if not counts.node.policy.has_items or not (executions or known):
        own = counts.done, running, counts.open - running, counts.failed, counts.skipped, counts.cancelled
        return NodeProgress(*name, *own, is_partial=is_partial)
    unopened = known - items.open - items.done - items.failed - items.skipped - items.cancelled
    return NodeProgress(
        *(*name, items.done, items.open, unopened, items.failed, items.skipped, items.cancelled),
        total=known,
        is_total_final=executions == 1 and counts.knows_total,
        estimate=max(counts.estimate, known) if counts.estimate and counts.unread else None,
        unopened=unopened,
        asking=asking,
        has_more=bool(counts.unread or (not counts.knows_total and (counts.open or counts.cancelled))),
        is_partial=is_partial,
    )


def _join(join: Join) -> JoinProgress:
    counts = join.succeeded, join.failed, join.skipped, join.total, join.needed
    node = _namesake(join.node) or join.node
    address = join.address.removesuffix(join.node.id) + node.id
    return JoinProgress(address, node.type, *counts, _awaited(join))


def _awaited(join: Join) -> list[str]:
    """A branch is named after its first node, so one of the builder's gives way to the first that the user wrote."""
    awaited = list(islice(join.branches.awaited(), _MOST_AWAITED))
    for edge in join.node.split.outputs if join.node.is_builders and join.node.split else ():
        first = edge.target
        while first.is_builders and first.outputs:
            first = first.outputs[0].target
        awaited = [re.sub(rf"(?<=[ /]){edge.target.id}$", first.id, branch) for branch in awaited]
    return awaited
