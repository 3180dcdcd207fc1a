"""The options of a new run."""

from collections.abc import Mapping
from typing import Any, TypedDict

from fanfold.errors import InputError, did_you_mean
from fanfold.runner.job import ItemListener


class RunOptions(TypedDict, total=False):
    run_id: str | None
    """An id that exists is resumed, or its outcome returned, if the workflow, input and item files are the same."""
    concurrency: int | None
    """The most steps in flight."""
    limit: int | None
    """Take only the first items of the outermost `for_each`."""
    fakes: Mapping[str, Any] | None
    """For the id of a step, wait or delay: a function, a value or an exception that stands in for it."""
    resources: Any
    """What steps read as `current_step().resources`. It is never recorded."""
    on_items: ItemListener | None
    """An async function that is given the outermost `for_each`'s items as they end."""


def check_options(options: Mapping[str, object]) -> None:
    for name in options.keys() - RunOptions.__annotations__.keys():
        fix = did_you_mean(name, RunOptions.__annotations__) or f"use {', '.join(RunOptions.__annotations__)}"
        raise InputError(f"a run has no option '{name}'; {fix}")
