"""`Flow`, whose methods each record an operation. Nothing runs until those are compiled to a workflow."""

from __future__ import annotations

import inspect
import os
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, TypeVar, Unpack, get_args, get_origin, overload

from fanfold.api.building import FUNCTION_SETTINGS
from fanfold.api.flow.compiler import compile_flow
from fanfold.api.flow.functions import (
    annotated,
    check_function,
    either,
    left_as_returned,
    list_of,
    member_hint,
    nested_step,
    parameter_hint,
    step_name,
    with_functions_checked,
)
from fanfold.api.flow.operations import Body, Operation
from fanfold.api.flow.writing import as_yaml
from fanfold.api.options import (
    Batched,
    CallOptions,
    Duration,
    EachOptions,
    Failure,
    FileOptions,
    FilePath,
    FlowMapOptions,
    Limits,
    NestedStep,
    PlainEachOptions,
    PlainFlowMapOptions,
    RaceOptions,
    Remind,
    ResultsOptions,
    StepOptions,
    WritingOptions,
    Written,
    as_setting,
    settings_of,
)
from fanfold.base.exact import CannotCarry, carry
from fanfold.base.pickling import Pickler
from fanfold.document.model import ON_FAILURE, REMIND, SCHEDULE
from fanfold.errors import InputError, check_options
from fanfold.plan.workflow import Workflow, WorkflowBuilder
from fanfold.steps.python.results import result_converter

T = TypeVar("T", covariant=True)
U = TypeVar("U")
V = TypeVar("V")

Step = Callable[[U], Awaitable[V]] | Callable[[U], V]


class Flow(WorkflowBuilder[T]):
    """A value that will exist once the flow runs.

    Begin with `Flow.input`, `Flow.of`, `Flow.rows`, `Flow.pages` or `Flow.paths`. Each method gives a new flow, and a
    *body* is a function from one flow to another. Work that does not depend on other work runs in parallel.
    """

    def __init__(self, operation: Operation, top_level: dict[str, Any] | None = None) -> None:
        self._operation = operation
        self._top_level = top_level or {}

    # Beginnings

    @overload
    @staticmethod
    def input() -> Flow[Any]: ...
    @overload
    @staticmethod
    def input(kind: type[U]) -> Flow[U]: ...
    @staticmethod
    def input(kind: Any = Any) -> Flow[Any]:
        """The run's input, of the type `kind`."""
        return Flow(Operation("input", "input", hint=kind))

    @staticmethod
    def of(value: U) -> Flow[U]:
        """A fixed value."""
        return Flow(Operation("constant", "value", settings={"value": _fixed(value, "the value")}))

    @overload
    @staticmethod
    def rows(path: FilePath | Flow[FilePath], **options: Unpack[FileOptions]) -> Flow[list[Any]]: ...
    @overload
    @staticmethod
    def rows(path: FilePath | Flow[FilePath], kind: type[U], **options: Unpack[FileOptions]) -> Flow[list[U]]: ...
    @staticmethod
    def rows(path: FilePath | Flow[FilePath], kind: Any = Any, **options: Unpack[FileOptions]) -> Flow[list[Any]]:
        """The rows of an item file, such as a CSV file, each of the type `kind`. `each` reads them as it goes."""
        settings = {"file": _path(path, "rows"), **settings_of(options, FileOptions)}
        return Flow(Operation("items", "rows", settings=settings, hint=list_of(kind)))

    @overload
    @staticmethod
    def pages(
        fetch: Callable[[Any], Awaitable[tuple[Collection[U], object]]], **options: Unpack[CallOptions]
    ) -> Flow[list[U]]: ...
    @overload
    @staticmethod
    def pages(
        fetch: Callable[[Any], tuple[Collection[U], object]], **options: Unpack[CallOptions]
    ) -> Flow[list[U]]: ...
    @staticmethod
    def pages(fetch: Callable[[Any], Any], **options: Unpack[CallOptions]) -> Flow[list[Any]]:
        """The items of a paged source. `each` starts on them as their pages come.

        `fetch(cursor)` returns `(items, next_cursor)`. The first cursor is None, and so is the one after the last page.
        """
        check_function(fetch, 1, "pages")
        settings = with_functions_checked(settings_of(options, CallOptions), [Any], *FUNCTION_SETTINGS["python"])
        return Flow(Operation("items", "pages", settings={"pages": {"call": fetch, **settings}}))

    @staticmethod
    def paths(pattern: FilePath | Flow[FilePath]) -> Flow[list[Path]]:
        """The paths that match a glob pattern, sorted."""
        return Flow(Operation("items", "paths", settings={"glob": _path(pattern, "paths")}, hint=list[Path]))

    # One after another

    @overload
    def then(self, function: Callable[[T], Awaitable[U]], **options: Unpack[StepOptions]) -> Flow[U]: ...
    @overload
    def then(self, function: Callable[[T], U], **options: Unpack[StepOptions]) -> Flow[U]: ...
    def then(self, function: Callable[[T], Any], **options: Unpack[StepOptions]) -> Flow[Any]:
        """A step: what `function` returns for this value."""
        return make_step("then", function, [self], options)

    def delay(self, duration: Duration | Callable[[T], Duration]) -> Flow[T]:
        """This value, later."""
        source = self._operation
        settings = with_functions_checked({"duration": as_setting(duration)}, [source.hint], "duration")
        return Flow(Operation("delay", "delay", [source], settings, hint=source.hint))

    def wait(
        self,
        id: str,
        message: str | Callable[[T], str] | None = None,
        *,
        timeout: Duration | Callable[[T], Duration] | None = None,
        remind: Remind | None = None,
    ) -> Flow[Any]:
        """Once this value exists, wait for a signal to the node `id`, and give its data.

        Meanwhile, the `step` of `remind` is given this value `every` so often.
        """
        settings = {
            name: as_setting(value) for name, value in (("message", message), ("timeout", timeout)) if value is not None
        }
        settings = with_functions_checked(settings, [self._operation.hint], *FUNCTION_SETTINGS["wait"])
        if remind is not None:
            if not isinstance(remind, Mapping) or remind.keys() != {"every", "step"}:
                raise InputError(f'remind takes a dict such as {{"every": "1d", "step": nudge}}, not {remind!r}')
            settings[REMIND] = {"every": as_setting(remind["every"]), "step": nested_step(remind["step"], REMIND)}
        return Flow(Operation("wait", "wait", [self._operation], settings, id=id))

    @overload
    def subflow(self, body: Callable[[Flow[T]], Flow[U]], /) -> Flow[U]: ...
    @overload
    def subflow(self, file: FilePath, /) -> Flow[Any]: ...
    def subflow(self, called: Any, /) -> Flow[Any]:
        """Pass this value through a body, or through a workflow file."""
        if not isinstance(called, str | os.PathLike):
            return _applied(called, self, "subflow")
        name = Path(called).stem
        return Flow(Operation("workflow", name, [self._operation], {"file": os.fspath(called)}))

    # For each item

    @overload
    def each(
        self: Flow[Sequence[V]], body: Callable[[Flow[V]], Flow[U]], **options: Unpack[PlainEachOptions]
    ) -> Flow[list[U]]: ...
    @overload
    def each(
        self: Flow[Sequence[V]],
        body: Callable[[Flow[list[V]]], Flow[Sequence[U]]],
        *,
        batch: int,
        **options: Unpack[PlainEachOptions],
    ) -> Flow[list[U]]: ...
    @overload
    def each(
        self: Flow[Sequence[V]],
        body: Callable[[Flow[V]], Flow[Any]],
        *,
        to: FilePath | Flow[FilePath],
        flatten: bool = ...,
        **options: Unpack[WritingOptions],
    ) -> Flow[Written]: ...
    @overload
    def each(
        self: Flow[Sequence[V]],
        body: Callable[[Flow[V]], Flow[Any]],
        *,
        flatten: bool,
        **options: Unpack[PlainEachOptions],
    ) -> Flow[list[Any]]: ...
    @overload
    def each(
        self: Flow[Sequence[V]],
        body: Callable[[Flow[list[V]]], Flow[Any]],
        *,
        batch: int,
        to: FilePath | Flow[FilePath],
        flatten: bool = ...,
        **options: Unpack[WritingOptions],
    ) -> Flow[Written]: ...
    @overload
    def each(
        self: Flow[Sequence[V]],
        body: Callable[[Flow[list[V]]], Flow[Any]],
        *,
        batch: int,
        flatten: bool,
        **options: Unpack[PlainEachOptions],
    ) -> Flow[list[Any]]: ...
    def each(self, body: Callable[[Flow[Any]], Flow[Any]], *, to: Any = None, **options: Any) -> Flow[Any]:
        """Run `body` for every item in parallel, and list the results in order; with `to`, write them to that file."""
        source, settings = self._operation, settings_of(options, EachOptions)
        if source.hint in (str, bytes) or type(source.settings.get("value")) is str:
            raise InputError("each needs a list, but this flow's value is text; split it in a step first")
        item = member_hint(source.hint)
        given = list_of(item) if "batch" in settings else item
        settings = with_functions_checked(with_functions_checked(settings, [item], "key"), [given], "label")
        each_item = _body(body, given, "each")
        if limits := {name: settings.pop(name) for name in Limits.__annotations__ if name in settings}:
            _share_limits(each_item, limits)
        inputs = [] if source.kind == "items" else [source]
        settings = with_functions_checked(settings, [each_item.result.hint], "more")
        if to is not None:
            settings["to"] = _path(to, "to")
        elif "errors_to" not in settings and (idle := sorted(settings.keys() & ResultsOptions.__annotations__)):
            raise InputError(f"{idle[0]} is for a results file; name one with `to`, or remove it")
        result = member_hint(each_item.result.hint) if settings.get("flatten") else each_item.result.hint
        hint = list_of(result) if to is None else Any
        origin = {} if inputs else source.settings
        return Flow(Operation("each", "each", inputs, settings, [each_item], hint, options.get("id"), origin))

    @overload
    def map(
        self: Flow[Sequence[V]], function: Callable[[V], Awaitable[U]], **options: Unpack[PlainFlowMapOptions]
    ) -> Flow[list[U]]: ...
    @overload
    def map(
        self: Flow[Sequence[V]], function: Callable[[V], U], **options: Unpack[PlainFlowMapOptions]
    ) -> Flow[list[U]]: ...
    @overload
    def map(
        self: Flow[Sequence[V]], function: Batched[V, U], *, batch: int, **options: Unpack[PlainFlowMapOptions]
    ) -> Flow[list[U]]: ...
    @overload
    def map(
        self: Flow[Sequence[V]], function: Callable[[V], Any], *, flatten: bool, **options: Unpack[PlainFlowMapOptions]
    ) -> Flow[list[Any]]: ...
    @overload
    def map(
        self: Flow[Sequence[V]],
        function: Callable[[list[V]], Any],
        *,
        batch: int,
        flatten: bool = ...,
        **options: Unpack[PlainFlowMapOptions],
    ) -> Flow[list[Any]]: ...
    def map(self: Flow[Sequence[Any]], function: Callable[[Any], Any], **options: Any) -> Flow[Any]:
        """`each`, where the body is one step. `id` and `timeout` are the step's."""
        check_options(options, FlowMapOptions)
        of_step: Any = {name: options.pop(name) for name in list(options) if name in StepOptions.__annotations__}
        return self.each(lambda item: make_step("map", function, [item], of_step), **options)

    def reduce(self: Flow[Sequence[V]], function: Callable[[U, V], U], initial: U) -> Flow[U]:
        """Fold the items into one value, in order, as a single step."""
        check_function(function, 2, "reduce")
        if inspect.iscoroutinefunction(function):
            raise InputError("reduce takes a plain function; do the slow work in `map` or `each` first")
        settings = {
            "function": annotated(function, [Any, member_hint(self._operation.hint)]),
            "initial": _fixed(initial, "the initial value"),
        }
        return Flow(Operation("reduce", step_name(function), [self._operation], settings))

    # Several ways at once

    def race(self, *bodies: Callable[[Flow[T]], Flow[U]], **options: Unpack[RaceOptions]) -> Flow[U]:
        """Run the bodies in parallel and give the first result. The others are cancelled unless `rest="finish"`."""
        return Flow(self._contest("race", 1, bodies, options))

    def quorum(
        self, count: int, *bodies: Callable[[Flow[T]], Flow[U]], **options: Unpack[RaceOptions]
    ) -> Flow[list[U]]:
        """Like `race`, but give the first `count` results, in the bodies' order."""
        operation = self._contest("quorum", count, bodies, options)
        operation.hint = list_of(operation.hint)
        return Flow(operation)

    def _contest(self, kind: str, count: int, bodies: Sequence[Any], options: RaceOptions) -> Operation:
        if type(count) is not int or not 1 <= count <= len(bodies):
            raise InputError(f"{kind} needs {count!r} of its bodies to arrive, but has {len(bodies)}")
        built = [_body(body, self._operation.hint, kind) for body in bodies]
        settings = {"rest": "cancel", **settings_of(options, RaceOptions), "expected_count": count}
        hint = _hint_of_any([body.result for body in built])
        return Operation(kind, kind, [self._operation], settings, built, hint, options.get("id"))

    # Choosing and repeating

    @overload
    def branch(self, condition: Step[T, object], then: Callable[[Flow[T]], Flow[U]]) -> Flow[T | U]: ...
    @overload
    def branch(
        self, condition: Step[T, object], then: Callable[[Flow[T]], Flow[U]], otherwise: Callable[[Flow[T]], Flow[V]]
    ) -> Flow[U | V]: ...
    def branch(self, condition: Any, then: Any, otherwise: Any = None) -> Flow[Any]:
        """Pass this value through `then` if the step `condition` holds for it, else through `otherwise`, if given."""
        verdict = make_step("branch", condition, [self], {})._operation
        otherwise = (lambda same: same) if otherwise is None else otherwise
        bodies = [_body(body, self._operation.hint, "branch") for body in (then, otherwise)]
        hint = _hint_of_any([body.result for body in bodies])
        return Flow(Operation("branch", "branch", [self._operation, verdict], {}, bodies, hint))

    def loop(
        self: Flow[U], body: Callable[[Flow[U]], Flow[U]], *, while_: Step[U, object], max_passes: int = 10_000
    ) -> Flow[U]:
        """Pass the value through `body` again and again, for as long as the step `while_` holds for it."""
        hint = self._operation.hint
        bodies = [_body(lambda value: make_step("loop", while_, [value], {}), hint, "loop"), _body(body, hint, "loop")]
        return Flow(Operation("loop", "loop", [self._operation], {"max_passes": max_passes}, bodies, hint))

    # Failure

    @overload
    def catch(self, function: Callable[[Failure], Awaitable[U]], *types: type[BaseException] | str) -> Flow[T | U]: ...
    @overload
    def catch(self, function: Callable[[Failure], U], *types: type[BaseException] | str) -> Flow[T | U]: ...
    def catch(self, function: Callable[[Failure], Any], *types: type[BaseException] | str) -> Flow[Any]:
        """`recover`, where the body is one step."""
        return self.recover(lambda failure: make_step("catch", function, [failure], {}), *types)

    def recover(self, body: Callable[[Flow[Failure]], Flow[U]], *types: type[BaseException] | str) -> Flow[T | U]:
        """This value or, if any work that only it needs fails, what `body` makes of the failure.

        With `types`, only failures of those exception classes and their subclasses, or with those names.
        """
        handler = _body(body, Any, "recover")
        settings = {"types": list(dict.fromkeys(name for kind in types for name in _type_names(kind)))}
        hint = _hint_of_any([self._operation, handler.result])
        return Flow(Operation("recover", "recover", [self._operation], settings, [handler], hint))

    # The whole

    def named(self, name: str) -> Flow[T]:
        """This flow under a name, by which its runs are listed."""
        return Flow(self._operation, self._top_level | {"name": name})

    def on_failure(self, step: NestedStep) -> Flow[T]:
        """This flow, with a step that is told when its run fails, or is stopped by `Stop` or a budget."""
        return Flow(self._operation, self._top_level | {ON_FAILURE: nested_step(step, ON_FAILURE)})

    def schedule(self, cron: str, timezone: str = "UTC", input: Any = None) -> Flow[T]:
        """This flow, with a `schedule` for `to_yaml` to write. Only `fanfold serve` acts on one, in a file."""
        given = {} if input is None else {"input": input}
        return Flow(self._operation, self._top_level | {SCHEDULE: {"cron": cron, "timezone": timezone, **given}})

    @cached_property
    def workflow(self) -> Workflow:
        """The checked workflow that gives this value."""
        workflow = compile_flow(self._operation, self._top_level).load()
        workflow.rebuild_output = result_converter(workflow.plan, self._operation.hint)
        return workflow

    def to_yaml(self) -> str:
        """The text of a workflow file that does the same. Its functions must be importable by name."""
        draft = compile_flow(self._operation, self._top_level)
        draft.load()  # This raises any problem that the file would have.
        return as_yaml(draft)

    def mermaid(self) -> str:
        """Draw it as a Mermaid flowchart. A notebook shows that by itself."""
        return self.workflow.mermaid()

    def _repr_markdown_(self) -> str:
        return self.workflow._repr_markdown_()

    def __repr__(self) -> str:
        return f"<Flow {self._top_level.get('name') or self._operation.id or self._operation.name}>"

    def __bool__(self) -> NoReturn:
        raise InputError("a Flow has no value until it runs, so `if` cannot test it; use its `branch` method")

    def __iter__(self) -> NoReturn:
        raise InputError("a Flow has no items until it runs, so they cannot be looped over; use its `each` method")


def make_step(user: str, function: Any, inputs: Sequence[Flow[Any]], options: StepOptions) -> Flow[Any]:
    operations = [operation_of(flow, user) for flow in inputs]
    check_function(function, len(operations), user)
    hints = [operation.hint for operation in operations]
    settings = with_functions_checked(settings_of(options, StepOptions), hints, *FUNCTION_SETTINGS["python"])
    settings = {"call": annotated(function, hints), **settings}
    return Flow(Operation("step", step_name(function), operations, settings, id=options.get("id")))


def operation_of(flow: object, user: str) -> Operation:
    if not isinstance(flow, Flow):
        raise InputError(f"{user} takes flows, but got a {type(flow).__name__}; make a fixed value one with Flow.of")
    return flow._operation


def _path(given: object, user: str) -> str | Operation:
    if isinstance(given, Flow):
        return given._operation
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{user} takes a path, or a Flow that gives one, not a {type(given).__name__}")
    return str(os.fspath(given))


def _fixed(value: object, name: str) -> Any:
    """Copy it now, as the caller may go on to change it."""
    try:
        return carry(value, Pickler(Path.cwd()))
    except CannotCarry as error:
        raise InputError(error.describe(name)) from None


def _hint_of_any(operations: Sequence[Operation]) -> Any:
    """A value that is a row or else a step's result can be converted only if the two can be told apart."""
    if all(operation.hint is Any for operation in operations):
        return Any
    return either([left_as_returned(one.settings["call"]) if one.kind == "step" else one.hint for one in operations])


def _share_limits(body: Body, limits: dict[str, Any]) -> None:
    """Give pools and costs to the steps of a body that have no pool of their own."""
    for operation in body.operations:
        if operation.kind == "step" and not {"pool", "pools"} & operation.settings.keys():
            hints = [each.hint for each in operation.inputs]
            operation.settings = with_functions_checked(limits, hints, "cost", "pool_key") | operation.settings
        for inner in operation.bodies:
            _share_limits(inner, limits)


def _applied(body: Any, flow: Flow[Any], user: str) -> Flow[Any]:
    if isinstance(body, Flow):
        raise InputError(f"{user} takes a body, which is a function such as `lambda value: value.then(f)`, not a Flow")
    check_function(body, 1, user)
    advice = (
        f"{user} takes a body, which gets a Flow and returns one, such as `lambda value: value.then({step_name(body)})`"
    )
    if inspect.iscoroutinefunction(body):
        raise InputError(f"{step_name(body)} is async; {advice}")
    try:
        result = body(flow)
    except (TypeError, AttributeError) as error:
        if isinstance(error, InputError) or "'Flow'" not in str(error):
            raise
        raise InputError(f"{step_name(body)} uses its Flow as if it were the value ({error}); {advice}") from error
    if not isinstance(result, Flow):
        raise InputError(f"{step_name(body)} returned a {type(result).__name__}; {advice}")
    return result


def _body(body: Any, hint: Any, user: str) -> Body:
    declared = parameter_hint(body)
    if hint is Any and get_origin(declared) is Flow:
        (hint,) = get_args(declared)
    return Body(lambda parameter: _applied(body, Flow(parameter), user)._operation, hint)


def _type_names(kind: type[BaseException] | str) -> list[str]:
    """A failure records only its class's name, so list the names of the class and of every subclass defined so far."""
    if isinstance(kind, str):
        return [kind]
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        raise InputError(f"{kind!r} is not an exception class or the name of one")
    if kind in (Exception, BaseException):
        return ["*"]
    kinds = [kind]
    for each in kinds:
        kinds += each.__subclasses__()
    return [each.__name__ for each in kinds] + (["Timeout"] if issubclass(TimeoutError, kind) else [])
