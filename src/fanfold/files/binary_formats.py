"""The formats whose cells have types. Their libraries are slow to import, so each is imported only when used."""

import importlib.util
from pathlib import Path
from typing import BinaryIO

from fanfold.base.values import Json
from fanfold.errors import missing_extra
from fanfold.files.formats import FileFormat, Results
from fanfold.files.sources import Chunk


class Xlsx(FileFormat):
    extensions, is_compressed, keeps_types = (".xlsx",), True, True
    reading_settings = ("sheet", "header_line", "columns")

    def read(self, path: Path, settings: dict[str, Json], cursor: dict[str, Json] | None, most: int) -> Chunk:
        from fanfold.files.sheets.reading import read_chunk

        return read_chunk(self.unpacked, path, settings, cursor, most)

    def write(self, results: Results, file: BinaryIO) -> None:
        from fanfold.files.sheets.writing import write_sheet

        write_sheet(results, file)


class Parquet(FileFormat):
    extensions, is_compressed, keeps_types = (".parquet",), True, True
    reading_settings = ()

    @classmethod
    def check_installed(cls) -> None:
        if importlib.util.find_spec("pyarrow") is None:
            raise ValueError(str(missing_extra("Parquet", "parquet")))

    def read(self, path: Path, settings: dict[str, Json], cursor: dict[str, Json] | None, most: int) -> Chunk:
        from fanfold.files.parquet.reading import measure, rows_from

        start = cursor["count"] if cursor else 0
        total, fitting = (cursor["total"], cursor["fitting"]) if cursor else measure(path)
        items = self.take(path, start, min(most, fitting), lambda: rows_from(path, start, fitting))
        end = start + len(items)
        following = {"count": end, "total": total, "fitting": fitting} if items and end < total else None
        return Chunk(items, following, estimate=None if cursor else total)

    def write(self, results: Results, file: BinaryIO) -> None:
        from fanfold.files.parquet.writing import write_table

        write_table(results, file)
