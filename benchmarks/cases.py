"""Who is measured, on what work, and what they scored."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Subject:
    module: str
    title: str
    package: str | None = None
    """Names its file in requirements/. Without one, it runs in fanfold's environment."""
    durability: str = "no"
    is_peer: bool = False
    works: tuple[str, ...] = ("map", "waits", "fork_join", "chain")
    """Those of the comparisons that it takes part in."""
    is_cut_off: bool = False
    """It would report its use, so it runs only in a network namespace that has nothing but loopback."""
    npm_package: str | None = None
    has_slow_disk: bool = False


FANFOLD = Subject("fanfold", "fanfold", durability="yes: each result is synced before it is used")
FANFOLD_MAP = Subject("mapping", "fanfold.map")
SLOW_FANFOLD = Subject("fanfold", "fanfold on a slow disk", has_slow_disk=True)
COMMAND_LINE = Subject("command_line", "fanfold command")
SERVER = Subject("serve", "fanfold serve")
PARKED = Subject("parked", "fanfold serve with parked runs")
POSTGRES = Subject("postgres", "fanfold on PostgreSQL")
RAY = Subject("on_ray", "Ray")
BARE = Subject("bare", "no engine")
FLOOR = Subject("floor", "floor", "floor", "yes, but it cannot resume")
SLOW_FLOOR = Subject("floor", "floor on a slow disk", "floor", has_slow_disk=True)
LANGGRAPH = Subject("langgraph", "LangGraph", "langgraph", "yes: SQLite checkpoints, written in the background", True)
DBOS = Subject("dbos", "DBOS", "dbos", "yes: SQLite", True)
PREFECT = Subject("prefect", "Prefect", "prefect", "yes: states in SQLite, results in files", True)
RESTATE = Subject(
    "restate",
    "Restate",
    "restate-sdk",
    "yes: a log in its own server",
    is_peer=True,
    works=("map", "fork_join", "chain"),
    is_cut_off=True,
    npm_package="@restatedev/restate-server@1.7.12",
)
COCOINDEX = Subject("cocoindex", "CocoIndex", "cocoindex", "a cache, in LMDB", True, works=("map",), is_cut_off=True)
JOBLIB = Subject("joblib", "joblib", "joblib", "a cache, in files that are not synced", True, works=("map",))
PYDANTIC_GRAPH = Subject("pydantic_graph", "pydantic-graph", "pydantic-graph", is_peer=True)
DASK = Subject("dask", "Dask", "dask", is_peer=True)
COMPARED = (FANFOLD, FLOOR, LANGGRAPH, DBOS, PREFECT, RESTATE, COCOINDEX, JOBLIB, PYDANTIC_GRAPH, DASK)


class Case(NamedTuple):
    subject: Subject
    work: str
    size: int

    def __str__(self) -> str:
        return f"{self.subject.title}, {self.work} of {self.size:,}"


class Result(NamedTuple):
    figures: dict[str, float]
    """Those whose names end in `peak` or `stored` are in bytes, and all others in seconds."""
    is_capped: bool = False
    """It was stopped, so it would have taken longer than `seconds`."""


Results = dict[Case, Result]

MAP, WAITS, FORK_JOIN, CHAIN = ("map", 10_000), ("waits", 10_000), ("fork_join", 300), ("chain", 1_000)
COMPARISONS = {
    "Map of 10,000": MAP,
    "10,000 waits of 50 ms": WAITS,
    "Fork and join of three": FORK_JOIN,
    "Chain of 1,000": CHAIN,
}
REPEAT, CACHED, SHORT_CALLS = ("repeat", 10_000), ("cached", 10_000), ("short_calls", 10_000)
FILE_TO_FILE = Case(COMMAND_LINE, "file_to_file", 300_000)
MILLION_ROWS = Case(COMMAND_LINE, "rows_and_reports", 1_000_000)


def quantity(figure: str, value: float) -> str:
    if figure.endswith(("peak", "stored")):
        number, unit = value / 1e6, "MB"
    else:
        number, unit = (value, "s") if value >= 1 else (value * 1000, "ms")
    return f"{rounded(number)} {unit}"


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
