"""Durations, counts, sizes, shares and rates, as users write them. Each parser raises `ValueError`."""

import os
import re
from dataclasses import dataclass
from fractions import Fraction

from fanfold.base.values import Json, preview

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"{_NUMBER} ?(ms|s|m|h|d)?")
_RATE = re.compile(rf"{_NUMBER} ?/ ?{_NUMBER}? ?(ms|s|m|h|d)")
_SHARE = re.compile(rf"{_NUMBER} ?%")
_SIZE = re.compile(rf"{_NUMBER} ?([kmgt])(i?)b?", re.IGNORECASE)
_LONGEST_SECONDS = 1e11


def parse_duration(value: Json) -> float:
    """Return seconds."""
    if type(value) in (int, float) and 0 <= value <= _LONGEST_SECONDS:
        return float(value)
    if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        return parse_duration(float(match[1]) * _SECONDS[match[2] or "s"])
    raise ValueError(f"{preview(value)} is not a duration; write seconds, or text such as 250ms, 30s, 5m, 2h or 1d")


def parse_count(value: Json, least: int | None = 0) -> int:
    """Return a whole number that is at least `least`."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is int and (least is None or value >= least):
        return value
    raise ValueError(f"{preview(value)} is not a whole number" + ("" if least is None else f" of at least {least}"))


def parse_size(value: Json) -> int:
    """Return bytes."""
    if type(value) in (int, float) and 1 <= value <= 1e14:
        return int(value)
    if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip())):
        return parse_size(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2].lower()) + 1))
    raise ValueError(f"{preview(value)} is not an amount of memory; write bytes, or text such as 500MB or 2GiB")


def count_cpus() -> int:
    """What `cpus` stands for: the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse_rate(value: Json) -> tuple[float, float]:
    """Return how many units are allowed in how many seconds."""
    if isinstance(value, str) and (match := _RATE.fullmatch(value.strip())):
        units, seconds = float(match[1]), float(match[2] or 1) * _SECONDS[match[3]]
        if units and seconds:
            return units, seconds
    raise ValueError(f"{preview(value)} is not a rate; write it like 20/s, 4/m or 100/10s")


@dataclass(frozen=True, slots=True)
class Tolerance:
    """How many of a join's branches may fail: a count, or else a share of them all."""

    count: int = 0
    share: Fraction | None = None

    def allows(self, failed: int, total: int) -> bool:
        return failed <= (self.count if self.share is None else self.share * total)


TOLERATE_NONE = Tolerance()
TOLERATE_ALL = Tolerance(share=Fraction(1))


def parse_tolerance(value: Json) -> Tolerance:
    if isinstance(value, str):
        if value.strip().lower() == "all":
            return TOLERATE_ALL
        if (match := _SHARE.fullmatch(value.strip())) and Fraction(match[1]) <= 100:
            return Tolerance(share=Fraction(match[1]) / 100)
    elif type(value) in (int, float) and value >= 0 and value % 1 == 0:
        return Tolerance(count=int(value))
    raise ValueError(f"{preview(value)} is not a tolerance; write a count, a share such as 5%, or all")
