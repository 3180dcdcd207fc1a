"""What a file format is: how items are read from such a file, and how results are written to one."""

import io
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Protocol

from fanfold.base.forms import to_json
from fanfold.base.shape import NotJson
from fanfold.base.values import Json
from fanfold.files.errors import Unusable, describe
from fanfold.files.sources import Chunk
from fanfold.files.unpacking import GunzippedFile, Unpacked, gunzip

_MOST_PAUSED = 8


class Results(Protocol):
    """The results for one file, in order. They can be gone through more than once, and need not fit in memory."""

    settings: dict[str, Json]
    """The join's `sheet` and `escape_formulas`, as far as they were written."""
    are_errors: bool
    """They are for `errors_to`."""
    notes: list[str]
    """Add what the user should know about the file. The run's summary shows it."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...

    def batches(self) -> Iterator[list[Any]]:
        """The same, some at a time."""

    def blocks(self) -> Iterator[bytes]:
        """The same as JSON Lines, some whole lines at a time. It is not for a format that `keeps_types`."""


class FileFormat:
    """Define `items` to read such files, and `write(self, results: Results, file: BinaryIO)` to write them."""

    extensions: ClassVar[tuple[str, ...]] = ()
    """With the dot, and matched in any case. The usual one comes first."""
    is_compressed: ClassVar[bool] = False
    """Its files are compressed already, so they take no `.gz`."""
    keeps_types: ClassVar[bool] = False
    """`write` is given Python values, such as dates, and not their JSON form."""
    reading_settings: ClassVar[tuple[str, ...] | None] = None
    """If it lists the settings of a `for_each` that it uses, the others are refused."""

    def __init__(self) -> None:
        self.unpacked = Unpacked()
        self._paused: dict[tuple[Path, int], Generator[Json, None, None]] = {}
        """The files that are half read, by how many items each has given."""
        self._pausing = threading.Lock()

    def items(self, file: BinaryIO, settings: dict[str, Json]) -> Iterator[Json]:
        """Yield the items of a file, the same each time. `settings` are the `for_each`'s for its `file`."""
        raise Unusable("is in a format that can only be written")

    def read(self, path: Path, settings: dict[str, Json], cursor: dict[str, Json] | None, most: int) -> Chunk:
        """A format that can go straight to a place in a file does better to override this than `items`."""
        start = cursor["count"] if cursor else 0
        chunk = Chunk()
        for position, item in enumerate(self.take(path, start, most, lambda: self._items_from(path, settings, start))):
            try:
                chunk.items.append(to_json(item))
            except NotJson as error:
                chunk.items.append(None)
                chunk.bad.append((position, describe(path, error.describe(f"item {start + position + 1}"))))
        if len(chunk.items) == most:
            chunk.cursor = {"count": start + most}
        return chunk

    def take(self, path: Path, start: int, most: int, begin: Callable[[], Generator[Json, None, None]]) -> list[Any]:
        """Go on with the items that were paused at `start`, or else with those that `begin` gives."""
        with self._pausing:
            items = self._paused.pop((path, start), None) or begin()
        taken = list(islice(items, most))
        if len(taken) == most:
            with self._pausing:
                self._paused[path, start + most] = items
                if len(self._paused) > _MOST_PAUSED:
                    self._paused.pop(next(iter(self._paused))).close()
        return taken

    def open(self, path: Path) -> BinaryIO:
        """Open an item file, through gzip if its name says so."""
        if self.is_gzipped(path):
            return io.BufferedReader(GunzippedFile(self.unpacked.blocks(path, lambda: gunzip(path))), 2**16)
        return path.open("rb")

    @classmethod
    def is_gzipped(cls, path: Path) -> bool:
        name = path.name.lower()
        return name.endswith(".gz") and not cls.is_compressed and not name.endswith(cls.extensions)

    @classmethod
    def check_installed(cls) -> None:
        """Raise `ValueError` if a library that it needs is missing."""

    def close(self) -> None:
        self.unpacked.clear()
        with self._pausing:
            while self._paused:
                self._paused.popitem()[1].close()

    @classmethod
    def check_declaration(cls, name: str, others: Iterable[type]) -> None:
        if type(cls.extensions) is not tuple or {each[:1] for each in cls.extensions} != {"."}:
            raise TypeError(f"its `extensions` must be a tuple such as ('.{name}',)")

    def _items_from(self, path: Path, settings: dict[str, Json], start: int) -> Generator[Json, None, None]:
        with self.open(path) as file:
            yield from islice(self.items(file, settings), start, None)
