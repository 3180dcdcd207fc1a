"""The step behind `Flow.reduce`. Workflow files that were written from a flow name it."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from fanfold.base.values import Json
from fanfold.steps.python.function import find_function, rebuilder_at


def fold(function: Any, items: list[Json], initial: Json) -> Any:
    """`function` is a callable, or its name as `module:function`."""
    combine: Callable[[Any, Any], Any] = find_function(function, Path.cwd()) if isinstance(function, str) else function
    return reduce(combine, map(rebuilder_at(combine, 1), items), rebuilder_at(combine, 0)(initial))
