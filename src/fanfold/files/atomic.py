"""Replacing a file in one durable step, so that readers see the earlier one or the new one, and never half."""

import fcntl
import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from fanfold.files.errors import Unusable

_SECONDS_TO_WAIT = 30


class Replacement:
    """A hidden *part* to write and read, which `commit` puts in the place of a file. Always `close` it.

    A part's name follows from its target's, so that what a killed process left is found without a search, and it is
    locked for as long as its writer lives.
    """

    def __init__(self, path: Path, is_sequential: bool = False) -> None:
        """With `is_sequential`, wait for any other writer of the file, and do not write beside it."""
        self.target = Path(os.path.realpath(path))
        try:
            earlier = self.target.stat()
        except FileNotFoundError:
            earlier = None
        if earlier and not stat.S_ISREG(earlier.st_mode):
            raise Unusable("is a folder, a pipe or a device; name a file to write")
        new_folders = itertools.takewhile(lambda folder: not folder.exists(), self.target.parents)
        self.changed_folders = [entry.parent for entry in (self.target, *new_folders)]
        """The file is durable once these have been synced after `commit`."""
        self.target.parent.mkdir(parents=True, exist_ok=True)
        self._part: Path | None
        self._part, self._descriptor = _claim_part(self.target, 0o600 if earlier else 0o666, is_sequential)
        self.file: BinaryIO = open(self._descriptor, "r+b", closefd=False)  # noqa: SIM115 - `close` closes it.
        if earlier:
            _copy_access(earlier, self._descriptor)

    def sync(self) -> None:
        """This is the slow half of replacing the file. Call it before `commit`."""
        self.file.flush()
        os.fsync(self._descriptor)

    def commit(self) -> None:
        assert self._part is not None
        self._part.replace(self.target)
        self._part = None

    def close(self) -> None:
        with suppress(OSError):  # Closing writes what is buffered, which a full disk refuses.
            self.file.close()
        if self._part is not None:
            with suppress(OSError):
                self._part.unlink()
        _release(self._descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` if the block ends well. Other such writers of it wait meanwhile."""
    with closing(Replacement(path, is_sequential=True)) as replacement:
        yield replacement.file
        replacement.sync()
        replacement.commit()
    sync_folders(replacement.changed_folders)


def remove_stray_parts(path: Path) -> None:
    """Remove the parts that killed writers of a file have left."""
    with suppress(OSError):
        for part in itertools.takewhile(os.path.lexists, _parts_of(Path(os.path.realpath(path)))):
            _remove_if_stray(part)


def _parts_of(target: Path) -> Iterator[Path]:
    stem = f".fanfold-{blake2b(os.fsencode(target.name), digest_size=8).hexdigest()}"
    return (target.with_name(f"{stem}{f'-{number}' if number else ''}.partial") for number in itertools.count())


def _claim_part(target: Path, mode: int, is_sequential: bool) -> tuple[Path, int]:
    """Create and lock the first part that no live writer has."""
    remove_stray_parts(target)
    parts, deadline = _parts_of(target), time.monotonic() + _SECONDS_TO_WAIT
    part = next(parts)
    while time.monotonic() < deadline:
        try:
            descriptor = os.open(part, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except FileExistsError:
            if not is_sequential:
                part = next(parts)
            elif not _remove_if_stray(part):
                time.sleep(0.005)
            continue
        if _lock(part, descriptor):  # Until it is locked, another writer may take it for a stray.
            return part, descriptor
    raise TimeoutError(0, f"another process has been writing it for {_SECONDS_TO_WAIT} s, and may be suspended")


def _remove_if_stray(part: Path) -> bool:
    """Return whether it is gone."""
    try:
        descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return True
    if is_stray := _lock(part, descriptor):
        try:
            part.unlink()
        finally:
            _release(descriptor)
    return is_stray


def _lock(part: Path, descriptor: int) -> bool:
    """Lock an open part if it is free and still has its name, and otherwise close it."""
    is_locked = False
    try:
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = os.path.samestat(os.fstat(descriptor), part.lstat())
    finally:
        if not is_locked:
            os.close(descriptor)
    return is_locked


def _release(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a child has been forked meanwhile.
    os.close(descriptor)


def _copy_access(earlier: os.stat_result, descriptor: int) -> None:
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner, group in (-1, earlier.st_gid), (earlier.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))


def sync_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        # A folder that can be written but not listed cannot be opened, and a step may have removed one since.
        with suppress(PermissionError, FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
