"""The `python` step type: its settings, and where its function is called."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.base.quantities import count_cpus, parse_size
from fanfold.base.values import Json
from fanfold.document import kinds
from fanfold.document.callables import call_name, fixed_arguments
from fanfold.document.model import PoolLimits
from fanfold.document.node_types import StepSettings
from fanfold.document.settings import optional, required
from fanfold.errors import InputError
from fanfold.plan.model import Plan, PlanNode
from fanfold.steps.python.function import PythonFunction
from fanfold.steps.types import BoundStep, StepType, Surroundings

if TYPE_CHECKING:  # Most runs need neither, and importing them takes time.
    from fanfold.steps.processes.workers import Processes
    from fanfold.steps.ray.clusters import Clusters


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
        folder, by_keyword = run.workflow.folders[plan], "args" in node.settings
        if run_in == "ray":  # The function is not imported here, since only the cluster may have what it needs.
            return self._on_ray(node, folder, run)
        functions, key = run.workflow.functions, (plan, call if isinstance(call, str) else id(call))
        if key not in functions:
            functions[key] = PythonFunction(call, folder)
        if run_in == "process":
            return self._in_process(call, folder, by_keyword)
        invoke, is_async = functions[key].caller(by_keyword), functions[key].is_async
        if is_async and "run_in" in node.settings:
            return BoundStep(lambda argument: asyncio.run(invoke(argument)), needs_thread=True)
        return BoundStep(invoke, needs_thread=not is_async)

    def _in_process(self, call: Any, folder: Path, by_keyword: bool) -> BoundStep:
        from fanfold.steps.processes.workers import Processes, ProcessFunction

        self._processes = self._processes or Processes()
        invoke = _given_by_keyword(partial(self._processes.run, ProcessFunction(call, folder)), by_keyword)
        # Steps that wait for a worker should not hold slots, but for one in line behind each worker.
        return BoundStep(invoke, announces_start=True, limits=PoolLimits(concurrency=2 * count_cpus()))

    def _on_ray(self, node: PlanNode, folder: Path, run: Surroundings) -> BoundStep:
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
        call = ProcessFunction(settings["call"], folder).call
        function = Function(call, settings.get("cpus"), settings.get("gpus"), memory)
        start_matters = "timeout" in settings or "pool" in settings
        invoke = _given_by_keyword(partial(self._clusters.run, target, function, start_matters), "args" in settings)
        return BoundStep(invoke, announces_start=True, prepare=partial(self._clusters.join, target))

    async def close(self) -> None:
        if self._processes is not None:
            await self._processes.close()
        if self._clusters is not None:
            await self._clusters.close()


def _given_by_keyword(run: Callable[..., Any], by_keyword: bool) -> Callable[[Json, Callable[[], None]], Any]:
    return lambda argument, on_start: run(argument, by_keyword, on_start)
