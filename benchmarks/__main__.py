"""Runs the benchmarks and prints their tables. A whole run also rewrites docs/benchmarks.md."""

import argparse
import os
import statistics
import sys
import time
from collections import defaultdict

from benchmarks import processes, report
from benchmarks.cases import COMPARED, COMPARISONS, FILE_TO_FILE, MAP, WAITS, Case, Result, Results
from benchmarks.targets import TARGETS

_ROWS = [*dict.fromkeys(target.row for target in TARGETS), "peers"]
_TIMED_FOR_A_TARGET = {case for target in TARGETS if target.figure == "seconds" for case in target.cases}
_QUICK_FOR_A_TARGET, _QUICK = 5, 1.5
"""A case whose process takes more seconds than this is not repeated."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"only rows that start like this: {', '.join(_ROWS)}")
    parser.add_argument("--no-peers", action="store_true", help="skip the other engines, but not the floor")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide every size by N, to try a row out")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="of each quick case (default: %(default)s)")
    parser.add_argument("--cap", type=int, default=15, metavar="SECONDS", help="on a peer (default: %(default)s)")
    options = parser.parse_args()
    if unknown := [start for start in options.rows if not any(row.startswith(start) for row in _ROWS)]:
        parser.error(f"no row starts with '{unknown[0]}'; choose from {', '.join(_ROWS)}")
    if min(options.shrink, options.repeats, options.cap) < 1:
        parser.error("--shrink, --repeats and --cap must be at least 1")
    return options


def measure_all(cases: list[Case], options: argparse.Namespace) -> tuple[Results, list[Case]]:
    """Go round the cases, so that a slow spell of the machine falls on all alike. Also return those that failed."""
    pythons = {subject: processes.install(subject) for subject in dict.fromkeys(case.subject for case in cases)}
    samples: dict[Case, list[Result]] = defaultdict(list)
    failed = []
    for _ in range(options.repeats):
        quick = []
        for case in cases:
            if case.work == WAITS[0] and any(each.is_capped for each in samples.get(Case(case.subject, *MAP), [])):
                print(f"skipping {case}: even its map without waits reached the cap", file=sys.stderr)
                continue
            sized, started = case._replace(size=max(case.size // options.shrink, 1)), time.perf_counter()
            try:
                result = processes.measure(pythons[case.subject], sized, options.cap)
            except processes.CaseFailed as failure:
                print(f"{sized} failed:\n{failure}", file=sys.stderr)
                samples.pop(case, None)
                failed.append(case)
                continue
            took = time.perf_counter() - started
            figures = ", ".join(f"{name} {report.figure_text(result, name)}" for name in result.figures)
            print(f"{sized}: {figures} (took {took:.0f} s)", file=sys.stderr)
            samples[case].append(result)
            most_seconds = _QUICK_FOR_A_TARGET if case in _TIMED_FOR_A_TARGET else _QUICK
            # File to file is slow, but several targets rest on it, and the machine's pace drifts while it runs.
            if (took < most_seconds or case == FILE_TO_FILE) and not result.is_capped:
                quick.append(case)
        cases = quick
    return {case: median(results) for case, results in samples.items()}, failed


def median(results: list[Result]) -> Result:
    finished = [result.figures for result in results if not result.is_capped]
    if not finished:
        return results[0]
    return Result({name: statistics.median(figures[name] for figures in finished) for name in finished[0]})


def main() -> int:
    options, load = parse_options(), os.getloadavg()[0]
    rows = [row for row in _ROWS if row.startswith(tuple(options.rows) or "")]
    targets = [target for target in TARGETS if target.row in rows]
    wanted = [case for target in targets for case in target.cases]
    if "peers" in rows:
        wanted += [Case(each, *work) for work in COMPARISONS.values() for each in COMPARED if work[0] in each.works]
    cases = [case for case in dict.fromkeys(wanted) if not (options.no_peers and case.subject.is_peer)]
    for subject in dict.fromkeys(case.subject for case in cases):
        if missing := processes.what_is_missing(subject):
            print(f"skipping {subject.title}: {missing}", file=sys.stderr)
            cases = [case for case in cases if case.subject != subject]
    results, failed = measure_all(cases, options)

    if not options.rows:
        print(f"\n{report.summary_table(results)}")
    if "peers" in rows:
        print(f"\n{report.peers_table(results)}")
    if targets:
        print(f"\n{report.targets_table(targets, results)}")
    if options.shrink > 1:
        print(f"\nEvery size was divided by {options.shrink}, so the verdicts do not count.")
    if failed:
        print(f"\nfailed: {'; '.join(map(str, failed))}", file=sys.stderr)
        return 1
    if not (options.rows or options.no_peers or options.shrink > 1):
        report.write_docs(results, options.cap, options.repeats, load)
        print(f"\nrewrote {report.PAGE}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
