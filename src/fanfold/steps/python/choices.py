"""Finds which choice of a `Literal` or an enum is meant. pydantic reads "1" as an `int`, but not as `Literal[1]`."""

from enum import Enum
from functools import cache, lru_cache
from typing import Any

from fanfold.steps.python.hints import Hint

_SCALARS = (str, int, float, bool)


def with_choices_read(value: Any, hints: list[Hint]) -> Any:
    """Return a copy of a value that is to fit any of `hints`, with each choice in place of what stands for it."""
    options = [option for hint in hints for option in hint.options if not option.is_any]
    if type(value) is dict:
        keys = [option.parts[0] for option in options if option.is_mapping]
        read = {
            with_choices_read(key, keys): with_choices_read(member, [option.member(key) for option in options])
            for key, member in value.items()
        }
        return read if len(read) == len(value) else value  # As with "1" and "01", a member would be lost.
    if type(value) in (list, tuple):
        return type(value)(
            with_choices_read(member, [option.member(index) for option in options])
            for index, member in enumerate(value)
        )
    if type(value) not in _SCALARS or any(option.fits(value) for option in options):
        return value
    for option in options:
        for kind, choices in _choices_by_kind(option).items():
            meant = value if type(value) is kind else _read_as(kind, value) if type(value) is str else None
            if meant in choices:
                return choices[meant]
    return value


@lru_cache(maxsize=256)
def _choices_by_kind(hint: Hint) -> dict[type, dict[Any, Any]]:
    """Each under the value that JSON has for it."""
    found: dict[type, dict[Any, Any]] = {}
    for choice in hint.choices:
        if type(plain := choice.value if isinstance(choice, Enum) else choice) in _SCALARS:
            found.setdefault(type(plain), {})[plain] = choice
    return found


def _read_as(kind: type, text: str) -> Any:
    try:
        return _adapter(kind).validate_python(text)
    except ValueError:
        return None


@cache
def _adapter(kind: type) -> Any:
    import pydantic

    return pydantic.TypeAdapter(kind)
