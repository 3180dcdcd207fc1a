"""Remembers the Python types of a map's items, so that its function gets them as the caller gave them.

Items travel as JSON. A shape is what JSON leaves out: None for a value that is JSON already, or else
its class and the shapes of its members.
"""

import dataclasses
import datetime
import enum
import uuid
from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import cycle
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from fanfold.base.forms import to_json
from fanfold.base.values import Json, encode
from fanfold.document.callables import call_name
from fanfold.steps.current import current_step
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction

_SCALARS = frozenset({str, int, float, bool, type(None)})
_MADE_FROM_JSON = (enum.Enum, PurePath, uuid.UUID, datetime.date, datetime.time)


class Shape(NamedTuple):
    kind: Any
    members: tuple["Shape | None", ...] = ()
    """The shapes of its members, in order. If they are all alike, only one is kept."""


def shape_of(value: Any) -> Shape | None:
    """`value` is one that `to_json` takes."""
    kind = type(value)
    if kind in _SCALARS:
        return None
    if isinstance(value, _MADE_FROM_JSON) or hasattr(kind, "model_validate_json"):
        return Shape(kind)
    if isinstance(value, tuple):
        kind = kind if hasattr(kind, "_make") else tuple
    elif isinstance(value, list):
        kind = list
    elif isinstance(value, Mapping):
        kind, value = dict, value.values()
    elif dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        return None
    members = tuple(map(shape_of, value))
    if not any(members):
        return None if kind in (list, dict) else Shape(kind, (None,))
    return Shape(kind, members[:1] if len(set(members)) == 1 else members)


def restore(shape: Shape | None, value: Json) -> Any:
    if shape is None:
        return value
    kind = shape.kind
    if not shape.members:
        if issubclass(kind, enum.Enum):
            return kind(next((member.value for member in kind if to_json(member) == value), value))
        if hasattr(kind, "model_validate_json"):
            return kind.model_validate_json(encode(value))
        return getattr(kind, "fromisoformat", kind)(value)
    members = map(restore, cycle(shape.members), value.values() if type(value) is dict else value)
    if type(value) is list:
        return getattr(kind, "_make", kind)(members)
    named = dict(zip(value, members, strict=True))
    if kind is dict:
        return named
    instance = kind(**{field.name: named[field.name] for field in dataclasses.fields(kind) if field.init})
    # `__post_init__` has now run on these values a second time, so undo whatever it changed.
    for name, member in named.items():
        object.__setattr__(instance, name, member)
    return instance


class Shapes:
    """The shape of each item so far. A stretch of like items takes one entry."""

    def __init__(self) -> None:
        self._starts = [0]
        self._shapes: list[Shape | None] = [None]

    @property
    def are_plain(self) -> bool:
        return len(self._starts) == 1

    @property
    def latest(self) -> Shape | None:
        return self._shapes[-1]

    def add(self, index: int, shape: Shape | None) -> None:
        if shape != self.latest:
            self._shapes.append(shape)  # This comes first, so that a step in another thread finds no start alone.
            self._starts.append(index)

    def at(self, index: int) -> Shape | None:
        return self._shapes[bisect_right(self._starts, index) - 1]


class _Restoring:
    def __init__(self, function: Callable[[Any], Any], shapes: Shapes) -> None:
        self._function = function
        self._shapes = shapes

    @cached_property
    def _as_annotated(self) -> PythonFunction:
        """This is made where the function runs, as it cannot be sent to another process."""
        return PythonFunction(self._function, Path())

    def call(self, item: Json) -> Any:
        if not self._shapes.are_plain:
            shape = self._shapes.at(int(current_step().address.partition("[")[2].partition("]")[0]))
            # An annotation may ask for more than an item is, such as a dataclass for a dict, but never for less.
            if shape and (_is_record(shape.kind) or not self._as_annotated.rebuilds_input):
                return self._function(restore(shape, item))
        return self._as_annotated.invoke(item, Passing())


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "model_validate_json")


def given_items_as_they_were(function: Callable[[Any], Any], shapes: Shapes) -> Callable[[Json], Any]:
    """The step of a map, which is recorded under `function`'s own name."""
    restoring = _Restoring(function, shapes)

    def call(item: Json) -> Any:
        return restoring.call(item)

    async def call_and_await(item: Json) -> Any:
        return await restoring.call(item)

    step = call_and_await if PythonFunction(function, Path()).is_async else call
    step.__module__, _, step.__qualname__ = call_name(function).partition(":")
    vars(step)["stands_for"] = function
    return step
