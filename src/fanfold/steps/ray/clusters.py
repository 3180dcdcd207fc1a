"""One engine's relays: one for each cluster and folder, replaced when it is lost or the folder changes."""

import asyncio
import importlib.util
import os
import pickle
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.base.pickling import Pickler
from fanfold.errors import FanfoldError, InputError, StepError, missing_extra
from fanfold.steps.current import running_step
from fanfold.steps.logs import Hider
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import SECONDS_TO_DIE, inherited_environment
from fanfold.steps.processes.link import Link
from fanfold.steps.python.arguments import Passing
from fanfold.steps.ray import shipment, wire

_ADDRESS = re.compile(r"auto|(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>\d{1,5})", re.ASCII)
_SECONDS_TO_ANSWER = 3
_SECONDS_TO_JOIN = 25
_BYTES_SHIPPED_A_SECOND = 5e6
_SECONDS_BETWEEN_SWEEPS = 60
_SECONDS_TO_EXIT = 10
_RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEDUP_LOGS": "0",  # Ray would take similar lines from different steps for repeats.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_COLOR_PREFIX": "0",
}


class Target(NamedTuple):
    address: str
    folder: Path
    ship: tuple[str, ...]


class _Connection:
    """The engine's side of one relay."""

    def __init__(self, stamp: int) -> None:
        lost = StepError("Crashed", "the connection to the Ray cluster was lost")
        self.link = Link("fanfold.steps.ray.relay", _RAY_DEFAULTS | inherited_environment(), lambda code: lost)
        self.stamp = stamp  # Of the files that it has shipped.
        self.was_used = True  # Since the last sweep.
        self.functions: dict[wire.Function, int] = {}
        self.secrets: set[Hider] = set()
        """Those of its runs since the last sweep. Secrets are masked only while something refers to them."""
        self.earlier_secrets: set[Hider] = set()
        """They are kept for one more sweep, as Ray may forward a print after its run has ended."""

    async def close(self, at_once: bool = False) -> None:
        try:
            if self.link.is_open and not at_once:
                self.link.hang_up()
                await asyncio.wait([self.link.exited], timeout=_SECONDS_TO_EXIT)
        finally:
            self.link.process.kill()
            await asyncio.wait([self.link.exited], timeout=SECONDS_TO_DIE)


class Clusters:
    def __init__(self, store: Path | None, in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        self._store = store
        self._in_thread = in_thread
        self._current: dict[Target, _Connection] = {}
        self._retired: set[_Connection] = set()  # They get no new calls, and are closed once they have none left.
        self._rejoining: dict[Target, asyncio.Task[Link]] = {}
        self._locks: dict[Target, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sweeper = asyncio.create_task(self._keep_sweeping())

    async def join(self, target: Target) -> Link:
        """Put the folder on the cluster as it is now, or raise `InputError`."""
        async with self._locks[target]:
            shipped = await self._in_thread(partial(shipment.find_files, target.folder, target.ship, self._store))
            connection = self._current.get(target)
            if connection is None or not connection.link.is_open or connection.stamp != shipped.stamp:
                connection = await _connect(target, shipped)
                self._retire(target)
                self._current[target] = connection
                await self._close_retired(at_once=True)
            connection.was_used = True
            return connection.link

    async def run(
        self,
        target: Target,
        function: wire.Function,
        pickler: Pickler,
        announces_start: bool,
        passing: Passing,
        argument: Any,
        on_start: Callable[[], None],
    ) -> Any:
        """Make one attempt. With `announces_start`, `on_start` is called once a worker has taken it."""
        while (connection := self._current.get(target)) is None or not connection.link.is_open:
            await self._rejoin(target)
        connection.was_used = True
        link = connection.link
        if (number := connection.functions.get(function)) is None:
            number = connection.functions[function] = next(link.numbers)
            link.send(messages.LOAD, number, pickle.dumps(function))
        kind = messages.ANNOUNCED_CALL if announces_start else messages.CALL
        request = link.ask(kind, messages.encode_call(number, pickler, passing, argument))
        request.on_start = on_start
        try:
            return messages.decode_result(*await asyncio.shield(request.reply), pickler, passing)
        finally:
            if secrets := running_step.get().secrets:
                connection.secrets.add(secrets)
            if not request.reply.done():  # The step was cancelled, and its reply will show that the task has stopped.
                request.on_start = None
                link.send(messages.CANCEL, request.number)
                await asyncio.wait([request.reply], timeout=SECONDS_TO_DIE)

    async def close(self) -> None:
        tasks = [self._sweeper, *self._rejoining.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(connection.close() for connection in (*self._retired, *self._current.values())))

    async def _rejoin(self, target: Target) -> None:
        """All the steps that find the cluster gone share one attempt to reach it."""
        if target not in self._rejoining or self._rejoining[target].done():
            self._rejoining[target] = asyncio.create_task(self.join(target))
            # Its steps may all be cancelled before it fails, and asyncio logs an exception that nobody has read.
            self._rejoining[target].add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.shield(self._rejoining[target])
        except FanfoldError as error:
            raise StepError("Crashed", str(error)) from None

    def _retire(self, target: Target) -> None:
        if connection := self._current.pop(target, None):
            self._retired.add(connection)

    async def _close_retired(self, at_once: bool = False) -> None:
        for connection in [each for each in self._retired if not each.link.unanswered]:
            await connection.close(at_once)
            self._retired.discard(connection)

    async def _keep_sweeping(self) -> None:
        """Close unused relays, or a server would hold a job on the cluster for each workflow that it has ever run."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
            for target, connection in list(self._current.items()):
                if not connection.was_used and not connection.link.unanswered:
                    self._retire(target)
                connection.was_used = bool(connection.link.unanswered)
                connection.earlier_secrets, connection.secrets = connection.secrets, set()
            await self._close_retired()


async def _connect(target: Target, shipped: shipment.Shipment) -> _Connection:
    # Ray reads this variable in place of `auto`, and starts a cluster of its own if it says `local`.
    address = (os.environ.get("RAY_ADDRESS") or "auto") if target.address == "auto" else target.address
    await _check_port(address)
    if importlib.util.find_spec("ray") is None:
        raise missing_extra("`run_in: ray`", "ray")
    seconds = _SECONDS_TO_JOIN + shipped.size / _BYTES_SHIPPED_A_SECOND
    try:
        connection = _Connection(shipped.stamp)
    except OSError as error:
        raise InputError(f"cannot start the process that talks to Ray: {error}") from None
    try:
        try:
            request = connection.link.ask(messages.CONNECT, pickle.dumps((address, str(target.folder), shipped.files)))
            async with asyncio.timeout(seconds):
                messages.check_reply(*await request.reply)
        except BaseException:
            await connection.close(at_once=True)
            raise
    except TimeoutError:
        raise InputError(
            f"{address} did not answer as a Ray cluster within {seconds:.0f} s; give the head's port, "
            "usually 6379, and run fanfold on a machine that belongs to the cluster"
        ) from None
    except StepError as error:
        raise InputError(f"cannot use the Ray cluster at {address}: {error.message}") from None
    return connection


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
