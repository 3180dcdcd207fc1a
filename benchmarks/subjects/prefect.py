"""Prefect with its own temporary server on loopback, `task.map` on a thread pool, and results persisted."""

from collections.abc import Callable
from functools import partial

from prefect import flow, task
from prefect.task_runners import ThreadPoolTaskRunner

from benchmarks.subjects import harness, steps

_MAP_THREADS = 4
_REST_SECONDS = 1.5
"""Between runs. Back to back, the temporary server often answers 503, and the client's wait would be timed."""

durable_task = task(persist_result=True)
add = durable_task(steps.add)


@durable_task
def total(parts: list[int]) -> int:
    return sum(parts)


def map_(step: Callable[[int], int], threads: int, size: int) -> harness.Work:
    mapped = durable_task(step)

    @flow(task_runner=ThreadPoolTaskRunner(max_workers=threads))
    def run() -> list[int]:
        return mapped.map(range(size)).result()

    return run


@flow
def chain(size: int) -> int:
    x = 0
    for _ in range(size):
        x = add(x)
    return x


@flow
def fork_join() -> int:
    x = add(0)
    return total([add.submit(x, amount) for amount in (1, 2, 3)])


if __name__ == "__main__":
    builders: harness.Builders = {
        "map": partial(map_, steps.double, _MAP_THREADS),
        "waits": partial(map_, steps.wait_and_double, harness.AT_ONCE),
        "chain": lambda size: partial(chain, size),
        "fork_join": lambda _: fork_join,
    }
    harness.report(harness.measure(builders, _REST_SECONDS))
