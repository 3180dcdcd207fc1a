"""The tables of every function, method and constant. An expression can call nothing that is not in them.

A function takes the evaluation and then its arguments; a method takes its owner in between. How many arguments an
expression may pass is read from the Python signature. Neither an owner nor an argument arrives as an `Exact`, except
for the arguments in `lists.PASSED_ON_FROM`. Their members may be.
"""

import inspect
import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fanfold.base.exact import Exact
from fanfold.base.values import Json
from fanfold.expr import conversions, lists, numbers, strings
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import ENTRY_BYTES, LIST_BYTES, OBJECT_BYTES, SLOT_BYTES, TEXT_BYTES, Callback, Evaluation
from fanfold.expr.looking import look
from fanfold.expr.numbers import NUMBER_TYPES, SAFE, Number
from fanfold.expr.operators import BINARY, as_key, has_key, is_truthy


class Builtin(NamedTuple):
    """A function, and how many arguments an expression may give it."""

    call: Callable[..., Json]
    least: int
    most: int

    @classmethod
    def of(cls, function: Callable[..., Json], implicit: int) -> "Builtin":
        """The first `implicit` parameters of `function` are not the expression's to give."""
        named = function.__code__.co_argcount - implicit
        most = sys.maxsize if function.__code__.co_flags & inspect.CO_VARARGS else named
        return cls(function, named - len(function.__defaults__ or ()), most)

    def opened(self, arguments: Sequence[Json]) -> list[Json]:
        """Open the arguments that it looks at, and leave those that it only passes on."""
        first_passed = lists.PASSED_ON_FROM.get(self.call, len(arguments))
        return [*map(look, arguments[:first_passed]), *arguments[first_passed:]]

    def miscounted(self, name: str, given: int) -> str:
        if self.least == self.most:
            count, bound = self.least, ""
        else:
            count, bound = (self.least, "at least ") if given < self.least else (self.most, "at most ")
        return f"{name} takes {bound}{count} argument{'' if count == 1 else 's'}, not {given}"


def spread(evaluation: Evaluation, value: Json) -> list[Json]:
    """Return the items that `...value` stands for in a list."""
    if type(value) is list:
        return value
    if type(value) is str:
        return strings.characters(evaluation, value)
    if type(value) is Exact:
        return spread(evaluation, look(value))
    raise EvaluationError("{} is not a list", value, fix="give it a default with ?? []" if value is None else None)


def own_members(evaluation: Evaluation, value: Json) -> dict[str, Json]:
    """Return the members that `...value` stands for in an object."""
    if type(value) is dict:
        return value
    if type(value) is str:
        value = strings.METHODS["split"](evaluation, value, "")
    if type(value) is not list:
        return own_members(evaluation, look(value)) if type(value) is Exact else {}
    evaluation.work(3 * len(value))
    evaluation.allocate(len(value) * (ENTRY_BYTES + TEXT_BYTES))
    return {str(index): item for index, item in enumerate(value)}


def _listing(name: str, size: int, pick: Callable[[str, Json], Json]) -> Callable[..., Json]:
    """Make `Object.keys`, `values` or `entries`. `size` is the memory that each item of its answer takes."""

    def function(evaluation: Evaluation, value: Json) -> list[Json]:
        if value is None:
            raise EvaluationError(f"{name} needs an object, not null", fix="give it a default with ?? {}")
        members = own_members(evaluation, value)
        evaluation.work(8 + 3 * len(members))
        evaluation.allocate(LIST_BYTES + size * len(members))
        return [pick(key, members[key]) for key in conversions.ordered_keys(evaluation, members)]

    return function


def _from_entries(evaluation: Evaluation, entries: Json) -> dict[str, Json]:
    members = {}
    evaluation.work(4 * len(spread(evaluation, entries)))
    evaluation.allocate(OBJECT_BYTES + ENTRY_BYTES * len(entries))
    for entry in entries:
        if (type(entry) is not list and type(entry := look(entry)) is not list) or not entry:
            raise EvaluationError("Object.fromEntries needs [key, value] pairs, not {}", entry)
        members[as_key(evaluation, entry[0])] = entry[1] if len(entry) > 1 else None
    return members


def _assign(evaluation: Evaluation, target: Json, *sources: Json) -> dict[str, Json]:
    if type(target) is not dict:
        raise EvaluationError("Object.assign needs an object first, not {}", target)
    merged: dict[str, Json] = {}
    evaluation.allocate(OBJECT_BYTES)
    for source in (target, *sources):
        merge_into(evaluation, merged, source)
    return merged


def merge_into(evaluation: Evaluation, members: dict[str, Json], source: Json) -> None:
    added = own_members(evaluation, source)
    evaluation.work(6 + (len(added) if members else 0))
    evaluation.allocate(ENTRY_BYTES * len(added))
    members.update(added)


def _group_by(evaluation: Evaluation, items: Json, callback: Callback) -> dict[str, Json]:
    groups: dict[str, Json] = {}
    items = spread(evaluation, items)
    evaluation.work(4 * len(items))
    evaluation.allocate(OBJECT_BYTES + SLOT_BYTES * len(items))
    for index, item in enumerate(items):
        key = as_key(evaluation, callback(item, index))
        if key not in groups:
            evaluation.allocate(ENTRY_BYTES + TEXT_BYTES + LIST_BYTES)
            groups[key] = []
        groups[key].append(item)
    return groups


def _array_from(evaluation: Evaluation, source: Json, callback: Callback | None = None) -> Json:
    if type(source) is dict:
        length = max(0, numbers.whole(look(source.get("length")), "Array.from"))
        evaluation.allocate_list(length)
        if len(source) > 1:
            evaluation.work(3 * length)
            source = [source.get(str(index)) for index in range(length)]
        else:
            source = [None] * length
    items = spread(evaluation, source)
    if callback is None:
        return items
    return lists.METHODS["map"](evaluation, items, lambda item, index, _: callback(item, index))


def _math(name: str, calculate: Callable[[Json], Number]) -> Callable[..., Json]:
    def function(evaluation: Evaluation, value: Json) -> Number:
        try:
            number = calculate(numbers.require(value, name))
        except (ValueError, OverflowError):
            raise EvaluationError(f"{name}({{}}) is not a finite number", value) from None
        # Rounding a huge float must not pass it off as an exact integer.
        return numbers.tidy(evaluation, float(number) if type(value) is float else number)

    return function


def _math_of_many(name: str, calculate: Callable[[tuple[Number, ...]], Number]) -> Callable[..., Json]:
    def function(evaluation: Evaluation, *values: Json) -> Number:
        evaluation.work(4 + 2 * len(values))
        for value in values:
            if type(value) is list:
                raise EvaluationError(f"{name} needs numbers, not {{}}", value, fix=f"write {name}(...list)")
            numbers.require(value, name)
        try:
            return numbers.tidy(evaluation, calculate(values))
        except ValueError:
            fix = f"add one, as in {name}(0, ...list)"
            raise EvaluationError(f"{name} of no numbers is infinite", fix=fix) from None

    return function


def _atan2(evaluation: Evaluation, y: Json, x: Json) -> Number:
    return numbers.tidy(evaluation, math.atan2(numbers.require(y, "Math.atan2"), numbers.require(x, "Math.atan2")))


def _cube_root(number: Number) -> Number:
    root = math.cbrt(number)
    return round(root) if round(root) ** 3 == number else root


def _is_integer(evaluation: Evaluation, value: Json) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


_TRIGONOMETRY = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan", "tanh")
_AS_IN_PYTHON = (*_TRIGONOMETRY, "ceil", "exp", "expm1", "floor", "log", "log10", "log1p", "log2", "sqrt", "trunc")
_MATH: dict[str, Callable[[Json], Number]] = {
    **{name: getattr(math, name) for name in _AS_IN_PYTHON},
    "abs": abs,
    "cbrt": _cube_root,
    "round": numbers.round_half_up,
    "sign": lambda number: (number > 0) - (number < 0),
}

_FUNCTIONS: dict[str, Callable[..., Json]] = {
    **{f"Math.{name}": _math(f"Math.{name}", calculate) for name, calculate in _MATH.items()},
    "Array.from": _array_from,
    "Array.isArray": lambda evaluation, value: type(value) is list,
    "Boolean": lambda evaluation, value=False: is_truthy(value),
    "JSON.parse": conversions.parse_json,
    "JSON.stringify": conversions.stringify,
    "Math.atan2": _atan2,
    "Math.hypot": _math_of_many("Math.hypot", lambda sides: math.hypot(*sides)),
    "Math.max": _math_of_many("Math.max", max),
    "Math.min": _math_of_many("Math.min", min),
    "Math.pow": lambda evaluation, base, exponent: BINARY["**"](evaluation, base, exponent),
    "Number": conversions.to_number,
    "Number.isFinite": lambda evaluation, value: type(value) in NUMBER_TYPES,
    "Number.isInteger": _is_integer,
    "Number.isSafeInteger": lambda evaluation, value: _is_integer(evaluation, value) and abs(value) < SAFE,
    "Number.parseFloat": numbers.parse_float,
    "Number.parseInt": numbers.parse_int,
    "Object.assign": _assign,
    "Object.entries": _listing("Object.entries", LIST_BYTES + 3 * SLOT_BYTES, lambda key, value: [key, value]),
    "Object.fromEntries": _from_entries,
    "Object.groupBy": _group_by,
    "Object.hasOwn": lambda evaluation, owner, key: has_key(evaluation, key, owner),
    "Object.keys": _listing("Object.keys", SLOT_BYTES, lambda key, value: key),
    "Object.values": _listing("Object.values", SLOT_BYTES, lambda key, value: value),
    "String": conversions.to_string,
    "decodeURIComponent": conversions.decode_component,
    "encodeURIComponent": conversions.encode_component,
    "isNaN": conversions.is_nan,
    "parseFloat": numbers.parse_float,
    "parseInt": numbers.parse_int,
}

_METHODS: dict[type, dict[str, Callable[..., Json]]] = {
    str: strings.METHODS,
    list: lists.METHODS,
    int: numbers.METHODS,
    float: numbers.METHODS,
    bool: {"toString": conversions.inside_text},
    dict: {"hasOwnProperty": lambda evaluation, owner, key: has_key(evaluation, key, owner)},
}

FUNCTIONS = {name: Builtin.of(function, implicit=1) for name, function in _FUNCTIONS.items()}

METHODS = {
    name: {kind: Builtin.of(table[name], implicit=2) for kind, table in _METHODS.items() if name in table}
    for methods in _METHODS.values()
    for name in methods
}
"""For each name, the method that each type has under it."""

CONSTANTS: dict[str, Number] = {
    "Math.E": math.e,
    "Math.LN10": math.log(10),
    "Math.LN2": math.log(2),
    "Math.LOG10E": math.log10(math.e),
    "Math.LOG2E": math.log2(math.e),
    "Math.PI": math.pi,
    "Math.SQRT1_2": math.sqrt(0.5),
    "Math.SQRT2": math.sqrt(2),
    "Number.EPSILON": sys.float_info.epsilon,
    "Number.MAX_SAFE_INTEGER": SAFE - 1,
    "Number.MAX_VALUE": sys.float_info.max,
    "Number.MIN_SAFE_INTEGER": 1 - SAFE,
}

GLOBAL_NAMES = frozenset(name.partition(".")[0] for name in FUNCTIONS)

CALLBACK_POSITIONS = {
    **dict.fromkeys(("every", "filter", "find", "findIndex", "findLast", "findLastIndex", "flatMap"), 0),
    **dict.fromkeys(("map", "reduce", "reduceRight", "some", "sort", "toSorted"), 0),
    **dict.fromkeys(("Array.from", "Object.groupBy", "replace", "replaceAll"), 1),
}
"""Which argument is a function. A function can go nowhere else, so none can end up in a value."""
