"""Results as CSV text that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable
from types import NoneType, SimpleNamespace

from fanfold.base.values import Json, encode
from fanfold.files.guards import may_need_guards, needs_guard

_ALSO_QUOTED = "\r\n;\t|"
"""A field that holds another common delimiter is quoted, so that no reader takes that for this file's."""
_TEXT = frozenset({str, NoneType})
_NUMBERS_AND_FLAGS = frozenset({int, float, bool, NoneType})


def as_objects(results: list[Json]) -> list[dict[str, Json]]:
    return [result if type(result) is dict else {"value": result} for result in results]


def _needs_quotes(column: list[str]) -> bool:
    text = "".join(column)
    return any(character in text for character in f'",{_ALSO_QUOTED}')


class CsvText:
    def __init__(self, guards_formulas: bool) -> None:
        self.guarded = 0
        """How many cells have been given a guard."""
        self._guards_formulas = guards_formulas

    def lines(self, columns: Iterable[list[Json]]) -> bytes:
        """Return the rows that these columns make."""
        fields = list(map(self._fields, columns))
        rows = zip(*fields, strict=True)
        if len(fields) > 1 and not any(map(_needs_quotes, fields)):  # `csv` would take four times as long.
            return "".join([f"{line}\n" for line in map(",".join, rows)]).encode()
        # The one way to have `csv` quote for more characters is to put them in its line ending, and then replace that.
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator=_ALSO_QUOTED)
        writer.writerows(rows)
        return "".join([line.removesuffix(_ALSO_QUOTED) + "\n" for line in lines]).encode()

    def _fields(self, column: list[Json]) -> list[str]:
        """Most columns hold one kind of value, and need no look at each cell."""
        kinds = set(map(type, column))
        if kinds <= _TEXT and not (self._guards_formulas and may_need_guards(filter(None, column))):
            return [text or "" for text in column] if NoneType in kinds else column
        if kinds <= _NUMBERS_AND_FLAGS:
            return encode(column).decode().strip("[]").replace("null", "").split(",")
        return list(map(self._field, column))

    def _field(self, value: Json) -> str:
        if type(value) is not str:
            return "" if value is None else encode(value).decode()
        if self._guards_formulas and needs_guard(value):
            self.guarded += 1
            return "'" + value
        return value
