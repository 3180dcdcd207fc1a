"""Refuses a value that is too deep, or too large, to be written out as JSON."""

from typing import Any

from fanfold.base import limits

TOO_DEEP = f"is nested more than {limits.VALUE_DEPTH} deep, which is the limit"

_WORTH_REMEMBERING = 100
_SIZED = frozenset({str, dict, list, tuple})


class NotJson(ValueError):
    """A value, or a part of it, cannot be written as JSON."""

    def __init__(self, reason: str, is_placed: bool = False) -> None:
        """A reason that `is_placed` came from `describe("")`, and so goes on from where `path` ends."""
        super().__init__(reason)
        self.reason = reason
        self._gap = "" if is_placed else " "
        self.path: list[str | int] = []

    def __str__(self) -> str:
        return self.describe("the value")

    def describe(self, subject: str) -> str:
        """Say what is wrong, and where in `subject`: `output.rows[3].price is NaN...`."""
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path[:12])
        return f"{subject}{''.join(parts)}{'...' if len(self.path) > 12 else ''}{self._gap}{self.reason}"


class TooRepetitive(NotJson):
    def __init__(self) -> None:
        super().__init__("repeats its own parts to more than 256 MB, which is the limit")


def check_shape(value: Any, depth: int = 0) -> None:
    """Sharing makes such a value cheap to build: `[x, x]`, forty times over, stands for a trillion members."""
    if type(value) in (dict, list, tuple):
        _measure(value, limits.VALUE_DEPTH - depth, {}, [0])


def _measure(value: Any, room: int, sizes: dict[int, int], repeated: list[int]) -> int:
    if not room:
        raise NotJson(TOO_DEEP)
    size = len(value)
    if size > _WORTH_REMEMBERING and type(value) is list and _SIZED.isdisjoint(map(type, value)):
        return size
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
                    raise TooRepetitive
            sizes[id(member)] = member_size
    return size
