"""Working out from the top of a delimited file how it is laid out: its delimiter, its header and its columns."""

import re
from collections import Counter
from typing import TextIO, TypedDict

from fanfold.base.values import preview
from fanfold.files.errors import Unusable
from fanfold.files.header import Row, find_header, has_columns, usual_width
from fanfold.files.rows import Rows

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t| ]*[\r\n]*', re.IGNORECASE)


class Layout(TypedDict):
    delimiter: str
    is_spaced: bool
    """Whether a space follows each delimiter."""
    names: list[str]
    """One for each column, and blank for an empty one."""
    most_fields: int
    """How far a row may be padded with empty fields."""


class Top(TypedDict):
    layout: Layout | None
    """None if the file has no rows, or is not delimited."""
    lines: int
    """How many lines come before the data."""
    empty: int
    title: str | None
    """A note on what was skipped above the header."""


def read_top(stream: TextIO, usual: str, delimiter: str | None, header_line: int | None) -> Top:
    """Read up to the first row of data. `usual` is the delimiter that the file's format suggests."""
    origin = stream.tell()
    declared = _SEPARATOR_LINE.fullmatch(stream.readline()) if header_line != 1 else None
    if declared:
        delimiter = delimiter or declared[1]
    skipped = header_line - 1 if header_line else int(bool(declared))
    _go_to(stream, origin, skipped)
    start = stream.tell()
    samples = {each: _sample(stream, start, skipped, each) for each in delimiter or _DELIMITERS}
    delimiter = delimiter or _choose_delimiter(samples, usual, header_line)
    rows = samples[delimiter]
    if header_line and (not rows or rows[0].line != header_line):
        raise Unusable("has no names of columns; set `header_line` to the line that has them", header_line)
    if not rows:
        return Top(layout=None, lines=0, empty=0, title=None)

    index = 0 if header_line else find_header(rows)
    header = rows[index]
    is_spaced = header.is_prose and delimiter != " "
    if is_spaced:
        _go_to(stream, origin, header.line - 1)
        table = _sample(stream, stream.tell(), header.line - 1, delimiter, is_spaced)
    else:
        table = rows[index:]
    layout = _lay_out(table[0], table[1:], delimiter, is_spaced)
    _go_to(stream, origin, table[0].last_line)
    empty = header.line - 1 - skipped - sum(row.last_line - row.line + 1 for row in rows[:index])
    title = None
    if index:
        quoted = ", ".join(preview(row.text.rstrip(delimiter), 60) for row in rows[: min(index, 3)])
        title = f"skipped the title above the header on line {header.line}: {quoted}{', ...' if index > 3 else ''}"
    elif skipped > bool(declared):
        title = f"skipped what is above the header on line {header.line}"
    return Top(layout=layout, lines=table[0].last_line, empty=empty, title=title)


def _go_to(stream: TextIO, origin: int, lines: int) -> None:
    stream.seek(origin)
    for _ in range(lines):
        if not stream.readline():
            break


def _sample(stream: TextIO, start: int, lines_before: int, delimiter: str, is_spaced: bool = False) -> list[Row]:
    stream.seek(start)
    sample: list[Row] = []
    while len(sample) < 3:  # One stretch is enough, unless its rows are empty or huge.
        rows = Rows(stream, delimiter, is_spaced)
        for cells in rows:
            if cells is None or "".join(cells).strip():
                first, last = lines_before + rows.start + 1, lines_before + len(rows.lines)
                sample.append(Row(first, last, rows.text(), cells or [rows.text()], None if cells else rows.fault))
                if len(sample) == _SAMPLE_ROWS:
                    break
        if not rows.lines:
            break
        lines_before += len(rows.lines)
    return sample


def _choose_delimiter(samples: dict[str, list[Row]], usual: str, header_line: int | None) -> str:
    if not all(samples.values()):
        return next(each for each, rows in samples.items() if not rows)  # There is nothing but that delimiter.
    fitting = [each for each, rows in samples.items() if has_columns(rows)]
    if usual == "\t" and usual in fitting:
        return usual
    if header_line:
        fitting = [each for each, rows in samples.items() if len(rows[0].cells) > 1]
    elif usual == "\t":
        fitting = [each for each in fitting if not all(row.is_prose for row in samples[each][1:])]
    if not fitting:
        return usual
    # The samples may end on different lines, so compare the stretch that they share.
    end = min((samples[each][-1].line for each in fitting if len(samples[each]) == _SAMPLE_ROWS), default=None)
    scores = {each: _score([row for row in samples[each] if end is None or row.line <= end]) for each in fitting}
    best = [each for each in fitting if scores[each] == max(scores.values())]
    if len(best) > 1:
        choices = " or ".join(f"`delimiter: {preview(each)}`" for each in best)
        raise Unusable(f"cannot tell which character separates the columns; set {choices}")
    return best[0]


def _score(rows: list[Row]) -> tuple[int, int, int]:
    """Rate a delimiter: by the rows that it splits, then by how evenly, then by how little it looks like prose."""
    width = usual_width(rows)
    start = next((index for index, row in enumerate(rows) if len(row.cells) == width), 0)
    wide = [row for row in rows if len(row.cells) > 1]
    misfits = sum(len(row.cells) != width for row in rows[start:])
    return len(wide), -misfits, -sum(row.is_prose for row in wide)


def _lay_out(header: Row, body: list[Row], delimiter: str, is_spaced: bool) -> Layout:
    if header.fault:
        raise Unusable(f"the header {header.fault}", header.line)
    names = [cell.strip() for cell in header.cells]
    otherwise = "or set `header_line` if this is not the header"
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise Unusable(
                f"{count} columns are named {preview(name)}; give each its own name, {otherwise}", header.line
            )
    for column in (column for column, name in enumerate(names) if not name):
        for row in body:
            if len(row.cells) == len(names) and row.cells[column].strip():
                found = f"line {row.line} has {preview(row.cells[column], 40)} in it"
                raise Unusable(f"column {column + 1} has no name, and {found}; name it, {otherwise}", header.line)
    most_fields = max(len(names), usual_width(body))
    while not names[-1]:
        names.pop()
    return Layout(delimiter=delimiter, is_spaced=is_spaced, names=names, most_fields=most_fields)
