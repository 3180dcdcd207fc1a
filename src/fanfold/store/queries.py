"""Questions about the runs in a store. None of them replays a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import msgspec
from msgspec import Raw

from fanfold.errors import NotFound, did_you_mean
from fanfold.records import Definition, Entry, FailureRecord, ItemFile, Message, Progress, RunError, Setup, Status
from fanfold.store.relocation import relocated
from fanfold.store.schema import id_range
from fanfold.store.sqlite import SQLite
from fanfold.values import Json, decode, encode, printable

LAST = "last"

_ROWS_AT_ONCE = 24
_decode_entries = msgspec.json.Decoder(list[Entry]).decode
_RUN = "SELECT number, id, workflow, status, try_key, created, updated FROM runs"


@dataclass(slots=True)
class RunRecord:
    number: int
    id: str
    workflow: str
    status: Status
    try_key: int
    created: float
    updated: float


@dataclass(slots=True)
class TryRecord:
    key: int
    definition: str
    setup: Setup
    started: float
    status: Status
    error: RunError | None


class Queries:
    def __init__(self, database: SQLite) -> None:
        self.database = database
        self.folder = str(database.path.parent) if database.path else ""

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
        if not found:
            nearest = did_you_mean(name, (run.id for run in self.runs(200)))
            place = f"in {self.database.path}" if self.database.path else "(with store `none`, nothing is kept)"
            raise NotFound(f"there is no run '{name}' {place}; {nearest or '`fanfold runs` lists them'}")
        return found[0]

    def runs(
        self, most: int | None = None, workflow: str | None = None, status: Status | None = None
    ) -> list[RunRecord]:
        """The newest first."""
        # An interrupted run may still be stored as running, so those are told apart after reading.
        may_differ = status in ("running", "interrupted")
        conditions: dict[str, object] = {
            "workflow = ?": workflow,
            "status IN (?, 'running')" if may_differ else "status = ?": status,
        }
        given = {sql: value for sql, value in conditions.items() if value is not None}
        limit = "" if most is None or may_differ else f"LIMIT {int(most)}"
        where = f"WHERE {' AND '.join(given)}" if given else ""
        found = self._runs(f"{where} ORDER BY number DESC {limit}", *given.values())
        return [run for run in found if status in (None, run.status)][:most]

    def _runs(self, clause: str, *parameters: object) -> list[RunRecord]:
        runs = [RunRecord(*row) for row in self.database.query(f"{_RUN} {clause}", *parameters)]
        for run in runs:
            if run.status == "running" and not self.database.locks.is_held(run.number):
                # Read again: its owner may have finished it and let go since the first look.
                for status, updated in self.database.query(
                    "SELECT status, updated FROM runs WHERE number = ?", run.number
                ):
                    run.status, run.updated = "interrupted" if status == "running" else status, updated
        return runs

    def tries(self, run: int) -> list[TryRecord]:
        """The oldest first."""
        rows = self.database.query(
            "SELECT key, definition, setup, started, status, error FROM tries WHERE run = ? ORDER BY key", run
        )
        return [
            TryRecord(
                key,
                definition,
                msgspec.json.decode(setup, type=Setup),
                started,
                status,
                msgspec.json.decode(error, type=RunError | None),
            )
            for key, definition, setup, started, status, error in rows
        ]

    def latest_try(self, run: RunRecord) -> tuple[TryRecord, Definition]:
        latest = self.tries(run.number)[-1]
        [(body,)] = self.database.query("SELECT body FROM definitions WHERE key = ?", latest.definition)
        definition, latest.setup = relocated(msgspec.json.decode(body, type=Definition), latest.setup, self.folder)
        return latest, definition

    def input(self, try_key: int) -> Json:
        return decode(self.database.query("SELECT input FROM tries WHERE key = ?", try_key)[0][0])

    def output(self, try_key: int) -> Json:
        parts = self.database.query("SELECT part FROM outputs WHERE id > ? AND id < ? ORDER BY id", *id_range(try_key))
        return decode(b"".join(part for (part,) in parts) or b"null")

    def item_files(self, try_key: int) -> list[ItemFile]:
        rows = self.database.query("SELECT path, sha256, is_read_through FROM item_files WHERE try_key = ?", try_key)
        return [ItemFile(path, sha256, bool(is_read_through)) for path, sha256, is_read_through in rows]

    def progress(self, try_key: int) -> Progress:
        rows = self.database.query("SELECT body FROM progress WHERE try_key = ?", try_key)
        return msgspec.json.decode(rows[0][0], type=Progress) if rows else Progress()

    def entries(self, try_key: int, after: int = 0, address: str | None = None) -> tuple[list[Entry], int | None]:
        """Return some entries in order, and what to pass as `after` for the next, if there may be more."""
        first, end = id_range(try_key)
        sql, mention = "SELECT id, entries FROM journal WHERE id > ? AND id < ?", []
        if address is not None:
            sql, mention = f"{sql} AND instr(entries, ?) > 0", [encode(printable(address)).decode()]
        rows = self.database.query(f"{sql} ORDER BY id LIMIT {_ROWS_AT_ONCE}", max(first, after), end, *mention)
        entries = list(chain.from_iterable(_decode_entries(page) for _, page in rows))
        if address is not None:
            entries = [entry for entry in entries if entry.address == address]
        return entries, rows[-1][0] if len(rows) == _ROWS_AT_ONCE else None

    def all_entries(self, try_key: int, address: str | None = None) -> Iterator[Entry]:
        after: int | None = 0
        while after is not None:
            entries, after = self.entries(try_key, after, address)
            yield from entries

    def failures(self, try_key: int, after: int = 0, most: int = 2000, cause: str | None = None) -> list[FailureRecord]:
        """Those numbered above `after`, in the order in which they happened."""
        first, end = id_range(try_key)
        rows = self.database.query(
            "SELECT body FROM failures WHERE id > ? AND id < ? "
            f"{'' if cause is None else 'AND cause = ?'} ORDER BY id LIMIT {int(most)}",
            *(first + after, end, *(() if cause is None else (cause,))),
        )
        return [msgspec.json.decode(body, type=FailureRecord) for (body,) in rows]

    def failure_at(self, try_key: int, address: str) -> FailureRecord | None:
        rows = self.database.query(
            "SELECT body FROM failures WHERE id > ? AND id < ? AND address = ? LIMIT 1",
            *(*id_range(try_key), printable(address)),
        )
        return msgspec.json.decode(rows[0][0], type=FailureRecord) if rows else None

    def messages(self, runs: Sequence[int], after: int = 0) -> dict[int, list[Message]]:
        """The unused messages of each of the given runs that has any, oldest first."""
        rows = self.database.query(
            "SELECT run, number, address, sent, data, failure FROM inbox WHERE is_used = 0 AND number > ? "
            f"AND run IN ({','.join(str(int(run)) for run in runs)}) ORDER BY number",
            after,
        )
        found: dict[int, list[Message]] = {}
        for run, number, address, sent, data, failure in rows:
            found.setdefault(run, []).append(Message(number, address, sent, Raw(data.encode()), failure))
        return found
