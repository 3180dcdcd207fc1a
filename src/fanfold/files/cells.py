"""Cells that keep their types, on their way out of a sheet or a Parquet file and into one."""

import datetime
import math
import os
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from fanfold.base.data_frames import is_missing
from fanfold.base.exact import carry
from fanfold.base.forms import is_plain_scalar, members_of, shown_form
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json, encode
from fanfold.files.formats import Results

_KEPT = frozenset({type(None), bool, int, float, str, bytes, Decimal})
_TIMES = (datetime.date, datetime.time, datetime.timedelta)

# Cells are of the standard library's types, whose pickles are the same for every workflow.
_pickler = Pickler(os.devnull)


def carried(cell: Any) -> Json:
    if is_plain_scalar(cell) or (type(cell) is float and math.isfinite(cell)):
        return cell
    return _carried_date(cell) if type(cell) is datetime.date else carry(cell, _pickler)


@lru_cache(4096)
def _carried_date(day: datetime.date) -> Json:
    """A table has the same few dates in many rows, and pickling each would take longer than reading it."""
    return carry(day, _pickler)


def row_batches(results: Results) -> Iterator[list[dict[str, Any]]]:
    """A result that is not an object goes in the column `value`."""
    for batch in results.batches():
        yield [row if type(row) is dict else {"value": row} for row in map(simplified, batch)]


def simplified(value: Any) -> Any:
    """Return a value as the types that a table can hold, with lists and dicts of them."""
    kind = type(value)
    if kind in _KEPT:
        return value
    if kind is dict and _KEPT.issuperset(map(type, value.values())) and all(type(key) is str for key in value):
        return value
    if is_missing(value):
        return None
    if isinstance(value, _TIMES):
        return value
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    members = members_of(value)
    if members is None:
        return shown_form(value)
    if isinstance(members, dict):
        return {key: simplified(member) for key, member in members.items()}
    return list(map(simplified, members))


def as_text(cell: Any) -> str:
    form = shown_form(cell)
    return form if type(form) is str else encode(form).decode()
