"""Times one piece of work and checks its result, alike for every subject. It needs only the standard library.

A subject maps the name of each work to a builder, which takes a size and returns the function to time.
"""

import contextlib
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.subjects import steps

Work = Callable[[], Any]
Builders = Mapping[str, Callable[[int], Work]]
Figures = dict[str, float]

AT_ONCE = 500
"""How many waits or requests may be in flight."""
INNER_ITEMS = 100
"""The length of each inner list of a nested map."""

_WARM_UP_SIZE = 8
_REPEATED = ("fork_join", "start_up")
"""These are too short to time once. Their size is the most runs to take the median of."""
_FEWEST_RUNS = 3
_ENOUGH_SECONDS = 1.5
_FIRST_PASS = "first"


def asked() -> tuple[str, int]:
    return sys.argv[1], int(sys.argv[2])


def check(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def expected(work: str, size: int) -> Any:
    match work:
        case "chain":
            return size
        case "fork_join":
            return 9  # The first step gives 1, the branches add 1, 2 and 3, and the last step sums them.
        case "start_up":
            return "ready"
        case "nested":
            return [[x * 2 for x in range(INNER_ITEMS)]] * (size // INNER_ITEMS)
        case "large_results":
            return [steps.kilobyte(x) for x in range(size)]
        case "cpu":
            return [steps.sum_of_squares(x + steps.SQUARES) - steps.sum_of_squares(x) for x in range(size)]
    return [x * 2 for x in range(size)]


class Stopwatch:
    """Hands out the warm-up and then each timed run, and takes their results. Sync and async subjects share it."""

    def __init__(self, builders: Builders, rest_seconds: float = 0) -> None:
        self._work, self._size = asked()
        self._build = builders[self._work]
        self._rest_seconds = rest_seconds
        self._times: list[float] = []

    def runs(self) -> Iterator[Work]:
        yield from self._start(self._build(_WARM_UP_SIZE), _WARM_UP_SIZE)
        self._times.clear()
        run, is_repeated = self._build(self._size), self._work in _REPEATED
        signal.alarm(int(sys.argv[3]))  # Unhandled, it ends the process, which is how the cap is reported.
        enough_at = time.perf_counter() + _ENOUGH_SECONDS
        for number in range(self._size if is_repeated else 1):
            if number >= _FEWEST_RUNS and time.perf_counter() > enough_at:
                break
            if is_repeated and self._rest_seconds:
                time.sleep(self._rest_seconds)
            yield from self._start(run, self._size)
        signal.alarm(0)

    def _start(self, run: Work, size: int) -> Iterator[Work]:
        self._started = time.perf_counter()
        yield run
        check(self._result == expected(self._work, size), f"wrong result: {str(self._result)[:200]}")

    def stop(self, result: Any) -> None:
        self._times.append(time.perf_counter() - self._started)
        self._result, self._peak = result, peak_bytes()  # Before the check, which builds a second result.

    def figures(self) -> Figures:
        return {"seconds": statistics.median(self._times), "peak": self._peak}


def measure(builders: Builders, rest_seconds: float = 0) -> Figures:
    watch = Stopwatch(builders, rest_seconds)
    for run in watch.runs():
        watch.stop(run())
    return watch.figures()


async def measure_async(builders: Builders) -> Figures:
    watch = Stopwatch(builders)
    for run in watch.runs():
        watch.stop(await run())
    return watch.figures()


def measure_cold(run: Work) -> Figures:
    """Time one run with no warm-up, so that whatever it opens or starts is counted."""
    signal.alarm(int(sys.argv[3]))
    started = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - started
    signal.alarm(0)
    check(result == expected(*asked()), f"wrong result: {str(result)[:200]}")
    return {"seconds": seconds}


def measure_again(run: Work) -> Figures:
    """Have another process do the work first, and then time it in this one, where `steps.double_once` refuses calls."""
    if sys.argv[-1] != _FIRST_PASS:
        first_pass = [*sys.orig_argv[:-1], "0", _FIRST_PASS]  # It is not timed, so it has no cap.
        subprocess.run(first_pass, stdout=subprocess.DEVNULL, check=True)
        steps.no_calls.set()
    return measure_cold(run)


def keep_to_two_cores() -> None:
    """Only Linux can. The processes that this one starts are held to the same two."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def peak_bytes() -> int:
    return in_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) + helpers_peak_bytes(os.getpid())


def in_bytes(maxrss: int) -> int:
    return maxrss * (1 if sys.platform == "darwin" else 1024)


def helpers_peak_bytes(engine: int) -> int:
    """The peaks of the processes that hold a fanfold engine's store and watch over it. Only Linux tells."""
    total = 0
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{engine}/task").glob("*/children"):
            for child in map(Path("/proc").joinpath, listing.read_text().split()):
                if b"from fanfold." in (child / "cmdline").read_bytes():
                    total += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", (child / "status").read_text()))) * 1024
    return total


def report(figures: Figures) -> NoReturn:
    print(json.dumps(figures), flush=True)
    os._exit(0)  # Some peers take longer to shut down than to do the work.
