"""The options that a `Flow`'s methods take, and the types that they hand to the caller's functions."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict, TypeVar

from fanfold.errors import InputError, check_options
from fanfold.steps.python.function import class_name

T = TypeVar("T")
R = TypeVar("R")

Batched = Callable[[list[T]], Awaitable[Sequence[R]] | Sequence[R]]
"""A function that takes a batch of items, and returns their results."""
Duration = float | str | timedelta
FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Pool:
    """Limits that the steps given this pool share, across all the runs on one store. `rate` is like "20/s"."""

    name: str
    concurrency: int | None = None
    rate: str | None = None
    budget: float | None = None
    """The most units that one run may spend."""


class Limits(TypedDict, total=False):
    pool: Pool
    cost: float | Callable[..., float]
    pools: Mapping[Pool, float | Callable[..., float]]
    """Several pools, each with its cost."""
    pool_key: Callable[..., object]
    """Each value that it gives has its own allowance of the pools."""


class CallOptions(Limits, total=False):
    """Those that say how a function is called."""

    timeout: Duration | Callable[..., Duration]
    """For each attempt."""
    retries: int | Callable[..., int]
    retry_delay: Duration
    no_retry: type[BaseException] | Sequence[type[BaseException] | str]
    cache: Duration
    """How long a result stands for all equal calls, in any run."""
    cache_key: Callable[..., object]
    """Gives what tells equal calls, in place of the arguments."""
    credentials: Mapping[str, Callable[[], object]]
    """For each name in `current_step().credentials`, what fetches it: at first, and again after a 401."""
    run_in: Literal["thread", "process", "ray"]
    cpus: float
    gpus: float
    memory: int | str
    ship: Sequence[FilePath]
    """The files that the function needs on Ray, besides Python files."""


class ItemOptions(TypedDict, total=False):
    """Those that all ways to go through items share, and that leave the type of the results as it is."""

    concurrency: int | Literal["cpus"]
    limit: int
    key: Callable[[Any], object]
    """Gives what a later try knows an item by."""
    label: Callable[[Any], object]
    """Gives what reports call an item."""
    more: Callable[[Any], Iterable[Any] | None]
    """Gives the further items that come of a result. Those that have been seen are dropped."""
    tolerate: int | str
    """How many items may fail: a count, a share such as "5%", or "all". They give no result."""
    fail_fast: bool
    errors_to: FilePath
    all_or_nothing: bool
    """If too many items fail, also undo those that succeeded."""


class Batching(TypedDict, total=False):
    batch: int
    flatten: bool


class NestedCall(CallOptions):
    call: Callable[..., object]


NestedStep = Callable[..., object] | NestedCall
"""A function, or a dict of that as `call` and its options."""


class Remind(TypedDict):
    every: Duration
    step: NestedStep


class UndoableOptions(CallOptions, total=False):
    undo: NestedStep
    """Is given the step's result if that is thrown away."""


class StepOptions(UndoableOptions, total=False):
    id: str


class PlainEachOptions(ItemOptions, Limits, total=False):
    id: str
    timeout: Duration


class ResultsOptions(TypedDict, total=False):
    """Those of the file that `to` names."""

    sheet: str
    escape_formulas: bool


class WritingOptions(PlainEachOptions, ResultsOptions):
    pass


class EachOptions(WritingOptions, Batching):
    pass


class PlainFlowMapOptions(StepOptions, ItemOptions):
    pass


class FlowMapOptions(PlainFlowMapOptions, Batching):
    pass


class RaceOptions(TypedDict, total=False):
    id: str
    rest: Literal["cancel", "finish"]
    timeout: Duration


class FileOptions(TypedDict, total=False):
    format: str
    delimiter: str
    encoding: str
    header_line: int
    sheet: str
    columns: Sequence[str]
    quoted: bool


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
    settings = {name: as_setting(value) for name, value in options.items() if name != "id" and value is not None}
    if "more" in settings and "batch" in settings:
        raise InputError("more and batch cannot be used together, as a retry could not keep the batches; remove one")
    # Results then line up with the items, and not with their batches.
    return {"flatten": True, **settings} if "batch" in settings else settings


def limits_of(pool: Any) -> dict[str, Any]:
    if not hasattr(pool, "rate"):
        raise InputError(f'pool takes a Pool, such as fanfold.Pool("api", rate="20/s"), not {pool!r}')
    return {name: getattr(pool, name) for name in ("concurrency", "rate", "budget") if getattr(pool, name) is not None}


def checked_mapping(given: Any, name: str, example: str) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} takes a dict, such as {example}, not {given!r}")
    return given


def exception_names(given: Any) -> list[str]:
    kinds = given if isinstance(given, list | tuple | set) else [given]
    for kind in kinds:
        if not isinstance(kind, str) and not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise InputError(f"no_retry: {kind!r} is not an exception class or the name of one")
    return sorted(kind if isinstance(kind, str) else class_name(kind) for kind in kinds)


def as_setting(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def ship_patterns(given: Any) -> list[str]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError(f'ship takes a list of patterns, such as ["data/*.csv"], not {given!r}')
    return list(map(os.fspath, given))
