"""The state of one evaluation: its budget, and the parameters of its arrow functions.

Most expressions do a bounded amount of work, and run straight on the engine's scope with no frame.
One that meets something costly there, such as two lists to compare, raises `NeedsFrame` and is
evaluated again with one. That is safe because evaluation has no effects.

Costs are counted, never timed, so an expression passes or fails alike on every machine.
An operation is about what one closure call takes; sizes are close to what CPython allocates.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.expr.errors import Fault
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

Closure: TypeAlias = Callable[[Any], Json]
"""Compiled code. It takes a `Frame`, or a bare `Scope` while it needs none."""

Callback: TypeAlias = Callable[..., Json]
"""A function given to a method such as `map`. It takes up to four values."""


class NeedsFrame(Exception):
    """Work that must be counted was reached without a frame."""


class OverBudget(Fault):
    """The expression has used up its operations or its memory."""

    def __init__(self, limit: str) -> None:
        super().__init__(f"it passes the limit of {limit}", fix="do this work in a python step")


def too_many_operations() -> OverBudget:
    return OverBudget(f"{OPERATIONS:,} operations, the budget of one expression")


def too_large() -> OverBudget:
    return OverBudget(f"{limits.EXPRESSION_BYTES // limits.MB} MB, the size budget of one expression")


def too_deep() -> Fault:
    return Fault(f"a value is nested more than {limits.VALUE_DEPTH} deep, which is the limit")


class Frame:
    """Stands in for the scope, and counts what is spent."""

    __slots__ = ("has_halves", "operations", "parameters", "room", "scope")

    def __init__(self, scope: Any = None, parameter_count: int = 0) -> None:
        self.scope: Scope = scope
        self.parameters: list[Json] = [None] * parameter_count
        self.operations = OPERATIONS
        self.room = limits.EXPRESSION_BYTES
        self.has_halves = False
        """Whether some text was cut between the two UTF-16 units of one character."""

    def work(self, operations: int) -> None:
        self.operations -= operations
        if self.operations < 0:
            raise too_many_operations()

    def scan(self, text: str) -> None:
        self.work(len(text) // _CHARACTERS_SCANNED_PER_OPERATION)

    def allocate(self, size: int) -> None:
        """Pay for memory. Call this before taking it."""
        self.room -= size
        self.operations -= size // _BYTES_COPIED_PER_OPERATION
        if self.room < 0:
            raise too_large()
        if self.operations < 0:
            raise too_many_operations()

    def allocate_text(self, length: int, is_ascii: bool) -> None:
        self.allocate(TEXT_BYTES + (length if is_ascii else 4 * length))

    def allocate_list(self, length: int) -> None:
        self.allocate(LIST_BYTES + SLOT_BYTES * length)

    @property
    def input(self) -> Json:
        return self.scope.input

    @property
    def variables(self) -> dict[str, Json]:
        return self.scope.variables

    @property
    def acc(self) -> Json:
        return self.scope.acc

    def item(self) -> Json:
        return self.scope.item()

    def index(self) -> Json:
        return self.scope.index()

    def run(self) -> Json:
        return self.scope.run()

    def output(self, node_id: str) -> Json:
        return self.scope.output(node_id)

    def tally(self, node_id: str) -> Json:
        return self.scope.tally(node_id)

    def secret(self, name: str) -> str:
        return self.scope.secret(name)

    def step(self) -> Json:
        return self.scope.step()


def frame_of(scope: object) -> Frame:
    if type(scope) is Frame:
        return scope
    raise NeedsFrame


def weigh(frame: Frame, value: Json, depth: int = 0) -> int:
    """Return roughly the size of a value written out, refusing one that is too large or too deep.

    A shared part counts each time that it appears: `[x, x]`, forty times over, is cheap to build
    and impossible to write.
    """
    if type(value) is str:
        return len(value)
    if type(value) is not list and type(value) is not dict:
        return 0
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    frame.work(6 + len(value))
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
        elif kind is list or kind is dict:
            size += weigh(frame, member, depth + 1)
    if size > limits.EXPRESSION_BYTES:
        raise too_large()
    return size
