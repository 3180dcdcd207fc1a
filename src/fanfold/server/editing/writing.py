"""Writes new values as YAML or JSON, in the manner of the file that they go into."""

import json
import re
from dataclasses import dataclass

from fanfold.base.values import Json, encode
from fanfold.document.model import Location
from fanfold.document.syntax import JSON_TOKEN, reads_as_text
from fanfold.server.editing.outline import BLOCK, BLOCK_SCALARS, Outline

_WIDTH = 120
_NEVER_PLAIN = re.compile(r"""^[ ?:,\[\]{}#&*!|>'"%@`]|^-( |$)|^---|^\.\.\.|^<<$|: | #|[: ]$""")
_NOT_PLAIN_IN_FLOW = re.compile(r"[,\[\]{}?:]")
_POWER = re.compile(r"[-.0-9]+e")
_FOLDING_POINT = re.compile(r"(.{60,120}?\S) (?=\S)")


@dataclass(frozen=True, slots=True)
class Spot:
    """Where a value goes."""

    location: Location
    indent: str | None = None
    """The indent of its key or dash, or None if its entry shares a line with others."""
    is_in_flow: bool = False
    spreads: bool = False
    """Whether it should take a line for each member, as its neighbours do."""
    is_ordered: bool = False
    """Whether the order of its keys means something."""


class Writer:
    def __init__(self, outline: Outline, uses_block_scalars: bool) -> None:
        self._is_json = outline.is_json
        self._newline = outline.newline
        self._uses_block_scalars = uses_block_scalars
        self._step, self._list_step = _indentation(outline)
        root = outline.root
        is_tight = self._is_json and root and root.parts and root.parts[1].start == root.parts[0].end + 1
        self.comma, self.colon = (",", ":") if is_tight else (", ", ": ")

    def key(self, key: str, is_in_flow: bool, style: str | None = None) -> str:
        return self._scalar(key, is_in_flow, style)

    def inline(self, value: Json, spot: Spot, style: str | None = None) -> str:
        """A value in flow style. `style` is that of the scalar that it replaces."""
        if self._is_json and spot.spreads and spot.indent is not None and not _is_position(value, spot.location):
            return _as_json(value, self._step).replace("\n", self._newline + spot.indent)
        if type(value) in (dict, list):
            return self._flow(value)
        return self._scalar(value, spot.is_in_flow, style)

    def below(self, value: Json, spot: Spot, style: str | None = None) -> tuple[str, str] | None:
        """For a value that is better on lines of its own: what goes after its colon or dash, and those lines."""
        indent = spot.indent or ""
        if type(value) is str:
            return self._block_scalar(value, indent + self._step, style)
        if type(value) not in (dict, list) or not value or self._fits_a_line(value, spot):
            return None
        is_member = type(spot.location[-1]) is int
        step = "  " if is_member else self._list_step if type(value) is list else self._step
        return "", self.block(value, spot.location, indent + step, spot.spreads)

    def block(self, value: Json, location: Location, indent: str, spreads: bool = False) -> str:
        lines = []
        for key, member in value.items() if type(value) is dict else enumerate(value):
            lines.append(indent + self.entry(member, Spot((*location, key), indent, spreads=spreads)))
        return "".join(lines)

    def entry(self, value: Json, spot: Spot, column: int = 0) -> str:
        """An entry of a block, from its key or dash to the end of its last line. Its value starts at `column`."""
        key = spot.location[-1]
        head = f"{self.key(key, False)}:" if type(key) is str else "-"
        if (below := self.below(value, spot)) is None:
            return f"{head} ".ljust(column - len(spot.indent or "")) + self.inline(value, spot) + self._newline
        header, lines = below
        if head == "-" and not header:
            return f"- {lines.lstrip(' ')}"
        return f"{head} {header}".rstrip() + self._newline + lines

    def _fits_a_line(self, value: Json, spot: Spot) -> bool:
        location = spot.location
        if len(location) == 1 or spot.spreads:
            return False
        if location[0] == "layout":
            return _is_position(value, location)
        if location[0] == "edges":
            return True
        line = f"{spot.indent}{location[-1]}: {self._flow(value)}"
        return len(line) <= _WIDTH and "\\n" not in line

    def _flow(self, value: Json) -> str:
        if type(value) is list:
            return f"[{self.comma.join(map(self._flow, value))}]"
        if type(value) is dict:
            members = (self.key(key, True) + self.colon + self._flow(member) for key, member in value.items())
            return f"{{{self.comma.join(members)}}}"
        return self._scalar(value, True, None)

    def _scalar(self, value: Json, is_in_flow: bool, style: str | None) -> str:
        if self._is_json or type(value) is not str:
            return _as_json(value)
        if value.isprintable() and style != '"':
            if style != "'" and _can_be_plain(value, is_in_flow) and (style == "" or "{{" not in value):
                return value
            if style == "'" or (re.search(r'["\\]', value) and "'" not in value):
                return "'" + value.replace("'", "''") + "'"
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in quoted)

    def _block_scalar(self, text: str, indent: str, style: str | None) -> tuple[str, str] | None:
        body = text.removesuffix("\n")
        is_wanted = style in BLOCK_SCALARS or ("\n" in body and style in (None, ""))
        is_safe = body and body == body.strip() and body.replace("\n", "").replace("\t", "").isprintable()
        if not (self._uses_block_scalars and is_wanted and is_safe):
            return None
        folds = style == ">" and not re.search(r"\n[ \t]", body)
        # Folded text reads a single line break as a space, so real ones get one more and long lines can be broken.
        lines = _FOLDING_POINT.sub("\\1\n", re.sub(r"\n+", "\\g<0>\n", body)) if folds else body
        header = (">" if folds else "|") + ("-" if body == text else "")
        return header, "".join((line and indent + line) + self._newline for line in lines.split("\n"))


def _as_json(value: Json, indent: str | None = None) -> str:
    """Spell an exponent as a step sends it. Python's `1e+20` would be read back as a spelling that someone chose."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return JSON_TOKEN.sub(lambda token: encode(float(token[0])).decode() if _POWER.match(token[0]) else token[0], text)


def _can_be_plain(text: str, is_in_flow: bool) -> bool:
    return (
        reads_as_text(text) and not _NEVER_PLAIN.search(text) and not (is_in_flow and _NOT_PLAIN_IN_FLOW.search(text))
    )


def _is_position(value: Json, location: Location) -> bool:
    """Whether it is a flat part of `layout`, such as a node's coordinates, which is best kept on one line."""
    members = value.values() if type(value) is dict else value if type(value) is list else ()
    return location[:1] == ("layout",) and not any(type(member) in (dict, list) for member in members)


def _indentation(outline: Outline) -> tuple[str, str]:
    """How much further in than their key the file puts a mapping's keys, and a list's dashes."""
    root = outline.root
    if not root or not root.parts:
        return "  ", "  "
    first = root.parts[0].start
    if outline.is_json:
        step = (outline.opens_line(first) and outline.text[outline.line_start(first) : first]) or "  "
        return step, step
    steps = {
        type(part.data): " " * (outline.column(outline.body(part)) - outline.column(first))
        for part in reversed(root.parts)
        if part.style == BLOCK
    }
    step = steps.get(dict) or "  "
    return step, steps.get(list, step)
