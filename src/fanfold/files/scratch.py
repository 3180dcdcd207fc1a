"""Room on disk for what a run would otherwise hold in memory. It has no name, so nothing of it outlives the run."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple


class _File:
    """It is closed, and its room given back, once nothing refers to it."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, dir=folder, prefix=".fanfold-")  # noqa: SIM115

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


class Extent(NamedTuple):
    holder: _File
    start: int
    length: int

    def read(self) -> bytes:
        """Any thread may call this."""
        return os.pread(self.holder.file.fileno(), self.length, self.start)


class Scratch:
    """It keeps one file open on each disk, however many users it has."""

    def __init__(self) -> None:
        self._files: dict[int, _File] = {}

    def write(self, data: bytes | bytearray, folder: Path) -> Extent:
        """Keep data on the disk that `folder` is on, or would be made on. Raises `OSError`."""
        existing = next(filter(Path.exists, (folder, *folder.parents)))
        if (disk := existing.stat().st_dev) not in self._files:
            self._files[disk] = _File(existing)
        file, unwritten = self._files[disk].file, memoryview(data)
        start = file.tell()
        while unwritten:
            unwritten = unwritten[file.write(unwritten) :]
        return Extent(self._files[disk], start, len(data))

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].file.close()
