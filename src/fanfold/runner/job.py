"""A try of a run, and all that is needed to drive it."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from fanfold.base.exact import Exact, carry_with_form, decode_exactly
from fanfold.base.importing import without_private_names
from fanfold.base.values import Json
from fanfold.document.inputs import bind_input
from fanfold.errors import Conflict
from fanfold.files.writer import Writer
from fanfold.machine.effects import Item, Kind, Request
from fanfold.machine.machine import Machine
from fanfold.machine.other_files import OtherFiles
from fanfold.machine.places import Matcher
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.workflow import Workflow
from fanfold.runner.shelf import Shelf
from fanfold.steps.secrets import Secrets
from fanfold.steps.types import BoundStep
from fanfold.store.records import Entry, Event, RunSettings

_DEFAULT_CONCURRENCY = 64

ItemListener = Callable[[list[Item[Json]]], Awaitable[None]]
"""Is given the items of outermost `for_each` nodes once their ends are on disk. The run waits for it."""


class Attachments(TypedDict, total=False):
    """What a run is given in this process, and is never recorded."""

    fakes: Mapping[str, Any] | None
    """For the id of a step, wait or delay: a function, a value or an exception that stands in for it."""
    resources: Any
    """What steps read as `current_step().resources`."""
    on_items: ItemListener | None
    """An async function that is given the outermost `for_each`'s items as they end."""
    park: bool
    """Leave the run `waiting` whenever it needs only signals and timers."""


@dataclass(slots=True)
class Job:
    run_id: str
    workflow: Workflow
    input: Json
    """As it was given. Defaults are added for each try, so that a retry takes a mended one."""
    settings: RunSettings
    attachments: Attachments
    steps: dict[PlanNode, BoundStep]
    writer: Writer
    other_files: OtherFiles = field(default_factory=OtherFiles)
    parks_after: float | None = None
    """It is parked if its next timer is at least so many seconds off."""
    bound_input: Json = field(init=False)
    secrets: Secrets = field(init=False)

    def __post_init__(self) -> None:
        self.bound_input = bind_input(self.plan.document.inputs, self.input)
        self.secrets = Secrets(self.plan)

    @property
    def plan(self) -> Plan:
        return self.workflow.plan

    @property
    def on_items(self) -> ItemListener | None:
        return self.attachments.get("on_items")

    @property
    def straight_splits(self) -> list[PlanNode]:
        return [node for node in self.plan.order if node.chain and self.settings.allows_straight_splits]

    @property
    def slots(self) -> int:
        return concurrency_of(self.plan, self.settings.concurrency)

    @property
    def budgets(self) -> dict[str, float]:
        declared, changed = self.plan.budgets, self.settings.changed_budgets
        budgets = declared | {pool: new for pool, (old, new) in changed.items() if declared.get(pool) == old}
        return {pool: units for pool, units in budgets.items() if units is not None}

    def recorded_output(self, request: Request, entry: Entry) -> Json:
        """Return what an entry from before holds. Raises `Conflict` if today's code cannot load that."""
        pickler = self.workflow.pickler
        value = decode_exactly(entry.output, entry.pickles, pickler)
        if request.kind != Kind.STEP or entry.event in Event.FAILURES:
            return value
        if type(value) is Exact:
            try:
                value.load()
            except Exception as exception:
                raise Conflict(
                    f"the recorded result of {request.address} no longer loads ({type(exception).__name__}: "
                    f"{without_private_names(str(exception))}); put its class back, or run that step again with "
                    f"`fanfold retry {self.run_id} --rerun {request.node_path}`, or in Python with "
                    f'rerun=["{request.node_path}"]'
                ) from None
        elif entry.is_format_1 and (step := self.steps.get(request.node)) and step.convert_old_output:
            # It keeps the form that it was recorded with, on which the later steps' fingerprints rest.
            with contextlib.suppress(Exception):  # What cannot be pickled stays JSON.
                return carry_with_form(step.convert_old_output(entry.value()), value, pickler)
        return value

    async def hand_over(self, items: list[Item[Json]]) -> None:
        """Give the listener its own copies of items that have ended."""
        assert self.on_items is not None
        copy = self.workflow.python_value
        await self.on_items([replace(item, item=copy(item.item), output=copy(item.output)) for item in items])

    def machine(self, shelf: Shelf, matcher: Matcher | None, is_dry_run: bool = False) -> Machine:
        run = self.plan, self.run_id, self.bound_input, self.settings, shelf.hold, self.other_files
        return Machine(*run, matcher=matcher, streams_items=self.on_items is not None, is_dry_run=is_dry_run)


def concurrency_of(plan: Plan, given: int | None) -> int:
    """How many steps a run may have in flight."""
    if fixed := given or plan.document.concurrency:
        return fixed
    plans = plan.with_subplans()
    of_splits = [node.tuning.fixed.get("concurrency") for each in plans for node in each.order if node.branches]
    of_pools = [pool.concurrency for each in plans for pool in each.document.pools.values()]
    return max([_DEFAULT_CONCURRENCY, *(value for value in of_splits + of_pools if isinstance(value, int))])
