"""A try of a run, and all that is needed to drive it."""

from dataclasses import dataclass, field
from typing import Any

from fanfold.document.inputs import bind_input
from fanfold.machine.machine import Bounds, Machine
from fanfold.plan.model import Plan, PlanNode
from fanfold.records import Setup
from fanfold.runner.performers import Performer
from fanfold.values import Json

_DEFAULT_CONCURRENCY = 64


@dataclass(slots=True)
class Job:
    run_id: str
    plan: Plan
    input: Json
    """As it was given. Defaults are added for each try, so that a retry takes a mended one."""
    setup: Setup
    performers: dict[PlanNode, Performer]
    resources: Any = None
    bound_input: Json = field(init=False)

    def __post_init__(self) -> None:
        self.bound_input = bind_input(self.plan.document.inputs, self.input)

    def machine(self, is_survey: bool = False) -> Machine:
        setup = self.setup
        bounds = Bounds(setup.open_items, max(10_000, setup.open_items), setup.cpus, setup.item_limit, is_survey)
        return Machine(self.plan, self.run_id, self.bound_input, bounds)


def concurrency_of(plan: Plan, given: int | None) -> int:
    """How many steps a run may have in flight."""
    if fixed := given or plan.document.concurrency:
        return fixed
    plans = plan.with_subplans()
    of_splits = [node.tuning.fixed.get("concurrency") for each in plans for node in each.order if node.branches]
    of_pools = [pool.concurrency for each in plans for pool in each.document.pools.values()]
    return max([_DEFAULT_CONCURRENCY, *(value for value in of_splits + of_pools if isinstance(value, int))])
