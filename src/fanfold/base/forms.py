"""The JSON form of a Python value: what expressions, files, HTTP bodies and those who look at a run see of it."""

import base64
import dataclasses
import datetime
import decimal
import enum
import math
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import msgspec

from fanfold.base import limits
from fanfold.base.data_frames import has_nanoseconds, is_arrow_array, is_missing, rows_of
from fanfold.base.shape import TOO_DEEP, NotJson, check_shape
from fanfold.errors import InputError

_LISTED_TYPES = (tuple, datetime.date, datetime.time, uuid.UUID, PurePath)
_ONLY_TEXT = frozenset({str})
_LARGEST_INTEGER = 10**4000  # Python refuses to print much more.
_WORTH_MEASURING = limits.MB
_CONTAINER_COST = 32  # Copying one takes as long as copying this many members.


def plain_copy(value: object) -> Any:
    """Return a copy of a value that JSON holds exactly, types and all. Raise `NotJson` for any other."""
    return value if is_plain_scalar(value) else _Copier(value, _refuse).copy(value, 0)


def is_plain_scalar(value: Any) -> bool:
    """A quick look, which passes over the rarer of them."""
    kind = type(value)
    return (kind is int and -(2**63) < value < 2**63) or (kind is str and value.isascii()) or value is None


def to_json(value: object, depth: int = 0) -> Any:
    """Return a value's JSON form, or raise `NotJson`. This is for when the form is all that is kept.

    So it refuses NaN and keys that are not text, whose forms nobody would know for what they were.
    """
    return _Copier(value, _simpler_without_loss, depth).copy(value, depth)


def checked_json(value: object, name: str) -> Any:
    """`to_json` for what a caller passes in."""
    try:
        return to_json(value)
    except NotJson as error:
        raise InputError(error.describe(name)) from None


def json_form(value: object) -> Any:
    """Return a value's JSON form, or raise `NotJson`."""
    return _Copier(value, _simpler).copy(value, 0)


def shown_form(value: object) -> Any:
    """Like `json_form`, but a part that has none is shown by its type."""
    try:
        return _Copier(value, _simpler_or_type).copy(value, 0)
    except NotJson:
        return shown_type(value)


def shown_type(value: object) -> str:
    return f"<{type(value).__name__}>"


def with_listed_types_as_json(value: Any) -> Any:
    """A workflow file hands on dataclasses, models, tuples, dates, UUIDs and paths in their JSON form."""
    try:
        return _with_listed_types_as_json(value)
    except Exception:  # It holds itself, or a model's own code has failed. With no JSON form, it stays as it is.
        return value


def _with_listed_types_as_json(value: Any) -> Any:
    if type(value) is list:
        return list(map(_with_listed_types_as_json, value))
    if type(value) is dict:
        return {key: _with_listed_types_as_json(member) for key, member in value.items()}
    if not isinstance(value, _LISTED_TYPES) and not is_record(value):
        return value
    try:
        return _Copier(value, _simpler_unless_bytes).copy(value, 0)
    except NotJson:
        return _with_listed_types_as_json(members_of(value))


def members_of(value: Any) -> dict[str, Any] | list[Any] | None:
    """Return the members of a value whose form is an object or a list, as they are, in that object or list."""
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, Mapping):
        return _with_text_keys(value)
    if isinstance(value, set | frozenset):
        return _sorted(value)
    if is_model(value):
        return members_of(value.root) if value.__pydantic_root_model__ else _fields_of_model(value)
    if is_record(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}  # With `init=False`, it may not.
    if (rows := rows_of(value)) is not None:
        return rows
    if is_arrow_array(value):
        return list(value.to_pylist())
    is_array = hasattr(value, "__array__") and len(getattr(value, "shape", ())) > 0
    return list(value) if is_array else None


def is_model(value: object) -> bool:
    return hasattr(type(value), "model_fields") and hasattr(type(value), "model_dump")


def is_record(value: object) -> bool:
    """Whether it is an instance of a dataclass or of a pydantic model."""
    return is_model(value) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


class _Copier(msgspec.Struct):
    original: Any
    simplify: Callable[[Any], Any]
    """Takes what is not JSON as it stands, and returns something nearer to that."""
    depth: int = 0
    room: float = _WORTH_MEASURING
    """Copying writes out shared parts, so once a copy grows large the original is measured, which does not."""

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list or (kind is dict and _ONLY_TEXT.issuperset(map(type, value)) and _is_unicode("".join(value))):
            return self._copy_container(value, depth)
        if (kind is str and _is_unicode(value)) or (kind is int and abs(value) <= _LARGEST_INTEGER):
            return value
        if value is None or kind is bool or (kind is float and math.isfinite(value)):
            return value
        return self.copy(self.simplify(value), depth)

    def _copy_container(self, value: Any, depth: int) -> Any:
        if depth >= limits.VALUE_DEPTH:
            raise NotJson(TOO_DEEP)
        key: Any = None
        copied = value.copy()
        size = len(value) + _CONTAINER_COST
        try:
            for key, member in enumerate(value) if type(value) is list else value.items():
                if type(member) is str and (member.isascii() or _is_unicode(member)):
                    size += len(member)
                elif type(member) is list:
                    copied[key] = self._copy_container(member, depth + 1)
                elif type(member) is not int or member.bit_length() >= 64:
                    copied[key] = self.copy(member, depth + 1)
        except NotJson as error:
            error.path.insert(0, key)
            raise
        self.room -= size
        if self.room < 0:
            self.room = math.inf
            check_shape(self.original, self.depth)
        return copied


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _refuse(value: object) -> Any:
    raise NotJson("is not plain JSON")


def _simpler_without_loss(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise NotJson("is NaN, which JSON cannot hold; use None")
    if isinstance(value, Mapping) and (keys := [key for key in value if not isinstance(key, str)]):
        raise NotJson(f"has a key of type {type(keys[0]).__name__}, and JSON keys are text; use str(key)")
    return _simpler(value)


def _simpler_unless_bytes(value: Any) -> Any:
    """A function that was given Base64 would take it for the data."""
    return _refuse(value) if isinstance(value, bytes | bytearray) else _simpler(value)


def _simpler_or_type(value: Any) -> Any:
    try:
        return _simpler(value)
    except Exception:  # Reading a model or a mapping runs its author's code.
        return shown_type(value)


def _simpler(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        raise NotJson("is text with a lone surrogate, which is not valid Unicode")
    if kind is int:
        raise NotJson("is an integer of more than 4,000 digits; turn it into text")
    if kind is float and math.isinf(value):
        raise NotJson("is infinite, which JSON cannot hold; use None")
    if kind is float or is_missing(value):
        return None
    for kinds, convert in _CONVERSIONS:
        if isinstance(value, kinds):
            return convert(value)
    if kind.__module__ == "numpy" and hasattr(value, "dtype") and value.dtype.kind in "biufSU":
        # `tolist` leaves a long double as it is.
        return (value.astype(float) if value.dtype.kind == "f" else value).tolist()
    if kind.__module__ == "numpy" and kind.__name__ in ("datetime64", "timedelta64"):
        return str(value)
    if is_model(value):
        with suppress(ValueError):  # A field may be of a type that pydantic cannot write, such as an array.
            return _with_sets_sorted(value.model_dump(mode="json", by_alias=True, warnings=False), value)
    if (members := members_of(value)) is None:
        raise NotJson(f"is of type {kind.__name__}, which JSON cannot hold; convert it first")
    return members


def _duration_text(span: Any) -> Any:
    if has_nanoseconds(span):
        return span.isoformat()
    return msgspec.to_builtins(datetime.timedelta(span.days, span.seconds, span.microseconds))


_CONVERSIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (enum.Enum, lambda member: member.value),
    (str, str.__str__),
    (int, int),
    (float, float),
    (datetime.date | datetime.time, lambda time: time.isoformat()),
    (datetime.timedelta, _duration_text),
    (uuid.UUID | PurePath | decimal.Decimal, str),
    (bytes | bytearray, lambda data: base64.b64encode(data).decode()),
]


def _with_sets_sorted(form: Any, value: Any) -> Any:
    """pydantic writes a set in the order of its hashes, which differ from one process to the next.

    Those of integers do not, and the records of 0.1.0 are found by forms that have them in that order.
    """
    if type(form) is not list and type(form) is not dict:
        return form
    if is_model(value) and value.__pydantic_root_model__:
        return _with_sets_sorted(form, value.root)
    if type(form) is dict and is_record(value):
        fields = _own_fields(value) if is_model(value) else members_of(value)
        assert isinstance(fields, dict)
        return {key: _with_sets_sorted(member, fields.get(key)) for key, member in form.items()}
    if not isinstance(value, Mapping | list | tuple | deque | set | frozenset) or len(value) != len(form):
        return form
    if isinstance(value, Mapping) and type(form) is dict:
        return dict(zip(form, map(_with_sets_sorted, form.values(), value.values()), strict=True))
    if isinstance(value, Mapping) or type(form) is dict:
        return form
    members = list(map(_with_sets_sorted, form, value))
    if isinstance(value, set | frozenset) and not all(type(member) is int for member in value):
        by_member = dict(zip(value, members, strict=True))
        return [by_member[member] for member in _sorted(value)]
    return members


def _own_fields(model: Any) -> dict[str, Any]:
    fields = type(model).model_fields.items()
    return {field.serialization_alias or field.alias or name: getattr(model, name, None) for name, field in fields}


def _fields_of_model(model: Any) -> Any:
    """Return those that it writes, under the names that it writes them by."""
    own = _own_fields(model)
    written = model.model_dump(by_alias=True, warnings=False)
    return {key: own.get(key, member) for key, member in written.items()} if type(written) is dict else None


def _with_text_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    members = {}
    for key, member in mapping.items():
        text = form if type(form := json_form(key)) is str else msgspec.json.encode(form).decode()
        if text in members:
            raise NotJson(f"has two keys that JSON would both write as '{text[:80]}'")
        members[text] = member
    return members


def _sorted(members: set[Any] | frozenset[Any]) -> list[Any]:
    """The order must not depend on hashes, which differ from one process to the next, even if `<` cannot decide it."""
    ordered = sorted(members, key=lambda member: (repr(shown_form(member)), type(member).__name__))
    try:
        return sorted(ordered)
    except (TypeError, ValueError, ArithmeticError):
        return ordered
