"""Results files: rows are gathered out of sight, then written in one step."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from fanfold import limits
from fanfold.files import csv_text
from fanfold.files.atomic import replacing
from fanfold.files.faults import Unusable, reporting
from fanfold.steps.base import StepError
from fanfold.values import Json

_MEMORY_BYTES = limits.MB // 4
_BLOCK_BYTES = limits.MB // 16
_decode_lines = msgspec.json.Decoder().decode_lines


class Spool:
    """The rows for one results file, in order. Until `publish`, nothing of them has a name on the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: BinaryIO = io.BytesIO()
        self._count = 0
        self._error: StepError | None = None

    def append(self, lines: bytes) -> None:
        """Add JSON Lines, each with its line break. An error is kept for `publish` to raise."""
        if self._error:
            return
        try:
            with reporting(self._path, "written"):
                if isinstance(self._rows, io.BytesIO) and self._rows.tell() + len(lines) > _MEMORY_BYTES:
                    self._move_to_disk(self._rows.getvalue())
                self._rows.write(lines)
        except StepError as error:
            self._error = error
            self.close()
        self._count += lines.count(b"\n")

    def publish(self) -> dict[str, Json]:
        """Write the file and return its `count` of rows and its `sha256`. The spool is closed, come what may."""
        if self._error:
            raise self._error
        try:
            with reporting(self._path, "written"):
                write = _WRITERS.get(self._path.suffix.lower())
                if write is None:
                    raise Unusable("has no extension that names a format; end it in .jsonl, .json or .csv")
                self._rows.flush()
                with replacing(self._path) as file:
                    write(self._rows, file)
                    file.seek(0)
                    sha256 = hashlib.sha256()
                    for block in iter(lambda: file.read(_BLOCK_BYTES), b""):
                        sha256.update(block)
            return {"count": self._count, "sha256": sha256.hexdigest()}
        finally:
            self.close()

    def close(self) -> None:
        """Discard the rows."""
        with suppress(OSError):  # Closing writes what is buffered, which a full disk refuses.
            self._rows.close()

    def _move_to_disk(self, rows: bytes) -> None:
        # Beside the target, since the folder for temporary files is often small, or is memory.
        folder = next(filter(Path.exists, Path(os.path.realpath(self._path)).parents))
        self._rows = tempfile.TemporaryFile(dir=folder, prefix=".fanfold-")  # noqa: SIM115 - `close` closes it.
        self._rows.write(rows)


def _blocks(rows: BinaryIO) -> Iterator[bytes]:
    rows.seek(0)
    while block := rows.read(_BLOCK_BYTES):
        yield block + rows.readline()


def _write_json_lines(rows: BinaryIO, file: BinaryIO) -> None:
    file.writelines(_blocks(rows))


def _write_json(rows: BinaryIO, file: BinaryIO) -> None:
    separator = b"[\n"
    for block in _blocks(rows):
        file.write(separator + block.removesuffix(b"\n").replace(b"\n", b",\n"))
        separator = b",\n"
    file.write(b"\n]\n" if file.tell() else b"[]\n")


def _write_csv(rows: BinaryIO, file: BinaryIO) -> None:
    # The first block nearly always has every column, which saves a pass. If not, the first pass finds the rest.
    names: dict[str, None] = {}
    if not _write_csv_with(names, rows, file):
        file.seek(0)
        file.truncate()
        _write_csv_with(names, rows, file)


def _write_csv_with(names: dict[str, None], rows: BinaryIO, file: BinaryIO) -> bool:
    """Add every key to `names`. Return whether the header had them all; if not, the file is unfinished."""
    width = None
    for block in _blocks(rows):
        objects = csv_text.as_objects(_decode_lines(block))
        names.update(dict.fromkeys(chain.from_iterable(objects)))
        if width is None:
            width = len(names)
            file.write(csv_text.header_text(names).encode() if names else b"")
        if names and width == len(names):
            file.write(csv_text.rows_text(names, objects).encode())
    return width in (None, len(names))


_WRITERS: dict[str, Callable[[BinaryIO, BinaryIO], None]] = {
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
    ".csv": _write_csv,
}
