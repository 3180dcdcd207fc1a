"""Writes results as one sheet. A value that a cell cannot hold exactly is written as text, and never rounded."""

import datetime
import math
import re
import tempfile
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import Any, BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from fanfold.base.data_frames import has_nanoseconds
from fanfold.base.values import preview
from fanfold.files.cells import as_text, row_batches
from fanfold.files.columns import counted
from fanfold.files.errors import Unusable
from fanfold.files.formats import Results

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_575, 16_384, 32_767, 15
_OTHER_FORMATS = "write .csv, .jsonl or .parquet instead"
_FIRST_DAY = datetime.date(1900, 3, 1)
"""Spreadsheets disagree on the days before this."""
_NARROWEST_COLUMN = 20
"""A date that does not fit its column is shown as ####."""
_NEEDS_ESCAPE = re.compile(r"_(?=x[0-9a-fA-F]{4})|[\x00-\x08\x0b-\x1f\ufffe\uffff]")


class _AllDigits(float):
    """XlsxWriter would print 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


class _ExactWorksheet(Worksheet):  # type: ignore[misc]
    """XlsxWriter misses an escape that overlaps another, so `_x0041_x0042_` would be read as `_x0041B`."""

    @staticmethod
    def _escape_control_characters(data: object) -> str:
        return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(data))


def write_sheet(results: Results, file: BinaryIO) -> None:
    if len(results) > _MOST_ROWS:
        raise Unusable(f"would have {len(results):,} rows, and a sheet holds {_MOST_ROWS:,}; {_OTHER_FORMATS}")
    names = list(dict.fromkeys(name for batch in row_batches(results) for row in batch for name in row))
    if len(names) > _MOST_COLUMNS:
        raise Unusable(f"would have {len(names):,} columns, and a sheet holds {_MOST_COLUMNS:,}; {_OTHER_FORMATS}")
    try:
        with (
            tempfile.TemporaryDirectory(prefix="fanfold-") as folder,
            xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as workbook,
        ):
            sheet = _Sheet(workbook, results.settings.get("sheet"), names)
            for line, row in enumerate(chain.from_iterable(row_batches(results)), 1):
                for column, name in enumerate(names):
                    sheet.write(line, column, row.get(name))
    except FileCreateError as error:
        raise error.args[0] from None
    if sheet.as_text:
        results.notes.append(
            f"{counted(sheet.as_text, 'cell')} written as text, since a sheet cannot hold such a value exactly, "
            f"as in the column {preview(sheet.first_as_text)}"
        )


class _Sheet:
    def __init__(self, workbook: Any, title: str | None, names: list[str]) -> None:
        self.as_text, self.first_as_text = 0, ""
        self._sheet, self._names = workbook.add_worksheet(title, _ExactWorksheet), names
        self._style = cache(lambda code: workbook.add_format({"num_format": code}))
        self._sheet.set_column(0, max(len(names) - 1, 0), _NARROWEST_COLUMN)
        for column, name in enumerate(names):
            self.write(0, column, name)

    def write(self, line: int, column: int, cell: Any) -> None:
        kind, sheet = type(cell), self._sheet
        if kind is str:
            if sheet.write_string(line, column, cell):  # It has cut the text short.
                raise Unusable(
                    f"would have {len(cell):,} characters in the column {preview(self._names[column], 40)}, and a "
                    f"cell holds {_MOST_CHARACTERS:,}; {_OTHER_FORMATS}",
                    line + 1,
                )
        elif kind is bool:
            sheet.write_boolean(line, column, cell)
        elif kind is int and abs(cell) < 10**_MOST_DIGITS:
            sheet.write_number(line, column, cell, self._style("0") if abs(cell) >= 10**11 else None)
        elif kind is float and math.isfinite(cell):
            sheet.write_number(line, column, _AllDigits(cell))
        elif kind is Decimal and (code := _decimal_format(cell)):
            sheet.write_number(line, column, _AllDigits(cell), self._style(code))
        elif code := _time_format(cell):
            sheet.write_datetime(line, column, cell, self._style(code))
        elif cell is not None and not (kind is float and math.isnan(cell)):
            self.as_text, self.first_as_text = self.as_text + 1, self.first_as_text or self._names[column]
            self.write(line, column, as_text(cell))


def _decimal_format(number: Decimal) -> str | None:
    """The format shows as many places as the number has."""
    _, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int) or max(len(digits) + max(exponent, 0), -exponent) > _MOST_DIGITS:
        return None
    return f"0.{'0' * -exponent}".rstrip(".")


def _time_format(cell: Any) -> str | None:
    """A cell has no time zone, and counts in milliseconds."""
    fraction = getattr(cell, "microsecond", 0) or getattr(cell, "microseconds", 0)
    if getattr(cell, "tzinfo", None) or fraction % 1000 or has_nanoseconds(cell):
        return None
    seconds = "ss.000" if fraction else "ss"
    if isinstance(cell, datetime.datetime):
        return f"yyyy-mm-dd hh:mm:{seconds}" if cell.date() >= _FIRST_DAY else None
    if isinstance(cell, datetime.date):
        return "yyyy-mm-dd" if cell >= _FIRST_DAY else None
    if isinstance(cell, datetime.timedelta):
        return f"[h]:mm:{seconds}" if cell.days >= 0 else None
    return f"hh:mm:{seconds}" if isinstance(cell, datetime.time) else None
