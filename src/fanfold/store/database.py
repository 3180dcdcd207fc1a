"""The database as the store sees it: queries, transactions and locks, wherever its connection is."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Sequence
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import Any, TypeVar

from fanfold.errors import StoreError, missing_extra
from fanfold.store.connection import Connection, DatabaseError, NoSuchRow, TransactionLost
from fanfold.store.connection_host import Call, make_calls, open_connection
from fanfold.store.connection_process import PIPE_BYTES, ConnectionProcess
from fanfold.store.location import Location, PostgresUrl

T = TypeVar("T")

_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
_ROWS_A_STATEMENT = 128
_MOST_BYTES_QUEUED = 1024 * 1024


class _WouldWait(Exception):
    pass


class Database:
    """Any thread may use it."""

    def __init__(self, location: Location, outage_seconds: float, drives_runs: bool) -> None:
        self.location = location
        self.for_update = " FOR UPDATE" if isinstance(location, PostgresUrl) else ""
        """What makes a SELECT keep other writers from its rows until the transaction ends."""
        self._in_use = threading.RLock()
        self._queued: list[Call] = []
        """The calls whose results nobody needs. They go with the next call, which saves a round trip for each."""
        self._queued_bytes = 0
        self._is_writing = False
        self._may_wait = True
        self._is_closed = False
        self._held: set[int] = set()
        self._letting_go: list[int] = []
        self._restarts = 0
        self._opening: tuple[Any, ...]
        if isinstance(location, PostgresUrl):
            self._opening = "fanfold.store.postgres", "Postgres", location.secret_text, outage_seconds
        elif sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and fanfold needs 3.35 or later; "
                "use a Python that brings its own, as those of uv and conda do, or a postgresql:// store"
            )
        else:
            self._opening = "fanfold.store.sqlite", "SQLite", location and str(location)
        # Steps can harm neither a private database, which has no file, nor a PostgreSQL session that holds no locks.
        self._connection = self._connect(isinstance(location, Path) or (location is not None and drives_runs))

    # SQL

    def query(self, sql: str, *parameters: object) -> list[Any]:
        rows: list[Any] = self._call("query", sql, parameters)
        return rows

    def execute(self, sql: str, *parameters: object) -> None:
        """Call this inside `write`, for a statement that gives no rows. Its error may come from a later call."""
        self._queued.append(("query", (sql, parameters)))
        self._queued_bytes += sum(map(length_hint, parameters))
        if self._queued_bytes > (_MOST_BYTES_QUEUED if self._may_wait else PIPE_BYTES):
            self._send_queued()

    def require(self, sql: str, *parameters: object) -> None:
        """Call this inside `write`, to have that raise `NoSuchRow` and write nothing unless this query finds a row."""
        self._queued.append(("require", (sql, parameters)))

    def insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str = "") -> None:
        """Call this inside `write`."""
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            values = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self.execute(f"INSERT INTO {table} VALUES {values} {on_conflict}", *chain(*some))

    def write(self, work: Callable[[], T]) -> T:
        """Do `work` in one transaction that is on disk when this returns. It is called again if that was lost."""
        with self._in_use:
            while True:
                self._restart_if_killed()
                try:
                    result = self._queue_transaction(work)
                    self._send_queued()
                except BaseException as error:
                    self._queued.clear()
                    with contextlib.suppress(StoreError, TransactionLost):
                        self._call("rollback")
                    if not isinstance(error, TransactionLost):
                        raise
                else:
                    self._held.difference_update(self._letting_go)
                    return result

    def start_write(self, work: Callable[[], object]) -> int | None:
        """Send a transaction without waiting, if it is small and asks nothing, and the connection is free.

        Return a descriptor, and once that is readable call `finish_write`. With None, nothing has been done.
        """
        process = self._connection
        if not isinstance(process, ConnectionProcess) or not self._in_use.acquire(blocking=False):
            return None
        self._may_wait = is_sent = False
        try:
            with contextlib.suppress(_WouldWait):
                self._queue_transaction(work)
                is_sent = process.is_alive and process.start_calls(self._queued)
        finally:
            self._queued, self._queued_bytes, self._may_wait = [], 0, True
            if not is_sent:
                self._in_use.release()
        return process.replies.fileno() if is_sent else None

    def will_take_long(self) -> None:
        """Call this inside `write`, before work that must not be done on the event loop."""
        if not self._may_wait:
            raise _WouldWait

    def finish_write(self) -> bool:
        """Return whether the transaction happened. If it did not, `write` may do better."""
        assert isinstance(self._connection, ConnectionProcess)
        try:
            self._connection.finish_calls()
            self._held.difference_update(self._letting_go)
        except DatabaseError as error:
            raise StoreError(str(error)) from None
        except (TransactionLost, NoSuchRow):
            return False
        finally:
            self._in_use.release()
        return True

    def _queue_transaction(self, work: Callable[[], T]) -> T:
        self._queued, self._letting_go, self._is_writing = [("begin", ())], [], True
        try:
            result = work()
        finally:
            self._is_writing = False
        self._queued += [("commit", ()), *(("release", (number,)) for number in self._letting_go)]
        return result

    def shrink(self) -> None:
        self._call("shrink")

    # Locks

    def take(self, number: int, is_being_left: bool = False) -> bool:
        """Call this inside `write`. See `Connection.take`."""
        if is_taken := bool(self._call("take", number, is_being_left)):
            self._held.add(number)
        return is_taken

    def release(self, number: int) -> None:
        with self._in_use, contextlib.suppress(StoreError):  # A connection that is gone has let go already.
            self._held.discard(number)
            self._call("release", number)

    def release_on_commit(self, number: int) -> None:
        """Call this inside `write`."""
        self._letting_go.append(number)

    def unlocked(self, numbers: Sequence[int]) -> list[int]:
        """Return those of the locks that nobody holds."""
        return self._call("unlocked", numbers) if numbers else []

    def count_reconnections(self) -> int:
        """The count changes whenever the locks have been lost for a while."""
        return int(self._call("count_reconnections")) + self._restarts

    # The connection

    def hurry(self) -> None:
        """Cut short any wait for the database or for another writer. This may be called from a signal handler."""
        self._connection.hurry()

    def close(self) -> None:
        with self._in_use:
            if not self._is_closed:
                self._is_closed = True
                self._connection.close()

    def _call(self, method: str, *arguments: object) -> Any:
        with self._in_use:
            if not self._is_writing:
                self._restart_if_killed()
            self._queued.append((method, arguments))
            return self._send_queued()

    def _send_queued(self) -> Any:
        self.will_take_long()
        calls, self._queued, self._queued_bytes = self._queued, [], 0
        if self._is_closed:
            raise StoreError(f"the store {self.location} has been closed")
        try:
            if isinstance(self._connection, Connection):
                return make_calls(self._connection, calls)
            return self._connection.make_calls(calls)
        except DatabaseError as error:
            raise StoreError(str(error)) from None

    def _restart_if_killed(self) -> None:
        """A step may kill all the children of its process, to clean up after itself."""
        if isinstance(self._connection, ConnectionProcess) and not self._is_closed and not self._connection.is_alive:
            self._connection.close()
            self._restarts += 1
            self._connection = self._connect(in_a_process=True)
            # A run that another process has taken meanwhile has a new epoch, which the next commit finds.
            self._queued = [("take", (number, False)) for number in self._held]
            self._send_queued()

    def _connect(self, in_a_process: bool) -> Connection | ConnectionProcess:
        try:
            return ConnectionProcess(*self._opening) if in_a_process else open_connection(*self._opening)
        except DatabaseError as error:
            raise StoreError(str(error)) from None
        except ImportError:
            raise missing_extra("a PostgreSQL store", "postgres") from None
