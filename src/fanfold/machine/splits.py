"""The one split mechanism: it opens a frame for each branch, and reports each to the join as it ends.

- A split keeps at most so many branches open. Each item is opened by an idle task, so a million
  of them take the memory of a thousand. Other branches are opened at once.
- A branch that has no path to the join is a *side branch*. The join counts it as skipped and never cancels it, and its
  failure escalates to the frame around the split. With no join, that goes for every failure.
- A split is *exhausted* once it will open no more branches, and it ends when the last open one does.
- `straight_splits.py` has shortcuts for the commonest kind of `for_each`.
- Its own `error` edges are for a failure to get its items. They are skipped as soon as that can no longer happen.
  They and the join's edges are alternatives, so such a failure is tolerated if it comes after the join has decided.
"""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from fanfold.base.values import Json
from fanfold.document.kinds import CPUS
from fanfold.document.model import PAGES
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine import edges
from fanfold.machine.branch_inputs import BranchInputs
from fanfold.machine.cancelling import cancel
from fanfold.machine.chunks import Chunks
from fanfold.machine.counts import Counts
from fanfold.machine.failures import EXPRESSION_ERROR, PendingFailure
from fanfold.machine.frame import Frame, Work
from fanfold.machine.growing import Growing
from fanfold.machine.item_places import ItemPlaces
from fanfold.machine.item_reports import ItemReports
from fanfold.machine.joins import Join
from fanfold.machine.ledger import Then
from fanfold.machine.pages import Pages
from fanfold.machine.places import STILL_MATCHING, key_function, label_in
from fanfold.machine.split_undoing import SplitUndoing
from fanfold.machine.state import State
from fanfold.machine.streams import NOT_YET, BadItem, ItemStream
from fanfold.machine.undoing import Awaiting
from fanfold.machine.variables import ABSENT, Variables
from fanfold.plan.model import PlanNode

_ITEMS_BEFORE_YIELDING = 32


class Split(Work):
    """One execution of a split node."""

    def __init__(
        self,
        state: State,
        node: PlanNode,
        frame: Frame,
        inputs: BranchInputs,
        tuning: dict[str, Any],
        is_nested: bool,
        value: Json,
    ) -> None:
        self.node = node
        self.open: dict[int, Frame] = {}
        self.opened = 0
        self.variables_before = frame.variables.values
        self.branch_variables: dict[int, Variables] = {}

        self._state, self._frame, self._inputs, self._value = state, frame, inputs, value
        self._join: Join | None = None
        self._has_items = node.policy.has_items
        self._kept_by_branch: dict[int, dict[tuple[str, str], Json]] = {}
        self._counts = frame.counts[node.number]
        self._items = self._counts.items if self._has_items else Counts()
        self._stem = f"{frame.prefix}{node.id}["
        is_streamed = state.streams_items and node.policy.has_parallel_items and not is_nested
        self._reports = ItemReports(state, self._counts, self._stem, is_streamed)
        self._shared_variables: Variables | None = None
        if node.policy.is_sequential:
            self._shared_variables = frame.variables
        elif self._has_items and not node.branches[0].is_written_in:
            self._shared_variables = Variables(inputs.variables)

        concurrency = tuning.get("concurrency")
        self._has_default_window = concurrency is None and not state.is_dry_run
        self._shares_nested_items = is_nested and self._has_default_window
        self._most_open = self._window(concurrency)
        self._is_exhausted = self._is_queued = False
        self._opens_only_side_branches = False
        self._awaits_chunk = False
        self._chunks: Chunks | None = None
        if isinstance(inputs.values, ItemStream):
            pages = None
            if node.source == PAGES:
                pages = Pages(state, node, frame, frame.scope(node, value), tuning.get("limit"))
            self._chunks = Chunks(state, node, frame, inputs.values, pages, self._chunk_came)
        self._growing: Growing | None = None
        if "more" in node.templates:
            key_of = key_function(node, frame.scope(node, value))
            self._growing = Growing(node, inputs.values, self.open, key_of, tuning["most_items"])
            inputs.values, inputs.total = self._growing, None
        self._lets_items_finish = node.source == PAGES
        """If its source fails, it fails only once its open items have ended, since a retry can keep their results."""
        self._undoing = SplitUndoing(state, node, frame, is_nested) if state.undoes else None
        self._places = ItemPlaces(state, node, frame, inputs, tuning, value) if self._has_items else None

    def _window(self, concurrency: Any) -> int:
        state = self._state
        if self.node.policy.is_sequential:
            return 1
        if state.is_dry_run:  # The steps that must run never end there, and would fill any window.
            return sys.maxsize
        if concurrency is None:
            return state.settings.open_items if self._has_items else len(self.node.branches)
        most: int = state.settings.cpus if concurrency == CPUS else concurrency
        state.effects.widest_split = max(state.effects.widest_split, most)
        return most

    def begin(self) -> None:
        state, node, frame, total, value = self._state, self.node, self._frame, self._inputs.total, self._value
        self._value = None
        frame.work[self] = None
        self._counts.open += 1
        self._counts.items_known += total or 0
        self._counts.knows_total = total is not None
        self._counts.unread += self._chunks is not None
        edges.start_plain_joins(state, node.plain_joins, frame, value)
        if not self._has_items and not frame.in_item:
            output = self.variables_before if node.policy.gives_variables else value
            frame.call.offer_output(frame, node, output, is_leaf=not node.branches)
        if not self._has_items and node.is_read:
            frame.kept["output", node.id] = self._inputs.variables if node.policy.gives_variables else value
        if node.join is not None:
            self._join = join = Join(state, node.join, frame, self, total)
            join.regrouping = self._places.regrouping if self._places else None
            for region in node.branches:
                if not self._has_items and not region.reaches_join:
                    join.count_ended(region.branch, ())
            join.start(value)
            join.judge()
        if total is not None:
            edges.skip_error_edges(state, node, frame)
        if total == 0:
            self.open_no_more()
        elif self._has_items:
            self._queue_opening(is_urgent=True)
        else:
            while self._can_open():
                self._open_next()

    # Opening branches

    def run_when_idle(self) -> int:
        self._is_queued = False
        if not self._can_open():
            self._state.crowded_out.pop(self, None)
            return 0
        further_work = self._open_next()
        # Staying at the front finishes earlier items first. Going to the back now and then lets other splits move.
        if len(self.open) < self._most_open:
            self._queue_opening(is_urgent=not self.opened or self.opened % _ITEMS_BEFORE_YIELDING > 0)
        return further_work

    def _can_open(self) -> bool:
        if self._is_exhausted or self._awaits_chunk or len(self.open) >= self._most_open:
            return False
        return self._join is None or self._join.room_from(self.opened, self._most_open) > 0

    def _queue_opening(self, is_urgent: bool = False) -> None:
        if self._is_queued or not self._can_open():
            return
        # A nested split may always have one item open, or the outer items could wait for each other for ever.
        if self._shares_nested_items and self.open and not self._state.has_room_for_nested_item:
            self._state.crowded_out[self] = None
            return
        self._is_queued = True
        if is_urgent:
            self._state.idle_tasks.appendleft(self)
        else:
            self._state.idle_tasks.append(self)

    def _open_next(self) -> int:
        """Return how many further tasks its work is worth."""
        self._read_ahead()
        self._open(next(self._inputs.values, ABSENT))
        return 0

    def _open(self, item: Json) -> None:
        if item is ABSENT:
            self._counts.unread -= self._chunks is not None
            self.open_no_more()
        elif item is NOT_YET:
            self._awaits_chunk = True
            self._read_ahead()  # A matcher may have used the last chunk up just now.
        elif type(item) is StepError and self._lets_items_finish and self.open:
            self._inputs.values, self._awaits_chunk = iter([item]), True
        elif type(item) is StepError:
            self._fail(item)
        elif item is not STILL_MATCHING:
            number = self.opened
            self.opened += 1
            if self._inputs.total is None:
                self._counts.items_known += 1
            if type(item) is BadItem:
                self._enter(self._new_frame(number, item.text), item.error)
            elif self._places is not None:
                item, place, error = self._places.open(number, item)
                self._enter(self._new_frame(number, item, place), error)
            elif not self._opens_only_side_branches or not self.node.branches[number].reaches_join:
                self._enter(self._new_frame(number, item))
            if self.opened == self._inputs.total:
                self.open_no_more()

    def _read_ahead(self) -> None:
        if self._chunks is not None:
            self._chunks.read_ahead()

    def _chunk_came(self, fitting: int | None) -> None:
        self._awaits_chunk = False
        if fitting is not None and self._has_default_window:
            self._most_open = min(fitting, self._state.settings.open_items)
        self._queue_opening()

    def _new_frame(self, number: int, item: Json, item_place: str | None = None) -> Frame:
        node, outer = self.node, self._frame
        if self._has_items:
            region, variables = node.branches[0], self._shared_variables or Variables(self._inputs.variables)
            if "as" in node.settings:
                variables.write([((node.settings["as"],), item)])
            prefix, order = f"{self._stem}{number}]/", outer.order + (number,)  # noqa: RUF005 - This is faster.
            place = prefix if item_place is None else f"{item_place}/"
        else:
            region, variables = node.branches[number], Variables(self._inputs.variables, {})
            prefix, place, order = outer.prefix, outer.place, outer.order
        frame = Frame(
            self, outer.call, outer.counts, region, variables, prefix, place, order,
            outer, number, item, self._has_items or outer.in_item, outer.cancelled_nodes,
        )  # fmt: skip
        if not self._has_items:
            frame.label = outer.label
            self.branch_variables[number], self._kept_by_branch[number] = variables, frame.kept
        return frame

    def _enter(self, frame: Frame, error: StepError | None = None) -> None:
        state, node, item = self._state, self.node, frame.item
        self.open[frame.number] = frame
        self._items.open += 1
        if self._shares_nested_items:
            state.nested_items += 1
        if "label" in node.templates and error is None:
            try:
                frame.label = label_in(node, frame.scope(node, item))
            except ExpressionError as problem:
                error = StepError(EXPRESSION_ERROR, f"label: {problem}")
        if error is not None:
            state.escalate(node, frame, state.new_failure(node, frame, error))
            return
        if node.is_read:
            frame.kept["output", node.id] = item
        if state.settings.is_sampled:
            self._counts.latest_output = item
        if frame.region.plain_joins:
            edges.start_plain_joins(state, frame.region.plain_joins, frame, item)
        for edge in frame.region.edges:
            edges.follow(state, edge, frame, item)
        if not frame.queued:
            state.end_if_idle(frame)

    # Hearing from them

    def frame_failed(self, frame: Frame, failure: PendingFailure) -> None:
        if self._join is not None and frame.region.reaches_join:
            is_first = frame.failures is None
            self._state.list_failure(frame, failure, self._join.address)
            if is_first:
                self._join.count_failing(frame)
                self._join.judge()
            return
        self._state.list_failure(frame, failure)
        if self._undoing is not None:
            self._undoing.blame_items(failure)
        self._state.escalate(self.node, self._frame, failure)
        if self._join is None and self.node.fails_fast:
            self.join_decided(cancels=True)

    def frame_ended(self, frame: Frame) -> None:
        join, is_counted = self._join if frame.region.reaches_join else None, frame.failures is not None
        if frame.handled and join is not None and not frame.results and not frame.failures:
            # An `error` edge that only logs must not make a branch vanish from the results.
            for failure in frame.handled:
                self._state.failures.mark_handled(failure, False)
                self._state.list_failure(frame, failure)
        if len(frame.results) > 1:
            frame.results = tuple(sorted(frame.results, key=lambda result: result[0].number))
        if self._growing is not None and not frame.failures:
            self._look_for_more(frame, self._growing)
        if self._undoing is None or not self._state.undoes:
            self._close(frame, join)
        elif not frame.failures and not (join and (join.is_decided or (join.needed is not None and not frame.results))):
            self._undoing.keep(frame)
            self._close(frame, join)
        elif frame.ledger is None:
            self._close(frame, join)
        else:
            if join is not None and frame.failures and not is_counted:
                join.count_failing(frame)
            # It stays open meanwhile, so that neither the join nor the next pass of a loop gets ahead of its undoing.
            self._undoing.throw_away(frame, lambda: self._close(frame, join) if frame.number in self.open else None)

    def _close(self, frame: Frame, join: Join | None) -> None:
        self._release(frame)
        if self._has_items:
            self._reports.ended(frame, is_joined=join is not None)
        if join is not None:
            if frame.failures:
                join.take_failures_of(frame)
            join.count_ended(frame.number, () if frame.failures else frame.results, bool(frame.failures))
            join.judge()
        self._go_on()

    def _go_on(self) -> None:
        """Some branches have been closed."""
        if self._growing is not None or self._lets_items_finish:
            self._awaits_chunk = False
        if not self._is_exhausted:
            if not self._is_queued:
                self._queue_opening()
        elif not self.open:
            self._end()

    def _look_for_more(self, frame: Frame, growing: Growing) -> None:
        try:
            growing.add_from(frame)
        except ExpressionError as error:
            failure = self._state.new_failure(self.node, frame, StepError(EXPRESSION_ERROR, f"more: {error}"))
            self._state.list_failure(frame, failure)

    def _release(self, frame: Frame) -> None:
        del self.open[frame.number]
        self._items.open -= 1
        if self._shares_nested_items:
            self._state.nested_items -= 1
        if self._undoing is not None and not self._has_items:
            regions = [*(each.region for each in self.open.values()), *self.node.branches[self.opened :]]
            if not any(region.reaches_join for region in regions):
                self._undoing.joined_branches_ended()

    # What the join needs

    def awaited(self) -> Iterable[str]:
        for frame in self.open.values():
            if self._has_items:
                yield f"{frame.prefix[:-1]} ({frame.item_name()})"
            elif frame.region.reaches_join:
                yield f"the branch that starts at {frame.prefix}{frame.region.edges[0].target.id}"

    def join_decided(self, cancels: bool) -> None:
        if not cancels:
            if self.node.policy.is_sequential:
                self.open_no_more()
            return
        self._cancel([frame for frame in self.open.values() if self._join is None or frame.region.reaches_join])
        if self._join is None or all(region.reaches_join for region in self.node.branches[self.opened :]):
            self.open_no_more()
        else:
            self._opens_only_side_branches = True
            self._queue_opening()

    def share_outputs(self, arrived: Sequence[int]) -> None:
        for number in arrived:
            self._frame.kept.update(self._kept_by_branch[number])

    def throw_away_arrivals(self) -> None:
        assert self._undoing is not None
        self._undoing.throw_away_arrivals()

    def throw_away_all(self, are_to_blame: bool, are_of_items: bool, then: Then) -> bool:
        assert self._undoing is not None
        return self._undoing.throw_away_all(are_to_blame, are_of_items, then)

    def finish_undoing(self, then: Then) -> None:
        then()  # A branch is not reported before it has been undone.

    # Ending

    def open_no_more(self) -> None:
        if not self._is_exhausted:
            self._exhaust()
            if self._inputs.total is None:
                edges.skip_error_edges(self._state, self.node, self._frame)
            if self._join is not None:
                if self._has_items:
                    self._join.count_unopened(self.opened, 0)
                else:
                    unopened = sum(region.reaches_join for region in self.node.branches[self.opened :])
                    self._join.count_unopened(len(self.node.branches), unopened)
                self._join.judge()
        if not self.open:
            self._end()

    def _exhaust(self) -> None:
        if not self._is_exhausted:
            self._is_exhausted = True
            self._items.cancelled += (self._inputs.total or self.opened) - self.opened
            if self._chunks is not None:
                self._chunks.drop()
                self._chunks = None  # It points back here, and would keep the items from being freed.

    def _end(self) -> None:
        frame = self._frame
        if not self._leave():
            return
        self._counts.done += 1
        if self._has_items and self._join is None:  # Items that nothing gathers leave null as the result.
            if frame.in_item:
                frame.item_frame().last_leaf = None
            else:
                frame.call.offer_output(frame, self.node, None, is_leaf=True)
        self._state.schedule(_do_nothing, self.node, frame)

    def _fail(self, error: StepError) -> None:
        """The split itself fails, after some branches may have run."""
        state, node, frame = self._state, self.node, self._frame

        def fail(*_: object) -> None:
            if self._undoing is None or not state.undoes:
                state.schedule(edges.fail, node, frame, state.new_failure(node, frame, error))
            else:
                awaiting = Awaiting(state, node, frame, partial(edges.fail_with, state, node, frame, error))
                self._undoing.throw_away_all(False, False, awaiting.end)

        for branch in self.open.values():
            cancel(state, branch)
        if self._join is None:
            fail()
        elif self._join.is_decided:
            self._counts.failed += 1
            state.failures.tolerated += state.failures.take([state.new_failure(node, frame, error)], self._join.address)
            state.schedule(_skip_error_edges, node, frame)
        else:
            self._join.split_failed(then=fail)
        for branch in list(self.open.values()):
            self._forget(branch)
        self._leave()

    def _cancel(self, frames: list[Frame]) -> None:
        for frame in frames:
            cancel(self._state, frame)
            self._forget(frame)

    def _forget(self, frame: Frame) -> None:
        self._release(frame)
        if frame.failures and self._has_items:
            self._reports.ended(frame, is_joined=True)
        else:
            self._items.cancelled += 1

    def _leave(self) -> bool:
        """Return False if it has left before."""
        self._exhaust()
        self._state.crowded_out.pop(self, None)
        if self not in self._frame.work:
            return False
        del self._frame.work[self]
        self._counts.open -= 1
        if self._undoing is not None:
            self._undoing.joined_branches_ended()
        return True

    def frames(self) -> Iterable[Frame]:
        return self.open.values()

    def drop(self) -> None:
        for frame in list(self.open.values()):
            self._forget(frame)
        if self._leave():
            self._counts.cancelled += 1


def _skip_error_edges(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    edges.skip_error_edges(state, node, frame)


def _do_nothing(state: State, node: PlanNode, frame: Frame, value: Json) -> None:
    """After any task, the machine looks whether the task's frame has ended."""
