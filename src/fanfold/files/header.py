"""Finds the row that names a table's columns, in a text file or a sheet.

- The header is the first row that spans the table. What stands above it is a title.
- A title is skipped if an empty row follows it, or if the rows below cannot be one column.
- Where another row could as well be the header, or the header looks like data, the user is asked.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from fanfold.base.values import preview
from fanfold.files.errors import Unusable

SAMPLE_ROWS = 100
_VALUE = re.compile(
    r"(?P<number>[-+(]?[$€£]?\d[\d., ]*(?:[eE][-+]?\d+)?[%)]?)"
    r"|(?P<date>\d+[-/:]\d[-\d/:.+ TZ]*)"
    r"|(?P<email>[^@\s]+@[^@\s.]+\.[^@\s]+)"
    r"|(?P<url>\w+://\S+)"
)
_NO_VALUE = re.compile(r"\W*(?:n/?a|nan|null|nil|none|unknown|missing|pending|tbd|)\W*", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass
class Row:
    """A row near the top of a table that is not empty."""

    line: int
    last_line: int
    text: str
    cells: list[str]
    fault: str | None = None
    """Why it cannot be split into cells."""

    @cached_property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @cached_property
    def is_prose(self) -> bool:
        """Whether a space follows each delimiter, as it follows a comma in a sentence."""
        return len(self.filled) > 1 and all(cell.startswith(" ") for cell in self.cells[1:] if cell)

    @property
    def is_one_text(self) -> bool:
        return len(self.filled) == 1 or self.is_prose


def usual_width(rows: list[Row]) -> int:
    """Return the commonest number of cells among the rows that have several."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return max(widths, key=widths.__getitem__, default=1)


def has_columns(rows: list[Row]) -> bool:
    """Whether the delimiter that split these rows makes a table of them, and does not just occur in some."""
    wide = [index for index, row in enumerate(rows) if len(row.cells) > 1]
    return bool(wide) and ((wide[0] == 0 and not rows[0].is_prose) or 2 * len(wide) > len(rows) - wide[0])


def find_header(rows: list[Row], may_be_one_column: bool = False) -> int:
    """Return the header's index. With `may_be_one_column`, the rows' delimiter could as well be part of their text."""
    index = _first_spanning_row(rows) if has_columns(rows) else 0
    if index and (len(rows[0].filled) > 1 or rows[0].fault) and _is_like_data(rows, index):
        index = 0  # The header lacks a name or two, or has a stray quote.
    header = rows[index]
    if header.text.lstrip().startswith(("```", "~~~")):
        raise Unusable("is a Markdown fence, not a header; remove it, and the one that closes it", header.line)
    if index and not _is_below_title(rows, index, may_be_one_column):
        raise _ambiguous(rows[0], header)
    if _is_like_data(rows, index):
        raise Unusable(
            f"{preview(header.text)} looks like data, not like the names of columns; name them with `columns`, "
            f"or set `header_line: {header.line}` if it is the header",
            header.line,
        )
    if rival := _rival_header(rows[index:]):
        raise _ambiguous(header, rival)
    return index


def _first_spanning_row(rows: list[Row]) -> int:
    width = usual_width(rows)
    used = len({n for row in rows if len(row.cells) == width for n, cell in enumerate(row.cells) if cell.strip()})
    for index, row in enumerate(rows):
        is_index_and_one_column = len(row.cells) == used == 2 and not row.cells[0]  # pandas writes a series so.
        if is_index_and_one_column or (len(row.cells) >= used and len(row.filled) > max(used / 2, 1)):
            return index
    return 0


def _is_below_title(rows: list[Row], index: int, may_be_one_column: bool) -> bool:
    title, heads_values = rows[:index], _heads_values(rows, index)
    gap = max((below for below in range(1, index + 1) if _follows_gap(rows, below)), default=0)
    # Cells with no empty row below them may be the top of the table, whose later rows fill more columns.
    if _is_like_data(rows, index) or not all(row.is_one_text for row in title[gap:]):
        return False
    if gap:
        return heads_values or all(row.is_one_text for row in title)
    is_padded = len(title[0].cells) >= len(rows[index].cells)
    if any(row.fault for row in title) or (not is_padded and (rows[index].is_prose or may_be_one_column)):
        return False
    # Padded to the table's width, one word or several lines may be the top of a table that fills only one column.
    may_be_top = is_padded and (index > 1 or " " not in title[0].filled[0])
    is_text = not may_be_top and all(len(row.filled) == 1 for row in title)
    return heads_values or (is_text and len(rows) > 2 * index)


def _rival_header(rows: list[Row]) -> Row | None:
    """Find a row below the first that reads as names too, so that the first may be a title."""
    first = rows[0]
    if all(cell.isidentifier() and cell.islower() for cell in first.filled):
        return None
    for index, row in enumerate(rows[1:5], 1):
        if any(map(_kind, row.filled)):
            break
        is_apart = _follows_gap(rows, index)
        if index == 1 and ((is_apart and len(first.filled) == 1) or (first.is_prose and not row.is_prose)):
            return row
        is_marked = is_apart or rows[index - 1].text.startswith("# ") or (index == 1 and len(rows) > 4)
        if is_marked and len(row.filled) >= len(first.filled) and _heads_values(rows, index):
            return row
    return None


def _follows_gap(rows: list[Row], index: int) -> bool:
    """Whether there is an empty row above this one, in a file that does not have one after every row."""
    gaps = [below.line > above.last_line + 1 for above, below in zip(rows[index - 1 :], rows[index:], strict=False)]
    return gaps[0] and not (len(gaps) > 1 and all(gaps))


def _columns(rows: list[Row], index: int) -> list[tuple[str, list[str]]]:
    """Pair each of a row's cells with the values below it."""
    below = [row.cells for row in rows[index + 1 : index + 21] if len(row.cells) >= len(rows[index].filled)]
    return [
        (cell.strip(), [cells[column].strip() for cells in below if column < len(cells) and cells[column].strip()])
        for column, cell in enumerate(rows[index].cells)
        if not _NO_VALUE.fullmatch(cell[:100])
    ]


def _kind(cell: str) -> str | None:
    match = _VALUE.fullmatch(cell) if len(cell) < 2000 else None
    return match.lastgroup if match else None


def _heads_values(rows: list[Row], index: int) -> bool:
    """Whether a cell is a word above numbers, dates or addresses."""
    return any(values and not _kind(cell) and all(map(_kind, values)) for cell, values in _columns(rows, index))


def _is_like_data(rows: list[Row], index: int) -> bool:
    """Whether a cell is a number, a date or an address, as any below it are. A year may also head a column."""
    return not _heads_values(rows, index) and any(
        _kind(cell) and 2 * sum(_kind(value) == _kind(cell) for value in values) >= len(values)
        for cell, values in _columns(rows, index)
        if not _YEAR.fullmatch(cell) or all(map(_YEAR.fullmatch, values))
    )


def _ambiguous(first: Row, second: Row) -> Unusable:
    return Unusable(
        f"cannot tell whether the header is line {first.line} ({preview(first.text, 50)}) or line {second.line} "
        f"({preview(second.text, 50)}); set `header_line: {first.line}` or `header_line: {second.line}`"
    )
