"""JavaScript counts text in UTF-16 units; Python counts it in characters.

Values are ordinary Python text. To index one, `to_units` spells each character beyond U+FFFF as
its two surrogates, and `from_units` puts them together again. Half a character may exist while an
expression runs, as in JavaScript, but never in its result.
"""

import re

from fanfold.base.values import Json
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import TEXT_BYTES, Evaluation

HALF = re.compile("[\ud800-\udfff]")
_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_CONVERSION_OPERATIONS = 12


def to_units(evaluation: Evaluation, text: str) -> str:
    if text.isascii():
        return text

    def split(match: re.Match[str]) -> str:
        evaluation.work(_CONVERSION_OPERATIONS)
        evaluation.allocate(3 * TEXT_BYTES)
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    evaluation.work(8 + len(text) // 8)
    return _ASTRAL.sub(split, text)


def from_units(evaluation: Evaluation, units: str) -> str:
    if units.isascii():
        return units
    evaluation.work(8 + len(units) // 4)
    if not HALF.search(units):
        return units

    def join(match: re.Match[str]) -> str:
        evaluation.work(_CONVERSION_OPERATIONS)
        evaluation.allocate(3 * TEXT_BYTES)
        return chr(0x10000 + (ord(match[0][0]) - 0xD800) * 0x400 + ord(match[0][1]) - 0xDC00)

    text = _PAIR.sub(join, units)
    if HALF.search(text):
        evaluation.has_halves = True
    return text


def length(evaluation: Evaluation, text: str) -> int:
    if text.isascii() or evaluation.has_halves:
        return len(to_units(evaluation, text))
    evaluation.scan(text)
    return len(text.encode("utf-16-le")) // 2


def concatenate(evaluation: Evaluation, pieces: list[str], separator: str = "") -> str:
    """Join texts, within the budget. Two halves that meet become one character."""
    size = sum(map(len, pieces)) + len(separator) * max(len(pieces) - 1, 0)
    evaluation.allocate_text(size, separator.isascii() and all(map(str.isascii, pieces)))
    evaluation.work(8 + len(pieces))
    text = separator.join(pieces)
    return from_units(evaluation, text) if evaluation.has_halves else text


def refuse_halves(value: Json) -> None:
    if type(value) is str:
        if not value.isascii() and HALF.search(value):
            raise EvaluationError(
                "{} holds half of a character, such as an emoji that was cut in two",
                value,
                fix='cut by whole characters, as in [...text].slice(0, 10).join("")',
            )
    elif type(value) is list:
        for member in value:
            refuse_halves(member)
    elif type(value) is dict:
        for key, member in value.items():
            refuse_halves(key)
            refuse_halves(member)
