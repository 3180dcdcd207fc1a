"""The operators, and reading a member. None of them converts a type silently."""

import operator
from collections.abc import Callable
from typing import TypeAlias

from fanfold.base import limits
from fanfold.base.exact import Exact
from fanfold.base.values import Json, loosely
from fanfold.expr import numbers, utf16
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import Evaluation, too_deep
from fanfold.expr.looking import NESTED_TYPES, is_null, look
from fanfold.expr.numbers import NUMBER_TYPES, SAFE, conversion_hint, tidy

Operator: TypeAlias = Callable[[Evaluation, Json, Json], Json]

_SHORT_TEXT = 2000
_CONTAINER_TYPES = frozenset({list, dict})
_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number"}
_TYPE_NAMES |= dict.fromkeys((list, dict, type(None)), "object")


def is_truthy(value: Json) -> bool:
    """Judge as JavaScript does: an empty list or object is true."""
    if value:
        return value is True or type(value) is not Exact or is_truthy(look(value))
    return type(value) in _CONTAINER_TYPES


def equal(evaluation: Evaluation, left: Json, right: Json, depth: int = 0) -> bool:
    kind = type(left)
    if kind is not type(right):
        if kind is Exact or type(right) is Exact:
            return _equal_forms(evaluation, left, right, depth)
        return kind in NUMBER_TYPES and type(right) in NUMBER_TYPES and bool(left == right)
    if kind not in NESTED_TYPES:
        if kind is str and len(left) > _SHORT_TEXT:
            evaluation.work(min(len(left), len(right)) // 128)
        return bool(left == right)
    if kind is Exact:
        return _equal_forms(evaluation, left, right, depth)
    if left is right or len(left) != len(right):
        return left is right
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    evaluation.work(8)
    for key in left if kind is dict else range(len(left)):
        evaluation.operations += 4
        if kind is dict and as_key(evaluation, key) not in right:
            return False
        if not equal(evaluation, left[key], right[key], depth + 1):
            return False
    return True


def _equal_forms(evaluation: Evaluation, left: Json, right: Json, depth: int) -> bool:
    if is_null(left) or is_null(right):
        return is_null(left) and is_null(right)
    return equal(evaluation, look(left), look(right), depth)


def _loosely_equal(evaluation: Evaluation, left: Json, right: Json) -> bool:
    if left is not None and right is not None and type_name(left) != type_name(right):
        if is_null(left) or is_null(right):
            return False
        raise EvaluationError(
            "{} and {} have different types, so == and != cannot compare them",
            left,
            right,
            fix="convert one with Number(...) or String(...), or use ===",
        )
    return equal(evaluation, left, right)


def type_name(value: Json) -> str:
    return _TYPE_NAMES.get(type(value)) or _TYPE_NAMES[type(look(value))]


def _ordering(symbol: str, holds: Callable[[Json, Json], bool]) -> Operator:
    def compare(evaluation: Evaluation, left: Json, right: Json) -> bool:
        if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            return holds(left, right)
        if type(left) is not str or type(right) is not str:
            if type(left) is Exact or type(right) is Exact:
                return compare(evaluation, look(left), look(right))
            reason = f"{{}} {symbol} {{}} needs two numbers or two texts"
            raise EvaluationError(reason, left, right, fix=conversion_hint(left, right))
        if len(left) < _SHORT_TEXT and (left.isascii() or right.isascii()):
            return holds(left, right)
        evaluation.scan(min(left, right, key=len))
        return holds(utf16.to_units(evaluation, left), utf16.to_units(evaluation, right))

    return compare


def _not_numbers(evaluation: Evaluation, symbol: str, left: Json, right: Json) -> Json:
    """Try again with the operands' forms, or fail if that is what they are."""
    if type(left) is Exact or type(right) is Exact:
        return BINARY[symbol](evaluation, look(left), look(right))
    raise EvaluationError(f"{{}} {symbol} {{}} needs two numbers", left, right, fix=conversion_hint(left, right))


def _overflow(symbol: str, left: Json, right: Json) -> EvaluationError:
    return EvaluationError(f"{{}} {symbol} {{}} is too large for a number", left, right)


def _arithmetic(symbol: str, calculate: Callable[[Json, Json], Json], otherwise: Operator | None = None) -> Operator:
    def apply(evaluation: Evaluation, left: Json, right: Json) -> Json:
        if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            try:
                number = calculate(left, right)
                return number if type(number) is int and -SAFE < number < SAFE else tidy(evaluation, number)
            except OverflowError:
                raise _overflow(symbol, left, right) from None
        if otherwise:
            return otherwise(evaluation, left, right)
        return _not_numbers(evaluation, symbol, left, right)

    return apply


def _partial_arithmetic(symbol: str, calculate: Operator) -> Operator:
    """Wrap a calculation that some pairs of numbers have no answer to."""

    def apply(evaluation: Evaluation, left: Json, right: Json) -> Json:
        if type(left) not in NUMBER_TYPES or type(right) not in NUMBER_TYPES:
            return _not_numbers(evaluation, symbol, left, right)
        try:
            return calculate(evaluation, left, right)
        except OverflowError:
            raise _overflow(symbol, left, right) from None

    return apply


def _add_text(evaluation: Evaluation, left: Json, right: Json) -> Json:
    first = numbers.spell(evaluation, left) if type(left) in NUMBER_TYPES else left
    second = numbers.spell(evaluation, right) if type(right) in NUMBER_TYPES else right
    if type(first) is not str or type(second) is not str:
        if type(left) is Exact or type(right) is Exact:
            return BINARY["+"](evaluation, look(left), look(right))
        if type(left) is list and type(right) is list:
            fix = "join lists with [...a, ...b]"
        elif left is None or right is None:
            fix = "give a missing value a default with ??"
        else:
            fix = "convert with String(...), Number(...) or JSON.stringify(...)"
        raise EvaluationError("{} + {} needs numbers or text", left, right, fix=fix)
    evaluation.operations += 6
    evaluation.allocate_text(len(first) + len(second), first.isascii() and second.isascii())
    return utf16.from_units(evaluation, first + second) if evaluation.has_halves else first + second


def as_key(evaluation: Evaluation, key: Json) -> str:
    if type(key) is str:
        if len(key) > _SHORT_TEXT:
            evaluation.scan(key)
        return key
    if type(key) not in NUMBER_TYPES:
        if type(key) is Exact:
            return as_key(evaluation, look(key))
        raise EvaluationError("a key is text or a number, not {}", key)
    return numbers.spell(evaluation, key)


def as_index(key: str) -> int | None:
    """Return the position that a key such as "12" stands for."""
    if key.isdigit() and key.isascii() and len(key) <= 10 and (key[0] != "0" or key == "0"):
        return int(key) if int(key) < 2**32 - 1 else None
    return None


def member(evaluation: Evaluation, owner: Json, key: Json) -> Json:
    """Read `owner[key]`, where `owner` is neither null nor an `Exact`."""
    kind = type(owner)
    if kind is dict:
        return owner[name] if (name := as_key(evaluation, key)) in owner else missing(evaluation, owner, name)
    if type(key) is not int:
        key = as_key(evaluation, key)
    if kind is not list and kind is not str:
        return None
    is_plain = kind is list or owner.isascii()
    if key == "length":
        return len(owner) if is_plain else utf16.length(evaluation, owner)
    position = key if type(key) is int else as_index(key)
    if position is None or position < 0:
        return None
    if is_plain:
        return owner[position] if position < len(owner) else None
    return utf16.from_units(evaluation, utf16.to_units(evaluation, owner)[position : position + 1]) or None


def missing(evaluation: Evaluation, owner: dict[str, Json], name: str) -> Json:
    """A member that is not there is null, unless it is a column misspelt, and not one of two spellings being tried."""
    columns = evaluation.scope.columns
    if columns and (meant := columns.get(loosely(name))) in owner and meant not in evaluation.members:
        raise EvaluationError("there is no column {}, but there is {}", name, meant, fix="write it as the file does")
    return None


def has_key(evaluation: Evaluation, key: Json, owner: Json) -> bool:
    if type(owner) is dict or type(owner := look(owner)) is dict:
        return as_key(evaluation, key) in owner
    fix = "to search a list or text, use includes(...)"
    raise EvaluationError("only an object can be asked for the key {}, not {}", key, owner, fix=fix)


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
    "!==": lambda evaluation, left, right: not equal(evaluation, left, right),
    "==": _loosely_equal,
    "!=": lambda evaluation, left, right: not _loosely_equal(evaluation, left, right),
    "in": has_key,
}

UNARY: dict[str, Callable[[Evaluation, Json], Json]] = {
    "!": lambda evaluation, value: not is_truthy(value),
    "-": lambda evaluation, value: tidy(evaluation, -numbers.require(value, "the sign -")),
    "+": lambda evaluation, value: tidy(evaluation, numbers.require(value, "the sign +")),
    "typeof": lambda evaluation, value: type_name(value),
}
