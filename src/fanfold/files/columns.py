"""Names a table's columns, and says what was skipped on the way to its rows."""

from collections import Counter

from fanfold.base.values import preview
from fanfold.files.errors import Unusable
from fanfold.files.header import Row


def column_names(header: Row, body: list[Row]) -> list[str]:
    """A column with no name and, so far, no values is only padding, and its name is left blank."""
    if header.fault:
        raise Unusable(f"the header {header.fault}", header.line)
    given = [cell.strip() for cell in header.cells]
    names = [name or unnamed(column) for column, name in enumerate(given)]
    for name, count in Counter(names).items():
        if count > 1:
            raise Unusable(
                f"{count} columns are named {preview(name)}; give each its own name, or set "
                f"`header_line: {header.line}` and `columns` to rename them",
                header.line,
            )
    used = {column for row in body for column, cell in enumerate(row.cells) if cell.strip()}
    return [name if given[column] or column in used else "" for column, name in enumerate(names)]


def unnamed(column: int) -> str:
    return f"column_{column + 1}"


def no_header_at(line: int) -> Unusable:
    return Unusable("has no names of columns; set `header_line` to the line that has them", line)


def title_note(title: list[Row], header: Row) -> str | None:
    quoted = ", ".join(preview(", ".join(row.filled), 60) for row in title[:3]) + ", ..." * (len(title) > 3)
    return f"skipped the title above the header on line {header.line}: {quoted}" if title else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
