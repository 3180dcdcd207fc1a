"""Changes to the store. Whoever drives a run holds a claim on it, and every commit checks that."""

import contextlib
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import astuple

from fanfold.base import limits
from fanfold.base.exact import Encoded, has_pickles
from fanfold.base.ranges import as_ranges, spans_of
from fanfold.base.values import decode, encode, same
from fanfold.errors import Conflict, NotFound, RunBusy, StoreError
from fanfold.machine.failures import FailureRecord
from fanfold.store import cache
from fanfold.store.cache import CachedResult
from fanfold.store.connection import NoSuchRow
from fanfold.store.database import Database
from fanfold.store.journal import LARGEST_PAGE, pages
from fanfold.store.large_values import compress, move_members_out, move_out
from fanfold.store.location import Location
from fanfold.store.queries import OUTSIDE_ITEMS, Queries, RunRecord, outermost_index
from fanfold.store.records import (
    FINAL,
    Ending,
    Entry,
    FinishingCall,
    ItemFile,
    ItemGroup,
    Message,
    Progress,
    Reference,
    RunSettings,
    Status,
)
from fanfold.store.schema import MIGRATIONS, id_range

_Take = Callable[[int, bool], None]

_IS_OWNER = "SELECT 1 FROM runs WHERE number = ? AND epoch = ?"
_LARGE_DEFINITION = 32 * 1024
"""Past this size, asking whether the store has a definition is cheaper than sending it."""
_OUTAGE_SECONDS = 120
_FORMAT = len(MIGRATIONS)
FINISHING_SECONDS = 30


@dataclass(slots=True)
class Claim:
    """The right to drive a run."""

    run: int
    epoch: int
    try_key: int
    found: Status = "running"
    """The status that was stored. For a run that existed, `running` means that its process died."""
    is_new_run: bool = False
    is_held: bool = True
    found_error: FailureRecord | None = None
    """Why the run had failed, or had stopped itself."""
    found_wake_at: float | None = None

    @property
    def as_found(self) -> Ending:
        return Ending(self.found, error=self.found_error, wake_at=self.found_wake_at)


@dataclass(slots=True)
class NewTry:
    workflow: str
    definition: tuple[str, str]
    settings: RunSettings
    input: Encoded


@dataclass(slots=True)
class Batch:
    """What one commit writes about one run."""

    claim: Claim
    time: float
    entries: list[Entry]
    references: list[Entry] = field(default_factory=list)
    failures: list[FailureRecord] = field(default_factory=list)
    used_signals: list[Message] = field(default_factory=list)
    """How each wait that has ended was answered, so that no further signal is taken for it."""
    item_files: list[ItemFile] = field(default_factory=list)
    written_files: list[tuple[str, str]] = field(default_factory=list)
    """The path and digest of each that is about to replace another, which may be one of the try's item files."""
    left_files: list[tuple[str, str]] = field(default_factory=list)
    """The path and digest of each item file that may have changed, as the try leaves it."""
    indexes: tuple[int, int] = (0, OUTSIDE_ITEMS)
    """The lowest and the highest outermost item that its entries are about. By default, an empty range."""
    items: dict[tuple[str, str], list[ItemGroup]] = field(default_factory=dict)
    """By node and status."""
    cached: list[CachedResult] = field(default_factory=list)
    spending: dict[str, float] | None = None
    """What the run has spent of each pool."""
    progress: Progress | None = None
    ending: Ending | None = None
    finishing: list[FinishingCall] = field(default_factory=list)
    """Listed with the ending, under the lock `finishing_lock`."""
    finishing_lock: int = 0
    last_message: int = 0
    """The number of the latest message that the owner has seen."""


def new_lock_number() -> int:
    """Return the number of a lock that is no run's."""
    return random.SystemRandom().randrange(2**30, 2**31)


class Store(Queries):
    def __init__(self, location: Location, outage_seconds: float = _OUTAGE_SECONDS, drives_runs: bool = False) -> None:
        """`outage_seconds` is how long to wait for a database server that has gone away."""
        super().__init__(Database(location, outage_seconds, drives_runs))
        self._holders: dict[int, Claim] = {}
        self._users = 1
        self._counting = threading.Lock()

    def keep_open(self) -> None:
        """Have it stay open until `close` has been called once more."""
        with self._counting:
            self._users += 1

    def close(self) -> None:
        with self._counting:
            self._users -= 1
            is_last = not self._users
        if is_last:
            self.database.close()

    # Claims

    def create(
        self, run_id: str, new: NewTry, now: float, condition: Callable[[], bool] = lambda: True
    ) -> Claim | None:
        """Record a new run and claim it. Return None if the id is taken, or `condition` fails in the transaction."""

        def work(take: _Take) -> Claim | None:
            if not condition():
                return None
            created = self.database.query(
                "INSERT INTO runs (id, workflow, status, epoch, try_key, created, updated) "
                "VALUES (?, ?, 'running', 1, 0, ?, ?) ON CONFLICT (id) DO NOTHING RETURNING number",
                *(run_id, new.workflow, now, now),
            )
            if not created:
                return None
            take(created[0][0], False)
            return self._add_try(Claim(created[0][0], 1, 0, is_new_run=True), new, now)

        return self._claiming(work, run_id)

    def claim(
        self, run: RunRecord, now: float, new: NewTry | None = None, even_if_failed: bool = False
    ) -> Claim | None:
        """Claim a run, to go on with its try or to begin a new one. Return None if the try is over.

        Also if it has been cancelled since `run` was read.
        """

        def work(take: _Take) -> Claim | None:
            is_cancelled_since = (
                run.status in ("interrupted", "waiting") and new is None and self._state(run)[0] == "cancelled"
            )
            return None if is_cancelled_since else self._claim(take, run, now, new, even_if_failed)

        return self._claiming(work, run.id)

    def _claim(
        self, take: _Take, run: RunRecord, now: float, new: NewTry | None, even_if_failed: bool = False
    ) -> Claim | None:
        status, epoch, try_key = self._state(run)
        if new is None and status in FINAL and not (even_if_failed and status == "failed"):
            return None
        if (new is not None or even_if_failed) and try_key != run.try_key:
            raise RunBusy(f"another process has just gone through run {run.id} again; look at it, and then try again")
        take(run.number, status != "running")
        self.database.execute(
            "UPDATE runs SET status = 'running', epoch = ?, updated = ? WHERE number = ?",
            epoch + 1,
            now,
            run.number,
        )
        self.database.execute("DELETE FROM inbox WHERE run = ? AND address = ''", run.number)
        claim = Claim(run.number, epoch + 1, try_key, status)
        if new is None:
            if status == "waiting":
                [(claim.found_wake_at,)] = self.database.query("SELECT wake_at FROM runs WHERE number = ?", run.number)
            if status in ("cancelled", "failed"):
                claim.found_error = self.tries(run.number)[-1].error
                self.database.execute("UPDATE tries SET error = 'null' WHERE key = ?", try_key)
            return claim
        self._drop_signals(run, try_key, new)
        self.database.execute("UPDATE tries SET status = 'interrupted' WHERE key = ? AND status = 'running'", try_key)
        claim.found = "interrupted"
        return self._add_try(claim, new, now)

    def _drop_signals(self, run: RunRecord, try_key: int, new: NewTry) -> None:
        """A new try may ask another question. Only a signal that came early, outside any item, can still be meant."""
        is_input_new = list(map(bytes, self.input(try_key))) != list(map(bytes, new.input))
        sql = "DELETE FROM inbox WHERE run = ? AND (is_used = 1 OR address LIKE ?)"
        self.database.execute(sql, run.number, "%" if is_input_new else "%[%")
        progress = self.progress(try_key)
        asked = {wait.address for wait in progress.waits}
        # An answer that came too late was about work that may since have been undone.
        asked |= {node.node for node in progress.nodes if node.cancelled or node.failed}
        for message in self.messages([run.number]).get(run.number, []):
            if message.address in asked:
                self.database.execute("DELETE FROM inbox WHERE run = ? AND address = ?", run.number, message.address)

    def _state(self, run: RunRecord) -> tuple[Status, int, int]:
        found = self.database.query(
            "SELECT status, epoch, try_key FROM runs WHERE number = ? AND id = ?" + self.database.for_update,
            run.number,
            run.id,
        )
        if not found:
            raise NotFound(f"run {run.id} has just been pruned")
        return found[0]  # type: ignore[no-any-return]

    def _claiming(self, work: Callable[[_Take], Claim | None], run_id: str) -> Claim | None:
        taken: list[int] = []

        def take(run: int, is_being_left: bool) -> None:
            if not self.database.take(run, is_being_left):
                raise RunBusy(
                    f"run {run_id} is being driven by another process or engine; "
                    f"watch it with `fanfold show {run_id}`, or stop it with `fanfold cancel {run_id}`"
                )
            taken.append(run)

        def let_go() -> None:
            while taken:
                self.database.release(taken.pop())

        def attempt() -> Claim | None:
            let_go()
            return work(take)

        try:
            claim = self.database.write(attempt)
        except BaseException:
            let_go()
            raise
        if claim is not None:
            self._holders[claim.run] = claim
        return claim

    def _add_try(self, claim: Claim, new: NewTry, now: float) -> Claim:
        key = new.definition[0]
        is_large = len(new.definition[1]) > _LARGE_DEFINITION
        if not is_large or not self.database.query("SELECT 1 FROM definitions WHERE key = ?", key):
            self.database.insert("definitions", [new.definition], "ON CONFLICT DO NOTHING")
        given = [bytes(move_out(self.database, claim.run, part)).decode() for part in new.input]
        claim.try_key = self.database.query(
            "INSERT INTO tries (run, definition, setup, started, status, error, input, input_pickles) "
            "VALUES (?, ?, ?, ?, 'running', 'null', ?, ?) RETURNING key",
            *(claim.run, key, encode(new.settings).decode(), now, *given),
        )[0][0]
        self.database.execute(
            "UPDATE runs SET try_key = ?, workflow = ? WHERE number = ?",
            claim.try_key,
            new.workflow,
            claim.run,
        )
        return claim

    def change_settings(self, claim: Claim, settings: RunSettings) -> None:
        sql = "UPDATE tries SET setup = ? WHERE key = ?"
        self.database.write(lambda: self.database.execute(sql, encode(settings).decode(), claim.try_key))

    def spending(self, run: int) -> dict[str, float]:
        found = self.database.query("SELECT body FROM spending WHERE run = ?", run)
        return dict(decode(found[0][0])) if found else {}

    def supersede(self, try_keys: list[int]) -> None:
        def work() -> None:
            for key in try_keys:
                self.database.execute("UPDATE tries SET is_superseded = 1 WHERE key = ?", key)

        if try_keys:
            self.database.write(work)

    def release(self, claim: Claim) -> None:
        if self._forget(claim):
            self.database.release(claim.run)

    def _forget(self, claim: Claim) -> bool:
        """Return whether the run's lock is this claim's. A run lost in an outage may have been claimed here again."""
        claim.is_held = False
        if is_holder := self._holders.get(claim.run) is claim:
            del self._holders[claim.run]
        return is_holder

    # Commits

    def commit(self, batches: list[Batch]) -> list[bool | StoreError]:
        """Write batches in one transaction. Say for each whether it ended its run, which is then released."""
        lost: list[Claim] = []
        while True:
            try:
                verdicts = self.database.write(lambda: [self._write(batch, lost) for batch in batches])
                break
            except NoSuchRow:
                claims = (batch.claim for batch in batches)
                lost.extend(claim for claim in claims if not self.database.query(_IS_OWNER, claim.run, claim.epoch))
        return self._forget_ended(batches, verdicts)

    def start_commit(self, batches: list[Batch]) -> int | None:
        """Begin a `commit` without blocking, if that can be done. See `Database.start_write`."""
        if any(batch.ending and batch.ending.status == "waiting" for batch in batches):
            return None  # Such an ending depends on a query.
        return self.database.start_write(lambda: [self._write(batch, []) for batch in batches])

    def finish_commit(self, batches: list[Batch]) -> list[bool | StoreError] | None:
        """Return None if nothing was written, and `commit` has yet to be called."""
        if not self.database.finish_write():
            return None
        return self._forget_ended(batches, [batch.ending is not None for batch in batches])

    def _forget_ended(self, batches: list[Batch], verdicts: list[bool | StoreError]) -> list[bool | StoreError]:
        for batch, verdict in zip(batches, verdicts, strict=True):
            if verdict is True:
                self._forget(batch.claim)
        return verdicts

    def _write(self, batch: Batch, lost: list[Claim]) -> bool | StoreError:
        database, claim, ending = self.database, batch.claim, batch.ending
        if claim in lost:
            return StoreError("another process has taken this run over, so this one has stopped driving it")
        # Not a query, as waiting for its answer would cost each commit a second round trip.
        database.require(_IS_OWNER + database.for_update, claim.run, claim.epoch)
        for (node, status), groups in batch.items.items():
            shortened = [(stem, as_ranges(indexes), names) for stem, indexes, names in groups]
            self._append("items", claim.try_key, 1, node, status, encode(shortened).decode())
        for entry in batch.references:
            spans = spans_of(Reference.of(entry).indexes)
            self._add_to_journal(claim, [entry], (spans[0][0], spans[-1][-1]))
        self._add_to_journal(claim, batch.entries, batch.indexes, bool(batch.failures))
        if batch.failures:
            first = id_range(claim.try_key)[0]
            rows = [
                (first + each.number, each.node, each.address, each.cause, encode(each).decode())
                for each in {failure.number: failure for failure in batch.failures}.values()
            ]
            changes = ", ".join(f"{column} = excluded.{column}" for column in ("node", "address", "cause", "body"))
            database.insert("failures", rows, f"ON CONFLICT (id) DO UPDATE SET {changes}")
        if batch.used_signals:
            answers = [_inbox_row(claim.run, 0, answer, is_used=True) for answer in batch.used_signals]
            changes = "is_used = 1, data = excluded.data, failure = excluded.failure"
            database.insert("inbox", answers, f"ON CONFLICT (run, address) DO UPDATE SET {changes}")
        self._write_files(batch)
        if batch.cached:
            cache.save(database, claim.run, batch.cached)
        if batch.spending:
            spent = claim.run, encode(batch.spending).decode()
            database.insert("spending", [spent], "ON CONFLICT (run) DO UPDATE SET body = excluded.body")
        if batch.progress is not None:
            snapshot = claim.try_key, encode(batch.progress).decode()
            database.insert("progress", [snapshot], "ON CONFLICT (try_key) DO UPDATE SET body = excluded.body")
            database.execute("UPDATE runs SET updated = ? WHERE number = ?", batch.time, claim.run)
        if ending is None or (ending.status == "waiting" and self.messages([claim.run], batch.last_message)):
            # Whoever left a new message saw an owner, and counts on it to act.
            return False
        sql = "UPDATE runs SET status = ?, updated = ?, wake_at = ? WHERE number = ?"
        database.execute(sql, ending.status, batch.time, ending.wake_at, claim.run)
        database.execute(
            "UPDATE tries SET status = ?, error = ? WHERE key = ?",
            ending.status,
            encode(ending.error).decode(),
            claim.try_key,
        )
        self._write_result(claim, ending)
        if batch.finishing:
            database.take(batch.finishing_lock)
            holder = claim.run, batch.finishing_lock, time.time() + FINISHING_SECONDS
            database.insert("finishing", [(*holder, *astuple(call)) for call in batch.finishing])
        database.release_on_commit(claim.run)
        return True

    def _write_files(self, batch: Batch) -> None:
        try_key = batch.claim.try_key
        for file in batch.item_files:
            columns = "sha256", "is_read_through", "written_sha256", "left_sha256", "was_edited"
            changes = ", ".join(f"{column} = excluded.{column}" for column in columns)
            row = try_key, *(int(field) if type(field) is bool else field for field in astuple(file))
            self.database.insert("item_files", [row], f"ON CONFLICT (try_key, path) DO UPDATE SET {changes}")
        for column, files in (("written_sha256", batch.written_files), ("left_sha256", batch.left_files)):
            for path, sha256 in files:
                sql = f"UPDATE item_files SET {column} = ? WHERE try_key = ? AND path = ?"
                self.database.execute(sql, sha256, try_key, path)

    def _write_result(self, claim: Claim, ending: Ending) -> None:
        """A vast one goes in parts, since SQLite copies a value twice on its way in, and takes none over 1 GB."""
        number = id_range(claim.try_key)[0]
        for is_pickles, encoded in enumerate((ending.output, ending.pickles if has_pickles(ending.pickles) else b"")):
            move = move_out if len(encoded) <= limits.OUTPUT_BYTES else move_members_out
            stored = memoryview(move(self.database, claim.run, encoded))
            for start in range(0, len(stored), LARGEST_PAGE):
                number += 1
                part = stored[start : start + LARGEST_PAGE]
                is_packed = len(stored) > LARGEST_PAGE
                self.database.insert(
                    "outputs", [(number, compress(part) if is_packed else part, is_pickles, int(is_packed))]
                )

    def finish_calls(self, claim: Claim, lock: int, calls: list[FinishingCall], entries: list[Entry]) -> None:
        """Take calls off the list, and add the entries of those that succeeded to the try of this former claim.

        The other calls under `lock` stay on it for another `FINISHING_SECONDS`.
        """
        database = self.database

        def work() -> None:
            database.execute("SELECT 1 FROM runs WHERE number = ?" + database.for_update, claim.run)
            database.require("SELECT 1 FROM finishing WHERE holder = ?", lock)
            database.execute("UPDATE finishing SET expires = ? WHERE holder = ?", time.time() + FINISHING_SECONDS, lock)
            for call in calls:
                database.execute("DELETE FROM finishing WHERE holder = ? AND address = ?", lock, call.address)
            for entry in entries:
                index = outermost_index(entry.address)
                self._add_to_journal(claim, [entry], (index, index))

        with contextlib.suppress(NoSuchRow):  # The run has been pruned.
            database.write(work)

    def _add_to_journal(
        self, claim: Claim, entries: list[Entry], indexes: tuple[int, int], has_failures: bool = False
    ) -> None:
        for size, text, packed in pages(self.database, claim.run, entries):
            self._append("journal", claim.try_key, size, *indexes, int(has_failures), text, _FORMAT, packed)

    def _append(self, table: str, try_key: int, step: int, *columns: object) -> None:
        """The row's id is `step` above that of the try's last."""
        first, end = id_range(try_key)
        latest = f"SELECT max(id) FROM {table} WHERE id > ? AND id < ?"
        sql = f"INSERT INTO {table} VALUES (coalesce(({latest}), ?) + ?{', ?' * len(columns)})"
        self.database.execute(sql, first, end, first, step, *columns)

    # Messages

    def post(self, run: RunRecord, message: Message) -> Claim | None:
        """Leave a message for the run's owner. If it has none, and would go on, become that."""

        def work(take: _Take) -> Claim | None:
            status, _, try_key = self._state(run)
            if message.address and try_key != run.try_key:
                raise Conflict(f"run {run.id} has just begun a new try; look at what that asks, and answer again")
            if self._is_repeat(run, message) and status in FINAL:
                return None
            if status in FINAL:
                raise Conflict(f"run {run.id} has already {status}; `fanfold retry {run.id}` goes through it again")
            claim = None
            if status not in ("running", "cancelled") or (status == "cancelled" and message.asks_to_undo):
                claim = self._claim(take, run, message.sent, None)
            elif status == "running" and self.database.unlocked([run.number]):
                with contextlib.suppress(RunBusy):  # Its owner has just come back from an outage.
                    claim = self._claim(take, run, message.sent, None)
            [(latest,)] = self.database.query("SELECT coalesce(max(number), 0) FROM inbox WHERE run = ?", run.number)
            if not message.address:  # It takes the place of an earlier one, so that a cancel can stop an undoing.
                self.database.execute("DELETE FROM inbox WHERE run = ? AND address = ''", run.number)
            row = _inbox_row(run.number, latest + 1, message, is_used=False)
            self.database.insert("inbox", [row], "ON CONFLICT (run, address) DO NOTHING")
            return claim

        return self._claiming(work, run.id)

    def _is_repeat(self, run: RunRecord, message: Message) -> bool:
        earlier = self.database.query(
            "SELECT data, failure FROM inbox WHERE run = ? AND address = ?", run.number, message.address
        )
        for data, failure in earlier if message.address else ():
            if failure != message.failure or not same(decode(data), decode(message.data)):
                raise Conflict(f"{message.address} of run {run.id} has already been answered or has timed out")
        return bool(earlier) and bool(message.address)

    # Pruning

    def remove(self, run: RunRecord) -> bool:
        """Delete a run, unless it is being driven or has changed since it was read."""
        database = self.database

        def work() -> bool:
            is_unchanged = database.query(
                "SELECT 1 FROM runs WHERE id = ? AND updated = ?" + database.for_update, run.id, run.updated
            )
            if not is_unchanged or not database.unlocked([run.number]):
                return False
            for (key,) in database.query("DELETE FROM tries WHERE run = ? RETURNING key", run.number):
                for table in ("journal", "items", "failures", "outputs"):
                    database.execute(f"DELETE FROM {table} WHERE id > ? AND id < ?", *id_range(key))
                database.execute("DELETE FROM item_files WHERE try_key = ?", key)
                database.execute("DELETE FROM progress WHERE try_key = ?", key)
            for table in ("inbox", "finishing", "large_values", "spending"):
                database.execute(f"DELETE FROM {table} WHERE run = ?", run.number)
            database.execute("DELETE FROM runs WHERE number = ?", run.number)
            return True

        return database.write(work)

    def tidy(self) -> None:
        """Drop the workflows that no run uses, and give free pages back to the disk."""
        sql = "DELETE FROM definitions WHERE key NOT IN (SELECT definition FROM tries)"
        self.database.write(lambda: self.database.execute(sql))
        self.database.shrink()


def _inbox_row(run: int, number: int, message: Message, is_used: bool) -> tuple[object, ...]:
    return run, message.address, number, message.sent, int(is_used), bytes(message.data).decode(), message.failure
