"""What a run has done that could be undone, and what rests on what. `undoing.py` has the rules.

It is a tree like that of the frames, but it stays when they have ended. It has only the frames that hold a deed.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field

from fanfold.machine.counts import NodeCounts
from fanfold.machine.effects import Request
from fanfold.plan.model import PlanEdge, PlanNode, Region

Then = Callable[[], None]


class Stage(enum.Enum):
    IN_FLIGHT = enum.auto()
    DONE = enum.auto()
    UNDOING = enum.auto()
    GONE = enum.auto()
    """There is nothing to undo: it has been undone, or has failed, or belongs to a try that succeeded."""


@dataclass(eq=False, slots=True)
class Deed:
    """One execution of a step that has an `undo`."""

    undo: Request | None
    """It has not been made yet, and gets its argument when the step succeeds. It is None once the deed is gone."""
    counts: NodeCounts
    stage: Stage = Stage.IN_FLIGHT
    waiters: list[Then] | None = None
    """Once it has been thrown away: what is to follow its undoing."""


@dataclass(eq=False, slots=True)
class Group:
    """The frames of one execution of a split or a sub-workflow."""

    is_sequential: bool
    ledgers: dict[int, Ledger] = field(default_factory=dict)
    is_batch: bool = False
    """It is a `for_each` inside no other, and its items may be spared."""
    successes: int = 0
    is_spared: bool = False
    """It is a batch that has failed by its own items."""

    @property
    def joined(self) -> list[int]:
        """Side branches are not the join's."""
        return [number for number, each in self.ledgers.items() if each.region.reaches_join or each.region.is_item]


@dataclass(eq=False, slots=True)
class Ledger:
    """The deeds of one frame."""

    region: Region
    entries: dict[PlanNode, Deed | Group] = field(default_factory=dict)
    is_open: bool = True
    """Its frame is still at work."""
    is_thrown_away: bool = False
    has_succeeded: bool = False
    has_arrived: bool = False
    """It has given its join a result."""
    edges: Edges | None = None


@dataclass(eq=False, slots=True)
class Edges:
    """How the edges of a frame have settled. Only joins of plain edges need that. See `waste.py`."""

    has_delivered: dict[PlanEdge, bool] = field(default_factory=dict)
    lost: dict[PlanEdge, bool] = field(default_factory=dict)
    """The edges into joins whose branches are thrown away, and whether each spares batches."""
    busy_joins: set[PlanNode] = field(default_factory=set)
    """The joins of splits whose branches are still at work, even if the join has fired or is cancelled."""
    waiters: list[Then] = field(default_factory=list)
    """What is to follow a sweep that has to wait for such branches."""
    is_sweep_due: bool = False
