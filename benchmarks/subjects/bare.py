"""The same work with no engine and no record: a thread pool, a plain loop, and aiohttp."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp

from benchmarks.subjects import harness, server, steps


async def fetch_all(session: aiohttp.ClientSession, size: int) -> list[int]:
    results, items = [0] * size, iter(range(size))

    async def work() -> None:
        for x in items:
            async with session.get(f"/double/{x}") as response:
                results[x] = await response.json()

    await asyncio.gather(*(work() for _ in range(harness.AT_ONCE)))
    return results


async def measure_http() -> harness.Figures:
    with server.running() as url:
        connector = aiohttp.TCPConnector(limit=harness.AT_ONCE)
        async with aiohttp.ClientSession(url, connector=connector, raise_for_status=True) as session:
            return await harness.measure_async({"http": lambda size: partial(fetch_all, session, size)})


if __name__ == "__main__":
    threads = ThreadPoolExecutor()
    builders: harness.Builders = {
        "threads": lambda size: lambda: list(threads.map(steps.double, range(size))),
        "cpu": lambda size: lambda: [steps.burn(x) for x in range(size)],
    }
    harness.report(asyncio.run(measure_http()) if harness.asked()[0] == "http" else harness.measure(builders))
