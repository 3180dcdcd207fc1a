"""Dictionary order for `localeCompare`: Unicode's default order, for the Latin alphabet.

The order is a table here, not the machine's locale, so that it is the same everywhere.
Letters decide first, then accents, then case.
"""

import re
import string
import unicodedata

from fanfold.base.values import Json
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import Evaluation

_LETTERS = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$" + string.digits + string.ascii_lowercase
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335\uf8ff"
# Letters that Unicode does not take apart, but sorts as if it did. The last accent marks a ligature.
_SPELLED_OUT = str.maketrans(
    {
        "ø": "o\u0338",
        "Ø": "O\u0338",
        "ł": "l\u0335",
        "Ł": "L\u0335",
        "đ": "d\u0335",
        "Đ": "D\u0335",
        "ß": "s\uf8ffs",
        "æ": "a\uf8ffe",
        "Æ": "A\uf8ffE",
        "œ": "o\uf8ffe",
        "Œ": "O\uf8ffE",
    }
)
_MAYBE_ACCENTS = re.compile(r"[^\w\x00-\x7f]{32,}")
_KNOWN = frozenset(_LETTERS + string.ascii_uppercase + _ACCENTS)
_RANKS = {letter: chr(rank) for rank, letter in enumerate(_LETTERS, 1)}
_BY_LETTER = str.maketrans(
    _RANKS | {letter: _RANKS[letter.lower()] for letter in string.ascii_uppercase} | dict.fromkeys(_ACCENTS, "")
)
_BY_ACCENT = str.maketrans(dict.fromkeys(_KNOWN, "\1") | {accent: chr(rank) for rank, accent in enumerate(_ACCENTS, 2)})
_BY_CASE = str.maketrans(dict.fromkeys(_KNOWN, "a") | dict.fromkeys(string.ascii_uppercase, "b"))


def normalization_cost(text: str) -> int:
    """Python puts each run of accents in order in quadratic time, so a long run costs its square."""
    return 2 * len(text) + sum(len(run[0]) ** 2 // 8 for run in _MAYBE_ACCENTS.finditer(text))


def sort_key(evaluation: Evaluation, text: Json) -> str:
    if type(text) is not str:
        raise EvaluationError("localeCompare needs text, not {}", text)
    evaluation.work(20 + (len(text) if text.isascii() else 2 * normalization_cost(text)))
    evaluation.allocate_text(3 * len(text), is_ascii=True)
    spelled = text if text.isascii() else unicodedata.normalize("NFD", text).translate(_SPELLED_OUT)
    if not _KNOWN.issuperset(spelled):
        raise EvaluationError(
            "localeCompare knows only the Latin alphabet, digits and ASCII punctuation, and got {}",
            text,
            fix="compare with < and >",
        )
    return "\0".join([spelled.translate(level) for level in (_BY_LETTER, _BY_ACCENT, _BY_CASE)])


def locale_compare(evaluation: Evaluation, text: str, other: Json) -> int:
    left, right = sort_key(evaluation, text), sort_key(evaluation, other)
    return (left > right) - (left < right)
