"""Shows a run's progress on standard error: a live table in a terminal, plain lines otherwise."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO, cast

from fanfold.cli.console import inert, say, table
from fanfold.cli.logs import Capture
from fanfold.cli.summary import usage_lines
from fanfold.engine.pace import REDRAW_SECONDS, Pace, describe_pauses, every
from fanfold.engine.runs import Run
from fanfold.machine.snapshots import NodeProgress

_LINE_SECONDS = 5.0
_MOST_USAGE_LINES = 5


@contextlib.contextmanager
def show_progress(run: Run[Any], capture: Capture) -> Iterator[None]:
    say(f"run {run.id} is running")
    pace = Pace()
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        with every(_LINE_SECONDS, _line_printer(run, pace)):
            yield
        return

    from rich.console import Console
    from rich.file_proxy import FileProxy
    from rich.live import Live
    from rich.text import Text

    screen = capture.screen
    console = Console(file=screen)

    def redraw() -> None:
        progress = run.progress
        usage = usage_lines(progress)[-_MOST_USAGE_LINES:]
        lines = node_table(_those_that_fit(progress.nodes, max(console.height - 4 - len(usage), 3)), pace.describe)
        lines += map(inert, usage)
        text = Text("\n", no_wrap=True, overflow="crop").join(Text(line) for line in lines)
        text.stylize("dim", 0, len(lines[0]))
        live.update(text, refresh=True)

    # Rich would put its own streams in front, where prints are mixed before it is known whose they are.
    live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    with live, every(REDRAW_SECONDS, redraw):
        redraw()
        capture.screen = cast(TextIO, FileProxy(console, screen))
        try:
            yield
        finally:
            capture.screen = screen
            redraw()


def node_table(nodes: list[NodeProgress], remark: Callable[[NodeProgress], str]) -> list[str]:
    names = ["done", "running", "waiting", "failed", "skipped"]
    names += ["cancelled"] if any(node.cancelled for node in nodes) else []
    rows = [[node.node, *(f"{getattr(node, name):,}" for name in names), remark(node)] for node in nodes]
    return table([["node", *names, ""], *rows], right_aligned=range(1, len(names) + 1))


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


def _line_printer(run: Run[Any], pace: Pace) -> Callable[[], None]:
    previous = None

    def print_line() -> None:
        nonlocal previous
        progress = run.progress
        nodes, pauses = progress.nodes, describe_pauses(progress)[:_MOST_USAGE_LINES]
        if (nodes, progress.pauses) != previous:
            busy = [node for node in nodes if node.running or node.waiting or node.failed][:8]
            counts = [f"{node.node}: {pace.describe(node, with_bar=False) or _counts(node)}" for node in busy]
            say("; ".join(counts + pauses))
        previous = nodes, progress.pauses

    return print_line


def _counts(node: NodeProgress) -> str:
    names = ("done", "running", "waiting", "failed")
    return ", ".join(f"{getattr(node, name):,} {name}" for name in names if getattr(node, name))
