"""A durable workflow engine for parallel work: fan out, fold back."""

import importlib
from typing import TYPE_CHECKING

from fanfold.errors import Conflict, FanfoldError, Fatal, InputError, NotFound, RunBusy, StoreError, WorkflowError
from fanfold.steps.base import current_step

if TYPE_CHECKING:
    from fanfold.engine import Engine
    from fanfold.machine.items import Item
    from fanfold.runs import Run, RunFailed
    from fanfold.shortcuts import arun, run
    from fanfold.workflow import Workflow, load
else:
    # The engine is imported on first use: a step in a worker process needs only the names above.
    _MODULES = {
        "Engine": "engine",
        "Item": "machine.items",
        "Run": "runs",
        "RunFailed": "runs",
        "Workflow": "workflow",
        "arun": "shortcuts",
        "load": "workflow",
        "run": "shortcuts",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'fanfold' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(f"fanfold.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Conflict",
    "Engine",
    "FanfoldError",
    "Fatal",
    "InputError",
    "Item",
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
