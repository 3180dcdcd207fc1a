"""Binds each step of a run to the code that performs it, or to the fake that stands in for it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fanfold.base.annotations import written_annotations
from fanfold.errors import FanfoldError, InputError, WorkflowError
from fanfold.plan.addresses import node_at_path
from fanfold.plan.model import PlanNode
from fanfold.steps.batches import with_results_counted
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction, signature_of, step_error
from fanfold.steps.python.setting_functions import bind_setting_functions
from fanfold.steps.python_step import bound_function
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
        steps[node] = replace(_bind_fake(node, fake, run), is_fake=True)
    problems = []
    for plan in run.workflow.plan.with_subplans():
        for node in plan.with_nested_steps():
            try:
                if plan is run.workflow.plan:
                    bind_setting_functions(node, run.workflow)
                if node.is_step and node not in steps:
                    steps[node] = step_type(node.type).bind(node, plan, run)
                if run.workflow.lined_up_step == node.id:
                    steps[node] = with_results_counted(steps[node])
            except FanfoldError:
                raise
            except Exception as exception:
                error = step_error(exception)
                message = "\n".join(filter(None, [error.message, error.traceback]))
                problems.append(plan.document.problem((*node.location, "call"), message))
    if problems:
        raise WorkflowError(problems)
    return steps


def _bind_fake(node: PlanNode, fake: Any, run: Surroundings) -> BoundStep:
    if isinstance(fake, BaseException):
        function = PythonFunction(lambda *_, **__: _raise(fake), run.writer.folder)
    else:
        function = PythonFunction(fake if callable(fake) else lambda *_, **__: fake, run.writer.folder)
    needs_thread = callable(fake) and not function.is_async
    if node.is_step and node.type != "python":
        return BoundStep(function.caller(Passing()), needs_thread)
    plan = next(plan for plan in run.workflow.plan.with_subplans() if node in plan.with_nested_steps())
    caller, real = function.caller, node.settings.get("call")
    if callable(real) and inspect.isfunction(fake) and written_annotations(fake).keys() <= {"return"}:
        caller = partial(_caller_like, PythonFunction(real, run.writer.folder), function)
    return bound_function(node, plan, run, caller, needs_thread=needs_thread)


def _caller_like(real: PythonFunction, fake: PythonFunction, passing: Passing) -> Callable[[Any], Any]:
    """A fake with no annotations gets what the real function would: by name if it has those names, or else in order."""
    signature = signature_of(fake.function)
    assert signature is not None
    takes_any_name = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())

    def invoke(argument: Any) -> Any:
        converted = real.converted(argument, passing)
        if passing.by_keyword and not takes_any_name and not converted.keys() <= signature.parameters.keys():
            return fake.function(*converted.values())
        return fake.invoke(converted, Passing(passing.by_keyword))

    return invoke


def _raise(error: BaseException) -> None:
    raise error
