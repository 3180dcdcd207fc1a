"""The two spellings of a name, and how users' own words are quoted in messages."""

import re
from collections.abc import Iterable
from itertools import islice

NAME = re.compile(r"[\w-]+")
"""A node's id or a port's name."""

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_MOST_LISTED = 30


def snake_case(name: str) -> str:
    return _WORD_START.sub("_", name).lower()


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))


def clip(text: str, width: int = 80) -> str:
    """Shorten text, and spell out the characters that a terminal would hide or obey."""
    start = text if len(text) <= width else text[: width - 3] + "..."
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in start)


def quote(text: str) -> str:
    return f"'{clip(text)}'"


def listed(names: Iterable[str], conjunction: str = "or") -> str:
    """Return `a, b or c`, cut short if there are many."""
    *others, last = map(clip, islice(names, _MOST_LISTED + 1))
    if len(others) == _MOST_LISTED:
        return f"{', '.join(others)}, ..."
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def dotted(path: Iterable[str | int]) -> str:
    """Return `rows[3].price`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return clip("".join(parts).removeprefix("."))
