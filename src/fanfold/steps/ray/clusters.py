"""One engine's relays: one for each cluster and folder, replaced when it is lost or the folder changes."""

import asyncio
import importlib.util
import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.base.values import Json
from fanfold.errors import FanfoldError, InputError, StepError, missing_extra
from fanfold.steps.ray import shipment, wire
from fanfold.steps.ray.link import Link

_ADDRESS = re.compile(r"auto|(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>\d{1,5})", re.ASCII)
_SECONDS_TO_ANSWER = 3
_SECONDS_TO_JOIN = 25
_BYTES_SHIPPED_A_SECOND = 5e6
_SECONDS_BETWEEN_SWEEPS = 60


class Target(NamedTuple):
    address: str
    folder: Path
    ship: tuple[str, ...]


@dataclass
class _Joined:
    link: Link
    stamp: int
    was_used: bool = True


class Clusters:
    def __init__(self, store: Path | None, in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        self._store = store
        self._in_thread = in_thread
        self._current: dict[Target, _Joined] = {}
        self._rejoining: dict[Target, asyncio.Task[Link]] = {}
        self._turns: dict[Target, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._retired: set[Link] = set()
        self._sweeper = asyncio.create_task(self._keep_sweeping())

    async def join(self, target: Target) -> Link:
        """Have the folder on the cluster as it is now. Raises `InputError` if that cannot be done."""
        async with self._turns[target]:
            shipped = await self._in_thread(partial(shipment.take_stock, target.folder, target.ship, self._store))
            joined = self._current.get(target)
            if joined is None or joined.link.is_lost or joined.stamp != shipped.stamp:
                fresh = _Joined(await _connect(target, shipped), shipped.stamp)
                self._retire(target)
                joined = self._current[target] = fresh
                await self._close_retired(at_once=True)
            joined.was_used = True
            return joined.link

    async def run(
        self,
        target: Target,
        function: wire.Function,
        announces_start: bool,
        argument: Json,
        by_keyword: bool,
        on_start: Callable[[], None],
    ) -> Json:
        """Make one attempt. With `announces_start`, `on_start` is called once a worker has taken it."""
        while (joined := self._current.get(target)) is None or joined.link.is_lost:
            await self._rejoin(target)
        joined.was_used = True
        return await joined.link.call(function, argument, by_keyword, on_start if announces_start else None)

    async def close(self) -> None:
        tasks = [self._sweeper, *self._rejoining.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        links = [*self._retired, *(joined.link for joined in self._current.values())]
        await asyncio.gather(*(link.close() for link in links))

    async def _rejoin(self, target: Target) -> None:
        """All the steps that find the cluster gone share one attempt to reach it."""
        if target not in self._rejoining or self._rejoining[target].done():
            self._rejoining[target] = asyncio.create_task(self.join(target))
            # Its steps may all be cancelled before it fails, and asyncio would log an error that nobody took.
            self._rejoining[target].add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.shield(self._rejoining[target])
        except FanfoldError as error:
            raise StepError("Crashed", str(error)) from None

    def _retire(self, target: Target) -> None:
        if joined := self._current.pop(target, None):
            self._retired.add(joined.link)

    async def _close_retired(self, at_once: bool = False) -> None:
        for link in [link for link in self._retired if link.is_idle]:
            await link.close(at_once)
            self._retired.discard(link)

    async def _keep_sweeping(self) -> None:
        """A server must not hold a job on the cluster for each workflow that it has ever run."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
            for target, joined in list(self._current.items()):
                if not joined.was_used and joined.link.is_idle:
                    self._retire(target)
                joined.was_used = not joined.link.is_idle
            await self._close_retired()


async def _connect(target: Target, shipped: shipment.Shipment) -> Link:
    # Ray reads this variable in place of `auto`, and starts a cluster of its own if it says `local`.
    address = (os.environ.get("RAY_ADDRESS") or "auto") if target.address == "auto" else target.address
    await _check_port(address)
    if importlib.util.find_spec("ray") is None:
        raise missing_extra("`run_in: ray`", "ray")
    seconds = _SECONDS_TO_JOIN + shipped.size / _BYTES_SHIPPED_A_SECOND
    try:
        link = Link()
    except OSError as error:
        raise InputError(f"cannot start the process that talks to Ray: {error}") from None
    try:
        try:
            async with asyncio.timeout(seconds):
                await link.connect(wire.Connect(address, str(target.folder), shipped.files))
        except BaseException:
            await link.close(at_once=True)
            raise
    except TimeoutError:
        raise InputError(
            f"{address} did not answer as a Ray cluster within {seconds:.0f} s; give the head's port, "
            "usually 6379, and run fanfold on a machine that belongs to the cluster"
        ) from None
    except StepError as error:
        raise InputError(f"cannot use the Ray cluster at {address}: {error.message}") from None
    return link


async def _check_port(address: str) -> None:
    """Ray itself goes on trying a dead address for about a minute."""
    found = _ADDRESS.fullmatch(address)
    if not found or int(found["port"] or 0) > 65535:
        raise InputError(
            f"'{address}' is not the address of a Ray cluster's head; write HOST:PORT, such as 10.0.0.5:6379, "
            "or `auto`, and run fanfold on a machine that belongs to the cluster"
        )
    if found["host"]:
        try:
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                _, writer = await asyncio.open_connection(found["host"].strip("[]"), int(found["port"]))
        except (OSError, UnicodeError):
            raise InputError(
                f"no Ray cluster answers at {address}; check the address and start the cluster, "
                "or run the steps here with --run-in process"
            ) from None
        writer.close()
