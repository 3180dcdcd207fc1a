"""The methods of lists. None changes its list: `sort` and `reverse` return a copy."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, repeat

from fanfold.base import limits
from fanfold.base.exact import Exact
from fanfold.base.values import Json
from fanfold.expr import sorting, utf16
from fanfold.expr.conversions import inside_text, to_string
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import (
    LIST_BYTES,
    NUMBER_BYTES,
    SLOT_BYTES,
    TEXT_BYTES,
    Callback,
    Evaluation,
    too_deep,
    weigh,
)
from fanfold.expr.looking import opened_if_list
from fanfold.expr.numbers import NUMBER_TYPES, whole
from fanfold.expr.operators import equal, is_truthy

_RECOUNT_BYTES = 32 * limits.MB
_MEMORY_PER_WRITTEN_BYTE = 8


def _answers(items: list[Json], callback: Callback) -> Iterator[Json]:
    return map(callback, items, count(), repeat(items))


def _map(evaluation: Evaluation, items: list[Json], callback: Callback) -> list[Json]:
    evaluation.allocate(LIST_BYTES + len(items) * (SLOT_BYTES + NUMBER_BYTES))
    answers = list(_answers(items, callback))
    # Arithmetic does not pay for the numbers that it makes, as that would slow it. So room for a number was taken
    # above for each item, and is given back if there are none.
    if NUMBER_TYPES.isdisjoint(map(type, answers)):
        evaluation.room += len(items) * NUMBER_BYTES
    return answers


def _filter(evaluation: Evaluation, items: list[Json], callback: Callback) -> list[Json]:
    kept = [item for index, item in enumerate(items) if is_truthy(callback(item, index, items))]
    evaluation.allocate_list(len(kept))
    return kept


def _find_index(evaluation: Evaluation, items: list[Json], callback: Callback) -> int:
    return _first_match(items, range(len(items)), callback)


def _find_last_index(evaluation: Evaluation, items: list[Json], callback: Callback) -> int:
    return _first_match(items, reversed(range(len(items))), callback)


def _first_match(items: list[Json], indexes: Iterable[int], callback: Callback) -> int:
    for index in indexes:
        if is_truthy(callback(items[index], index, items)):
            return index
    return -1


def _found(items: list[Json], index: int) -> Json:
    return None if index < 0 else items[index]


def _fold(evaluation: Evaluation, items: list[Json], indexes: range, callback: Callback, initial: Json) -> Json:
    """Null can be the initial value, so `...` stands for one that was left out."""
    if initial is ...:
        if not items:
            fix = "give one after the function"
            raise EvaluationError("an empty list cannot be reduced without an initial value", fix=fix)
        initial, indexes = items[indexes[0]], indexes[1:]
    total = initial
    room_at_start = room_when_counted = evaluation.room
    for index in indexes:
        total = callback(total, items[index], index, items)
        if room_when_counted - evaluation.room > _RECOUNT_BYTES:
            # Only the running total outlives a step, so the earlier totals are given back.
            held = _MEMORY_PER_WRITTEN_BYTE * weigh(evaluation, total)
            evaluation.room = room_when_counted = max(evaluation.room, room_at_start - held)
    return total


def _reduce(evaluation: Evaluation, items: list[Json], callback: Callback, initial: Json = ...) -> Json:
    return _fold(evaluation, items, range(len(items)), callback, initial)


def _reduce_right(evaluation: Evaluation, items: list[Json], callback: Callback, initial: Json = ...) -> Json:
    return _fold(evaluation, items, range(len(items))[::-1], callback, initial)


def _index_of(evaluation: Evaluation, items: list[Json], wanted: Json, start: Json = None) -> int:
    first = slice(whole(start, "a search"), None).indices(len(items))[0]
    # `list.index` is much faster than `_search`. But it takes true for 1 and false for 0, and the cost of comparing
    # long text or containers cannot be told from outside.
    is_simple = len(wanted) < 200 if type(wanted) is str else type(wanted) not in (list, dict)
    if not is_simple or wanted in (0, 1):
        return _search(evaluation, items, range(first, len(items)), wanted)
    try:
        found = items.index(wanted, first)
    except ValueError:
        found = -1
    end = len(items) if found < 0 else found
    evaluation.work(8 + (end - first) // 3)
    # It also passes over an `Exact` whose form is what is wanted. A list that is searched often is checked only once.
    checked = evaluation.searched[1] if evaluation.searched[0] is items else 0
    if end > checked:
        if Exact in set(map(type, items[max(first, checked) : end])):
            return _search(evaluation, items, range(first, len(items)), wanted)
        if first <= checked:
            evaluation.searched = (items, end)
    return found


def _last_index_of(evaluation: Evaluation, items: list[Json], wanted: Json, start: Json = -1) -> int:
    last = whole(start, "lastIndexOf")
    last = len(items) + last if last < 0 else min(last, len(items) - 1)
    return _search(evaluation, items, range(last, -1, -1), wanted)


def _search(evaluation: Evaluation, items: list[Json], indexes: range, wanted: Json) -> int:
    for index in indexes:
        evaluation.work(4)
        if equal(evaluation, items[index], wanted):
            return index
    return -1


def _at(evaluation: Evaluation, items: list[Json], position: Json = None) -> Json:
    index = whole(position, "at")
    return items[index] if -len(items) <= index < len(items) else None


def _slice(evaluation: Evaluation, items: list[Json], start: Json = None, end: Json = None) -> list[Json]:
    span = slice(whole(start, "slice"), whole(end, "slice", len(items)))
    evaluation.allocate_list(len(range(*span.indices(len(items)))))
    return items[span]


def _reverse(evaluation: Evaluation, items: list[Json]) -> list[Json]:
    evaluation.allocate_list(len(items))
    return items[::-1]


def _with(evaluation: Evaluation, items: list[Json], position: Json, value: Json) -> list[Json]:
    index = whole(position, "with")
    if not -len(items) <= index < len(items):
        raise EvaluationError("{} has no position {}", items, position)
    changed = _slice(evaluation, items)
    changed[index] = value
    return changed


def _to_spliced(
    evaluation: Evaluation, items: list[Json], start: Json, removed: Json = ..., *added: Json
) -> list[Json]:
    first = slice(whole(start, "toSpliced"), None).indices(len(items))[0]
    end = len(items) if removed is ... else first + max(0, whole(removed, "toSpliced"))
    evaluation.allocate_list(len(items) + len(added))
    changed = items.copy()
    changed[first:end] = added
    return changed


def _flatten(
    evaluation: Evaluation, members: Iterable[Json], levels: int, into: list[Json], depth: int = 0
) -> list[Json]:
    """Add `members` to `into`, opening lists `levels` deep."""
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    for member in members:
        evaluation.operations += 4
        if type(member) is Exact and levels > 0:
            member = opened_if_list(member)
        if type(member) is not list or levels <= 0:
            evaluation.allocate(SLOT_BYTES)
            into.append(member)
        elif levels == 1:
            evaluation.allocate(SLOT_BYTES * len(member))
            into += member
        else:
            evaluation.work(4)
            _flatten(evaluation, member, levels - 1, into, depth + 1)
    return into


def _join(evaluation: Evaluation, items: list[Json], separator: Json = None) -> str:
    if separator is not None and type(separator) is not str:
        raise EvaluationError("join needs text to put between the items, not {}", separator)
    evaluation.work(len(items))
    if others := sum(type(item) is not str for item in items):
        evaluation.work(4 * others)
        evaluation.allocate(SLOT_BYTES * len(items) + TEXT_BYTES * others)
        items = [inside_text(evaluation, item) for item in items]
    return utf16.concatenate(evaluation, items, "," if separator is None else separator)


METHODS: dict[str, Callable[..., Json]] = {
    "at": _at,
    "concat": lambda evaluation, items, *others: _flatten(evaluation, (items, *others), 1, []),
    "every": lambda evaluation, items, callback: all(map(is_truthy, _answers(items, callback))),
    "filter": _filter,
    "find": lambda evaluation, items, callback: _found(items, _find_index(evaluation, items, callback)),
    "findIndex": _find_index,
    "findLast": lambda evaluation, items, callback: _found(items, _find_last_index(evaluation, items, callback)),
    "findLastIndex": _find_last_index,
    "flat": lambda evaluation, items, levels=None: _flatten(evaluation, items, whole(levels, "flat", 1), []),
    "flatMap": lambda evaluation, items, callback: _flatten(evaluation, _answers(items, callback), 1, []),
    "includes": lambda evaluation, items, wanted, start=None: _index_of(evaluation, items, wanted, start) >= 0,
    "indexOf": _index_of,
    "join": _join,
    "lastIndexOf": _last_index_of,
    "map": _map,
    "reduce": _reduce,
    "reduceRight": _reduce_right,
    "reverse": _reverse,
    "slice": _slice,
    "some": lambda evaluation, items, callback: any(map(is_truthy, _answers(items, callback))),
    "sort": sorting.sort,
    "toReversed": _reverse,
    "toSorted": sorting.sort,
    "toSpliced": _to_spliced,
    "toString": lambda evaluation, items: to_string(evaluation, items),
    "with": _with,
}

PASSED_ON_FROM = {METHODS["concat"]: 0, _reduce: 1, _reduce_right: 1, _with: 1, _to_spliced: 2}
"""The position from which a method's arguments go into its answer, and so must stay exact."""
