"""CocoIndex with a memoized function, and all items in one component, which is faster than a component for each."""

from functools import partial

import cocoindex

from benchmarks.subjects import harness, steps


@cocoindex.fn(memo=True)
async def double(x: int) -> int:
    return steps.double_once(x)


@cocoindex.fn
async def double_all(size: int) -> list[int]:
    return await cocoindex.map(double, range(size))


def update(size: int) -> list[int]:
    # An app for each size keeps the warm-up's results from the timed run.
    return cocoindex.App(cocoindex.AppConfig(name=f"map{size}"), double_all, size).update_blocking()


if __name__ == "__main__":
    work, size = harness.asked()
    if work == "repeat":
        harness.report(harness.measure_again(partial(update, size)))
    harness.report(harness.measure({"map": lambda size: partial(update, size)}))
