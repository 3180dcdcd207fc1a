"""Reads an annotation: what it asks for, and whether a value is that already."""

import dataclasses
import datetime
import enum
import types
import typing
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from pathlib import PurePath
from typing import Any

from fanfold.base.annotations import written_annotations

_NOT_JSON = (
    *(datetime.date, datetime.time, datetime.timedelta),
    *(uuid.UUID, PurePath, Decimal, enum.Enum, tuple, set, frozenset),
)
_MODULES_OF_CONTAINERS = ("builtins", "collections", "collections.abc")
_OF_KEYS = (typing.Required, typing.NotRequired)
"""They say nothing of a value, and pydantic takes them only inside a `TypedDict`."""
_WRAPPERS = (typing.Annotated, *_OF_KEYS)
_PROMOTED = {float: (float, int), complex: (complex, float, int)}


class Hint:
    """Its parts are read only when they are needed, since an annotation may refer to itself."""

    def __init__(self, written: Any, known: dict[int, "Hint"] | None = None) -> None:
        self.written = typing.get_args(written)[0] if typing.get_origin(written) in _OF_KEYS else written
        self._known = {} if known is None else known
        bare = _unwrapped(written)
        origin, self._arguments = typing.get_origin(bare) or bare, typing.get_args(bare)
        self.is_union = origin is typing.Union or origin is types.UnionType
        self._is_literal = origin is typing.Literal
        self.kind: Any = origin if isinstance(origin, type) and origin is not Any and not self.is_union else None
        self.is_any = self.kind is None and not self.is_union and not self._is_literal
        kind = self.kind or object
        self.is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_validator__")
        self.is_typed_dict = issubclass(kind, dict) and hasattr(kind, "__required_keys__")
        is_container = kind.__module__ in _MODULES_OF_CONTAINERS and issubclass(kind, Iterable)
        self.is_mapping = self.is_typed_dict or (is_container and issubclass(kind, Mapping))
        self.is_series = is_container and not issubclass(kind, Mapping | str | bytes | bytearray | range | memoryview)
        is_fixed = kind is tuple and self._arguments and self._arguments[-1] is not Ellipsis
        self.length = len(self._arguments) if is_fixed else None

    def _part(self, written: Any) -> "Hint":
        if id(written) not in self._known:
            self._known[id(written)] = Hint(written, self._known)
        return self._known[id(written)]

    @cached_property
    def options(self) -> list["Hint"]:
        """The members of a union, or else itself."""
        return [each for part in self._arguments for each in self._part(part).options] if self.is_union else [self]

    @cached_property
    def choices(self) -> tuple[Any, ...]:
        """The values of a `Literal`, or the members of an enum."""
        if self._is_literal:
            return self._arguments
        return tuple(self.kind) if isinstance(self.kind, enum.EnumType) else ()

    @cached_property
    def _kinds(self) -> set[type]:
        """The types of which some values fit."""
        return {kind for option in self.options for kind in (option.kind or object, *map(type, option.choices))}

    @cached_property
    def parts(self) -> list["Hint"]:
        """The members of a union, the keys and values of a mapping, or the members of a series."""
        if self.is_mapping:
            return [self._part(part) for part in (*self._arguments, Any, Any)[:2]]
        if self.is_series:
            return [self._part(part) for part in (*self._arguments, Any)[: self.length or 1]]
        return self.options if self.is_union else []

    @cached_property
    def fields(self) -> dict[str, "Hint"]:
        written = _fields_of(self.kind) if self.is_record or self.is_typed_dict else {}
        return {name: self._part(hint) for name, hint in written.items()}

    def member(self, key: Any) -> "Hint":
        """What it asks of the member at a key or an index."""
        if self.is_series:
            return self.parts[key if type(key) is int and key < len(self.parts) else 0]
        return self.fields.get(key) or (self.parts[1] if self.is_mapping else ANY)

    @cached_property
    def _within(self) -> list["Hint"]:
        """Itself and its parts at any depth. A record is built as a whole, so its fields are not among them."""
        found = [self]
        for hint in found:
            inner = (*hint.parts, *(hint.fields.values() if hint.is_typed_dict else ()))
            found += [part for part in inner if part not in found]
        return found

    @cached_property
    def is_beyond_json(self) -> bool:
        return any(hint.is_record or any(issubclass(kind, _NOT_JSON) for kind in hint._kinds) for hint in self._within)

    @cached_property
    def has_numbers(self) -> bool:
        return any(hint.takes_number for hint in self._within)

    @cached_property
    def takes_number(self) -> bool:
        """To Python, a `bool` is one too."""
        return not self._kinds.isdisjoint((int, float, bool))

    @cached_property
    def fitting_scalars(self) -> set[type]:
        """The types of which every value fits, as far as they are scalars."""
        return {option.kind for option in self.options} & {int, float, bool, str, types.NoneType}

    @cached_property
    def has_typed_dict(self) -> bool:
        return any(hint.is_typed_dict for hint in self._within)

    @cached_property
    def has_any(self) -> bool:
        return any(hint.is_any for hint in self._within)

    @cached_property
    def may_change_json(self) -> bool:
        return self.has_numbers or self.may_have_optional_fields

    @cached_property
    def may_have_optional_fields(self) -> bool:
        fields = (field for hint in self._within if hint.is_typed_dict for field in hint.fields.values())
        return self.is_beyond_json or any(field.is_optional for field in fields)

    @cached_property
    def is_optional(self) -> bool:
        return types.NoneType in self._kinds

    @cached_property
    def takes_none_for_empty_text(self) -> bool:
        return self.is_optional and not self.fits("")

    def fits(self, value: Any) -> bool:
        if self.is_union:
            return any(option.fits(value) for option in self.options)
        if self._is_literal:
            return any(type(value) is type(choice) and value == choice for choice in self._arguments)
        if self.is_any:
            return True
        if not self.is_kind_of(value):
            return False
        if self.is_typed_dict:
            return all(self.member(key).fits(value[key]) for key in value)
        if self.is_mapping:
            return self.parts[0]._fits_all(value) and self.parts[1]._fits_all(value.values())
        if self.is_series and isinstance(value, list | tuple | set | frozenset | deque | str):
            return all(map(Hint.fits, self.parts, value)) if self.length else self.parts[0]._fits_all(value)
        return True

    def _fits_all(self, values: Iterable[Any]) -> bool:
        """The first test spares a long list of numbers a call for each."""
        return self.fitting_scalars.issuperset(map(type, values)) or all(map(self.fits, values))

    def is_kind_of(self, value: Any) -> bool:
        """Whether a value fits, its members aside."""
        if self.is_typed_dict:
            return isinstance(value, dict) and value.keys() >= self.kind.__required_keys__
        try:
            return isinstance(value, _PROMOTED.get(self.kind, self.kind)) and (
                self.length is None or self.length == len(value)
            )
        except TypeError:  # Only a type checker can judge a protocol.
            return True


def _unwrapped(hint: Any) -> Any:
    origin = typing.get_origin(hint) or hint
    if any(origin is wrapper for wrapper in _WRAPPERS):
        return _unwrapped(typing.get_args(hint)[0])
    if isinstance(hint, typing.NewType):
        return _unwrapped(hint.__supertype__)
    if type(origin).__name__ == "TypeAliasType":
        is_filled_in = origin is not hint and bool(getattr(origin.__value__, "__parameters__", None))
        return _unwrapped(origin.__value__[typing.get_args(hint)] if is_filled_in else origin.__value__)
    return types.NoneType if hint is None else hint


def _fields_of(kind: Any) -> dict[str, Any]:
    if hasattr(kind, "model_fields"):
        return {
            key: field.annotation
            for name, field in kind.model_fields.items()
            for key in (name, field.validation_alias)
            if isinstance(key, str)
        }
    try:
        return typing.get_type_hints(kind, include_extras=True)
    except Exception:  # An annotation may be any text, or a name that only a type checker imports.
        return written_annotations(kind)


ANY = Hint(Any)
