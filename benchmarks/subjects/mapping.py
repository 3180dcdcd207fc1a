"""`fanfold.map` as a script would call it, so opening the store and starting any workers are timed."""

from functools import partial

from benchmarks.subjects import harness, steps
from fanfold import map as durable_map

if __name__ == "__main__":
    work, size = harness.asked()
    if work == "short_calls":
        harness.keep_to_two_cores()
        harness.report(harness.measure_cold(partial(durable_map, steps.double_slowly, range(size), run_in="process")))
    options = {"repeat": {"run_id": "numbers"}, "cached": {"cache": "1d"}}[work]
    harness.report(harness.measure_again(partial(durable_map, steps.double_once, range(size), **options)))
