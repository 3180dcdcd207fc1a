"""How entries become rows of the journal, and the other way round.

- A row holds entries of one commit, as JSON. Its id is the number of its last entry, so an entry's number is known
  without reading the rows before it.
- A row of more than a few entries is compressed into the column `packed`. Its `entries` then hold only each event, kind
  and node that occurs in it, which is enough for a reader to pass most rows over in SQL.
- A `Reference` has a row of its own.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import zstandard
from msgspec import Raw
from msgspec.structs import replace

from fanfold.base.exact import decode_exactly, encode_exactly
from fanfold.base.values import encode
from fanfold.machine.effects import Kind
from fanfold.machine.places import new_place
from fanfold.store.database import Database
from fanfold.store.large_values import LARGE_BYTES, bring_back, compress, move_out
from fanfold.store.records import AT_REST, Entry, Event, LoggedEntry, Reference

LARGEST_PAGE = 512 * 1024

_WORTH_PACKING = 2048
_ENTRY_BYTES = 150
"""About what an entry takes besides its input and output."""

_NEVER_LOADS: Any = None
"""Stands for the pickler of values that are only written out again."""

decode_entries: Callable[[Any], Any] = msgspec.json.Decoder(list[LoggedEntry]).decode


class Page(NamedTuple):
    size: int
    """How many entries it holds."""
    entries: str
    packed: memoryview | None


def pages(database: Database, run: int, entries: list[Entry]) -> Iterator[Page]:
    """Encode entries, in several parts if they are large, so that neither writer nor reader needs much at once."""
    page, page_bytes = [], 0
    for entry in entries:
        if (size := len(entry.output) + len(entry.input) + len(entry.pickles)) >= LARGE_BYTES:
            parts = entry.output, entry.input, entry.pickles
            output, input, pickles = (Raw(move_out(database, run, part)) for part in parts)
            entry = replace(entry, output=output, input=input, pickles=pickles)
        page.append(entry)
        page_bytes += size + _ENTRY_BYTES if type(entry) is Entry else size + _ENTRY_BYTES + len(entry.log)
        if page_bytes > LARGEST_PAGE:
            yield _page(page)
            page, page_bytes = [], 0
    if page:
        yield _page(page)


def _page(entries: list[Entry]) -> Page:
    encoded = encode(entries)
    if len(encoded) < _WORTH_PACKING or entries[0].event == Event.TAKEN:
        return Page(len(entries), encoded.decode(), None)
    topics = sorted({(entry.event, entry.kind, entry.node) for entry in entries})
    return Page(len(entries), encode(topics).decode(), compress(encoded))


def text_of(database: Database, try_key: int, entries: str, packed: bytes | None) -> bytes:
    """Return the JSON of a row's entries."""
    return bring_back(database, try_key, entries.encode() if packed is None else zstandard.decompress(packed))


def numbered(entries: list[Entry], row_id: int) -> Iterator[tuple[int, Entry]]:
    return enumerate(entries, row_id - len(entries) + 1)


def as_reused(taken: Entry, rows: Iterator[tuple[int, list[Entry]]]) -> Iterator[Entry]:
    """Return the entries that a reference stands for, given the rows that it points to."""
    reference = Reference.of(taken)
    moves = reference.moves()
    items = {f"{taken.address}[{recorded}]": f"{taken.address}[{index}]" for recorded, index in moves.items()}
    for row_id, entries in rows:
        for number, entry in numbered(entries, row_id):
            item, _, step = entry.address.partition("/")
            if entry.event == Event.OPENED and entry.address == taken.address:
                yield _opening_only(moves, entry)
            elif entry.event == Event.DONE and entry.kind == Kind.STEP and item in items:
                entry.origin, entry.position = entry.origin or number, AT_REST
                entry.started = entry.ended = taken.ended
                entry.is_final |= reference.is_final
                if items[item] != item:
                    entry.address, entry.place = f"{items[item]}/{step}", entry.request_place
                yield entry


def _opening_only(moves: dict[int, int], entry: Entry) -> Entry:
    opened = decode_exactly(entry.output, entry.pickles, _NEVER_LOADS)
    indexes = opened["indexes"]
    places = opened["places"] or [new_place(opened["stem"], 0, index) for index in indexes]
    are_kept = [index in moves for index in indexes]
    opened["indexes"] = [moves[index] for index in indexes if index in moves]
    opened["values"] = list(itertools.compress(opened["values"], are_kept))
    opened["places"] = list(itertools.compress(places, are_kept))
    form, pickles = encode_exactly(opened)
    return replace(entry, output=Raw(form), pickles=pickles)
