"""Restate's server in a process of its own, and a service in this one whose steps are `ctx.run` calls."""

import asyncio
import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from functools import partial
from pathlib import Path
from typing import Any

import restate
from hypercorn.asyncio import serve
from hypercorn.config import Config

from benchmarks.subjects import harness, steps

# Every port is free in the network namespace that this runs in. The first two are the server's defaults.
_INGRESS, _ADMIN, _SERVICE = "127.0.0.1:8080", "127.0.0.1:9070", "127.0.0.1:9080"
_SECONDS_TO_START = 60

service = restate.Service("bench")


@service.handler(name="map")
async def map_(context: restate.Context, size: int) -> list[int]:
    calls = [context.run_typed("double", steps.double_async, x=x) for x in range(size)]
    return [await call for call in calls]


@service.handler()
async def chain(context: restate.Context, size: int) -> int:
    x = 0
    for _ in range(size):
        x = await context.run_typed("add", steps.add_async, x=x)
    return x


@service.handler()
async def fork_join(context: restate.Context, _: int) -> int:
    x = await context.run_typed("first", steps.add_async, x=0)
    branches = [context.run_typed("add", steps.add_async, x=x, amount=amount) for amount in (1, 2, 3)]
    return await context.run_typed("total", steps.total_async, parts=[await branch for branch in branches])


def post(url: str, body: object) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def start_server() -> None:
    """It ends with this process's group."""
    [program] = Path(sys.prefix).glob("node_modules/@restatedev/restate-server-*/bin/restate-server")
    server = subprocess.Popen([program, "--base-dir", "restate"], stdout=subprocess.DEVNULL)
    deadline = time.monotonic() + _SECONDS_TO_START
    while True:
        try:
            post(f"http://{_ADMIN}/deployments", {"uri": f"http://{_SERVICE}"})
            return
        except urllib.error.URLError as error:
            harness.check(server.poll() is None and time.monotonic() < deadline, f"the server did not start: {error}")
            time.sleep(0.1)


def measure() -> harness.Figures:
    start_server()
    work = harness.asked()[0]
    return harness.measure({work: lambda size: partial(post, f"http://{_INGRESS}/bench/{work}", size)})


async def main() -> None:
    serving = asyncio.create_task(serve(restate.app([service]), Config.from_mapping(bind=[_SERVICE])))
    figures = await asyncio.to_thread(measure)
    harness.check(not serving.done(), "the service has stopped")
    harness.report(figures)


if __name__ == "__main__":
    asyncio.run(main())
