"""Questions about the runs in a store. None of them replays a run."""

import dataclasses
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import zstandard
from msgspec import Raw

from fanfold.base.exact import Encoded
from fanfold.base.ranges import Ranges, from_ranges
from fanfold.base.values import printable
from fanfold.errors import NotFound, did_you_mean
from fanfold.machine.failures import FailureRecord
from fanfold.plan.workflow import Definition
from fanfold.store.database import Database
from fanfold.store.format1 import Format1Reader
from fanfold.store.journal import as_reused, decode_entries, text_of
from fanfold.store.large_values import bring_back
from fanfold.store.records import (
    Entry,
    Event,
    FinishingCall,
    ItemFile,
    ItemGroup,
    Message,
    Progress,
    Reference,
    RunSettings,
    Status,
)
from fanfold.store.relocation import relocated
from fanfold.store.schema import id_range, try_of

LAST = "last"
OUTSIDE_ITEMS = -1
"""Stands for the outermost item's index where there is none."""

Row = tuple[int, list[Entry]]
"""The id of a row of the journal, and its entries."""

_FIRST_ROWS = 4
_ROWS_AT_ONCE = 64
_BYTES_AT_ONCE = 4 * 1024 * 1024
_REFERENCE = f'[["{Event.TAKEN}",'.encode()
_decode_groups = msgspec.json.Decoder(list[tuple[str, Ranges, list[str | None]]]).decode
_RUN = "SELECT number, id, workflow, status, try_key, created, updated, wake_at FROM runs"


@dataclass(slots=True)
class RunRecord:
    number: int
    id: str
    workflow: str
    status: Status
    try_key: int
    created: float
    updated: float
    wake_at: float | None
    """If it was parked when it was last left: when its next timer is due."""


@dataclass(slots=True)
class TryRecord:
    key: int
    definition: str
    settings: RunSettings
    started: float
    status: Status
    error: FailureRecord | None
    is_superseded: bool
    """Later tries hold all that a retry could take over from it."""


@dataclass(frozen=True, slots=True)
class JournalFilter:
    """Passes over the journal rows that cannot hold what is wanted. Those that it keeps hold other entries too."""

    topic: str | None = None
    """Part of the JSON of an entry's event, kind and node. The database looks for it, which is quick."""
    mention: str = ""
    """Part of the JSON of the rest of an entry. To look for it, each row has to be fetched and unpacked."""
    index: int | None = None
    """Of an outermost item."""
    has_failures: bool = False
    last_row: int | None = None


_EVERYTHING = JournalFilter()


def outermost_index(address: str) -> int:
    return int(found[1]) if (found := re.search(r"\[(\d{1,18})\]", address)) else OUTSIDE_ITEMS


def _listed(runs: Sequence[int]) -> str:
    return ",".join(str(int(run)) for run in runs)


class Queries:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.folder = str(database.location.parent) if isinstance(database.location, Path) else ""

    def get(self, run_id: str) -> RunRecord | None:
        found = self._runs("WHERE id = ?", run_id)
        return found[0] if found else None

    def find(self, name: str) -> RunRecord:
        """Look a run up by its id, a unique prefix of that, or `last`."""
        name = printable(name)
        if name == LAST:
            found = self.runs(1)
        else:
            found = self._runs("WHERE id = ?", name) or self._runs(
                "WHERE id > ? AND id < ? AND ? != '' ORDER BY id LIMIT 6", name, name + "\U0010ffff", name
            )
        if len(found) > 1:
            raise NotFound(
                f"'{name}' begins several run ids ({', '.join(run.id for run in found[:5])}); give more of it"
            )
        if not found and (nearest := did_you_mean(name, (run.id for run in self.runs(200)))):
            raise NotFound(f"there is no run '{name}'; {nearest}")
        return found[0] if found else self.named(name)

    def named(self, run_id: str) -> RunRecord:
        if (found := self.get(printable(run_id))) is None:
            place = f"in {self.database.location}" if self.database.location else "(with store `none`, nothing is kept)"
            raise NotFound(f"there is no run '{printable(run_id)}' {place}; `fanfold runs` lists them")
        return found

    def runs(
        self,
        most: int | None = None,
        workflow: str | None = None,
        status: Status | None = None,
        below: int | None = None,
        id_part: str | None = None,
        since: float | None = None,
        before: float | None = None,
    ) -> list[RunRecord]:
        """The newest first. `since` and `before` bound the time at which a run was started."""
        # An interrupted run may still be stored as running, so those are told apart after reading.
        may_differ = status in ("running", "interrupted")
        conditions: dict[str, object] = {
            "workflow = ?": workflow,
            "number < ?": below,
            "instr(lower(id), lower(?)) > 0": id_part,
            "created >= ?": since,
            "created < ?": before,
            "status IN (?, 'running')" if may_differ else "status = ?": status,
        }
        given = {sql: value for sql, value in conditions.items() if value is not None}
        limit = "" if most is None or may_differ else f"LIMIT {min(int(most), 2**62)}"
        where = f"WHERE {' AND '.join(given)}" if given else ""
        found = self._runs(f"{where} ORDER BY number DESC {limit}", *given.values())
        return [run for run in found if status in (None, run.status)][:most]

    def workflow_names(self) -> list[str]:
        """Of the workflows that have runs."""
        return [name for (name,) in self.database.query("SELECT DISTINCT workflow FROM runs")]

    def parked_runs(self, until: float, most: int) -> list[RunRecord]:
        """Those that are due by then, the earliest first."""
        return self._runs(f"WHERE status = 'waiting' AND wake_at <= ? ORDER BY wake_at LIMIT {int(most)}", until)

    def _runs(self, clause: str, *parameters: object) -> list[RunRecord]:
        runs = {row[0]: RunRecord(*row) for row in self.database.query(f"{_RUN} {clause}", *parameters)}
        if unlocked := self.database.unlocked([run.number for run in runs.values() if run.status == "running"]):
            # Read again: an owner may have finished its run and let go since the first look.
            for number, status, updated in self.database.query(
                f"SELECT number, status, updated FROM runs WHERE number IN ({_listed(unlocked)})"
            ):
                runs[number].status, runs[number].updated = "interrupted" if status == "running" else status, updated
        return list(runs.values())

    def tries(self, run: int) -> list[TryRecord]:
        """The oldest first."""
        rows = self.database.query(
            "SELECT key, definition, setup, started, status, error, is_superseded FROM tries "
            "WHERE run = ? ORDER BY key",
            run,
        )
        return [
            TryRecord(
                key,
                definition,
                msgspec.json.decode(settings, type=RunSettings),
                started,
                status,
                msgspec.json.decode(error, type=FailureRecord | None),
                bool(is_superseded),
            )
            for key, definition, settings, started, status, error, is_superseded in rows
        ]

    def latest_try(self, run: RunRecord) -> tuple[TryRecord, Definition]:
        latest = self.tries(run.number)[-1]
        definition, latest.settings = self.started_with(latest)
        return latest, definition

    def started_with(self, record: TryRecord) -> tuple[Definition, RunSettings]:
        """A try's workflow and settings, pointing to where the project is now."""
        [(body,)] = self.database.query("SELECT body FROM definitions WHERE key = ?", record.definition)
        return relocated(msgspec.json.decode(body, type=Definition), record.settings, self.folder)

    def input(self, try_key: int) -> Encoded:
        [stored] = self.database.query("SELECT input, input_pickles FROM tries WHERE key = ?", try_key)
        form, pickles = (bring_back(self.database, try_key, part.encode()) for part in stored)
        return form, Raw(pickles)

    def encoded_output(self, try_key: int, most_bytes: int | None = None, of_pickles: bool = False) -> bytes:
        """The JSON form of a try's result, or at least the first `most_bytes` of it, or else its pickles."""
        parts = self._select(
            "part, is_packed FROM outputs", try_key, 0, {"is_pickles = ?": int(of_pickles)}, 1 if most_bytes else 2**31
        )
        stored = b"".join(zstandard.decompress(part) if is_packed else part for part, is_packed in parts)
        return bring_back(self.database, try_key, stored, most_bytes) or b"null"

    def item_files(self, try_key: int) -> list[ItemFile]:
        columns = "path, sha256, is_read_through, written_sha256, left_sha256, was_edited"
        rows = self.database.query(f"SELECT {columns} FROM item_files WHERE try_key = ?", try_key)
        return [
            ItemFile(path, sha256, bool(is_read_through), written, left, bool(was_edited))
            for path, sha256, is_read_through, written, left, was_edited in rows
        ]

    def progress(self, try_key: int) -> Progress:
        rows = self.database.query("SELECT body FROM progress WHERE try_key = ?", try_key)
        return msgspec.json.decode(rows[0][0], type=Progress) if rows else Progress()

    def finishing_calls(self, run: int) -> set[FinishingCall]:
        rows = self.database.query(
            "SELECT holder, try_key, node, address, place, fingerprint, pid FROM finishing "
            "WHERE run = ? AND expires > ?",
            *(run, time.time()),
        )
        gone = self.database.unlocked(list({holder for holder, *_ in rows}))
        return {FinishingCall(*call) for holder, *call in rows if holder not in gone}

    def stored_pages(
        self,
        try_key: int,
        start: int = 0,
        wanted: JournalFilter = _EVERYTHING,
        is_needless: Callable[[int], bool] | None = None,
    ) -> Iterator[list[Row]]:
        """The journal's rows from the id `start` on, a few at a time. A reference is given as it is."""
        conditions = {
            "id <= ?": wanted.last_row,
            "lowest <= ?": wanted.index,
            "highest >= ?": wanted.index,
            "has_failures = ?": wanted.has_failures or None,
            "instr(entries, ?) > 0": wanted.topic and printable(wanted.topic),
        }
        most, read_old, mention = _FIRST_ROWS, Format1Reader().read, printable(wanted.mention).encode()
        while rows := self._select("id, format, entries, packed FROM journal", try_key, start, conditions, most):
            page, page_bytes = [], 0
            for row_id, version, *stored in rows:
                if is_needless is not None and is_needless(row_id):
                    continue
                text = text_of(self.database, try_key, *stored)
                if mention in text or text.startswith(_REFERENCE):
                    page.append((row_id, read_old(text) if version == 1 else decode_entries(text)))
                    page_bytes += len(text)
                if page_bytes > _BYTES_AT_ONCE:
                    yield page
                    page, page_bytes = [], 0
            if page:
                yield page
            if len(rows) < most:
                return
            # In format 1, one row may hold a result of 64 MB.
            largest = max(len(packed or text) for *_, text, packed in rows)
            start, most = rows[-1][0] + 1, min(2 * most, _ROWS_AT_ONCE, _BYTES_AT_ONCE // largest + 1)

    def stored_rows(self, try_key: int, start: int = 0, wanted: JournalFilter = _EVERYTHING) -> Iterator[Row]:
        return chain.from_iterable(self.stored_pages(try_key, start, wanted))

    def journal_rows(self, try_key: int, start: int = 0, wanted: JournalFilter = _EVERYTHING) -> Iterator[Row]:
        """The journal as it would be if the try had copied all that it reused."""
        for row_id, entries in self.stored_rows(try_key, start, wanted):
            yield row_id, self.referred_to(entries[0], wanted) if entries[0].event == Event.TAKEN else entries

    def referred_to(self, taken: Entry, wanted: JournalFilter = _EVERYTHING) -> list[Entry]:
        reference = Reference.of(taken)
        wanted = dataclasses.replace(wanted, last_row=reference.last_row)
        if reference.moved_from:  # Those rows know the items by other addresses.
            recorded = {index: recorded for recorded, index in reference.moves().items()}
            if wanted.index is not None and wanted.index not in recorded:
                return []
            index = None if wanted.index is None else recorded[wanted.index]
            wanted = dataclasses.replace(wanted, mention="", index=index)
        return list(as_reused(taken, self.stored_rows(try_of(reference.first_row), reference.first_row, wanted)))

    def all_entries(self, try_key: int, address: str | None = None) -> Iterator[Entry]:
        wanted = _EVERYTHING
        if address:
            wanted = JournalFilter(mention=json.dumps(address, ensure_ascii=False), index=outermost_index(address))
        for _, entries in self.journal_rows(try_key, 0, wanted):
            yield from (entry for entry in entries if entry.address == address) if address else entries

    def item_groups(
        self, try_key: int, start: int, node: str | None, status: str | None, under: str | None, mention: str = ""
    ) -> Iterator[tuple[int, str, str, list[ItemGroup]]]:
        """The rows that list ended items, from the id `start` on: each one's id, node, status and groups.

        Rows are passed over unless their JSON, in lower case, holds `mention`.
        """
        conditions = {"node = ?": node, "status = ?": status, "instr(rolls, ?) > 0": under and f'"{under}/'}
        conditions["instr(lower(rolls), ?) > 0"] = mention or None
        while rows := self._select("id, node, status, rolls FROM items", try_key, start, conditions, 1):
            [(start, row_node, row_status, groups)] = rows
            whole = [(stem, from_ranges(ranges), names) for stem, ranges, names in _decode_groups(groups)]
            yield start, row_node, row_status, whole
            start += 1

    def failures(
        self,
        try_key: int,
        after: int = 0,
        most: int = 2000,
        cause: str | None = None,
        node: str | None = None,
        under: str | None = None,
    ) -> list[FailureRecord]:
        """Those numbered above `after`, in the order in which they happened."""
        conditions = {"node = ?": node, "instr(address || '/', ?) = 1": under and f"{under}/"}
        conditions["instr(cause, ?) = 1"] = cause  # See `runner/causes.py` for why this is a prefix.
        rows = self._select("body FROM failures", try_key, id_range(try_key)[0] + after + 1, conditions, most)
        return [msgspec.json.decode(body, type=FailureRecord) for (body,) in rows]

    def _select(self, source: str, try_key: int, start: int, conditions: Mapping[str, object], most: int) -> list[Any]:
        """A try's rows from the id `start` on. A condition whose value is None is left out."""
        first, end = id_range(try_key)
        given = {sql: int(value) if value is True else value for sql, value in conditions.items() if value is not None}
        where = " AND ".join(["id >= ? AND id < ?", *given])
        return self.database.query(
            f"SELECT {source} WHERE {where} ORDER BY id LIMIT {int(most)}", max(first, start), end, *given.values()
        )

    def count_failures(self, try_key: int) -> int:
        sql = "SELECT count(*) FROM failures WHERE id > ? AND id < ?"
        return int(self.database.query(sql, *id_range(try_key))[0][0])

    def failure_at(self, try_key: int, address: str) -> FailureRecord | None:
        rows = self._select("body FROM failures", try_key, 0, {"address = ?": printable(address)}, 1)
        return msgspec.json.decode(rows[0][0], type=FailureRecord) if rows else None

    def messages(self, runs: Sequence[int], after: int = 0) -> dict[int, list[Message]]:
        """The unused messages of each of the given runs that has any, oldest first."""
        rows = self.database.query(
            "SELECT run, number, address, sent, data, failure FROM inbox WHERE is_used = 0 AND number > ? "
            f"AND run IN ({_listed(runs)}) ORDER BY number",
            after,
        )
        found: dict[int, list[Message]] = {}
        for run, number, address, sent, data, failure in rows:
            found.setdefault(run, []).append(Message(number, address, sent, Raw(data.encode()), failure))
        return found
