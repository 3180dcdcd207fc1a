"""Rebuilds JSON arguments as the dataclasses, models and other types that a function asks for."""

import dataclasses
import datetime
import enum
import inspect
import logging
import typing
import uuid
from collections.abc import Callable
from decimal import Decimal
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple

from fanfold.base.forms import to_json
from fanfold.base.importing import without_private_names
from fanfold.base.text import start_of
from fanfold.base.values import Json, encode, preview
from fanfold.errors import StepError

Rebuild = Callable[[Json], Any]

_NOT_JSON = (
    *(datetime.date, datetime.time, datetime.timedelta),
    *(uuid.UUID, PurePath, Decimal, enum.Enum, tuple, set, frozenset),
)
_PROBLEMS_SHOWN = 5


class Passing(NamedTuple):
    """How one call's argument is handed to its function."""

    by_keyword: bool = False
    is_json: bool = True
    """The argument is plain JSON all the way down."""
    is_in_file: bool = True
    """The step is a workflow file's, and not a `Flow`'s or a `map`'s."""


def rebuilder(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Rebuild | None:
    """Return what turns JSON into this parameter's type, or None if JSON will do as it is."""
    if parameter.annotation is parameter.empty:
        return None
    try:
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        hint = typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
    except Exception:  # An annotation may be any text, or a name that only a type checker imports.
        return None
    return rebuilder_for(parameter.name, hint, is_optional=parameter.default is None)


def rebuilder_for(name: str, hint: Any, is_optional: bool = False) -> Rebuild | None:
    return _validator(name, hint | None if is_optional else hint) if _needs_rebuilding(hint, set()) else None


def result_rebuilder(name: str, hint: Any) -> Rebuild | None:
    """Like `rebuilder_for`, for work that is done: a result that belies its annotation is not lost, but stays JSON."""
    if (strictly := rebuilder_for("result", hint)) is None:
        return None
    has_warned = False

    def rebuild(value: Json) -> Any:
        nonlocal has_warned
        try:
            rebuilt = strictly(value)
        except StepError as error:
            reason = error.message.removeprefix("argument ")
        else:
            if not (lost := _lost_fields(value, rebuilt)):
                return rebuilt
            reason = f"{type(rebuilt).__name__} has no field '{min(lost)}'"
        if not has_warned:
            has_warned = True
            logging.getLogger("fanfold").warning(
                "%s: a result is left as JSON; correct the return annotation: %s", name, reason
            )
        return to_json(value)

    return rebuild


def _lost_fields(value: Json, rebuilt: Any) -> set[str]:
    """Those that a subclass's instance has beyond the annotated class."""
    if type(value) is not dict:
        return set()
    if dataclasses.is_dataclass(rebuilt):
        return value.keys() - {field.name for field in dataclasses.fields(rebuilt)}
    return value.keys() - rebuilt.model_dump(by_alias=True).keys() if hasattr(rebuilt, "model_dump") else set()


def _needs_rebuilding(hint: Any, seen: set[int]) -> bool:
    if id(hint) in seen:  # An alias may refer to itself.
        return False
    seen.add(id(hint))
    kind = typing.get_origin(hint) or hint
    if isinstance(kind, type) and (
        issubclass(kind, _NOT_JSON) or dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_validator__")
    ):
        return True
    aliased = [getattr(kind, name) for name in ("__value__", "__supertype__") if hasattr(kind, name)]
    return any(_needs_rebuilding(part, seen) for part in (*typing.get_args(hint), *aliased))


def _validator(name: str, hint: Any) -> Rebuild:
    import pydantic

    shown = without_private_names(hint.__name__ if isinstance(hint, type) else str(hint))
    try:
        # Inside a tuple, because pydantic takes no configuration for a bare dataclass.
        adapter = pydantic.TypeAdapter(tuple[hint], config={"arbitrary_types_allowed": True})
        adapter.rebuild()  # Reports a field whose type is not defined, which it would otherwise put off.
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        reason = error.message

        def refuse(value: Json) -> Any:
            message = f"argument '{name}' cannot be rebuilt as {shown}: {reason}"
            raise StepError("TypeError", message, is_retryable=False)

        return refuse  # Not raised here: the workflow may never pass this argument.

    def rebuild(value: Json) -> Any:
        try:
            # As JSON, so that even a strict model takes a date written as text.
            return adapter.validate_json(encode([value]))[0]
        except pydantic.ValidationError as error:
            problems = "; ".join(_describe(name, problem) for problem in error.errors()[:_PROBLEMS_SHOWN])
            message = start_of(f"argument '{name}' does not fit {shown}: {problems}", 2000)
            raise StepError("ValidationError", message, is_retryable=False, exception=error) from None

    return rebuild


def _describe(name: str, problem: Any) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"][1:])
    is_scalar = problem["input"] is None or type(problem["input"]) in (str, int, float, bool)
    return f"{name}{path}: {problem['msg']}" + (f" (got {preview(problem['input'])})" if is_scalar else "")
