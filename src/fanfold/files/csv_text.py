"""Results as CSV text that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Collection, Iterable
from types import SimpleNamespace

from fanfold.base.values import Json, encode

# Some spreadsheets also take the full-width forms of = + - and @ as the start of a formula.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_ALSO_QUOTED = "\r\n;\t|"
"""A field that holds another common delimiter is quoted, so that no reader takes that for this file's."""


def as_objects(results: list[Json]) -> list[dict[str, Json]]:
    return [result if type(result) is dict else {"value": result} for result in results]


def header_text(names: Iterable[str]) -> str:
    return _lines([names])


def rows_text(names: Collection[str], rows: list[dict[str, Json]]) -> str:
    return _lines(map(row.get, names) for row in rows)


def _lines(rows: Iterable[Iterable[Json]]) -> str:
    # The one way to have `csv` quote for more characters is to put them in its line ending, which is then replaced.
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator=_ALSO_QUOTED)
    writer.writerows(map(_field, row) for row in rows)
    return "".join(line.removesuffix(_ALSO_QUOTED) + "\n" for line in lines)


def _field(value: Json) -> str:
    if type(value) is not str:
        return "" if value is None else encode(value).decode()
    return "'" + value if _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value) else value
