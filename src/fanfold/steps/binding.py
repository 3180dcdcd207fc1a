"""Binds each step of a run to the code that performs it, or to the fake that stands in for it."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fanfold.base.values import Json
from fanfold.errors import FanfoldError, InputError, WorkflowError
from fanfold.plan.addresses import node_at_path
from fanfold.plan.model import PlanNode
from fanfold.steps.python.function import PythonFunction, rebuilder_at, step_error
from fanfold.steps.types import BoundStep, StepType, Surroundings


def bind_steps(
    run: Surroundings, step_type: Callable[[str], StepType], fakes: Mapping[str, Any]
) -> dict[PlanNode, BoundStep]:
    """Raises `WorkflowError` if a function cannot be imported: better now than halfway through a run."""
    steps = {}
    for path, fake in fakes.items():
        node = node_at_path(run.workflow.plan, path, "fakes")
        if not node.policy.is_recorded:
            raise InputError(f"fakes: '{node.id}' is a {node.type}, and only steps, waits and delays can be faked")
        steps[node] = _bind_fake(node, fake, run.writer.folder)
    problems = []
    for plan in run.workflow.plan.with_subplans():
        for node in plan.order:
            try:
                if node.is_step and node not in steps:
                    steps[node] = step_type(node.type).bind(node, plan, run)
            except FanfoldError:
                raise
            except Exception as exception:
                error = step_error(exception)
                message = "\n".join(filter(None, [error.message, error.traceback]))
                problems.append(plan.document.problem((*node.location, "call"), message))
    if problems:
        raise WorkflowError(problems)
    return steps


def _bind_fake(node: PlanNode, fake: Any, folder: Path) -> BoundStep:
    if isinstance(fake, BaseException):
        return BoundStep(lambda argument: _raise(fake))
    if not callable(fake):
        return BoundStep(lambda argument: fake)
    function, real = PythonFunction(fake, folder), node.settings.get("call")
    names = node.settings.get("args", ())
    if not callable(real) or not isinstance(names, dict | tuple) or _is_annotated(fake):
        return BoundStep(function.caller(node.argument_setting in node.settings), not function.is_async)
    # A bare fake of a Flow's step is given what the real function would be, in the same order.
    rebuilds = [rebuilder_at(real, position) for position in range(len(names) or 1)]

    def invoke(argument: Json) -> Any:
        if not names:
            return function.invoke(rebuilds[0](argument), False)
        values = {name: rebuild(argument[name]) for name, rebuild in zip(names, rebuilds, strict=True)}
        parameters = inspect.signature(fake).parameters
        takes_names = values.keys() <= parameters.keys() or any(
            each.kind is each.VAR_KEYWORD for each in parameters.values()
        )
        return fake(**values) if takes_names else fake(*values.values())

    return BoundStep(invoke, not function.is_async)


def _is_annotated(function: Any) -> bool:
    return not inspect.isfunction(function) or bool(function.__annotations__.keys() - {"return"})


def _raise(error: BaseException) -> None:
    raise error
