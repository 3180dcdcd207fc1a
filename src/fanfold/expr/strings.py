"""The methods of text. Positions and lengths are in UTF-16 units, as in JavaScript."""

import re
import unicodedata
from collections.abc import Callable

from fanfold.base.values import Json
from fanfold.expr import collation, utf16
from fanfold.expr.conversions import inside_text
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import SLOT_BYTES, TEXT_BYTES, Evaluation
from fanfold.expr.numbers import NUMBER_TYPES, WHITESPACE, whole
from fanfold.expr.utf16 import from_units, to_units

_SUBSTITUTION = re.compile(r"(\$[$&`'])")


def _text(value: Json, user: str) -> str:
    if type(value) is not str:
        fix = "convert it with String(...)" if type(value) in NUMBER_TYPES else None
        raise EvaluationError(f"{user} needs text, not {{}}", value, fix=fix)
    return value


def _clamp(value: Json, user: str, length: int, default: int = 0) -> int:
    return max(0, min(whole(value, user, default), length))


def _cut(evaluation: Evaluation, units: str, start: int, end: int) -> str:
    piece = units[start:end]
    evaluation.allocate_text(len(piece), piece.isascii())
    return from_units(evaluation, piece)


def _slice(evaluation: Evaluation, text: str, start: Json = None, end: Json = None) -> str:
    units = to_units(evaluation, text)
    return _cut(evaluation, units, whole(start, "slice"), whole(end, "slice", len(units)))


def _substring(evaluation: Evaluation, text: str, start: Json = None, end: Json = None) -> str:
    units = to_units(evaluation, text)
    size = len(units)
    return _cut(evaluation, units, *sorted((_clamp(start, "substring", size), _clamp(end, "substring", size, size))))


def _substr(evaluation: Evaluation, text: str, start: Json = None, length: Json = None) -> str:
    units = to_units(evaluation, text)
    first = slice(whole(start, "substr"), None).indices(len(units))[0]
    return _cut(evaluation, units, first, first + _clamp(length, "substr", len(units), len(units)))


def _at(evaluation: Evaluation, text: str, position: Json = None) -> str | None:
    units, index = to_units(evaluation, text), whole(position, "at")
    return from_units(evaluation, units[index]) if -len(units) <= index < len(units) else None


def _char_at(evaluation: Evaluation, text: str, position: Json = None) -> str:
    index = whole(position, "charAt")
    return "" if index < 0 else _cut(evaluation, to_units(evaluation, text), index, index + 1)


def _char_code_at(evaluation: Evaluation, text: str, position: Json = None) -> int:
    units, index = to_units(evaluation, text), whole(position, "charCodeAt")
    if not 0 <= index < len(units):
        raise EvaluationError("{} has no character at {}", text, index)
    return ord(units[index])


def _code_point_at(evaluation: Evaluation, text: str, position: Json = None) -> int | None:
    units, index = to_units(evaluation, text), whole(position, "codePointAt")
    return ord(_cut(evaluation, units, index, index + 2)[0]) if 0 <= index < len(units) else None


def _search_cost(length: int, part: str) -> int:
    """Python searches long text in linear time, but in shorter text it may compare much of `part` at each position."""
    return (length + min(length, 30_000) * min(len(part), 600) // 8) // 16


def _find(evaluation: Evaluation, text: str, part: Json, start: Json, user: str) -> int:
    units, wanted = to_units(evaluation, text), to_units(evaluation, _text(part, user))
    first = _clamp(start, user, len(units))
    found = units.find(wanted, first)
    evaluation.work(4 + _search_cost((len(units) if found < 0 else found + len(wanted)) - first, wanted))
    return found


def _includes(evaluation: Evaluation, text: str, part: Json, start: Json = None) -> bool:
    if start is not None or evaluation.has_halves:
        return _find(evaluation, text, part, start, "includes") >= 0
    evaluation.work(_search_cost(len(text), _text(part, "includes")))
    return part in text


def _last_index_of(evaluation: Evaluation, text: str, part: Json, start: Json = None) -> int:
    units, wanted = to_units(evaluation, text), to_units(evaluation, _text(part, "lastIndexOf"))
    evaluation.work(8 + len(wanted) // 16 + 2 * _search_cost(len(units), wanted))
    units = units[: _clamp(start, "lastIndexOf", len(units), len(units)) + len(wanted)]
    # Both are reversed because `rfind` can take quadratic time, and `find` cannot.
    found = units[::-1].find(wanted[::-1])
    return found if found < 0 else len(units) - found - len(wanted)


def _starts_with(evaluation: Evaluation, text: str, part: Json, start: Json = None) -> bool:
    evaluation.scan(_text(part, "startsWith"))
    if start is None and not evaluation.has_halves:
        return text.startswith(part)
    units = to_units(evaluation, text)
    return units.startswith(to_units(evaluation, part), _clamp(start, "startsWith", len(units)))


def _ends_with(evaluation: Evaluation, text: str, part: Json, end: Json = None) -> bool:
    evaluation.scan(_text(part, "endsWith"))
    if end is None and not evaluation.has_halves:
        return text.endswith(part)
    units = to_units(evaluation, text)
    return units.endswith(to_units(evaluation, part), 0, _clamp(end, "endsWith", len(units), len(units)))


def _rewriting(rewrite: Callable[[str], str]) -> Callable[[Evaluation, str], str]:
    def method(evaluation: Evaluation, text: str) -> str:
        evaluation.work(len(text) // 8)
        # Beyond ASCII a change of case can make three characters of one.
        evaluation.allocate_text(len(text) * (1 if text.isascii() else 3), text.isascii())
        return rewrite(text)

    return method


def _normalize(evaluation: Evaluation, text: str, form: Json = None) -> str:
    if form not in (None, "NFC", "NFD", "NFKC", "NFKD"):
        raise EvaluationError('normalize takes "NFC", "NFD", "NFKC" or "NFKD", not {}', form)
    if text.isascii():
        return text
    evaluation.allocate_text(len(text) * (18 if form in ("NFKC", "NFKD") else 4), is_ascii=False)
    evaluation.work(collation.normalization_cost(text))
    return unicodedata.normalize(form or "NFC", text)


def _to_well_formed(evaluation: Evaluation, text: str) -> str:
    if not evaluation.has_halves:
        return text
    evaluation.work(2 * len(text))
    evaluation.allocate_text(len(text), text.isascii())
    return utf16.HALF.sub("\ufffd", text)


def _repeat(evaluation: Evaluation, text: str, count: Json) -> str:
    times = whole(count, "repeat")
    if times < 0 or count is None:
        raise EvaluationError("repeat needs a count of 0 or more, not {}", count)
    if not text:
        return text
    evaluation.allocate_text(len(text) * times, text.isascii())
    return from_units(evaluation, text * times) if evaluation.has_halves else text * times


def _padding(evaluation: Evaluation, text: str, length: Json, filler: Json, user: str) -> str:
    missing = whole(length, user) - utf16.length(evaluation, text)
    units = " " if filler is None else to_units(evaluation, _text(filler, user))
    if missing <= 0 or not units:
        return ""
    evaluation.allocate_text(missing, units.isascii())
    times, rest = divmod(missing, len(units))
    return from_units(evaluation, units * times + units[:rest])


def _pad_start(evaluation: Evaluation, text: str, length: Json, filler: Json = None) -> str:
    return utf16.concatenate(evaluation, [_padding(evaluation, text, length, filler, "padStart"), text])


def _pad_end(evaluation: Evaluation, text: str, length: Json, filler: Json = None) -> str:
    return utf16.concatenate(evaluation, [text, _padding(evaluation, text, length, filler, "padEnd")])


def _concat(evaluation: Evaluation, text: str, *others: Json) -> str:
    evaluation.work(4 * len(others))
    parts = (inside_text(evaluation, part) if type(part) in NUMBER_TYPES else part for part in others)
    return utf16.concatenate(evaluation, [text, *(_text(part, "concat") for part in parts)])


def _pieces(evaluation: Evaluation, text: str, separator: str, most_cuts: int) -> list[str]:
    """Split at a separator that is not empty."""
    evaluation.work(2 * _search_cost(len(text), separator))
    count = min(text.count(separator), most_cuts) + 1
    evaluation.work(count)
    evaluation.allocate_text(len(text), text.isascii())
    evaluation.allocate(count * (SLOT_BYTES + TEXT_BYTES))
    return text.split(separator, count - 1)


def characters(evaluation: Evaluation, text: str) -> list[str]:
    # Python shares the objects of single ASCII characters.
    evaluation.allocate(len(text) * (SLOT_BYTES if text.isascii() else SLOT_BYTES + 80))
    evaluation.work(len(text) // 2)
    return list(text)


def _split(evaluation: Evaluation, text: str, separator: Json = None, limit: Json = None) -> list[str]:
    most = whole(limit, "split", -1) % 2**32
    if separator is None:
        return [text][:most]
    if _text(separator, "split") and not evaluation.has_halves:
        return _pieces(evaluation, text, separator, most)[:most]
    units = to_units(evaluation, text)
    if separator:
        pieces = _pieces(evaluation, units, to_units(evaluation, separator), most)[:most]
    else:
        pieces = characters(evaluation, units[:most])
    return pieces if text.isascii() else [from_units(evaluation, piece) for piece in pieces]


def _replace(evaluation: Evaluation, text: str, part: Json, replacement: Json, user: str) -> str:
    """`replacement` is text, with JavaScript's `$` patterns, or a callback."""
    is_all = user == "replaceAll"
    _text(part, user)
    if type(replacement) in NUMBER_TYPES:
        replacement = inside_text(evaluation, replacement)
    is_plain = not callable(replacement) and "$" not in _text(replacement, user)
    if is_plain and part and not evaluation.has_halves:
        evaluation.work(8 + len(replacement) // 16 + 2 * _search_cost(len(text), part))
        count = text.count(part) if is_all else 1
        evaluation.work(count // 2)
        evaluation.allocate_text(len(text) + count * len(replacement), text.isascii() and replacement.isascii())
        return text.replace(part, replacement, count)

    units, wanted = to_units(evaluation, text), to_units(evaluation, part)
    if wanted:
        between = _pieces(evaluation, units, wanted, len(units) if is_all else 1)
    else:
        between = ["", *characters(evaluation, units), ""] if is_all else ["", units]
    if not callable(replacement):
        evaluation.work(len(replacement))
        evaluation.allocate(2 * (SLOT_BYTES + TEXT_BYTES) * replacement.count("$"))
        pattern = _SUBSTITUTION.split(replacement)
    pieces, position = [between[0]], len(between[0])
    for following in between[1:]:
        evaluation.work(8)
        if callable(replacement):
            pieces.append(inside_text(evaluation, replacement(part, position, text)))
        else:
            pieces += [_substitute(evaluation, token, units, position, len(wanted)) for token in pattern]
        pieces.append(following)
        position += len(wanted) + len(following)
    return from_units(evaluation, utf16.concatenate(evaluation, pieces))


def _substitute(evaluation: Evaluation, token: str, units: str, start: int, length: int) -> str:
    evaluation.work(8)
    if token == "$$":
        return "$"
    spans = {"$&": (start, start + length), "$`": (0, start), "$'": (start + length, len(units))}
    return _cut(evaluation, units, *spans[token]) if len(token) == 2 and token in spans else token


METHODS: dict[str, Callable[..., Json]] = {
    "at": _at,
    "charAt": _char_at,
    "charCodeAt": _char_code_at,
    "codePointAt": _code_point_at,
    "concat": _concat,
    "endsWith": _ends_with,
    "includes": _includes,
    "indexOf": lambda evaluation, text, part, start=None: _find(evaluation, text, part, start, "indexOf"),
    "lastIndexOf": _last_index_of,
    "localeCompare": collation.locale_compare,
    "normalize": _normalize,
    "padEnd": _pad_end,
    "padStart": _pad_start,
    "repeat": _repeat,
    "replace": lambda evaluation, text, part, new: _replace(evaluation, text, part, new, "replace"),
    "replaceAll": lambda evaluation, text, part, new: _replace(evaluation, text, part, new, "replaceAll"),
    "slice": _slice,
    "split": _split,
    "startsWith": _starts_with,
    "substr": _substr,
    "substring": _substring,
    "toLowerCase": _rewriting(str.lower),
    "toString": lambda evaluation, text: text,
    "toUpperCase": _rewriting(str.upper),
    "toWellFormed": _to_well_formed,
    "trim": _rewriting(lambda text: text.strip(WHITESPACE)),
    "trimEnd": _rewriting(lambda text: text.rstrip(WHITESPACE)),
    "trimStart": _rewriting(lambda text: text.lstrip(WHITESPACE)),
}
