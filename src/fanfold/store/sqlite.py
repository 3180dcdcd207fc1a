"""A SQLite file as a store's database: opening it, migrating it, and transactions on it."""

import contextlib
import os
import sqlite3
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fanfold.errors import StoreError
from fanfold.store.database import Database, RunLocks
from fanfold.store.locks import LockFile, Locks
from fanfold.store.schema import MIGRATIONS

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"FNFD")
_OWN_FOLDER = ".fanfold"
_BUSY_SECONDS = 30
_OLDEST_VERSION = (3, 35)  # The first with RETURNING.

_ELSEWHERE = "or choose another place with --store"
_FIXES = {
    "SQLITE_FULL": f"free some space on that disk, {_ELSEWHERE}",
    "SQLITE_IOERR": f"check that the disk has room and works, {_ELSEWHERE}",
    "SQLITE_NOTADB": "it is not a fanfold store; name another file with --store",
    "SQLITE_CORRUPT": "the file is damaged; restore it from a backup, or name another file with --store",
    "SQLITE_BUSY": "another program holds it locked; close that program",
    "SQLITE_TOOBIG": "a run's input can be up to 1 GB; read more than that with for_each's `file`",
}
_NO_ACCESS = f"check that the file and its folder can be written, {_ELSEWHERE}"


class SQLite(Database):
    """With no path, a private database that vanishes with this object."""

    def __init__(self, path: Path | None) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and fanfold needs 3.35 or later; "
                "use a Python that brings its own, as those of uv and conda do, or a postgresql:// store"
            )
        self.location = self.path = path
        self._locks = Locks()
        self._in_use = threading.RLock()
        try:
            if path is not None:
                _prepare_file(path)
            self._connection = sqlite3.connect(
                path or "", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._close_connection = weakref.finalize(self, self._connection.close)
            self._close_connection.atexit = False  # Another thread may be committing as the process exits.
            try:
                self._set_up()
            except BaseException:
                self.close()
                raise
        except (sqlite3.Error, OSError) as error:
            raise self._explained(error, "open") from None

    @property
    def locks(self) -> RunLocks:
        return self._locks

    def _set_up(self) -> None:
        version = self._version()
        if self.path is not None:
            self._locks = LockFile.open(Path(f"{os.path.realpath(self.path)}-lock"))
            self._connection.execute("PRAGMA synchronous = FULL")
            if sys.platform == "darwin":  # There, fsync alone leaves data in the drive's cache.
                self._connection.execute("PRAGMA fullfsync = ON")
            if not version:
                first_settings = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
                self._while_writing(lambda: self._connection.executescript(first_settings))
        if version < len(MIGRATIONS):
            self.write(self._migrate)

    def _version(self) -> int:
        application, version, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != _APPLICATION_ID and (application or tables):
            raise StoreError(f"{self.path} is some other program's database, not a fanfold store; name another file")
        self.pending_migrations(version)
        return int(version)

    def _migrate(self) -> None:
        for statement in self.pending_migrations(self._version()):
            self._connection.execute(statement)
        self._connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self._connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._in_use:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explained(error, "write to" if self._connection.in_transaction else "read") from None

    def write(self, work: Callable[[], T], then: Callable[[T], None] | None = None) -> T:
        def transaction() -> T:
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                result = work()
                self._connection.execute("COMMIT")
            except BaseException:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")
                raise
            if then is not None:
                then(result)
            return result

        try:
            return self._while_writing(transaction)
        except (sqlite3.Error, OSError, OverflowError) as error:
            raise self._explained(error, "write to") from None

    def _while_writing(self, work: Callable[[], T]) -> T:
        # SQLite before 3.51.3 can, rarely, corrupt its log if one connection checkpoints while another
        # commits. Checkpoints happen in COMMIT and on closing, so one lock around both rules that out.
        with self._in_use:
            self._locks.begin_writing()
            try:
                return work()
            finally:
                self._locks.end_writing()

    def shrink(self) -> None:
        try:
            self._while_writing(lambda: self._connection.executescript("PRAGMA incremental_vacuum"))
        except sqlite3.Error as error:
            raise self._explained(error, "write to") from None

    def close(self) -> None:
        if self._close_connection.alive:
            self._while_writing(self._close_connection)
            self._locks.close()

    def _explained(self, error: Exception, action: str) -> StoreError:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        reason = getattr(error, "strerror", None) or error
        return StoreError(f"cannot {action} the store {self.path or ''}: {reason}; {_FIXES.get(code, _NO_ACCESS)}")


def _prepare_file(path: Path) -> None:
    if path.is_dir():
        raise StoreError(f"the store {path} is a folder; name a file in it, such as {path / 'runs.db'}")
    if not path.parent.is_dir():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        if path.parent.name == _OWN_FOLDER:
            (path.parent / ".gitignore").write_text("*\n")
        # Only a new file is opened here: closing a descriptor would drop SQLite's locks on one in use.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
