"""What fanfold is held to. Each target is one figure, or the ratio of two from the same run of the benchmarks."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.cases import (
    BARE,
    CACHED,
    CHAIN,
    COCOINDEX,
    COMMAND_LINE,
    DASK,
    FANFOLD,
    FANFOLD_MAP,
    FILE_TO_FILE,
    FLOOR,
    FORK_JOIN,
    JOBLIB,
    LANGGRAPH,
    MAP,
    MILLION_ROWS,
    PARKED,
    POSTGRES,
    RAY,
    REPEAT,
    SERVER,
    SHORT_CALLS,
    SLOW_FANFOLD,
    SLOW_FLOOR,
    WAITS,
    Case,
    Subject,
)


@dataclass(frozen=True)
class Target:
    row: str
    """The name that selects it on the command line."""
    title: str
    cases: tuple[Case, ...]
    """One, or a numerator and a denominator."""
    must: float | None
    aim: float | None = None
    figure: str = "seconds"
    is_speed_up: bool = False
    """More is better."""
    divisor: str | None = None
    """The denominator's figure, where that is not the same as the numerator's."""

    def sources(self) -> list[tuple[Case, str]]:
        return list(zip(self.cases, (self.figure, self.divisor or self.figure), strict=False))

    def reaches(self, value: float, bound: float) -> bool:
        return value >= bound if self.is_speed_up else value <= bound


def _against(other: Subject, work: str, size: int) -> tuple[Case, Case]:
    return Case(FANFOLD, work, size), Case(other, work, size)


def _on_postgres(work: str, size: int) -> tuple[Case, Case]:
    return Case(POSTGRES, work, size), Case(FANFOLD, work, size)


def _on_ray(work: str, size: int) -> tuple[Case, Case]:
    return Case(RAY, work, size), Case(RAY, f"bare_{work}", size)


def _map_against(other: Subject, work: str, size: int) -> tuple[Case, Case]:
    return Case(FANFOLD_MAP, work, size), Case(other, work, size)


def _file_to_file(title: str, figure: str, divisor: str, must: float | None, aim: float | None) -> Target:
    return Target("file-to-file", title, (FILE_TO_FILE, FILE_TO_FILE), must, aim, figure, divisor=divisor)


def _on_slow_disk(title: str, work: str, size: int) -> Target:
    cases = Case(SLOW_FANFOLD, work, size), Case(SLOW_FLOOR, work, size)
    return Target("slow-disk", f"{title}, with 5 ms added to every sync: time ÷ the floor's", cases, None)


def _speed_up(row: str, title: str, cases: tuple[Case, Case], must: float, aim: float | None = None) -> Target:
    return Target(row, title, cases[::-1], must, aim, is_speed_up=True)


def _tenfold(work: str) -> tuple[Case, Case]:
    return Case(FANFOLD, work, 100_000), Case(FANFOLD, work, 10_000)


def _pooled(work: str) -> tuple[Case, Case]:
    return Case(FANFOLD, work, 100_000), Case(FANFOLD, "map", 100_000)


def _scaling(row: str, title: str, work: str) -> Iterator[Target]:
    for figure, name in (("seconds", "time"), ("stored", "bytes stored")):
        yield Target(f"scale-{row}", f"100,000 items ÷ 10,000, {title}: {name}", _tenfold(work), 12, 10, figure)


_TENTH = Case(COMMAND_LINE, "rows", 100_000)
_RESUME = Case(COMMAND_LINE, "resume", 1_000_000)
_MEGABYTES = (Case(COMMAND_LINE, "megabytes", 2_000),)
_PARQUET = Case(COMMAND_LINE, "parquet", 1_000_000), Case(COMMAND_LINE, "parquet", 100_000)
_SHEET = (Case(COMMAND_LINE, "sheet", 100_000),)
_PAGES = Case(FANFOLD, "pages", 2_000), Case(FANFOLD, "pages_apart", 2_000)
_START_UP = Case(COMMAND_LINE, "start_up", 5), Case(LANGGRAPH, "start_up", 5)
_HUGE = (Case(FANFOLD, "beside_huge", 100_000_000),)
_SPREAD, _BURST = (Case(PARKED, "spread", 10_000),), (Case(PARKED, "burst", 10_000),)
_SERVED = {
    "report": "API on that run: its report, its graph, the list of runs",
    "lists": "API: a page of its items, steps or failures",
    "timeline": "API: its timeline",
    "item": "API: inside its first, middle or last item",
    "click": "Page: from a click on that run to its counts",
    "load": "Page: from loading that run's URL to its counts",
}

TARGETS = (
    Target("map-100k", "Map of 100,000: time ÷ the floor's", _against(FLOOR, "map", 100_000), 3, 2),
    _speed_up("map-100k", "Map of 100,000: speed-up over Dask", _against(DASK, "map", 100_000), 2),
    Target(
        "map-awaiting",
        "The same map with a step that awaits once: time ÷ the floor's",
        _against(FLOOR, "awaiting", 100_000),
        None,
    ),
    _speed_up("map-10k", "Map of 10,000: speed-up over LangGraph", _against(LANGGRAPH, *MAP), 55, 100),
    *_scaling("flat", "flat", "map"),
    *_scaling("nested", "nested", "nested"),
    *_scaling("results", "1 KB results", "large_results"),
    *_scaling("variable", "10 MB variable", "large_variable"),
    Target("pool", "Map of 100,000 in a pool with a rate ÷ in none", _pooled("pool_rate"), 1.1),
    Target("pool", "The same with a concurrency", _pooled("pool_places"), 1.1),
    Target("waits", "10,000 waits of 50 ms: time ÷ the floor's", _against(FLOOR, *WAITS), 1.15, 1.05),
    Target("fork-join", "Fork and join of three: time ÷ the floor's", _against(FLOOR, *FORK_JOIN), 2.5, 2),
    Target("chain", "Chain of 1,000: time ÷ the floor's", _against(FLOOR, *CHAIN), 1.6, 1.3),
    _on_slow_disk("Map of 10,000", *MAP),
    _on_slow_disk("Chain of 100", "chain", 100),
    _on_slow_disk("Fork and join of three", "fork_join", 15),
    _speed_up("repeat", "A repeated `map` of 10,000: speed-up over CocoIndex", _map_against(COCOINDEX, *REPEAT), 4, 8),
    _speed_up("cached", "A fully cached `map` of 10,000: speed-up over joblib", _map_against(JOBLIB, *CACHED), 12, 25),
    Target("threads", "50,000 `def` steps: time ÷ `ThreadPoolExecutor.map`'s", _against(BARE, "threads", 50_000), 2, 1),
    Target("http", "10,000 `http` steps: time ÷ bare aiohttp's", _against(BARE, "http", 10_000), 1.5, 1.15),
    Target("pages", "200 slow pages: time ÷ the longer of fetching alone and processing alone", _PAGES, 1.15),
    _speed_up("process", "`run_in: process` on two cores: speed-up over one", _against(BARE, "cpu", 80), 1.7, 1.9),
    Target(
        "short-calls",
        "10,000 calls of 0.45 ms in processes, with no `batch`: time ÷ joblib's",
        _map_against(JOBLIB, *SHORT_CALLS),
        1.1,
        1,
    ),
    _file_to_file("300,000 CSV rows, file to file: time ÷ a plain `csv` loop's", "seconds", "loop_seconds", 7, 4),
    _file_to_file("Its retry with nothing to do ÷ that loop", "retry_seconds", "loop_seconds", 4, 2.5),
    _file_to_file("Its retry once the first row is deleted ÷ that loop", "shifted_seconds", "loop_seconds", None, None),
    _file_to_file("Its resume at 99.5% ÷ that loop", "resume_seconds", "loop_seconds", 2, 1.4),
    _file_to_file("Its store ÷ the input and output files", "stored", "files_stored", 1.5, 1),
    _file_to_file("The store after that retry ÷ before", "retry_stored", "stored", 1.1, 1.01),
    Target("rows", "1,000,000 rows, file to file: peak memory", (MILLION_ROWS,), 150e6, 100e6, "peak"),
    Target("rows", "1,000,000 rows ÷ 100,000: peak memory", (MILLION_ROWS, _TENTH), 1.3, figure="peak"),
    *(
        Target(
            "megabytes", f"2,000 results of 1 MB, file to file: peak memory {when}", _MEGABYTES, 500e6, figure=figure
        )
        for when, figure in (("in a run", "peak"), ("in a retry", "retry_peak"), ("behind a stall", "stalled_peak"))
    ),
    Target("parquet", "1,000,000 Parquet rows, file to file: peak memory", _PARQUET[:1], None, figure="peak"),
    Target("parquet", "1,000,000 Parquet rows ÷ 100,000: peak memory", _PARQUET, 1.3, figure="peak"),
    Target("sheet", "A sheet of 100,000 rows, file to file: time", _SHEET, None),
    Target("sheet", "A sheet of 100,000 rows, file to file: peak memory", _SHEET, None, figure="peak"),
    Target(
        "resume",
        "Resume of the 1,000,000 CSV rows when nearly done: time ÷ a whole pass",
        (_RESUME, MILLION_ROWS),
        0.5,
        0.1,
    ),
    Target("show", "`fanfold show` of that run, whole process", (MILLION_ROWS,), 1, figure="show_seconds"),
    *(Target("serve", title, (MILLION_ROWS,), 0.2, figure=f"{name}_seconds") for name, title in _SERVED.items()),
    Target("serve", "200 runs at once over HTTP, until all have finished", (Case(SERVER, "many_runs", 200),), None),
    Target("parked", "A server with 10,000 parked runs: memory", _SPREAD, 150e6, figure="idle_peak"),
    Target("parked", "The same, waking 100 a second: peak memory", _SPREAD, 150e6, figure="peak"),
    Target("parked", "The latest of them, before a restart", _SPREAD, 1, figure="late_seconds"),
    Target("parked", "The latest of them, after a kill and a restart", _SPREAD, 1, figure="restarted_seconds"),
    Target("parked", "10,000 parked runs due at one instant: peak memory", _BURST, 150e6, figure="peak"),
    Target("parked", "The latest of those", _BURST, 1, figure="late_seconds"),
    Target("start-up", "`fanfold run` of one node: time ÷ `import langgraph.graph`", _START_UP, 1, 0.5),
    Target("stalled", "100,000 items ÷ 10,000, awaiting a retry: peak memory", _tenfold("retrying"), 1.3, None, "peak"),
    Target("stalled", "The same, awaiting a rate limit", _tenfold("rate_limited"), 1.3, figure="peak"),
    Target("huge", "Fork and join beside a huge run: median", _HUGE, 0.05),
    Target("huge", "Fork and join beside a huge run: slowest of 30", _HUGE, 0.25, figure="slowest_seconds"),
    Target("huge", "Cancelling the huge run", _HUGE, 1, figure="cancel_seconds"),
    Target("postgres", "Map of 100,000: time on PostgreSQL ÷ on SQLite", _on_postgres("map", 100_000), None, 3),
    Target("postgres", "Chain of 1,000: time on PostgreSQL ÷ on SQLite", _on_postgres(*CHAIN), None),
    Target("ray", "5,000 steps on Ray: time ÷ bare Ray tasks'", _on_ray("tasks", 5_000), None, 1.5),
    Target("ray", "The same for 300,000 items with `batch: 100`", _on_ray("batches", 300_000), None, 1.5),
)
