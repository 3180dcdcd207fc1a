"""The `python` step type: its settings, and where its function is called."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.base.digests import digest_of
from fanfold.base.function_fingerprints import fingerprints_of
from fanfold.base.quantities import parse_size
from fanfold.document import kinds
from fanfold.document.callables import call_name, fixed_arguments
from fanfold.document.node_types import StepSettings
from fanfold.document.settings import optional, required
from fanfold.errors import InputError
from fanfold.machine.other_files import has_computed_format
from fanfold.plan.model import Plan, PlanNode
from fanfold.steps.current import current_step
from fanfold.steps.log_records import current_levels
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction, find_function, returned_hint
from fanfold.steps.python.outputs import encode_output
from fanfold.steps.python.results import OldResults
from fanfold.steps.python.tables import passing_to
from fanfold.steps.types import BoundStep, StepType, Surroundings

if TYPE_CHECKING:  # Most runs need neither, and importing them takes time.
    from fanfold.steps.processes.workers import Processes
    from fanfold.steps.ray.clusters import Clusters

_SHORT_SECONDS = 0.1
"""A timeout below this could run out between a call's end and the engine's next look at its worker."""

_Remote = Callable[[Passing, Any, Callable[[], None]], Awaitable[Any]]
"""Makes an attempt in another process, and calls its last argument when that really starts."""


class PythonStep(StepType):
    class Settings(StepSettings):
        """Calls a Python function."""

        argument = "args"

        call: kinds.Call = required("The function, as module:function.")
        args: kinds.Members = optional("Keyword arguments to pass instead of $input.")
        run_in: kinds.RunIn = optional("Where the function runs.", "thread")
        cpus: kinds.LiteralAmount = optional("On Ray, the cores that one call needs.", 1)
        gpus: kinds.LiteralAmount = optional("On Ray, the GPUs that one call needs.", 0)
        memory: kinds.Size = optional("On Ray, the memory that one call needs: bytes, or text such as 2GB.")

        @classmethod
        def identity(cls, settings: dict[str, Any]) -> str:
            call = settings.get("call", "")
            return f"{call_name(call)}{fixed_arguments(call)} {'args' in settings}"

    _processes: Processes | None = None
    _clusters: Clusters | None = None

    def bind(self, node: PlanNode, plan: Plan, run: Surroundings) -> BoundStep:
        call, run_in = node.settings["call"], run.run_in or node.settings.get("run_in")
        folder, bound = run.workflow.folders[plan], partial(bound_function, node, plan, run)
        if run_in == "ray":  # The function is not imported here, since only the cluster may have what it needs.
            on_ray, prepare = self._on_ray(node, folder, run)
            return bound(
                lambda passing: partial(on_ray, passing),
                announces_start=True,
                prepare=prepare,
                describe_code=partial(_describe_code, call, folder),
            )
        functions, key = run.workflow.functions, (plan, call if isinstance(call, str) else id(call))
        if key not in functions:
            functions[key] = PythonFunction(call, folder)
        function = functions[key]
        if run_in == "process":
            in_process, recall = self._in_process(node, folder)
            return bound(
                lambda passing: partial(in_process, passing),
                announces_start=True,
                limits=self._processes,  # Steps that would only wait for a worker should not hold slots.
                recall=recall,
                function=function.function,
            )
        if function.is_async and "run_in" in node.settings:
            return bound(
                lambda passing: lambda value: asyncio.run(function.invoke(value, passing)),
                needs_thread=True,
                function=function.function,
            )
        return bound(
            function.caller,
            needs_thread=not function.is_async,
            never_waits=function.never_waits,
            function=function.function,
        )

    def _in_process(self, node: PlanNode, folder: Path) -> tuple[_Remote, Callable[[], None]]:
        """Return what makes an attempt, and what recalls those that have not begun."""
        from fanfold.steps.processes.workers import Processes, ProcessFunction

        self._processes = self._processes or Processes()
        timeout = 0 if "timeout" in node.tuning.computed else node.tuning.fixed.get("timeout")
        function = ProcessFunction(node.settings["call"], folder, timeout is not None and timeout < _SHORT_SECONDS)
        return partial(self._processes.run, function), partial(self._processes.recall, function)

    def _on_ray(self, node: PlanNode, folder: Path, run: Surroundings) -> tuple[_Remote, Callable[[], Any]]:
        """Return what makes an attempt, and what reaches the cluster."""
        from fanfold.steps.processes.workers import ProcessFunction
        from fanfold.steps.ray.clusters import Clusters, Target
        from fanfold.steps.ray.wire import Function

        if not run.ray:
            raise InputError(
                f"'{node.id}' runs on Ray, and no cluster is named; give --ray ADDRESS or set FANFOLD_RAY, "
                "or run it here with --run-in process"
            )
        self._clusters = self._clusters or Clusters(run.store_file, run.in_thread)
        plans = [plan for plan, its_folder in run.workflow.folders.items() if its_folder == folder]
        target = Target(run.ray, folder, tuple(sorted({pattern for plan in plans for pattern in plan.document.ship})))
        settings = node.settings
        memory = parse_size(settings["memory"]) if "memory" in settings else None
        sent = ProcessFunction(settings["call"], folder)
        function = Function(sent.call, settings.get("cpus"), settings.get("gpus"), memory, current_levels())
        start_matters = "timeout" in settings or bool(node.pools)
        attempt = partial(self._clusters.run, target, function, sent.pickler, start_matters)
        return attempt, partial(self._clusters.join, target)

    async def close(self) -> None:
        if self._processes is not None:
            await self._processes.close()
        if self._clusters is not None:
            await self._clusters.close()


def bound_function(
    node: PlanNode, plan: Plan, run: Surroundings, caller: Callable[[Passing], Callable[..., Any]], **rest: Any
) -> BoundStep:
    """Bind a step that takes and gives exact values. `caller` gives its `invoke` for one way of passing them."""
    pickler, is_in_file = run.workflow.pickler, run.workflow.is_file(plan)
    passing = passing_to(node, plan, is_in_file)

    def invoker(is_json: bool) -> Callable[..., Any]:
        if not (passing.from_tables and any(map(has_computed_format, plan.order))):
            return caller(passing._replace(is_json=is_json))
        given = cache(lambda others: caller(passing_to(node, plan, is_in_file, others)._replace(is_json=is_json)))
        return lambda *arguments: given(run.other_files.readers_for(current_step().address))(*arguments)

    if node.is_step and not is_in_file:
        rest["convert_old_output"] = OldResults(node.id, partial(_result_annotation, node, run.workflow.folders[plan]))
    return BoundStep(
        invoker(is_json=True),
        invoke_exactly=invoker(is_json=False),
        encode_output=lambda output: encode_output(output, pickler, is_in_file),
        pickler=pickler,
        **rest,
    )


def _describe_code(call: Any, folder: Path) -> str:
    """Of a function that is only named, all that can be known is the Python files that go to the cluster with it."""
    from fanfold.steps.ray.shipment import digest_of_code

    return digest_of_code(folder) if isinstance(call, str) else digest_of(repr(fingerprints_of(call)))


def _result_annotation(node: PlanNode, folder: Path) -> Any:
    call = node.settings["call"]
    if call_name(call).endswith(".folding:fold"):  # The result of `Flow.reduce` is that of the function it was given.
        call = call.args[0] if isinstance(call, partial) else node.settings["args"]["function"]
    return returned_hint(find_function(call, folder) if isinstance(call, str) else call)
