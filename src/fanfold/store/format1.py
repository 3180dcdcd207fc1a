"""Reads the journal rows of store format 1 as today's entries. Rows are never rewritten, since a store may be large."""

import msgspec
from msgspec import Raw, Struct

from fanfold.base.values import decode, encode
from fanfold.machine.effects import Kind
from fanfold.store.records import AT_ONCE, Entry, Event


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


_decode = msgspec.json.Decoder(list[_Entry]).decode


class Format1Reader:
    """Give it a try's rows in order."""

    def __init__(self) -> None:
        self._position = 0

    def read(self, row: str) -> list[Entry]:
        return list(map(self._convert, _decode(row)))

    def _convert(self, old: _Entry) -> Entry:
        position, output = AT_ONCE, old.output
        # Answers with one position were given in a row, with no work in between. After a stop, positions mean nothing.
        if old.position != self._position and old.event != Event.LATE and not old.is_cleanup:
            position = self._position = old.position
        if old.kind == Kind.READ and old.event == Event.DONE and "glob" in (asked := decode(old.input)):
            paths = decode(old.output)
            output = Raw(encode({"items": paths, "notes": [] if paths else [f"no path matches {asked['glob']}"]}))
        return Entry(
            *(old.event, old.kind, old.node, old.address, old.fingerprint, old.started, old.ended, output, old.input),
            *(old.attempt, old.label, position, old.is_cleanup, old.origin, old.retry_at),
        )
