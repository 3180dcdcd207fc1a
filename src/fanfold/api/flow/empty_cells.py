"""Works out the `optional_columns` of a file whose path comes from a flow.

An empty cell of a table is None for a `str | None` field, but the empty text of a JSON file is not. A row does not say
which it came from, and with such a path neither does the plan. Only the file's reader knows, so it is told the fields.
"""

from collections.abc import Iterator
from typing import Any

from fanfold.api.flow.functions import parameter_hint
from fanfold.api.flow.operations import Operation
from fanfold.base.values import loosely
from fanfold.steps.python.hints import Hint

_PASSING_ON = ("delay", "gather", "loop", "recover")
"""The kinds of operation whose value may be, or hold, that of an input."""


def with_optional_columns(settings: dict[str, Any], rows: Operation, operations: list[Operation]) -> dict[str, Any]:
    """`settings` are those of a source of items, and `rows` gives them, or one at a time."""
    if not isinstance(settings.get("file"), Operation) or "format" in settings:
        return settings
    hints = [rows.hint] if Hint(rows.hint).fields_within else _hints_of_takers(rows, operations)
    fields = [field for hint in hints for field in Hint(hint).fields_within]
    required = {loosely(name) for name, field in fields if not field.is_optional}
    # A field that takes no text, such as an `int | None`, gets None from any file.
    names = {name for name, field in fields if field.fits("") and loosely(name) not in required}
    return {"optional_columns": sorted(names), **settings} if names else settings


def _hints_of_takers(rows: Operation, operations: list[Operation]) -> Iterator[Any]:
    """What the bodies and the functions that get these rows, with no step in between, say that they take."""
    holders = [rows]
    for holder in holders:
        yield holder.hint
        for operation in operations:
            following = [operation for body in operation.bodies if body.result is holder]
            if holder in operation.inputs:
                following += [body.parameter for body in operation.bodies]
                following += [operation] if operation.kind in _PASSING_ON else []
                if operation.kind == "step":
                    yield parameter_hint(operation.settings["call"], operation.inputs.index(holder))
                elif operation.kind == "reduce":
                    yield parameter_hint(operation.settings["function"], 1)
            holders += [each for each in following if each not in holders]
