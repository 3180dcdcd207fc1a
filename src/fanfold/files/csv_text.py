"""Results as CSV text that is safe to open in a spreadsheet.

The work is done a column at a time, because one search of a whole column shows that most need no change.
"""

import re
from collections.abc import Iterable
from itertools import repeat

from fanfold.base.values import Json, encode

_FORMULA_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"  # Some spreadsheets also take the full-width forms.
_FORMULA_START = rf"(?:[\t\r]|\s*[{re.escape(_FORMULA_SIGNS)}])"
_FORMULA = re.compile(rf"(?!-[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\Z){_FORMULA_START}")
_FORMULA_IN_COLUMN = re.compile(rf"\0{_FORMULA_START}")
# The other delimiters are quoted too, so that no reader takes one of them for this file's.
_NEED_QUOTES = ',"\r\n;\t|'
_NEEDS_QUOTES = re.compile(f"[{_NEED_QUOTES}]")


def as_objects(results: list[Json]) -> list[dict[str, Json]]:
    return [result if type(result) is dict else {"value": result} for result in results]


def header_text(names: Iterable[str]) -> str:
    return ",".join(_fields(list(names))) + "\n"


def rows_text(names: Iterable[str], rows: list[dict[str, Json]]) -> str:
    columns = [_fields(list(map(dict.get, rows, repeat(name)))) for name in names]
    if len(columns) == 1:
        return "".join((field or '""') + "\n" for field in columns[0])  # Readers pass over a blank line.
    return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _fields(values: list[Json]) -> list[str]:
    kinds = set(map(type, values))
    if kinds <= {int, float, bool}:
        return encode(values).decode()[1:-1].split(",")
    texts = values if kinds == {str} else [value if type(value) is str else _text(value) for value in values]
    column = "\0" + "\0".join(texts)
    if _FORMULA_IN_COLUMN.search(column):
        texts = ["'" + text if _FORMULA.match(text) else text for text in texts]
    if any(character in column for character in _NEED_QUOTES):
        texts = ['"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts]
    return texts


def _text(value: Json) -> str:
    return "" if value is None else encode(value).decode()
