"""Makes items of a Parquet file's rows, a batch at a time."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from fanfold.base import limits
from fanfold.base.values import Json, preview
from fanfold.files.cells import carried
from fanfold.files.errors import Unusable

_BATCH_ROWS = 1000


def measure(path: Path) -> tuple[int, int]:
    """Return how many rows there are, and how many to read at one go."""
    with _opened(path) as file:
        for name, count in Counter(file.schema_arrow.names).items():
            if count > 1:
                raise Unusable(f"{count} columns are named {preview(name)}; give each its own name")
        size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        total: int = file.metadata.num_rows
    return total, max(1, min(_BATCH_ROWS, 4 * limits.MB * total // max(size, 1)))


def rows_from(path: Path, start: int, batch_rows: int) -> Generator[Json, None, None]:
    with _opened(path) as file:
        indexes = {name: iter(values[start:]) for name, values in _range_indexes(file).items()}
        for group in range(file.num_row_groups):
            if start >= (size := file.metadata.row_group(group).num_rows):
                start -= size
                continue
            for batch in file.iter_batches(batch_rows, [group], use_threads=False):
                if start < len(batch):
                    names, columns = batch.schema.names, map(_cells, batch.schema.names, batch.columns)
                    for cells in islice(zip(*columns, strict=True), start, None):
                        row = dict(zip(names, cells, strict=True))
                        for name, values in indexes.items():
                            row[name] = next(values)
                        yield row
                start = max(start - len(batch), 0)


def _range_indexes(file: Any) -> dict[str, range]:
    """pandas keeps an index of evenly spaced numbers, such as the ids 101, 102 and 103, only in the metadata."""
    schema = file.schema_arrow
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if type(index) is dict and index.get("kind") == "range" and index.get("name") not in (None, *schema.names)
    }
    # A tool that filters the rows may pass the metadata on unchanged. pandas then ignores it too.
    return {name: values for name, values in ranges.items() if len(values) == file.metadata.num_rows}


def _cells(name: str, column: Any) -> list[Json]:
    kind = column.type
    if pyarrow.types.is_timestamp(kind) and kind.unit == "ns":
        with suppress(pyarrow.ArrowInvalid):  # Real nanoseconds need the Timestamp of pandas.
            column = column.cast(pyarrow.timestamp("us", kind.tz))
    try:
        for member in _members(column):
            if member.type == pyarrow.time64("ns"):
                member.cast(pyarrow.time64("us"))  # This raises if nanoseconds would be lost.
        cells: list[Json] = column.to_pylist(maps_as_pydicts="strict" if pyarrow.types.is_nested(kind) else None)
    except (OverflowError, KeyError, ValueError) as error:
        raise Unusable(
            f"the column {preview(name)} has a value that Python cannot hold ({error}); export that column as text"
        ) from None
    if kind == pyarrow.time64("ns"):  # Arrow drops the nanoseconds, for which Python's `time` has no room.
        texts = column.cast(pyarrow.string()).to_pylist()
        cells = [text if text and not text.endswith("000") else cell for cell, text in zip(cells, texts, strict=True)]
    is_plain = pyarrow.types.is_integer(kind) or kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.bool_())
    return cells if is_plain else list(map(carried, cells))


def _members(column: Any) -> Iterator[Any]:
    """Yield the arrays that a column of lists, maps or objects is made of, at any depth."""
    if pyarrow.types.is_nested(column.type):
        for member in column.flatten() if pyarrow.types.is_struct(column.type) else [column.values]:
            yield member
            yield from _members(member)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as source:
        try:
            # Without a buffer's size, each column of a row group would be read whole.
            options = {"buffer_size": limits.MB // 16, "pre_buffer": False, "page_checksum_verification": True}
            yield parquet.ParquetFile(source, **options)
        except (pyarrow.ArrowException, OSError) as error:
            raise Unusable(f"is damaged, encrypted or not a Parquet file ({error}); export it again") from None
