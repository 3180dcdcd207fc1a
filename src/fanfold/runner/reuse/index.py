"""What the earlier tries of a run hold, in a temporary database, so that memory does not grow with their size.

- Tries are added oldest first. For each place and fingerprint the latest record counts, and for each item its latest
  value.
- A try copies what it reuses, or refers to it. So an older one soon has nothing that later ones lack, and need never be
  read again.
- What is known of the items that are taken over whole is left out. See `selection.py`.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Raw

from fanfold.base.exact import decode_exactly, encode_exactly
from fanfold.base.pickling import Pickler
from fanfold.base.ranges import as_ranges, spans_of
from fanfold.base.values import Json, decode, encode, fingerprint
from fanfold.document.model import is_page_step
from fanfold.machine.effects import Kind, OpenedItems
from fanfold.machine.failures import FailureRecord
from fanfold.machine.fingerprints import FORMAT_1_LENGTH
from fanfold.machine.places import first_seen, new_place
from fanfold.plan.addresses import items_around
from fanfold.runner.reuse.earlier_splits import EarlierSplits
from fanfold.runner.reuse.reruns import Reruns
from fanfold.runner.reuse.selection import Selection
from fanfold.store.journal import numbered
from fanfold.store.queries import Queries, TryRecord
from fanfold.store.records import AT_ONCE, AT_REST, Entry, Event, ItemFile, LoggedEntry
from fanfold.store.schema import id_range

_decode_entry = msgspec.json.Decoder(LoggedEntry).decode

_SUCCESSES = Event.DONE, Event.LATE

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE records (
    place TEXT, fingerprint TEXT, try INTEGER, origin INTEGER, position INTEGER, node TEXT, kind TEXT, event TEXT,
    is_usable INTEGER, success INTEGER, success_try INTEGER, body BLOB, first_try INTEGER,
    UNIQUE (place, fingerprint)
);
CREATE TABLE items (
    parent TEXT, node TEXT, place TEXT, try INTEGER, position INTEGER, stem TEXT, is_batch INTEGER,
    is_done INTEGER, digest TEXT, form BLOB, pickles BLOB, seen_in TEXT, execution INTEGER, executions TEXT,
    UNIQUE (parent, node, place)
);
CREATE INDEX items_by_address ON items (try, stem, position);
CREATE TABLE columns (parent TEXT, node TEXT, try INTEGER, name TEXT, PRIMARY KEY (parent, node, try, name));
CREATE TABLE starts (
    place TEXT, fingerprint TEXT, try INTEGER, was_alone INTEGER, PRIMARY KEY (place, fingerprint, try)
);
CREATE TABLE undone (place TEXT, fingerprint TEXT, try INTEGER, origin INTEGER, PRIMARY KEY (place, fingerprint));
CREATE TABLE deeds (
    place TEXT, fingerprint TEXT, try INTEGER, form BLOB, pickles BLOB, PRIMARY KEY (place, fingerprint)
);
CREATE TABLE listings (place TEXT PRIMARY KEY, try INTEGER);
CREATE TABLE contents (
    path TEXT, sha256 TEXT, try INTEGER, place TEXT, node TEXT, PRIMARY KEY (path, sha256, try, place)
);
"""

_ADD_RECORD = """
INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?3) ON CONFLICT DO UPDATE SET
    try = excluded.try, origin = excluded.origin, position = excluded.position, event = excluded.event,
    is_usable = excluded.is_usable, body = excluded.body,
    success = coalesce(excluded.success, success), success_try = coalesce(excluded.success_try, success_try)
"""

# `seen_in` lists tries in which the item was there as it is now. Its place tells the first, which may not be read.
_ADD_ITEM = """
INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ? || ' ' || ?4, ?, ?12) ON CONFLICT DO UPDATE SET
    try = excluded.try, position = excluded.position, stem = excluded.stem, is_batch = excluded.is_batch,
    is_done = 0, digest = excluded.digest, form = excluded.form, pickles = excluded.pickles,
    seen_in = CASE WHEN digest != excluded.digest AND is_edited(form, excluded.form) THEN '' ELSE seen_in END
        || ' ' || excluded.try,
    execution = excluded.execution, executions = executions || ' ' || excluded.execution
"""

# A call that has failed at several places keeps the key of the first, so it must stay known which that was.
_FIRST_TRIES_OF_MOVED_CALLS = """
SELECT first_try FROM records WHERE success IS NULL AND (node, fingerprint) IN (
    SELECT node, fingerprint FROM records WHERE success IS NULL GROUP BY node, fingerprint HAVING count(*) > 1
)
"""


class Record(NamedTuple):
    """The latest that is known of one request."""

    row: int
    place: str
    fingerprint: str
    try_number: int
    origin: int
    """Numbers the entry that first said it. A later one has a higher number."""
    position: int
    event: str
    is_usable: bool
    """A failure or a timeout is so only if the workflow handled it."""
    success: int | None
    """The origin of its latest success, even if it has failed since."""
    success_try: int | None
    first_try: int


class Index:
    def __init__(self, pickler: Pickler, splits: EarlierSplits, began_in_format_1: bool, reruns: Reruns) -> None:
        self.database = sqlite3.connect("", check_same_thread=False)
        self.database.executescript(_TABLES)
        self.database.create_function("is_edited", 2, _is_edited)
        self.pickler = pickler
        self.splits, self.reruns = splits, reruns
        self.files: dict[str, dict[int, ItemFile]] = defaultdict(dict)
        """What each try knew of each item file, by its path."""
        self.has_died = False
        """The latest of the tries was left by a crash."""
        self.has_undone = self._has_deeds = False
        self.crashed_tries: set[int] = set()
        self.tries_taken_over: set[int] = set()
        """Those that have items which the last try has as they are, and which have been passed over unread."""
        self.began_in_format_1 = began_in_format_1
        self._partly_read: set[int] = set()
        """The tries of which a success has been left out that no later try has."""

    def close(self) -> None:
        self.database.close()

    def is_format_1(self, try_number: int) -> bool:
        return self.began_in_format_1 and try_number <= 0

    # Filling it

    def add_items(
        self, try_number: int, address: str, opened: OpenedItems, is_wanted: Callable[[str], bool] = lambda place: True
    ) -> None:
        """`address` is their split's."""
        scope, stem = (opened.parent, opened.node_path), f"{address}["
        execution, named = self.splits.execution(try_number, opened.node_path), self.reruns.named
        members: list[Json] = []
        places = opened.places or [new_place(opened.stem, 0, index) for index in opened.indexes]
        for place, index, value in zip(places, opened.indexes, opened.values, strict=True):
            if named and f"{stem}{index}]" in named:
                named[f"{stem}{index}]"] = place, execution
            if is_wanted(place):
                form, pickles = encode_exactly(value)
                where = *scope, place, try_number, index, stem
                row = *where, opened.are_batches, fingerprint(value), form, bytes(pickles), first_seen(place)
                self.database.execute(_ADD_ITEM, (*row, execution.number))
            members += value if opened.are_batches else [value]
        names = {name for member in members if type(member) is dict for name in member}
        self.database.executemany("REPLACE INTO columns VALUES (?, ?, ?, ?)", ((*scope, try_number, n) for n in names))

    def add_try(
        self,
        store: Queries,
        record: TryRecord,
        try_number: int,
        selection: Selection,
        wait_fingerprints: dict[str, str],
    ) -> None:
        """This blocks. For a try of format 1, add its items first, and give its waits' fingerprints by address."""
        self.has_died = record.status in ("running", "interrupted")
        self.add_entries(store, record, try_number, selection, wait_fingerprints)
        if self.has_died:
            self.crashed_tries.add(try_number)
        else:
            self.database.execute("DELETE FROM starts")
        self.add_files(try_number, store.item_files(record.key))

    def add_entries(
        self,
        store: Queries,
        record: TryRecord,
        try_number: int,
        selection: Selection,
        wait_fingerprints: dict[str, str],
    ) -> None:
        is_handled, position = _fates(store, record), AT_REST
        self._partly_read.discard(try_number)
        for number, entry in self._entries(store, record.key, try_number, selection):
            position = position if entry.position == AT_ONCE else entry.position
            if entry.event == Event.OPENED:
                fields = decode_exactly(entry.output, entry.pickles, self.pickler)
                is_wanted = selection.wanted_items(self.splits.execution(try_number, fields["node_path"]).steps)
                self.add_items(try_number, entry.address, OpenedItems(**fields), is_wanted)
            elif not selection.wants(entry):
                if entry.event in _SUCCESSES and selection.hides(entry, entry.origin or number):
                    self._partly_read.add(try_number)
            elif entry.event == Event.STOPPED:
                self.has_died = False
            elif entry.event == Event.LISTED:
                self.database.execute("REPLACE INTO listings VALUES (?, ?)", (entry.place, try_number))
            elif entry.kind == Kind.UNDO:
                if entry.event in _SUCCESSES:
                    self._add_undo(entry, try_number, number)
            elif entry.kind and not entry.is_cleanup and not (selection.is_again and entry.event == Event.STARTED):
                if self.is_format_1(try_number):
                    entry.place = self._place_in(try_number, entry.address)
                    entry.fingerprint = wait_fingerprints.get(entry.address, entry.fingerprint)
                entry.is_final |= record.status == "succeeded"
                self._add_entry(entry, try_number, entry.origin or number, position, is_handled.get(entry.address))
        if self.database.execute("SELECT 1 FROM items WHERE try = ?", (try_number,)).fetchone():
            self._note_done_items(store, record.key, try_number)

    def _note_done_items(self, store: Queries, try_key: int, try_number: int) -> None:
        sql = "UPDATE items SET is_done = 1 WHERE try = ? AND stem = ? AND position >= ? AND position < ?"
        for _, _, _, groups in store.item_groups(try_key, 0, None, "done", None):
            spans = ((stem, span) for stem, indexes, _ in groups for span in spans_of(as_ranges(sorted(indexes))))
            self.database.executemany(sql, ((try_number, stem, span.start, span.stop) for stem, span in spans))

    def _entries(
        self, store: Queries, try_key: int, try_number: int, selection: Selection
    ) -> Iterator[tuple[int, Entry]]:
        """Give each behind its number."""

        def skips(is_covered: bool) -> bool:
            """A `rerun` may name an item by the address that it had in any try, so then all must be looked at."""
            if is_skipped := is_covered and not self.reruns.named:
                self.tries_taken_over.add(try_number)
            return is_skipped

        number = id_range(try_key)[0]
        for page in store.stored_pages(try_key, is_needless=lambda row_id: skips(selection.skips_row(row_id))):
            for row_id, entries in page:
                # In format 1, ids count the rows and not their entries.
                number = max(number + len(entries), row_id)
                if entries[0].event != Event.TAKEN:
                    yield from numbered(entries, number)
                elif not skips(selection.skips_reference(entries[0])):
                    yield from ((number, entry) for entry in store.referred_to(entries[0]))

    def add_files(self, try_number: int, files: Iterable[ItemFile]) -> None:
        for file in files:
            self.files[file.path][try_number] = file

    def _add_undo(self, entry: Entry, try_number: int, origin: int) -> None:
        step = entry.request_place.rpartition("/")[0], entry.fingerprint
        self.database.execute("REPLACE INTO undone VALUES (?, ?, ?, ?)", (*step, try_number, origin))
        for table in ("records", "deeds"):
            self.database.execute(f"DELETE FROM {table} WHERE place = ? AND fingerprint = ?", step)
        self.has_undone = True

    def _add_entry(self, entry: Entry, try_number: int, origin: int, position: int, is_handled: bool | None) -> None:
        execute, place, event = self.database.execute, entry.request_place, entry.event
        key = place, entry.fingerprint
        if event == Event.STARTED:
            execute("REPLACE INTO starts VALUES (?, ?, ?, ?)", (*key, try_number, entry.value()))
            return
        if event == Event.REPLACED:
            return
        if event == Event.BEGUN:
            reads, self._has_deeds = (bytes(entry.output), bytes(entry.pickles)), True
            execute("REPLACE INTO deeds VALUES (?, ?, ?, ?, ?)", (*key, try_number, *reads))
        elif entry.is_final and self._has_deeds:
            execute("DELETE FROM deeds WHERE place = ? AND fingerprint = ?", key)
        if self.has_died:
            execute("DELETE FROM starts WHERE place = ? AND fingerprint = ?", key)
        if is_page_step(entry.node) and not entry.origin:  # The listing is under way again.
            execute("DELETE FROM listings WHERE place = ?", (place.rpartition(".")[0],))
        if entry.kind == Kind.READ:
            if event != Event.DONE or not self._note_chunk(place, entry, try_number):
                return
            key = place, chunk_fingerprint(decode(entry.input))
        elif entry.kind == Kind.WRITE or (event == Event.LATE and is_handled):  # A timeout that was handled stands.
            return
        if self.began_in_format_1 and len(key[1]) > FORMAT_1_LENGTH and entry.kind == Kind.STEP:
            execute(
                "DELETE FROM records WHERE place = ? AND fingerprint = ? AND try <= 0",
                (place, key[1][:FORMAT_1_LENGTH]),
            )
        event = Event.DONE if event == Event.LATE else event
        is_success = event == Event.DONE and entry.kind != Kind.TIMEOUT
        is_usable = is_success or (event in (Event.DONE, Event.FAILED) and is_handled is not False)
        success = (origin, try_number) if is_success else (None, None)
        row = *key, try_number, origin, position, entry.node, entry.kind, event, is_usable, *success, encode(entry)
        execute(_ADD_RECORD, row)

    def _note_chunk(self, place: str, entry: Entry, try_number: int) -> bool:
        """Return whether it is a file's. Any other source is read afresh."""
        asked = decode(entry.input)
        if type(asked) is not dict:
            return False
        sql = "REPLACE INTO contents VALUES (?, ?, ?, ?, ?)"
        if entry.is_format_1 and "file" in asked and (sha256 := entry.value().get("sha256")):
            # Its items are of no use, but it shows which files were scratch.
            self.database.execute(sql, (os.path.normpath(asked["file"]), sha256, try_number, place, entry.node))
        if asked.get("source") != "file":
            return False
        if asked["cursor"] is None and (file := ItemFile.of_chunk(bytes(entry.output))):
            self.database.execute("DELETE FROM records WHERE place = ? AND kind = ?", (place, Kind.READ))
            self.database.execute(sql, (file.path, file.sha256, try_number, place, entry.node))
        return True

    def _place_in(self, try_number: int, address: str) -> str:
        sql = "SELECT place FROM items WHERE try = ? AND stem = ? AND position = ?"
        for item in reversed(items_around(f"{address}/")):
            stem, _, index = item[:-1].rpartition("[")
            if found := self.database.execute(sql, (try_number, f"{stem}[", int(index))).fetchone():
                return str(found[0] + address[len(item) :])
        return address

    def tries_still_needed(self) -> set[int]:
        columns = (
            ("try", "records"),
            ("success_try", "records"),
            ("try", "items"),
            ("try", "starts"),
            ("try", "listings"),
            ("try", "undone"),
            ("try", "deeds"),
        )
        sql = " UNION ".join(f"SELECT DISTINCT {column} FROM {table}" for column, table in columns)
        found = self.database.execute(f"{sql} UNION {_FIRST_TRIES_OF_MOVED_CALLS}")
        return self.reruns.needed_tries | self._partly_read | {number for (number,) in found}

    # Asking it

    def find(self, place: str, asked: str) -> Record | None:
        sql = (
            "SELECT rowid, place, fingerprint, try, origin, position, event, is_usable, success, success_try, "
            "first_try FROM records WHERE place = ? AND fingerprint = ?"
        )
        row = self.database.execute(sql, (place, asked)).fetchone()
        if row is None and self.began_in_format_1 and len(asked) > FORMAT_1_LENGTH:
            row = self.database.execute(f"{sql} AND try <= 0", (place, asked[:-FORMAT_1_LENGTH])).fetchone()
        return row and Record._make(row)

    def latest_undo(self, places: Iterable[str], asked: str) -> int:
        """Return the origin of the entry that last undid a step, or 0."""
        sql = "SELECT origin FROM undone WHERE place = ? AND fingerprint = ?"
        return max((origin for place in places for (origin,) in self.database.execute(sql, (place, asked))), default=0)

    def entry_of(self, record: Record) -> Entry:
        [(body,)] = self.database.execute("SELECT body FROM records WHERE rowid = ?", (record.row,))
        entry = _decode_entry(body)
        entry.origin, entry.event = record.origin, record.event
        return entry

    def is_of_ended_listing(self, page: Record) -> bool:
        """A page from before the try in which its listing last ended belongs to another listing."""
        sql = "SELECT 1 FROM listings WHERE place = ? AND try <= ?"
        return self.database.execute(sql, (page.place.rpartition(".")[0], page.try_number)).fetchone() is not None

    def value_of(self, form: bytes, pickles: bytes) -> Json:
        return decode_exactly(form, Raw(pickles), self.pickler)


def chunk_fingerprint(asked: Json) -> str:
    return fingerprint([asked["settings"], asked["cursor"]])


def _is_edited(earlier_form: bytes, form: bytes) -> bool:
    """A row that has only gained or lost columns is as it was."""
    earlier, item = decode(earlier_form), decode(form)
    if type(earlier) is not dict or type(item) is not dict:
        return True
    return any(earlier[name] != item[name] for name in earlier.keys() & item.keys())


def _fates(store: Queries, record: TryRecord) -> dict[str, bool]:
    """For each address that failed: whether its own error port handled that, or one that it reached."""
    failures: list[FailureRecord] = []
    while page := store.failures(record.key, failures[-1].number if failures else 0):
        failures += [msgspec.structs.replace(failure, message="", item=None) for failure in page]
    is_handled: dict[str, bool] = {}
    for failure in reversed(failures):  # A join fails after the branches that it answers for.
        is_handled[failure.address or ""] = (
            is_handled.get(failure.taken_by, False) if failure.taken_by else failure.is_handled
        )
    return is_handled
