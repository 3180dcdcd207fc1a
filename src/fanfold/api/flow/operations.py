"""What a `Flow` is made of: operations, each in the body that was being built when it was made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from fanfold.errors import InputError

SOURCES = ("input", "parameter", "constant", "items")
"""The kinds of operation that do no work, and so may go unused."""

_building: ContextVar[Body | None] = ContextVar("fanfold_body", default=None)


@dataclass(eq=False)
class Operation:
    kind: str
    name: str
    inputs: list[Operation] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    bodies: list[Body] = field(default_factory=list)
    hint: Any = Any
    """The type to convert its value to, if that holds an input or rows. What a function returns needs none."""
    id: str | None = None
    """The node id that the user gave, if any."""
    origin: dict[str, Any] = field(default_factory=dict)
    """For an `each` that reads its items as it goes, the settings of their source. Its results file has its own."""
    home: Body | None = field(init=False, default_factory=_building.get)
    """The body in which it was made. It can be used only there, and in bodies inside that one."""

    def __post_init__(self) -> None:
        for needed in (*self.inputs, *self._paths):
            _check_reach(needed)
        if self.home is not None:
            self.home.operations.append(self)

    @property
    def _paths(self) -> list[Operation]:
        """The settings that come from other flows."""
        return [value for value in (*self.origin.values(), *self.settings.values()) if isinstance(value, Operation)]

    @property
    def needs(self) -> list[Operation]:
        """Its inputs and paths, and what its bodies use from outside."""
        borrowed = (needed for body in self.bodies for needed in body.borrowed)
        return list(dict.fromkeys([*self.inputs, *self._paths, *borrowed]))


class Body:
    """The operations that a function of one `Flow` made."""

    def __init__(self, build: Callable[[Operation], Operation], hint: Any) -> None:
        self.outer = _building.get()
        self.operations: list[Operation] = []
        token = _building.set(self)
        try:
            self.parameter = Operation("parameter", "parameter", hint=hint)
            self.result = build(self.parameter)
            _check_reach(self.result)
        finally:
            _building.reset(token)
        used = dict.fromkeys(in_order(self.result, lambda operation: operation.home is self))
        for operation in self.operations:
            if operation not in used and operation.kind not in SOURCES:
                raise InputError(
                    f"nothing uses the value of '{operation.name}', so it would never run; "
                    "return it from its body, or combine it with fanfold.join or fanfold.gather"
                )
        needed = [self.result, *(needed for operation in used for needed in operation.needs)]
        self.borrowed = [operation for operation in dict.fromkeys(needed) if operation.home is not self]


def in_order(result: Operation, is_wanted: Callable[[Operation], bool]) -> Iterator[Operation]:
    """The wanted operations that `result` needs, and then itself; each after all that it needs."""
    seen = {result}
    stack = [(result, iter(result.needs))] if is_wanted(result) else []
    while stack:
        operation, needs = stack[-1]
        needed = next((needed for needed in needs if needed not in seen and is_wanted(needed)), None)
        if needed is None:
            stack.pop()
            yield operation
        else:
            seen.add(needed)
            stack.append((needed, iter(needed.needs)))


def _check_reach(operation: Operation) -> None:
    body = _building.get()
    while body is not None and body is not operation.home:
        body = body.outer
    if body is not operation.home:
        raise InputError(
            f"'{operation.name}' was made inside a body and exists only there; return it from that body instead"
        )
