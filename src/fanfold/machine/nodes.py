"""What each type of node does when an edge delivers to it. Joins never run; they are told of branches."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fanfold.base.values import Json, fingerprint
from fanfold.document.model import DEFAULT, SPLITS
from fanfold.expr import is_truthy, to_text
from fanfold.machine.calls import start_subworkflow
from fanfold.machine.failures import Fault
from fanfold.machine.frame import Frame, View
from fanfold.machine.requests import Kind, Request
from fanfold.machine.splits import start_split
from fanfold.machine.variables import check_value
from fanfold.plan.model import PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Action, Machine


def _start(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    machine.finish(node, frame, frame.call.run["input"])


def _transform(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    template = node.templates.get("value")
    machine.finish(node, frame, template.evaluate(View(node, frame, value)) if template else value)


def _set(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    view = View(node, frame, value)
    frame.variables.write([(path, template.evaluate(view)) for path, template in node.assignments.items()])
    machine.finish(node, frame, frame.variables.values)


def _switch(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    view = View(node, frame, value)
    port = next((port for port, case in node.cases.items() if is_truthy(case.evaluate(view))), DEFAULT)
    machine.finish(node, frame, value, port)


def _message(node: PlanNode, view: View) -> str | None:
    template = node.templates.get("message")
    return to_text(template.evaluate(view)) if template else None


def _fail(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    message = _message(node, View(node, frame, value)) or f"the run reached '{node.id}'"
    machine.fail(node, frame, machine.failure(node, frame, Fault("Failed", message)))


def _delay(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    view = View(node, frame, value)
    seconds = node.tuning.evaluate(view)["duration"]
    Request(machine, Kind.DELAY, node, frame, seconds, repr(seconds), view)


def _wait(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    view = View(node, frame, value)
    message = _message(node, view)
    argument = {"message": message, "timeout": node.tuning.evaluate(view).get("timeout"), "input": value}
    Request(machine, Kind.WAIT, node, frame, argument, _fingerprint(node, [message, value]), view)


def _step(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    view = None
    argument = identifying = value
    if node.templates or node.tuning.computed:
        view = View(node, frame, value)
        if node.templates:
            # Secrets and `$step` are left out here, and filled in for each attempt.
            settings = {name: template.outline(view) for name, template in node.templates.items()}
            argument = identifying = settings["args"] if node.type == "python" else settings
            late = [template.late_inputs(view) for _, template in sorted(node.templates.items()) if template.is_late]
            if late:
                identifying = [argument, *late]
    Request(machine, Kind.STEP, node, frame, argument, _fingerprint(node, identifying), view)


def _fingerprint(node: PlanNode, value: Json) -> str:
    if type(value) is dict or type(value) is list:
        check_value(value, "its input")
    return fingerprint(value, node.identity)


BEHAVIOURS: dict[str, Action] = {
    "start": _start,
    "end": _transform,
    "transform": _transform,
    "set": _set,
    "switch": _switch,
    "fail": _fail,
    "delay": _delay,
    "wait": _wait,
    "python": _step,
    "http": _step,
    "command": _step,
    "workflow": start_subworkflow,
    **dict.fromkeys(SPLITS, start_split),
}
