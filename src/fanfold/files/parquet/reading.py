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
        for group in range(file.num_row_groups):
            if start >= (size := file.metadata.row_group(group).num_rows):
                start -= size
                continue
            for batch in file.iter_batches(batch_rows, [group], use_threads=False):
                if start < len(batch):
                    names, columns = batch.schema.names, map(_cells, batch.columns)
                    for cells in islice(zip(*columns, strict=True), start, None):
                        yield dict(zip(names, cells, strict=True))
                start = max(start - len(batch), 0)


def _cells(column: Any) -> list[Json]:
    kind = column.type
    if pyarrow.types.is_timestamp(kind) and kind.unit == "ns":
        with suppress(pyarrow.ArrowInvalid):  # Real nanoseconds need the Timestamp of pandas.
            column = column.cast(pyarrow.timestamp("us", kind.tz))
    cells: list[Json] = column.to_pylist(maps_as_pydicts="strict" if pyarrow.types.is_nested(kind) else None)
    is_plain = pyarrow.types.is_integer(kind) or kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.bool_())
    return cells if is_plain else list(map(carried, cells))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as source:
        try:
            # Without a buffer's size, each column of a row group would be read whole.
            options = {"buffer_size": limits.MB // 16, "pre_buffer": False, "page_checksum_verification": True}
            yield parquet.ParquetFile(source, **options)
        except (pyarrow.ArrowException, OSError) as error:
            raise Unusable(f"is damaged, encrypted or not a Parquet file ({error}); export it again") from None
