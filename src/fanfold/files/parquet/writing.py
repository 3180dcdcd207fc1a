"""Writes results as a Parquet file. A first pass finds the columns' types, since the last row may settle one."""

from typing import Any, BinaryIO

import pyarrow
from pyarrow import parquet

from fanfold.base import limits
from fanfold.base.values import preview
from fanfold.files.cells import as_text, row_batches
from fanfold.files.errors import Unusable
from fanfold.files.formats import Results
from fanfold.files.parquet.column_types import Column

_ROW_GROUP_BYTES = 4 * limits.MB


def write_table(results: Results, file: BinaryIO) -> None:
    table = Column()
    for rows in row_batches(results):
        table.add(rows)
    types, in_text = {}, []
    for name, column in table.members.items():
        try:
            types[name] = column.arrow_type(name, results.notes)
        except Unusable:
            if not results.are_errors:  # Failed items are of all shapes, and their list must not be lost for that.
                raise
            types[name] = pyarrow.string()
            in_text.append(name)
            results.notes.append(f"the column {preview(name)} has no one type, so it is written as text")
    schema = pyarrow.schema(types)
    group: list[Any] = []
    size = 0
    with parquet.ParquetWriter(file, schema) as writer:
        for rows in row_batches(results):
            if in_text:
                rows = [row | {name: as_text(row.get(name)) for name in in_text} for row in rows]
            group.append(pyarrow.RecordBatch.from_pylist(rows, schema))
            size += group[-1].nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))
