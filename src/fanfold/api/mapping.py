"""A durable parallel map in one call. It is a three-node workflow, fed from the caller's items."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from fanfold.api.feeding import Feeder
from fanfold.api.flow.functions import check_function, returned_hint, step_name
from fanfold.api.flow.options import Duration, FilePath, settings_of, ship_patterns
from fanfold.api.flow.shapes import given_items_as_they_were
from fanfold.engine.active_runs import logger
from fanfold.engine.bridge import Bridge
from fanfold.engine.engine import Engine
from fanfold.engine.options import RunIn, RunOptions, StoreLocation
from fanfold.engine.pace import progress_bar
from fanfold.engine.runs import Run
from fanfold.engine.streaming import Stream, stream_results
from fanfold.errors import Conflict, InputError, WorkflowError
from fanfold.plan.workflow import load
from fanfold.runner.job import ItemListener
from fanfold.steps.python.arguments import result_rebuilder
from fanfold.steps.python.function import PythonFunction

T = TypeVar("T")
R = TypeVar("R")
Items = Iterable[T] | AsyncIterable[T]


class MapOptions(TypedDict, total=False):
    concurrency: int | Literal["cpus"]
    """The most calls in flight; 64 by default."""
    retries: int
    retry_delay: Duration
    rate: str
    """The most calls in any stretch of time, such as "20/s", retries included."""
    timeout: Duration
    """For each attempt."""
    tolerate: int | str
    """How many items may fail: a count, a share such as "5%", or "all". They give no result."""
    fail_fast: bool
    run_in: RunIn
    ray: str
    """The address of the cluster for `run_in="ray"`."""
    cpus: float
    gpus: float
    memory: int | str
    ship: Sequence[FilePath]
    """The files that the function needs on Ray, besides Python files."""
    progress: bool
    """Show a bar on standard error. By default, only if that is a terminal or a notebook."""
    run_id: str
    """With an id that exists, only the items that are new, unfinished or failed are run."""
    store: StoreLocation
    resources: Any


@overload
def map(function: Callable[[T], Awaitable[R]], items: Items[T], **options: Unpack[MapOptions]) -> list[R]: ...
@overload
def map(function: Callable[[T], R], items: Items[T], **options: Unpack[MapOptions]) -> list[R]: ...
def map(function: Callable[[T], Any], items: Items[T], **options: Unpack[MapOptions]) -> list[Any]:
    """Call `function` for every item in parallel, record each result, and return them in the items' order."""
    mapping, bridge = _Mapping("fanfold.map", function, items, options), Bridge()
    return mapping.results(bridge.run(mapping.perform(None, bridge)))


@overload
async def amap(function: Callable[[T], Awaitable[R]], items: Items[T], **options: Unpack[MapOptions]) -> list[R]: ...
@overload
async def amap(function: Callable[[T], R], items: Items[T], **options: Unpack[MapOptions]) -> list[R]: ...
async def amap(function: Callable[[T], Any], items: Items[T], **options: Unpack[MapOptions]) -> list[Any]:
    """Like `map`, on the caller's event loop."""
    mapping = _Mapping("fanfold.amap", function, items, options)
    return mapping.results(await mapping.perform(None, None))


@overload
def stream(function: Callable[[T], Awaitable[R]], items: Items[T], **options: Unpack[MapOptions]) -> Stream[R]: ...
@overload
def stream(function: Callable[[T], R], items: Items[T], **options: Unpack[MapOptions]) -> Stream[R]: ...
def stream(function: Callable[[T], Any], items: Items[T], **options: Unpack[MapOptions]) -> Stream[Any]:
    """Like `map`, but yield each result as it finishes and keep none. Works with `for` and `async for`."""
    mapping = _Mapping("fanfold.stream", function, items, options, keeps_results=False)
    return stream_results(mapping.perform)


class _Mapping:
    def __init__(
        self, user: str, function: Any, items: Items[Any], options: MapOptions, keeps_results: bool = True
    ) -> None:
        self._options = given = settings_of(options, MapOptions)
        check_function(function, 1, user)
        self._feeder = Feeder(items, user)
        if given.get("run_in") in ("process", "ray"):
            self._feeder.fix_shapes(is_annotated=PythonFunction(function, Path()).rebuilds_input)
        self._name = name = step_name(function)
        self.rebuild = result_rebuilder(name, returned_hint(function))

        def chosen(*names: str) -> dict[str, Any]:
            return {name: given[name] for name in names if name in given}

        call = function if self._feeder.is_plain else given_items_as_they_were(function, self._feeder.shapes)
        step = {
            "type": "python",
            "call": call,
            **chosen("retries", "retry_delay", "timeout", "run_in", "cpus", "gpus", "memory"),
        }
        join = {"type": "collect"} if keeps_results else {"type": "gate", "collect_results": False}
        step_id = f"{name}_step" if name in ("each", "results") else name
        workflow = {
            "name": name,
            **chosen("concurrency"),
            "pools": {name: chosen("rate")} if "rate" in given else {},
            "ship": ship_patterns(given.get("ship", ())),
            "nodes": {
                "each": {"type": "for_each"},
                step_id: step | ({"pool": name} if "rate" in given else {}),
                "results": join | chosen("tolerate", "fail_fast"),
            },
            "edges": [f"each -> {step_id} -> results"],
        }
        try:
            self._workflow = replace(load(workflow), feed=self._feeder)
        except WorkflowError as error:
            raise InputError(
                f"{user}: " + "; ".join(filter(None, (error.problems[0].message, error.problems[0].fix)))
            ) from None

    async def perform(self, on_items: ItemListener | None, bridge: Bridge | None) -> Run[Any]:
        given: dict[str, Any] = self._options
        self._feeder.in_caller = bridge.in_caller if bridge else None
        options = RunOptions(
            run_id=given.get("run_id"), resources=given.get("resources"), on_items=on_items, retry=True
        )
        is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__)
        async with contextlib.aclosing(self._feeder), Engine(given.get("store"), ray=given.get("ray")) as engine:
            run = await engine.start(self._workflow, **options)
            try:
                with progress_bar(run, self._name) if given.get("progress", is_watched) else contextlib.nullcontext():
                    await run
            except asyncio.CancelledError:
                await engine.cancel(run)
                raise
        if run.status != "succeeded":
            raise Conflict(f"run {run.id} was {run.status} before it was done; call this again with run_id={run.id!r}")
        if (progress := run.progress).tolerated:
            cause = progress.causes[0]
            message = "%s: %d of the items failed and gave no result, most with %s: %s (run %s)"
            logger.warning(message, self._name, progress.tolerated, cause.type, cause.message, run.id)
        return run

    def results(self, run: Run[Any]) -> list[Any]:
        return [self.rebuild(result) for result in run.output] if self.rebuild else run.output
