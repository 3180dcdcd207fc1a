"""A durable workflow engine for parallel work: fan out, fold back."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold.builder.flow import Flow
    from fanfold.builder.joining import gather, join
    from fanfold.builder.options import Failure, Pool
    from fanfold.engine import Engine
    from fanfold.errors import Conflict, FanfoldError, Fatal, InputError, NotFound, RunBusy, StoreError, WorkflowError
    from fanfold.machine.items import Item
    from fanfold.mapping import amap, map, stream
    from fanfold.runs import Run, RunFailed
    from fanfold.shortcuts import arun, run
    from fanfold.steps.base import current_step
    from fanfold.streaming import Stream
    from fanfold.workflow import Workflow, load
else:
    # Each name is imported on first use, as the processes that fanfold starts need few of them and must start quickly.
    _ERRORS = ("Conflict", "FanfoldError", "Fatal", "InputError", "NotFound", "RunBusy", "StoreError", "WorkflowError")
    _MODULES = {
        **dict.fromkeys(_ERRORS, "errors"),
        "current_step": "steps.base",
        "Engine": "engine",
        "Failure": "builder.options",
        "Flow": "builder.flow",
        "Pool": "builder.options",
        "Stream": "streaming",
        "amap": "mapping",
        "gather": "builder.joining",
        "join": "builder.joining",
        "map": "mapping",
        "stream": "mapping",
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
        if name not in _ERRORS:
            importlib.import_module("fanfold.errors").refuse_windows()
        globals()[name] = getattr(importlib.import_module(f"fanfold.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

__all__ = [
    "Conflict",
    "Engine",
    "Failure",
    "FanfoldError",
    "Fatal",
    "Flow",
    "InputError",
    "Item",
    "NotFound",
    "Pool",
    "Run",
    "RunBusy",
    "RunFailed",
    "StoreError",
    "Stream",
    "Workflow",
    "WorkflowError",
    "amap",
    "arun",
    "current_step",
    "gather",
    "join",
    "load",
    "map",
    "run",
    "stream",
]
