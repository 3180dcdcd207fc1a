"""What all parts of one machine share: its queues, its open requests and its failures.

Running a node, firing a join and telling an owner of a failure are never done at once, since each could lead back into
the code that asked for it. They are queued as *tasks*, which are done first in, first out. An *idle task*, such as
opening the next item, is done only when there is no other, which keeps items lazy.

Whatever takes work out of a frame from outside must also queue a task in it. Otherwise nobody would see it end.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.machine.counts import NodeCounts
from fanfold.machine.effects import Effects, Held, Kind, Request
from fanfold.machine.failures import Failures, PendingFailure
from fanfold.machine.frame import EdgeListener, Frame, Work
from fanfold.machine.ledger import Deed
from fanfold.machine.places import Matcher
from fanfold.machine.scope import NodeScope
from fanfold.plan.model import PlanNode

Action = Callable[["State", PlanNode, Frame, Json], None]
OnAnswer = Callable[[Json, StepError | None], None]

_MOST_FAILURES_LISTED = 1000
_RECENT_FAILURES = 8
"""One failure may come by several edges, but then at nearly the same time."""
_MOST_NOTES = 20


class MachineSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """They are recorded with a run, since a replay must open the same items at the same points."""

    cpus: int
    open_items: int
    """How many items a `for_each` without `concurrency` keeps open."""
    item_limit: int | None = None
    """How many items each outermost `for_each` takes."""
    is_fed: bool = False
    """A `for_each` with no incoming edge and no source of its own takes its items from the caller."""
    is_sampled: bool = False
    salt: str = ""
    """Tells the run from any other with its id. It is empty in a run that was begun in store format 1."""
    try_number: int = 0
    """How many tries came before this one. Of those in format 1, the last is 0 and the others are below that."""
    environment: dict[str, str] = {}
    """The variables that the workflow reads with `$env`, as they were when the try began."""

    @property
    def is_format_1(self) -> bool:
        return not self.salt and self.try_number <= 0

    @property
    def allows_straight_splits(self) -> bool:
        """A run that store format 1 began goes on as it would have then, and a sample needs its item to run."""
        return bool(self.salt) and not self.is_sampled


class IdleTask(Protocol):
    """A split that can open an item, or a join that is to be judged once the skips under way have arrived."""

    def run_when_idle(self) -> int | None:
        """It may return how many further tasks its work is worth."""


@dataclass(eq=False, slots=True)
class State:
    run_id: str
    settings: MachineSettings
    hold: Callable[[Json], Held]
    matcher: Matcher | None
    streams_items: bool
    is_dry_run: bool
    # Edges set nodes and joins going, and those settle edges in turn. These two close that circle without an import.
    run_node: Action
    make_plain_join: Callable[[State, PlanNode, Frame], EdgeListener]

    effects: Effects = field(default_factory=Effects)
    tasks: deque[tuple[Action, PlanNode, Frame, Json]] = field(default_factory=deque)
    idle_tasks: deque[IdleTask] = field(default_factory=deque)
    nested_items: int = 0
    """How many items are open in all the nested `for_each` nodes that share one limit."""
    crowded_out: OrderedDict[IdleTask, None] = field(default_factory=OrderedDict)
    """The splits that wait for `nested_items` to fall. The first keeps its place until it can open no more."""
    requests: dict[str, OpenRequest] = field(default_factory=dict)
    """By address."""
    requests_made: int = 0
    failures: Failures = field(default_factory=Failures)
    notes: dict[str, list[str]] = field(default_factory=dict)
    """What the user should know about the node at an address, such as that it skipped some empty rows."""
    written_paths: dict[str, str] = field(default_factory=dict)
    """For each results file, the address of the latest join to write it."""
    input_fingerprints: dict[tuple[PlanNode, ...], str] = field(default_factory=dict)
    """Of the run's input without the lists of these splits. See `fingerprints.py`."""
    is_stopped: bool = False
    is_aborted: bool = False
    """It is stopped, and all its work is thrown away."""
    undoes: bool = False
    """Some step has an `undo`, and the run has not been stopped."""
    outermost: Frame = field(init=False)

    @property
    def has_room_for_nested_item(self) -> bool:
        return self.nested_items < max(10_000, self.settings.open_items)

    def is_straight(self, split: PlanNode, frame: Frame) -> bool:
        """See `plan/straight.py`."""
        return bool(split.chain and self.settings.allows_straight_splits and frame.call.caller is None)

    def schedule(self, action: Action, node: PlanNode, frame: Frame, value: Json = None) -> None:
        frame.queued += 1
        self.tasks.append((action, node, frame, value))

    def ask(
        self,
        kind: str,
        node: PlanNode,
        frame: Frame,
        argument: Json,
        fingerprint: str = "",
        scope: NodeScope | None = None,
        on_answer: OnAnswer | None = None,
        suffix: str = "",
    ) -> OpenRequest:
        """Make a request. Without `on_answer`, its answer is the node's output.

        `suffix` tells apart the requests of a nested step that is asked many times in one frame.
        """
        counts, address = frame.counts[node.number], frame.prefix + node.id + suffix
        place = address if frame.place is frame.prefix else frame.place + node.id + suffix
        request = Request(
            kind, address, place, argument, fingerprint, node, counts.path, frame.order, frame.label,
            0, scope, self.is_stopped,
        )  # fmt: skip
        return self.post(request, frame, counts if on_answer is None or kind == Kind.STEP else None, on_answer)

    def post(
        self, request: Request, frame: Frame, counts: NodeCounts | None, on_answer: OnAnswer | None
    ) -> OpenRequest:
        self.requests_made = request.number = self.requests_made + 1
        self.effects.requests.append(request)
        self.requests[request.address] = work = OpenRequest(self, request, frame, counts, on_answer)
        frame.work[work] = None
        if counts is not None:
            counts.open += 1
        return work

    def note(self, address: str, notes: list[str]) -> None:
        if notes and (address in self.notes or len(self.notes) < _MOST_NOTES):
            self.notes[address] = notes

    def end_if_idle(self, frame: Frame) -> None:
        if not frame.queued and not frame.work and not frame.is_over:
            frame.is_over = True
            frame.meetings.clear()  # Joins point back at the frame, and would keep its values from being freed.
            frame.owner.frame_ended(frame)

    # Failures

    def new_failure(self, node: PlanNode, frame: Frame, error: StepError, *, on_edge: bool = False) -> PendingFailure:
        self.failures.raised += 1
        is_items_own = frame.region.split is node and frame.region.is_item
        failure = PendingFailure(
            number=self.failures.raised,
            error=error,
            node_id=node.id,
            node_path=frame.counts[node.number].path,
            address=frame.prefix[:-1] if is_items_own else frame.prefix + node.id,
            item=frame.item_name(),
            precedence=((*frame.call.counts.callers, node.number), frame.order),
            origin=(node.rank, on_edge),
        )
        self.failures.changed[failure.number] = failure
        return failure

    def escalate(self, node: PlanNode, frame: Frame, failure: PendingFailure) -> None:
        """Make a failure the frame's. Its owner hears of that in a task, since it may cancel the frame."""
        self.schedule(_tell_owner, node, frame, failure)

    def list_failure(self, frame: Frame, failure: PendingFailure, taker: str | None = None) -> None:
        """`taker` is the address of the join or sub-workflow that will answer for the frame's failures."""
        if frame.failures is None:
            frame.failures = [failure]
        elif failure not in frame.failures[-_RECENT_FAILURES:]:
            is_earliest = failure.root.precedence < frame.failures[0].root.precedence
            frame.failures.insert(0 if is_earliest else len(frame.failures), failure)
            # A for_each with no join hands over a failure for every item. Those that are not listed still count.
            if len(frame.failures) > _MOST_FAILURES_LISTED:
                unlisted = frame.failures.pop()
                if taker is not None:
                    frame.unlisted_weight += self.failures.take([unlisted], taker)

    def tolerate_dropped(self, frame: Frame, value: object) -> None:
        """A task of a cancelled frame is not done. Any failures that it carried did no harm, and are counted so."""
        if isinstance(value, PendingFailure):
            self.failures.tolerated += self.failures.take([value], frame.prefix + value.node_id)
        else:
            self.failures.tolerated += getattr(value, "untolerated", 0)

    def take_failures(self, frame: Frame, taker: str) -> int:
        """Make the node at `taker` answer for a frame's failures. Return the weight of those not taken before."""
        weight, frame.unlisted_weight = frame.unlisted_weight, 0
        return weight + self.failures.take(frame.failures or [], taker)


class OpenRequest(Work, Struct, eq=False):
    """The machine's own side of a request."""

    state: State
    request: Request
    frame: Frame
    counts: NodeCounts | None
    """Where it counts as an execution of its node, if it is one."""
    on_answer: OnAnswer | None
    deed: Deed | None = None

    @property
    def is_undoing(self) -> bool:
        return self.request.is_unwanted or self.request.kind == Kind.UNDO

    @property
    def node(self) -> PlanNode:  # type: ignore[override]
        return self.request.node

    @property
    def gives_output(self) -> bool:
        return self.on_answer is None

    def drop(self) -> None:
        if self.request.is_open:
            self.request.is_open = False
            del self.state.requests[self.request.address], self.frame.work[self]
            self.state.effects.withdrawn.append(self.request)
            if self.counts is not None:
                self.counts.open -= 1
                self.counts.cancelled += 1


def _tell_owner(state: State, node: PlanNode, frame: Frame, failure: PendingFailure) -> None:
    frame.owner.frame_failed(frame, failure)
