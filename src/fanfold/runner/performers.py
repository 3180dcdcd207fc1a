"""Binds each step node to the code that performs it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fanfold.base.quantities import parse_size
from fanfold.base.values import Json
from fanfold.errors import InputError, StepError, WorkflowError
from fanfold.expr import ExpressionError
from fanfold.files.writer import Writer
from fanfold.machine.frame import View
from fanfold.machine.requests import Request
from fanfold.plan.addresses import RECORDED_TYPES, node_at_path
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.workflow import Workflow
from fanfold.runner.pools import Pool
from fanfold.runner.services import Services
from fanfold.steps.current import StepInfo
from fanfold.steps.python.function import PythonFunction, rebuilder_at
from fanfold.steps.secrets import Secrets
from fanfold.store.records import Setup

if TYPE_CHECKING:
    from fanfold.steps.ray.clusters import Target

T = TypeVar("T")


@dataclass(slots=True)
class Performer:
    invoke: Callable[..., Any]
    """Takes a request's argument, and whether that holds keywords. Returns the output, or an awaitable of it."""
    needs_thread: bool = False
    by_keyword: bool = False
    announces_start: bool = False
    """It may have to wait for a worker, so `invoke` also takes a function to call when the step really starts."""
    target: Target | None = None
    """The cluster that it runs on, and the folder that it needs there."""
    pool: Pool | None = None
    secrets: Secrets | None = None
    """Set if the node's settings read `$secret` or `$step`, and so are worked out for each attempt."""


class AttemptView(View):
    """What a step's settings see while an attempt starts."""

    __slots__ = ("_info", "_secrets")

    def __init__(self, view: View, info: StepInfo, secrets: Secrets | None) -> None:
        super().__init__(view.node, view.frame, view.input)
        self.variables = view.variables
        self._info = info
        self._secrets = secrets

    def secret(self, name: str) -> str:
        assert self._secrets is not None
        try:
            return self._secrets.read(name)
        except LookupError as error:
            raise ExpressionError(error.args[0]) from None

    def step(self) -> Json:
        return {name: getattr(self._info, name) for name in ("run_id", "address", "attempt", "idempotency_key")}


def late_argument(request: Request, view: AttemptView) -> Json:
    settings = {name: template.evaluate(view) for name, template in request.node.templates.items()}
    return settings["args"] if request.node.type == "python" else settings


def make_performers(
    workflow: Workflow, services: Services, setup: Setup, fakes: Mapping[str, Any], writer: Writer
) -> dict[PlanNode, Performer]:
    """Raises `WorkflowError` if a function cannot be imported: better now than halfway through a run."""
    faked, data_folder = _faked_nodes(workflow.plan, fakes), Path(setup.folder)
    performers = {}
    problems = []
    for plan in workflow.plan.with_subplans():
        for node in plan.order:
            if node in faked:
                performers[node] = _fake(node, faked[node], data_folder)
            elif node.type == "python":
                try:
                    performers[node] = _python(workflow, plan, node, services, setup)
                except StepError as error:
                    message = "\n".join(filter(None, [error.message, error.traceback]))
                    problems.append(plan.document.problem((*node.location, "call"), message))
            elif node.type == "http":
                performers[node] = Performer(_given(services.http.request, writer))
            elif node.type == "command":
                performers[node] = Performer(_given(services.commands.run, data_folder))
            if node in performers and "pool" in node.settings:
                performers[node].pool = services.pools[node.settings["pool"]]
            if node in performers and node.reads and any(read.is_late for _, read in node.reads):
                performers[node].secrets = Secrets()
    if problems:
        raise WorkflowError(problems)
    return performers


def _given(perform: Callable[[Json, T], Any], surroundings: T) -> Callable[[Json, bool], Any]:
    return lambda settings, by_keyword: perform(settings, surroundings)


def _python(workflow: Workflow, plan: Plan, node: PlanNode, services: Services, setup: Setup) -> Performer:
    call, run_in = node.settings["call"], setup.run_in or node.settings.get("run_in")
    if run_in == "ray":
        return _on_ray(node, workflow, workflow.folders[plan], services, setup.ray)
    key = plan, call if isinstance(call, str) else id(call)
    if key not in workflow.functions:
        workflow.functions[key] = PythonFunction(call, workflow.folders[plan])
    function, by_keyword = workflow.functions[key], "args" in node.settings
    if run_in == "process":
        from fanfold.steps.processes.workers import ProcessFunction

        invoke = partial(services.processes.run, ProcessFunction(call, workflow.folders[plan]))
        return Performer(invoke, by_keyword=by_keyword, announces_start=True, pool=services.cores)
    if "run_in" in node.settings and function.is_async:
        return Performer(partial(_on_a_loop_of_its_own, function), True, by_keyword)
    return Performer(function.invoke, not function.is_async, by_keyword)


def _on_ray(node: PlanNode, workflow: Workflow, folder: Path, services: Services, address: str | None) -> Performer:
    """The function is not imported here, as only the cluster may have what it needs."""
    from fanfold.steps.processes.workers import ProcessFunction
    from fanfold.steps.ray.clusters import Target
    from fanfold.steps.ray.wire import Function

    if not address:
        raise InputError(
            f"'{node.id}' runs on Ray, and no cluster is named; give --ray ADDRESS or set FANFOLD_RAY, "
            "or run it here with --run-in process"
        )
    ship = {pattern for plan, its in workflow.folders.items() if its == folder for pattern in plan.document.ship}
    settings, target = node.settings, Target(address, folder, tuple(sorted(ship)))
    memory = parse_size(settings["memory"]) if "memory" in settings else None
    function = Function(
        ProcessFunction(settings["call"], folder).call, settings.get("cpus"), settings.get("gpus"), memory
    )
    invoke = partial(services.clusters.run, target, function, "timeout" in settings or "pool" in settings)
    return Performer(invoke, by_keyword="args" in settings, announces_start=True, target=target)


def _on_a_loop_of_its_own(function: PythonFunction, argument: Json, by_keyword: bool) -> Any:
    return asyncio.run(function.invoke(argument, by_keyword))


def _fake(node: PlanNode, fake: Any, folder: Path) -> Performer:
    if isinstance(fake, BaseException):
        return Performer(lambda argument, by_keyword: _raise(fake))
    if not callable(fake):
        return Performer(lambda argument, by_keyword: fake)
    function, real = PythonFunction(fake, folder), node.settings.get("call")
    names = node.settings.get("args", ())
    if not callable(real) or not isinstance(names, dict | tuple) or _is_annotated(fake):
        return Performer(function.invoke, not function.is_async, "args" in node.settings)
    # A bare fake of a Flow's step is given what the real function would be, in the same order.
    rebuilds = [rebuilder_at(real, position) for position in range(len(names) or 1)]

    def invoke(argument: Json, by_keyword: bool) -> Any:
        if not by_keyword:
            return function.invoke(rebuilds[0](argument), False)
        values = {name: rebuild(argument[name]) for name, rebuild in zip(names, rebuilds, strict=True)}
        parameters = inspect.signature(fake).parameters
        takes_names = values.keys() <= parameters.keys() or any(
            each.kind is each.VAR_KEYWORD for each in parameters.values()
        )
        return fake(**values) if takes_names else fake(*values.values())

    return Performer(invoke, not function.is_async, bool(names))


def _is_annotated(function: Any) -> bool:
    return not inspect.isfunction(function) or bool(function.__annotations__.keys() - {"return"})


def _raise(error: BaseException) -> None:
    raise error


def _faked_nodes(plan: Plan, fakes: Mapping[str, Any]) -> dict[PlanNode, Any]:
    faked = {node_at_path(plan, path, "fakes"): fake for path, fake in fakes.items()}
    for node in faked:
        if node.type not in RECORDED_TYPES:
            raise InputError(f"fakes: '{node.id}' is a {node.type}, and only steps, waits and delays can be faked")
    return faked
