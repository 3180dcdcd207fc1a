"""Keeps values that wait, such as the results behind a slow item, within a bounded amount of memory."""

import contextlib
import marshal
import pickle
import tempfile
from pathlib import Path

from msgspec.structs import replace

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.files.scratch import Extent, Scratch
from fanfold.machine.effects import Held, Kind, Request
from fanfold.machine.scope import NodeScope
from fanfold.store.records import RunSettings

_MOST_BYTES_IN_MEMORY = 32 * limits.MB
_BYTES_OF_A_FILE = 256 * limits.MB
"""A file goes when the last value in it does, so that the disk is not filled by what has stopped waiting."""


class Shelf:
    def __init__(self, settings: RunSettings) -> None:
        self.bytes_in_memory = 0
        # The store's disk has to take every result anyway, and the folder for temporary files may be memory.
        self._folder = settings.store_folder
        self._scratch = Scratch()

    def hold(self, value: Json) -> "_Shelved":
        with contextlib.suppress(
            OSError, RecursionError
        ):  # With a full disk or too deep a value, memory will have to do.
            packed = pack(value)
            if self.bytes_in_memory + len(packed) <= _MOST_BYTES_IN_MEMORY:
                return _InMemory(packed, self)
            extent = self._scratch.write(packed, Path(self._folder or tempfile.gettempdir()))
            if extent.start + extent.length > _BYTES_OF_A_FILE:
                self._scratch = Scratch()
            return _OnDisk(extent)
        return _Shelved(value)

    def shelve_arguments(self, requests: list[Request], most_bytes: int) -> None:
        """`unshelved` gives them back."""
        for request in requests:
            if most_bytes > 0 and request.kind == Kind.STEP:
                request.argument = self.hold([request.argument, request.scope and request.scope.input])
                request.scope = request.scope and replace(request.scope, input=None)
                most_bytes -= request.argument.size


def unshelved(request: Request) -> tuple[Json, NodeScope | None]:
    """Return a request's argument and scope, wherever they are."""
    if not isinstance(request.argument, Held):
        return request.argument, request.scope
    argument, value = request.argument.read()
    return argument, request.scope and replace(request.scope, input=value)


def pack(value: Json) -> bytes:
    """Return bytes that only this process can `unpack`."""
    try:
        return b"m" + marshal.dumps(value)
    except ValueError:  # It has exact parts, which stay the pickles that they are.
        return b"p" + pickle.dumps(value)


def unpack(packed: bytes) -> Json:
    return (marshal.loads if packed.startswith(b"m") else pickle.loads)(memoryview(packed)[1:])


class _Shelved(Held):
    size = 0

    def __init__(self, value: Json) -> None:
        self._value = value

    def read(self) -> Json:
        return self._value


class _InMemory(_Shelved):
    def __init__(self, packed: bytes, shelf: Shelf) -> None:
        self._packed, self._shelf, self.size = packed, shelf, len(packed)
        shelf.bytes_in_memory += self.size

    def read(self) -> Json:
        return unpack(self._packed)

    def __del__(self) -> None:
        self._shelf.bytes_in_memory -= self.size


class _OnDisk(_Shelved):
    def __init__(self, extent: Extent) -> None:
        self._extent, self.size = extent, extent.length

    def read(self) -> Json:
        return unpack(self._extent.read())
