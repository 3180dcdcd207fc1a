"""What each type of node does when an edge delivers to it.

It finishes, fails, or leaves work in its frame that will do one of the two. Joins never run; they are told of branches.
"""

import sys

from fanfold.base.values import Json
from fanfold.document.model import DEFAULT
from fanfold.errors import StepError
from fanfold.expr import ExpressionError, is_truthy, to_text
from fanfold.machine import fingerprints
from fanfold.machine.branch_inputs import branch_inputs, listed, source_of
from fanfold.machine.edges import bypass, fail_with, finish
from fanfold.machine.effects import Kind
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.frame import Frame
from fanfold.machine.scope import NodeScope
from fanfold.machine.splits import Split
from fanfold.machine.state import Action, State
from fanfold.machine.steps import ask_step
from fanfold.machine.straight_splits import StraightSplit
from fanfold.machine.undoing import begin_deed
from fanfold.machine.workflows import start_subworkflow
from fanfold.plan.model import PlanNode


def run_node(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    if node in frame.cancelled_nodes:
        bypass(state, node, frame, None)
        return
    try:
        (_BY_ROLE.get(node.policy.role) or _BY_TYPE[node.type])(state, node, frame, value)
    except ExpressionError as error:
        fail_with(state, node, frame, StepError(EXPRESSION_ERROR, str(error)))


def _start(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    finish(state, node, frame, frame.call.run["input"])


def _transform(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    template = node.templates.get("value")
    finish(state, node, frame, template.evaluate(frame.scope(node, value)) if template else value)


def _set(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    scope = frame.scope(node, value)
    frame.variables.write([(path, template.evaluate(scope)) for path, template in node.assignments.items()])
    finish(state, node, frame, frame.variables.values)


def _switch(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    scope = frame.scope(node, value)
    port = next((port for port, case in node.cases.items() if is_truthy(case.evaluate(scope))), DEFAULT)
    finish(state, node, frame, value, port)


def _fail(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    message = _message(node, frame.scope(node, value)) or f"the run reached '{node.id}'"
    fail_with(state, node, frame, StepError("Failed", message))


def _delay(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    scope = frame.scope(node, value)
    seconds = node.tuning.evaluate(scope)["duration"]
    state.ask(Kind.DELAY, node, frame, seconds, repr(seconds), scope)


def _wait(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    scope = frame.scope(node, value)
    message = _message(node, scope)
    argument = {"message": message, "timeout": node.tuning.evaluate(scope).get("timeout"), "input": value}
    state.ask(Kind.WAIT, node, frame, argument, fingerprints.of_wait(state, node, frame, message, value), scope)


def _step(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    if node.nested and state.undoes:
        scope = frame.scope(node, value)
        begin_deed(ask_step(state, node, frame, scope, value), scope)
    elif node.nested and state.is_stopped:  # Clean-up is not replayed, so nothing could ever undo it.
        bypass(state, node, frame, None)
    elif node.takes_input_as_it_is:
        state.ask(Kind.STEP, node, frame, value, fingerprints.of_step(state, node, value, node.has_checked_input))
    else:
        ask_step(state, node, frame, frame.scope(node, value), value)


def _split(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    scope = frame.scope(node, value)
    tuning, run_limit = node.tuning.evaluate(scope), state.settings.item_limit
    around = (each.region.split for each in frame.outwards())
    is_nested = node.policy.has_parallel_items and any(split and split.policy.has_parallel_items for split in around)
    if run_limit is not None and node.policy.has_parallel_items and not is_nested:
        tuning = {**tuning, "limit": min(run_limit, tuning.get("limit", run_limit))}
    if "more" in node.templates:  # Its limit is on all the items that are opened, and not on the first ones.
        tuning = {**tuning, "limit": None, "most_items": tuning.get("limit")}

    kind = StraightSplit if state.is_straight(node, frame) else Split

    def begin_with_all(chunk: Json, error: StepError | None) -> None:
        if error is not None:
            fail_with(state, node, frame, error)
        elif node in frame.cancelled_nodes:
            bypass(state, node, frame, None)
        else:
            state.note(frame.prefix + node.id, chunk["notes"])
            kind(state, node, frame, listed(chunk["items"], scope.variables, tuning), tuning, is_nested, value).begin()

    if node.lists_at_once:
        everything = {**source_of(node, scope), "cursor": None, "most": sys.maxsize}
        state.ask(Kind.READ, node, frame, everything, on_answer=begin_with_all)
    else:
        inputs = branch_inputs(node, frame, scope, tuning, state.settings.is_fed, is_nested)
        kind(state, node, frame, inputs, tuning, is_nested, value).begin()


def _message(node: PlanNode, scope: NodeScope) -> str | None:
    return to_text(node.evaluate("message", scope)) if "message" in node.templates else None


_BY_ROLE: dict[str, Action] = {"step": _step, "split": _split}
_BY_TYPE: dict[str, Action] = {
    "start": _start,
    "end": _transform,
    "transform": _transform,
    "set": _set,
    "switch": _switch,
    "fail": _fail,
    "delay": _delay,
    "wait": _wait,
    "workflow": start_subworkflow,
}
