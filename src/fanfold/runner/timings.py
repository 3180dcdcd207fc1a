"""Keeps, in bounded memory, when each node's steps were at work and which steps were slowest."""

from fanfold.machine.effects import Kind
from fanfold.store.records import Entry, Progress, Span

_MOST_SLOW_STEPS = 20


class Timings:
    def __init__(self, recorded: Progress | None = None) -> None:
        self.spans = {span.node: span for span in recorded.spans} if recorded else {}
        self.slowest = recorded.slowest if recorded else []

    def add(self, entries: list[Entry]) -> None:
        for node, last in {entry.node: entry for entry in entries}.items():
            if node in self.spans:
                self.spans[node].ended = last.ended
            elif node:
                started = next(entry.started for entry in entries if entry.node == node)
                self.spans[node] = Span(node, started, last.ended)
        is_full = len(self.slowest) == _MOST_SLOW_STEPS
        least = self.slowest[-1].ended - self.slowest[-1].started if is_full else -1
        if slow := [entry for entry in entries if entry.ended - entry.started > least and entry.kind == Kind.STEP]:
            spans = self.slowest + [
                Span(each.node, each.started, each.ended, each.address, each.label) for each in slow
            ]
            self.slowest = sorted(spans, key=lambda span: span.started - span.ended)[:_MOST_SLOW_STEPS]
