"""Makes items out of the next stretch of a text file."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TextIO

import msgspec

from fanfold.base.shape import NotJson
from fanfold.base.text import parse_json
from fanfold.base.values import Json, decode, kind_of, preview
from fanfold.files.columns import unnamed
from fanfold.files.errors import Unusable
from fanfold.files.guards import without_guard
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
    rows = Rows(stream, layout["delimiter"], layout["is_spaced"], layout.get("quoted") is not False)
    doubts_quotes = layout["delimiter"] == "\t" and layout.get("quoted") is None
    for cells in rows:
        if doubts_quotes and len(rows.lines) > rows.start + 1:
            _refuse_swallowed_rows(rows.lines[rows.start :], len(names), stretch.lines + rows.start + 1)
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
            named = zip_longest(names, cells, fillvalue="")
            items.append({name or unnamed(n): cell for n, (name, cell) in enumerate(named) if name or cell.strip()})
        if len(items) >= most:
            break
    stretch.lines += len(rows.lines)
    if layout.get("has_guards") and "'" in "".join(rows.lines):
        for item in items:
            if type(item) is dict:
                item.update({name: without_guard(cell) for name, cell in item.items() if cell[:1] == "'"})


def _refuse_swallowed_rows(lines: list[str], width: int, line: int) -> None:
    """Much tab-separated text has no quoting, so two quotes in it may pair up by chance."""
    if all(each.count("\t") + 1 >= width for each in (lines[0], lines[-1])):
        raise Unusable(
            f"opens a quote that closes on line {line + len(lines) - 1}, so these lines may be one row or several; "
            "set `quoted: false` if quotes are only text, or `quoted: true` if they enclose fields",
            line,
        )


def _misfit(cells: list[str], layout: Layout) -> str | None:
    width = len(layout["names"])
    beyond = cells[layout.get("header_fields", width) :]
    if not width <= len(cells) <= layout["most_fields"] or "".join(beyond).strip():
        fix = f"put quotes around a field that holds {preview(layout['delimiter'])}"
        if len(cells) < width:
            fix = "give every column a field, even an empty one"
        return f"has {len(cells)} field{'s' * (len(cells) != 1)}, and the header has {width}; {fix}"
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
