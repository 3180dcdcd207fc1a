"""The text formats. They override `read`, as a cursor can hold the very place in the text at which to read on.

A format that cannot do that needs only `items`, as in `docs/extending.md`.
"""

import io
import os
from itertools import chain
from pathlib import Path
from typing import BinaryIO, ClassVar, TextIO

import msgspec

from fanfold.base import limits
from fanfold.base.text import SIZE_LIMIT
from fanfold.base.values import Json
from fanfold.files.columns import counted
from fanfold.files.csv_text import CsvText, as_objects
from fanfold.files.errors import Unusable, describe
from fanfold.files.formats import FileFormat, Results
from fanfold.files.guards import without_guard
from fanfold.files.layout import Top, read_top
from fanfold.files.scan import scan
from fanfold.files.sources import Chunk
from fanfold.files.text_items import Stretch, read_lines, read_list, read_rows

_decode_lines = msgspec.json.Decoder().decode_lines


class _Text(FileFormat):
    is_json: ClassVar[bool] = False
    reading_settings: ClassVar[tuple[str, ...]] = ("encoding",)

    def read(self, path: Path, settings: dict[str, Json], cursor: dict[str, Json] | None, most: int) -> Chunk:
        """Only the last chunk may have no items."""
        encoding = settings.get("encoding") or "utf-8-sig"
        with self.open(path) as file:
            lines = 0 if cursor else scan(file, encoding)
            file.seek(0)
            with io.TextIOWrapper(file, encoding, newline="") as stream:
                place = cursor or self._start(stream, settings)
                chunk = self._read_on(stream, path, place, most)
        if cursor is None:
            chunk.estimate = lines - place["lines"] if chunk.cursor else len(chunk.items)
        return chunk

    def _read_top(self, stream: TextIO, settings: dict[str, Json]) -> Top:
        return Top(layout=None, lines=0, empty=0, title=None)

    def _read_stretch(self, stream: TextIO, place: dict[str, Json], stretch: Stretch, most: int) -> None:
        read_lines(stream, self.is_json, stretch, most)

    def _start(self, stream: TextIO, settings: dict[str, Json]) -> dict[str, Json]:
        if stream.read(1) != "\ufeff":  # Most encodings leave the byte order mark in the text.
            stream.seek(0)
        # A text stream's position may be too large for a number in JSON.
        return {**self._read_top(stream, settings), "position": str(stream.tell())}

    def _read_on(self, stream: TextIO, path: Path, place: dict[str, Json], most: int) -> Chunk:
        stretch, position, is_end = Stretch(place["lines"], place["empty"]), int(place["position"]), False
        while not is_end and not stretch.items:
            stream.seek(position)
            self._read_stretch(stream, place, stretch, most)
            position = stream.tell()
            is_end = not stream.read(1)
        notes = [place["title"], stretch.empty and f"skipped {counted(stretch.empty, 'empty row')}"]
        return Chunk(
            stretch.items,
            None if is_end else {**place, "position": str(position), "lines": stretch.lines, "empty": stretch.empty},
            [(index, describe(path, reason, line)) for index, line, reason in stretch.bad],
            [describe(path, note) for note in notes if note],
        )


class Lines(_Text):
    """Any file whose extension no format has."""


class JsonLines(_Text):
    is_json, extensions = True, (".jsonl", ".ndjson")

    def write(self, results: Results, file: BinaryIO) -> None:
        file.writelines(results.blocks())


class JsonList(_Text):
    """It comes whole, in one chunk."""

    extensions = (".json",)

    def read(self, path: Path, settings: dict[str, Json], cursor: dict[str, Json] | None, most: int) -> Chunk:
        with self.open(path) as file:
            size = file.seek(0, os.SEEK_END)
        if size > limits.OUTPUT_BYTES:
            raise Unusable(f"is larger than {SIZE_LIMIT} for a JSON list; write it as JSON Lines, which has none")
        return super().read(path, settings, cursor, most)

    def _read_stretch(self, stream: TextIO, place: dict[str, Json], stretch: Stretch, most: int) -> None:
        stretch.items = read_list(stream)

    def write(self, results: Results, file: BinaryIO) -> None:
        separator = b"[\n"
        for block in results.blocks():
            file.write(separator + block.removesuffix(b"\n").replace(b"\n", b",\n"))
            separator = b",\n"
        file.write(b"\n]\n" if file.tell() else b"[]\n")


class Tsv(_Text):
    extensions: ClassVar[tuple[str, ...]] = (".tsv",)
    reading_settings = ("encoding", "delimiter", "header_line", "columns", "quoted")
    usual_delimiter = "\t"

    def _read_top(self, stream: TextIO, settings: dict[str, Json]) -> Top:
        top = read_top(stream, self.usual_delimiter, settings)
        if top["layout"] is None:  # It has no rows.
            stream.seek(0, os.SEEK_END)
        return top

    def _read_stretch(self, stream: TextIO, place: dict[str, Json], stretch: Stretch, most: int) -> None:
        if place["layout"]:
            read_rows(stream, place["layout"], stretch, most)


class Csv(Tsv):
    extensions, usual_delimiter = (".csv",), ","

    def _read_top(self, stream: TextIO, settings: dict[str, Json]) -> Top:
        top = super()._read_top(stream, settings)
        if layout := top["layout"]:
            layout["names"], layout["has_guards"] = list(map(without_guard, layout["names"])), True
        return top

    def write(self, results: Results, file: BinaryIO) -> None:
        # The first block nearly always has every column, which saves a pass. If not, the first pass finds the rest.
        names: dict[str, None] = {}
        while (guarded := _write_table(names, results, file)) is None:
            file.seek(0)
            file.truncate()
        if guarded:
            results.notes.append(
                f"put a ' before {counted(guarded, 'cell')} that a spreadsheet would run as a formula; to keep such "
                "text as it is, write .xlsx or set `escape_formulas: false`"
            )


def _write_table(names: dict[str, None], results: Results, file: BinaryIO) -> int | None:
    """Add every key to `names`. Return how many cells were guarded, or None if the header lacked some names."""
    width, text = None, CsvText(results.settings.get("escape_formulas", True))
    for block in results.blocks():
        objects = as_objects(_decode_lines(block))
        if not names.keys() >= set().union(*objects):  # A set is faster to make, but has no order.
            names.update(dict.fromkeys(chain.from_iterable(objects)))
        if width is None:
            width = len(names)
            file.write(text.lines([name] for name in names))
        if width == len(names):
            file.write(text.lines([row.get(name) for row in objects] for name in names))
    return text.guarded if width in (None, len(names)) else None
