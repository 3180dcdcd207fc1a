"""Keeps, in bounded memory, when each node's steps were at work, which were slowest, and which were cut off."""

from fanfold.machine.effects import Kind, Request
from fanfold.runner import clock
from fanfold.store.records import Entry, Event, Progress, Span

_MOST_SLOW_STEPS = 20
_MOST_CUT_OFF = 200
_BEFORE_A_CALL = (Event.STARTED, Event.BEGUN, Event.REPLACED)


def span_until_now(request: Request, started: float) -> Span:
    return Span(request.node_path, started, clock.now(), request.address, request.label)


class Timings:
    def __init__(self, recorded: Progress | None = None) -> None:
        recorded = recorded or Progress()
        self.spans = {span.node: span for span in recorded.spans}
        self.slowest = recorded.slowest
        self.cut_off = recorded.cut_off
        self.unlisted_cut_off = recorded.unlisted_cut_off

    def add(self, entries: list[Entry]) -> None:
        is_full = len(self.slowest) == _MOST_SLOW_STEPS
        least = self.slowest[-1].ended - self.slowest[-1].started if is_full else -1
        span, slow = None, []
        for entry in entries:
            if entry.origin or not entry.attempt or not entry.node:  # What was reused or cached did not run.
                continue
            started, ended = entry.started, entry.ended
            if span is None or span.node != entry.node:
                span = self.spans.get(entry.node) or self.spans.setdefault(entry.node, Span(entry.node, started, ended))
            span.ended = ended
            if started < span.started:
                span.started = started
            if ended - started > least and entry.kind == Kind.STEP and entry.event not in _BEFORE_A_CALL:
                slow.append(Span(entry.node, started, ended, entry.address, entry.label))
        if slow:
            self.slowest = sorted(self.slowest + slow, key=lambda each: each.started - each.ended)[:_MOST_SLOW_STEPS]

    def add_cut_off(self, request: Request, started: float) -> None:
        """The journal has no entry for what is cancelled, such as the loser of a race."""
        step = span_until_now(request, started)
        span = self.spans.setdefault(step.node, Span(step.node, started, step.ended))
        span.started, span.ended = min(span.started, started), step.ended
        if len(self.cut_off) < _MOST_CUT_OFF:
            self.cut_off.append(step)
        else:
            self.unlisted_cut_off += 1
