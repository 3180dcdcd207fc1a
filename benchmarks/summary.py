"""The few figures that a user would read first, each beside the same work done another way."""

from typing import NamedTuple

from benchmarks.cases import (
    CACHED,
    CHAIN,
    COCOINDEX,
    DASK,
    FANFOLD,
    FANFOLD_MAP,
    FILE_TO_FILE,
    JOBLIB,
    LANGGRAPH,
    MAP,
    MILLION_ROWS,
    REPEAT,
    RESTATE,
    SHORT_CALLS,
    SLOW_FANFOLD,
    WAITS,
    Case,
    Subject,
)


class Figure(NamedTuple):
    case: Case
    name: str = "seconds"


class Line(NamedTuple):
    work: str
    ours: Figure
    others: dict[str, Figure]


def _in_peers(work: tuple[str, int], *peers: Subject) -> dict[str, Figure]:
    return {peer.title: Figure(Case(peer, *work)) for peer in peers}


SUMMARY = (
    Line(
        "Call a quick function for each of 10,000 items",
        Figure(Case(FANFOLD, *MAP)),
        _in_peers(MAP, DASK, COCOINDEX, JOBLIB, RESTATE, LANGGRAPH),
    ),
    Line("The same on a disk like a laptop's, where a sync takes 5 ms longer", Figure(Case(SLOW_FANFOLD, *MAP)), {}),
    Line(
        "Run such a map again in a new process, with nothing changed",
        Figure(Case(FANFOLD_MAP, *REPEAT)),
        _in_peers(REPEAT, COCOINDEX),
    ),
    Line("Take all its results from the cache", Figure(Case(FANFOLD_MAP, *CACHED)), _in_peers(CACHED, JOBLIB)),
    Line(
        "Make 10,000 calls that each wait 50 ms, 500 at a time",
        Figure(Case(FANFOLD, *WAITS)),
        _in_peers(WAITS, DASK, LANGGRAPH),
    ),
    Line(
        "Share 4.5 s of computing, in 10,000 calls, between two processes",
        Figure(Case(FANFOLD_MAP, *SHORT_CALLS)),
        _in_peers(SHORT_CALLS, JOBLIB),
    ),
    Line("Run 1,000 steps, one after another", Figure(Case(FANFOLD, *CHAIN)), _in_peers(CHAIN, RESTATE, LANGGRAPH)),
    Line(
        "Put 300,000 CSV rows through a small function, into another file",
        Figure(FILE_TO_FILE),
        {"A plain loop": Figure(FILE_TO_FILE, "loop_seconds")},
    ),
    Line("Finish that run after a crash near its end", Figure(FILE_TO_FILE, "resume_seconds"), {}),
    Line("Retry it when there is nothing to do", Figure(FILE_TO_FILE, "retry_seconds"), {}),
    Line("Retry it after deleting its first row", Figure(FILE_TO_FILE, "shifted_seconds"), {}),
    Line(
        "Disk space for its record",
        Figure(FILE_TO_FILE, "stored"),
        {"The two CSV files": Figure(FILE_TO_FILE, "files_stored")},
    ),
    Line("Memory for 1,000,000 such rows", Figure(MILLION_ROWS, "peak"), {}),
)
