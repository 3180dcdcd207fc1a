"""Makes runs and attempts OpenTelemetry spans, if the application has set that up. It is never imported otherwise.

A span says where and how something ended, and never holds a step's data, which an error's message may also quote.
"""

from __future__ import annotations

import sys
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING

from fanfold.steps.current import StepInfo

if TYPE_CHECKING:
    from opentelemetry import trace

run_span: ContextVar[Span] = ContextVar("fanfold_run_span")


class Span:
    def __init__(self, name: str, attributes: dict[str, str | int], context: Context) -> None:
        """It starts under the current span of `context`, and takes that one's place there."""
        from opentelemetry import trace

        self._span = context.run(trace.get_tracer("fanfold").start_span, name, attributes=attributes)
        context.run(_make_current, self._span)

    @staticmethod
    def of_run(run_id: str, workflow: str, context: Context) -> Span | None:
        if (api := sys.modules.get("opentelemetry.trace")) is None:
            return None
        if isinstance(api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider):
            return None
        span = Span(f"run {workflow}", {"fanfold.run_id": run_id, "fanfold.workflow": workflow}, context)
        context.run(run_span.set, span)
        return span

    @staticmethod
    def of_attempt(step: StepInfo, node: str, context: Context) -> Span:
        place = {"fanfold.run_id": step.run_id, "fanfold.node": node, "fanfold.address": step.address}
        span = Span(f"step {node}", {**place, "fanfold.attempt": step.attempt}, context)
        ids = span._span.get_span_context()
        step.span_ids = ids.trace_id, ids.span_id, int(ids.trace_flags)
        return span

    def end(self, status: str, error_type: str | None = None) -> None:
        """Only the first call of this counts."""
        from opentelemetry.trace import StatusCode

        if self._span.is_recording():
            self._span.set_attribute("fanfold.status", status)
            if error_type is not None:
                self._span.set_attribute("error.type", error_type)
                self._span.set_status(StatusCode.ERROR)
            elif status == "succeeded":
                self._span.set_status(StatusCode.OK)
            self._span.end()


def continue_trace(step: StepInfo) -> None:
    """In a worker, have the spans that a step makes nest under its attempt."""
    if step.span_ids is not None and "opentelemetry.trace" in sys.modules:
        from opentelemetry import trace

        trace_id, span_id, flags = step.span_ids
        _make_current(trace.NonRecordingSpan(trace.SpanContext(trace_id, span_id, True, trace.TraceFlags(flags))))


def _make_current(span: trace.Span) -> None:
    """It is never detached, as the context is the run's or the attempt's own."""
    from opentelemetry import context, trace

    context.attach(trace.set_span_in_context(span))
