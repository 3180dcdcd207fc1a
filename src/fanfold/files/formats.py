"""What a file format is: how items are read from such a file, and how results are written to one."""

import threading
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, ClassVar, Protocol

from fanfold.base.forms import to_json
from fanfold.base.shape import NotJson
from fanfold.base.values import Json
from fanfold.files.errors import Unusable, describe
from fanfold.files.sources import Chunk

_MOST_PAUSED = 8


class Results(Protocol):
    """The results for one file, in order. They can be gone through more than once, and need not fit in memory."""

    def __iter__(self) -> Iterator[Json]: ...

    def blocks(self) -> Iterator[bytes]:
        """The same as JSON Lines, some whole lines at a time."""


class FileFormat:
    """Define `items` to read such files, and `write(self, results: Results, file: BinaryIO)` to write them."""

    extensions: ClassVar[tuple[str, ...]] = ()
    """With the dot, and matched in any case. The usual one comes first."""

    def __init__(self) -> None:
        self._paused: dict[tuple[Path, int], Generator[Json, None, None]] = {}
        """The files that are half read, by how many items each has given."""
        self._pausing = threading.Lock()

    def items(self, file: BinaryIO, settings: dict[str, Json]) -> Iterator[Json]:
        """Yield the items of a file, the same each time. `settings` are the `for_each`'s for its `file`."""
        raise Unusable("is in a format that can only be written")

    def read(self, path: Path, settings: dict[str, Json], cursor: dict[str, Json] | None, most: int) -> Chunk:
        """A format that can go straight to a place in a file does better to override this than `items`."""
        start = cursor["count"] if cursor else 0
        with self._pausing:
            items = self._paused.pop((path, start), None) or self._items_from(path, settings, start)
        chunk = Chunk()
        for position, item in enumerate(islice(items, most)):
            try:
                chunk.items.append(to_json(item))
            except NotJson as error:
                chunk.items.append(None)
                chunk.bad.append((position, describe(path, error.describe(f"item {start + position + 1}"))))
        if len(chunk.items) == most:
            chunk.cursor = {"count": start + most}
            with self._pausing:
                self._paused[path, start + most] = items
                if len(self._paused) > _MOST_PAUSED:
                    self._paused.pop(next(iter(self._paused))).close()
        return chunk

    def close(self) -> None:
        with self._pausing:
            while self._paused:
                self._paused.popitem()[1].close()

    @classmethod
    def check_declaration(cls, name: str, others: Iterable[type]) -> None:
        if type(cls.extensions) is not tuple or {each[:1] for each in cls.extensions} != {"."}:
            raise TypeError(f"its `extensions` must be a tuple such as ('.{name}',)")

    def _items_from(self, path: Path, settings: dict[str, Json], start: int) -> Generator[Json, None, None]:
        with path.open("rb") as file:
            yield from islice(self.items(file, settings), start, None)
