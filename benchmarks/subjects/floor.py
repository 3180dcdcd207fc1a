"""The least that durability can cost: a pool of tasks that syncs each result to SQLite before it is used.

There is one commit for each turn of the event loop, and no graph, run record, retry or recovery.
"""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial

import orjson

from benchmarks.subjects import harness, steps

_WORKERS = 100


class Floor:
    def __init__(self) -> None:
        self._database = sqlite3.connect("floor.db")
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "CREATE TABLE journal (id INTEGER PRIMARY KEY, body BLOB)"
        )
        self._rows: list[tuple[bytes]] = []
        self._waiters: list[asyncio.Future[None]] = []

    async def _record(self, value: int, index: int = 0) -> int:
        loop = asyncio.get_running_loop()
        if not self._rows:
            loop.call_soon(self._commit)
        self._rows.append((orjson.dumps({"run": "0123456789abcdef", "node": "step", "item": index, "output": value}),))
        self._waiters.append(committed := loop.create_future())
        await committed
        return value

    def _commit(self) -> None:
        with self._database:
            self._database.executemany("INSERT INTO journal (body) VALUES (?)", self._rows)
        for waiter in self._waiters:
            waiter.set_result(None)
        self._rows, self._waiters = [], []

    async def map(self, step: Callable[[int], Awaitable[int]], size: int, workers: int) -> list[int]:
        results, items = [0] * size, iter(range(size))

        async def work() -> None:
            for x in items:
                results[x] = await self._record(await step(x), x)

        await asyncio.gather(*(work() for _ in range(workers)))
        return results

    async def chain(self, size: int) -> int:
        x = 0
        for _ in range(size):
            x = await self._record(x + 1)
        return x

    async def fork_join(self) -> int:
        x = await self._record(1)
        return await self._record(sum(await asyncio.gather(*(self._record(x + amount) for amount in (1, 2, 3)))))


if __name__ == "__main__":
    floor = Floor()
    builders: harness.Builders = {
        "map": lambda size: partial(floor.map, steps.double_async, size, _WORKERS),
        "awaiting": lambda size: partial(floor.map, steps.yield_and_double_async, size, _WORKERS),
        "waits": lambda size: partial(floor.map, steps.wait_and_double_async, size, harness.AT_ONCE),
        "chain": lambda size: partial(floor.chain, size),
        "fork_join": lambda _: floor.fork_join,
    }
    harness.report(asyncio.run(harness.measure_async(builders)))
