"""Makes items out of the next stretch of a text file."""

import re
from dataclasses import dataclass, field
from typing import TextIO

import msgspec

from fanfold.base.shape import NotJson
from fanfold.base.text import parse_json
from fanfold.base.values import Json, decode, kind_of, preview
from fanfold.files.errors import Unusable
from fanfold.files.layout import Layout
from fanfold.files.rows import STRETCH_CHARACTERS, Rows


@dataclass(slots=True)
class Stretch:
    """The items being gathered, and the counts for the file so far."""

    lines: int
    empty: int
    items: list[Json] = field(default_factory=list)
    bad: list[tuple[int, int, str]] = field(default_factory=list)
    """The position in `items`, the line and the reason."""

    def add_bad(self, text: str, line: int, reason: str) -> None:
        self.bad.append((len(self.items), line, reason))
        self.items.append(text)


def read_rows(stream: TextIO, layout: Layout, stretch: Stretch, most: int) -> None:
    names, items = layout["names"], stretch.items
    plain_width = len(names) if all(names) else -1
    rows = Rows(stream, layout["delimiter"], layout["is_spaced"])
    for cells in rows:
        if cells and len(cells) == plain_width and cells[0].strip():
            items.append(dict(zip(names, cells)))  # noqa: B905 - A keyword costs a fifth of this loop's time.
        elif cells is None:
            stretch.add_bad(rows.text(), stretch.lines + rows.start + 1, rows.fault)
        elif not "".join(cells).strip():
            stretch.empty += 1
        elif reason := _misfit(cells, layout):
            if len(rows.lines) > rows.start + 1:
                reason += f" (a quote carries this row on to line {stretch.lines + len(rows.lines)})"
            stretch.add_bad(rows.text(), stretch.lines + rows.start + 1, reason)
        else:
            item = dict(zip(names, cells, strict=False))
            item.pop("", None)
            items.append(item)
        if len(items) >= most:
            break
    stretch.lines += len(rows.lines)


def _misfit(cells: list[str], layout: Layout) -> str | None:
    names = layout["names"]
    width = len(names)
    if not width <= len(cells) <= layout["most_fields"] or "".join(cells[width:]).strip():
        fix = f"put quotes around a field that holds {preview(layout['delimiter'])}"
        if len(cells) < width:
            fix = "give every column a field, even an empty one"
        return f"has {len(cells)} field{'s' * (len(cells) != 1)}, and the header has {width}; {fix}"
    if "" in names:
        for column, name in enumerate(names):
            if not name and cells[column].strip():
                return f"has {preview(cells[column], 40)} in column {column + 1}, which has no name; name it"
    return None


def read_lines(stream: TextIO, is_json: bool, stretch: Stretch, most: int) -> None:
    items = stretch.items
    size = 0
    for line in iter(stream.readline, ""):
        stretch.lines += 1
        size += len(line)
        if line.isspace():
            stretch.empty += 1
        elif not is_json:
            items.append(line.rstrip("\r\n"))
        else:
            try:
                items.append(parse_json(line))
            except NotJson as error:
                stretch.add_bad(line.rstrip("\r\n"), stretch.lines, error.reason)
        if len(items) >= most or size > STRETCH_CHARACTERS:
            break


def read_list(stream: TextIO) -> list[Json]:
    text = stream.read()
    try:
        value = parse_json(text)
    except NotJson as error:
        raise _not_json(text, error) from None
    if not isinstance(value, list):
        raise Unusable(
            f"holds {kind_of(value)}, not a list; put the items in [ ], or set `format: jsonl` for one on each line"
        )
    return value


def _not_json(text: str, refusal: NotJson) -> Unusable:
    try:
        decode(text)
    except msgspec.DecodeError as error:
        offset = re.search(r" \(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(offset[1])) + 1 if offset else None
        cause = str(error).replace(offset[0], "") if offset else str(error)
        return Unusable(
            f"is not valid JSON ({cause}); mend it, or set `format: jsonl` if it has an item on each line", line
        )
    except RecursionError:
        pass
    return Unusable(refusal.reason)
