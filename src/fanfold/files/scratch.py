"""Room on disk for what a run would otherwise hold in memory. It has no name, so nothing of it outlives the run."""

import os
import tempfile
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Extent(NamedTuple):
    file: BinaryIO
    start: int
    length: int

    def read(self) -> bytes:
        """Any thread may call this."""
        return os.pread(self.file.fileno(), self.length, self.start)


class Scratch:
    """It keeps one file open on each disk, however many users it has."""

    def __init__(self) -> None:
        self._files: dict[int, BinaryIO] = {}

    def write(self, data: bytes | bytearray, folder: Path) -> Extent:
        """Keep data on the disk that `folder` is on, or would be made on. Raises `OSError`."""
        existing = next(filter(Path.exists, (folder, *folder.parents)))
        if (disk := existing.stat().st_dev) not in self._files:
            self._files[disk] = tempfile.TemporaryFile(buffering=0, dir=existing, prefix=".fanfold-")  # noqa: SIM115
        file, unwritten = self._files[disk], memoryview(data)
        start = file.tell()
        while unwritten:
            unwritten = unwritten[file.write(unwritten) :]
        return Extent(file, start, len(data))

    def close(self) -> None:
        for file in self._files.values():
            file.close()
