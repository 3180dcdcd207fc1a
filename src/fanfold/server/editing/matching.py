"""Works out which old key or list member each new one is, so that it can keep its place and its comments.

An editor sends the whole new document and not its edits, so those have to be guessed. A wrong guess may move a comment,
but cannot change what the text says. A key is known by its name, unless it seems to have been renamed. A list member
has no name, and is known by its value and position.

The new document may have been through JavaScript, which changes it in ways that must not count as edits:

- There is one kind of number. So 1.0 comes back as 1, an integer past 2**53 comes back rounded, and one too large for
  a float comes back as null.
- Keys that look like list indexes, such as "2", move to the front. The order of keys means something only in the
  `cases` of a switch, so everywhere else the old order is kept.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from decimal import Decimal

from fanfold.base.values import Json

_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_WORD = re.compile(r"\w[\w-]*")
_NUMBERS = (int, float)
_LARGEST_FLOAT = 2**1024 - 2**970 - 1
_MOST_COMPARISONS = 10_000
_LEAST_LIKENESS = 0.3


def is_ordered(mapping: Json, key: Json) -> bool:
    """Whether the order of the keys under `key` means something."""
    return bool(key == "cases" and mapping.get("type") == "switch")


def same(old: Json, new: Json, in_order: bool = False) -> bool:
    """Whether `new` is `old`, or what JavaScript makes of it. `in_order` says that the order of its keys counts."""
    kind = type(old)
    if kind is dict:
        if type(new) is not dict or old.keys() != new.keys():
            return False
        for key, member in old.items():
            if not same(member, new[key], is_ordered(new, key)):
                return False
        return not in_order or list(new) in (list(old), _javascript_order(old))
    if kind is list:
        return type(new) is list and len(old) == len(new) and all(map(same, old, new))
    if kind is int and abs(old) > 2**53 and old != new:
        return new is None if abs(old) > _LARGEST_FLOAT else new in (float(old), Decimal(repr(float(old))))
    if kind is float and type(new) is int:
        return new in (old, Decimal(repr(old)))
    return bool(old == new) and (kind is bool) == (type(new) is bool)


def restored(old: Json, new: Json, in_order: bool = False) -> Json:
    """`new`, with the exact numbers and the order of `old` in the parts that have not changed."""
    if same(old, new, in_order):
        return old
    if type(old) is dict and type(new) is dict:
        keys = arrange(list(old), new, {}, in_order)
        return {key: restored(old[key], new[key], is_ordered(new, key)) if key in old else new[key] for key in keys}
    if type(old) is list and type(new) is list:
        sources = match_members(old, new)
        return [each if at is None else restored(old[at], each) for at, each in zip(sources, new, strict=True)]
    return new


def as_written(written: Json, old: Json, new: Json) -> Json:
    """`new`, with the numbers of `written` wherever it has kept the text that `old` has for them."""
    if type(old) is dict and type(new) is dict:
        sources = {key: key for key in old} | {name: key for key, name in find_renames(old, new).items()}
        return {
            key: as_written(written[sources[key]], old[sources[key]], member) if key in sources else member
            for key, member in new.items()
        }
    if type(old) is list and type(new) is list and old != written:
        pairs = zip(match_members(old, new), new, strict=True)
        return [member if at is None else as_written(written[at], old[at], member) for at, member in pairs]
    return written if type(old) is str and old == new else new


def match_members(old: Sequence[Json], new: Sequence[Json]) -> list[int | None]:
    """For each new member, the index of the old one that it is or was made from, or None.

    Each of four passes takes what those before it have left: equal members in the same position; equal members
    anywhere; the pairs that share the most words; and the old member that followed the previous match.
    """
    sources = {at: at for at in range(min(len(old), len(new))) if same(old[at], new[at])}
    left, added = ([at for at in range(len(side)) if at not in sources] for side in (old, new))
    sources |= _pair_equals({at: old[at] for at in left}, {at: new[at] for at in added})
    free = set(left).difference(sources.values())
    added = [at for at in added if at not in sources]
    if len(free) * len(added) <= _MOST_COMPARISONS:
        old_words, new_words = {at: _words(old[at]) for at in free}, {at: _words(new[at]) for at in added}
        # The most alike sort first, and among those the nearest.
        pairs = [(-_likeness(old_words[was], new_words[at]), abs(was - at), at, was) for was in free for at in added]
        for unlikeness, _, at, was in sorted(pairs):
            if -unlikeness >= _LEAST_LIKENESS and at not in sources and was in free:
                sources[at] = was
                free.remove(was)
    following = 0
    for at in range(len(new)):
        if at not in sources and following in free:
            sources[at] = following
            free.remove(following)
        following = sources.get(at, following - 1) + 1
    return [sources.get(at) for at in range(len(new))]


def find_renames(old: dict[str, Json], new: dict[str, Json]) -> dict[str, str]:
    """By its old name, the new name of each key whose value is the same, or is in the same place and much alike."""
    removed = {key: value for key, value in old.items() if key not in new}
    added = {key: value for key, value in new.items() if key not in old}
    if not (removed and added):
        return {}
    renames = {was: key for key, was in _pair_equals(removed, added).items()}
    taken = set(renames.values())
    for was, key in zip(old, new, strict=False):
        if was in removed and key in added and was not in renames and key not in taken and _alike(old[was], new[key]):
            renames[was] = key
    return renames


def arrange(old: Sequence[str], new: dict[str, Json], renames: dict[str, str], in_order: bool) -> list[str]:
    """Return the new keys in the order in which to write them.

    Old keys keep their order, and each added key goes before the old one that follows it in `new`. Where order means
    something, `new` decides it, except for keys like "2" that JavaScript may have moved.
    """
    if in_order and list(new) != _javascript_order(new):
        return list(new)
    kept = dict.fromkeys(key for was in old if (key := renames.get(was, was)) in new)
    before: dict[str, list[str]] = {}
    waiting: list[str] = []
    for key in new:
        if _is_index(key):
            continue
        if key in kept:
            before[key], waiting = waiting, []
        else:
            waiting.append(key)
    keys = [each for key in kept for each in (*before.get(key, ()), key)]
    keys += [key for key in new if _is_index(key) and key not in kept] + waiting
    if not in_order:
        return keys
    names = (key for key in new if not _is_index(key))
    return [key if _is_index(key) else next(names) for key in keys]


def _is_index(key: str) -> bool:
    return bool(_INDEX.fullmatch(key)) and int(key) < 2**32 - 1


def _javascript_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda key: int(key) if _is_index(key) else 2**32)


def _pair_equals(old: dict[Json, Json], new: dict[Json, Json]) -> dict[Json, Json]:
    """For each place in `new`, a place in `old` that has the same value, each used once."""
    places: dict[object, deque[Json]] = defaultdict(deque)
    for place, value in old.items():
        places[_signature(value)].append(place)
    return {place: equals.popleft() for place, value in new.items() if (equals := places.get(_signature(value)))}


def _signature(value: Json) -> object:
    """Return something hashable that is equal for equal values, with numbers rounded as JavaScript would."""
    if type(value) is dict:
        return frozenset(zip(value, map(_signature, value.values()), strict=True))
    if type(value) is list:
        return tuple(map(_signature, value))
    if type(value) in _NUMBERS:
        return float(value) if abs(value) <= _LARGEST_FLOAT else (type(None), None)
    return type(value), value


def _words(value: Json) -> set[str]:
    return set(_WORD.findall(str(list(value.values()) if type(value) is dict else value)[:1000]))


def _likeness(first: set[str], second: set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)


def _alike(old: Json, new: Json) -> bool:
    if type(old) is not dict or type(new) is not dict:
        return type(old) is type(new)
    return 2 * sum(same(old[key], new[key]) for key in old.keys() & new.keys()) >= max(len(old), len(new))
