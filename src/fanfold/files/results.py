"""Results files: rows are gathered out of sight, then written in one step."""

import gzip
import hashlib
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from fanfold.base import limits
from fanfold.base.exact import decode_lines, encode_as_line, load
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json, encode_into
from fanfold.document.registries import FILE_FORMATS, check_results_path, format_by_extension
from fanfold.errors import StepError
from fanfold.files.atomic import Replacement
from fanfold.files.errors import Unusable, reporting
from fanfold.files.formats import FileFormat
from fanfold.files.scratch import Extent, Scratch

_BLOCK_BYTES = limits.MB // 16
_GZIP_LEVEL = 6
_decode_plain_lines = msgspec.json.Decoder().decode_lines


class _LentFile(io.FileIO):
    """Keeps the error of a write, which Python drops if it comes from a wrapper that flushes as it is freed."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.error = error
            raise


class Spool:
    """The rows for one results file, in order. Until `write`, nothing of them has a name on the disk."""

    def __init__(self, path: Path, scratch: Scratch, pickler: Pickler, are_errors: bool = False) -> None:
        self.path, self.are_errors = path, are_errors
        self.settings: dict[str, Json] = {}
        self.notes: list[str] = []
        self._format: type[FileFormat] = FILE_FORMATS[format_by_extension(path) or "lines"]
        self._pickler = pickler
        self._scratch = scratch
        self._extents: list[Extent] = []
        self._latest = bytearray()
        self._count = 0
        self._error: StepError | None = None
        self._is_discarded = False

    def extend(self, rows: list[Json]) -> None:
        """An error is kept for `write` to raise."""
        latest, keeps_types = self._latest, self._format.keeps_types
        for row in rows:
            if keeps_types:
                latest += encode_as_line(row)
            else:
                encode_into(row, latest, -1)
            latest += b"\n"
            if len(latest) >= _BLOCK_BYTES:
                self._put_aside(bytes(latest))
                latest.clear()
        self._count += len(rows)

    def _put_aside(self, block: bytes) -> None:
        try:
            with reporting(self.path, "written"):
                if self._error is None:
                    # Beside the target, since the folder for temporary files is often small, or is memory.
                    self._extents.append(self._scratch.write(block, self._folder))
        except StepError as error:
            self._error = error

    @cached_property
    def _folder(self) -> Path:
        return Path(os.path.realpath(self.path)).parent

    def write(self, target: Path, settings: dict[str, Json]) -> tuple[Replacement, dict[str, Json]]:
        """Return the whole file, synced but not yet in its place, and its `count` of rows and its `sha256`."""
        if self._error:
            raise self._error
        self.settings = settings
        with reporting(target, "written"), ExitStack() as on_failure:
            check_results_path(str(target))
            replacement = Replacement(target)
            on_failure.callback(replacement.close)
            (self._write_gzipped if self._format.is_gzipped(target) else self._write_plain)(replacement.file)
            replacement.file.seek(0)
            sha256 = hashlib.sha256()
            for block in iter(lambda: replacement.file.read(_BLOCK_BYTES), b""):
                self._check_still_wanted()
                sha256.update(block)
            replacement.sync()
            on_failure.pop_all()
        return replacement, {"count": self._count, "sha256": sha256.hexdigest()}

    def _write_plain(self, target: BinaryIO) -> None:
        # The format gets a file object of its own, since a wrapper such as `TextIOWrapper` closes what it wraps.
        lent = _LentFile(target.fileno(), "r+", closefd=False)
        with io.BufferedRandom(lent) as file:
            self._format().write(self, file)  # type: ignore[attr-defined]
        if lent.error:
            raise lent.error

    def _write_gzipped(self, target: BinaryIO) -> None:
        """A format may go back in its file, which gzip cannot. With no name or time, equal rows give equal bytes."""
        with (
            tempfile.TemporaryFile(dir=self._folder, prefix=".fanfold-") as plain,
            gzip.GzipFile("", "wb", _GZIP_LEVEL, target, mtime=0) as packed,
        ):
            self._write_plain(plain)
            plain.seek(0)
            while block := plain.read(_BLOCK_BYTES):
                self._check_still_wanted()
                packed.write(block)

    def discard(self) -> None:
        """This also cuts short a `write` that is under way in another thread."""
        self._is_discarded = True

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.batches())

    def batches(self) -> Iterator[list[Any]]:
        for block in self.blocks():
            if self._format.keeps_types:
                yield load(decode_lines(block.splitlines(), self._pickler))
            else:
                yield _decode_plain_lines(block)

    def blocks(self) -> Iterator[bytes]:
        for extent in self._extents:
            self._check_still_wanted()
            yield extent.read()
        if self._latest:
            yield bytes(self._latest)

    def _check_still_wanted(self) -> None:
        if self._is_discarded:
            raise Unusable("is no longer wanted")
