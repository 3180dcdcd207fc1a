"""Splitting delimited text into rows, where a stray quote spoils one line and no more."""

import importlib.util
from collections.abc import Iterator
from typing import Any, TextIO

from fanfold.base import limits
from fanfold.base.values import preview
from fanfold.files.errors import Unusable

STRETCH_CHARACTERS = limits.MB
"""About how much text is read at one go."""
_RUNAWAY_LINES = 1000


def _private_csv_module() -> Any:
    """Load the parser anew: its limit on a field's size is per module, and the host's must stay as it is."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.OUTPUT_BYTES)
    return module


_csv = _private_csv_module()


class Rows:
    """The rows in the next stretch of a stream. After each row, the stream stands right behind it."""

    def __init__(self, stream: TextIO, delimiter: str, is_spaced: bool, is_quoted: bool) -> None:
        self.lines: list[str] = []
        """The lines of all the rows so far."""
        self.start = 0
        """Where in `lines` the latest row starts."""
        self.fault = ""
        """What is wrong with the latest row that came as None."""
        self._stream = stream
        self._mark = stream.tell(), 0
        """A place in the stream, and how many of `lines` come before it."""
        self._has_run_away = False
        self._delimiter = delimiter
        self._dialect = {"skipinitialspace": is_spaced, "quoting": _csv.QUOTE_MINIMAL if is_quoted else _csv.QUOTE_NONE}
        self._size = 0

    def __iter__(self) -> Iterator[list[str] | None]:
        lines = self.lines
        while self._size <= STRETCH_CHARACTERS:
            self.start = len(lines)
            try:
                for cells in _csv.reader(self._feed(), delimiter=self._delimiter, strict=True, **self._dialect):
                    yield cells
                    if self._size > STRETCH_CHARACTERS:
                        break
                    self.start = len(lines)
                return
            except _csv.Error as error:
                yield self._recover(is_closed="expected after" in str(error))

    def text(self) -> str:
        """Return the latest row as it is written."""
        return "".join(self.lines[self.start :]).rstrip("\r\n")

    def _feed(self) -> Iterator[str]:
        keep = self.lines.append
        is_long = False
        for line in iter(self._stream.readline, ""):
            keep(line)
            self._size += len(line)
            yield line
            # Only an open quote asks for a line past the stretch. See that it closes before holding any more.
            if self._size > STRETCH_CHARACTERS:
                if self._size > limits.OUTPUT_BYTES or not (is_long or self._has_quote_ahead()):
                    return
                is_long = True

    def _has_quote_ahead(self) -> bool:
        place = self._stream.tell()
        blocks = (self._stream.read(limits.MB) for _ in range(limits.OUTPUT_BYTES // limits.MB))
        found = any('"' in block for block in blocks)
        self._stream.seek(place)
        return found

    def _recover(self, is_closed: bool) -> list[str] | None:
        """Give up on the row's first line alone, so that the lines which its quote took in are read again."""
        if len(self.lines) > self.start + 1:
            is_closed = False
            self._rewind(self.start + 1)
        if is_closed and self._delimiter == "\t":
            return self.text().split("\t")  # Much tab-separated text has no quoting: its quotes are data.
        cause = "has text after a closing quote" if is_closed else "opens a quote that is not closed"
        self.fault = f'{cause}; put the whole field in quotes, and write each quote inside it as ""'
        return None

    def _rewind(self, kept: int) -> None:
        if len(self.lines) - kept > _RUNAWAY_LINES:
            if self._has_run_away:  # Reading to the end again for every row would take for ever.
                raise Unusable(
                    f"has quotes that do not pair up, row after row, as in {preview(self.lines[self.start])}; "
                    "export it again, or set `quoted: false` if its quotes are only text"
                )
            self._has_run_away = True
        self._size -= sum(map(len, self.lines[kept:]))
        del self.lines[kept:]
        place, before = self._mark
        self._stream.seek(place)
        for _ in range(kept - before):
            self._stream.readline()
        self._mark = self._stream.tell(), kept
