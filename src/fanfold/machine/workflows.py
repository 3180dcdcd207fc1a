"""The owners of a whole workflow's frame: the run itself, and a sub-workflow inside it.

A workflow goes on until all its work has ended, even if failures escalate to it. It then fails with the earliest.
"""

from collections.abc import Iterable
from functools import partial

from fanfold.base.exact import as_container
from fanfold.base.values import Json
from fanfold.document.inputs import bind_input
from fanfold.errors import InputError, StepError
from fanfold.expr import ExpressionError
from fanfold.machine import edges
from fanfold.machine.cancelling import cancel
from fanfold.machine.counts import PlanCounts
from fanfold.machine.effects import Kind, Outcome
from fanfold.machine.failures import EXPRESSION_ERROR, TIMEOUT, PendingFailure
from fanfold.machine.frame import Frame, Owner, Work, WorkflowCall
from fanfold.machine.ledger import Then
from fanfold.machine.other_files import OtherFiles
from fanfold.machine.state import State
from fanfold.machine.undoing import Awaiting, fails_by_items, throw_away_frames
from fanfold.machine.variables import Variables, check_value
from fanfold.plan.model import Plan, PlanNode


class MainWorkflow:
    def __init__(self, state: State, plan: Plan, value: Json, other_files: OtherFiles) -> None:
        self._state = state
        run = {"id": state.run_id, "input": value}
        call = WorkflowCall(PlanCounts(plan), run, {}, state.settings.environment, other_files)
        self.frame = _new_frame(self, call, "", "")
        _begin(state, self.frame)

    def frame_failed(self, frame: Frame, failure: PendingFailure) -> None:
        self._state.list_failure(frame, failure)

    def frame_ended(self, frame: Frame) -> None:
        state, call = self._state, frame.call
        call.drop_offers_thrown_away()
        if not frame.failures and call.output_node is not None:
            try:
                check_value(call.output, "the run's result")
            except ExpressionError as error:
                frame.failures = [state.new_failure(call.output_node, frame, StepError(EXPRESSION_ERROR, str(error)))]
        if frame.failures:
            state.failures.take(frame.failures, None)
            root = frame.failures[0].root
            fail = partial(self._end, Outcome(None, root.as_record(), root.error.exception))
            throw_away_frames(state, [frame], fails_by_items(frame), fail)
        else:
            self._end(Outcome(call.output))

    def _end(self, outcome: Outcome) -> None:
        if not self._state.is_stopped:
            self._state.effects.outcome = outcome


class SubWorkflow(Work):
    def __init__(self, state: State, node: PlanNode, caller: Frame, value: Json) -> None:
        self.node = node
        self._state, self._caller = state, caller
        self._address = caller.prefix + node.id
        run, outer = {"id": state.run_id, "input": value}, caller.call
        call = WorkflowCall(
            outer.counts.called_by(node), run, outer.columns, outer.environment, outer.other_files, caller, node
        )
        self._frame = _new_frame(self, call, f"{self._address}/", f"{caller.place}{node.id}/")
        caller.counts[node.number].open += 1
        caller.work[self] = None
        self._timer: Work | None = None
        self._timeout = seconds = call.counts.plan.document.timeout
        if seconds is not None:
            self._timer = state.ask(Kind.TIMEOUT, node, caller, seconds, repr(seconds), on_answer=self._time_out)
        _begin(state, self._frame)

    @property
    def gives_output(self) -> bool:
        return True

    def frames(self) -> Iterable[Frame]:
        return (self._frame,)

    def drop(self) -> None:
        self._caller.counts[self.node.number].cancelled += 1
        self._leave()

    def frame_failed(self, frame: Frame, failure: PendingFailure) -> None:
        self._state.list_failure(frame, failure, self._address)

    def frame_ended(self, frame: Frame) -> None:
        self._leave()
        frame.call.drop_offers_thrown_away()
        if frame.ledger is not None:
            frame.ledger.is_open = False
        if not frame.failures:
            self._state.schedule(edges.finish, self.node, self._caller, frame.call.output)
            return
        cause = frame.failures[0].root
        failure = self._state.new_failure(self.node, self._caller, cause.error)
        failure.cause, failure.weight = cause, self._state.take_failures(frame, self._address) or 1
        failure.is_of_items = fails_by_items(frame)
        if frame.ledger is None:
            self._state.schedule(edges.fail, self.node, self._caller, failure)
        else:
            fail = partial(edges.fail, self._state, self.node, self._caller, failure)
            self._after_undoing(frame, fail, failure.weight)

    def _after_undoing(self, frame: Frame, go_on: Then, weight: int = 0) -> None:
        awaiting = Awaiting(self._state, self.node, self._caller, go_on, weight)
        throw_away_frames(self._state, [frame], fails_by_items(frame), awaiting.end)

    def _time_out(self, value: Json, error: StepError | None) -> None:
        cancel(self._state, frame := self._frame)
        self._leave()
        error = StepError(TIMEOUT, f"the sub-workflow did not finish within {self._timeout:g} s")
        fail = partial(edges.fail_with, self._state, self.node, self._caller, error)
        if frame.ledger is None:
            fail()
        else:
            self._after_undoing(frame, fail)

    def _leave(self) -> None:
        del self._frame  # It points back here, and would keep its values from being freed.
        del self._caller.work[self]
        self._caller.counts[self.node.number].open -= 1
        if self._timer is not None:
            self._timer.drop()
            self._timer = None


def start_subworkflow(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    assert node.subplan
    if "input" in node.templates:
        value = node.evaluate("input", frame.scope(node, value))
    try:
        value = bind_input(node.subplan.document.inputs, value)
    except InputError as error:
        edges.fail_with(state, node, frame, StepError("InputError", str(error)))
    else:
        SubWorkflow(state, node, frame, value)


def _new_frame(owner: Owner, call: WorkflowCall, prefix: str, place: str) -> Frame:
    value, caller = call.run["input"], call.caller
    variables = Variables(members if type(members := as_container(value)) is dict else {})
    order, label = (caller.order, caller.label) if caller else ((), None)
    return Frame(owner, call, call.counts.nodes, call.counts.plan.root, variables, prefix, place, order, label=label)


def _begin(state: State, frame: Frame) -> None:
    plan, value = frame.call.counts.plan, frame.call.run["input"]
    frame.call.offers = [] if state.undoes else None
    edges.start_plain_joins(state, plan.root.plain_joins, frame, value)
    for node in plan.starts:
        state.schedule(state.run_node, node, frame, value)
