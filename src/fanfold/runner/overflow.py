"""Keeps a run's rows, and the results that wait behind a slow item, within a bounded amount of memory."""

import contextlib
import marshal
import tempfile
from pathlib import Path

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.files.results import Spool
from fanfold.files.scratch import Extent, Scratch
from fanfold.machine.overflow import Held, Rows
from fanfold.store.records import Setup

_MOST_BYTES_HELD = 32 * limits.MB


class DiskOverflow:
    def __init__(self, setup: Setup, keeps_rows: bool = True) -> None:
        """A machine that is only looked at writes no files, and so need not keep their rows."""
        self.bytes_held = 0
        self._setup = setup
        self._keeps_rows = keeps_rows
        self._scratch = Scratch()

    def open_rows(self, path: str) -> Rows:
        return Spool(Path(self._setup.folder, path), self._scratch) if self._keeps_rows else _Nowhere()

    def hold(self, value: Json) -> Held:
        with contextlib.suppress(OSError, ValueError):  # With a full disk or too deep a value, memory will have to do.
            packed = marshal.dumps(value)
            if self.bytes_held + len(packed) <= _MOST_BYTES_HELD:
                return _Packed(packed, self)
            # The store's disk has to take every result anyway, and the folder for temporary files may be memory.
            return _OnDisk(self._scratch.write(packed, Path(self._setup.store_folder or tempfile.gettempdir())))
        return _AsItIs(value)

    def close(self) -> None:
        self._scratch.close()


class _Nowhere:
    def add(self, row: Json) -> None:
        pass

    def discard(self) -> None:
        pass


class _Packed:
    __slots__ = ("_overflow", "_packed")

    def __init__(self, packed: bytes, overflow: DiskOverflow) -> None:
        self._packed, self._overflow = packed, overflow
        overflow.bytes_held += len(packed)

    def take(self) -> Json:
        return marshal.loads(self._packed)

    def __del__(self) -> None:
        """A join that fails never takes its results."""
        self._overflow.bytes_held -= len(self._packed)


class _OnDisk:
    def __init__(self, extent: Extent) -> None:
        self._extent = extent

    def take(self) -> Json:
        return marshal.loads(self._extent.read())


class _AsItIs:
    def __init__(self, value: Json) -> None:
        self._value = value

    def take(self) -> Json:
        return self._value
