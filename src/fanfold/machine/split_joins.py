"""A join that closes a split node: its branches are frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from fanfold.base.values import Json
from fanfold.expr import ExpressionError
from fanfold.machine.failures import Fault
from fanfold.machine.frame import Frame
from fanfold.machine.joins import Join, Results, Verdict
from fanfold.machine.overflow import Held
from fanfold.plan.model import PlanEdge, PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine
    from fanfold.machine.splits import Opening

_MOST_WAITING = 10_000


class SplitJoin(Join):
    def __init__(self, machine: Machine, node: PlanNode, opening: Opening) -> None:
        self.opening = opening
        super().__init__(machine, node, opening.frame, opening.source.total)
        self._failing: dict[int, Frame] = {}
        """Branches that have failed, though some of their work goes on."""
        self._folds_as_it_goes = opening.has_items and node.type != "gate"
        self._next_to_fold = 0
        self._waiting: dict[int, list[tuple[PlanEdge, Held]]] = {}
        """Takes the place of `held` for a fold that keeps memory flat."""
        if not opening.has_items:
            self.skipped = self.ended = sum(not region.reaches_join for region in opening.node.branches)

    def start(self, value: Json) -> None:
        super().start(value)
        self.judge()

    def known_branches(self) -> int:
        return self.opening.opened if self.total is None else self.total

    def awaited(self) -> Iterable[str]:
        for frame in self.opening.open.values():
            if self.opening.has_items:
                yield f"{frame.prefix[:-1]} ({frame.item_name()})"
            elif frame.region.reaches_join:
                yield f"the branch that starts at {frame.prefix}{frame.region.edges[0].target.id}"

    def is_backed_up(self) -> bool:
        """Whether so many results wait behind a slow item that no more should open."""
        return len(self._waiting) >= _MOST_WAITING and not self.is_decided and not self.machine.bounds.is_survey

    def branch_failing(self, frame: Frame) -> None:
        if not self.is_decided:
            self.failed += 1
            self._failing[frame.number] = frame
            self.judge()

    def branch_ended(self, frame: Frame) -> None:
        number, results = frame.number, frame.results
        if frame.failures:
            self._answer_for(frame)
        if self.is_decided:
            return
        self.ended += 1
        if frame.failures:
            self.failed += self._failing.pop(number, None) is None
            results = ()
        elif results:
            self.succeeded += 1
            if len(results) > 1:
                results = tuple(sorted(results, key=lambda result: result[0].number))
        else:
            self.skipped += 1
        if self._folds_as_it_goes:
            if number == self._next_to_fold:
                self._fold_in_order(results)
            elif self.fold.keeps_memory_flat:
                self._waiting[number] = [(edge, self.machine.overflow.hold(value)) for edge, value in results]
            else:
                self.held[number] = results
        elif results and (self.node.settings.get("collect_results", True) or not self.opening.has_items):
            self.held[number] = results
        if self.ended == self.total or self._fails_fast or self.needed is not None:
            self.judge()

    def _fold_in_order(self, results: Results | None) -> None:
        """Fold the results that are next in turn, and then those that were waiting for them."""
        while results is not None:
            if self._breakage is None:
                try:
                    if results:
                        self.fold.add(self._next_to_fold, results)
                    elif self.files is not None:
                        self.files.write_error(self._next_to_fold)
                except ExpressionError as error:
                    self.break_down(error)
            self._next_to_fold += 1
            results = self._take(self._next_to_fold)

    def _take(self, number: int) -> Results | None:
        if number in self._waiting:
            return [(edge, held.take()) for edge, held in self._waiting.pop(number)]
        return self.held.pop(number, None)

    def unfolded(self) -> Iterable[tuple[int, Results]]:
        yield from super().unfolded()
        for number in sorted(self._waiting):
            yield number, self._take(number) or ()

    def no_more_branches(self) -> None:
        if not self.is_decided and (self.total is None or self.opening.has_items):
            self.total = self.opening.opened
        elif not self.is_decided:
            self.ended += sum(region.reaches_join for region in self.opening.node.branches[self.opening.opened :])
        self.judge()

    def give_way(self, then: Callable[[], None]) -> None:
        """The split itself has failed, so the join does not fire. What it would not tolerate is lost.

        The items that have failed are written first, so that what handles the split's failure can read them.
        """
        if self.is_decided:
            return then()
        total, failure = self.known_branches(), None
        if self._tolerance.allows(self.failed, total):
            self.write_off()
        else:
            self.before_deciding()
            fault = self._explain(Verdict.TOO_MANY_FAILED, {"total": total})
            failure = self.machine.failure(self.node, self.frame, fault)
            failure.cause, failure.weight = self.cause, self._weight or 1
        self.leave()

        def go_on(_: Json, fault: Fault | None) -> None:
            if fault is not None:
                self.machine.notes[self.address] = [fault.message]
            if failure is not None:
                self.machine.lose(self.node, self.frame, failure)
            then()

        # An empty file would say that all went well, and would replace the record of an earlier run.
        if self.files is not None and self.failed:
            return self.files.publish(False, go_on)
        self.drop_files()
        return go_on(None, None)

    def before_deciding(self) -> None:
        for frame in self._failing.values():
            self._answer_for(frame)

    def _answer_for(self, frame: Frame) -> None:
        assert frame.failures
        weight = frame.hand_failures_to(self.address)
        self.answer_for(frame.number, frame.failures[0], weight, [frame.item] if self.opening.has_items else ())

    def close_branches(self, cancel: bool) -> None:
        if cancel:
            self.opening.cancel_branches()
        elif self.opening.node.type == "loop":
            self.opening.exhaust()

    def share_outputs(self) -> None:
        for number in () if self.opening.has_items else self.held:
            notes = self.opening.branch_frames[number].notes
            self.frame.notes.update((key, note) for key, note in notes.items() if type(key) is str)
