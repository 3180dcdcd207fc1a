"""The syntax tree. `at` is an offset in the source, for messages.

Runs of operators and of members are flat, so that a long expression is not a deep one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from fanfold.base.values import Json


@dataclass(slots=True)
class Literal:
    value: Json


@dataclass(slots=True)
class Name:
    name: str
    at: int = field(default=0, compare=False)


@dataclass(slots=True)
class Text:
    """A template literal in backticks."""

    parts: tuple[Node, ...]


@dataclass(slots=True)
class Spread:
    value: Node
    at: int = field(compare=False)


@dataclass(slots=True)
class Hole:
    """Nothing before a comma, as in `([, value]) => value`."""

    at: int = field(compare=False)


@dataclass(slots=True)
class List:
    items: tuple[Node, ...]


@dataclass(slots=True)
class Object:
    entries: tuple[tuple[Node, Node] | Spread, ...]


@dataclass(slots=True)
class Group:
    """Parentheses: around one expression, or around the parameters of an arrow function."""

    items: tuple[Node, ...]
    at: int = field(compare=False)


@dataclass(slots=True)
class Link:
    """`.key` or `[key]`; with arguments, a call of that method."""

    key: Node
    is_optional: bool
    arguments: tuple[Node, ...] | None
    at: int = field(compare=False)


@dataclass(slots=True)
class Chain:
    base: Node
    links: tuple[Link, ...]


@dataclass(slots=True)
class Call:
    """A call of a bare name, such as `Number(text)`."""

    name: str
    arguments: tuple[Node, ...]
    at: int = field(compare=False)


@dataclass(slots=True)
class Unary:
    symbol: str
    operand: Node


@dataclass(slots=True)
class Binary:
    """`first`, and then each operator with its right operand, applied from left to right."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


@dataclass(slots=True)
class Logical:
    symbol: str
    operands: tuple[Node, ...]


@dataclass(slots=True)
class Conditional:
    test: Node
    then: Node
    otherwise: Node


@dataclass(slots=True)
class Arrow:
    parameters: tuple[Node, ...]
    body: Node
    at: int = field(default=0, compare=False)


Node: TypeAlias = (
    Literal | Name | Text | Spread | Hole | List | Object | Group | Chain | Call | Unary | Binary | Logical
    | Conditional | Arrow
)  # fmt: skip


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group) and len(node.items) == 1:
        node = node.items[0]
    return node
