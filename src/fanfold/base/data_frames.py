"""What fanfold knows of pandas, Polars, Arrow and numpy. It imports none of them, and tells their types by name."""

from typing import Any

from fanfold.base.shape import NotJson

_MARKS_OF_MISSING = ("NAType", "NaTType", "MaskedConstant")


def kinds_of(value: object) -> set[str]:
    """Name a value's class and its bases by their packages, as in `pandas.DataFrame`."""
    return {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}


def is_arrow_array(value: object) -> bool:
    return not kinds_of(value).isdisjoint(("pyarrow.Array", "pyarrow.ChunkedArray"))


def rows_of(value: Any) -> list[dict[Any, Any]] | None:
    """Return the rows of a data frame or an Arrow table, or None for anything else."""
    kinds = kinds_of(value)
    rows: list[dict[Any, Any]] | None = None
    if "pandas.DataFrame" in kinds:
        # An index that has a name holds data, such as the keys of a `groupby`.
        levels = [name for name in value.index.names if name is not None and name not in value.columns]
        frame = value.reset_index(levels) if levels else value
        _check_columns(list(frame.columns))
        rows = frame.to_dict("records")
    elif "polars.DataFrame" in kinds:
        rows = value.to_dicts()
    elif kinds & {"pyarrow.Table", "pyarrow.RecordBatch"}:
        _check_columns(value.column_names)
        rows = value.to_pylist()
    return rows


def is_missing(value: Any) -> bool:
    """Whether it is one of these libraries' marks for a missing value."""
    name = type(value).__name__
    return name in _MARKS_OF_MISSING or (name in ("datetime64", "timedelta64") and bool(value != value))


def _check_columns(names: list[Any]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise NotJson(f"has two columns called '{repeated}', and a row can hold only one; rename the other")


def has_nanoseconds(value: object) -> bool:
    """Only the Timestamp and the Timedelta of pandas can."""
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))
