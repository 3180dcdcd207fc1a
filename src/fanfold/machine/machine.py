"""Moves a run along its edges.

Invariants:

- Every edge settles exactly once in each frame: it delivers, is skipped, or fails. Joins count
  settled edges and ended frames, and never search the graph.
- A failure ends up handled, taken by a join, or lost to its frame, whose owner then answers for it.
- Whatever takes work out of a frame from outside also queues a task in it, so that its end is seen.
- The state depends only on the answers given and the ticks at which they were given, so giving
  the same again rebuilds it.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass

from fanfold.base.values import Json
from fanfold.document.model import ERROR, MAIN, SPLITS
from fanfold.expr import ExpressionError, is_truthy
from fanfold.machine.calls import Call, Outcome
from fanfold.machine.counts import Site
from fanfold.machine.failures import EXPRESSION_ERROR, Failure, Fault, Ledger
from fanfold.machine.frame import Frame, View, output_key
from fanfold.machine.items import Item
from fanfold.machine.joins import Join
from fanfold.machine.nodes import BEHAVIOURS
from fanfold.machine.overflow import Overflow
from fanfold.machine.plain_joins import PlainJoin, reset_gate
from fanfold.machine.requests import Kind, Request
from fanfold.machine.rolls import Roll
from fanfold.machine.sinks import Sink
from fanfold.machine.splits import Opening
from fanfold.plan.model import Plan, PlanEdge, PlanNode

SEMANTICS = 1
"""Raise this when the same answers could lead to different requests or ticks: old journals then cannot be replayed."""

Action = Callable[["Machine", PlanNode, Frame, Json], None]

_DELIVERED = object()


@dataclass(frozen=True, slots=True)
class Bounds:
    """The limits that decide when items open. They are recorded with the run, so a replay has the same."""

    open_items: int = 1000
    nested_items: int = 10_000
    cpus: int = 1
    item_limit: int | None = None
    """How many items each outermost `for_each` takes."""
    is_fed: bool = False
    """A `for_each` with no incoming edge and no source of its own takes its items from the caller."""
    is_survey: bool = False
    """Open branches whatever their `concurrency`, to see as much of the work ahead as can be seen."""


class Machine:
    def __init__(self, plan: Plan, run_id: str, value: Json, bounds: Bounds, overflow: Overflow) -> None:
        self.run_id = run_id
        self.bounds = bounds
        self.overflow = overflow
        self.site = Site(plan)
        self.ledger = Ledger()
        self.outcome: Outcome | None = None
        self.tick = 0
        """How many tasks have been done and turns taken."""

        self.requests: dict[int, Request] = {}
        self.requests_made = 0
        self.issued: list[Request] = []
        """New requests, for the driver to take away."""
        self.withdrawn: list[Request] = []
        """Requests that are no longer wanted, for the driver to take away."""
        self.sinks: dict[tuple[str, str], Sink] = {}
        """By their join's address and their path."""
        self.written_paths: dict[str, str] = {}
        """For each file, the address of the latest join to write it."""
        self.ended_items: list[Item[Json]] | None = None
        """Set this to a list to have the items of outermost `for_each` nodes put in it as they end."""
        self.notes: dict[str, list[str]] = {}
        """Remarks by address: skipped rows, a glob that matched nothing, a file that a join could not write."""
        self.is_sampled = False
        self.rolls: list[Roll] = []
        self.open_splits: dict[Opening, None] = {}
        self.open_joins: dict[Join, None] = {}
        self.widest_split = 0
        """The largest `concurrency` that a split has asked for."""

        self.openers: deque[Opening | PlainJoin] = deque()
        """Splits that can open a branch, and plain joins to judge. Tasks go first, which keeps items lazy."""
        self.starved: OrderedDict[Opening, None] = OrderedDict()
        """Nested splits that wait for `nested_items` to fall. Each keeps its place until it can open no more."""
        self.nested_items = 0
        self._tasks: deque[tuple[Action, PlanNode, Frame, Json]] = deque()
        self._root = Call(self, self.site, value)
        self._root.begin()

    # What the driver calls

    def advance(self, until: int) -> bool:
        """Work until `tick` reaches `until`. Return whether there is nothing left to do without an answer."""
        tasks = self._tasks
        while True:
            if tasks:
                if self.tick >= until:
                    return False
                action, node, frame, value = tasks.popleft()
                if not frame.is_over:
                    action(self, node, frame, value)
                    frame.queued -= 1
                    if not frame.queued and not frame.work:
                        self.end(frame)
            elif self.openers or (self.starved and self.nested_items < self.bounds.nested_items):
                if self.tick >= until:
                    return False
                (self.openers.popleft() if self.openers else next(iter(self.starved))).take_turn()
            else:
                return True
            self.tick += 1

    @property
    def has_tasks(self) -> bool:
        return bool(self._tasks)

    def answer(self, request: Request, value: Json, fault: Fault | None = None) -> None:
        """Give an open request its result."""
        node, frame = request.node, request.frame
        del self.requests[request.id]
        del frame.work[request]
        if request.handler is not None:
            request.handler(value, fault)
        else:
            frame.meters[node.number].runs.open -= 1
            if fault is not None:
                self.fail(node, frame, self.failure(node, frame, fault))
            elif value is None and request.kind == Kind.DELAY and request.view is not None:
                self.finish(node, frame, request.view.input)
            else:
                self.finish(node, frame, value)
        if not frame.queued and not frame.work:
            self.end(frame)

    def take_rolls(self) -> list[Roll]:
        rolls, self.rolls = self.rolls, []
        for roll in rolls:
            roll.is_taken = True
        return rolls

    def forget_reports(self) -> None:
        """For a driver that only looks: drop what has piled up to be recorded or carried out."""
        self.take_rolls()
        self.withdrawn.clear()
        self.ledger.changed.clear()

    def stop(self) -> None:
        """Drop all work, and fire `on_partial` of each gate under way. The run reaches no outcome after this."""
        self._tasks.clear()
        self.openers.clear()
        self.starved.clear()
        joins = list(self.open_joins)
        for frame in self._root.frame.inwards():
            frame.queued += 1  # Never taken back: a frame whose work was dropped must not seem complete.
            for work in list(frame.work):
                if not isinstance(work, Join):
                    work.abandon()
        for join in joins:
            join.stop()

    def abandon(self) -> None:
        """Drop all work, that after `on_partial` included."""
        for request in list(self.requests.values()):
            request.abandon()
        self._tasks.clear()
        self.openers.clear()
        self.starved.clear()

    # Nodes

    def schedule(self, action: Action, node: PlanNode, frame: Frame, value: Json = None) -> None:
        frame.queued += 1
        self._tasks.append((action, node, frame, value))

    def run(self, node: PlanNode, frame: Frame, value: Json) -> None:
        if frame.doomed and node in frame.doomed:
            return self.bypass(node, frame, None)
        try:
            BEHAVIOURS[node.type](self, node, frame, value)
        except ExpressionError as error:
            self.fail(node, frame, self.failure(node, frame, Fault(EXPRESSION_ERROR, str(error))))
        return None

    def finish(self, node: PlanNode, frame: Frame, output: Json, port: str = MAIN) -> None:
        if node.save is not None:
            try:
                frame.variables.save(node.save, output)
            except ExpressionError as error:
                return self.fail(node, frame, self.failure(node, frame, Fault(EXPRESSION_ERROR, str(error))))
        meter = frame.meters[node.number]
        meter.runs.done += 1
        if self.is_sampled:
            meter.latest_output = output
        if node.is_read:
            frame.notes[output_key(node.id)] = output
        if node.plain_joins:
            self.start_plain_joins(node.plain_joins, frame, output)
        is_leaf = True
        for edge in node.outputs:
            if edge.port != port:
                self.close(edge, frame, None)
                continue
            is_leaf = False
            if edge.when is None:
                self.deliver(edge, frame, output)
            else:
                self.settle(edge, frame, output, self.test(edge, frame, output))
        if not frame.in_item:
            frame.call.note_output(node, output, is_leaf)
        elif is_leaf:
            frame.item_frame().last_leaf = output
        return None

    def fail(self, node: PlanNode, frame: Frame, failure: Failure, error: Json = None) -> None:
        frame.meters[node.number].runs.failed += 1
        error = error or failure.as_value()
        verdicts = [(edge, self.test(edge, frame, error)) for edge in node.outputs if edge.port == ERROR]
        is_handled = any(verdict is True for _, verdict in verdicts)
        if is_handled:
            self.ledger.mark_handled(failure, True)
            frame.handled = frame.handled or []
            frame.handled.append(failure)
            self.start_plain_joins(node.plain_joins, frame, error)
        for edge, verdict in verdicts:
            if isinstance(verdict, Fault) and not is_handled:
                # This edge and the node's others are alternatives, so they must carry one failure, not two.
                self.ledger.add_remark(failure.root, f"on the error port of '{node.id}', {verdict.message}")
                self.close(edge, frame, failure)
            else:
                self.settle(edge, frame, error, verdict)
        self._pass_on(node, frame, None if is_handled else failure)

    def bypass(self, node: PlanNode, frame: Frame, failure: Failure | None) -> None:
        """Settle the edges of a node that does not run."""
        frame.meters[node.number].runs.skipped += 1
        self.close_edges(node, frame, failure)

    def close_edges(self, node: PlanNode, frame: Frame, failure: Failure | None) -> None:
        self.skip_error_edges(node, frame)
        self._pass_on(node, frame, failure)

    def skip_error_edges(self, node: PlanNode, frame: Frame) -> None:
        for edge in node.outputs:
            if edge.port == ERROR:
                self.close(edge, frame, None)

    def _pass_on(self, node: PlanNode, frame: Frame, failure: Failure | None) -> None:
        if node.type in SPLITS:
            is_dead_end = node.join is None or node.has_side_paths
            if node.join is not None:
                self.schedule(Machine.bypass, node.join, frame, failure)
        else:
            is_dead_end = True
            for edge in node.outputs:
                if edge.carries_failure:
                    is_dead_end = False
                    self.close(edge, frame, failure)
                elif edge.port != ERROR:
                    self.close(edge, frame, None)
        if failure is not None and is_dead_end:
            self.lose(node, frame, failure)

    def failure(self, node: PlanNode, frame: Frame, fault: Fault, *, on_edge: bool = False) -> Failure:
        self.ledger.raised += 1
        is_items_own = frame.region.split is node and frame.region.is_item
        failure = Failure(
            number=self.ledger.raised,
            fault=fault,
            node_id=node.id,
            node_path=frame.meters[node.number].path,
            address=frame.prefix[:-1] if is_items_own else frame.prefix + node.id,
            item=frame.item_name(),
            precedence=((*frame.call.site.numbers, node.number), frame.order),
            origin=node.rank + on_edge / 2,
        )
        self.ledger.changed[failure.number] = failure
        return failure

    def start_plain_joins(self, joins: list[PlanNode], frame: Frame, value: Json) -> None:
        for node in joins:
            PlainJoin.of(self, node, frame).start(value)

    # Edges

    def test(self, edge: PlanEdge, frame: Frame, value: Json) -> bool | Fault:
        if edge.when is None:
            return True
        try:
            return is_truthy(edge.when.evaluate(View(edge.source, frame, value)))
        except ExpressionError as error:
            return Fault(EXPRESSION_ERROR, f"the condition of the edge to '{edge.target.id}': {error}")

    def settle(self, edge: PlanEdge, frame: Frame, value: Json, verdict: bool | Fault) -> None:
        if verdict is True:
            self.deliver(edge, frame, value)
        elif verdict is False:
            self.close(edge, frame, None)
        else:
            self.close(edge, frame, self.failure(edge.source, frame, verdict, on_edge=True))

    def deliver(self, edge: PlanEdge, frame: Frame, value: Json) -> None:
        target = edge.target
        if edge.is_reset:
            reset_gate(target, frame)
        elif target.split is not None:
            frame.results += ((edge, value),)
        elif target.branch_edges:
            PlainJoin.of(self, target, frame).delivered(edge, value)
        else:
            if len(target.inputs) > 1 and target.type != "end":
                self._meet(target, frame, _DELIVERED)
            frame.queued += 1
            self._tasks.append((Machine.run, target, frame, value))

    def close(self, edge: PlanEdge, frame: Frame, failure: Failure | None) -> None:
        """Settle an edge as failed, or with no failure as skipped."""
        target = edge.target
        frame.call.site.closed_edges[edge.number] += 1
        if edge.is_reset or target.split is not None or (target.type == "end" and len(target.inputs) > 1):
            if failure is not None:
                self.lose(target, frame, failure)
        elif target.branch_edges:
            PlainJoin.of(self, target, frame).closed(edge, failure)
        elif len(target.inputs) > 1:
            self._meet(target, frame, failure)
        else:
            self.schedule(Machine.bypass, target, frame, failure)

    def _meet(self, node: PlanNode, frame: Frame, news: object) -> None:
        """Count one of several alternative edges into an ordinary node."""
        unsettled, known = frame.notes.pop(node, (len(node.inputs), None))
        if known is None or news is _DELIVERED:
            known, news = news, known
        if isinstance(news, Failure) and news is not known:
            self.lose(node, frame, news)  # Only one thing can go on from here, and this must not vanish.
        if unsettled > 1:
            frame.notes[node] = unsettled - 1, known
        elif known is not _DELIVERED:
            self.schedule(Machine.bypass, node, frame, known)

    # Frames

    def lose(self, node: PlanNode, frame: Frame, failure: Failure) -> None:
        """Make a failure the frame's. Its owner hears of it in a task, as it may cancel the frame."""
        self.schedule(_report_loss, node, frame, failure)

    def touch(self, node: PlanNode, frame: Frame) -> None:
        """Have a frame looked at, to see whether it has ended."""
        self.schedule(_do_nothing, node, frame)

    def end(self, frame: Frame) -> None:
        if not frame.is_over:
            frame.is_over = True
            frame.owner.frame_ended(frame)

    def cancel(self, frame: Frame) -> None:
        """Failures that a join or sub-workflow inside it had yet to judge count as tolerated, like late ones."""
        for inner in frame.inwards():
            inner.is_over = True
            if inner.failures and inner is inner.call.frame:
                self.ledger.tolerated += inner.hand_failures_to(inner.prefix[:-1])
            for work in list(inner.work):
                if isinstance(work, Join):
                    work.write_off()
                work.abandon()


def _report_loss(machine: Machine, node: PlanNode, frame: Frame, failure: Failure) -> None:
    frame.owner.frame_failed(frame, failure)


def _do_nothing(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    pass
