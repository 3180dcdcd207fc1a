"""Brings several flows together. They run in parallel, as far as they do not depend on one another."""

from collections.abc import Awaitable, Callable
from types import GenericAlias
from typing import Any, TypeVar, Unpack, overload

from fanfold.api.flow.flow import Flow, make_step, operation_of
from fanfold.api.flow.operations import Operation
from fanfold.api.options import StepOptions
from fanfold.errors import InputError
from fanfold.steps.python.hints import Hint

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
R = TypeVar("R")


@overload
def join(
    function: Callable[[A, B], Awaitable[R]], a: Flow[A], b: Flow[B], /, **options: Unpack[StepOptions]
) -> Flow[R]: ...
@overload
def join(function: Callable[[A, B], R], a: Flow[A], b: Flow[B], /, **options: Unpack[StepOptions]) -> Flow[R]: ...
@overload
def join(
    function: Callable[[A, B, C], Awaitable[R]], a: Flow[A], b: Flow[B], c: Flow[C], /, **options: Unpack[StepOptions]
) -> Flow[R]: ...
@overload
def join(
    function: Callable[[A, B, C], R], a: Flow[A], b: Flow[B], c: Flow[C], /, **options: Unpack[StepOptions]
) -> Flow[R]: ...
@overload
def join(
    function: Callable[[A, B, C, D], Awaitable[R]],
    a: Flow[A],
    b: Flow[B],
    c: Flow[C],
    d: Flow[D],
    /,
    **options: Unpack[StepOptions],
) -> Flow[R]: ...
@overload
def join(
    function: Callable[[A, B, C, D], R],
    a: Flow[A],
    b: Flow[B],
    c: Flow[C],
    d: Flow[D],
    /,
    **options: Unpack[StepOptions],
) -> Flow[R]: ...
@overload
def join(
    function: Callable[..., Awaitable[R]],
    a: Flow[Any],
    b: Flow[Any],
    c: Flow[Any],
    d: Flow[Any],
    e: Flow[Any],
    /,
    *more: Flow[Any],
    **options: Unpack[StepOptions],
) -> Flow[R]: ...
@overload
def join(
    function: Callable[..., R],
    a: Flow[Any],
    b: Flow[Any],
    c: Flow[Any],
    d: Flow[Any],
    e: Flow[Any],
    /,
    *more: Flow[Any],
    **options: Unpack[StepOptions],
) -> Flow[R]: ...
def join(function: Callable[..., Any], /, *flows: Flow[Any], **options: Unpack[StepOptions]) -> Flow[Any]:
    """A step that is given the values of all these flows, in order."""
    if not flows:
        raise InputError("join takes a function and then the flows whose values it is given")
    return make_step("join", function, flows, options)


@overload
def gather(a: Flow[A], b: Flow[B], /) -> Flow[tuple[A, B]]: ...
@overload
def gather(a: Flow[A], b: Flow[B], c: Flow[C], /) -> Flow[tuple[A, B, C]]: ...
@overload
def gather(a: Flow[A], b: Flow[B], c: Flow[C], d: Flow[D], /) -> Flow[tuple[A, B, C, D]]: ...
@overload
def gather(*flows: Flow[A]) -> Flow[tuple[A, ...]]: ...
def gather(*flows: Flow[Any]) -> Flow[Any]:
    """The values of all these flows, as a tuple."""
    operations = [operation_of(flow, "gather") for flow in flows]
    hints = tuple(operation.hint for operation in operations)
    hint = GenericAlias(tuple, hints) if any(Hint(hint).may_change_json for hint in hints) else Any
    return Flow(Operation("gather", "gather", operations, hint=hint))
