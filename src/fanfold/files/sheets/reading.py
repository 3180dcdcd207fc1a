"""Makes items of a sheet's rows. A sheet can only be read whole, so its items then wait on disk, in pages."""

import datetime
import pickle
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from fanfold.base.values import Json, preview
from fanfold.files.cells import carried
from fanfold.files.columns import column_names, counted, no_header_at, title_note, unnamed
from fanfold.files.errors import Unusable, describe
from fanfold.files.header import SAMPLE_ROWS, Row, find_header
from fanfold.files.sheets.archive import Archive, Findings, cell_name
from fanfold.files.sources import Chunk
from fanfold.files.unpacking import Unpacked

_PAGE_ROWS = 250
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_LARGEST_EXACT_FLOAT = 2**53

_Line = tuple[int, list[Any]]
_Item = tuple[dict[str, Any], str | None]
"""A row, and why it is to fail."""


def read_chunk(unpacked: Unpacked, path: Path, settings: dict[str, Json], cursor: Json, most: int) -> Chunk:
    *pages, last = unpacked.blocks(path, lambda: _pages(path, settings), repr(settings))
    total, notes = pickle.loads(last.read())  # These pickles are this process's own, and not the file's.
    start = cursor["count"] if cursor else 0
    first, offset = divmod(start, _PAGE_ROWS)
    rows = chain.from_iterable(pickle.loads(page.read()) for page in pages[first:])
    chunk = Chunk(notes=notes, estimate=None if cursor else total)
    for position, (row, fault) in enumerate(islice(rows, offset, offset + most)):
        chunk.items.append({name: carried(cell) for name, cell in row.items()})
        if fault:
            chunk.bad.append((position, fault))
    if start + most < total:
        chunk.cursor = {"count": start + most}
    else:
        unpacked.forget(path, repr(settings))
    return chunk


def _pages(path: Path, settings: dict[str, Json]) -> Iterator[bytes]:
    """The last one holds the number of items and the notes."""
    sheet, found = _open_sheet(path, None if settings.get("sheet") is None else str(settings["sheet"]))
    notes: list[str | None] = []
    items, total = _items(path, _lines(sheet, found), found, settings, notes), 0
    while page := list(islice(items, _PAGE_ROWS)):
        total += len(page)
        yield pickle.dumps(page)
    if found.hidden_rows:
        notes.append(f"{counted(found.hidden_rows, 'hidden row')} taken like any other")
    if merged := sheet.merged_cell_ranges:
        notes.append(f"has {counted(len(merged), 'merged range')}, where only the first cell holds the value")
    yield pickle.dumps((total, [describe(path, note) for note in notes if note]))


def _open_sheet(path: Path, wanted: str | None) -> tuple[CalamineSheet, Findings]:
    with path.open("rb") as file:
        if file.read(len(_OLD_CONTAINER)) == _OLD_CONTAINER:
            raise Unusable("is encrypted, or is an old .xls workbook; save it as .xlsx without a password")
        try:
            with ZipFile(file) as zipped:
                archive = Archive(zipped)
                name = archive.choose_sheet(wanted)
                found = archive.inspect(name)
            file.seek(0)
            with CalamineWorkbook.from_filelike(file) as workbook:
                return workbook.get_sheet_by_name(name, load_merged_cells=True), found
        except (BadZipFile, CalamineError, ParseError, LookupError, EOFError, RuntimeError, zlib.error) as error:
            raise Unusable(
                f"is damaged, or is not an .xlsx workbook ({error}); save it again, or set `format` if it is text"
            ) from None


def _lines(sheet: CalamineSheet, found: Findings) -> Iterator[_Line]:
    if sheet.start is None:
        return
    # calamine gives the empty rows above the first cell, but not the empty columns to its left.
    margin: list[Any] = [None] * sheet.start[1]
    for line, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
        cells = margin + row
        for column, cell in enumerate(cells):
            if type(cell) is float and cell.is_integer() and abs(cell) <= _LARGEST_EXACT_FLOAT:
                cells[column] = int(cell)
            elif type(cell) is datetime.date and (line, column) in found.midnights:
                cells[column] = datetime.datetime.combine(cell, datetime.time())
        if line in found.uncomputed or any(map(_text, cells)):
            yield line, cells
    end = sheet.end[0] + 1 if sheet.end else 0
    yield from ((line, []) for line in sorted(found.uncomputed) if line > end)


def _items(
    path: Path, lines: Iterator[_Line], found: Findings, settings: dict[str, Json], notes: list[str | None]
) -> Iterator[_Item]:
    header_line, columns = settings.get("header_line"), settings.get("columns")
    top = list(islice((each for each in lines if each[0] >= (header_line or 0)), SAMPLE_ROWS))
    rows = [_as_row(*each) for each in top]
    if header_line and (not rows or rows[0].line != header_line):
        raise no_header_at(header_line)
    if not rows:
        return
    index = 0 if header_line or columns else find_header(rows)
    if not columns and (fault := _fault(*top[index], found)):
        raise Unusable(f"the header {fault}", rows[index].line)
    names = columns or column_names(rows[index], rows[index + 1 :])
    notes.append(title_note(rows[:index], rows[index]))
    start = 0 if columns and not header_line else index + 1
    previous, empty = rows[index].line if start else 0, 0
    for line, cells in chain(top[start:], lines):
        previous, empty = line, empty + line - previous - 1
        fault, row = _fault(line, cells, found), dict.fromkeys(filter(None, names))
        for column, cell in enumerate(cells):
            if cell is not None:
                name = names[column] if column < len(names) else ""
                row[name or unnamed(column)] = cell.value if type(cell) is CellError else cell
        yield row, fault and describe(path, fault, line)
    notes.append(f"skipped {counted(empty, 'empty row')}" if empty else None)


def _fault(line: int, cells: list[Any], found: Findings) -> str | None:
    if line in found.uncomputed:
        name = cell_name(line, found.uncomputed[line])
        return f"has a formula with no stored result in {name}; open the workbook in a spreadsheet, and save it"
    for column, cell in enumerate(cells):
        if type(cell) is CellError:
            return f"has the error {preview(cell.value)} in {cell_name(line, column)}; mend or clear that cell"
        if type(cell) is datetime.time and (line, column) in found.negatives:
            return (
                f"has a negative time, or a date before the workbook's calendar starts, in {cell_name(line, column)}; "
                "write it as text"
            )
    return None


def _as_row(line: int, cells: list[Any]) -> Row:
    texts = list(map(_text, cells))
    return Row(line, line, ", ".join(filter(None, texts)), texts)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell.value if type(cell) is CellError else cell).strip()
