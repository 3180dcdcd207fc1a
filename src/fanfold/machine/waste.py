"""Finds the work to undo among plain edges, where branches have no frames that could be thrown away whole.

An edge into a join is *lost* if its branch has failed, has lost the race, or has been cut off, or if the join fails. A
node is *wasted* if all of this holds:

- It leads to a lost edge, and lies after the node at which that join's branches part.
- All its edges have settled, or it has been cancelled.
- Whatever it has delivered went along a lost edge, to a wasted node, or to a handler that leads nowhere.
"""

from fanfold.base.values import Json
from fanfold.document.model import ERROR
from fanfold.machine.frame import Frame
from fanfold.machine.ledger import Edges, Then
from fanfold.machine.state import State
from fanfold.machine.undoing import nothing, throw_away_nodes
from fanfold.plan.model import PlanEdge, PlanNode


def note_settled(state: State, edge: PlanEdge, frame: Frame, has_delivered: bool) -> None:
    if frame.ledger is not None and (edges := frame.ledger.edges) is not None:
        edges.has_delivered[edge] = has_delivered
        _sweep_later(state, edge.source, frame, edges)


def lose(state: State, edge: PlanEdge, frame: Frame, spares: bool = False) -> None:
    if frame.ledger is not None and (edges := frame.ledger.edges) is not None:
        edges.lost[edge] = spares
        _sweep_later(state, edge.source, frame, edges)


def _sweep_later(state: State, node: PlanNode, frame: Frame, edges: Edges) -> None:
    def sweep_now(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
        edges.is_sweep_due = False
        sweep(state, frame, nothing)

    if edges.lost and not edges.is_sweep_due:
        edges.is_sweep_due = True
        state.schedule(sweep_now, node, frame)


def sweep(state: State, frame: Frame, then: Then) -> None:
    """Throw away all that is wasted by now."""
    ledger = frame.ledger
    if ledger is None or ledger.edges is None or not state.undoes:
        then()
    else:
        throw_away_nodes(state, ledger, _wasted(frame, ledger.edges), then, spares=all(ledger.edges.lost.values()))


def _wasted(frame: Frame, edges: Edges) -> dict[PlanNode, int]:
    """For each wasted node, return the rank of the earliest parting among the joins at which its work is lost."""
    partings: dict[PlanNode, int] = {}
    leads_on: set[PlanNode] = set()
    for node in reversed(frame.region.nodes):
        onward = [edge for edge in node.outputs if not edge.is_reset and edge.region is frame.region]
        if node.join or any(
            edge.target.is_join or edge.target.type == "end" or edge.target in leads_on for edge in onward
        ):
            leads_on.add(node)
        found = [partings[node.join]] if node.join in partings and node.join else []
        is_in_use = node.join is not None and not found
        for edge in onward:
            target, has_delivered = edge.target, edges.has_delivered.get(edge)
            if has_delivered is None and node not in frame.cancelled_nodes:
                is_in_use = True
            elif edge in edges.lost:
                found.append(min(target.parting.rank if target.parting else -1, partings.get(target, target.rank)))
            elif target in partings:
                found.append(partings[target])
            elif has_delivered:
                is_in_use |= edge.port != ERROR or target in leads_on or target.is_join or target.type == "end"
        if found and not is_in_use and node.rank > min(found):
            partings[node] = min(found)
    return partings
