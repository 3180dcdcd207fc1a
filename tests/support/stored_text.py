"""Reads a file as someone would who looks for secrets in it. What a store has compressed is unpacked first."""

import contextlib
import re
import sqlite3

import zstandard


def text_in(path):
    content = path.read_bytes()
    # A long value is whole only in its row, and one that has been deleted is left only in the file's bytes.
    parts = [content, *(_blobs_in(path) if content.startswith(b"SQLite format 3\0") else ())]
    return b"\n".join([*parts, *(text for part in parts for text in _unpacked(part))]).decode(errors="replace")


def text_in_store(path):
    """The same for a SQLite store, with the files beside it."""
    return text_in(path) + "".join(map(text_in, list(path.parent.glob(f"{path.name}-*"))))


def _blobs_in(path):
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in database.execute(f'SELECT * FROM "{table}"'):
                yield from (cell for cell in row if isinstance(cell, bytes))


def _unpacked(content):
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), content):
        with contextlib.suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(content[frame.start() :])
