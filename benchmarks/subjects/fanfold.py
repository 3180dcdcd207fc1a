"""fanfold through its public Python API, with the default durability."""

import asyncio
import contextlib
import sqlite3
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import fanfold
from benchmarks.subjects import harness, server, steps
from benchmarks.subjects.harness import AT_ONCE, INNER_ITEMS, Figures, Work, check

Shape = dict[str, Any]

_STORE = "runs.db"
_SETTLE_SECONDS = 1
_SMALL_RUNS = 30
_COLLECT = {"type": "collect"}
_SUM = {"type": "reduce", "initial": 0, "step": "$acc + $input"}


def python(call: Any, **settings: Any) -> Shape:
    return {"type": "python", "call": call, **settings}


def in_a_row(**nodes: Shape) -> Shape:
    return {"nodes": nodes, "edges": [" -> ".join(nodes)]}


def for_each(**settings: Any) -> Shape:
    return {"type": "for_each", **settings}


FORK_JOIN = {
    "nodes": {
        "first": python(steps.add_async),
        **{f"add{amount}": python(partial(steps.add_async, amount=amount)) for amount in (1, 2, 3)},
        "parts": _COLLECT,
        "total": python(steps.total_async),
    },
    "edges": ["first -> add1, add2, add3 -> parts -> total"],
}


async def kilobyte(x: int) -> str:
    return steps.kilobyte(x)


async def multiply(x: int, factor: int) -> int:
    return x * factor


async def refuse(x: int) -> int:
    raise ConnectionError("try again later")


def stored_bytes() -> int:
    """The size of the database, counting each page once whether or not it is still in the write-ahead log."""
    with contextlib.closing(sqlite3.connect(f"file:{_STORE}?mode=ro", uri=True)) as database:
        return int(
            database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )


class Subject:
    def __init__(self, engine: fanfold.Engine, stored_bytes: Callable[[], int] = stored_bytes) -> None:
        self._engine = engine
        self._stored_bytes = stored_bytes
        self._stored_before = 0

    def _work(self, shape: Shape, input: Any) -> Work:
        flow = fanfold.load(shape)
        self._stored_before = self._stored_bytes()

        async def run() -> Any:
            return (await self._engine.run(flow, input)).output

        return run

    def _map(self, step: Shape, size: int, **settings: Any) -> Work:
        return self._work(in_a_row(each=for_each(**settings), step=step, results=_COLLECT), list(range(size)))

    def _pooled(self, limits: Shape, size: int) -> Work:
        shape = in_a_row(each=for_each(), step=python(steps.double_async, pool="api"), results=_COLLECT)
        return self._work(shape | {"pools": {"api": limits}}, list(range(size)))

    def _nested(self, size: int) -> Work:
        step = python(steps.double_async)
        shape = in_a_row(outer=for_each(), inner=for_each(), step=step, row=_COLLECT, rows=_COLLECT)
        return self._work(shape, [list(range(INNER_ITEMS)) for _ in range(size // INNER_ITEMS)])

    def _large_variable(self, size: int) -> Work:
        table = [{"factor": 2, "note": f"{n:078}"} for n in range(100_000)]  # 10 MB as JSON.
        step = python(multiply, args={"x": "{{ $item }}", "factor": "{{ $var.table[$index].factor }}"})
        shape = in_a_row(each=for_each(items="$var.numbers"), step=step, results=_COLLECT)
        return self._work(shape, {"numbers": list(range(size)), "table": table})

    def _paged(self, url: str, step: Shape, size: int) -> Work:
        fetch = {"type": "http", "url": f"{url}/below/{size}", "query": {"from": "{{ $cursor }}"}}
        pages = {"step": fetch, "items": "$page.items", "next": "$page.next"}
        each = for_each(pages=pages, concurrency=server.PAGE_ITEMS)
        return self._work(in_a_row(each=each, step=step, results=_COLLECT), None)

    async def _pages(self, is_together: bool) -> Figures:
        """Fetching and processing at once, or else the longer of the two, each on its own."""
        with server.running() as url:
            slow = {"type": "http", "url": url + "/slow/{{ $item }}"}
            if is_together:
                return await harness.measure_async({"pages": partial(self._paged, url, slow)})
            fetching = partial(self._paged, url, {"type": "transform", "value": "{{ $item * 2 }}"})
            processing = partial(self._map, slow, concurrency=server.PAGE_ITEMS)
            alone = [await harness.measure_async({"pages_apart": work}) for work in (fetching, processing)]
        return max(alone, key=lambda figures: figures["seconds"])

    def _chain(self, size: int) -> Work:
        return self._work(in_a_row(**{f"add{n}": python(steps.add_async) for n in range(size)}), 0)

    async def measure(self, work: str, size: int) -> Figures:
        if work == "retrying":
            return await self._stalled(size, python(refuse, retries=1, retry_delay="1h"))
        if work == "rate_limited":
            return await self._stalled(size, python(steps.double_async, pool="api"), pools={"api": {"rate": "1/h"}})
        if work in ("pages", "pages_apart"):
            return await self._pages(is_together=work == "pages")
        if work == "beside_huge":
            return await self._beside_huge(size)
        with server.running() if work == "http" else contextlib.nullcontext("") as url:
            request = {"type": "http", "url": url + "/double/{{ $item }}"}
            builders: harness.Builders = {
                "map": partial(self._map, python(steps.double_async)),
                "awaiting": partial(self._map, python(steps.yield_and_double_async)),
                "pool_rate": partial(self._pooled, {"rate": "10000000/s"}),
                "pool_places": partial(self._pooled, {"concurrency": 64}),
                "waits": partial(self._map, python(steps.wait_and_double_async), concurrency=AT_ONCE),
                "threads": partial(self._map, python(steps.double)),
                "http": partial(self._map, request, concurrency=AT_ONCE),
                "cpu": partial(self._map, python(f"{steps.__name__}:burn", run_in="process")),
                "large_results": partial(self._map, python(kilobyte)),
                "large_variable": self._large_variable,
                "nested": self._nested,
                "chain": self._chain,
                "fork_join": lambda _: self._work(FORK_JOIN, 0),
            }
            figures = await harness.measure_async(builders)
        return figures | {"stored": self._stored_bytes() - self._stored_before}

    async def _start_sum(self, size: int, step: Shape, **settings: Any) -> fanfold.Run[Any]:
        run = await self._engine.start(in_a_row(each=for_each(range=size), step=step, total=_SUM) | settings)
        await asyncio.sleep(_SETTLE_SECONDS)
        return run

    async def _stalled(self, size: int, step: Shape, **settings: Any) -> Figures:
        """Peak memory once a run has taken on all that it will, and none of that can go on."""
        run, before = await self._start_sum(size, step, **settings), None
        while (counts := next(node for node in run.progress.nodes if node.node == "step")) != before:
            before = counts
            await asyncio.sleep(_SETTLE_SECONDS / 4)
        check(counts.waiting > 0 and counts.done <= 1 and not counts.running, f"the items do not all wait: {counts}")
        return {"peak": harness.peak_bytes()}

    async def _beside_huge(self, size: int) -> Figures:
        small, times = self._work(FORK_JOIN, 0), []
        await small()
        huge = await self._start_sum(size, python(steps.double_async))
        for _ in range(_SMALL_RUNS):
            started = time.perf_counter()
            result = await small()
            times.append(time.perf_counter() - started)
            check(result == harness.expected("fork_join", 1), f"wrong result: {result}")
        check(any(node.done for node in huge.progress.nodes), "the huge run did nothing")
        started = time.perf_counter()
        status = (await self._engine.cancel(huge)).status
        cancel = time.perf_counter() - started
        check(status == "cancelled", f"the huge run is {status}")
        return {"seconds": statistics.median(times), "slowest_seconds": max(times), "cancel_seconds": cancel}


async def main() -> Figures:
    async with fanfold.Engine(_STORE) as engine:
        return await Subject(engine).measure(*harness.asked())


if __name__ == "__main__":
    harness.report(asyncio.run(main()))
