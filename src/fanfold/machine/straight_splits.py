"""A split whose items all go along one chain of nodes, and which deals with them many at a time.

It comes to the same end as `Split`, but in another order, which in such a workflow decides nothing. See
`plan/straight.py`. There are three shortcuts:

- Items that are known to be `Finished` get no frames. They are counted, and their results go to the join.
- If the chain begins with a step that takes the item as it is, that step is asked as the item is opened.
- The items whose last step has succeeded are closed together, in one task.
"""

from itertools import islice
from typing import Any

from fanfold.base.ranges import as_ranges, spans_of
from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.machine import fingerprints
from fanfold.machine.effects import Kind
from fanfold.machine.frame import Frame
from fanfold.machine.places import Finished
from fanfold.machine.splits import Split
from fanfold.machine.streams import BadItem
from fanfold.machine.variables import ABSENT
from fanfold.plan.model import PlanNode
from fanfold.plan.straight import main_edge

_OPENED_AT_A_TIME = 64
_NO_ITEMS = (object, StepError, BadItem, Finished)
"""The types of what may stand in an item's place. `NOT_YET` and `STILL_MATCHING` are plain objects."""


class StraightSplit(Split):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        node, state = self.node, self._state
        first, last = node.chain[0], node.chain[-1]
        self._asks_at_once = first.takes_input_as_it_is and not (node.is_read or "label" in node.templates)
        self._closes_together = len(last.outputs) == 1 and not state.streams_items
        # A replay comes sooner to the failure of a source, and must not cancel an item whose entry is yet to come.
        self._lets_items_finish = node.source is not None
        self._succeeded: dict[int, Json] = {}
        """The results of the items that are about to be closed, by index."""
        self._closed: list[Frame] = []
        """They are freed only as new ones are made, or the garbage collector would take those for growth, and run."""

    # Opening

    def _open_next(self) -> int:
        assert self._join is not None and self._places is not None
        state, step, first = self._state, self.node.chain[0], self.opened
        room = min(self._most_open - len(self.open), self._join.room_from(first, self._most_open), _OPENED_AT_A_TIME)
        other: Json = ABSENT
        for item in islice(self._inputs.values, room):
            if type(item) in _NO_ITEMS:
                other = item
                break
            item, place, error = self._places.open(number := self.opened, item)
            frame, self.opened = self._new_frame(number, item, place), number + 1
            if error is None and self._asks_at_once:
                self.open[number] = frame
                self._items.open += 1
                state.ask(Kind.STEP, step, frame, item, fingerprints.of_step(state, step, item, is_checked=True))
            else:
                self._enter(frame, error)
        self._count_opened(self.opened - first)
        if type(other) is Finished:
            self._take_over(other)
        elif other is not ABSENT or (self.opened - first < room and not self._is_exhausted):
            self._open(other)  # If it is absent, the items have run out.
        self._read_ahead()
        self._closed.clear()
        return self.opened - first

    def _chunk_came(self, fitting: int | None) -> None:
        super()._chunk_came(fitting)
        self._read_ahead()  # A replay may have opened its items already, and so have no other cause to ask.

    def _count_opened(self, count: int) -> None:
        if self._inputs.total is None:
            self._counts.items_known += count
        elif self.opened == self._inputs.total:
            self.open_no_more()

    def _take_over(self, finished: Finished) -> None:
        first, count = self.opened, len(finished.results)
        self.opened += count
        self._count_nodes(count)
        self._reports.stream(first, finished)
        self._report_succeeded(first, finished.results, finished.labels)
        self._count_opened(count)

    def _count_nodes(self, items: int) -> None:
        """The nodes in the chain are done, and those that only an `error` edge leads to are skipped."""
        for node in self.node.branches[0].nodes:
            counts, is_in_chain = self._frame.counts[node.number], node in self.node.chain
            counts.done += items if is_in_chain else 0
            counts.skipped += 0 if is_in_chain else items
            for edge in node.outputs:
                if not (is_in_chain and edge is main_edge(node)):
                    self._frame.call.counts.closed_edges[edge.number] += items

    # Closing

    def takes_output(self, node: PlanNode, frame: Frame, output: Json) -> bool:
        """A step has succeeded in one of its items. Return whether that is the item's end, and has been seen to."""
        if node is not self.node.chain[-1] or not self._closes_together or frame.queued:
            return False
        if not self._succeeded:
            self._state.schedule(lambda *_: self._close_succeeded(), self.node, self._frame)
        self._succeeded[frame.number], frame.is_over = output, True
        return True

    def _close_succeeded(self) -> None:
        assert self._join is not None
        succeeded, self._succeeded = self._succeeded, {}
        self._items.open -= len(succeeded)
        self._frame.counts[self.node.chain[-1].number].done += len(succeeded)
        for span in spans_of(as_ranges(sorted(succeeded))):
            frames = [self.open.pop(index) for index in span]
            self._closed += () if self._is_exhausted else frames
            labels = [each.label for each in frames if each.label is not None]
            self._report_succeeded(span.start, [succeeded[index] for index in span], labels)
        self._join.judge()
        self._go_on()

    def _report_succeeded(self, first: int, results: list[Json], labels: list[str]) -> None:
        edge = main_edge(self.node.chain[-1])
        assert self._join is not None and edge is not None
        self._reports.succeeded(range(first, first + len(results)), labels)
        self._join.count_succeeded(first, edge, results)
