"""A try of a run, and all that is needed to drive it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from fanfold.base.values import Json
from fanfold.document.inputs import bind_input
from fanfold.files.writer import Writer
from fanfold.machine.items import Item
from fanfold.machine.machine import Bounds, Machine
from fanfold.machine.overflow import Overflow
from fanfold.plan.model import Plan, PlanNode
from fanfold.runner.performers import Performer
from fanfold.runner.transfers import Feed
from fanfold.store.records import Setup

_DEFAULT_CONCURRENCY = 64
_NESTED_ITEMS = 10_000

ItemListener = Callable[[list[Item[Json]]], Awaitable[None]]
"""Is given the items of outermost `for_each` nodes once their ends are on disk. The run waits for it."""


@dataclass(slots=True)
class Job:
    run_id: str
    plan: Plan
    input: Json
    """As it was given. Defaults are added for each try, so that a retry takes a mended one."""
    setup: Setup
    performers: dict[PlanNode, Performer]
    writer: Writer
    resources: Any = None
    feed: Feed | None = None
    on_items: ItemListener | None = None
    rebuild_output: Callable[[Json], Any] | None = None
    bound_input: Json = field(init=False)

    def __post_init__(self) -> None:
        self.bound_input = bind_input(self.plan.document.inputs, self.input)

    def machine(self, overflow: Overflow, is_survey: bool = False) -> Machine:
        setup = self.setup
        nested_items = max(_NESTED_ITEMS, setup.open_items)
        bounds = Bounds(setup.open_items, nested_items, setup.cpus, setup.item_limit, setup.is_fed, is_survey)
        machine = Machine(self.plan, self.run_id, self.bound_input, bounds, overflow)
        machine.ended_items = None if self.on_items is None else []
        machine.is_sampled = setup.is_sampled
        return machine


def concurrency_of(plan: Plan, given: int | None) -> int:
    """How many steps a run may have in flight."""
    if fixed := given or plan.document.concurrency:
        return fixed
    plans = plan.with_subplans()
    of_splits = [node.tuning.fixed.get("concurrency") for each in plans for node in each.order if node.branches]
    of_pools = [pool.concurrency for each in plans for pool in each.document.pools.values()]
    return max([_DEFAULT_CONCURRENCY, *(value for value in of_splits + of_pools if isinstance(value, int))])
