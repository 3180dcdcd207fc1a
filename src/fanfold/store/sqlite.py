"""A connection to a SQLite file: opening it, migrating it, and its transactions and locks.

Beside the file lies a lock file. Each run's lock is one byte of that, and byte 0 is held by whoever is writing.
"""

import contextlib
import fcntl
import os
import signal
import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from fanfold.store.connection import WRITER_WAIT_SECONDS, Connection, DatabaseError
from fanfold.store.schema import MIGRATIONS

_APPLICATION_ID = int.from_bytes(b"FNFD")
_OWN_FOLDER = ".fanfold"
_WRITING = 0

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


class SQLite(Connection):
    """With no path, a private database that vanishes with this object. With one, it needs a process of its own."""

    def __init__(self, path: str | None) -> None:
        super().__init__(path or "")
        self._lock_file: int | None = None
        self._files: dict[str, os.stat_result] = {}
        with self._explaining("open"):
            if path is not None:
                _prepare_file(path)
            self._sqlite = sqlite3.connect(
                path or "", timeout=WRITER_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._sqlite.close).atexit = False  # A thread may be committing at exit.
            version = self._version()
            if path is not None:
                self._set_up_file(os.path.realpath(path), is_new=not version)
            if version < len(MIGRATIONS):
                self._migrate()

    def _version(self) -> int:
        application, version, tables = self._sqlite.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != _APPLICATION_ID and (application or tables):
            raise DatabaseError(f"{self.name} is some other program's database, not a fanfold store; name another file")
        self.pending_migrations(version)
        return int(version)

    def _set_up_file(self, path: str, is_new: bool) -> None:
        self._lock_file = os.open(f"{path}-lock", os.O_RDWR | os.O_CREAT, 0o600)
        # On macOS, fsync alone leaves data in the drive's cache. Elsewhere, `fullfsync` does nothing.
        self._sqlite.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        if is_new:
            self._wait_for_other_writers()
            # A full commit of small steps takes a little over 2 KB, which would waste half of a page of the usual size.
            self._sqlite.execute("PRAGMA page_size = 2048")
            self._sqlite.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            self.unlock(_WRITING)
            self._version()  # The first read makes the log.
        files = (path + ending for ending in ("", "-lock", "-wal", "-shm"))
        self._files = {file: os.stat(file) for file in files if os.path.exists(file)}

    def _migrate(self) -> None:
        self.begin()
        for statement in self.pending_migrations(self._version()):  # Another process may have been first.
            self._sqlite.execute(statement)
        self._sqlite.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self._sqlite.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        self.commit()

    # SQL

    def query(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        if not self.in_transaction:
            self._check_files_exist()
        try:
            return self._sqlite.execute(sql, parameters).fetchall()
        except (sqlite3.Error, OverflowError) as error:
            raise self._explained(error, "write to" if self.in_transaction else "read") from None

    def begin(self) -> None:
        self._wait_for_other_writers()
        self.in_transaction = True
        self.query("BEGIN IMMEDIATE", ())

    def commit(self) -> None:
        self._check_files_exist()
        self.query("COMMIT", ())
        self.in_transaction = False
        self.unlock(_WRITING)

    def rollback(self) -> None:
        with contextlib.suppress(sqlite3.Error):  # After some errors, SQLite has rolled back already.
            self._sqlite.execute("ROLLBACK")
        self.in_transaction = False
        self.unlock(_WRITING)

    def shrink(self) -> None:
        self._wait_for_other_writers()
        try:
            with self._explaining("write to"):
                self._sqlite.executescript("PRAGMA incremental_vacuum")
        finally:
            self.unlock(_WRITING)

    def close(self) -> None:
        # Only the last connection has anything to do on closing, and this is not the last if another is writing.
        if self.try_lock(_WRITING):
            self._sqlite.close()

    def _check_files_exist(self) -> None:
        """SQLite would go on committing to a file that has been deleted, where nobody could ever read it."""
        for path, opened in self._files.items():
            with contextlib.suppress(OSError):
                if os.path.samestat(os.stat(path), opened):
                    continue
            raise DatabaseError(
                f"the store {self.name} can no longer be used: {os.path.basename(path)} was deleted, moved or "
                "replaced while it was open; keep the store out of clean-ups, or put it elsewhere with --store"
            )

    # Locks

    def try_lock(self, number: int) -> bool:
        try:
            if self._lock_file is not None:
                fcntl.lockf(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(self, number: int) -> None:
        if self._lock_file is not None:
            fcntl.lockf(self._lock_file, fcntl.LOCK_UN, 1, number)

    def locked_by_others(self, numbers: Sequence[int]) -> set[int]:
        locked: set[int] = set()
        if self._lock_file is None:
            return locked
        for number in numbers:
            os.lseek(self._lock_file, number, os.SEEK_SET)
            try:
                os.lockf(self._lock_file, os.F_TEST, 1)
            except (BlockingIOError, PermissionError):
                locked.add(number)
        return locked

    def _wait_for_other_writers(self) -> None:
        """Take the lock for writing, and note in the lock file which engine has it.

        SQLite has such a lock of its own, but before 3.51.3 it can, rarely, corrupt its log if one connection
        checkpoints while another commits. Checkpoints happen in COMMIT and on closing, and this lock covers both.
        """
        if self._lock_file is None:
            return
        since = time.monotonic()
        while not self.try_lock(_WRITING):
            if self.has_waited(since, WRITER_WAIT_SECONDS):
                writer = os.pread(self._lock_file, 20, 0).decode(errors="replace").strip()
                raise DatabaseError(
                    f"cannot write to the store {self.name}: process {writer or '(unknown)'} has kept it locked for "
                    f"{time.monotonic() - since:.0f} s, and may be suspended; let it go on, or end it"
                )
            with contextlib.suppress(TimeoutError), _interrupted_after(1):
                fcntl.lockf(self._lock_file, fcntl.LOCK_EX, 1, _WRITING)
        if os.pread(self._lock_file, 20, 0) != (engine := b"%20d" % os.getppid()):
            with contextlib.suppress(OSError):  # On a full disk, the commit gives the better message.
                os.pwrite(self._lock_file, engine, 0)

    # Errors

    @contextlib.contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._explained(error, action) from None

    def _explained(self, error: Exception, action: str) -> DatabaseError:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        reason = getattr(error, "strerror", None) or error
        return DatabaseError(f"cannot {action} the store {self.name}: {reason}; {_FIXES.get(code, _NO_ACCESS)}")


@contextlib.contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """Raise `TimeoutError` in the block. A lock has no timeout, and polling for it would starve beside a busy run."""

    def interrupt(number: int, frame: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _prepare_file(path: str) -> None:
    folder = os.path.dirname(path)
    if os.path.isdir(path):
        raise DatabaseError(f"the store {path} is a folder; name a file in it, such as {os.path.join(path, 'runs.db')}")
    if not os.path.isdir(folder):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    if not os.path.exists(path):
        if os.path.basename(folder) == _OWN_FOLDER:
            with open(os.path.join(folder, ".gitignore"), "w") as file:
                file.write("*\n")
        os.close(os.open(path, os.O_CREAT, 0o600))
