"""Replacing a file in one durable step, so that readers see the earlier one or the new one, and never half."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from fanfold.files.faults import Unusable


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a hidden file to write and read, which takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(path))
    try:
        earlier = target.stat()
    except FileNotFoundError:
        earlier = None
    if earlier and not stat.S_ISREG(earlier.st_mode):
        raise Unusable("is a folder, a pipe or a device; name a file to write")
    new_folders = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    # One name for each target, so that what a killed process left is found without a search.
    partial = target.with_name(f".fanfold-{blake2b(os.fsencode(target.name), digest_size=8).hexdigest()}.partial")
    descriptor = _claim(partial, 0o600 if earlier else 0o666)
    try:
        if earlier:
            _copy_access(earlier, descriptor)
        with open(descriptor, "r+b", closefd=False) as file:
            yield file
        os.fsync(descriptor)
        partial.replace(target)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
    finally:
        _release(descriptor)
    for entry in (target, *new_folders):
        _sync_folder(entry.parent)


def _claim(partial: Path, mode: int) -> int:
    """Create and lock the partial file. Wait for a live writer of it, and remove what a dead one left."""
    while True:
        try:
            descriptor, is_new = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), True
        except FileExistsError:
            try:
                descriptor, is_new = os.open(partial, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), False
            except FileNotFoundError:
                continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), partial.lstat()):
                    if is_new:
                        return descriptor
                    partial.unlink()
        except BaseException:
            os.close(descriptor)
            raise
        _release(descriptor)


def _release(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a child has been forked meanwhile.
    os.close(descriptor)


def _copy_access(earlier: os.stat_result, descriptor: int) -> None:
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner, group in (-1, earlier.st_gid), (earlier.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(PermissionError):
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))


def _sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # A folder that can be written but not listed cannot be opened.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
