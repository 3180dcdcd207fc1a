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


class CsvText:
    def __init__(self, guards_formulas: bool) -> None:
        self.guarded = 0
        """How many cells have been given a guard."""
        self._guards_formulas = guards_formulas

    def lines(self, columns: Iterable[list[Json]]) -> bytes:
        """Return the rows that these columns make."""
        # The one way to have `csv` quote for more characters is to put them in its line ending, and then replace that.
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator=_ALSO_QUOTED)
        writer.writerows(zip(*map(self._fields, columns), strict=True))
        return "".join([line.removesuffix(_ALSO_QUOTED) + "\n" for line in lines]).encode()

    def _fields(self, column: list[Json]) -> Iterable[str | None]:
        """Most columns hold one kind of value, and need no look at each cell. `csv` writes None as an empty field."""
        kinds = set(map(type, column))
        if kinds <= _TEXT and not (self._guards_formulas and may_need_guards(filter(None, column))):
            return column
        if kinds <= _NUMBERS_AND_FLAGS:
            return encode(column).decode().strip("[]").replace("null", "").split(",")
        return map(self._field, column)

    def _field(self, value: Json) -> str:
        if type(value) is not str:
            return "" if value is None else encode(value).decode()
        if self._guards_formulas and needs_guard(value):
            self.guarded += 1
            return "'" + value
        return value
