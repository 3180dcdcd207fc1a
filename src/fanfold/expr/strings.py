"""The methods of text. Positions and lengths are in UTF-16 units, as in JavaScript."""

import re
import unicodedata
from collections.abc import Callable

from fanfold.base.values import Json
from fanfold.expr import collation, utf16
from fanfold.expr.conversions import inside_text
from fanfold.expr.errors import Fault
from fanfold.expr.frame import SLOT_BYTES, TEXT_BYTES, Frame
from fanfold.expr.numbers import NUMBER_TYPES, WHITESPACE, whole
from fanfold.expr.utf16 import from_units, to_units

_SUBSTITUTION = re.compile(r"(\$[$&`'])")


def _text(value: Json, user: str) -> str:
    if type(value) is not str:
        fix = "convert it with String(...)" if type(value) in NUMBER_TYPES else None
        raise Fault(f"{user} needs text, not {{}}", value, fix=fix)
    return value


def _clamp(value: Json, user: str, length: int, default: int = 0) -> int:
    return max(0, min(whole(value, user, default), length))


def _cut(frame: Frame, units: str, start: int, end: int) -> str:
    piece = units[start:end]
    frame.allocate_text(len(piece), piece.isascii())
    return from_units(frame, piece)


def _slice(frame: Frame, text: str, start: Json = None, end: Json = None) -> str:
    units = to_units(frame, text)
    return _cut(frame, units, whole(start, "slice"), whole(end, "slice", len(units)))


def _substring(frame: Frame, text: str, start: Json = None, end: Json = None) -> str:
    units = to_units(frame, text)
    size = len(units)
    return _cut(frame, units, *sorted((_clamp(start, "substring", size), _clamp(end, "substring", size, size))))


def _substr(frame: Frame, text: str, start: Json = None, length: Json = None) -> str:
    units = to_units(frame, text)
    first = slice(whole(start, "substr"), None).indices(len(units))[0]
    return _cut(frame, units, first, first + _clamp(length, "substr", len(units), len(units)))


def _at(frame: Frame, text: str, position: Json = None) -> str | None:
    units, index = to_units(frame, text), whole(position, "at")
    return from_units(frame, units[index]) if -len(units) <= index < len(units) else None


def _char_at(frame: Frame, text: str, position: Json = None) -> str:
    index = whole(position, "charAt")
    return "" if index < 0 else _cut(frame, to_units(frame, text), index, index + 1)


def _char_code_at(frame: Frame, text: str, position: Json = None) -> int:
    units, index = to_units(frame, text), whole(position, "charCodeAt")
    if not 0 <= index < len(units):
        raise Fault("{} has no character at {}", text, index)
    return ord(units[index])


def _code_point_at(frame: Frame, text: str, position: Json = None) -> int | None:
    units, index = to_units(frame, text), whole(position, "codePointAt")
    return ord(_cut(frame, units, index, index + 2)[0]) if 0 <= index < len(units) else None


def _search_cost(length: int, part: str) -> int:
    """In all but long text, Python may compare much of `part` at every position."""
    return (length + min(length, 30_000) * min(len(part), 600) // 8) // 16


def _find(frame: Frame, text: str, part: Json, start: Json, user: str) -> int:
    units, wanted = to_units(frame, text), to_units(frame, _text(part, user))
    first = _clamp(start, user, len(units))
    found = units.find(wanted, first)
    frame.work(4 + _search_cost((len(units) if found < 0 else found + len(wanted)) - first, wanted))
    return found


def _includes(frame: Frame, text: str, part: Json, start: Json = None) -> bool:
    if start is not None or frame.has_halves:
        return _find(frame, text, part, start, "includes") >= 0
    frame.work(_search_cost(len(text), _text(part, "includes")))
    return part in text


def _last_index_of(frame: Frame, text: str, part: Json, start: Json = None) -> int:
    units, wanted = to_units(frame, text), to_units(frame, _text(part, "lastIndexOf"))
    frame.work(8 + len(wanted) // 16 + 2 * _search_cost(len(units), wanted))
    units = units[: _clamp(start, "lastIndexOf", len(units), len(units)) + len(wanted)]
    # rfind can take quadratic time; find cannot.
    found = units[::-1].find(wanted[::-1])
    return found if found < 0 else len(units) - found - len(wanted)


def _starts_with(frame: Frame, text: str, part: Json, start: Json = None) -> bool:
    frame.scan(_text(part, "startsWith"))
    if start is None and not frame.has_halves:
        return text.startswith(part)
    units = to_units(frame, text)
    return units.startswith(to_units(frame, part), _clamp(start, "startsWith", len(units)))


def _ends_with(frame: Frame, text: str, part: Json, end: Json = None) -> bool:
    frame.scan(_text(part, "endsWith"))
    if end is None and not frame.has_halves:
        return text.endswith(part)
    units = to_units(frame, text)
    return units.endswith(to_units(frame, part), 0, _clamp(end, "endsWith", len(units), len(units)))


def _rewriting(rewrite: Callable[[str], str]) -> Callable[[Frame, str], str]:
    def method(frame: Frame, text: str) -> str:
        frame.work(len(text) // 8)
        # Beyond ASCII a change of case can make three characters of one.
        frame.allocate_text(len(text) * (1 if text.isascii() else 3), text.isascii())
        return rewrite(text)

    return method


def _normalize(frame: Frame, text: str, form: Json = None) -> str:
    if form not in (None, "NFC", "NFD", "NFKC", "NFKD"):
        raise Fault('normalize takes "NFC", "NFD", "NFKC" or "NFKD", not {}', form)
    if text.isascii():
        return text
    frame.allocate_text(len(text) * (18 if form in ("NFKC", "NFKD") else 4), is_ascii=False)
    frame.work(collation.normalization_cost(text))
    return unicodedata.normalize(form or "NFC", text)


def _to_well_formed(frame: Frame, text: str) -> str:
    if not frame.has_halves:
        return text
    frame.work(2 * len(text))
    frame.allocate_text(len(text), text.isascii())
    return utf16.HALF.sub("\ufffd", text)


def _repeat(frame: Frame, text: str, count: Json) -> str:
    times = whole(count, "repeat")
    if times < 0 or count is None:
        raise Fault("repeat needs a count of 0 or more, not {}", count)
    if not text:
        return text
    frame.allocate_text(len(text) * times, text.isascii())
    return from_units(frame, text * times) if frame.has_halves else text * times


def _padding(frame: Frame, text: str, length: Json, filler: Json, user: str) -> str:
    missing = whole(length, user) - utf16.length(frame, text)
    units = " " if filler is None else to_units(frame, _text(filler, user))
    if missing <= 0 or not units:
        return ""
    frame.allocate_text(missing, units.isascii())
    times, rest = divmod(missing, len(units))
    return from_units(frame, units * times + units[:rest])


def _pad_start(frame: Frame, text: str, length: Json, filler: Json = None) -> str:
    return utf16.concatenate(frame, [_padding(frame, text, length, filler, "padStart"), text])


def _pad_end(frame: Frame, text: str, length: Json, filler: Json = None) -> str:
    return utf16.concatenate(frame, [text, _padding(frame, text, length, filler, "padEnd")])


def _concat(frame: Frame, text: str, *others: Json) -> str:
    frame.work(4 * len(others))
    parts = (inside_text(frame, part) if type(part) in NUMBER_TYPES else part for part in others)
    return utf16.concatenate(frame, [text, *(_text(part, "concat") for part in parts)])


def _pieces(frame: Frame, text: str, separator: str, most_cuts: int) -> list[str]:
    """Split at a separator that is not empty."""
    frame.work(2 * _search_cost(len(text), separator))
    count = min(text.count(separator), most_cuts) + 1
    frame.work(count)
    frame.allocate_text(len(text), text.isascii())
    frame.allocate(count * (SLOT_BYTES + TEXT_BYTES))
    return text.split(separator, count - 1)


def characters(frame: Frame, text: str) -> list[str]:
    # Python shares the objects of single ASCII characters.
    frame.allocate(len(text) * (SLOT_BYTES if text.isascii() else SLOT_BYTES + 80))
    frame.work(len(text) // 2)
    return list(text)


def _split(frame: Frame, text: str, separator: Json = None, limit: Json = None) -> list[str]:
    most = whole(limit, "split", -1) % 2**32
    if separator is None:
        return [text][:most]
    if _text(separator, "split") and not frame.has_halves:
        return _pieces(frame, text, separator, most)[:most]
    units = to_units(frame, text)
    if separator:
        pieces = _pieces(frame, units, to_units(frame, separator), most)[:most]
    else:
        pieces = characters(frame, units[:most])
    return pieces if text.isascii() else [from_units(frame, piece) for piece in pieces]


def _replace(frame: Frame, text: str, part: Json, replacement: Json, user: str) -> str:
    """`replacement` is text, with JavaScript's `$` patterns, or a callback."""
    is_all = user == "replaceAll"
    _text(part, user)
    if type(replacement) in NUMBER_TYPES:
        replacement = inside_text(frame, replacement)
    is_plain = not callable(replacement) and "$" not in _text(replacement, user)
    if is_plain and part and not frame.has_halves:
        frame.work(8 + len(replacement) // 16 + 2 * _search_cost(len(text), part))
        count = text.count(part) if is_all else 1
        frame.work(count // 2)
        frame.allocate_text(len(text) + count * len(replacement), text.isascii() and replacement.isascii())
        return text.replace(part, replacement, count)

    units, wanted = to_units(frame, text), to_units(frame, part)
    if wanted:
        between = _pieces(frame, units, wanted, len(units) if is_all else 1)
    else:
        between = ["", *characters(frame, units), ""] if is_all else ["", units]
    if not callable(replacement):
        frame.work(len(replacement))
        frame.allocate(2 * (SLOT_BYTES + TEXT_BYTES) * replacement.count("$"))
        pattern = _SUBSTITUTION.split(replacement)
    pieces, position = [between[0]], len(between[0])
    for following in between[1:]:
        frame.work(8)
        if callable(replacement):
            pieces.append(inside_text(frame, replacement(part, position, text)))
        else:
            pieces += [_substitute(frame, token, units, position, len(wanted)) for token in pattern]
        pieces.append(following)
        position += len(wanted) + len(following)
    return from_units(frame, utf16.concatenate(frame, pieces))


def _substitute(frame: Frame, token: str, units: str, start: int, length: int) -> str:
    frame.work(8)
    if token == "$$":
        return "$"
    spans = {"$&": (start, start + length), "$`": (0, start), "$'": (start + length, len(units))}
    return _cut(frame, units, *spans[token]) if len(token) == 2 and token in spans else token


METHODS: dict[str, Callable[..., Json]] = {
    "at": _at,
    "charAt": _char_at,
    "charCodeAt": _char_code_at,
    "codePointAt": _code_point_at,
    "concat": _concat,
    "endsWith": _ends_with,
    "includes": _includes,
    "indexOf": lambda frame, text, part, start=None: _find(frame, text, part, start, "indexOf"),
    "lastIndexOf": _last_index_of,
    "localeCompare": collation.locale_compare,
    "normalize": _normalize,
    "padEnd": _pad_end,
    "padStart": _pad_start,
    "repeat": _repeat,
    "replace": lambda frame, text, part, new: _replace(frame, text, part, new, "replace"),
    "replaceAll": lambda frame, text, part, new: _replace(frame, text, part, new, "replaceAll"),
    "slice": _slice,
    "split": _split,
    "startsWith": _starts_with,
    "substr": _substr,
    "substring": _substring,
    "toLowerCase": _rewriting(str.lower),
    "toString": lambda frame, text: text,
    "toUpperCase": _rewriting(str.upper),
    "toWellFormed": _to_well_formed,
    "trim": _rewriting(lambda text: text.strip(WHITESPACE)),
    "trimEnd": _rewriting(lambda text: text.rstrip(WHITESPACE)),
    "trimStart": _rewriting(lambda text: text.lstrip(WHITESPACE)),
}
