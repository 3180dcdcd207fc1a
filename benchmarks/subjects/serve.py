"""`fanfold serve` as a whole process: how soon its API and its page answer, and many runs at once."""

import contextlib
import http.client
import json
import os
import re
import secrets
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.subjects import harness
from benchmarks.subjects.harness import Figures, check

_REPEATS = 5
_ITEMS_IN_A_RUN = 50
_OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Timed inside the page, as Playwright polls too slowly. `shown` resolves in the first frame that has the count.
_WATCH = """
    window.shown = (label) => new Promise((resolve) => {
        const look = () => document.querySelector(`.run-node [aria-label="${label}"]`)?.checkVisibility(
            {visibilityProperty: true}
        ) ? resolve(performance.now()) : requestAnimationFrame(look);
        look();
    });
"""
_CLICK = """async (link, label) => {
    const started = performance.now();
    link.click();
    return await shown(label) - started;
}"""


@dataclass
class Server:
    port: int
    token: str
    process: subprocess.Popen[bytes]

    def ask(self, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(*(("POST", path, json.dumps(body)) if body else ("GET", path)), headers=headers)
            response = connection.getresponse()
            answer = json.load(response)
        check(response.status == 200, f"{path} gave {response.status}: {answer}")
        return answer


@contextlib.contextmanager
def serving() -> Iterator[Server]:
    """Serve the workflows beside this file, with the store in the current folder."""
    token = secrets.token_urlsafe()
    argv = [sys.executable, "-m", "fanfold", "serve", str(Path(__file__).parent), "--port", "0"]
    with open("server.log", "w", encoding="utf-8") as log:
        process = subprocess.Popen(argv, env=os.environ | {"FANFOLD_TOKEN": token}, stdout=log, stderr=log)
    try:
        while not (found := re.search(r"http://127.0.0.1:(\d+)/", said := Path(log.name).read_text(encoding="utf-8"))):
            check(process.poll() is None, f"the server did not start: {said}")
            time.sleep(0.02)
        yield Server(int(found[1]), token, process)
    finally:
        process.terminate()
        process.wait()


def look_at_rows(size: int) -> Figures:
    """Time the API and the page on the finished run `rows`. Without Chromium, the page is not measured."""
    with serving() as server:
        figures = _time_routes(server, size)
        if chromium := shutil.which("chromium"):
            figures |= _time_page(server, size, chromium)
    return figures


def _time_routes(server: Server, size: int) -> Figures:
    def slowest(route: str, key: str, wanted: object) -> float:
        """`wanted` is what the answer has at `key`; for a list, its length."""
        times = []
        for _ in range(_REPEATS):
            started = time.perf_counter()
            found = server.ask(f"/api/runs{route}")[key]
            times.append(time.perf_counter() - started)
            check((len(found) if isinstance(found, list) else found) == wanted, f"{route} gave {str(found)[:200]}")
        return max(times)

    def of_item(index: int) -> float:
        return max(
            slowest(f"/rows/steps?under=each[{index}]", "steps", 1),
            slowest(f"/rows/step?address=each[{index}]/enrich", "status", "succeeded"),
            slowest(f"/rows/timeline?under=each[{index}]", "steps", 1),
        )

    page = min(size, 100)
    items = {"done": page, "running": 0, "failed": 0, "skipped": 0}
    return {
        "report_seconds": max(
            slowest("/rows", "status", "succeeded"), slowest("", "runs", 1), slowest("/rows/graph", "nodes", 3)
        ),
        "lists_seconds": max(
            *(slowest(f"/rows/items?node=each&status={status}", "items", count) for status, count in items.items()),
            slowest("/rows/steps?node=enrich", "steps", page),
            slowest("/rows/steps?status=failed", "steps", 0),
            slowest("/rows/failures", "failures", 0),
        ),
        "timeline_seconds": slowest("/rows/timeline", "steps", min(size, 300)),
        "item_seconds": max(of_item(0), of_item(size // 2), of_item(size - 1)),
    }


def _time_page(server: Server, size: int, chromium: str) -> Figures:
    from playwright.sync_api import sync_playwright

    origin, label = f"http://127.0.0.1:{server.port}", f"{size:,} done in each"
    clicks, loads = [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_OFFLINE) as opened:
        page = opened.new_page(locale="en-US")
        page.add_init_script(f"{_WATCH}; window.shownOnLoad = shown({json.dumps(label)})")
        for _ in range(_REPEATS):
            page.goto(f"{origin}/runs#token={server.token}")  # A fresh page, which has no answer cached.
            clicks.append(page.locator('a[href="/runs/rows"]').evaluate(_CLICK, label))
            page.goto(f"{origin}/runs/rows", wait_until="commit")
            loads.append(page.evaluate("shownOnLoad"))
    return {"click_seconds": statistics.median(clicks) / 1000, "load_seconds": statistics.median(loads) / 1000}


def many_runs(size: int) -> Figures:
    with serving() as server, ThreadPoolExecutor(size) as clients:

        def run(number: int) -> None:
            items = list(range(number, number + _ITEMS_IN_A_RUN))
            outcome = server.ask("/api/runs?wait=true", {"workflow": "waits", "input": items})
            check(outcome["output"] == [item * 2 for item in items], f"wrong outcome: {str(outcome)[:200]}")

        run(0)
        started = time.perf_counter()
        list(clients.map(run, range(size)))
        return {"seconds": time.perf_counter() - started}


if __name__ == "__main__":
    harness.report(many_runs(harness.asked()[1]))
