"""Telling a table's header from a title above it and from the data below it.

Lines are skipped as a title only on evidence. Where two readings are both likely, the user is asked.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from fanfold.base.values import preview
from fanfold.files.errors import Unusable

_MOST_TITLE_ROWS = 30
_VALUE = re.compile(
    r"(?P<number>[-+(]?[$€£]?\d[\d., ]*(?:[eE][-+]?\d+)?[%)]?)"
    r"|(?P<date>\d+[-/:]\d[-\d/:.+ TZ]*)"
    r"|(?P<email>[^@\s]+@[^@\s.]+\.[^@\s]+)"
    r"|(?P<url>\w+://\S+)"
)
_NO_VALUE = re.compile(r"\W*(?:n/?a|nan|null|nil|none|unknown|missing|pending|tbd|)\W*", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")
_LOWER_CASE_NAME = re.compile(r"[a-z_][a-z0-9_]*")


@dataclass
class Row:
    """A row near the top of a file that is not empty."""

    line: int
    last_line: int
    text: str
    cells: list[str]
    fault: str | None
    """Why it cannot be split into cells."""

    @cached_property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @cached_property
    def is_prose(self) -> bool:
        """Whether a space follows each delimiter, as it follows a comma in a sentence."""
        return len(self.filled) > 1 and all(cell.startswith(" ") for cell in self.cells[1:] if cell)


def usual_width(rows: list[Row]) -> int:
    """Return the commonest number of cells among the rows that have several."""
    wide = [row for row in rows if len(row.cells) > 1]
    widths = Counter(len(row.cells) for row in [row for row in wide if not row.is_prose] or wide)
    return max(widths, key=widths.__getitem__, default=1)


def has_columns(rows: list[Row]) -> bool:
    """Whether the delimiter that split these rows makes a table of them, and does not just occur in some."""
    first = next((index for index, row in enumerate(rows[:_MOST_TITLE_ROWS]) if len(row.cells) > 1), None)
    if first is None:
        return False
    if first == 0 and not rows[0].is_prose:
        return True
    wide = sum(len(row.cells) > 1 for row in rows)
    if wide == 1:
        return first == len(rows) - 1 and (first == 0 or _is_set_apart(rows, first))
    return 2 * wide > len(rows) - first


def find_header(rows: list[Row]) -> int:
    """Return the index of the row that names the columns."""
    is_table = has_columns(rows) and any(len(row.filled) > 1 for row in rows)
    index = _header_of_table(rows) if is_table else _header_of_one_column(rows)
    if _is_like_data(rows, index) and not _is_unlike_data(rows, index):
        header = rows[index]
        raise Unusable(
            f"{preview(header.text)} looks like data, not like the names of columns; add a header above it, "
            f"or set `header_line: {header.line}` if it is one, or `format: lines` to take each line as text",
            header.line,
        )
    return index


def _header_of_table(rows: list[Row]) -> int:
    index = _first_full_row(rows)
    if index == 0:
        if _has_second_header(rows):
            raise _ambiguous(rows[0], rows[1])
        return 0
    title, header = rows[:index], rows[index]
    if _is_like_data(rows, index) and not _is_unlike_data(rows, index):
        return 0
    # These could as well be a header and its first rows.
    doubtful = [row for row in title if (row.fault and not _is_phrase(row)) or not _is_remark(row)]
    if _is_clearly_names(rows, index):
        is_outweighed = len(doubtful) == 1 and not _is_names(doubtful[0]) and _heads_values(rows, index)
        is_title = not doubtful or is_outweighed or _is_set_apart(rows, index)
    elif _is_names(title[0]):
        is_title = False
    elif _is_set_apart(rows, index):
        is_title = not doubtful
    else:
        words = sum(" " not in row.filled[0] and len(row.filled) == 1 for row in title)
        is_narrow = all(len(row.filled) < len(header.filled) for row in title)
        is_title = is_narrow and not doubtful and not header.is_prose and words <= 1
    if is_title:
        return index
    if doubtful and index > 1 and len(rows[0].cells) == len(rows[1].cells) and not _is_set_apart(rows, index):
        return 0
    raise _ambiguous(rows[0], header)


def _first_full_row(rows: list[Row]) -> int:
    """Find the first row that could name every column."""
    width = usual_width(rows)
    body = [row for row in rows if len(row.cells) == width]
    used = sum(any(row.cells[column].strip() for row in body) for column in range(width))
    is_spaced = 2 * sum(row.is_prose for row in body) > len(body)
    top = [(index, row) for index, row in enumerate(rows[:_MOST_TITLE_ROWS]) if is_spaced or not row.is_prose]
    for index, row in top:
        # A header that lacks a name or two is still the header, and gets a message of its own.
        is_nearly_full = len(row.cells) == width and not _is_remark(row) and _is_clearly_names(rows, index)
        if len(row.filled) >= max(used, 2) or (is_nearly_full and 2 * len(row.filled) > used):
            return index
    return 0


def _header_of_one_column(rows: list[Row]) -> int:
    if len(rows) < 2 or _is_names(rows[0]):
        return 0
    is_phrase = " " in rows[0].text.strip()
    for index in range(1, min(len(rows), _MOST_TITLE_ROWS)):
        is_below_comments = all(row.text.startswith("# ") for row in rows[:index]) and rows[index].text[0] != "#"
        is_below_gap = _is_set_apart(rows, index) and all(" " in row.text.strip() for row in rows[1:index])
        if is_below_comments or is_below_gap:
            is_names = _is_clearly_names(rows, index)
            if is_names and (is_phrase or _heads_values(rows, index)):
                return index
            if is_names or (is_phrase and (index == 1 or is_below_comments) and not _is_like_data(rows, index)):
                raise _ambiguous(rows[0], rows[index])
            break
    if _has_second_header(rows):
        raise _ambiguous(rows[0], rows[1])
    return 0


def _has_second_header(rows: list[Row]) -> bool:
    """Whether the second row reads as names too, so that the first may be a title or name groups of columns."""
    if len(rows) < 3 or _is_names(rows[0]):
        return False
    if _is_set_apart(rows, 1):
        return _is_clearly_names(rows, 1)
    names = rows[1].filled
    is_words = len(names) >= len(rows[0].filled) and not any(map(_kind, names))
    return is_words and len(rows) > 4 and _heads_values(rows, 1)


def _is_remark(row: Row) -> bool:
    return len(row.filled) == 1 or row.is_prose or row.filled[0].startswith("#") or row.filled[0].endswith(":")


def _is_phrase(row: Row) -> bool:
    return " " in row.text.strip() and not re.search(r"[,;|]\S|\t", row.text)


def _is_names(row: Row) -> bool:
    return all(map(_LOWER_CASE_NAME.fullmatch, row.filled))


def _is_set_apart(rows: list[Row], index: int) -> bool:
    """Whether there is an empty row above this one, in a file that does not have one after every row."""
    gaps = [below.line > above.last_line + 1 for above, below in zip(rows[index - 1 :], rows[index:], strict=False)]
    return gaps[0] and not (len(gaps) > 1 and all(gaps))


def _columns(rows: list[Row], index: int) -> list[tuple[str, list[str]]]:
    """Pair each of a row's cells with the values below it."""
    below = [row.cells for row in rows[index + 1 : index + 21] if len(row.cells) >= len(rows[index].filled)]
    columns = (
        (cell.strip(), [cells[column].strip() for cells in below if column < len(cells) and cells[column].strip()])
        for column, cell in enumerate(rows[index].cells)
    )
    return [(cell, values) for cell, values in columns if values and not _NO_VALUE.fullmatch(cell)]


def _kind(cell: str) -> str | None:
    match = _VALUE.fullmatch(cell) if len(cell) < 2000 else None
    return match.lastgroup if match else None


def _is_like_data(rows: list[Row], index: int) -> bool:
    """Whether a cell is a number, a date or an address, as those below it are. A year may also head a column."""
    return any(
        _kind(cell) and 2 * sum(_kind(value) == _kind(cell) for value in values) > len(values)
        for cell, values in _columns(rows, index)
        if not _YEAR.fullmatch(cell) or all(map(_YEAR.fullmatch, values))
    )


def _heads_values(rows: list[Row], index: int) -> bool:
    """Whether a cell is a word above numbers, dates or addresses."""
    return any(not _kind(cell) and all(map(_kind, values)) for cell, values in _columns(rows, index))


def _is_unlike_data(rows: list[Row], index: int) -> bool:
    """Whether a cell heads values, or is a lower-case name above text that is not lower-case."""
    return _heads_values(rows, index) or any(
        _LOWER_CASE_NAME.fullmatch(cell) and not any(value[0].islower() for value in values)
        for cell, values in _columns(rows, index)
    )


def _is_clearly_names(rows: list[Row], index: int) -> bool:
    return _is_unlike_data(rows, index) and not _is_like_data(rows, index)


def _ambiguous(first: Row, second: Row) -> Unusable:
    return Unusable(
        f"cannot tell whether the header is line {first.line} ({preview(first.text, 50)}) or line {second.line} "
        f"({preview(second.text, 50)}); set `header_line: {first.line}` or `header_line: {second.line}`"
    )
