"""A workflow as it was written, validated but not yet analysed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fanfold.errors import Problem

MAIN = "main"
ERROR = "error"
ARRIVE = "arrive"
RESET = "reset"
ON_COMPLETE = "on_complete"
ON_PARTIAL = "on_partial"
ON_TIMEOUT = "on_timeout"
DEFAULT = "default"

UNKNOWN = "unknown"
"""The type of a node whose own was not understood. It keeps its place so that checking can go on."""

STATIC_SPLITS = frozenset({"fan_out", "split", "parallel_fork"})
ITEM_SPLITS = frozenset({"for_each", "loop"})
SPLITS = STATIC_SPLITS | ITEM_SPLITS
JOINS = frozenset({"join", "merge", "collect", "reduce", "gate", "fan_in", "parallel_join"})
STEPS = frozenset({"python", "http", "command"})

Location = tuple[str | int, ...]
"""Keys and indexes that lead from the top of a document to one value, in snake_case."""


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    type: str
    settings: dict[str, Any]
    """Only those that were written, under their snake_case names. Expressions are still text."""


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    source_port: str = MAIN
    target_port: str = ARRIVE
    when: str | None = None
    entry: int = 0
    """Which entry of `edges` wrote this edge."""


@dataclass(frozen=True, slots=True)
class PoolLimits:
    concurrency: int | None = None
    rate: tuple[float, float] | None = None
    """So many units in so many seconds."""


@dataclass(slots=True)
class Document:
    name: str
    nodes: dict[str, Node]
    edges: list[Edge]
    description: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    concurrency: int | None = None
    timeout: float | None = None
    pools: dict[str, PoolLimits] = field(default_factory=dict)
    ship: list[str] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    file: str | None = None
    locate: Callable[[Location], tuple[int, str] | None] = lambda location: None
    """Gives the number and text of the line that holds a location, or its nearest parent."""
    doubtful: set[str] = field(default_factory=set)
    """The nodes whose type or edges were not understood. The graph's shape cannot be judged from there on."""

    def problem(self, location: Location, message: str, fix: str | None = None, *, is_warning: bool = False) -> Problem:
        line, text = self.locate(location) or (None, None)
        node = str(location[1]) if len(location) > 1 and location[0] == "nodes" else None
        return Problem(message, fix, self.file, line, node, text, is_warning, location)
