"""The one split mechanism: opens branches from a source, a few at a time, and reports each to the join."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fanfold.base.values import Json, preview
from fanfold.document.model import ITEM_SPLITS
from fanfold.expr import ExpressionError
from fanfold.machine.failures import EXPRESSION_ERROR, Failure, Fault
from fanfold.machine.frame import Frame, View, output_key
from fanfold.machine.items import describe_item
from fanfold.machine.requests import Kind, Request
from fanfold.machine.rolls import Roll
from fanfold.machine.sources import Source, listed_source, make_source, path_setting
from fanfold.machine.split_joins import SplitJoin
from fanfold.machine.streams import MOST_NOTES, NOT_YET, BadItem, ItemStream
from fanfold.machine.variables import ABSENT, Variables
from fanfold.plan.model import PlanNode
from fanfold.plan.settings import CPUS

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine

_OPENINGS_A_TURN = 32
_LONGEST_LABEL = 200


def start_split(machine: Machine, node: PlanNode, frame: Frame, value: Json) -> None:
    view = View(node, frame, value)
    tuning = node.tuning.evaluate(view)
    is_nested = node.type == "for_each" and _is_inside_for_each(frame)
    limits = tuning.get("limit"), machine.bounds.item_limit if node.type == "for_each" and not is_nested else None
    limit = min((limit for limit in limits if limit is not None), default=None)

    def begin_with_paths(paths: Json, fault: Fault | None) -> None:
        if fault is not None:
            machine.fail(node, frame, machine.failure(node, frame, fault))
        elif frame.doomed and node in frame.doomed:
            machine.bypass(node, frame, None)
        else:
            if not paths and len(machine.notes) < MOST_NOTES:
                machine.notes[frame.prefix + node.id] = [f"no path matches {path_setting(view, 'glob')}"]
            source = listed_source(paths, view, limit, tuning.get("batch"))
            Opening(machine, node, frame, source, tuning, is_nested).begin(view)

    if "glob" in node.templates:
        Request(machine, Kind.READ, node, frame, {"glob": path_setting(view, "glob")}, "", None, begin_with_paths)
    else:
        source = make_source(machine, view, tuning, limit, is_nested)
        Opening(machine, node, frame, source, tuning, is_nested).begin(view)


def _is_inside_for_each(frame: Frame | None) -> bool:
    while frame is not None and not (frame.region.split and frame.region.split.type == "for_each"):
        frame = frame.parent or frame.call.caller
    return frame is not None


class Opening:
    """One execution of a split node."""

    def __init__(
        self,
        machine: Machine,
        node: PlanNode,
        frame: Frame,
        source: Source,
        tuning: dict[str, Any],
        is_nested: bool,
    ) -> None:
        self.machine = machine
        self.node = node
        self.frame = frame
        self.source = source
        self.variables_before = frame.variables.values
        self.has_items = node.type in ITEM_SPLITS
        self.open: dict[int, Frame] = {}
        self.opened = 0
        self.branch_frames: dict[int, Frame] = {}
        """Every branch opened, unless they are items."""
        self.join: SplitJoin | None = None

        concurrency = tuning.get("concurrency")
        self._has_default_window = concurrency is None and not machine.bounds.is_survey
        self._shares_nested_items = is_nested and self._has_default_window
        self._most_open = self._work_out_most_open(concurrency)
        meter = frame.meters[node.number]
        assert meter.branches
        meter.knows_total = source.total is not None
        self._runs, self._branches = meter.runs, meter.branches
        self._stem = f"{frame.prefix}{node.id}["
        self._roll = Roll(meter.path, self._stem, is_taken=self.has_items)  # Other branches are never listed.
        self._binding: str | None = node.settings.get("as")
        self._shared_variables: Variables | None = None
        if node.type == "loop":
            self._shared_variables = frame.variables
        elif self.has_items and not node.branches[0].is_written_in:
            self._shared_variables = Variables(source.variables)
        self._label = node.templates.get("label")
        self._may_fail = source.total is None
        self._is_exhausted = False
        self._only_strays = False
        """The join wants no more branches, but those with no path to it must still run."""
        self._has_turn = False
        self._awaits_chunk = False
        self._is_outermost = node.type == "for_each" and not is_nested
        self._stream = source.items if isinstance(source.items, ItemStream) else None
        if self._stream is not None:
            self._stream.on_ready = self._stream_is_ready

    def _work_out_most_open(self, concurrency: Any) -> int:
        if self.node.type == "loop":
            return 1
        if self.machine.bounds.is_survey:
            return sys.maxsize
        if concurrency is None:
            return self.machine.bounds.open_items if self.has_items else len(self.node.branches)
        most: int = self.machine.bounds.cpus if concurrency == CPUS else concurrency
        self.machine.widest_split = max(self.machine.widest_split, most)
        return most

    def begin(self, view: View) -> None:
        machine, node, frame = self.machine, self.node, self.frame
        frame.work[self] = machine.open_splits[self] = None
        self._runs.open += 1
        self._branches.total += self.source.total or 0
        machine.start_plain_joins(node.plain_joins, frame, view.input)
        if not self.has_items and not frame.in_item:
            output = view.input if node.type == "split" else view.variables
            frame.call.note_output(node, output, is_leaf=not node.branches)
        if not self.has_items and node.is_read:
            frame.notes[output_key(node.id)] = view.input if node.type == "split" else self.source.variables
        if node.join is not None:
            self.join = SplitJoin(machine, node.join, self)
            self.join.start(view.input)
        if not self._may_fail:
            machine.skip_error_edges(node, frame)
        if self.source.total == 0:
            self.exhaust()
        elif self.has_items:
            self._ask_for_turn(is_urgent=True)
        else:
            while self._can_open():
                self._open_next()

    def take_turn(self) -> None:
        self._has_turn = False
        if self._can_open():
            self._open_next()
            # Staying at the front finishes earlier items first; yielding now and then lets other splits move.
            if len(self.open) < self._most_open:
                self._ask_for_turn(is_urgent=self.opened % _OPENINGS_A_TURN > 0)
        else:
            self.machine.starved.pop(self, None)

    def _stream_is_ready(self) -> None:
        self._awaits_chunk = False
        if self._has_default_window and self._stream and self._stream.most_open:
            self._most_open = min(self._stream.most_open, self.machine.bounds.open_items)
        self._ask_for_turn()

    def _can_open(self) -> bool:
        return (
            len(self.open) < self._most_open
            and not self._is_exhausted
            and not self._awaits_chunk
            and (self.join is None or not self.join.is_backed_up())
        )

    def _ask_for_turn(self, is_urgent: bool = False) -> None:
        if self._has_turn or not self._can_open():
            return
        machine = self.machine
        if self._shares_nested_items and self.open and machine.nested_items >= machine.bounds.nested_items:
            machine.starved[self] = None
            return
        self._has_turn = True
        if is_urgent:
            machine.openers.appendleft(self)
        else:
            machine.openers.append(self)

    def _open_next(self) -> None:
        item = next(self.source.items, ABSENT)
        if item is ABSENT:
            return self.exhaust()
        if item is NOT_YET:
            self._awaits_chunk = True
            return None
        if isinstance(item, Fault):
            return self._break_down(item)
        number = self.opened
        self.opened += 1
        if self._may_fail:
            self._branches.total += 1
        if self._only_strays and self.node.branches[number].reaches_join:
            self._branches.cancelled += 1
        elif type(item) is BadItem:
            self._enter(self._make_frame(number, item.text), item.fault)
        else:
            self._enter(self._make_frame(number, item))
        if self.opened == self.source.total:
            self.exhaust()
        return None

    def _make_frame(self, number: int, item: Json) -> Frame:
        node, outer = self.node, self.frame
        if not self.has_items:
            variables = Variables(self.source.variables, {})
            region, prefix, order = node.branches[number], outer.prefix, outer.order
            frame = Frame(self, outer.call, region, outer, variables, number, item, prefix, order, outer.in_item)
            frame.label = outer.label
            self.branch_frames[number] = frame
            return frame
        variables = self._shared_variables or Variables(self.source.variables)
        if self._binding is not None:
            variables.write([((self._binding,), item)])
        prefix, order = f"{self._stem}{number}]/", outer.order + (number,)  # noqa: RUF005 - twice as fast
        return Frame(self, outer.call, node.branches[0], outer, variables, number, item, prefix, order, True)

    def _enter(self, frame: Frame, fault: Fault | None = None) -> None:
        machine, node, region, item = self.machine, self.node, frame.region, frame.item
        self.open[frame.number] = frame
        self._branches.open += 1
        if self._shares_nested_items:
            machine.nested_items += 1
        if self._label is not None and fault is None:
            try:
                label = self._label.evaluate(View(node, frame, item))
                frame.label = label[:_LONGEST_LABEL] if type(label) is str else preview(label, _LONGEST_LABEL)
            except ExpressionError as error:
                fault = Fault(EXPRESSION_ERROR, f"label: {error}")
        if fault is not None:
            return machine.lose(node, frame, machine.failure(node, frame, fault))
        if node.is_read:
            frame.notes[output_key(node.id)] = item
        if machine.is_sampled:
            frame.meters[node.number].latest_output = item
        if region.plain_joins:
            machine.start_plain_joins(region.plain_joins, frame, item)
        for edge in region.edges:
            if edge.when is None:
                machine.deliver(edge, frame, item)
            else:
                machine.settle(edge, frame, item, machine.test(edge, frame, item))
        if not frame.queued and not frame.work:
            machine.end(frame)
        return None

    def frame_failed(self, frame: Frame, failure: Failure) -> None:
        is_first = frame.failures is None
        if self.join is not None and frame.region.reaches_join:
            frame.add_failure(failure, self.join.address)
            if is_first:
                self.join.branch_failing(frame)
            return
        frame.add_failure(failure)
        self.machine.lose(self.node, self.frame, failure)
        if self.join is None and self.node.fails_fast:
            self.cancel_branches()

    def frame_ended(self, frame: Frame) -> None:
        self._release(frame)
        is_joined = self.join is not None and frame.region.reaches_join
        if frame.handled and is_joined and not frame.results and not frame.failures:
            # Logging an error must not quietly drop the branch.
            for failure in frame.handled:
                self.machine.ledger.mark_handled(failure, False)
                frame.add_failure(failure)
        self._count_ended(frame, is_joined)
        if is_joined and self.join is not None:
            self.join.branch_ended(frame)
        if not self._is_exhausted:
            self._ask_for_turn()
        elif not self.open:
            self._end()

    def _count_ended(self, frame: Frame, is_joined: bool) -> None:
        roll = self._roll
        if roll.is_taken:
            roll = self._roll = Roll(roll.node, roll.stem)
            self.machine.rolls.append(roll)
        if not frame.failures and (frame.results or (not is_joined and frame.last_leaf is not ABSENT)):
            self._branches.done += 1
            roll.done.append(frame.number)
            if frame.label is not None:
                roll.labels[frame.number] = frame.label
        else:
            self._branches.failed += bool(frame.failures)
            self._branches.skipped += not frame.failures
            (roll.failed if frame.failures else roll.skipped).append(frame.number)
            roll.labels[frame.number] = frame.item_name()
        if self.machine.ended_items is not None and self._is_outermost:
            self.machine.ended_items.append(describe_item(frame, is_joined))

    def _release(self, frame: Frame) -> None:
        del self.open[frame.number]
        self._branches.open -= 1
        if self._shares_nested_items:
            self.machine.nested_items -= 1

    def cancel_branches(self) -> None:
        """Cancel those that the join answers for, or with no join all, and open no more of them."""
        for frame in list(self.open.values()):
            if self.join is None or frame.region.reaches_join:
                self.machine.cancel(frame)
                self._drop(frame)
        if self.join is None or all(region.reaches_join for region in self.node.branches[self.opened :]):
            self.exhaust()
        else:
            self._only_strays = True
            self._ask_for_turn()

    def _drop(self, frame: Frame) -> None:
        self._release(frame)
        if frame.failures:
            self._count_ended(frame, is_joined=True)
        else:
            self._branches.cancelled += 1

    def exhaust(self) -> None:
        """Open no more branches."""
        if not self._is_exhausted:
            self._is_exhausted = True
            self._branches.cancelled += (self.source.total or self.opened) - self.opened
            if self._stream is not None:
                self._stream.close()
            if self._may_fail:
                self.machine.skip_error_edges(self.node, self.frame)
            if self.join is not None:
                self.join.no_more_branches()
        if not self.open:
            self._end()

    def _end(self) -> None:
        if self._leave():
            self._runs.done += 1
            if self.has_items and self.join is None and self.frame.in_item:
                self.frame.item_frame().last_leaf = None
            elif self.has_items and self.join is None:
                self.frame.call.note_output(self.node, None, is_leaf=True)
            self.machine.touch(self.node, self.frame)

    def _leave(self) -> bool:
        self._is_exhausted = True
        self.machine.starved.pop(self, None)
        if self not in self.frame.work:
            return False
        del self.frame.work[self], self.machine.open_splits[self]
        self._runs.open -= 1
        return True

    def _break_down(self, fault: Fault) -> None:
        """The split itself fails, after some branches may have run."""
        machine = self.machine

        def fail() -> None:
            machine.schedule(type(machine).fail, self.node, self.frame, machine.failure(self.node, self.frame, fault))

        if self.join is None:
            fail()
        else:
            self.join.give_way(then=fail)
        for frame in list(self.open.values()):
            machine.cancel(frame)
            self._drop(frame)
        self._leave()

    def frames(self) -> Iterable[Frame]:
        return self.open.values()

    def abandon(self) -> None:
        if not self._is_exhausted:
            self._branches.cancelled += (self.source.total or self.opened) - self.opened
        for frame in list(self.open.values()):
            self._drop(frame)
        self._runs.cancelled += self._leave()
