"""fanfold through its command, as whole processes. This one stays small, as a child inherits its peak memory."""

import csv
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.subjects import harness, serve, steps
from benchmarks.subjects.harness import Figures, check

_COMMAND = Path(sys.executable).with_name("fanfold")
_HERE = Path(__file__).parent
_RUN_ROWS = ("run", str(_HERE / "rows.yaml"), "--run-id", "rows")
_STORE = Path(".fanfold")
_KILLED_AT, _NEARLY_DONE = 0.995, 0.98


def fanfold(*arguments: str) -> tuple[Any, float]:
    """Return what the command printed, and how long it took."""
    started = time.perf_counter()
    printed = subprocess.run([_COMMAND, *arguments], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed), time.perf_counter() - started


def with_peak(*arguments: str) -> Figures:
    """Return how long the command took, and its peak memory with that of its helpers."""
    started, helpers = time.perf_counter(), 0
    process = subprocess.Popen([_COMMAND, *arguments], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        helpers = max(helpers, harness.helpers_peak_bytes(process.pid))
        time.sleep(0.05)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    check(process.returncode == 0, f"the command exited with {process.returncode}")
    return {"seconds": time.perf_counter() - started, "peak": harness.in_bytes(ended[2].ru_maxrss) + helpers}


def orders(size: int, first: int = 0) -> Iterator[dict[str, str]]:
    for n in range(first, size):
        email = f"Buyer{n}@Shop{n % 97}.example"
        yield {"id": str(n), "email": email, "quantity": str(n % 9 + 1), "price": f"{n % 5000 / 100:.2f}"}


def write_orders(size: int, first: int = 0) -> None:
    with open("orders.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(next(orders(1))))
        writer.writeheader()
        writer.writerows(orders(size, first))


def check_results(size: int, first: int = 0) -> None:
    with open("enriched.csv", newline="", encoding="utf-8-sig") as file:
        for row, order in zip(csv.DictReader(file), orders(size, first), strict=True):
            if row != {name: str(value) for name, value in steps.enrich(order).items()}:
                raise AssertionError(f"wrong row: {row}")


def rows(size: int) -> Figures:
    write_orders(size)
    figures = with_peak(*_RUN_ROWS)
    check_results(size)
    return figures


def rows_and_reports(size: int) -> Figures:
    figures = rows(size)
    report, show_seconds = fanfold("show", "rows", "--json")
    done = next(node["done"] for node in report["nodes"] if node["node"] == "enrich")
    check(done == size, f"`show` counts {done} steps")
    return {**figures, "show_seconds": show_seconds, **serve.look_at_rows(size)}


def resume(size: int) -> Figures:
    write_orders(size)
    return {"seconds": _time_resume(size)}


def _time_resume(size: int) -> float:
    # The variable stays set for the resume, or else fanfold would see a function whose data has changed.
    os.environ["BENCHMARK_FATAL_ROW"] = str(int(size * _KILLED_AT))
    status = subprocess.run([_COMMAND, *_RUN_ROWS]).returncode
    check(status == -signal.SIGKILL, f"the run was not killed, but exited with {status}")
    Path("killed").touch()
    # A killed run's counts lag behind its journal, so ask for a step. Earlier items go first.
    step, _ = fanfold("show", "rows", f"each[{int(size * _NEARLY_DONE)}]/enrich", "--json")
    check(step["status"] == "succeeded", f"the run was killed before it was nearly done: {step}")
    _, seconds = fanfold("resume", "rows")
    check_results(size)
    return seconds


def _time_retry(size: int, first: int = 0) -> float:
    write_orders(size, first)
    _, seconds = fanfold("retry", "rows")
    check_results(size, first)
    for index in (0, size // 2, size - first - 1):
        step, _ = fanfold("show", "rows", f"each[{index}]/enrich", "--json")
        check(step["is_reused"], f"the retry did not reuse a step: {step}")
    return seconds


def _time_plain_loop(size: int) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "benchmarks.subjects.plain_loop"], check=True)
    seconds = time.perf_counter() - started
    check_results(size)
    os.remove("enriched.csv")
    return seconds


def _store_bytes() -> int:
    return sum(path.stat().st_size for path in _STORE.rglob("*") if path.is_file())


def file_to_file(size: int) -> Figures:
    """A run, two retries and a resume. The plain loop is timed before, between and after, as the pace drifts."""
    write_orders(size)
    loops = [_time_plain_loop(size)]

    figures = {"seconds": fanfold(*_RUN_ROWS)[1], "stored": _store_bytes()}
    check_results(size)
    figures["files_stored"] = os.path.getsize("orders.csv") + os.path.getsize("enriched.csv")
    figures["retry_seconds"] = _time_retry(size)
    figures["retry_stored"] = _store_bytes()
    figures["shifted_seconds"] = _time_retry(size, first=1)
    shutil.rmtree(_STORE)
    os.remove("enriched.csv")
    write_orders(size)
    loops.append(_time_plain_loop(size))

    figures["resume_seconds"] = _time_resume(size)
    os.remove("enriched.csv")
    loops.append(_time_plain_loop(size))
    return figures | {"loop_seconds": statistics.median(loops)}


def megabytes(size: int) -> Figures:
    """Results of 1 MB each, file to file: in a run, in its retry, and behind a first item that waits for the last."""
    write_orders(size)
    run = "run", str(_HERE / "megabytes.yaml"), "--set"
    commands = {
        "peak": (*run, "last=null", "--run-id", "plain"),
        "retry_peak": ("retry", "plain"),
        "stalled_peak": (*run, f"last={size - 1}"),
    }
    figures = {}
    for name, command in commands.items():
        figures[name] = with_peak(*command)["peak"]
        with open("large.jsonl", "rb") as file:
            lines = (b'"%s"\n' % (steps.kilobyte(n).encode() * 1000) for n in range(size))
            check(all(file.read(len(line)) == line for line in lines), "a result is wrong or missing")
            check(not file.read(1), "there are too many results")
        os.remove("large.jsonl")
    return figures


def parquet(size: int) -> Figures:
    return _copy_table("parquet", size)


def sheet(size: int) -> Figures:
    return _copy_table("xlsx", size)


def _copy_table(extension: str, size: int) -> Figures:
    """The libraries that make and check the files are large, so they get a process of their own."""
    source, target = f"orders.{extension}", f"copy.{extension}"
    tables = [sys.executable, "-m", "benchmarks.subjects.tables"]
    subprocess.run([*tables, "write", source, str(size)], check=True)
    figures = with_peak("run", str(_HERE / "tables.yaml"), f"--set=source={source}", f"--set=target={target}")
    subprocess.run([*tables, "check", target, str(size)], check=True)
    return figures


def start_up(_: int) -> Figures:
    return harness.measure({"start_up": lambda _: lambda: fanfold("run", str(_HERE / "one_node.yaml"))[0]})


if __name__ == "__main__":
    work, size = harness.asked()
    works = rows, rows_and_reports, resume, file_to_file, megabytes, parquet, sheet, start_up
    harness.report({each.__name__: each for each in works}[work](size))
