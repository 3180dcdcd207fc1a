"""Reads the journal rows of store format 1 as today's entries. Rows are never rewritten, since a store may be large."""

import msgspec
from msgspec import Raw, Struct

from fanfold.base.values import decode, encode
from fanfold.machine.effects import Kind
from fanfold.store.records import AT_ONCE, AT_REST, Entry, Event


class _Entry(Struct, array_like=True, gc=False):
    event: str
    kind: str
    node: str
    address: str
    position: int
    """Every entry has one, even if the machine was at rest."""
    request_number: int
    fingerprint: str
    started: float
    ended: float
    output: Raw
    input: Raw
    attempt: int
    label: str | None
    origin: int
    is_cleanup: bool
    retry_at: float


_WORK_A_TURN = 2000
_decode = msgspec.json.Decoder(list[_Entry]).decode


class Format1Reader:
    """Give it a try's rows in order."""

    def __init__(self) -> None:
        self._position = 0
        self._row_starts = [0]

    def read(self, row: bytes) -> list[Entry]:
        entries = _decode(row)
        self._row_starts = [self._row_starts[-1], entries[0].position]
        return list(map(self._convert, entries))

    def _position_of(self, old: _Entry) -> int:
        # Answers with one position were given in a row, with no work in between. After a stop, positions mean nothing.
        if old.position == self._position or old.event == Event.LATE or old.is_cleanup:
            return AT_ONCE
        # A turn that left the machine busy had done exactly so much work, and a row holds one turn's entries.
        turn_starts, self._position = [self._position, *self._row_starts], old.position
        was_busy = any(old.position > start and (old.position - start) % _WORK_A_TURN == 0 for start in turn_starts)
        return old.position if was_busy else AT_REST

    def _convert(self, old: _Entry) -> Entry:
        event = Event.CLOCK if old.event == "listed" else old.event
        position, output = self._position_of(old), old.output
        if old.kind == Kind.READ and old.event == Event.DONE and "glob" in (asked := decode(old.input)):
            paths = decode(old.output)
            output = Raw(encode({"items": paths, "notes": [] if paths else [f"no path matches {asked['glob']}"]}))
        return Entry(
            *(event, old.kind, old.node, old.address, old.fingerprint, old.started, old.ended, output, old.input),
            *(old.attempt, old.label, position, old.is_cleanup, old.origin, old.retry_at),
            is_format_1=True,
        )
