"""The operators, and reading a member. None of them converts a type silently."""

import operator
from collections.abc import Callable
from typing import TypeAlias

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.expr import numbers, utf16
from fanfold.expr.errors import Fault
from fanfold.expr.frame import Frame, frame_of, too_deep
from fanfold.expr.numbers import NUMBER_TYPES, SAFE, conversion_hint, tidy

Operator: TypeAlias = Callable[[object, Json, Json], Json]

_SHORT_TEXT = 2000
_CONTAINER_TYPES = frozenset({list, dict})
_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number"}


def is_truthy(value: Json) -> bool:
    """Judge as JavaScript does: an empty list or object is true."""
    return True if value else type(value) in _CONTAINER_TYPES


def equal(scope: object, left: Json, right: Json, depth: int = 0) -> bool:
    kind = type(left)
    if kind is not type(right):
        return kind in NUMBER_TYPES and type(right) in NUMBER_TYPES and bool(left == right)
    if kind not in _CONTAINER_TYPES:
        if kind is str and len(left) > _SHORT_TEXT:
            frame_of(scope).work(min(len(left), len(right)) // 128)
        return bool(left == right)
    if left is right or len(left) != len(right):
        return left is right
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    frame = frame_of(scope)
    frame.work(8)
    for key in left if kind is dict else range(len(left)):
        frame.operations -= 4
        if kind is dict and as_key(frame, key) not in right:
            return False
        if not equal(frame, left[key], right[key], depth + 1):
            return False
    return True


def _loosely_equal(scope: object, left: Json, right: Json) -> bool:
    if left is not None and right is not None and type_name(left) != type_name(right):
        raise Fault(
            "{} and {} have different types, so == and != cannot compare them",
            left,
            right,
            fix="convert one with Number(...) or String(...), or use ===",
        )
    return equal(scope, left, right)


def type_name(value: Json) -> str:
    return _TYPE_NAMES.get(type(value), "object")


def _ordering(symbol: str, holds: Callable[[Json, Json], bool]) -> Operator:
    def compare(scope: object, left: Json, right: Json) -> bool:
        if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            return holds(left, right)
        if type(left) is not str or type(right) is not str:
            reason = f"{{}} {symbol} {{}} needs two numbers or two texts"
            raise Fault(reason, left, right, fix=conversion_hint(left, right))
        if len(left) < _SHORT_TEXT and (left.isascii() or right.isascii()):
            return holds(left, right)
        frame = frame_of(scope)
        frame.scan(min(left, right, key=len))
        return holds(utf16.to_units(frame, left), utf16.to_units(frame, right))

    return compare


def _not_numbers(symbol: str, left: Json, right: Json) -> Fault:
    return Fault(f"{{}} {symbol} {{}} needs two numbers", left, right, fix=conversion_hint(left, right))


def _overflow(symbol: str, left: Json, right: Json) -> Fault:
    return Fault(f"{{}} {symbol} {{}} is too large for a number", left, right)


def _arithmetic(symbol: str, calculate: Callable[[Json, Json], Json], otherwise: Operator | None = None) -> Operator:
    def apply(scope: object, left: Json, right: Json) -> Json:
        if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            try:
                number = calculate(left, right)
                return number if type(number) is int and -SAFE < number < SAFE else tidy(scope, number)
            except OverflowError:
                raise _overflow(symbol, left, right) from None
        if otherwise:
            return otherwise(scope, left, right)
        raise _not_numbers(symbol, left, right)

    return apply


def _partial_arithmetic(symbol: str, calculate: Operator) -> Operator:
    """Wrap a calculation that some pairs of numbers have no answer to."""

    def apply(scope: object, left: Json, right: Json) -> Json:
        if type(left) not in NUMBER_TYPES or type(right) not in NUMBER_TYPES:
            raise _not_numbers(symbol, left, right)
        try:
            return calculate(scope, left, right)
        except OverflowError:
            raise _overflow(symbol, left, right) from None

    return apply


def _add_text(scope: object, left: Json, right: Json) -> str:
    first = numbers.spell(scope, left) if type(left) in NUMBER_TYPES else left
    second = numbers.spell(scope, right) if type(right) in NUMBER_TYPES else right
    if type(first) is not str or type(second) is not str:
        if type(left) is list and type(right) is list:
            fix = "join lists with [...a, ...b]"
        elif left is None or right is None:
            fix = "give a missing value a default with ??"
        else:
            fix = "convert with String(...), Number(...) or JSON.stringify(...)"
        raise Fault("{} + {} needs numbers or text", left, right, fix=fix)
    size = len(first) + len(second)
    if type(scope) is not Frame and size < _SHORT_TEXT:
        return first + second
    frame = frame_of(scope)
    frame.operations -= 6
    frame.allocate_text(size, first.isascii() and second.isascii())
    return utf16.from_units(frame, first + second) if frame.has_halves else first + second


def as_key(scope: object, key: Json) -> str:
    if type(key) is str:
        if len(key) > _SHORT_TEXT:
            frame_of(scope).scan(key)
        return key
    if type(key) not in NUMBER_TYPES:
        raise Fault("a key is text or a number, not {}", key)
    return numbers.spell(scope, key)


def as_index(key: str) -> int | None:
    """Return the position that a key such as "12" stands for."""
    if key.isdigit() and key.isascii() and len(key) <= 10 and (key[0] != "0" or key == "0"):
        return int(key) if int(key) < 2**32 - 1 else None
    return None


def member(scope: object, owner: Json, key: Json) -> Json:
    """Read `owner[key]`, where `owner` is not null."""
    kind = type(owner)
    if kind is dict:
        return owner.get(as_key(scope, key))
    if type(key) is not int:
        key = as_key(scope, key)
    if kind is not list and kind is not str:
        return None
    is_plain = kind is list or owner.isascii()
    if key == "length":
        return len(owner) if is_plain else utf16.length(frame_of(scope), owner)
    position = key if type(key) is int else as_index(key)
    if position is None or position < 0:
        return None
    if is_plain:
        return owner[position] if position < len(owner) else None
    frame = frame_of(scope)
    return utf16.from_units(frame, utf16.to_units(frame, owner)[position : position + 1]) or None


def has_key(scope: object, key: Json, owner: Json) -> bool:
    if type(owner) is dict:
        return as_key(scope, key) in owner
    fix = "to search a list or text, use includes(...)"
    raise Fault("only an object can be asked for the key {}, not {}", key, owner, fix=fix)


BINARY: dict[str, Operator] = {
    "+": _arithmetic("+", operator.add, _add_text),
    "-": _arithmetic("-", operator.sub),
    "*": _arithmetic("*", operator.mul),
    "/": _partial_arithmetic("/", numbers.divide),
    "%": _partial_arithmetic("%", numbers.remainder),
    "**": _partial_arithmetic("**", numbers.power),
    "<": _ordering("<", operator.lt),
    "<=": _ordering("<=", operator.le),
    ">": _ordering(">", operator.gt),
    ">=": _ordering(">=", operator.ge),
    "===": equal,
    "!==": lambda scope, left, right: not equal(scope, left, right),
    "==": _loosely_equal,
    "!=": lambda scope, left, right: not _loosely_equal(scope, left, right),
    "in": has_key,
}

UNARY: dict[str, Callable[[object, Json], Json]] = {
    "!": lambda scope, value: not is_truthy(value),
    "-": lambda scope, value: tidy(scope, -numbers.require(value, "the sign -")),
    "+": lambda scope, value: tidy(scope, numbers.require(value, "the sign +")),
    "typeof": lambda scope, value: type_name(value),
}
