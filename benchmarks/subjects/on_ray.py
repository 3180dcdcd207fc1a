"""A map on a two-node Ray cluster that this starts: through fanfold, or as bare tasks."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable

from benchmarks.subjects import harness, steps
from tests.support.ray_cluster import ADDRESS, RayCluster

_BATCH = 100
_INSIDE = "inside"


async def through_fanfold() -> harness.Figures:
    import fanfold

    def mapped(function: str, **settings: int) -> Callable[[int], harness.Work]:
        nodes = {
            "each": {"type": "for_each", **settings},
            "step": {"type": "python", "call": f"{steps.__name__}:{function}", "run_in": "ray"},
            "all": {"type": "collect"},
        }
        flow = fanfold.load({"nodes": nodes, "edges": ["each -> step -> all"]})

        async def run(size: int) -> list[int]:
            output = (await engine.run(flow, list(range(size)))).output
            return [each for batch in output for each in batch] if settings else output

        return lambda size: lambda: run(size)

    async with fanfold.Engine("runs.db", ray=ADDRESS) as engine:
        builders = {"tasks": mapped("double"), "batches": mapped("double_all", batch=_BATCH)}
        return await harness.measure_async(builders)


def bare() -> harness.Figures:
    import ray

    ray.init(ADDRESS)
    double, double_all = ray.remote(steps.double), ray.remote(steps.double_all)

    def tasks(size: int) -> list[int]:
        return ray.get([double.remote(x) for x in range(size)])

    def batches(size: int) -> list[int]:
        sent = [double_all.remote(list(range(size)[at : at + _BATCH])) for at in range(0, size, _BATCH)]
        return [each for batch in ray.get(sent) for each in batch]

    return harness.measure(
        {"bare_tasks": lambda size: lambda: tasks(size), "bare_batches": lambda size: lambda: batches(size)}
    )


if __name__ == "__main__":
    if sys.argv[-1] == _INSIDE:
        harness.report(bare() if harness.asked()[0].startswith("bare") else asyncio.run(through_fanfold()))
    with contextlib.closing(RayCluster()) as cluster:
        command = [*cluster.enter, sys.executable, "-m", __spec__.name, *sys.argv[1:], _INSIDE]
        status = subprocess.run(command, env=os.environ | cluster.env).returncode
    sys.exit(status)
