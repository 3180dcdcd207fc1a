"""A durable parallel map in one call. It is a three-node workflow, fed from the caller's items."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from typing import Any, NotRequired, TypeVar, Unpack, overload

from fanfold.api.building import FUNCTION_SETTINGS, Draft
from fanfold.api.feeding import Feeder
from fanfold.api.flow.compiler import item_setting
from fanfold.api.flow.functions import check_function, nested_step, step_name, with_functions_checked
from fanfold.api.options import Batched, Batching, ItemOptions, NestedStep, Pool, UndoableOptions, settings_of
from fanfold.api.outcomes import Lineup, Outcomes
from fanfold.api.progress_bar import progress_bar
from fanfold.document.model import ON_FAILURE
from fanfold.engine.active_runs import logger
from fanfold.engine.bridge import Bridge
from fanfold.engine.engine import Engine
from fanfold.engine.options import OnChange, RunOptions, StoreLocation
from fanfold.engine.runs import Run
from fanfold.engine.streaming import Stream
from fanfold.errors import Conflict, InputError, WorkflowError
from fanfold.runner.job import ItemListener

T = TypeVar("T")
R = TypeVar("R")
Items = Iterable[T] | AsyncIterable[T]


class PlainMapOptions(UndoableOptions, ItemOptions, total=False):
    """Those that leave the types of the function's argument and of the results as they are."""

    rate: str
    """The most calls in any stretch of time, such as "20/s", retries included."""
    ray: str
    """The address of the cluster for `run_in="ray"`."""
    progress: bool
    """Show a bar on standard error. By default, only if that is a terminal or a notebook."""
    run_id: str
    """With an id that exists, only the items that are new, unfinished or failed are run."""
    rerun: Sequence[str]
    """The addresses to run again even where they succeeded, such as "each[17]"."""
    on_change: OnChange
    """Whether to keep or to rerun the results of a function that has changed."""
    on_failure: NestedStep
    """Is told when the run fails, or is stopped by `Stop` or a budget."""
    store: StoreLocation
    resources: Any


class MapOptions(PlainMapOptions, Batching, total=False):
    return_exceptions: bool


class _Flattened(PlainMapOptions):
    flatten: bool
    return_exceptions: NotRequired[bool]


class _InBatches(PlainMapOptions):
    batch: int
    flatten: NotRequired[bool]
    return_exceptions: NotRequired[bool]


@overload
def map(function: Callable[[T], Awaitable[R]], items: Items[T], **options: Unpack[PlainMapOptions]) -> list[R]: ...
@overload
def map(function: Callable[[T], R], items: Items[T], **options: Unpack[PlainMapOptions]) -> list[R]: ...
@overload
def map(
    function: Callable[[T], Awaitable[R]],
    items: Items[T],
    *,
    return_exceptions: bool,
    **options: Unpack[PlainMapOptions],
) -> list[R | BaseException]: ...
@overload
def map(
    function: Callable[[T], R], items: Items[T], *, return_exceptions: bool, **options: Unpack[PlainMapOptions]
) -> list[R | BaseException]: ...
@overload
def map(function: Batched[T, R], items: Items[T], *, batch: int, **options: Unpack[PlainMapOptions]) -> list[R]: ...
@overload
def map(function: Callable[[list[T]], Any], items: Items[T], **options: Unpack[_InBatches]) -> list[Any]: ...
@overload
def map(function: Callable[[T], Any], items: Items[T], **options: Unpack[_Flattened]) -> list[Any]: ...
def map(function: Callable[[Any], Any], items: Items[Any], **options: Any) -> list[Any]:
    """Call `function` for every item in parallel, record each result, and return them in the items' order."""
    bridge = Bridge()
    return bridge.run(_Mapping("fanfold.map", function, items, options).results(bridge))


@overload
async def amap(
    function: Callable[[T], Awaitable[R]], items: Items[T], **options: Unpack[PlainMapOptions]
) -> list[R]: ...
@overload
async def amap(function: Callable[[T], R], items: Items[T], **options: Unpack[PlainMapOptions]) -> list[R]: ...
@overload
async def amap(
    function: Callable[[T], Awaitable[R]],
    items: Items[T],
    *,
    return_exceptions: bool,
    **options: Unpack[PlainMapOptions],
) -> list[R | BaseException]: ...
@overload
async def amap(
    function: Callable[[T], R], items: Items[T], *, return_exceptions: bool, **options: Unpack[PlainMapOptions]
) -> list[R | BaseException]: ...
@overload
async def amap(
    function: Batched[T, R], items: Items[T], *, batch: int, **options: Unpack[PlainMapOptions]
) -> list[R]: ...
@overload
async def amap(function: Callable[[list[T]], Any], items: Items[T], **options: Unpack[_InBatches]) -> list[Any]: ...
@overload
async def amap(function: Callable[[T], Any], items: Items[T], **options: Unpack[_Flattened]) -> list[Any]: ...
async def amap(function: Callable[[Any], Any], items: Items[Any], **options: Any) -> list[Any]:
    """Like `map`, on the caller's event loop."""
    return await _Mapping("fanfold.amap", function, items, options).results(None)


@overload
def stream(function: Callable[[T], Awaitable[R]], items: Items[T], **options: Unpack[PlainMapOptions]) -> Stream[R]: ...
@overload
def stream(function: Callable[[T], R], items: Items[T], **options: Unpack[PlainMapOptions]) -> Stream[R]: ...
@overload
def stream(
    function: Callable[[T], Awaitable[R]],
    items: Items[T],
    *,
    return_exceptions: bool,
    **options: Unpack[PlainMapOptions],
) -> Stream[R | BaseException]: ...
@overload
def stream(
    function: Callable[[T], R], items: Items[T], *, return_exceptions: bool, **options: Unpack[PlainMapOptions]
) -> Stream[R | BaseException]: ...
@overload
def stream(
    function: Batched[T, R], items: Items[T], *, batch: int, **options: Unpack[PlainMapOptions]
) -> Stream[R]: ...
@overload
def stream(function: Callable[[list[T]], Any], items: Items[T], **options: Unpack[_InBatches]) -> Stream[Any]: ...
@overload
def stream(function: Callable[[T], Any], items: Items[T], **options: Unpack[_Flattened]) -> Stream[Any]: ...
def stream(function: Callable[[Any], Any], items: Items[Any], **options: Any) -> Stream[Any]:
    """Like `map`, but yield each result as it finishes and keep none. Works with `for` and `async for`."""
    mapping = _Mapping("fanfold.stream", function, items, options, keeps_results=False)
    return Stream(mapping.perform, mapping.outcomes.of)


def _draft(name: str, function: Any, given: dict[str, Any], keeps_results: bool) -> Draft:
    def chosen(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names if name in given}

    def of_items(*names: str) -> dict[str, Any]:
        return {name: item_setting(name, value) for name, value in chosen(*names).items()}

    draft, step = Draft(builder_nodes=["results"]), chosen(*UndoableOptions.__annotations__)
    if "rate" in given:
        if step.keys() & {"pool", "pools"}:
            raise InputError("rate and pool cannot be used together; give the rate to the Pool")
        step["pool"], draft.private_pools = Pool(name, rate=given["rate"]), [name]
    node = draft.python_node({"call": function, **step})
    told = {name: draft.python_node(nested_step(step, name)) for name, step in chosen(ON_FAILURE).items()}
    if keeps_results:
        join = {"type": "collect", **of_items("flatten")}
    elif "errors_to" in given:  # A gate cannot write failures, so use a join that can, and that keeps no results.
        join = {"type": "reduce", "step": "null"}
    else:
        join = {"type": "gate", "collect_results": False}
    step_id = f"{name}_step" if name in ("each", "results") else name
    draft.mapping = {
        "name": name,
        **chosen("concurrency"),
        **told,
        **draft.declarations,
        "nodes": {
            "each": {"type": "for_each", **of_items("limit", "batch", "key", "label", "more", "all_or_nothing")},
            step_id: node,
            "results": join | of_items("tolerate", "fail_fast", "errors_to"),
        },
        "edges": [f"each -> {step_id} -> results"],
    }
    return draft


class _Mapping:
    def __init__(self, user: str, function: Any, items: Items[Any], options: Any, keeps_results: bool = True) -> None:
        given = settings_of(options, MapOptions)
        check_function(function, 1, user)
        given = with_functions_checked(given, [Any], *FUNCTION_SETTINGS["for_each"], *FUNCTION_SETTINGS["python"])
        self.outcomes = Outcomes("batch" in given, bool(given.get("flatten")), bool(given.get("return_exceptions")))
        self._options = {"tolerate": "all", **given} if self.outcomes.has_exceptions else given
        self._name = step_name(function)
        try:
            self._workflow = _draft(self._name, function, self._options, keeps_results).load()
        except WorkflowError as error:
            raise InputError(
                f"{user}: " + "; ".join(filter(None, (error.problems[0].message, error.problems[0].fix)))
            ) from None
        if self.outcomes.is_batched and self.outcomes.is_flattened and self.outcomes.has_exceptions:
            self._workflow.lined_up_step = next(node.id for node in self._workflow.plan.order if node.is_step)
        self._workflow.feed = self._feeder = Feeder(items, user, self._workflow.pickler)

    async def results(self, bridge: Bridge | None) -> list[Any]:
        if not self.outcomes.has_exceptions:
            results: list[Any] = (await self.perform(None, bridge)).output
            return results
        lineup = Lineup(self.outcomes, self._workflow.pickler)
        self._feeder.on_chunk = lineup.note_order
        await self.perform(lineup.add, bridge)
        return lineup.results()

    async def perform(self, on_items: ItemListener | None, bridge: Bridge | None) -> Run[Any]:
        given = self._options
        self._feeder.in_caller = bridge.in_caller if bridge else None
        options = RunOptions(
            run_id=given.get("run_id"),
            resources=given.get("resources"),
            on_items=on_items,
            retry=True,
            rerun=given.get("rerun", ()),
            on_change=given.get("on_change"),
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
        if not self.outcomes.has_exceptions and (progress := run.progress).tolerated:
            cause = progress.causes[0]
            message = "%s: %d of the items failed and gave no result, most with %s: %s (run %s)"
            logger.warning(message, self._name, progress.tolerated, cause.type, cause.message, run.id)
        return run
