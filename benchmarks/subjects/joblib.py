"""joblib's `Parallel`: in processes for the short calls, and else in threads, with `Memory` to keep the results."""

from collections.abc import Callable

from joblib import Memory, Parallel, delayed

from benchmarks.subjects import harness, steps


def mapped(step: Callable[[int], int], size: int, prefer: str) -> harness.Work:
    return lambda: Parallel(n_jobs=2, prefer=prefer)(delayed(step)(x) for x in range(size))


def remembered(size: int) -> harness.Work:
    # A folder for each size keeps the warm-up's results from the timed run.
    return mapped(Memory(f"memory{size}", verbose=0).cache(steps.double_once), size, "threads")


if __name__ == "__main__":
    work, size = harness.asked()
    if work == "short_calls":
        harness.keep_to_two_cores()
        harness.report(harness.measure_cold(mapped(steps.double_slowly, size, "processes")))
    if work == "cached":
        harness.report(harness.measure_again(remembered(size)))
    harness.report(harness.measure({"map": remembered}))
