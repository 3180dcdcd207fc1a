"""Puts in words how fast a run's items go, and how long they have left."""

import asyncio
import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from fanfold.machine.snapshots import NodeProgress
from fanfold.runner import clock
from fanfold.store.records import Progress

REDRAW_SECONDS = 0.2
_PACE_SECONDS = 15.0
_BAR_WIDTH = 16


def span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes = int(seconds // 60)
    return f"{minutes} min {int(seconds % 60)} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def share_ended(node: NodeProgress) -> str:
    if node.total and node.has_more:
        return f"{count_ended(node):,} " + (f"of about {node.estimate:,}" if node.estimate else "so far")
    return f"{count_ended(node):,} of {node.total:,}" if node.total else ""


def count_ended(node: NodeProgress) -> int:
    return node.done + node.failed + node.skipped


def describe_pauses(progress: Progress) -> list[str]:
    lines = []
    for pause in progress.pauses:
        if (seconds := pause.until - clock.now()) > 0:
            subject = pause.node or f"pool {pause.pool}" + (f" ({pause.key})" if pause.key else "")
            lines.append(f"{subject} is paused for {span(seconds)}, as its service asks")
    return lines


class Pace:
    """Works out the rate of each `for_each` over the last few seconds, and the time that it has left."""

    def __init__(self) -> None:
        self._samples: dict[str, deque[tuple[float, int]]] = defaultdict(deque)

    def describe(self, node: NodeProgress, with_bar: bool = True) -> str:
        if not node.total:
            return ""
        if not (node.running or node.waiting):
            return share_ended(node)
        ended, total = count_ended(node), node.total if node.is_total_final else node.estimate
        pace = ""
        if rate := self._rate(node.node, ended):
            pace = f", {rate:,.0f}/s" if rate >= 10 else f", {rate:.2g}/s"
        if total is None:
            return f"{ended:,} so far{pace}"
        if rate:
            pace += f", {span((total - ended) / rate)} left"
        if not with_bar:
            return f"{ended:,} of {'' if node.is_total_final else 'about '}{total:,}{pace}"
        filled = _BAR_WIDTH * ended // total
        return f"{100 * ended // total}%{pace} {'█' * filled}{'░' * (_BAR_WIDTH - filled)}"

    def _rate(self, node: str, ended: int) -> float:
        now, samples = time.monotonic(), self._samples[node]
        samples.append((now, ended))
        while len(samples) > 2 and samples[1][0] < now - _PACE_SECONDS:
            samples.popleft()
        then, ended_then = samples[0]
        return (ended - ended_then) / (now - then) if now > then else 0


@contextlib.contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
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
