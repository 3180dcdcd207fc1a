"""Writes a Parquet file or a sheet of orders, or checks that one holds them."""

import sys
from datetime import date, timedelta
from typing import Any

import pyarrow
import xlsxwriter
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from benchmarks.subjects.harness import check


def orders(size: int) -> dict[str, list[Any]]:
    return {
        "id": list(range(size)),
        "email": [f"Buyer{n}@Shop{n % 97}.example" for n in range(size)],
        "price": [n % 5000 / 100 for n in range(size)],
        "day": [date(2025, 1, 1) + timedelta(n % 365) for n in range(size)],
    }


def write(path: str, columns: dict[str, list[Any]]) -> None:
    if path.endswith(".parquet"):
        parquet.write_table(pyarrow.table(columns), path)
        return
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        for column, (name, cells) in enumerate(columns.items()):
            sheet.write_column(0, column, [name, *cells])


def read(path: str) -> dict[str, list[Any]]:
    if path.endswith(".parquet"):
        return parquet.read_table(path).to_pydict()
    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    return {name: cells for name, *cells in zip(*rows, strict=True)}


if __name__ == "__main__":
    action, path, size = sys.argv[1:]
    if action == "write":
        write(path, orders(int(size)))
    else:
        check(read(path) == orders(int(size)), "the copy differs")
