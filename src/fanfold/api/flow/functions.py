"""Looks at the functions given to a `Flow`: whether they fit, what they return, and how to call them."""

import inspect
import re
import types
import typing
from collections.abc import Awaitable, Sequence
from functools import partial, reduce
from typing import Any

from fanfold.base.values import Json
from fanfold.document.callables import call_name
from fanfold.errors import InputError
from fanfold.steps.python.arguments import rebuilder_for
from fanfold.steps.python.function import rebuilder_at

_NAMED = inspect.Parameter.POSITIONAL_OR_KEYWORD


def step_name(function: object) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", call_name(function).rpartition(":")[2].rpartition(".")[2])
    return "step" if name == "lambda" or not name.strip("_") else name


def check_function(function: object, count: int, user: str) -> None:
    """Refuse what cannot be called with `count` values."""
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise InputError(
            f"{user} needs a function, but got a {type(function).__name__}; pass the function itself, uncalled"
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"{user} cannot run the generator {step_name(function)}; make it return a list")
    if (signature := _signature(function)) is not None:
        try:
            signature.bind(*[None] * count)
        except TypeError as error:
            values = "one value" if count == 1 else f"{count} values"
            raise InputError(
                f"{user} calls {step_name(function)}{signature} with {values}, which does not fit ({error}); "
                "change its parameters, or fix the others with functools.partial"
            ) from None


def returned_hint(function: Any) -> Any:
    function = _without_partials(function)
    if isinstance(function, type):
        return function
    hint = _hints(function).get("return", Any)
    is_awaited = isinstance(origin := typing.get_origin(hint), type) and issubclass(origin, Awaitable)
    return (Any, *typing.get_args(hint))[-1] if is_awaited else hint


def parameter_hint(function: Any) -> Any:
    """The annotation of the first parameter."""
    signature = _signature(function) if callable(function) else None
    return _hints(function).get(next(iter(signature.parameters), ""), Any) if signature else Any


def _without_partials(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function


def _hints(function: Any) -> dict[str, Any]:
    function = _without_partials(function)
    try:
        return typing.get_type_hints(function if inspect.isroutine(function) else function.__call__)
    except Exception:  # An annotation may be any text, or a name that only a type checker imports.
        return {}


def hint_of(value: Any) -> Any:
    """The type of a fixed value, as far as one can stand for all its members."""
    if type(value) is tuple:
        return types.GenericAlias(tuple, tuple(map(hint_of, value)))
    if type(value) not in (list, dict):
        return type(value)
    hints = {hint_of(member) for member in (value.values() if type(value) is dict else value) if member is not None}
    member = hints.pop() | None if len(hints) == 1 else Any
    return types.GenericAlias(dict, (str, member)) if type(value) is dict else list_of(member)


def member_hint(hint: Any) -> Any:
    members = [member for member in typing.get_args(hint) if member is not Ellipsis]
    is_sequence = isinstance(origin := typing.get_origin(hint), type) and issubclass(origin, Sequence)
    return either(members) if is_sequence and members else Any


def list_of(hint: Any) -> Any:
    return types.GenericAlias(list, hint)


def either(hints: Sequence[Any]) -> Any:
    return Any if Any in hints else reduce(lambda one, other: typing.Union[one, other], hints)  # noqa: UP007


def annotated(function: Any, hints: Sequence[Any]) -> Any:
    """A lambda cannot say what it takes, so it is given what a type checker infers for it."""
    if not isinstance(function, types.FunctionType) or function.__name__ != "<lambda>":
        return function
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    added = {
        name: hint
        for name, hint in zip(names, hints, strict=False)
        if name not in function.__annotations__ and rebuilder_for(name, hint)
    }
    if not added:
        return function
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    copy.__annotations__ = function.__annotations__ | added
    return copy


def by_keyword(function: Any, count: int) -> tuple[Any, list[str]]:
    """Return what to call, and under which names, to give `function` so many values in order."""
    signature = _signature(function)
    parameters = list(signature.parameters.values())[:count] if signature else []
    if len(parameters) == count and all(parameter.kind is _NAMED for parameter in parameters):
        return function, [parameter.name for parameter in parameters]
    rebuilds = [rebuilder_at(function, position) for position in range(count)]

    def call(**values: Json) -> Any:
        return function(*(rebuild(value) for rebuild, value in zip(rebuilds, values.values(), strict=True)))

    call.__module__, _, call.__qualname__ = call_name(function).partition(":")
    return call, [f"value_{number}" for number in range(count)]


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return None
