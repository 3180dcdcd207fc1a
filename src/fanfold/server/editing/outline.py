"""The outline of a YAML or JSON text: a tree of spans that says where each key and value lies, and how it is written.

The text has been read once already, so nothing here checks for mistakes. The parser gives no positions for colons,
dashes and commas, so `Outline.entries` finds those in the text between the spans.

The words for styles are YAML's. A *block* collection has an entry a line, and a *flow* collection is in brackets, as
all of JSON is. A *block scalar* is text on the lines below a `|` or `>`.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

import yaml

from fanfold.base.values import Json
from fanfold.document.syntax import JSON_TOKEN, plain_value

ALIAS = "*"
BLOCK = "block"
FLOW = "flow"
BLOCK_SCALARS = ("|", ">")

_LINE_BREAK = re.compile(r"\r\n?|\n")
_FILLER = re.compile(r"(?:[ \t\r\n]+|#[^\r\n]*)*+")


@dataclass(slots=True)
class Span:
    """One key or value."""

    data: Json
    start: int
    end: int
    style: str
    """`BLOCK`, `FLOW`, `ALIAS`, or the character that opens a scalar: empty if it is plain."""
    anchor: str | None = None
    """The anchor that it defines or, for an alias, repeats."""
    is_linked: bool = False
    """Whether it is, or holds, an anchor or an alias."""
    parts: list[Span] = field(default_factory=list)
    """A list's members, or a mapping's keys and values by turns."""

    @property
    def is_merge_key(self) -> bool:
        return self.data == "<<" and not self.style


@dataclass(slots=True)
class Entry:
    """A member of a list, or a key with its value."""

    key: Span | None
    value: Span
    start: int
    mark: int
    """The position just past its colon or dash."""
    end: int


class Outline:
    def __init__(self, text: str, is_json: bool) -> None:
        self.newline = found[0] if (found := _LINE_BREAK.search(text)) else "\n"
        self.text = text if text.endswith(("\n", "\r")) or not text else text + self.newline
        """The text, with a line break added if its last line had none."""
        self.is_json = is_json
        self._line_starts = [0, *(found.end() for found in _LINE_BREAK.finditer(self.text))]
        self.root = self._read_json() if is_json else self._read_yaml()

    def line_start(self, position: int) -> int:
        return self._line_starts[bisect_right(self._line_starts, position) - 1]

    def next_line(self, position: int) -> int:
        return self._line_starts[min(bisect_right(self._line_starts, position), len(self._line_starts) - 1)]

    def column(self, position: int) -> int:
        return position - self.line_start(position)

    def opens_line(self, position: int) -> bool:
        """Whether only indentation comes before a position. The look back is bounded, as JSON may be one long line."""
        return not self.text[max(self.line_start(position), position - 1000) : position].strip(" \t")

    def skip_filler(self, position: int) -> int:
        """Go past spaces, line breaks and comments."""
        found = _FILLER.match(self.text, position)
        return found.end() if found else position

    def body(self, span: Span) -> int:
        """Where a span starts, its anchor aside."""
        if not span.anchor or span.style == ALIAS:
            return span.start
        return min(self.skip_filler(span.start + 1 + len(span.anchor)), span.end)

    def entries(self, span: Span) -> list[Entry]:
        is_mapping = type(span.data) is dict
        keys = span.parts[::2] if is_mapping else [None] * len(span.parts)
        position = self.body(span) + (span.style == FLOW)
        entries = []
        for key, value in zip(keys, span.parts[1::2] if is_mapping else span.parts, strict=True):
            start = self.skip_filler(position)
            if span.style == FLOW and self.text[start] == ",":
                start = self.skip_filler(start + 1)
            if key:
                colon = self.skip_filler(key.end)
                mark = colon + 1 if self.text.startswith(":", colon) else key.end
            else:
                mark = start + (span.style == BLOCK)
            if value.start == value.end:  # A value that is left out, as in `key:`, would go after the mark.
                value.start = value.end = mark
            entries.append(Entry(key, value, start, mark, position := value.end))
        return entries

    def _read_json(self) -> Span | None:
        stack = [Span([], 0, 0, FLOW)]
        for found in JSON_TOKEN.finditer(self.text):
            token = found[0]
            if token in ("{", "["):
                stack.append(Span({} if token == "{" else [], *found.span(), FLOW))
            elif token in ("}", "]"):
                closed = _filled(stack.pop(), found.end())
                stack[-1].parts.append(closed)
            elif not token.isspace():
                stack[-1].parts.append(Span(json.loads(token), *found.span(), '"'))
        return stack[0].parts[0] if stack[0].parts else None

    def _read_yaml(self) -> Span | None:
        lines = self._line_starts
        anchors: dict[str, Json] = {}
        stack = [Span([], 0, 0, FLOW)]
        event: Any
        for event in yaml.parse(self.text, yaml.CBaseLoader):
            kind, first, last = type(event), event.start_mark, event.end_mark
            start, end = lines[first.line] + first.column, lines[last.line] + last.column
            if kind is yaml.ScalarEvent:
                is_key = type(stack[-1].data) is dict and len(stack[-1].parts) % 2 == 0
                data = event.value if event.style or is_key else plain_value(event.value)
                span = Span(data, start, end, event.style or "", event.anchor)
                if span.style in BLOCK_SCALARS:
                    span.end = self._end_of_block_scalar(span)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                data = {} if kind is yaml.MappingStartEvent else []
                stack.append(Span(data, start, end, FLOW if event.flow_style else BLOCK, event.anchor))
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                span = stack.pop()
                _filled(span, end if span.style == FLOW and end > start else span.parts[-1].end)
            elif kind is yaml.AliasEvent:
                span = Span(anchors[event.anchor], start, end, ALIAS, event.anchor)
            else:
                continue
            if span.anchor:
                anchors[span.anchor], span.is_linked = span.data, True
            stack[-1].is_linked |= span.is_linked
            stack[-1].parts.append(span)
        return next((root for root in stack[0].parts if root.data is not None or root.end > root.start), None)

    def _end_of_block_scalar(self, span: Span) -> int:
        """The parser counts in the blank lines that follow. They belong to the text only if it keeps them."""
        written = self.text[span.start : span.end]
        if span.data.endswith("\n\n") or span.data == "\n":
            return span.start + len(written.rstrip(" ").removesuffix("\n").removesuffix("\r"))
        last_line = self.next_line(span.start + len(written.rstrip(" \r\n")))
        return span.start + len(self.text[span.start : last_line].rstrip("\r\n"))


def merged(sources: Json) -> dict[str, Json]:
    """What `<<` brings into a mapping. The first source to have a key wins."""
    members: dict[str, Json] = {}
    for source in sources if type(sources) is list else [sources]:
        members |= {key: value for key, value in source.items() if key not in members}
    return members


def _filled(span: Span, end: int) -> Span:
    """Finish a collection whose parts have all been read."""
    span.end = end
    if type(span.data) is list:
        span.data += [part.data for part in span.parts]
        return span
    for key, value in zip(span.parts[::2], span.parts[1::2], strict=True):
        if key.is_merge_key:
            span.data |= merged(value.data) | span.data
        else:
            span.data[key.data] = value.data
    return span
