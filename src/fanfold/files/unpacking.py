"""Item files that cannot be read from the middle are unpacked once, to scratch space, and read from there."""

import gzip
import io
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fanfold.base import limits
from fanfold.files.errors import Unusable
from fanfold.files.scratch import Extent, Scratch

_BLOCK_BYTES = limits.MB // 16
_GZIP_BYTES, _GZIP_RATIO = 256 * limits.MB, 200
"""Past this size, a gzip file may unpack to only so many times its own. Real tables stay far below that."""


class Unpacked:
    """What several files hold, in one open file. Its room is given back whenever none of them is being read."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[Path, str], tuple[object, list[Extent]]] = {}
        self._scratch = Scratch()
        self._lock = threading.Lock()

    def blocks(self, path: Path, unpack: Callable[[], Iterable[bytes]], part: str = "") -> list[Extent]:
        status = path.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        known, blocks = self._blocks.get((path, part), (None, []))
        if known != version:
            blocks = [self._keep(block, path.parent) for block in unpack()]
            self._blocks[path, part] = version, blocks
        return blocks

    def forget(self, path: Path, part: str = "") -> None:
        self._blocks.pop((path, part), None)
        if not self._blocks:
            self.clear()

    def clear(self) -> None:
        self._blocks, self._scratch = {}, Scratch()  # Its file closes once no reader refers to it.

    def _keep(self, block: bytes, folder: Path) -> Extent:
        with self._lock:
            try:  # The folder for temporary files comes second, since it is often small, or is memory.
                return self._scratch.write(block, folder)
            except OSError:
                return self._scratch.write(block, Path(tempfile.gettempdir()))


def gunzip(path: Path) -> Iterator[bytes]:
    size = 0
    with path.open("rb") as packed, gzip.open(packed) as file:
        if packed.peek(2)[:2] != b"\x1f\x8b":
            raise Unusable("is not a gzip file; fetch it again, or take .gz off its name if it is already unpacked")
        try:
            while block := file.read(_BLOCK_BYTES):
                size += len(block)
                if size > max(_GZIP_BYTES, _GZIP_RATIO * packed.tell()):
                    raise Unusable(
                        f"unpacks to more than {_GZIP_BYTES // limits.MB} MB and {_GZIP_RATIO} times its size, which "
                        "is the limit; if that is right, unpack it and read that"
                    )
                yield block
        except EOFError:
            raise Unusable("is cut off before its end; fetch or compress it again") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise Unusable(f"is a damaged gzip file ({error}); fetch or compress it again") from None


class GunzippedFile(io.RawIOBase):
    """Reads the blocks of `gunzip`, which are all of one size but the last."""

    def __init__(self, blocks: list[Extent]) -> None:
        self._blocks, self._position = blocks, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = sum(block.length for block in self._blocks) if whence == io.SEEK_END else self._position * whence
        self._position = start + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        index, offset = divmod(self._position, _BLOCK_BYTES)
        data = self._blocks[index].read()[offset : offset + len(buffer)] if index < len(self._blocks) else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
