"""One-call ways to run a workflow, each over an engine of its own."""

from typing import Any, TypeVar, Unpack, overload

from fanfold.api.flow.flow import Flow
from fanfold.engine.bridge import Bridge
from fanfold.engine.engine import Engine
from fanfold.engine.options import Runnable, RunOptions, StoreLocation
from fanfold.engine.runs import Run

T = TypeVar("T")


@overload
async def arun(
    flow: Flow[T], input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]
) -> Run[T]: ...
@overload
async def arun(
    flow: Runnable, input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]
) -> Run[Any]: ...
async def arun(
    flow: Runnable, input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]
) -> Run[Any]:
    """Run a workflow until it ends or waits. `store` is as for `Engine`. Raises `RunFailed` if it fails."""
    async with Engine(store) as engine:
        return await engine.run(flow, input, **options)


@overload
def run(flow: Flow[T], input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]) -> Run[T]: ...
@overload
def run(
    flow: Runnable, input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]
) -> Run[Any]: ...
def run(flow: Runnable, input: Any = None, *, store: StoreLocation = None, **options: Unpack[RunOptions]) -> Run[Any]:
    """Like `arun`, for code that is not async. It also works where a loop is running, as in a notebook."""
    return Bridge().run(arun(flow, input, store=store, **options))
