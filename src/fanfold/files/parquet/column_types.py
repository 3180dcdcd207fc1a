"""Finds the one Arrow type that holds all of a column's values. Arrow's own guess would round or retype some."""

import datetime
from collections import defaultdict
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow

from fanfold.base.data_frames import has_nanoseconds
from fanfold.base.values import preview
from fanfold.files.errors import Unusable

_SIMPLE = {
    str: pyarrow.string(),
    bytes: pyarrow.binary(),
    bool: pyarrow.bool_(),
    float: pyarrow.float64(),
    datetime.date: pyarrow.date32(),
    datetime.time: pyarrow.time64("us"),
}
_BASES = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta)
_DECIMAL_TYPES = {38: pyarrow.decimal128, 76: pyarrow.decimal256}


class Column:
    """What is known of the values so far."""

    def __init__(self) -> None:
        self.members: defaultdict[str, Column] = defaultdict(Column)
        """The columns inside its objects, or under the name "" the one inside its lists."""
        self._kinds: set[type] = set()
        self._least = self._greatest = self._whole_digits = self._places = 0
        self._zones: set[datetime.tzinfo | None] = set()
        self._has_nanoseconds = self._has_decimal_without_digits = False

    def add(self, values: list[Any]) -> None:
        for kind in set(map(type, values)) - {type(None)}:
            base = next((base for base in _BASES if issubclass(kind, base)), kind)
            self._kinds.add(base)
            if kind is not str:
                self._add_alike(base, [value for value in values if type(value) is kind])

    def _add_alike(self, kind: type, values: list[Any]) -> None:
        if kind is int:
            self._least, self._greatest = min(self._least, *values), max(self._greatest, *values)
        elif kind is Decimal:
            for _, digits, exponent in map(Decimal.as_tuple, values):
                if isinstance(exponent, int):
                    self._whole_digits = max(self._whole_digits, len(digits) + exponent)
                    self._places = max(self._places, -exponent)
                else:
                    self._has_decimal_without_digits = True
        elif kind is datetime.datetime or kind is datetime.time:
            self._zones.update(value.tzinfo for value in values)
            self._has_nanoseconds |= any(map(has_nanoseconds, values))
        elif kind is datetime.timedelta:
            self._has_nanoseconds |= any(map(has_nanoseconds, values))
        elif kind is list:
            self.members[""].add(list(chain.from_iterable(values)))
        elif kind is dict:
            for name in dict.fromkeys(chain.from_iterable(values)):
                self.members[name].add([value.get(name) for value in values])

    def arrow_type(self, name: str, notes: list[str]) -> Any:
        kinds, largest = self._kinds, max(self._greatest, -self._least)
        if not kinds:
            return pyarrow.null()
        if kinds == {int} and self._least >= -(2**63) and self._greatest < 2**63:
            return pyarrow.int64()
        if kinds == {int} and self._least >= 0 and self._greatest < 2**64:
            return pyarrow.uint64()
        if kinds == {int, float} and largest <= 2**53:
            notes.append(f"the column {preview(name)} has floats, so its whole numbers are floats too")
            return pyarrow.float64()
        if kinds <= {int, Decimal}:
            if int in kinds:
                notes.append(f"the whole numbers in the column {preview(name)} are written as decimals")
            return self._decimal_type(name, max(self._whole_digits, len(str(largest))) + self._places)
        if len(kinds) > 1:
            raise _unfit(name, f"mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
        if kinds == {list}:
            return pyarrow.list_(self.members[""].arrow_type(name, notes))
        if kinds == {dict} and not self.members:
            raise _unfit(name, "has only empty objects")
        if kinds == {dict}:
            return pyarrow.struct({key: each.arrow_type(f"{name}.{key}", notes) for key, each in self.members.items()})
        unit = "ns" if self._has_nanoseconds else "us"
        if kinds == {datetime.datetime}:
            return pyarrow.timestamp(unit, self._zone(name, notes))
        if kinds == {datetime.timedelta}:
            return pyarrow.duration(unit)
        if self._zones - {None}:
            raise _unfit(name, "has times of day with a zone")
        return _SIMPLE[next(iter(kinds))]

    def _decimal_type(self, name: str, digits: int) -> Any:
        if self._has_decimal_without_digits:
            raise _unfit(name, "has a Decimal that is NaN or infinite")
        for most, make in _DECIMAL_TYPES.items():
            if digits <= most:
                return make(most, self._places)
        raise _unfit(name, f"needs {digits:,} digits")

    def _zone(self, name: str, notes: list[str]) -> str | None:
        if None in self._zones and len(self._zones) > 1:
            raise _unfit(name, "mixes times with and without a zone")
        zones = {pyarrow.scalar(datetime.datetime(2000, 1, 1, tzinfo=zone)).type.tz for zone in self._zones}
        if len(zones) > 1:
            notes.append(f"the column {preview(name)} has several time zones, so its times are written in UTC")
        return zones.pop() if len(zones) == 1 else "UTC"


def _unfit(name: str, reason: str) -> Unusable:
    return Unusable(
        f"the column {preview(name)} {reason}, which Parquet cannot hold; convert its values, or write .jsonl instead"
    )
