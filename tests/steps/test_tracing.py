"""Spans, with the real SDK. A tracer provider is set for good, so each test has a process of its own."""

import json
import subprocess
import sys

STEPS = """
    import asyncio
    from opentelemetry import trace

    def threaded(item):
        with trace.get_tracer("shop").start_as_current_span("inner"):
            return item

    async def looped(item):
        return threaded(item)

    def parent_in_worker(item):
        return trace.get_current_span().get_span_context().span_id

    def fail(item):
        raise KeyError(item)

    async def hang(item):
        await asyncio.Event().wait()
"""

SCRIPT = """
    import contextlib, json
    import fanfold, steps
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    with trace.get_tracer("shop").start_as_current_span("caller"):
        fanfold.map(steps.threaded, ["private"], store="none")
        fanfold.map(steps.looped, ["private"], store="none")
        [parent] = fanfold.map(steps.parent_in_worker, ["private"], run_in="process", store="none")
        for step in (fanfold.Flow.input().then(steps.fail), fanfold.Flow.input().then(steps.hang, timeout=0.01)):
            with contextlib.suppress(fanfold.RunFailed):
                fanfold.run(step, "private", store="none")
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
    assert spans[parent].name == "step parent_in_worker"
    assert not any("private" in span.to_json() or span.events for span in spans.values())

    def path(span):
        return [*(path(spans[span.parent.span_id]) if span.parent else []), span.name.split()[0]]

    print(json.dumps([
        ["/".join(path(span)), span.status.status_code.name, span.attributes.get("error.type")]
        for span in spans.values()
    ]))
"""


def output_of(folder, script):
    command = [sys.executable, folder.write("script.py", script)]
    return subprocess.check_output(command, cwd=folder.path, env=folder.env, text=True)


def test_spans_nest_under_the_caller_s_and_hold_no_data(folder):
    folder.write("steps.py", STEPS)
    inner = [["caller/run/step/inner", "UNSET", None]]

    def ended(status, error=None):
        return [["caller/run/step", status, error], ["caller/run", status, error]]

    assert json.loads(output_of(folder, SCRIPT)) == [
        *(inner + ended("OK")) * 2,
        *ended("OK"),
        *ended("ERROR", "KeyError"),
        *ended("ERROR", "Timeout"),
        ["caller", "UNSET", None],
    ]


def test_opentelemetry_is_not_imported_unasked(folder):
    script = "import sys, fanfold; fanfold.map(abs, [1], store='none'); print('opentelemetry' in sys.modules)"
    assert output_of(folder, script) == "False\n"
