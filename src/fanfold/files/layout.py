"""Works out from the top of a delimited file how it is laid out: its delimiter, its header and its columns."""

import re
from typing import NotRequired, TextIO, TypedDict

from fanfold.base.values import Json, preview
from fanfold.files.columns import column_names, no_header_at, title_note
from fanfold.files.errors import Unusable
from fanfold.files.header import SAMPLE_ROWS, Row, find_header, has_columns, usual_width
from fanfold.files.rows import Rows

_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t| ]*[\r\n]*', re.IGNORECASE)


class Layout(TypedDict):
    """It is recorded in cursors. Those of 0.1.0 lack the members that are not required."""

    delimiter: str
    is_spaced: bool
    """Whether a space follows each delimiter."""
    names: list[str]
    """One for each column up to the last that is in use, and blank for an empty one."""
    most_fields: int
    """How far a row may be padded with empty fields."""
    header_fields: NotRequired[int]
    quoted: NotRequired[bool | None]
    has_guards: NotRequired[bool]


class Top(TypedDict):
    layout: Layout | None
    """None if the file has no rows, or is not delimited."""
    lines: int
    """How many lines come before the data."""
    empty: int
    title: str | None
    """A note on what was skipped above the header."""


def read_top(stream: TextIO, usual: str, settings: dict[str, Json]) -> Top:
    """Read up to the first row of data. `usual` is the delimiter that the file's format suggests."""
    origin, header_line, columns = stream.tell(), settings.get("header_line"), settings.get("columns")
    declared = _SEPARATOR_LINE.fullmatch(stream.readline()) if header_line != 1 else None
    given = settings.get("delimiter") or (declared and declared[1]) or (usual if len(columns or ()) == 1 else None)
    skipped = header_line - 1 if header_line else int(bool(declared))

    def sample(delimiter: str, lines_before: int = skipped, is_spaced: bool = False) -> list[Row]:
        _go_to(stream, origin, lines_before)
        return _sample(stream, lines_before, delimiter, is_spaced, settings.get("quoted") is not False)

    samples = {each: sample(each) for each in given or _DELIMITERS}
    delimiter = given or _choose_delimiter(samples, usual, is_at_table=bool(header_line or columns))
    rows = samples[delimiter]
    if header_line and (not rows or rows[0].line != header_line):
        raise no_header_at(header_line)
    if not rows:
        return Top(layout=None, lines=0, empty=0, title=None)

    unsplit = [len(row.cells) == 1 and not row.fault for row in samples[given or usual]]
    may_be_one_column = delimiter != (given or usual) and 2 * sum(unsplit) >= len(unsplit)
    index = 0 if header_line or columns else find_header(rows, may_be_one_column)
    is_spaced = rows[index].is_prose and delimiter != " "
    first, *body = sample(delimiter, rows[index].line - 1, is_spaced) if is_spaced else rows[index:]
    names = list(columns or column_names(first, body))
    layout = Layout(
        delimiter=delimiter,
        is_spaced=is_spaced,
        names=names,
        most_fields=max(len(names), usual_width([first, *body] if columns else body)),
        header_fields=len(names),
        quoted=settings.get("quoted"),
    )
    while names and not names[-1]:
        names.pop()
    lines = first.line - 1 if columns and not header_line else first.last_line
    _go_to(stream, origin, lines)
    empty = first.line - 1 - skipped - sum(row.last_line - row.line + 1 for row in rows[:index])
    above = f"skipped what is above the header on line {first.line}" if skipped > bool(declared) else None
    return Top(layout=layout, lines=lines, empty=empty, title=title_note(rows[:index], first) or above)


def _go_to(stream: TextIO, origin: int, lines: int) -> None:
    stream.seek(origin)
    for _ in range(lines):
        if not stream.readline():
            break


def _sample(stream: TextIO, lines_before: int, delimiter: str, is_spaced: bool, is_quoted: bool) -> list[Row]:
    sample: list[Row] = []
    while len(sample) < 3:  # One stretch is enough, unless its rows are empty or huge.
        rows = Rows(stream, delimiter, is_spaced, is_quoted)
        for cells in rows:
            if cells is None or "".join(cells).strip():
                first, last = lines_before + rows.start + 1, lines_before + len(rows.lines)
                sample.append(Row(first, last, rows.text(), cells or [rows.text()], None if cells else rows.fault))
                if len(sample) == SAMPLE_ROWS:
                    break
        if not rows.lines:
            break
        lines_before += len(rows.lines)
    return sample


def _choose_delimiter(samples: dict[str, list[Row]], usual: str, is_at_table: bool) -> str:
    """Take the one that splits the most rows, and the most evenly."""
    if not all(samples.values()):
        return next(each for each, rows in samples.items() if not rows)  # There is nothing but that delimiter.
    fitting = [each for each, rows in samples.items() if (len(rows[0].cells) > 1 if is_at_table else has_columns(rows))]
    if usual == "\t" and (usual in fitting or all(len(samples[each][0].cells) == 1 for each in fitting)):
        return usual
    # The samples may end on different lines, so compare the stretch that they share.
    end = min((samples[each][-1].line for each in fitting if len(samples[each]) == SAMPLE_ROWS), default=None)
    scores = {each: _score([row for row in samples[each] if end is None or row.line <= end]) for each in fitting}
    best = [each for each in fitting if scores[each] == max(scores.values())]
    if len(best) > 1:
        choices = " or ".join(f"`delimiter: {preview(each)}`" for each in best)
        raise Unusable(f"cannot tell which character separates the columns; set {choices}")
    return best[0] if best else usual


def _score(rows: list[Row]) -> tuple[int, int]:
    width = usual_width(rows)
    start = next((index for index, row in enumerate(rows) if len(row.cells) == width), 0)
    return sum(len(row.cells) > 1 for row in rows), -sum(len(row.cells) != width for row in rows[start:])
