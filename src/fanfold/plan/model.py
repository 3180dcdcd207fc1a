"""The plan: a workflow's graph with everything that can be known before it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fanfold.base.exact import form_of
from fanfold.base.values import Json
from fanfold.document.model import CREDENTIALS, ERROR, UNDO, Document, Location, Policy
from fanfold.expr import ExpressionError, Read, Scope, Template

VariablePath = tuple[str, ...]
"""The keys that lead to a variable. Empty for all variables at once."""


@dataclass(eq=False, slots=True)
class Region:
    """The nodes that lie directly in one branch of a split, or outside every split."""

    parent: Region | None = None
    split: PlanNode | None = None
    branch: int = 0
    """Always 0 for a `for_each` or `loop`: all its items run the same nodes."""
    edges: list[PlanEdge] = field(default_factory=list)
    """The edges that lead from the split into this branch."""
    reaches_join: bool = False
    is_written_in: bool = False
    """Some node writes its variables."""
    plain_joins: list[PlanNode] = field(default_factory=list)
    """The joins whose branches part where this region begins."""
    nodes: list[PlanNode] = field(default_factory=list)
    """By rank, without those of the type `end`."""
    is_item: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_item = self.split is not None and self.split.policy.has_items

    def outwards(self) -> Iterator[Region]:
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    @property
    def item_region(self) -> Region:
        """The innermost region that is an item's, or else the outermost."""
        return next(region for region in self.outwards() if region.is_item or region.split is None)

    @property
    def variable_region(self) -> Region:
        """The region whose variables this one uses. Only a loop has none of its own."""
        return next(region for region in self.outwards() if not region.split or not region.split.policy.is_sequential)


@dataclass(eq=False, slots=True)
class PlanEdge:
    number: int
    source: PlanNode
    port: str
    target: PlanNode
    is_reset: bool
    location: Location
    when: Template | None = None
    when_text: str | None = None
    region: Region = field(init=False)
    branch: int = 0
    """Which branch of its target this edge belongs to, if that joins plain edges."""

    @property
    def carries_failure(self) -> bool:
        return self.port != ERROR and not self.is_reset and not self.target.only_resets


@dataclass(slots=True)
class Tuning:
    """A node's numbers, durations and keys. Those that are expressions are worked out as it runs."""

    fixed: dict[str, Any] = field(default_factory=dict)
    computed: dict[str, tuple[Template, Callable[[Json], Any] | None]] = field(default_factory=dict)
    """Each with what checks and converts its JSON form. A key has nothing of the kind, and stays exact."""

    def __contains__(self, name: str) -> bool:
        return name in self.fixed or name in self.computed

    def evaluate(self, scope: Scope) -> dict[str, Any]:
        if not self.computed:
            return self.fixed
        values = dict(self.fixed)
        for name, (template, parse) in self.computed.items():
            try:
                value = template.evaluate(scope)
                values[name] = parse(form_of(value)) if parse else value
            except ValueError as error:
                raise ExpressionError(f"{name}: {error}") from None
        return values


@dataclass(eq=False, slots=True)
class PlanNode:
    id: str
    type: str
    number: int
    """Its place in the order in which nodes are written."""
    settings: dict[str, Any]
    policy: Policy
    location: Location
    inputs: list[PlanEdge] = field(default_factory=list)
    outputs: list[PlanEdge] = field(default_factory=list)
    resets: list[PlanEdge] = field(default_factory=list)
    rank: int = 0
    """Its place in an order in which every edge leads forwards."""
    region: Region = field(init=False)
    followers: list[PlanNode] = field(default_factory=list)
    """The nodes of its region that come right after it. For a split, its join is one."""
    leaders: list[PlanNode] = field(default_factory=list)
    """The same the other way round."""
    only_resets: bool = False
    """All that it leads to, error ports aside, is a gate's reset, so it is no side path of what comes before."""

    templates: dict[str, Template] = field(default_factory=dict)
    checks: dict[str, Callable[[Json], Any]] = field(default_factory=dict)
    """For a template whose value must be of a certain kind, what raises `ValueError` if it is not."""
    cases: dict[str, Template] = field(default_factory=dict)
    assignments: dict[VariablePath, Template] = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)
    save: VariablePath | None = None
    reads: list[tuple[Location, Read]] = field(default_factory=list)
    upstream_reads: set[tuple[str, str]] = field(default_factory=set)
    """The outputs and tallies among them, such as `("output", "fetch")`."""
    is_read: bool = False
    """Some expression reads its output, which is kept only then."""
    identity: bytes = b""
    """What, besides the argument, tells this node's request from another's."""
    fixed_data: bytes = b""
    """Stands for what a `partial` has fixed beyond that, or for `Flow.of`'s value. Store format 1 did not count it."""
    subplan: Plan | None = None
    nested: dict[str, PlanNode] = field(default_factory=dict)
    """The steps that its settings hold. They have no edges, and what they read counts as read by this node."""
    is_builders: bool = False
    """A `Flow` or a `map` made it to carry values between what the user wrote, so reports leave it out."""

    # Steps
    serves: str | None = field(init=False)
    """For a nested step, the setting that holds it."""
    is_credential: bool = field(init=False)
    argument_setting: str | None = None
    """The one setting that is its argument, if its type has one."""
    has_checked_input: bool = False
    """Its `$input` is an item or another step's output, so it is known not to be too large or too deep."""
    is_late: bool = False
    """Its settings read `$secret`, `$credential` or `$step`, so they are worked out again for each attempt."""
    pools: dict[str, str] = field(default_factory=dict)
    """For each pool that it draws on, the name of its cost in `tuning`."""
    credentials: dict[str, PlanNode] = field(default_factory=dict)
    """Those that it needs, by name."""

    # Splits
    source: str | None = None
    source_settings: tuple[str, ...] = ()
    lists_at_once: bool = False
    branches: list[Region] = field(default_factory=list)
    join: PlanNode | None = None
    recorded_inside: list[PlanNode] = field(default_factory=list)
    """The nodes in its items, at any depth, of which a retry could take something over."""
    has_side_paths: bool = False
    """Some path out of this split, error ports aside, ends without reaching its join."""
    chain: list[PlanNode] = field(default_factory=list)
    """If it is straight, the nodes that each item goes through. See `straight.py`."""

    # Joins
    split: PlanNode | None = None
    branch_edges: list[list[PlanEdge]] = field(default_factory=list)
    parting: PlanNode | None = None
    """The last node that all the inputs of a plain join pass through; none for the run's start."""
    cancellable: list[frozenset[PlanNode]] = field(default_factory=list)
    """For each branch of a plain join that may cancel it, the work that leads nowhere else."""
    read_in_branch: list[frozenset[PlanNode]] = field(default_factory=list)
    """For a gate of plain edges, the nodes whose outputs become readable when each branch arrives."""

    plain_joins: list[PlanNode] = field(default_factory=list)
    """The joins whose branches part at this node."""
    gates_before: dict[str, list[PlanNode]] = field(default_factory=dict)
    """For each node that this one reads, the gates of plain edges that decide whether it is seen."""

    def __post_init__(self) -> None:
        setting = self.location[2:3] if self.location[0] == "nodes" else self.location[:1]
        self.serves = str(setting[0]) if setting else None
        self.is_credential = self.serves == CREDENTIALS

    def __repr__(self) -> str:
        return f"<{self.type} {self.id}>"

    @property
    def is_step(self) -> bool:
        return self.policy.role == "step"

    @property
    def is_split(self) -> bool:
        return self.policy.role == "split"

    @property
    def is_plain_join(self) -> bool:
        return bool(self.branch_edges)

    @property
    def is_join(self) -> bool:
        return self.policy.role == "join"

    @property
    def takes_input_as_it_is(self) -> bool:
        """It is a step that has nothing to work out, so its `$input` is all that it is asked."""
        has_expressions = self.templates or self.tuning.computed or self.is_late
        return self.argument_setting is not None and not has_expressions and not self.nested

    def evaluate(self, name: str, scope: Scope) -> Json:
        """Work out one of its templates, and check the value."""
        value = self.templates[name].evaluate(scope)
        try:
            return self.checks[name](form_of(value)) if name in self.checks else value
        except ValueError as error:
            raise ExpressionError(f"{name}: {error}") from None

    def argument(self, settings: dict[str, Json], value: Json) -> Json:
        """Return what a step is asked, given its evaluated templates and its `$input`."""
        return settings if self.argument_setting is None else settings.get(self.argument_setting, value)

    @property
    def fails_fast(self) -> bool:
        """For a join, or a split that has none: whether to stop as soon as it cannot succeed."""
        split = self.split or self
        return bool(self.settings.get("fail_fast", split.settings.get("fail_fast", split.policy.is_sequential)))

    @property
    def waits_for_a_number(self) -> bool:
        return self.policy.can_fire_early and (self.settings.get("mode") == "any" or "expected_count" in self.tuning)

    @property
    def reads_address(self) -> bool:
        """Such a step is asked something else at another index, which its fingerprint does not show."""
        return any(read.root == "step" and read.path[:1] in ((), ("address",)) for _, read in self.reads)

    def has_edge_on(self, port: str) -> bool:
        return any(edge.port == port for edge in self.outputs)


@dataclass(eq=False, slots=True)
class Plan:
    document: Document
    nodes: dict[str, PlanNode]
    edges: list[PlanEdge]
    order: list[PlanNode] = field(default_factory=list)
    """The nodes by rank."""
    root: Region = field(default_factory=Region)
    starts: list[PlanNode] = field(default_factory=list)
    credentials: dict[str, PlanNode] = field(default_factory=dict)
    on_failure: PlanNode | None = None

    @property
    def own_steps(self) -> list[PlanNode]:
        """The nested steps that belong to the workflow, and to none of its nodes."""
        return [*self.credentials.values(), *filter(None, [self.on_failure])]

    @property
    def has_undo(self) -> bool:
        return any(UNDO in node.nested for plan in self.with_subplans() for node in plan.order)

    def with_nested_steps(self) -> list[PlanNode]:
        """The nodes by rank, each followed by the steps that it holds, and then the workflow's own nested steps."""
        return [*(each for node in self.order for each in (node, *node.nested.values())), *self.own_steps]

    @property
    def budgets(self) -> dict[str, float]:
        """For each pool that has one, the least that this workflow and those that it calls declare."""
        pools = [pool for plan in self.with_subplans() for pool in plan.document.pools.items()]
        budgets = [(name, limits.budget) for name, limits in pools if limits.budget is not None]
        return dict(sorted(budgets, key=lambda pair: -pair[1]))

    def with_subplans(self) -> list[Plan]:
        """This plan and, once each, all those that it calls at any depth."""
        plans, seen = [self], {self}
        for plan in plans:
            for node in plan.order:
                if node.subplan and node.subplan not in seen:
                    seen.add(node.subplan)
                    plans.append(node.subplan)
        return plans
