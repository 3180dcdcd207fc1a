"""The one way in which work is cancelled: by a race that is won, by `fail_fast`, or by a timeout.

The branches of a split and a sub-workflow have frames of their own, which are cancelled whole. Nothing in them settles
any more, and nothing needs to.

The branches of a join of plain edges share a frame with other work, so there only certain nodes are cancelled. Their
edges are skipped, now or when something arrives, so that what lies beyond them still hears of every edge.
"""

from fanfold.machine.edges import close_edges
from fanfold.machine.frame import Frame
from fanfold.machine.state import OpenRequest, State
from fanfold.machine.undoing import fails_by_items, let_finish, throw_away_frames
from fanfold.plan.model import PlanNode


def cancel(state: State, frame: Frame, nodes: frozenset[PlanNode] | None = None) -> None:
    """Cancel a whole frame, or only the work of `nodes` in it."""
    thrown_away = frame.inwards() if nodes is None and frame.ledger is not None and state.undoes else []
    _cancel(state, frame, nodes)
    if thrown_away:
        throw_away_frames(state, thrown_away, fails_by_items(frame))


def _cancel(state: State, frame: Frame, nodes: frozenset[PlanNode] | None) -> None:
    if nodes is None:
        frame.is_over = True
        frame.meetings.clear()
        if frame.failures and frame.parent is None:  # A sub-workflow that will never end has nobody to fail.
            state.failures.tolerated += state.take_failures(frame, frame.prefix[:-1])
    else:
        frame.cancelled_nodes |= nodes
    for work in list(frame.work):
        node, inside = work.node, list(work.frames())
        if nodes is None or (node in nodes and work.gives_output):
            if isinstance(work, OpenRequest) and work.deed is not None:
                let_finish(state, work)
            else:
                work.drop()
            for inner in inside:
                if nodes is None:
                    _cancel(state, inner, None)
                else:
                    cancel(state, inner)
            if nodes is not None:
                state.schedule(close_edges, node, frame)
        elif node.is_split and (node in nodes or node.join in nodes):
            if node in nodes:
                work.open_no_more()
            for inner in inside:
                cancel(state, inner, nodes)
