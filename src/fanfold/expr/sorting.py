"""Sorting a list.

JavaScript sorts with a comparison, and any comparison works here, through `functools.cmp_to_key`. But a long list then
needs about twenty calls for each item, which uses up the budget at 250,000 numbers or 40,000 names.

Nearly every comparison reads the same key from both items, as `(a, b) => a.n - b.n` does. `find_keys` recognises those
in the syntax tree, and the compiler makes each key an arrow function of its own, here `a => a.n`. That is called once
for each item, and Python sorts the keys, so a million items fit the budget. The order is the same either way.
"""

from collections.abc import Callable
from functools import cmp_to_key
from typing import Any, NamedTuple

from fanfold.base.exact import Exact
from fanfold.base.values import Json
from fanfold.expr import collation, numbers, utf16
from fanfold.expr import syntax as ast
from fanfold.expr.errors import EvaluationError, ExpressionError
from fanfold.expr.evaluation import NUMBER_BYTES, SLOT_BYTES, Callback, Evaluation, OverBudget
from fanfold.expr.looking import look
from fanfold.expr.numbers import NUMBER_TYPES

KeyPreparer = Callable[[Evaluation, list[Json]], list[Json]]
"""Turns keys into values that Python orders as the comparison would, or fails if the comparison could not use them."""


class SortKey(NamedTuple):
    function: ast.Arrow
    prepare: KeyPreparer
    is_descending: bool


class KeyedComparison(NamedTuple):
    compare: Callback
    keys: list[tuple[Callback, SortKey]]


def sort(evaluation: Evaluation, items: list[Json], comparison: Callback | KeyedComparison | None = None) -> list[Json]:
    evaluation.work(16 + len(items) * len(items).bit_length() // 2)
    evaluation.allocate_list(len(items))
    if len(items) < 2:
        return items
    room = evaluation.room
    evaluation.allocate(len(items) * (4 * SLOT_BYTES + NUMBER_BYTES))
    ordered = _sort(evaluation, items, comparison)
    evaluation.room = room
    return ordered


def _sort(evaluation: Evaluation, items: list[Json], comparison: Callback | KeyedComparison | None) -> list[Json]:
    if comparison is None:
        return _sort_as_text(evaluation, items)
    if isinstance(comparison, KeyedComparison):
        try:
            return _sort_by_keys(evaluation, items, comparison.keys)
        except OverBudget:
            raise
        except (EvaluationError, ExpressionError):
            # After `||`, the comparison may never reach the bad key. If it does, its own error says more.
            comparison = comparison.compare
    compare = comparison

    def checked(left: Json, right: Json) -> Any:
        evaluation.operations += 3
        answer = compare(left, right)
        if type(answer) not in NUMBER_TYPES and type(answer := look(answer)) not in NUMBER_TYPES:
            raise EvaluationError("a comparison must give a number, not {}", answer, fix="write (a, b) => a - b")
        return answer

    return sorted(items, key=cmp_to_key(checked))


def _sort_by_keys(evaluation: Evaluation, items: list[Json], keys: list[tuple[Callback, SortKey]]) -> list[Json]:
    evaluation.work((len(keys) - 1) * len(items) * len(items).bit_length() // 2)
    # Python's sort is stable, so sorting by the least important key first gives the order of all of them together.
    for read, key in reversed(keys):
        items = _arranged(items, _prepared(evaluation, key.prepare, list(map(read, items))), key.is_descending)
    return items


def _prepared(evaluation: Evaluation, prepare: KeyPreparer, keys: list[Json]) -> list[Json]:
    try:
        return prepare(evaluation, keys)
    except EvaluationError:
        if Exact not in map(type, keys):
            raise
    return prepare(evaluation, list(map(look, keys)))


def _arranged(items: list[Json], keys: list[Json], is_descending: bool = False) -> list[Json]:
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__, reverse=is_descending)]


def _sort_as_text(evaluation: Evaluation, items: list[Json]) -> list[Json]:
    """With no comparison, JavaScript puts 10 before 9. Numbers are allowed only if their order as text is right."""
    keys, kinds = items, set(map(type, items))
    if Exact in kinds:
        keys = list(map(look, items))
        kinds = set(map(type, keys))
    if kinds == {str}:
        return _arranged(items, _text_keys(evaluation, keys))
    if kinds <= NUMBER_TYPES:
        ordered = sorted(keys)
        evaluation.work(6 * len(items))
        spelled = [numbers.spell(evaluation, number) for number in ordered]
        if spelled == sorted(spelled):
            return ordered if keys is items else _arranged(items, keys)
    fix = "say how to compare, as in sort((a, b) => a - b)"
    raise EvaluationError("sort() would put {} in order as if its items were text", items, fix=fix)


def _number_keys(evaluation: Evaluation, keys: list[Json]) -> list[Json]:
    if not NUMBER_TYPES.issuperset(map(type, keys)):
        raise EvaluationError("the keys are not all numbers")
    return keys


def _text_keys(evaluation: Evaluation, keys: list[Json]) -> list[Json]:
    evaluation.work(2 * len(keys) + sum(map(len, keys)) * len(keys).bit_length() // 512)
    if all(map(str.isascii, keys)):
        return keys
    evaluation.allocate(2 * sum(len(key) for key in keys if not key.isascii()))
    return [utf16.to_units(evaluation, key) for key in keys]


def _ordered_keys(evaluation: Evaluation, keys: list[Json]) -> list[Json]:
    return _text_keys(evaluation, keys) if set(map(type, keys)) == {str} else _number_keys(evaluation, keys)


def _dictionary_keys(evaluation: Evaluation, keys: list[Json]) -> list[Json]:
    return [collation.sort_key(evaluation, key) for key in keys]


def find_keys(comparison: ast.Arrow) -> list[SortKey]:
    """Return the keys that a comparison goes by, most important first, or none if it is of another form."""
    match comparison.parameters:
        case (ast.Name(first), ast.Name(second)):
            body = ast.ungrouped(comparison.body)
            terms = body.operands if isinstance(body, ast.Logical) and body.symbol == "||" else (body,)
            keys = [_key_of(ast.ungrouped(term), first, second, len(terms) == 1) for term in terms]
            return [key for key in keys if key] if all(keys) else []
    return []


def _key_of(term: ast.Node, first: str, second: str, is_alone: bool) -> SortKey | None:
    prepare: KeyPreparer
    match term:
        case ast.Binary(left, (("-", right),)):
            prepare = _number_keys
        case ast.Chain(base, (*links, ast.Link(ast.Literal("localeCompare"), False, (right,)))):
            left, prepare = ast.Chain(base, tuple(links)) if links else base, _dictionary_keys
        case ast.Conditional() if is_alone and (operands := _ascending_operands(term)):
            (left, right), prepare = operands, _ordered_keys
        case _:
            return None
    for own, other in ((first, second), (second, first)):
        if _mirrors(left, right, own, other):
            return SortKey(ast.Arrow((ast.Name(own),), left), prepare, is_descending=own == second)
    return None


def _ascending_operands(term: ast.Conditional) -> tuple[ast.Node, ast.Node] | None:
    """Recognise `x < y ? -1 : x > y ? 1 : 0` and its kin, and return the `x` and `y` of that form."""
    match ast.ungrouped(term.test):
        case ast.Binary(left, (("<" | ">", right),)):
            answers = [_answer(term, left, right, order) for order in (-1, 0, 1)]
            # Equal keys may give 1 as well as 0, because Python's sort asks only whether the answer is negative.
            if answers in ([-1, 0, 1], [-1, 1, 1]):
                return left, right
            if answers in ([1, 0, -1], [1, 1, -1]):
                return right, left
    return None


def _answer(term: ast.Node, left: ast.Node, right: ast.Node, order: int) -> int | None:
    """Work out what `term` gives when `left` is below (-1), equal to (0) or above (1) `right`."""
    match ast.ungrouped(term):
        case ast.Literal(number) if type(number) is int:
            return number
        case ast.Unary("-", ast.Literal(number)) if type(number) is int:
            return -number
        case ast.Conditional(test, then, otherwise):
            match ast.ungrouped(test):
                case ast.Binary(one, (("<" | ">" as symbol, other),)) if (one, other) == (left, right):
                    holds = order == (-1 if symbol == "<" else 1)
                    return _answer(then if holds else otherwise, left, right, order)
    return None


def _mirrors(left: Any, right: Any, own: str, other: str) -> bool:
    """Whether `right` is the syntax tree `left` with the parameter `own` replaced by `other`."""
    if type(left) is not type(right) or isinstance(left, ast.Arrow):
        return False
    if isinstance(left, ast.Name):
        return left.name != other and right.name == (other if left.name == own else left.name)
    if isinstance(left, ast.Syntax):
        return _mirrors(left.contents(), right.contents(), own, other)
    if isinstance(left, tuple):
        return len(left) == len(right) and all(
            _mirrors(mine, theirs, own, other) for mine, theirs in zip(left, right, strict=True)
        )
    return bool(left == right)
