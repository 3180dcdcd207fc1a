"""The syntax tree. `at` is an offset in the source, for messages.

Runs of operators and of members are flat, so that a long expression is not a deep one.
"""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

from fanfold.base.values import Json


class Syntax(Struct, eq=False):
    """Two are equal if they say the same, wherever they stand in the source."""

    def contents(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.__struct_fields__ if name != "at")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.contents() == other.contents()


class Literal(Syntax):
    value: Json


class Name(Syntax):
    name: str
    at: int = 0


class Text(Syntax):
    """A template literal in backticks."""

    parts: tuple[Node, ...]


class Spread(Syntax):
    value: Node
    at: int


class Hole(Syntax):
    """Nothing before a comma, as in `([, value]) => value`."""

    at: int


class List(Syntax):
    items: tuple[Node, ...]


class Object(Syntax):
    entries: tuple[tuple[Node, Node] | Spread, ...]


class Group(Syntax):
    """Parentheses: around one expression, or around the parameters of an arrow function."""

    items: tuple[Node, ...]
    at: int


class Link(Syntax):
    """`.key` or `[key]`; with arguments, a call of that method."""

    key: Node
    is_optional: bool
    arguments: tuple[Node, ...] | None
    at: int


class Chain(Syntax):
    base: Node
    links: tuple[Link, ...]


class Call(Syntax):
    """A call of a bare name, such as `Number(text)`."""

    name: str
    arguments: tuple[Node, ...]
    at: int


class Unary(Syntax):
    symbol: str
    operand: Node


class Binary(Syntax):
    """`first`, and then each operator with its right operand, applied from left to right."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


class Logical(Syntax):
    symbol: str
    operands: tuple[Node, ...]


class Conditional(Syntax):
    test: Node
    then: Node
    otherwise: Node


class Arrow(Syntax):
    parameters: tuple[Node, ...]
    body: Node
    at: int = 0


Node: TypeAlias = (
    Literal | Name | Text | Spread | Hole | List | Object | Group | Chain | Call | Unary | Binary | Logical
    | Conditional | Arrow
)  # fmt: skip


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group) and len(node.items) == 1:
        node = node.items[0]
    return node
