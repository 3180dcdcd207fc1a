"""Puts the functions that a `Flow` or a `map` has for settings, such as `key`, in the place of their expressions.

That is done when a run's steps are bound, so whoever only looks at a run imports none of them.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any

from fanfold.base.exact import carry, load
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json
from fanfold.document.callables import call_name
from fanfold.document.model import PAGES, is_page_step
from fanfold.expr import ExpressionError
from fanfold.plan.built import computed
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.workflow import Workflow
from fanfold.steps.python.arguments import WHOLE, Passing
from fanfold.steps.python.function import PythonFunction, step_error
from fanfold.steps.python.listings import bind_pages, items_in
from fanfold.steps.python.tables import passing_from, passing_to


def bind_setting_functions(node: PlanNode, workflow: Workflow) -> None:
    built, plan = workflow.definition.built, workflow.plan
    if built is None:
        return
    if node.source == PAGES:
        bind_pages(node, _short_name(node.nested[PAGES].settings["call"]), workflow.pickler)
    for name, recorded in built.functions.get(node.id, {}).items():
        function = PythonFunction(workflow.functions.get((node.id, name), recorded), workflow.folders[plan])
        template = computed(_calling(function, _short_name(recorded), name, node, plan, workflow.pickler))
        if name in node.tuning.computed:
            node.tuning.computed[name] = template, node.tuning.computed[name][1]
        else:
            node.templates[name] = template


def _short_name(call: Any) -> str:
    return call_name(call).replace(":", ".").rpartition(".")[2]


def _calling(
    function: PythonFunction, name: str, setting: str, node: PlanNode, plan: Plan, pickler: Pickler
) -> Callable[..., Json]:
    @cache
    def passing(others: tuple[PlanNode, ...]) -> Passing:
        if node.is_split:  # `more` is given an item's result, which is what reaches the join.
            return passing_from(node.join if setting == "more" else node, plan, others)
        return passing_to(node, plan, False, others)._replace(is_json=False)

    args, is_of_cursor = node.templates.get("args"), is_page_step(node.id)

    def evaluate(scope: Any) -> Json:
        """For a `join`, the function is given all the values that its step is."""
        values = args.evaluate(scope) if args else {WHOLE: scope.cursor if is_of_cursor else scope.input}
        try:
            result = function.call_in_order(load(values), passing(scope.other_files.readers_for(scope.prefix)))
            if setting == "more":
                return [carry(item, pickler) for item in _further_items(result)]
            is_duration = isinstance(result, timedelta) and not node.is_split
            return carry(result.total_seconds() if is_duration else result, pickler)
        except Exception as exception:
            error = step_error(exception)
            raise ExpressionError(f"the function {name} failed: {error.type}: {error.message}") from None

    return evaluate


def _further_items(result: Any) -> list[Any]:
    if (items := [] if result is None else items_in(result)) is None:
        raise TypeError(f"it returned one {type(result).__name__}; return a list of further items, or None")
    return items
