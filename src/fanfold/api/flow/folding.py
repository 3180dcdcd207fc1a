"""The step behind `Flow.reduce`. Workflow files that were written from a flow name it."""

from functools import reduce
from pathlib import Path
from typing import Any

from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction


def fold(function: Any, items: Any, initial: Any, passing: Passing) -> Any:
    """`function` is a callable, or its name as `module:function`. It is its annotations that convert the others."""
    combine = PythonFunction(function, Path.cwd())
    total, item = combine.parameter_at(0), combine.parameter_at(1)
    converted = (item.convert(each, passing, "items") for each in items)
    return reduce(combine.function, converted, total.convert(initial, passing, "initial"))
