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


def _wasted(frame: Frame, edges: Edges, lost: Collection[PlanEdge], busy: Collection[PlanNode]) -> dict[PlanNode, int]:
    """For each wasted node, return the rank of the earliest parting among the joins at which its work is lost."""
    partings: dict[PlanNode, int] = {}
    matter: set[PlanNode] = set()
    held = set(busy)
    for node in reversed(frame.region.nodes):
        onward = [
            edge
            for edge in node.outputs
            if not edge.is_reset and (edge.region is frame.region or _opens_side_branch(edge))
        ]
        may_have_deeds = UNDO in node.nested or node.is_split or node.type == "workflow"
        if may_have_deeds or any(_matters(edge.target, matter) for edge in onward):
            matter.add(node)
        found = [partings[node.join]] if node.join in partings and node.join else []
        is_in_use = node in held or (node.join is not None and not found)
        for edge in onward:
            target, has_delivered = edge.target, edges.has_delivered.get(edge)
            if has_delivered is None and node not in frame.cancelled_nodes:
                is_in_use = True
            elif edge in lost:
                found.append(min(target.parting.rank if target.parting else -1, partings.get(target, target.rank)))
            elif target in partings:
                found.append(partings[target])
            elif has_delivered:
                is_in_use |= edge.port != ERROR or _matters(target, matter)
        if is_in_use and node.is_plain_join and node.parting is not None:
            held.add(node.parting)
        if found and not is_in_use and node.rank > min(found):
            partings[node] = min(found)
    return partings


def _matters(node: PlanNode, known: set[PlanNode]) -> bool:
    return node in known or node.is_join or node.type == "end"
