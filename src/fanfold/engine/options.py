"""The options that start a run, or go on with one."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fanfold.plan.workflow import Workflow, WorkflowBuilder
from fanfold.runner.job import Attachments

StoreLocation = str | os.PathLike[str] | None
OnChange = Literal["keep", "rerun"]
RunIn = Literal["thread", "process", "ray"]
Runnable = WorkflowBuilder[Any] | Workflow | str | os.PathLike[str] | Mapping[str, Any]


class RunOptions(Attachments, total=False):
    run_id: str | None
    """An id that exists is resumed, or its outcome returned, if the workflow, input and item files are the same."""
    retry: bool
    """If `run_id` exists, go through that run again with this workflow and input, as `Engine.retry` does."""
    rerun: Sequence[str]
    """With `retry`, the nodes or addresses to run again even where they succeeded."""
    on_change: OnChange | None
    """With `retry`, whether to keep or to rerun the results of a function that has changed."""
    concurrency: int | None
    """The most steps in flight."""
    limit: int | None
    """Take only the first items of the outermost `for_each`."""
    ray: str | None
    """The address of the Ray cluster, if it is not the engine's."""
    run_in: RunIn | None
    """Where every Python step runs, whatever its node says."""
    sample: bool
    """Also record the start of each node's latest output, as `run.progress.samples`."""


class RetryChanges(NamedTuple):
    """What `Engine.retry` is to do otherwise than the try before."""

    rerun: Sequence[str]
    handled: bool
    input: Any
