"""The options that a `Flow`'s methods take, and the types that they hand to the caller's functions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict

from fanfold.errors import InputError, check_options

Duration = float | str | timedelta
FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Pool:
    """Limits that the steps given this pool share, across all runs of one engine. `rate` is like "20/s"."""

    name: str
    concurrency: int | None = None
    rate: str | None = None


class StepOptions(TypedDict, total=False):
    id: str
    timeout: Duration
    retries: int
    retry_delay: Duration
    pool: Pool
    cost: float
    run_in: Literal["thread", "process", "ray"]
    cpus: float
    gpus: float
    memory: int | str
    ship: Sequence[FilePath]


class EachOptions(TypedDict, total=False):
    id: str
    concurrency: int | Literal["cpus"]
    limit: int
    tolerate: int | str
    fail_fast: bool
    timeout: Duration
    errors_to: FilePath


class RaceOptions(TypedDict, total=False):
    id: str
    rest: Literal["cancel", "finish"]
    timeout: Duration


class FileOptions(TypedDict, total=False):
    format: str
    delimiter: str
    encoding: str
    header_line: int


class Failure(TypedDict):
    """What `catch` and `recover` are told: the exception's class name or fanfold's own, and the failed node's id."""

    type: str
    message: str
    node: str


class Written(TypedDict):
    path: str
    count: int
    sha256: str


def settings_of(options: Any, known: type) -> dict[str, Any]:
    """Check keyword arguments against the `TypedDict` `known`, and return them as a node's settings."""
    check_options(options, known)
    return {name: as_setting(value) for name, value in options.items() if name != "id" and value is not None}


def as_setting(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def ship_patterns(given: Any) -> list[str]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError(f'ship takes a list of patterns, such as ["data/*.csv"], not {given!r}')
    return list(map(os.fspath, given))
