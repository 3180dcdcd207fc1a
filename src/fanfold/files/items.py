"""The items of a `for_each` that come from files: those in one file, a chunk at a time, or the paths of many.

Nothing stays open between chunks. A cursor is JSON and holds all that another process needs to read on.
"""

import glob
import hashlib
import io
import os
import stat
from pathlib import Path
from typing import BinaryIO, TextIO

from fanfold.base import limits
from fanfold.base.text import SIZE_LIMIT
from fanfold.base.values import Json, printable
from fanfold.files.errors import Unusable, describe, reporting
from fanfold.files.formats import Chunk, read_lines, read_list, read_rows
from fanfold.files.layout import Top, read_top
from fanfold.files.scan import scan

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}
_USUAL_DELIMITERS = {"csv": ",", "tsv": "\t"}
_NOT_TEXT = {
    "is a spreadsheet; save the sheet as CSV UTF-8": ".xlsx .xlsm .xlsb .xls .ods .numbers",
    "is compressed; unpack it": ".gz .bz2 .xz .zst .zip .7z .tar .tgz",
    "is not a text file; export its items as CSV or JSON Lines": ".parquet .arrow .feather .avro .sqlite .pdf .docx",
}


class _Cursor(Top):
    position: str
    """What the text stream's `tell` gave, which may be too large for a number in JSON."""
    sha256: str
    stamp: str


def read_items(path: Path, options: dict[str, Json], cursor: Json | None, most: int) -> dict[str, Json]:
    """Return up to `most` items from `cursor` on, or from the start. Only the last chunk may have none.

    The chunk holds `items`; `bad`, the position and the message of each that is the text of a bad row;
    `notes` on all that has been skipped so far; and the next `cursor`, or None at the end.
    A JSON list comes whole, whatever `most` is.
    The first chunk also holds the file's `sha256` and an `estimate` of the number of items.
    """
    with reporting(path, "read"), _open(path) as file:
        format_ = options.get("format") or _format_of(path)
        encoding = options.get("encoding") or "utf-8-sig"
        stamp = _stamp(file)
        if cursor is None:
            if format_ == "json" and os.fstat(file.fileno()).st_size > limits.OUTPUT_BYTES:
                raise Unusable(f"is larger than {SIZE_LIMIT} for a JSON list; write it as JSON Lines, which has none")
            sha256, lines = scan(file, encoding)
        else:
            sha256 = cursor["sha256"]
            if stamp != cursor["stamp"]:
                _check_unchanged(file, sha256)
        file.seek(0)
        with io.TextIOWrapper(file, encoding, newline="") as stream:
            place: _Cursor = cursor or _start(stream, format_, options, sha256)
            result = _read_on(stream, path, format_, {**place, "stamp": stamp}, most)
            if _stamp(file) != stamp:
                _check_unchanged(file, sha256)
    if cursor is None:
        estimate = lines - place["lines"] if result["cursor"] else len(result["items"])
        result.update(sha256=sha256, estimate=estimate)
    return result


def digest(path: Path) -> str:
    """Return a file's SHA-256."""
    with reporting(path, "read"), _open(path) as file:
        return _digest(file)


def matching_paths(pattern: str, folder: Path) -> list[str]:
    """Return the paths that match, sorted. They are relative to `folder` unless the pattern is absolute."""
    with reporting(folder / pattern, "searched"):
        paths = sorted(set(glob.iglob(pattern, root_dir=folder, recursive=True)))
        for path in paths:
            if printable(path) != path:
                raise Unusable(f"matches '{path}', whose name is not UTF-8; rename it")
        return paths


def _format_of(path: Path) -> str:
    extension = path.suffix.lower()
    for reason, extensions in _NOT_TEXT.items():
        if extension in extensions.split():
            raise Unusable(f"{reason} and read that, or set `format` if it is text after all")
    return _FORMATS.get(extension, "lines")


def _open(path: Path) -> io.BufferedReader:
    mode = path.stat().st_mode  # Opening a pipe could wait for ever.
    if stat.S_ISDIR(mode):
        raise Unusable("is a folder; name a file in it, or use `glob` to take its files as the items")
    if not stat.S_ISREG(mode):
        raise Unusable("is a pipe or a device, which a resume could not read again; save it to a file first")
    return path.open("rb")


def _stamp(file: BinaryIO) -> str:
    status = os.fstat(file.fileno())
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _digest(file: io.BufferedReader) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def _check_unchanged(file: io.BufferedReader, sha256: str) -> None:
    if _digest(file) != sha256:
        raise Unusable("has changed since the run began to read it; put it back, or use `retry` to take the new file")


def _start(stream: TextIO, format_: str, options: dict[str, Json], sha256: str) -> _Cursor:
    if stream.read(1) != "\ufeff":  # Most encodings leave the byte order mark in the text.
        stream.seek(0)
    top = Top(layout=None, lines=0, empty=0, title=None)
    if format_ in _USUAL_DELIMITERS:
        top = read_top(stream, _USUAL_DELIMITERS[format_], options.get("delimiter"), options.get("header_line"))
        if top["layout"] is None:
            stream.seek(0, os.SEEK_END)
    elif unused := sorted(options.keys() & {"delimiter", "header_line"}):
        raise Unusable(f"is read as {format_}, where `{unused[0]}` means nothing; set `format: csv`, or remove it")
    return {**top, "position": str(stream.tell()), "sha256": sha256, "stamp": ""}


def _read_on(stream: TextIO, path: Path, format_: str, place: _Cursor, most: int) -> dict[str, Json]:
    stream.seek(int(place["position"]))
    chunk = Chunk(place["lines"], place["empty"])
    while True:
        if format_ == "json":
            chunk.items = read_list(stream)
        elif place["layout"]:
            read_rows(stream, place["layout"], chunk, most)
        else:
            read_lines(stream, format_ == "jsonl", chunk, most)
        position = stream.tell()
        is_end = not stream.read(1)
        if is_end or chunk.items:
            break
        stream.seek(position)
    notes = [place["title"], chunk.empty and f"skipped {chunk.empty:,} empty row{'s' * (chunk.empty > 1)}"]
    return {
        "items": chunk.items,
        "bad": [[index, describe(path, reason, line)] for index, line, reason in chunk.bad],
        "cursor": None if is_end else {**place, "position": str(position), "lines": chunk.lines, "empty": chunk.empty},
        "notes": [describe(path, note) for note in notes if note],
    }
