"""What follows when a node finishes, fails or is skipped.

- In a frame that runs to its end, every edge settles exactly once. It *delivers* a value, or else it is *closed*: as
  skipped, or as failed if a failure travels along it. So a join can count its edges, and need never search the graph.
  An item that is bad from the start is the one exception, since none of its nodes is reached.
- A node runs when an edge delivers to it. If all its edges are closed it is *bypassed*, and closes its own alike.
- A failure that no `error` edge handles travels along the node's other edges, until a join takes it. Where it can go
  no further, it *escalates* to the frame.
"""

from fanfold.base.values import Json
from fanfold.document.model import ERROR, MAIN
from fanfold.errors import StepError
from fanfold.expr import ExpressionError, is_truthy
from fanfold.machine.failures import EXPRESSION_ERROR, PendingFailure
from fanfold.machine.frame import EdgeListener, Frame
from fanfold.machine.state import State
from fanfold.machine.waste import note_settled
from fanfold.plan.model import PlanEdge, PlanNode

_DELIVERED = object()


def finish(state: State, node: PlanNode, frame: Frame, output: Json, port: str = MAIN) -> None:
    if node.save is not None:
        try:
            frame.variables.save(node.save, output)
        except ExpressionError as error:
            fail_with(state, node, frame, StepError(EXPRESSION_ERROR, str(error)))
            return
    counts = frame.counts[node.number]
    counts.done += 1
    if state.settings.is_sampled:
        counts.latest_output = output
    if node.is_read:
        frame.kept["output", node.id] = output
    if node.plain_joins:
        start_plain_joins(state, node.plain_joins, frame, output)
    is_leaf = True
    for edge in node.outputs:
        if edge.port == port:
            is_leaf = False
            follow(state, edge, frame, output)
        else:
            _close(state, edge, frame, None)
    if not frame.in_item:
        frame.call.offer_output(frame, node, output, is_leaf)
    elif is_leaf:
        frame.item_frame().last_leaf = output


def fail_with(state: State, node: PlanNode, frame: Frame, error: StepError) -> None:
    fail(state, node, frame, state.new_failure(node, frame, error))


def fail(state: State, node: PlanNode, frame: Frame, failure: PendingFailure, value: Json = None) -> None:
    """`value` is what the node's `error` edges carry, if that is more than the failure."""
    frame.counts[node.number].failed += 1
    value = value or failure.as_value()
    tested = [(edge, _test(edge, frame, value)) for edge in node.outputs if edge.port == ERROR]
    is_handled = any(holds is True for _, holds in tested)
    if is_handled:
        state.failures.mark_handled(failure, True)
        frame.handled = frame.handled or []
        frame.handled.append(failure)
        start_plain_joins(state, node.plain_joins, frame, value)
    for edge, holds in tested:
        if isinstance(holds, StepError) and not is_handled:
            # This edge and the node's others are alternatives, so they must carry one failure, not two.
            state.failures.add_remark(failure.root, f"on the error port of '{node.id}', {holds.message}")
            _close(state, edge, frame, failure)
        else:
            follow(state, edge, frame, value, holds)
    _pass_on(state, node, frame, None if is_handled else failure)


def bypass(state: State, node: PlanNode, frame: Frame, failure: PendingFailure | None) -> None:
    frame.counts[node.number].skipped += 1
    close_edges(state, node, frame, failure)


def close_edges(state: State, node: PlanNode, frame: Frame, failure: PendingFailure | None) -> None:
    skip_error_edges(state, node, frame)
    _pass_on(state, node, frame, failure)


def skip_error_edges(state: State, node: PlanNode, frame: Frame) -> None:
    for edge in node.outputs:
        if edge.port == ERROR:
            _close(state, edge, frame, None)


def start_plain_joins(state: State, joins: list[PlanNode], frame: Frame, value: Json) -> None:
    """Tell joins that their branches part here."""
    for node in joins:
        _plain_join(state, node, frame).start(value)


def follow(state: State, edge: PlanEdge, frame: Frame, value: Json, holds: bool | StepError | None = None) -> None:
    """Deliver a value along an edge, unless its condition says otherwise. That may have been tested already."""
    target = edge.target
    if frame.is_over:  # An earlier edge of the node has reset a gate, which has then cancelled this very branch.
        return
    if holds is None:
        holds = edge.when is None or _test(edge, frame, value)
    if state.undoes and holds is True:
        note_settled(state, edge, frame, has_delivered=True)
    if holds is not True:
        _close(state, edge, frame, state.new_failure(edge.source, frame, holds, on_edge=True) if holds else None)
    elif edge.is_reset:
        _reset(target, frame)
    elif target.split is not None:  # The join of a split hears of a branch only when all of it has ended.
        frame.results += ((edge, value),)
    elif target.is_plain_join:
        _plain_join(state, target, frame).delivered(edge, value)
    else:
        if len(target.inputs) > 1 and target.type != "end":
            _count_alternative(state, target, frame, _DELIVERED)
        state.schedule(state.run_node, target, frame, value)


def _pass_on(state: State, node: PlanNode, frame: Frame, failure: PendingFailure | None) -> None:
    """Close all of a node's edges but those of its `error` port."""
    if node.is_split:  # Its own edges lie in branches, and none has been opened.
        is_dead_end = node.join is None or node.has_side_paths
        if node.join is not None:
            state.schedule(bypass, node.join, frame, failure)
    else:
        is_dead_end = True
        for edge in node.outputs:
            if edge.carries_failure:
                is_dead_end = False
                _close(state, edge, frame, failure)
            elif edge.port != ERROR:
                _close(state, edge, frame, None)
    if failure is not None and is_dead_end:
        state.escalate(node, frame, failure)


def _test(edge: PlanEdge, frame: Frame, value: Json) -> bool | StepError:
    try:
        return edge.when is None or is_truthy(edge.when.evaluate(frame.scope(edge.source, value)))
    except ExpressionError as error:
        return StepError(EXPRESSION_ERROR, f"the condition of the edge to '{edge.target.id}': {error}")


def _close(state: State, edge: PlanEdge, frame: Frame, failure: PendingFailure | None) -> None:
    target = edge.target
    if frame.is_over:
        return
    frame.call.counts.closed_edges[edge.number] += 1
    if state.undoes:
        note_settled(state, edge, frame, has_delivered=False)
    if edge.is_reset or target.split is not None or (target.type == "end" and len(target.inputs) > 1):
        if failure is not None:
            state.escalate(target, frame, failure)
    elif target.is_plain_join:
        _plain_join(state, target, frame).closed(edge, failure)
    elif len(target.inputs) > 1:
        _count_alternative(state, target, frame, failure)
    else:
        state.schedule(bypass, target, frame, failure)


def _count_alternative(state: State, node: PlanNode, frame: Frame, came: object) -> None:
    """Count one of several edges into an ordinary node. The plan has made sure that at most one delivers.

    What came is a delivery, a failure, or None for a skip. Only one thing can go on from the node, in that order.
    """
    unsettled, kept = frame.meetings.pop(node, (len(node.inputs), None))
    displaced = came
    if kept is None or came is _DELIVERED:
        kept, displaced = came, kept
    if isinstance(displaced, PendingFailure) and displaced is not kept:
        state.escalate(node, frame, displaced)
    if unsettled > 1:
        frame.meetings[node] = unsettled - 1, kept
    elif kept is not _DELIVERED:
        state.schedule(bypass, node, frame, kept)


def _plain_join(state: State, node: PlanNode, frame: Frame) -> EdgeListener:
    if node not in frame.meetings:
        frame.meetings[node] = state.make_plain_join(state, node, frame)
    join: EdgeListener = frame.meetings[node]
    return join


def _reset(gate: PlanNode, source: Frame) -> None:
    """Reset the execution of `gate` that lies in the same item as `source`, if it is under way."""
    regions = list(gate.region.outwards())
    frames = [next(frame for frame in source.outwards() if frame.region in regions)]
    for frame in frames:
        for work in list(frame.work):
            if work.node is gate:
                work.reset()
            elif any(work.node is region.split for region in regions):
                frames += work.frames()
