"""DBOS on SQLite, with concurrent async steps in one workflow."""

import asyncio
import contextlib
import sqlite3
from functools import partial

from dbos import DBOS

from benchmarks.subjects import harness, steps

double = DBOS.step()(steps.double_async)
wait_and_double = DBOS.step()(steps.wait_and_double_async)
add = DBOS.step()(steps.add_async)
total = DBOS.step()(steps.total_async)


@DBOS.workflow()
async def map_(size: int) -> list[int]:
    return await asyncio.gather(*map(double, range(size)))


@DBOS.workflow()
async def waits(size: int) -> list[int]:
    slots = asyncio.Semaphore(harness.AT_ONCE)  # First in, first out, as DBOS needs steps to start in a fixed order.

    async def in_turn(x: int) -> int:
        async with slots:
            return await wait_and_double(x)

    return await asyncio.gather(*map(in_turn, range(size)))


@DBOS.workflow()
async def chain(size: int) -> int:
    x = 0
    for _ in range(size):
        x = await add(x)
    return x


@DBOS.workflow()
async def fork_join() -> int:
    x = await add(0)
    return await total(await asyncio.gather(*(add(x, amount) for amount in (1, 2, 3))))


async def main() -> None:
    builders: harness.Builders = {
        "map": lambda size: partial(map_, size),
        "waits": lambda size: partial(waits, size),
        "chain": lambda size: partial(chain, size),
        "fork_join": lambda _: fork_join,
    }
    harness.report(await harness.measure_async(builders))


if __name__ == "__main__":
    with contextlib.closing(sqlite3.connect("dbos.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")  # As in the floor and fanfold. It is as durable, and faster.
    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "enable_otlp": False})
    DBOS.launch()
    asyncio.run(main())
