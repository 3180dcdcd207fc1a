"""Looks at the functions given to a `Flow`: whether they fit, which types they are owed, and how to call them."""

import inspect
import re
import types
import typing
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from fanfold.api.building import FUNCTION_SETTINGS
from fanfold.api.options import CallOptions, settings_of
from fanfold.base.fixed_data import ADAPTED
from fanfold.document.callables import call_name
from fanfold.document.model import UNDO
from fanfold.errors import InputError
from fanfold.steps.python.function import returned_hint, signature_of
from fanfold.steps.python.hints import Hint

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


def with_functions_checked(settings: dict[str, Any], hints: Sequence[Any], *names: str) -> dict[str, Any]:
    """Check those settings that are functions of values with these hints. Keys, and a `for_each`'s, must be."""

    def checked(name: str, value: Any) -> Any:
        if not callable(value) and name not in (*FUNCTION_SETTINGS["for_each"], "pool_key", "cache_key"):
            return value
        check_function(value, len(hints), name)
        if inspect.iscoroutinefunction(value):
            raise InputError(f"{name} takes a plain function, not an async one; do the slow work in a step")
        return annotated(value, hints)

    changed = {name: checked(name, settings[name]) for name in names if name in settings}
    if "cost" in names and isinstance(costs := settings.get("pools"), Mapping):
        changed["pools"] = {pool: checked("pools", cost) for pool, cost in costs.items()}
    if "cost" in names and UNDO in settings:
        changed[UNDO] = nested_step(settings[UNDO], UNDO)
    return settings | changed


def nested_step(given: Any, name: str) -> dict[str, Any]:
    """Return the options of a nested step, which is given one value, or none if it takes none."""
    options = dict(given) if isinstance(given, Mapping) else {"call": given}
    function = options.pop("call", None)
    takes_nothing = callable(function) and (signature := _signature(function)) is not None and not signature.parameters
    check_function(function, 0 if takes_nothing else 1, name)
    settings = with_functions_checked(settings_of(options, CallOptions), [Any], *FUNCTION_SETTINGS["python"])
    return {"call": function, **settings}


def parameter_hint(function: Any) -> Any:
    """The annotation of the first parameter."""
    signature = signature_of(function)
    return next((each.annotation for each in signature.parameters.values()), Any) if signature else Any


def member_hint(hint: Any) -> Any:
    members = [member for member in typing.get_args(hint) if member is not Ellipsis]
    is_sequence = isinstance(origin := typing.get_origin(hint), type) and issubclass(origin, Sequence)
    return either(members) if is_sequence and members else Any


def list_of(hint: Any) -> Any:
    return Any if hint is Any else types.GenericAlias(list, hint)


def either(hints: Sequence[Any]) -> Any:
    return Any if Any in hints else reduce(lambda one, other: typing.Union[one, other], hints)  # noqa: UP007


def left_as_returned(function: Any) -> Any:
    """A member for a union: it lets what `function` says it returns through, and nothing is converted to it."""
    import pydantic

    if (hint := returned_hint(function)) is Any:
        return Any

    def check(value: Any) -> Any:
        if not Hint(hint).fits(value):
            raise ValueError(f"it is not a result of {step_name(function)}")
        return value

    return typing.Annotated[hint, pydantic.PlainValidator(check)]


def annotated(function: Any, hints: Sequence[Any]) -> Any:
    """A lambda cannot say what it takes, so it is given the type that was declared for an input or for rows."""
    if not isinstance(function, types.FunctionType) or function.__name__ != "<lambda>":
        return function
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    added = {
        name: hint
        for name, hint in zip(names, hints, strict=False)
        if name not in function.__annotations__ and hint is not Any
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
    signature = signature_of(function)
    parameters = list(signature.parameters.values())[:count] if signature else []
    if len(parameters) == count and all(parameter.kind is _NAMED for parameter in parameters):
        return function, [parameter.name for parameter in parameters]
    names = [f"value_{number}" for number in range(count)]
    hints = [each.annotation for each in parameters if each.kind <= each.VAR_POSITIONAL] or [Any]
    hints += hints[-1:] * count

    def call(**values: Any) -> Any:
        return function(*values.values())

    call.__module__, _, call.__qualname__ = call_name(function).partition(":")
    vars(call)[ADAPTED] = function
    vars(call)["__signature__"] = inspect.Signature(
        [inspect.Parameter(name, _NAMED, annotation=hint) for name, hint in zip(names, hints, strict=False)],
        return_annotation=returned_hint(function),
    )
    return call, names


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return None
    except NameError:  # From Python 3.14 on, this evaluates annotations, whose names only a type checker may import.
        return signature_of(function)
