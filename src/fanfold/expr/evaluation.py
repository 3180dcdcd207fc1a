"""One evaluation of an expression: the scope that it reads, and the budget that it spends.

A short expression can ask for any amount of work, as in `list.map(a => list.map(b => ...))`. So each evaluation has a
budget of operations and of memory, and fails when either runs out. Both are counted, never measured, so that an
expression passes or fails alike on every machine, and again when its run is resumed.

An operation is about what one call of a closure takes. Syntax outside any arrow function runs once, and so is free.
The compiler adds up the cost of an arrow function's body, which is paid at each call. A built-in function pays for
what depends on the size of its data; the factors in those sums are estimates of CPython's speed.

Memory is paid for before it is taken, at about the sizes that CPython allocates. Nothing tracks when a value is freed.
Instead, code that knows that its temporary values are gone, such as a callback that has returned a number, puts `room`
back to what it was.
"""

from collections.abc import Callable
from typing import TypeAlias

import msgspec

from fanfold.base import limits
from fanfold.base.exact import Exact
from fanfold.base.values import Json
from fanfold.expr.errors import EvaluationError
from fanfold.expr.looking import NESTED_TYPES
from fanfold.expr.scope import Scope

OPERATIONS = 50_000_000
SLOT_BYTES = 8
NUMBER_BYTES = 32
TEXT_BYTES = 56
LIST_BYTES = 80
OBJECT_BYTES = 184
ENTRY_BYTES = 40

_BYTES_COPIED_PER_OPERATION = 128
_CHARACTERS_SCANNED_PER_OPERATION = 16

Closure: TypeAlias = Callable[["Evaluation"], Json]
"""A compiled expression, or a part of one."""

Callback: TypeAlias = Callable[..., Json]
"""A function given to a method such as `map`. It takes up to four values."""


class OverBudget(EvaluationError):
    """The expression has used up its operations or its memory."""

    def __init__(self, limit: str) -> None:
        super().__init__(f"it passes the limit of {limit}", fix="do this work in a python step")


def too_many_operations() -> OverBudget:
    return OverBudget(f"{OPERATIONS:,} operations, the budget of one expression")


def too_large() -> OverBudget:
    return OverBudget(f"{limits.EXPRESSION_BYTES // limits.MB} MB, the size budget of one expression")


def too_deep() -> EvaluationError:
    return EvaluationError(f"a value is nested more than {limits.VALUE_DEPTH} deep, which is the limit")


class Evaluation(msgspec.Struct, gc=False):
    """This is a `Struct` because one is made for every evaluation, and a plain class takes several times as long."""

    scope: Scope = None  # type: ignore[assignment]
    """It is left out where only the budget is needed."""
    members: frozenset[str] = frozenset()
    """The names of the members that the expression reads."""
    operations: int = 0
    """How many have been spent."""
    room: int = limits.EXPRESSION_BYTES
    """How many bytes are left."""
    has_halves: bool = False
    """Whether some text was cut between the two UTF-16 units of one character."""
    parameters: dict[int, Json] = {}
    """The current values of the arrow functions' parameters, by the slots that the compiler gave them."""
    searched: tuple[Json, int] = (None, 0)
    """The list that was last searched, and how many of its first items are known not to be an `Exact`."""
    pieces: dict[str, set[str]] = None  # type: ignore[assignment]
    """For each text so far that holds any, its secret pieces. Only `tracing` sets this and the next."""
    operands: list[Json] = None  # type: ignore[assignment]

    def work(self, operations: int) -> None:
        self.operations += operations
        if self.operations > OPERATIONS:
            raise too_many_operations()

    def scan(self, text: str) -> None:
        self.work(len(text) // _CHARACTERS_SCANNED_PER_OPERATION)

    def allocate(self, size: int) -> None:
        """Pay for memory. Call this before taking it."""
        self.room -= size
        self.operations += size // _BYTES_COPIED_PER_OPERATION
        if self.room < 0:
            raise too_large()
        if self.operations > OPERATIONS:
            raise too_many_operations()

    def allocate_text(self, length: int, is_ascii: bool) -> None:
        self.allocate(TEXT_BYTES + (length if is_ascii else 4 * length))

    def allocate_list(self, length: int) -> None:
        self.allocate(LIST_BYTES + SLOT_BYTES * length)


def weigh(evaluation: Evaluation, value: Json, depth: int = 0) -> int:
    """Return roughly the size of a value written out, refusing one that is too large or too deep.

    A shared part counts each time that it appears: `[x, x]`, forty times over, is cheap to build
    and impossible to write.
    """
    if type(value) is str:
        return len(value)
    if type(value) is not list and type(value) is not dict:
        return len(value.form) if type(value) is Exact else 0
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    evaluation.work(6 + len(value))
    size = SLOT_BYTES * (2 + len(value))
    if type(value) is dict:
        size += sum(map(len, value))
        value = value.values()
    for member in value:
        kind = type(member)
        if kind is str:
            size += len(member)
        elif kind is int:
            size += member.bit_length() // 4
        elif kind in NESTED_TYPES:
            size += weigh(evaluation, member, depth + 1)
    if size > limits.EXPRESSION_BYTES:
        raise too_large()
    return size
