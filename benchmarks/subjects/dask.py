"""Dask's threaded scheduler on a raw task graph, which spares it the cost of `delayed`. It records nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from dask.task_spec import List, Task, TaskRef
from dask.threaded import get

from benchmarks.subjects import harness, steps
from benchmarks.subjects.harness import Work


def map_(step: Callable[[int], int], size: int, pool: ThreadPoolExecutor | None = None) -> Work:
    graph = {f"item{x}": Task(f"item{x}", step, x) for x in range(size)}
    keys = list(graph)
    return lambda: list(get(graph, keys, pool=pool))


def chain(size: int) -> Work:
    tasks = [Task(f"add{n}", steps.add, TaskRef(f"add{n - 1}") if n else 0) for n in range(size)]
    return partial(get, {task.key: task for task in tasks}, tasks[-1].key)


def fork_join(_: int) -> Work:
    branches = [Task(f"add{amount}", steps.add, TaskRef("first"), amount) for amount in (1, 2, 3)]
    tasks = [Task("first", steps.add, 0), *branches, Task("total", sum, List(*(task.ref() for task in branches)))]
    return partial(get, {task.key: task for task in tasks}, "total")


if __name__ == "__main__":
    builders = {
        "map": partial(map_, steps.double),
        "waits": partial(map_, steps.wait_and_double, pool=ThreadPoolExecutor(harness.AT_ONCE)),
        "chain": chain,
        "fork_join": fork_join,
    }
    harness.report(harness.measure(builders))
