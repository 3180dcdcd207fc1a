"""Locks that die with their process: one byte of a file for each run, and one for writing.

They are `lockf` locks, as an `flock` would live on in a forked child. Those belong to a process and
are all lost when it closes any descriptor of the file, so a process opens each file once and keeps
its own table of what it holds.
"""

from __future__ import annotations

import fcntl
import os
import threading
from pathlib import Path

_WRITING = 0

_open_files: dict[tuple[int, int, int], LockFile] = {}
_table_lock = threading.Lock()


class Locks:
    """Locks among the threads of one process, which is all that a private store needs."""

    def __init__(self) -> None:
        self._held: set[int] = set()
        self._writing = threading.Lock()

    def begin_writing(self) -> None:
        self._writing.acquire()

    def end_writing(self) -> None:
        self._writing.release()

    def take(self, run: int, is_being_left: bool = False) -> bool:
        """An owner lets go before it stops writing, so there is never any to wait for."""
        is_free = run not in self._held
        self._held.add(run)
        return is_free

    def release(self, run: int) -> None:
        self._held.discard(run)

    def is_held(self, run: int) -> bool:
        return run in self._held

    def close(self) -> None:
        pass


class LockFile(Locks):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._users = 0

    @staticmethod
    def open(path: Path) -> LockFile:
        with _table_lock:
            locks = _open_files.get(_identity(path.stat())) if path.exists() else None
            if locks is None:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                locks = _open_files[_identity(os.fstat(descriptor))] = LockFile(descriptor)
            locks._users += 1
            return locks

    def begin_writing(self) -> None:
        super().begin_writing()
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _WRITING)
        except BaseException:
            super().end_writing()
            raise

    def end_writing(self) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _WRITING)
        super().end_writing()

    def take(self, run: int, is_being_left: bool = False) -> bool:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, run)
        except (BlockingIOError, PermissionError):
            return False
        return super().take(run)

    def release(self, run: int) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, run)
        super().release(run)

    def is_held(self, run: int) -> bool:
        with _table_lock:
            os.lseek(self._descriptor, run, os.SEEK_SET)
            try:
                os.lockf(self._descriptor, os.F_TEST, 1)
            except (BlockingIOError, PermissionError):
                return True
        return super().is_held(run)

    def close(self) -> None:
        with _table_lock:
            self._users -= 1
            if not self._users:
                _open_files.pop(_identity(os.fstat(self._descriptor)), None)
                os.close(self._descriptor)


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return os.getpid(), status.st_dev, status.st_ino
