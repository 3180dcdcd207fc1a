"""A workflow as it was written, validated but not yet analysed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from fanfold.errors import Problem

MAIN = "main"
ERROR = "error"
ARRIVE = "arrive"
RESET = "reset"
ON_COMPLETE = "on_complete"
ON_PARTIAL = "on_partial"
ON_TIMEOUT = "on_timeout"
DEFAULT = "default"

FIRST_RULES, RULES = 1, 2
"""A run goes on under the rules that it was recorded with. In 1, data could lead a path anywhere, and no two passes of
a loop could write one file."""

NO_IDENTITY = " False"
"""Stands in a fingerprint for a node that calls no function. Stored runs and their keys rest on this very text."""

MASK = "***"
"""What stands for a secret in whatever a step gives back."""

PAGES, UNDO, REMIND = "pages", "undo", "remind"
NESTED_STEPS: dict[str, tuple[str, ...]] = {PAGES: (PAGES, "step"), UNDO: (UNDO,), REMIND: (REMIND, "step")}
"""For each setting that holds a step, where in its node that step is written."""
CREDENTIALS, ON_FAILURE = "credentials", "on_failure"
"""The settings of a whole workflow that hold steps."""
SCHEDULE = "schedule"

UNKNOWN = "unknown"
"""The type of a node whose own was not understood. It keeps its place so that checking can go on."""

Location = tuple[str | int, ...]
"""Keys and indexes that lead from the top of a document to one value, in snake_case."""


class Policy(Struct, frozen=True):
    """How one type of node behaves, as far as the checks and the machine need to know. See `node_types.py`."""

    role: Literal["node", "step", "split", "join"] = "node"
    is_recorded: bool = False
    """Its output is in the journal, and so can be looked up, faked or run again."""
    ports: tuple[str, ...] = (MAIN,)
    """Its output ports besides `error`. An edge that names none leaves by the first."""
    main_port_alias: str | None = None

    # Splits
    has_items: bool = False
    """It opens a branch for each item, and not one for each edge."""
    is_sequential: bool = False
    """Its branches run one after another, and write to the variables outside."""
    gives_variables: bool = False
    """A branch's `$input` is the variables, and not the split's own `$input`."""
    opens_lanes: bool = False

    # Joins
    only_closes: str | None = None
    """The one type of split that it can close. Such a join brings its branches' variables out."""
    may_stay_inside: bool = False
    """It can join plain edges within a branch, and leave the split around them open."""
    can_fire_early: bool = False
    """It may wait for only some of its branches, can be reset, and has a port for each way of firing."""
    is_lenient: bool = False
    """Unless it fails fast, it tolerates any failure by default."""

    @property
    def has_parallel_items(self) -> bool:
        return self.has_items and not self.is_sequential


class Compiled(Struct, frozen=True):
    """Says, in a setting's annotation, that the setting may hold expressions, and how they are read."""

    form: Literal[
        "text", "url", "path", "expression", "tuning", "key", "costs", "cases", "assignments", "pages", "remind"
    ] = "text"
    """The first three are templates. Tuning is a number or a duration, which is no part of what a step is asked.
    Neither is a key, which is an expression, nor the costs, which are an amount for each pool."""
    parse: Callable[[Any], Any] | None = None
    """Checks and converts the value once its expressions are worked out. It raises `ValueError`."""


class Node(Struct, frozen=True):
    id: str
    type: str
    settings: dict[str, Any]
    """Only those that were written, under their snake_case names. Expressions are still text."""
    policy: Policy = Policy()
    compiled: Mapping[str, Compiled] = {}
    """How each of its type's settings is compiled. One that is not listed is taken as it is written."""
    source: str | None = None
    """For a `for_each`, the item source that it names, or `PAGES`."""
    nested: Mapping[str, "Node"] = {}
    """The steps that its settings hold, by setting. The id of each is this node's, a slash and that setting."""
    location: Location = ()


class Edge(Struct, frozen=True):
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
    budget: float | None = None
    is_private: bool = False
    """It belongs to one run, and is not shared with others that use its name."""


@dataclass(frozen=True, slots=True)
class Schedule:
    """Two are equal if they have the same times."""

    cron: str
    timezone: str
    input: Any = field(default=None, compare=False)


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
    credentials: dict[str, Node] = field(default_factory=dict)
    """The step that fetches each. Its id is `credentials`, a slash and the name."""
    on_failure: Node | None = None
    schedule: Schedule | None = None
    ship: list[str] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    rules: int = RULES
    file: str | None = None
    locate: Callable[[Location], tuple[int, str] | None] = lambda location: None
    """Gives the number and text of the line that holds a location, or its nearest parent."""
    doubtful: set[str] = field(default_factory=set)
    """The nodes whose type or edges were not understood. The graph's shape cannot be judged from there on."""

    def problem(self, location: Location, message: str, fix: str | None = None, *, is_warning: bool = False) -> Problem:
        line, text = self.locate(location) or (None, None)
        node = str(location[1]) if len(location) > 1 and location[0] == "nodes" else None
        return Problem(message, fix, self.file, line, node, text, is_warning, location)


def is_page_step(path: str) -> bool:
    """Whether a node's id or path is that of the step which fetches a `for_each`'s pages."""
    return path.endswith(f"/{PAGES}")
