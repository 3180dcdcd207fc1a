"""Turning values into text, numbers and JSON, and back."""

import contextlib
import io
import json
import re
from collections.abc import Collection
from typing import NoReturn
from urllib.parse import quote, unquote

from fanfold.base import limits
from fanfold.base.exact import Exact, form_of
from fanfold.base.values import Json
from fanfold.expr import numbers, utf16
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import LIST_BYTES, NUMBER_BYTES, OBJECT_BYTES, SLOT_BYTES, TEXT_BYTES, Evaluation, too_deep
from fanfold.expr.looking import NESTED_TYPES, look
from fanfold.expr.numbers import NUMBER_TYPES
from fanfold.expr.operators import as_index

_MOST_INDENT = 10
_ESCAPED = ('"', "\\", *map(chr, range(0x20)))
_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2})")


def inside_text(evaluation: Evaluation, value: Json) -> str:
    """Write text, a number or a boolean as a part of some text."""
    if type(value) is str:
        return value
    if type(value) in NUMBER_TYPES:
        return numbers.spell(evaluation, value)
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is Exact:
        return inside_text(evaluation, look(value))
    if value is None:
        raise EvaluationError("null cannot be put inside text", fix='give it a default, such as ?? ""')
    raise EvaluationError("{} cannot be put inside text", value, fix="use JSON.stringify(...) or join(...)")


def to_string(evaluation: Evaluation, value: Json = "") -> str:
    """Give `String(value)`. The author has asked for the conversion, so no type is refused."""
    return "null" if value is None else _as_string(evaluation, value, 0)


def _as_string(evaluation: Evaluation, value: Json, depth: int) -> str:
    if type(value) is dict:
        return "[object Object]"
    if type(value) not in NESTED_TYPES:
        return "" if value is None else inside_text(evaluation, value)
    if type(value) is Exact:
        return _as_string(evaluation, look(value), depth)
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    evaluation.work(16 + 6 * len(value))
    evaluation.allocate(TEXT_BYTES * len(value))
    return utf16.concatenate(evaluation, [_as_string(evaluation, member, depth + 1) for member in value], ",")


def number_or_none(evaluation: Evaluation, value: Json) -> numbers.Number | None:
    if type(value) in NUMBER_TYPES:
        return numbers.tidy(evaluation, value)
    if value is None or type(value) is bool:
        return int(bool(value))
    return numbers.from_text(evaluation, to_string(evaluation, value))


def to_number(evaluation: Evaluation, value: Json = 0) -> numbers.Number:
    number = number_or_none(evaluation, value)
    if number is None:
        raise EvaluationError("{} is not a number", value)
    return number


def ordered_keys(evaluation: Evaluation, members: dict[str, Json]) -> Collection[str]:
    """Return the keys in JavaScript's order: whole numbers ascending, then the rest as they were added."""
    evaluation.work(4 + len(members))
    if not any(key < ":" for key in members):  # The colon follows 9, so no key starts with a digit.
        return members.keys()
    evaluation.work(12 * len(members))
    return sorted(members, key=lambda key: 2**32 if (index := as_index(key[:11])) is None else index)


def stringify(evaluation: Evaluation, value: Json, replacer: Json = None, space: Json = None) -> str:
    if replacer is not None:
        raise EvaluationError("JSON.stringify takes only null as its second argument, not {}", replacer)
    if type(space) is str:
        indent = utf16.from_units(evaluation, utf16.to_units(evaluation, space)[:_MOST_INDENT])
    else:
        indent = " " * max(0, min(numbers.whole(space, "JSON.stringify"), _MOST_INDENT))
    writer = _JsonWriter(evaluation, indent)
    writer.write(value, 0)
    return writer.buffer.getvalue()


class _JsonWriter:
    """Writes what `JSON.stringify` does. `json.dumps` spells numbers differently, and cannot stop at the budget."""

    def __init__(self, evaluation: Evaluation, indent: str) -> None:
        self.evaluation = evaluation
        self.indent = indent
        self.buffer = io.StringIO()
        self.is_ascii = True
        self.length = 0
        evaluation.work(16)

    def write(self, value: Json, depth: int, before: str = "") -> None:
        kind = type(value)
        if kind is str:
            self._emit(before + self._quote(value))
        elif kind not in NESTED_TYPES:
            self._emit(before + ("null" if value is None else inside_text(self.evaluation, value)))
        elif kind is Exact:
            self.write(look(value, form_of), depth, before)
        elif depth >= limits.VALUE_DEPTH:
            raise too_deep()
        else:
            self._write_container(value, depth, before)

    def _write_container(self, value: Json, depth: int, before: str) -> None:
        margin = "\n" + self.indent * depth if self.indent and value else ""
        lead = margin + self.indent if value else ""
        comma = "," + lead
        if type(value) is list:
            self._emit(before + "[")
            for member in value:
                self.write(member, depth + 1, lead)
                lead = comma
            self._emit(margin + "]")
        else:
            colon = ": " if self.indent else ":"
            self._emit(before + "{")
            for key in ordered_keys(self.evaluation, value):
                self.write(value[key], depth + 1, lead + self._quote(key) + colon)
                lead = comma
            self._emit(margin + "}")

    def _quote(self, text: str) -> str:
        if len(text) > limits.MB:
            # Escapes can make it six times as long: refuse before they do.
            escapes = sum(map(text.count, _ESCAPED))
            self.evaluation.allocate_text(len(text) + 5 * escapes, text.isascii())
        self.evaluation.operations += 2 + len(text) // 16
        quoted = json.encoder.encode_basestring(text)
        if self.evaluation.has_halves and not text.isascii():
            self.evaluation.work(4 * len(text))
            return quoted.encode(errors="backslashreplace").decode()
        return quoted

    def _emit(self, text: str) -> None:
        if self.is_ascii and not text.isascii():
            # One wide character makes Python widen all those before it.
            self.is_ascii = False
            self.evaluation.allocate(6 * self.length)
        self.length += len(text)
        self.evaluation.operations += 8
        # The text is held twice: in the buffer, and in the string that is made from it.
        self.evaluation.allocate(len(text) * (2 if self.is_ascii else 8))
        self.buffer.write(text)


def parse_json(evaluation: Evaluation, text: Json) -> Json:
    if type(text) is not str:
        raise EvaluationError("JSON.parse needs text, not {}", text)
    evaluation.work(64 + len(text) // 8)
    evaluation.allocate(
        len(text) * (1 if text.isascii() else 4)
        + text.count("{") * OBJECT_BYTES
        + text.count("[") * LIST_BYTES
        + text.count(",") * NUMBER_BYTES
    )
    if "\\ud" in text or "\\uD" in text:
        evaluation.has_halves = True

    def read_number(digits: str) -> numbers.Number:
        evaluation.work(12)
        return numbers.from_decimal(evaluation, digits)

    def refuse(name: str) -> NoReturn:
        raise EvaluationError(f"{{}} is not JSON, which has no {name}", text)

    try:
        return json.loads(text, parse_float=read_number, parse_int=read_number, parse_constant=refuse)
    except json.JSONDecodeError as error:
        raise EvaluationError(f"{{}} is not JSON, from character {error.pos + 1} on", text) from None


def is_nan(evaluation: Evaluation, value: Json) -> bool:
    return number_or_none(evaluation, value) is None


def percent_encode(evaluation: Evaluation, text: str, safe: str = "") -> str:
    width = 3 if text.isascii() else 12
    evaluation.work(16 + len(text) * width // 6)
    evaluation.allocate_text(len(text) * (width + SLOT_BYTES), is_ascii=True)
    utf16.refuse_halves(text)
    return quote(text, safe)


def encode_component(evaluation: Evaluation, value: Json) -> str:
    return percent_encode(evaluation, inside_text(evaluation, value), safe="!'()*")


def decode_component(evaluation: Evaluation, value: Json) -> str:
    text = inside_text(evaluation, value)
    evaluation.work(32 + 4 * len(text))
    evaluation.allocate(4 * len(text) + 4 * TEXT_BYTES * text.count("%"))
    with contextlib.suppress(UnicodeError):
        if not _BAD_ESCAPE.search(text):
            return unquote(text, errors="strict")
    raise EvaluationError("{} is not percent-encoded UTF-8", value)
