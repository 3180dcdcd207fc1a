"""Memory, threads and open files stay bounded, whatever the steps return and however many files and hosts there are."""

import asyncio
import contextlib
import gc
import json
import socket
import threading
import tracemalloc

import psutil
import pytest
from support.flows import chain, mapped, outcome, python

import fanfold
from fanfold.plan.workflow import Workflow

pytestmark = pytest.mark.fresh_processes

COUNT, SIZE = 300, 500_000
MOST_BYTES = COUNT * SIZE // 2


@contextlib.contextmanager
def at_most(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def large(number):
    return f"{number:05}" * (SIZE // 5)


@pytest.mark.parametrize(
    "join", [{"to": "out.jsonl"}, {"type": "reduce", "initial": "", "step": "$acc + $input.slice(0, 5)"}], ids=str
)
def test_large_results_behind_a_slow_item_and_in_a_retry(tmp_path, join):
    last_has_run = threading.Event()

    def work(number):
        if number == COUNT - 1:
            last_has_run.set()
        if number == 0:
            last_has_run.wait()
        return large(number)

    async def retry():
        async with fanfold.Engine() as engine:
            assert (await engine.plan_retry("r", flow=flow)).reused == COUNT
            return await engine.retry("r", flow=flow)

    flow = mapped(python(work), {"range": COUNT}, join, concurrency=4)
    for go in (lambda: fanfold.run(flow, run_id="r"), lambda: asyncio.run(retry())):
        with at_most(MOST_BYTES):
            output = go().output
        if "to" in join:
            with (tmp_path / "out.jsonl").open() as file:
                assert all(json.loads(line) == large(number) for number, line in zip(range(COUNT), file, strict=True))
        else:
            assert output == "".join(f"{number:05}" for number in range(COUNT))


def test_fewer_items_are_open_when_they_are_large(tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.runner.file_requests._WINDOW_BYTES", 10 * SIZE)
    (tmp_path / "in.txt").write_text("".join(f"{large(number)}\n" for number in range(100)))
    flow = mapped({"type": "wait"}, {"file": "in.txt"}, concurrency=4)
    assert 4 <= fanfold.run(flow, store="none").progress.open_waits <= 10


def test_an_engine_keeps_no_workflow_for_a_run_that_waits(tmp_path):
    (tmp_path / "ask.yaml").write_text("nodes: {ask: {type: wait}}")

    async def scenario():
        async with fanfold.Engine() as engine:
            for number in range(20):
                await engine.run("ask.yaml", run_id=f"r{number}")
            gc.collect()
            kept = [each for each in gc.get_objects() if type(each) is Workflow and each.name == "ask"]
            return len(kept), (await engine.signal("r0", "ask", "yes")).output

    assert asyncio.run(scenario()) == (0, "yes")


@pytest.mark.parametrize("around", ["workflow", "branch"])
def test_failures_are_counted_exactly_past_those_that_are_listed(tmp_path, around):
    failing = {"many": {"type": "for_each", "range": 1500}, "no": {"type": "fail"}}
    (tmp_path / "sub.json").write_text(json.dumps({"nodes": failing, "edges": ["many -> no"]}))
    flow = mapped({"type": "workflow", "file": "sub.json"}, {"range": 2}, {"tolerate": "all"})
    if around == "branch":
        nodes = {"each": {"type": "for_each", "range": 2}, **failing, "all": {"type": "collect", "tolerate": "all"}}
        flow = {"nodes": nodes, "edges": ["each -> many -> no", "each -> all"]}
    progress = fanfold.run(flow, store="none").progress
    assert (progress.tolerated, progress.causes[0].count) == (3000, 3000)


class Gauge:
    """A step that notes how many more threads and descriptors the process has than when this was made."""

    def __init__(self):
        self._before = self._count()
        self.threads = self.descriptors = 0

    def _count(self):
        return threading.active_count(), psutil.Process().num_fds()

    async def __call__(self, value):
        threads, descriptors = self._count()
        self.threads = max(self.threads, threads - self._before[0])
        self.descriptors = max(self.descriptors, descriptors - self._before[1])
        return "x" * 70_000


def test_many_item_files_and_results_files_need_few_threads_and_descriptors(tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.txt").write_text("a\nb\n")
    gauge = Gauge()
    flow = chain(
        files={"type": "for_each", "glob": "*.txt"},
        rows={"type": "for_each", "file": "{{ $item }}"},
        work=python(gauge),
        one={"type": "collect", "to": "{{ $item }}.jsonl"},
        all={"type": "collect"},
    )
    assert [written["count"] for written in fanfold.run(flow, store="none").output] == [2] * 200
    assert (gauge.threads < 12, gauge.descriptors < 25) == (True, True), vars(gauge)


def test_idle_connections_do_not_pile_up_with_the_hosts():
    open_now, most = set(), []

    async def answer(reader, writer):
        open_now.add(writer)
        most.append(len(open_now))
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        open_now.remove(writer)

    async def scenario():
        async with contextlib.AsyncExitStack() as servers:
            listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(100)]
            for listener in listeners:
                await servers.enter_async_context(await asyncio.start_server(answer, sock=listener))
            urls = [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
            flow = mapped({"type": "http", "url": "{{ $item }}"}, concurrency=2)
            return (await outcome(fanfold.arun(flow, urls + urls[-1:] * 50, store="none"))).output

    assert (asyncio.run(scenario()), max(most) < 30, len(most) < 105) == (["ok"] * 150, True, True)


def test_large_arguments_that_wait_for_a_slow_step_and_their_failures(tmp_path):
    def refuse(text):
        raise ValueError(text[:5])

    def flow(second):
        each, gather = {"type": "for_each", "range": COUNT}, {"type": "collect", "tolerate": "all"}
        return chain({"concurrency": 4}, each=each, fetch=python(large), second=python(second), all=gather)

    gc.disable()
    try:
        with at_most(MOST_BYTES):
            assert fanfold.run(flow(refuse), run_id="r").progress.tolerated == COUNT
    finally:
        gc.enable()
    with at_most(MOST_BYTES):
        output = fanfold.run(flow(lambda text: int(text[-5:])), run_id="r", retry=True).output
    assert output == list(range(COUNT))
