"""Turns results into Markdown tables, and writes them into the docs."""

import datetime
import os
import platform
import re
import sqlite3
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.cases import COMPARED, COMPARISONS, MAP, Case, Result, Results, quantity, rounded
from benchmarks.chart import chart
from benchmarks.processes import HERE, requirements
from benchmarks.summary import SUMMARY, Figure
from benchmarks.targets import TARGETS, Target

PAGE = HERE.parent / "docs" / "benchmarks.md"
_START, _END = "<!-- `make bench` rewrites from here -->", "<!-- to here -->"


def summary_table(results: Results) -> str:
    def text(figure: Figure) -> str:
        return figure_text(results.get(figure.case), figure.name)

    rows = []
    for line in SUMMARY:
        others = [f"{name}: {text(figure)}" for name, figure in line.others.items() if figure.case in results]
        rows.append([line.work, f"**{text(line.ours)}**", "; ".join(others)])
    return _table(["Work", "fanfold", "For comparison"], rows)


def peers_table(results: Results) -> str:
    rows = []
    for subject in COMPARED:
        times = [figure_text(results.get(Case(subject, *work)), "seconds") for work in COMPARISONS.values()]
        rows.append([subject.title, subject.durability, *times, figure_text(results.get(Case(subject, *MAP)), "peak")])
    return _table(["Engine", "Durable", *COMPARISONS, "Peak memory in the map"], rows)


def targets_table(targets: Iterable[Target], results: Results) -> str:
    rows = [[f"`{target.row}`", target.title, *_judged(target, results)] for target in targets]
    return _table(["Row", "Work", "Measured", "From", "Must", "Aim"], rows)


def figure_text(result: Result | None, figure: str) -> str:
    if result is None or figure not in result.figures:
        return "not measured"
    return ("over " if result.is_capped else "") + quantity(figure, result.figures[figure])


def _judged(target: Target, results: Results) -> list[str]:
    sources = " ÷ ".join(figure_text(results.get(case), figure) for case, figure in target.sources())
    if not all(case in results and figure in results[case].figures for case, figure in target.sources()):
        return ["not measured", sources, "", ""]
    is_ratio = len(target.cases) == 2
    values = [results[case].figures[figure] for case, figure in target.sources()]
    value = values[0] / values[1] if is_ratio else values[0]

    def text(number: float) -> str:
        return rounded(number) if is_ratio else quantity(target.figure, number)

    def verdict(bound: float | None) -> str:
        if bound is None:
            return ""
        outcome = "met" if target.reaches(value, bound) else "**missed**"
        return f"{'≥' if target.is_speed_up else '≤'} {text(bound)}: {outcome}"

    # Only peers are capped, so the true figure can only be better.
    is_capped = any(results[case].is_capped for case in target.cases)
    prefix = ("over " if target.is_speed_up else "under ") if is_capped else ""
    return [prefix + text(value), sources if is_ratio else "", verdict(target.must), verdict(target.aim)]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _processor() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def _conditions(cap_seconds: int, repeats: int, load: float) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    versions += [f"{name} {version(name)}" for name in ("fanfold", "aiohttp")]
    for peer in (subject for subject in COMPARED if subject.is_peer):
        pins = dict(line.split("==") for line in requirements(peer).read_text().split())
        server = f" with server {peer.npm_package.rpartition('@')[2]}" if peer.npm_package else ""
        versions.append(f"{peer.title} {pins[peer.package or '']}{server}")
    rows = [
        ["Date", datetime.date.today().isoformat()],
        ["Hardware", f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"],
        ["Load average at the start", f"{load:.1f}"],
        ["Versions", ", ".join(versions)],
        ["Repeats", f"up to {repeats}"],
        ["Cap on a peer's time", f"{cap_seconds} s"],
    ]
    return _table(["Condition", "Value"], rows)


def write_docs(results: Results, cap_seconds: int, repeats: int, load: float) -> None:
    picture = PAGE.with_suffix(".svg")
    sections = [
        "## In short",
        summary_table(results),
        "Dask, the plain loop and joblib's processes record nothing, so after a crash they start from the beginning.",
        "## Beside other engines",
        f"![Items a second in a map of 10,000, for each engine in the table below]({picture.name})",
        peers_table(results),
        "## Targets",
        targets_table(TARGETS, results),
        "## Conditions",
        _conditions(cap_seconds, repeats, load),
    ]
    before, rest = PAGE.read_text(encoding="utf-8").split(_START)
    _, after = rest.split(_END)
    picture.write_text(chart(results), encoding="utf-8")
    PAGE.write_text("\n\n".join([before + _START, *sections, _END + after]), encoding="utf-8")
