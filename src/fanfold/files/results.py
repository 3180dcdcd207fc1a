"""Results files: rows are gathered out of sight, then written in one step."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from fanfold.base import limits
from fanfold.base.values import Json, encode_into
from fanfold.document.registries import FILE_FORMATS, check_results_path, format_by_extension
from fanfold.errors import StepError
from fanfold.files.atomic import Replacement
from fanfold.files.errors import Unusable, reporting
from fanfold.files.scratch import Extent, Scratch

_BLOCK_BYTES = limits.MB // 16
_decode_lines = msgspec.json.Decoder().decode_lines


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

    def __init__(self, path: Path, scratch: Scratch) -> None:
        self.path = path
        self._scratch = scratch
        self._extents: list[Extent] = []
        self._latest = bytearray()
        self._count = 0
        self._error: StepError | None = None
        self._is_discarded = False

    def add(self, row: Json) -> None:
        """An error is kept for `write` to raise."""
        encode_into(row, self._latest, -1)
        self._latest += b"\n"
        self._count += 1
        if len(self._latest) >= _BLOCK_BYTES:
            try:
                with reporting(self.path, "written"):
                    if self._error is None:
                        # Beside the target, since the folder for temporary files is often small, or is memory.
                        self._extents.append(self._scratch.write(self._latest, self._folder))
            except StepError as error:
                self._error = error
            self._latest = bytearray()

    @cached_property
    def _folder(self) -> Path:
        return Path(os.path.realpath(self.path)).parent

    def write(self) -> tuple[Replacement, dict[str, Json]]:
        """Return the whole file, synced but not yet in its place, and its `count` of rows and its `sha256`."""
        if self._error:
            raise self._error
        with reporting(self.path, "written"), ExitStack() as on_failure:
            file_format = FILE_FORMATS[format_by_extension(check_results_path(str(self.path))) or ""]
            replacement = Replacement(self.path)
            on_failure.callback(replacement.close)
            # The format gets a file object of its own, since a wrapper such as `TextIOWrapper` closes what it wraps.
            lent = _LentFile(replacement.file.fileno(), "r+", closefd=False)
            with io.BufferedRandom(lent) as file:
                file_format().write(self, file)
            if lent.error:
                raise lent.error
            replacement.file.seek(0)
            sha256 = hashlib.sha256()
            for block in iter(lambda: replacement.file.read(_BLOCK_BYTES), b""):
                self._check_still_wanted()
                sha256.update(block)
            replacement.sync()
            on_failure.pop_all()
        return replacement, {"count": self._count, "sha256": sha256.hexdigest()}

    def discard(self) -> None:
        """This also cuts short a `write` that is under way in another thread."""
        self._is_discarded = True

    def __iter__(self) -> Iterator[Json]:
        return chain.from_iterable(map(_decode_lines, self.blocks()))

    def blocks(self) -> Iterator[bytes]:
        for extent in self._extents:
            self._check_still_wanted()
            yield extent.read()
        if self._latest:
            yield bytes(self._latest)

    def _check_still_wanted(self) -> None:
        if self._is_discarded:
            raise Unusable("is no longer wanted")
