"""Looks through a workbook's XML for what calamine does not tell, or would not survive.

calamine lays a sheet out as one dense block, so a stray cell far from the rest could take all memory. It also gives a
formula with no stored result as an empty cell, a time at midnight as a date, and a date before 1900 as a time of day.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from fanfold.base import limits
from fanfold.base.values import preview
from fanfold.files.errors import Unusable

_MOST_BYTES, _MOST_CELLS = 512 * limits.MB, 20_000_000
_EXPORT_IT = "which is the limit; save it as CSV UTF-8, which has none"
_DATE_AND_TIME_FORMAT = "22"

_CELL = rb'<(?:\w+:)?c (?=[^>]*?\br="([A-Z]+)(\d+)")([^>]*)(?<!/)>'
_FILLED = re.compile(_CELL + rb"(?!</)")
_FORMULA = re.compile(_CELL + rb"\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v\b[^>]*>([^<]*))?")
_WHOLE_NUMBER = re.compile(_CELL + rb"(?:<f\b[^>]*(?:/>|>[^<]*</f>))?<(?:\w+:)?v>\d+(?:\.0*)?<")
_NEGATIVE = re.compile(_CELL + rb"(?:<f\b[^>]*(?:/>|>[^<]*</f>))?<(?:\w+:)?v>-")
_HAS_FORMULA = re.compile(rb"[<:]f[ >]")
_STYLE = re.compile(rb'\bs="(\d+)"')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row [^>]*hidden="(?:1|true)"')
_ROW_START = re.compile(rb".*(<(?:\w+:)?row\b)", re.DOTALL)
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|is|f)[ >]")


@dataclass
class Findings:
    """A cell's place is its line, from 1, and its column, from 0."""

    uncomputed: dict[int, int] = field(default_factory=dict)
    """For a line, the first formula in it that has no stored result."""
    midnights: set[tuple[int, int]] = field(default_factory=set)
    negatives: set[tuple[int, int]] = field(default_factory=set)
    """Only those with a style, which may make them dates."""
    hidden_rows: int = 0


class Archive:
    def __init__(self, file: ZipFile) -> None:
        self._file = file
        self._check_size(*(name for name in file.namelist() if re.fullmatch(r"xl/(_rels/)?[^/]+", name)))
        book, links = self._tree("xl/workbook.xml"), self._tree("xl/_rels/workbook.xml.rels")
        targets = {link.get("Id"): posixpath.join("/xl", link.attrib["Target"])[1:] for link in links}
        sheets = book.findall("{*}sheets/{*}sheet")
        self._parts = {
            sheet.attrib["name"]: targets[link]
            for sheet in sheets
            for key, link in sheet.items()
            if key.endswith("}id")
        }
        self._visible = [sheet.attrib["name"] for sheet in sheets if sheet.get("state", "visible") == "visible"]
        # A program that writes formulas but cannot work them out asks for this, and may store 0 for each.
        self._awaits_calculation = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None

    def choose_sheet(self, wanted: str | None) -> str:
        if wanted is None:
            names = [name for name in self._visible if any(map(_VALUE.search, self._stretches(name)))]
            if len(names) > 1:
                raise Unusable(f"has several sheets; set `sheet` to one of {', '.join(map(preview, names))}")
            if not names and len(self._visible) < len(self._parts):
                raise Unusable(f"shows no sheet with cells; set `sheet` to one of {self._listed()}")
            return (names or self._visible)[0]
        for name in self._parts:
            if name.casefold() == wanted.casefold():  # As in Excel, where no two names differ only in case.
                return name
        raise Unusable(f"has no sheet {preview(wanted)}; set `sheet` to one of {self._listed()}")

    def inspect(self, sheet: str) -> Findings:
        found, timed_styles = Findings(), self._timed_styles()
        height = width = 0
        for text in self._stretches(sheet):
            if cells := _FILLED.findall(text):
                height = max(height, *(int(cell[1]) for cell in cells))
                width = max(width, *(_column(letters) + 1 for letters in {cell[0] for cell in cells}))
            if height * width > _MOST_CELLS:
                raise Unusable(
                    f"spans {height:,} rows and {width:,} columns, and so more than {_MOST_CELLS:,} cells, "
                    f"{_EXPORT_IT}, or delete any stray cells"
                )
            for letters, line, attributes, result in _FORMULA.findall(text) if _HAS_FORMULA.search(text) else ():
                if (result == b"0" and self._awaits_calculation) or not (result or b't="str"' in attributes):
                    found.uncomputed.setdefault(int(line), _column(letters))
            for letters, line, attributes in _WHOLE_NUMBER.findall(text) if timed_styles else ():
                if (style := _STYLE.search(attributes)) and int(style[1]) in timed_styles:
                    found.midnights.add((int(line), _column(letters)))
            for letters, line, attributes in _NEGATIVE.findall(text) if b"v>-" in text else ():
                if _STYLE.search(attributes):
                    found.negatives.add((int(line), _column(letters)))
            found.hidden_rows += len(_HIDDEN_ROW.findall(text))
        return found

    def _listed(self) -> str:
        return ", ".join(map(preview, self._parts))

    def _timed_styles(self) -> set[int]:
        if "xl/styles.xml" not in self._file.namelist():
            return set()
        styles = self._tree("xl/styles.xml")
        timed = {_DATE_AND_TIME_FORMAT} | {
            each.get("numFmtId")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
            if "h" in re.sub(r'"[^"]*"|\[[^]]*]|\\.', "", each.get("formatCode", "")).lower()
        }
        return {n for n, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if style.get("numFmtId") in timed}

    def _stretches(self, sheet: str) -> Iterator[bytes]:
        """Yield a sheet's XML some whole rows at a time."""
        self._check_size(self._parts[sheet])
        pending: list[bytes] = []
        with self._file.open(self._parts[sheet]) as part:
            while block := part.read(limits.MB):
                if last_row := _ROW_START.match(block):
                    yield b"".join([*pending, block[: last_row.start(1)]])
                    pending, block = [], block[last_row.start(1) :]
                pending.append(block)
        yield b"".join(pending)

    def _tree(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._file.read(name))

    def _check_size(self, *names: str) -> None:
        if sum(self._file.getinfo(name).file_size for name in names) > _MOST_BYTES:
            raise Unusable(f"unpacks to more than {_MOST_BYTES // limits.MB} MB, {_EXPORT_IT}")


def cell_name(line: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{line}"


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1
