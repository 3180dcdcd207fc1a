"""A durable workflow engine for parallel work: fan out, fold back."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold.api.flow.flow import Flow
    from fanfold.api.flow.joining import gather, join
    from fanfold.api.mapping import amap, map, stream
    from fanfold.api.options import Failure, Pool
    from fanfold.api.shortcuts import arun, run
    from fanfold.engine.engine import Engine
    from fanfold.engine.runs import Run, RunFailed, Stopped
    from fanfold.engine.streaming import Stream
    from fanfold.errors import (
        Conflict,
        FanfoldError,
        Fatal,
        InputError,
        NotFound,
        RunBusy,
        Stop,
        StoreError,
        WorkflowError,
    )
    from fanfold.machine.effects import Item
    from fanfold.plan.workflow import Workflow, load
    from fanfold.steps.current import current_step
else:
    # Each name is imported on first use, as the processes that fanfold starts need few of them and must start quickly.
    _ERRORS = (
        "Conflict",
        "FanfoldError",
        "Fatal",
        "InputError",
        "NotFound",
        "RunBusy",
        "Stop",
        "StoreError",
        "WorkflowError",
    )
    _MODULES = {
        **dict.fromkeys(_ERRORS, "errors"),
        "current_step": "steps.current",
        "Engine": "engine.engine",
        "Failure": "api.options",
        "Flow": "api.flow.flow",
        "Pool": "api.options",
        "Stream": "engine.streaming",
        "amap": "api.mapping",
        "gather": "api.flow.joining",
        "join": "api.flow.joining",
        "map": "api.mapping",
        "stream": "api.mapping",
        "Item": "machine.effects",
        "Run": "engine.runs",
        "RunFailed": "engine.runs",
        "Stopped": "engine.runs",
        "Workflow": "plan.workflow",
        "arun": "api.shortcuts",
        "load": "plan.workflow",
        "run": "api.shortcuts",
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


__version__ = "0.2.0"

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
    "Stop",
    "Stopped",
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
