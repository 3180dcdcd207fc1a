"""Shows a run's progress on standard error: a live table in a terminal, plain lines otherwise."""

import asyncio
import contextlib
import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from fanfold.cli.console import say, span, table
from fanfold.document.model import ITEM_SPLITS
from fanfold.records import NodeProgress
from fanfold.runs import Run

_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 5.0
_PACE_SECONDS = 15.0
_BAR_WIDTH = 16


@contextlib.contextmanager
def show_progress(run: Run[Any]) -> Iterator[None]:
    say(f"run {run.id} is running")
    pace = _Pace()
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        with _every(_LINE_SECONDS, _line_printer(run, pace)):
            yield
        return

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)

    def redraw() -> None:
        nodes = run.progress.nodes
        lines = node_table(_those_that_fit(nodes, max(console.height - 4, 3)), pace.describe)
        text = Text("\n", no_wrap=True, overflow="crop").join(Text(line) for line in lines)
        text.stylize("dim", 0, len(lines[0]))
        live.update(text, refresh=True)

    with Live(console=console, auto_refresh=False) as live, _every(_REDRAW_SECONDS, redraw):
        redraw()
        try:
            yield
        finally:
            redraw()


def node_table(nodes: list[NodeProgress], remark: Callable[[NodeProgress], str]) -> list[str]:
    names = ["done", "running", "waiting", "failed", "skipped"]
    names += ["cancelled"] if any(node.cancelled for node in nodes) else []
    rows = [[node.node, *(f"{getattr(node, name):,}" for name in names), remark(node)] for node in nodes]
    return table([["node", *names, ""], *rows], right_aligned=range(1, len(names) + 1))


def share_ended(node: NodeProgress) -> str:
    return f"{_ended(node):,} of {node.total:,}" if node.type in ITEM_SPLITS and node.total else ""


def _ended(node: NodeProgress) -> int:
    return node.done + node.failed + node.skipped


def _those_that_fit(nodes: list[NodeProgress], most: int) -> list[NodeProgress]:
    """In a large workflow, those that are busy or have failed, then those that finished last."""
    places = sorted(
        range(len(nodes)),
        key=lambda at: (
            not (nodes[at].running or nodes[at].failed),
            not nodes[at].waiting,
            -at if nodes[at].done else at,
        ),
    )
    return [nodes[at] for at in sorted(places[:most])]


class _Pace:
    """Works out the rate of each `for_each` over the last few seconds, and the time that it has left."""

    def __init__(self) -> None:
        self._samples: dict[str, deque[tuple[float, int]]] = defaultdict(deque)

    def describe(self, node: NodeProgress, with_bar: bool = True) -> str:
        if node.type not in ITEM_SPLITS or not node.total:
            return ""
        now, ended, samples = time.monotonic(), _ended(node), self._samples[node.node]
        if not (node.running or node.waiting):
            return share_ended(node)
        samples.append((now, ended))
        while len(samples) > 2 and samples[1][0] < now - _PACE_SECONDS:
            samples.popleft()
        rate = (ended - samples[0][1]) / (now - samples[0][0]) if len(samples) > 1 else 0
        parts = [f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"] if rate else []
        total = node.total if node.is_total_final else node.estimate
        if total is None:
            return ", ".join([f"{ended:,} so far", *parts])
        parts += [f"{span((total - ended) / rate)} left"] if rate else []
        if not with_bar:
            return ", ".join([f"{ended:,} of {'' if node.is_total_final else 'about '}{total:,}", *parts])
        filled = _BAR_WIDTH * ended // total
        return ", ".join([f"{100 * ended // total}%", *parts]) + f" {'█' * filled}{'░' * (_BAR_WIDTH - filled)}"


def _line_printer(run: Run[Any], pace: _Pace) -> Callable[[], None]:
    previous = None

    def print_line() -> None:
        nonlocal previous
        nodes = run.progress.nodes
        if nodes != previous:
            busy = [node for node in nodes if node.running or node.waiting or node.failed][:8]
            say("; ".join(f"{node.node}: {pace.describe(node, with_bar=False) or _counts(node)}" for node in busy))
        previous = nodes

    return print_line


def _counts(node: NodeProgress) -> str:
    names = ("done", "running", "waiting", "failed")
    return ", ".join(f"{getattr(node, name):,} {name}" for name in names if getattr(node, name))


@contextlib.contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    alarm: asyncio.TimerHandle

    def tick() -> None:
        nonlocal alarm
        alarm = loop.call_later(seconds, tick)
        action()

    alarm = loop.call_later(seconds, tick)
    try:
        yield
    finally:
        alarm.cancel()
