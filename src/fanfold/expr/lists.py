"""The methods of lists. None changes its list: `sort` and `reverse` return a copy."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, repeat

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.expr import sorting, utf16
from fanfold.expr.conversions import inside_text, to_string
from fanfold.expr.errors import Fault
from fanfold.expr.frame import (
    LIST_BYTES,
    NUMBER_BYTES,
    SLOT_BYTES,
    TEXT_BYTES,
    Callback,
    Frame,
    too_deep,
    weigh,
)
from fanfold.expr.numbers import NUMBER_TYPES, whole
from fanfold.expr.operators import equal, is_truthy

_RECOUNT_BYTES = 32 * limits.MB
_MEMORY_PER_WRITTEN_BYTE = 8


def _answers(items: list[Json], callback: Callback) -> Iterator[Json]:
    return map(callback, items, count(), repeat(items))


def _map(frame: Frame, items: list[Json], callback: Callback) -> list[Json]:
    frame.allocate(LIST_BYTES + len(items) * (SLOT_BYTES + NUMBER_BYTES))
    answers = list(_answers(items, callback))
    # Arithmetic is too hot to pay for each number that it makes, so room for them was set aside here.
    if NUMBER_TYPES.isdisjoint(map(type, answers)):
        frame.room += len(items) * NUMBER_BYTES
    return answers


def _filter(frame: Frame, items: list[Json], callback: Callback) -> list[Json]:
    kept = [item for index, item in enumerate(items) if is_truthy(callback(item, index, items))]
    frame.allocate_list(len(kept))
    return kept


def _find_index(frame: Frame, items: list[Json], callback: Callback) -> int:
    return _first_match(items, range(len(items)), callback)


def _find_last_index(frame: Frame, items: list[Json], callback: Callback) -> int:
    return _first_match(items, reversed(range(len(items))), callback)


def _first_match(items: list[Json], indexes: Iterable[int], callback: Callback) -> int:
    for index in indexes:
        if is_truthy(callback(items[index], index, items)):
            return index
    return -1


def _found(items: list[Json], index: int) -> Json:
    return None if index < 0 else items[index]


def _fold(frame: Frame, items: list[Json], indexes: range, callback: Callback, initial: Json) -> Json:
    if initial is ...:
        if not items:
            raise Fault("an empty list cannot be reduced without an initial value", fix="give one after the function")
        initial, indexes = items[indexes[0]], indexes[1:]
    total = initial
    room_at_start = room_when_counted = frame.room
    for index in indexes:
        total = callback(total, items[index], index, items)
        if room_when_counted - frame.room > _RECOUNT_BYTES:
            # Only the running total outlives a step, so the earlier totals are given back.
            held = _MEMORY_PER_WRITTEN_BYTE * weigh(frame, total)
            frame.room = room_when_counted = max(frame.room, room_at_start - held)
    return total


def _reduce(frame: Frame, items: list[Json], callback: Callback, initial: Json = ...) -> Json:
    return _fold(frame, items, range(len(items)), callback, initial)


def _reduce_right(frame: Frame, items: list[Json], callback: Callback, initial: Json = ...) -> Json:
    return _fold(frame, items, range(len(items))[::-1], callback, initial)


def _index_of(frame: Frame, items: list[Json], wanted: Json, start: Json = None) -> int:
    first = slice(whole(start, "a search"), None).indices(len(items))[0]
    # For these, Python's own equality is the right one and has a bounded cost. To it, true is 1.
    is_simple = len(wanted) < 200 if type(wanted) is str else type(wanted) not in (list, dict)
    if not is_simple or wanted in (0, 1):
        return _search(frame, items, range(first, len(items)), wanted)
    try:
        found = items.index(wanted, first)
    except ValueError:
        found = -1
    frame.work(8 + ((len(items) if found < 0 else found) - first) // 3)
    return found


def _last_index_of(frame: Frame, items: list[Json], wanted: Json, start: Json = -1) -> int:
    last = whole(start, "lastIndexOf")
    last = len(items) + last if last < 0 else min(last, len(items) - 1)
    return _search(frame, items, range(last, -1, -1), wanted)


def _search(frame: Frame, items: list[Json], indexes: range, wanted: Json) -> int:
    for index in indexes:
        frame.work(4)
        if equal(frame, items[index], wanted):
            return index
    return -1


def _at(frame: Frame, items: list[Json], position: Json = None) -> Json:
    index = whole(position, "at")
    return items[index] if -len(items) <= index < len(items) else None


def _slice(frame: Frame, items: list[Json], start: Json = None, end: Json = None) -> list[Json]:
    span = slice(whole(start, "slice"), whole(end, "slice", len(items)))
    frame.allocate_list(len(range(*span.indices(len(items)))))
    return items[span]


def _reverse(frame: Frame, items: list[Json]) -> list[Json]:
    frame.allocate_list(len(items))
    return items[::-1]


def _with(frame: Frame, items: list[Json], position: Json, value: Json) -> list[Json]:
    index = whole(position, "with")
    if not -len(items) <= index < len(items):
        raise Fault("{} has no position {}", items, position)
    changed = _slice(frame, items)
    changed[index] = value
    return changed


def _to_spliced(frame: Frame, items: list[Json], start: Json, removed: Json = ..., *added: Json) -> list[Json]:
    first = slice(whole(start, "toSpliced"), None).indices(len(items))[0]
    end = len(items) if removed is ... else first + max(0, whole(removed, "toSpliced"))
    frame.allocate_list(len(items) + len(added))
    changed = items.copy()
    changed[first:end] = added
    return changed


def _flatten(frame: Frame, members: Iterable[Json], levels: int, into: list[Json], depth: int = 0) -> list[Json]:
    """Add `members` to `into`, opening lists `levels` deep."""
    if depth >= limits.VALUE_DEPTH:
        raise too_deep()
    for member in members:
        frame.operations -= 4
        if type(member) is not list or levels <= 0:
            frame.allocate(SLOT_BYTES)
            into.append(member)
        elif levels == 1:
            frame.allocate(SLOT_BYTES * len(member))
            into += member
        else:
            frame.work(4)
            _flatten(frame, member, levels - 1, into, depth + 1)
    return into


def _join(frame: Frame, items: list[Json], separator: Json = None) -> str:
    if separator is not None and type(separator) is not str:
        raise Fault("join needs text to put between the items, not {}", separator)
    frame.work(len(items))
    if others := sum(type(item) is not str for item in items):
        frame.work(4 * others)
        frame.allocate(SLOT_BYTES * len(items) + TEXT_BYTES * others)
        items = [inside_text(frame, item) for item in items]
    return utf16.concatenate(frame, items, "," if separator is None else separator)


METHODS: dict[str, Callable[..., Json]] = {
    "at": _at,
    "concat": lambda frame, items, *others: _flatten(frame, (items, *others), 1, []),
    "every": lambda frame, items, callback: all(map(is_truthy, _answers(items, callback))),
    "filter": _filter,
    "find": lambda frame, items, callback: _found(items, _find_index(frame, items, callback)),
    "findIndex": _find_index,
    "findLast": lambda frame, items, callback: _found(items, _find_last_index(frame, items, callback)),
    "findLastIndex": _find_last_index,
    "flat": lambda frame, items, levels=None: _flatten(frame, items, whole(levels, "flat", 1), []),
    "flatMap": lambda frame, items, callback: _flatten(frame, _answers(items, callback), 1, []),
    "includes": lambda frame, items, wanted, start=None: _index_of(frame, items, wanted, start) >= 0,
    "indexOf": _index_of,
    "join": _join,
    "lastIndexOf": _last_index_of,
    "map": _map,
    "reduce": _reduce,
    "reduceRight": _reduce_right,
    "reverse": _reverse,
    "slice": _slice,
    "some": lambda frame, items, callback: any(map(is_truthy, _answers(items, callback))),
    "sort": sorting.sort,
    "toReversed": _reverse,
    "toSorted": sorting.sort,
    "toSpliced": _to_spliced,
    "toString": lambda frame, items: to_string(frame, items),
    "with": _with,
}
