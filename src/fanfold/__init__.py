"""A durable workflow engine for parallel work: fan out, fold back."""

from fanfold.engine import Engine
from fanfold.errors import (
    Conflict,
    FanfoldError,
    Fatal,
    InputError,
    NotFound,
    RunBusy,
    StoreError,
    WorkflowError,
)
from fanfold.runs import Run, RunFailed
from fanfold.shortcuts import arun, run
from fanfold.steps.base import current_step
from fanfold.workflow import Workflow, load

__all__ = [
    "Conflict",
    "Engine",
    "FanfoldError",
    "Fatal",
    "InputError",
    "NotFound",
    "Run",
    "RunBusy",
    "RunFailed",
    "StoreError",
    "Workflow",
    "WorkflowError",
    "arun",
    "current_step",
    "load",
    "run",
]
