"""Puts the functions that a `Flow` or a `map` has for settings, such as `key`, in the place of their expressions.

That is done when a run's steps are bound, so whoever only looks at a run imports none of them.
"""

from collections.abc import Callable
from datetime import timedelta

from fanfold.base.exact import carry, load
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json
from fanfold.expr import ExpressionError, Scope
from fanfold.plan.built import computed
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.workflow import Workflow
from fanfold.steps.python.arguments import WHOLE, Passing
from fanfold.steps.python.function import PythonFunction, step_error
from fanfold.steps.python.tables import arguments_from_tables, gives_table


def bind_setting_functions(node: PlanNode, workflow: Workflow) -> None:
    built, plan = workflow.definition.built, workflow.plan
    for name, recorded in built.functions.get(node.id, {}).items() if built else ():
        function = PythonFunction(workflow.functions.get((node.id, name), recorded), workflow.folders[plan])
        template = computed(
            _calling(function, recorded.replace(":", ".").rpartition(".")[2], node, plan, workflow.pickler)
        )
        if name in node.tuning.computed:
            node.tuning.computed[name] = template, node.tuning.computed[name][1]
        else:
            node.templates[name] = template


def _calling(function: PythonFunction, name: str, node: PlanNode, plan: Plan, pickler: Pickler) -> Callable[..., Json]:
    of_items = (WHOLE,) if node.is_split and gives_table(node, plan) else ()
    from_tables = of_items if node.is_split else arguments_from_tables(node, plan)
    passing, args = Passing(is_json=False, is_in_file=False, from_tables=from_tables), node.templates.get("args")

    def evaluate(scope: Scope) -> Json:
        """For a `join`, the function is given all the values that its step is."""
        values = args.evaluate(scope) if args else {WHOLE: scope.input}
        try:
            result = function.call_in_order(load(values), passing)
            is_duration = isinstance(result, timedelta) and not node.is_split
            return carry(result.total_seconds() if is_duration else result, pickler)
        except Exception as exception:
            error = step_error(exception)
            raise ExpressionError(f"the function {name} failed: {error.type}: {error.message}") from None

    return evaluate
