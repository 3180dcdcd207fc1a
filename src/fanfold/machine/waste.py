"""Finds the work to undo among plain edges, where branches have no frames that could be thrown away whole.

An edge into a join is *lost* if its branch has failed, has lost the race, or has been cut off, or if the join fails. A
node is *wasted* if all of this holds:

- It leads to a lost edge, and lies after the node at which that join's branches part.
- All its edges have settled, or it has been cancelled.
- Whatever it has delivered went along a lost edge, to a wasted node, or to a handler that leads nowhere and has nothing
  to undo. So a split is not wasted once a side branch of it has begun.
- It is not where the branches of a join part that is in use, even if they are all lost.

A split's branches are thrown away when its join is wasted. If some are still at work, they are waited for.
"""

from collections.abc import Collection
from functools import partial

from fanfold.base.values import Json
from fanfold.document.model import ERROR, UNDO
from fanfold.machine.frame import Frame
from fanfold.machine.ledger import Edges, Ledger, Then
from fanfold.machine.state import State
from fanfold.machine.undoing import nothing, throw_away_nodes
from fanfold.plan.model import PlanEdge, PlanNode


def note_settled(state: State, edge: PlanEdge, frame: Frame, has_delivered: bool) -> None:
    if _opens_side_branch(edge) and frame.parent is not None:
        frame = frame.parent
    if (edges := _edges_of(frame)) is not None:
        edges.has_delivered[edge] = has_delivered or edges.has_delivered.get(edge, False)
        _sweep_later(state, edge.source, frame, edges)


def lose(state: State, edge: PlanEdge, frame: Frame, spares: bool = False) -> None:
    if (edges := _edges_of(frame)) is not None:
        edges.lost[edge] = spares
        _sweep_later(state, edge.source, frame, edges)


def note_branches_ended(state: State, join: PlanNode, frame: Frame) -> None:
    if (edges := _edges_of(frame)) is not None and join in edges.busy_joins:
        edges.busy_joins.remove(join)
        _sweep_later(state, join, frame, edges)


def _edges_of(frame: Frame) -> Edges | None:
    return frame.ledger.edges if frame.ledger is not None else None


def _opens_side_branch(edge: PlanEdge) -> bool:
    return edge.region is not edge.source.region and not edge.region.reaches_join


def _sweep_later(state: State, node: PlanNode, frame: Frame, edges: Edges) -> None:
    def sweep_now(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
        waiters, edges.waiters, edges.is_sweep_due = edges.waiters, [], False
        for then in waiters or [nothing]:
            sweep(state, frame, then)

    if edges.lost and not edges.is_sweep_due:
        edges.is_sweep_due = True
        state.schedule(sweep_now, node, frame)


def sweep(state: State, frame: Frame, then: Then) -> None:
    """Throw away all that is wasted by now."""
    ledger, edges = frame.ledger, _edges_of(frame)
    if ledger is None or edges is None or not state.undoes:
        then()
        return
    if edges.busy_joins and not edges.busy_joins.isdisjoint(_wasted(frame, edges, edges.lost, ())):
        if then is not nothing:
            edges.waiters.append(then)
        then = nothing
    _throw_away_wasted(state, frame, ledger, edges, then)


def _throw_away_wasted(state: State, frame: Frame, ledger: Ledger, edges: Edges, then: Then) -> None:
    """What is wasted only because batches have failed by their own items goes last, and spares those batches."""
    outright = {edge for edge, spares in edges.lost.items() if not spares}
    if len(outright) < len(edges.lost):
        wasted = _wasted(frame, edges, edges.lost, edges.busy_joins)
        then = partial(throw_away_nodes, state, ledger, wasted, then, spares=True)
    throw_away_nodes(state, ledger, _wasted(frame, edges, outright, edges.busy_joins), then, spares=False)


def _wasted(frame: Frame, edges: Edges, lost: Collection[PlanEdge], busy: Collection[PlanNode]) -> set[PlanNode]:
    """Judge the nodes from last to first, since a node is wasted only if those that it has delivered to are."""
    # For each wasted node, the rank of the earliest parting among the joins at which its work is lost.
    wasted: dict[PlanNode, int] = {}
    needed = set(busy)
    leading_somewhere: set[PlanNode] = set()

    def leads_somewhere(node: PlanNode) -> bool:
        """Whether it is, or leads to, a join, an `end` or something to undo."""
        return node in leading_somewhere or node.is_join or node.type == "end"

    def is_in_use(edge: PlanEdge) -> bool:
        if edge not in edges.has_delivered:
            return edge.source not in frame.cancelled_nodes
        if not edges.has_delivered[edge] or edge in lost or edge.target in wasted:
            return False
        return edge.port != ERROR or leads_somewhere(edge.target)

    for node in reversed(frame.region.nodes):
        onward = _onward_edges(node)
        if _may_have_deeds(node) or any(leads_somewhere(edge.target) for edge in onward):
            leading_somewhere.add(node)
        if node in needed or (node.join is not None and node.join not in wasted) or any(map(is_in_use, onward)):
            if node.is_plain_join and node.parting is not None:
                needed.add(node.parting)
            continue
        partings = [wasted[edge.target] for edge in onward if edge.target in wasted]
        partings += [_parting_rank(edge.target) for edge in onward if edge in lost]
        if node.join is not None:
            partings.append(wasted[node.join])
        if partings and node.rank > min(partings):
            wasted[node] = min(partings)
    return set(wasted)


def _onward_edges(node: PlanNode) -> list[PlanEdge]:
    """A split's other edges lead to its join, which stands for them."""
    edges = (edge for edge in node.outputs if not edge.is_reset)
    return [edge for edge in edges if edge.region is node.region or _opens_side_branch(edge)]


def _may_have_deeds(node: PlanNode) -> bool:
    return UNDO in node.nested or node.is_split or node.type == "workflow"


def _parting_rank(join: PlanNode) -> int:
    """Branches that part at the run's start do so before any node."""
    return join.parting.rank if join.parting else -1
