"""One execution of a workflow: the run itself, or a sub-workflow inside it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fanfold.base.values import Json, NotJson, check_shape
from fanfold.document.inputs import bind_input
from fanfold.errors import InputError
from fanfold.machine.counts import Site
from fanfold.machine.failures import EXPRESSION_ERROR, TIMEOUT, Failure, Fault
from fanfold.machine.frame import Frame, View
from fanfold.machine.requests import Kind, Request
from fanfold.machine.variables import Variables
from fanfold.plan.model import PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine

_ANY_NODE, _LEAF, _END = range(3)


@dataclass(frozen=True, slots=True)
class Outcome:
    output: Json = None
    failure: Failure | None = None
    """The root cause, if the run failed."""


class Call:
    def __init__(
        self, machine: Machine, site: Site, value: Json, caller: Frame | None = None, prefix: str = ""
    ) -> None:
        self.machine = machine
        self.site = site
        self.run = {"id": machine.run_id, "input": value}
        self.caller = caller
        variables = Variables(value if type(value) is dict else {})
        order = caller.order if caller else ()
        self.frame = Frame(self, self, site.plan.root, None, variables, 0, None, prefix, order, in_item=False)
        self._output: Json = None
        self._output_node = site.plan.order[0]
        self._output_claim = _ANY_NODE

    def begin(self) -> None:
        plan, value = self.site.plan, self.run["input"]
        self.machine.start_plain_joins(plan.root.plain_joins, self.frame, value)
        for node in plan.starts:
            self.machine.schedule(type(self.machine).run, node, self.frame, value)

    def note_output(self, node: PlanNode, output: Json, is_leaf: bool) -> None:
        """The result is the last `end`'s output, else the last leaf's, else the last node's."""
        claim = _END if node.type == "end" else _LEAF if is_leaf else _ANY_NODE
        if claim >= self._output_claim:
            self._output, self._output_node, self._output_claim = output, node, claim

    def frame_failed(self, frame: Frame, failure: Failure) -> None:
        frame.add_failure(failure)

    def frame_ended(self, frame: Frame) -> None:
        if not frame.failures:
            try:
                check_shape(self._output)
            except NotJson as error:
                fault = Fault(EXPRESSION_ERROR, error.describe("the run's result"))
                frame.add_failure(self.machine.failure(self._output_node, frame, fault))
        if frame.failures:
            self.machine.ledger.take(frame.failures, None)
            self.machine.outcome = Outcome(failure=frame.failures[0].root)
        else:
            self.machine.outcome = Outcome(self._output)


class SubCall(Call):
    def __init__(self, machine: Machine, node: PlanNode, caller: Frame, value: Json) -> None:
        self.node = node
        self._address = caller.prefix + node.id
        super().__init__(machine, caller.call.site.called_by(node), value, caller, f"{self._address}/")
        self.frame.label = caller.label
        self._outside = caller
        self._runs = caller.meters[node.number].runs
        self._runs.open += 1
        caller.work[self] = None
        self._timer = None
        if (seconds := self.site.plan.document.timeout) is not None:
            self._timer = Request(machine, Kind.TIMEOUT, node, caller, seconds, repr(seconds), handler=self._time_out)

    def frames(self) -> Iterable[Frame]:
        return (self.frame,)

    def abandon(self) -> None:
        self._runs.cancelled += 1
        self._leave()

    def frame_failed(self, frame: Frame, failure: Failure) -> None:
        frame.add_failure(failure, self._address)

    def frame_ended(self, frame: Frame) -> None:
        self._leave()
        if not frame.failures:
            self.machine.schedule(type(self.machine).finish, self.node, self._outside, self._output)
            return
        cause = frame.failures[0].root
        failure = self.machine.failure(self.node, self._outside, cause.fault)
        failure.cause = cause
        failure.weight = frame.hand_failures_to(self._address) or 1
        self.machine.schedule(type(self.machine).fail, self.node, self._outside, failure)

    def _time_out(self, value: Json, fault: Fault | None) -> None:
        self.machine.cancel(self.frame)
        self._leave()
        fault = Fault(TIMEOUT, f"the sub-workflow did not finish within {self.site.plan.document.timeout:g} s")
        self.machine.fail(self.node, self._outside, self.machine.failure(self.node, self._outside, fault))

    def _leave(self) -> None:
        self._runs.open -= 1
        del self._outside.work[self]
        if self._timer:
            self._timer.abandon()


def start_subworkflow(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    assert node.subplan
    if template := node.templates.get("input"):
        value = template.evaluate(View(node, frame, value))
    try:
        value = bind_input(node.subplan.document.inputs, value)
    except InputError as error:
        machine.fail(node, frame, machine.failure(node, frame, Fault("InputError", str(error))))
    else:
        SubCall(machine, node, frame, value).begin()
