"""What a live run has to know about undoing, beyond the machine's rules: what has failed, and what is in doubt."""

from msgspec.structs import replace

from fanfold.document.model import UNDO
from fanfold.machine.effects import Kind, Request
from fanfold.machine.failures import UNKNOWN_OUTCOMES, FailureRecord
from fanfold.runner.driver import Answer
from fanfold.store.records import Entry, Event

UNDONE = "Undone"
"""The type of a run's error once `cancel --undo` has undone it."""

_MOST_LISTED = 100


class Undoing:
    def __init__(self, undoable: dict[Request, bool]) -> None:
        """`undoable` is the scheduler's."""
        self.under_way: set[Request] = set()
        """The undos that have been submitted, and have neither succeeded nor failed."""
        self.stuck: dict[Request, FailureRecord] = {}
        self._possibly_done: list[str] = []
        self._undoable = undoable

    @property
    def failures(self) -> list[FailureRecord]:
        return sorted(self.stuck.values(), key=lambda failure: failure.number)[:_MOST_LISTED]

    @property
    def possibly_done(self) -> list[str]:
        shown, more = self._possibly_done[:_MOST_LISTED], len(self._possibly_done) - _MOST_LISTED
        return [*shown, f"{more:,} more"] if more > 0 else shown

    def pass_on(self, answer: Answer) -> Answer | None:
        """Give the entry of a failed undo, or of an unwanted step's failure, its own event. The first is no answer."""
        request, entry, error = answer
        self.under_way.discard(request)
        if error is not None and request.kind == Kind.UNDO:
            entry.event = Event.STUCK
            where = {"address": request.address, "item": request.label, "node": request.node_path}
            self.stuck[request] = replace(FailureRecord.of(error), **where, number=len(self.stuck))
            return None
        if error is not None and request.is_unwanted:
            entry.event = Event.WITHDRAWN
        if self._undoable.pop(request, False) and error is not None:
            self._possibly_done.append(request.address)
        else:
            self.note_answer(request, entry)
        return answer

    def note_answer(self, request: Request, entry: Entry) -> None:
        if UNDO in request.node.nested and (error := entry.error()) and error.type in UNKNOWN_OUTCOMES:
            self._possibly_done.append(request.address)

    def cut_off(self, request: Request, has_begun: bool) -> None:
        """A stop has withdrawn it."""
        self.under_way.discard(request)
        if request in self._undoable and (self._undoable.pop(request) or has_begun):
            self._possibly_done.append(request.address)
