"""Builds JSON data from a parser's events, and remembers the line of every key and list member.

Nothing here recurses, and aliases share what they repeat, so no text can exhaust the stack or memory.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.document.findings import SETTING_DEPTH, Findings
from fanfold.document.model import Location
from fanfold.document.spelling import camel_case, clip, quote
from fanfold.errors import WorkflowError

QUOTE_TEMPLATE = 'put the whole value in quotes, like "{{ $item }}": to YAML, a bare { starts a mapping'

_LINE_BREAK = re.compile("\r\n?|\n")
_DEEPEST = SETTING_DEPTH + limits.VALUE_DEPTH
_BYTES_PER_VALUE = 8


class _Value(NamedTuple):
    data: Json
    size: int
    """Roughly its length if every alias in it were written out."""
    height: int = 0
    spelling: str | None = None


@dataclass(slots=True)
class _Container:
    data: Any
    lines: Any
    """The line of each member: a list beside a list, a dict beside a dict."""
    line: int
    anchor: str | None
    size: int = _BYTES_PER_VALUE
    height: int = 0
    wants_key: bool = False
    key: str | None = None
    """None while the value of a key that was refused is being read."""
    key_line: int = 0
    is_merging: bool = False
    merged: set[str] = field(default_factory=set)


class Tree:
    """Lines are counted from 1."""

    def __init__(self, text: str, findings: Findings) -> None:
        self.text = text
        self.root: Json = None
        self.is_json = False
        self._root_line = 1
        self.findings = findings
        self._open: list[_Container] = []
        self._lines_by_id: dict[int, tuple[Json, Any]] = {}
        self.spellings: dict[int, dict[str | int, str]] = {}
        """By the id of a list or mapping, the text of each of its numbers that JSON would write another way."""
        self._anchors: dict[str, _Value] = {}
        self._repeated_size = 0

    @property
    def wants_key(self) -> bool:
        return bool(self._open) and self._open[-1].wants_key

    def key(self, key: str, line: int, anchor: str | None = None, *, is_merge: bool = False) -> None:
        mapping = self._open[-1]
        mapping.wants_key, mapping.key, mapping.key_line, mapping.is_merging = False, key, line, is_merge
        mapping.size += len(key)
        if anchor:
            self._anchors[anchor] = _Value(key, len(key) + _BYTES_PER_VALUE)
        if key in mapping.merged:
            mapping.merged.remove(key)
            self.spellings.get(id(mapping.data), {}).pop(key, None)
        elif key in mapping.data:
            message = f"{quote(key)} is written twice; the first is on line {mapping.lines[key]}"
            self.findings.add(self._location(), message, "remove or rename one", line=self.line(line))
            mapping.key = None

    def scalar(self, data: Json, size: int, line: int, anchor: str | None = None, spelling: str | None = None) -> None:
        if (
            not (anchor or spelling) and self._open and type((parent := self._open[-1]).data) is list
        ):  # Most of a large file.
            parent.size += size + _BYTES_PER_VALUE
            parent.data.append(data)
            parent.lines.append(line)
        else:
            self._place(_Value(data, size + _BYTES_PER_VALUE, spelling=spelling), line, anchor)

    def open(self, data: dict[str, Json] | list[Json], line: int, anchor: str | None = None) -> None:
        self._check_depth(1, line)
        if anchor:
            self._anchors.pop(anchor, None)
        self._open.append(_Container(data, type(data)(), line, anchor, wants_key=type(data) is dict))

    def close(self) -> None:
        closed = self._open.pop()
        # Holding the data keeps its id from being used again.
        self._lines_by_id[id(closed.data)] = closed.data, closed.lines
        self._place(_Value(closed.data, closed.size, closed.height + 1), closed.line, closed.anchor)

    def alias(self, anchor: str, line: int) -> None:
        value = self._anchors.get(anchor)
        if value is None:
            message = f"{quote('*' + anchor)} is a YAML alias, but no anchor of that name ends before it"
            self.reject(line, message, "define the anchor first, or put the text in quotes")
            value = _Value(None, 0)
        self._repeated_size += value.size
        if self._repeated_size > limits.WORKFLOW_BYTES:
            message = f"aliases repeat more than {limits.WORKFLOW_BYTES // limits.MB} MB, which is the limit"
            raise self.refusal(line, message, "pass large data as the run's input")
        self._check_depth(value.height, line)
        self._place(value, line, None)

    def check_colon_before(self, line: int, column: int) -> None:
        """Warn of a key with no colon in a user's data: `{text: Hello, world}` has a key `world`."""
        if len(self._open) <= SETTING_DEPTH or (key := self._open[-1].key) is None or line > len(self.lines):
            return
        if any(container.wants_key for container in self._open):
            return  # An unquoted {{ }}, which has a message of its own.
        location = self._location()
        before = self.lines[line - 1][max(column - 80, 0) : column].rstrip()
        if before and not before.endswith(":") and not self.findings.is_unreadable(location):
            message = f"{quote(key)} has no colon, so YAML reads it as a key whose value is null"
            fix = "if it is the end of the value before, put that whole value in quotes; or else add : null"
            self.findings.add(location, message, fix, line=self.line(line), is_warning=True)

    def reject(self, line: int, message: str, fix: str) -> None:
        """Report that the value being read is not what its author meant."""
        location = self._location()
        self.findings.add(location, message, fix, line=self.line(line))
        self.findings.mark_unreadable(location)

    def refusal(self, line: int, message: str, fix: str) -> WorkflowError:
        return self.findings.refusal(self._location(), message, fix, line=self.line(line))

    def too_deep(self, line: int) -> WorkflowError:
        message = f"a value is nested more than {limits.VALUE_DEPTH} deep, which is the limit"
        return self.refusal(line, message, "flatten it")

    def locate(self, location: Location) -> tuple[int, str]:
        data, number = self.root, self._root_line
        for part in location:
            if type(data) is dict and isinstance(part, str):
                part = part if part in data else camel_case(part)
                if part not in data:
                    break
            elif not (type(data) is list and isinstance(part, int) and 0 <= part < len(data)):
                break
            container: Any = data
            data, number = container[part], self._lines_by_id[id(container)][1][part]
        return self.line(number)

    def line(self, number: int) -> tuple[int, str]:
        """Return a line's number and the text to show for it. Past the end, that is the last line."""
        number = min(number, len(self.lines))
        return number, clip(self.lines[number - 1][:2000].strip(" \t").replace("\t", " "), 200)

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_BREAK.split(self.text.rstrip("\r\n"))

    def _location(self) -> Location:
        location: list[str | int] = []
        for container in self._open[:SETTING_DEPTH]:
            if type(container.data) is list:
                location.append(len(container.data))
            elif container.wants_key or container.key is None:
                break
            else:
                location.append(container.key)
        return tuple(location)

    def _check_depth(self, height: int, line: int) -> None:
        if len(self._open) + height > _DEEPEST:
            raise self.too_deep(line)

    def _place(self, value: _Value, line: int, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = value
        if not self._open:
            self._place_root(value.data, line)
            return
        parent = self._open[-1]
        parent.size += value.size
        if value.height > parent.height:
            parent.height = value.height
        if type(parent.data) is list:
            self._note_spelling(parent, len(parent.data), value.spelling)
            parent.data.append(value.data)
            parent.lines.append(line)
        elif parent.wants_key:
            self._place_key(parent, value.data, line)
        else:
            if parent.is_merging:
                self._merge(parent, value.data)
            elif parent.key is not None:
                self._note_spelling(parent, parent.key, value.spelling)
                parent.data[parent.key] = value.data
                parent.lines[parent.key] = parent.key_line
            parent.wants_key = True

    def _note_spelling(self, container: _Container, key: str | int, spelling: str | None) -> None:
        if spelling:
            self.spellings.setdefault(id(container.data), {})[key] = spelling

    def _place_root(self, data: Json, line: int) -> None:
        if self.root is None:
            self.root, self._root_line = data, line
        elif data is not None:
            message = "a second YAML document starts here, and a file holds one workflow"
            self.findings.add((), message, "remove the ---, or use two files", line=self.line(line))

    def _place_key(self, mapping: _Container, data: Json, line: int) -> None:
        if type(data) is str:
            self.key(data, line)
            return
        if type(data) is dict:
            self.reject(line, "{{ }} is not in quotes", QUOTE_TEMPLATE)
        else:
            self.reject(line, "a key must be text", "put the key in quotes")
        mapping.wants_key, mapping.key, mapping.is_merging = False, None, False

    def _merge(self, mapping: _Container, data: Json) -> None:
        for source in data if type(data) is list else [data]:
            if type(source) is not dict:
                self.reject(mapping.key_line, "<< merges only mappings", "write <<: *anchor")
                return
            lines = self._lines_by_id[id(source)][1]
            for key in source:
                if key not in mapping.data:
                    mapping.data[key], mapping.lines[key] = source[key], lines[key]
                    mapping.merged.add(key)
                    self._note_spelling(mapping, key, self.spellings.get(id(source), {}).get(key))
