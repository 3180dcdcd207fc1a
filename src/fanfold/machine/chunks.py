"""Keeps a split's stream of items supplied, by asking for one chunk or page at a time, just before it is needed."""

from collections.abc import Callable

from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.machine.effects import Kind
from fanfold.machine.frame import Frame, Work
from fanfold.machine.pages import Pages
from fanfold.machine.state import State
from fanfold.machine.streams import ItemStream
from fanfold.plan.model import PlanNode


class Chunks:
    def __init__(
        self,
        state: State,
        node: PlanNode,
        frame: Frame,
        stream: ItemStream,
        pages: Pages | None,
        on_chunk: Callable[[int | None], None],
    ) -> None:
        """`on_chunk` is called when the stream can go on. After large items, it is told how many fit in memory."""
        self._state, self._node, self._frame = state, node, frame
        self._stream, self._pages, self._on_chunk = stream, pages, on_chunk
        self._read: Work | None = None

    def read_ahead(self) -> None:
        if self._read is None and (wanted := self._stream.next_read()):
            if self._pages is None:
                self._read = self._state.ask(Kind.READ, self._node, self._frame, wanted, on_answer=self._came)
            else:
                self._read = self._pages.ask(wanted["cursor"], self._came)

    def drop(self) -> None:
        if self._read is not None:
            self._read.drop()
            self._read = None

    def _came(self, chunk: Json, error: StepError | None) -> None:
        node, frame, stream, self._read = self._node, self._frame, self._stream, None
        if error is not None:
            stream.fail(error)
            self._on_chunk(None)
            return
        self._state.note(frame.prefix + node.id, chunk["notes"])
        frame.counts[node.number].estimate += stream.count_branches(chunk.get("estimate") or 0)
        if node.source is not None and self._pages is None:
            frame.call.note_columns(chunk["items"])
        stream.add(chunk)
        self._on_chunk(stream.branches_that_fit(chunk) if "fitting" in chunk else None)
