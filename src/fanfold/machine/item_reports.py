"""Tells of the items of one split as they end: in its counts, in the list that readers see, and to any listener."""

from fanfold.base.values import Json
from fanfold.machine.counts import NodeCounts
from fanfold.machine.effects import EndedItems, Item
from fanfold.machine.frame import Frame
from fanfold.machine.places import Finished
from fanfold.machine.state import State
from fanfold.machine.variables import ABSENT


class ItemReports:
    def __init__(self, state: State, counts: NodeCounts, stem: str, is_streamed: bool) -> None:
        self._state, self._counts, self._stem, self._is_streamed = state, counts, stem, is_streamed

    def ended(self, frame: Frame, is_joined: bool) -> None:
        counts = self._counts.items
        if frame.failures:
            counts.failed += 1
            status, name = "failed", frame.item_name()
        elif frame.results or (not is_joined and frame.last_leaf is not ABSENT):
            counts.done += 1
            status, name = "done", frame.label
        else:
            counts.skipped += 1
            status, name = "skipped", frame.item_name()
        alike = self._ended_as(status)
        alike.indexes.append(frame.number)
        if name is not None:
            alike.names.append(name)
        if self._is_streamed:
            self._state.effects.streamed_items.append(_streamed(frame, is_joined))

    def succeeded(self, indexes: range, labels: list[str]) -> None:
        """This streams nothing."""
        self._counts.items.done += len(indexes)
        alike = self._ended_as("done")
        alike.indexes += indexes
        alike.names += labels

    def stream(self, first: int, finished: Finished) -> None:
        if self._is_streamed:
            items = enumerate(zip(finished.values, finished.results, finished.are_reused, strict=True), first)
            self._state.effects.streamed_items += (
                Item(index, f"{self._stem}{index}]", value, "succeeded", result, None, is_reused)
                for index, (value, result, is_reused) in items
            )

    def _ended_as(self, status: str) -> EndedItems:
        ended = self._state.effects.ended_items
        if (alike := ended.get((self._stem, status))) is None:
            alike = ended[self._stem, status] = EndedItems(self._counts.path, status, self._stem)
        return alike


def _streamed(frame: Frame, is_joined: bool) -> Item[Json]:
    place = frame.number, frame.prefix[:-1], frame.item
    if frame.failures:
        root = frame.failures[0].root
        error = {"type": root.error.type, "message": root.error.message, "address": root.address}
        return Item(*place, "failed", None, error, bool(frame.is_reused), root.error.exception)
    results = [value for _, value in frame.results]
    if not is_joined and frame.last_leaf is not ABSENT:
        results = [frame.last_leaf]
    if not results:
        return Item(*place, "skipped", None, None, bool(frame.is_reused))
    return Item(*place, "succeeded", results[0] if len(results) == 1 else results, None, bool(frame.is_reused))
