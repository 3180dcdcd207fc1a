"""The line that shows how far a `map` has got."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from fanfold.engine.pace import REDRAW_SECONDS, Pace, describe_pauses, every
from fanfold.engine.runs import Run


@contextlib.contextmanager
def progress_bar(run: Run[Any], name: str) -> Iterator[None]:
    """Keep one line on standard error up to date with the run's first node, which is a `for_each`."""
    pace, width = Pace(), 0

    def redraw(end: str = "") -> None:
        nonlocal width
        progress = run.progress
        items = progress.nodes[0]
        line = f"{name}: {pace.describe(items) or 'no items'}"
        if items.failed:
            line += f", {items.failed:,} failed"
        if hits := sum(progress.cache_hits.values()):
            line += f", {hits:,} from the cache"
        if pauses := describe_pauses(progress):
            line += f"; {pauses[0]}"
        print(f"\r{line:<{width}}", end=end, file=sys.stderr, flush=True)
        width = len(line)

    try:
        with every(REDRAW_SECONDS, redraw):
            yield
    finally:
        redraw("\n")
