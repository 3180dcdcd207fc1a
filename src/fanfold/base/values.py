"""JSON values: making them, checking them, comparing them and writing them down.

Inside the engine a value is never changed in place, so it can be shared without copying.
"""

import dataclasses
import datetime
import enum
import math
import uuid
from collections.abc import Mapping
from hashlib import blake2b
from pathlib import PurePath
from typing import Any, TypeAlias

import msgspec

from fanfold.base import limits
from fanfold.errors import InputError

Json: TypeAlias = Any

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode

_LARGEST_INTEGER = 10**4000  # Python refuses to print much more.
_WORTH_REMEMBERING = 100
_WORTH_MEASURING = limits.MB
_CONTAINER_COST = 32  # Copying one takes as long as copying this many members.
_TOO_DEEP = f"is nested more than {limits.VALUE_DEPTH} deep, which is the limit"


class NotJson(ValueError):
    """A value cannot travel through a run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path: list[str | int] = []

    def describe(self, subject: str) -> str:
        """Say what is wrong, and where in `subject`: `output.rows[3].price is NaN...`."""
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path[:12])
        return f"{subject}{''.join(parts)}{'...' if len(self.path) > 12 else ''} {self.reason}"


class _Copying(msgspec.Struct):
    """Copying writes out shared parts, so once a copy grows large the original is measured, which does not."""

    original: Any
    depth: int
    room: float = _WORTH_MEASURING

    def measure(self) -> None:
        self.room = math.inf
        _measure(self.original, limits.VALUE_DEPTH - self.depth, {}, [0])


def to_json(value: object, depth: int = 0, copying: _Copying | None = None) -> Json:
    """Return a copy of `value` made only of JSON types, or raise `NotJson`."""
    if type(value) is str:
        return value if value.isascii() else _valid_text(value)
    if type(value) is int:
        if abs(value) > _LARGEST_INTEGER:
            raise NotJson("is an integer of more than 4,000 digits; turn it into text")
        return value
    if value is None or type(value) is bool:
        return value
    if type(value) is float:
        if not math.isfinite(value):
            raise NotJson(f"is {'NaN' if math.isnan(value) else 'infinite'}, which JSON cannot hold; use None")
        return value
    if type(value) is dict or type(value) is list:
        return _container_to_json(value, depth, copying or _Copying(value, depth))
    return to_json(_simplify(value), depth, copying)


def checked_json(value: object, name: str) -> Json:
    """`to_json` for what a caller passes in."""
    try:
        return to_json(value)
    except NotJson as error:
        raise InputError(error.describe(name)) from None


def _container_to_json(value: dict[Any, Any] | list[Any], depth: int, copying: _Copying) -> Json:
    if depth >= limits.VALUE_DEPTH:
        raise NotJson(_TOO_DEEP)
    key: Any = None
    copied: Any = value.copy() if type(value) is list else {}
    size = len(value) + _CONTAINER_COST
    try:
        if isinstance(value, list):
            for key, member in enumerate(copied):
                if type(member) is str:
                    size += len(member if member.isascii() else _valid_text(member))
                elif type(member) is not int or member.bit_length() >= 64:
                    copied[key] = to_json(member, depth + 1, copying)
        else:
            for key, member in value.items():
                if type(member) is str:
                    size += len(member if member.isascii() else _valid_text(member))
                elif type(member) is not int or member.bit_length() >= 64:
                    member = to_json(member, depth + 1, copying)
                copied[key if type(key) is str and key.isascii() else _key(key)] = member
    except NotJson as error:
        error.path.insert(0, key if isinstance(value, list) else printable(str(key)))
        raise
    copying.room -= size
    if copying.room < 0:
        copying.measure()
    return copied


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise NotJson(f"has a key of type {type(key).__name__}, and JSON keys are text; use str(key)")
    return _valid_text(str.__str__(key))


def _valid_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise NotJson("is text with a lone surrogate, which is not valid Unicode") from None
    return text


def _simplify(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID | PurePath):
        return str(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(value, "__pydantic_serializer__"):
            return _model_fields(value)
    raise NotJson(f"is of type {type(value).__name__}, which JSON cannot hold; convert it first")


def _model_fields(model: Any) -> object:
    # pydantic's JSON mode may turn NaN into null without a word, so look for it in the Python values.
    _refuse_non_finite(model.model_dump())
    try:
        return model.model_dump(mode="json", by_alias=True)
    except ValueError as error:
        raise NotJson(f"is a model that cannot be written as JSON: {error}") from None


def _refuse_non_finite(value: object) -> None:
    if isinstance(value, float):
        to_json(value)
    elif isinstance(value, dict | list | tuple):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                _refuse_non_finite(member)
            except NotJson as error:
                error.path.insert(0, key)
                raise


def check_shape(value: Json) -> None:
    """Refuse a value built by expressions that is too deep, or too large to write out.

    Sharing makes both cheap to build: `[x, x]`, forty times over, stands for a trillion members.
    """
    if type(value) is dict or type(value) is list:
        _measure(value, limits.VALUE_DEPTH, {}, [0])


def _measure(value: Any, room: int, sizes: dict[int, int], repeated: list[int]) -> int:
    if not room:
        raise NotJson(_TOO_DEEP)
    size = len(value)
    for member in value.values() if type(value) is dict else value:
        kind = type(member)
        if kind is str:
            member_size = len(member)
        elif kind is dict or kind is list or kind is tuple:
            member_size = sizes.get(id(member)) or _measure(member, room - 1, sizes, repeated)
        else:
            continue
        size += member_size
        if member_size > _WORTH_REMEMBERING:
            if id(member) in sizes:
                repeated[0] += member_size
                if repeated[0] > limits.EXPRESSION_BYTES:
                    raise NotJson("repeats its own parts to more than 256 MB, which is the limit")
            sizes[id(member)] = member_size
    return size


def same(left: Json, right: Json) -> bool:
    """Compare as JSON does: unlike in Python, `true` is not `1`. Neither depth nor sharing makes it slow."""
    pairs = [(left, right)]
    compared = set()
    while pairs:
        left, right = pairs.pop()
        kind = type(left)
        if kind is not dict and kind is not list:
            if (kind is bool) != (type(right) is bool) or left != right:
                return False
        elif kind is not type(right) or len(left) != len(right):
            return False
        elif left is not right and (id(left), id(right)) not in compared:
            compared.add((id(left), id(right)))
            if kind is dict and not all(key in right for key in left):
                return False
            pairs += zip(left, right, strict=True) if kind is list else ((left[key], right[key]) for key in left)
    return True


def fingerprint(value: Json, prefix: bytes = b"") -> str:
    """Identify a value, whatever the order of its keys."""
    return blake2b(prefix + _encode_sorted(value), digest_size=12).hexdigest()


def kind_of(value: Json) -> str:
    """Name a value's type for a message."""
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
    return kinds.get(type(value), "a number")


def printable(text: str) -> str:
    """Escape what UTF-8 cannot hold, such as the lone surrogates in an undecodable file name."""
    return text.encode(errors="backslashreplace").decode()


def preview(value: Json, width: int = 80) -> str:
    """Return the start of a value's JSON, at a cost that does not depend on its size."""
    text = ""
    stack: list[tuple[bool, Any]] = [(False, value)]
    while stack and len(text) <= width:
        is_punctuation, part = stack.pop()
        if is_punctuation:
            text += part
        elif type(part) is dict or type(part) is list:
            stack += reversed(_opened(part, width))
        else:
            text += encode(printable(part[:width]) if type(part) is str else part).decode()
    return text if len(text) <= width else text[: width - 3] + "..."


def _opened(container: Any, most: int) -> list[tuple[bool, Any]]:
    is_object = type(container) is dict
    parts: list[tuple[bool, Any]] = [(True, "{" if is_object else "[")]
    for number, member in zip(range(most), container, strict=False):
        parts += [(True, ", " if number else ""), (False, member)]
        if is_object:
            parts += [(True, ": "), (False, container[member])]
    return [*parts, (True, "}" if is_object else "]")]
