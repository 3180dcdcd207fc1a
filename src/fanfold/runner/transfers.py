"""Carries out the requests that read a split's items or write a join's files."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from fanfold.files.items import matching_paths, read_items
from fanfold.files.results import Spool
from fanfold.machine.failures import Fault
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.machine.sinks import Sink
from fanfold.runner import clock
from fanfold.runner.attempts import fault_of
from fanfold.runner.threads import Threads
from fanfold.steps.python import step_error
from fanfold.values import Json, encode

Feed = Callable[[int], Awaitable[Json]]
"""Gives a chunk of up to so many items, for a run whose items come from the caller."""

_encode_lines = msgspec.json.Encoder().encode_lines
_BYTES_WORTH_A_WRITE = 256 * 1024


def read(argument: Json, folder: Path) -> Json:
    """Answer a request for items from files. This blocks."""
    if "glob" in argument:
        return matching_paths(argument["glob"], folder)
    return read_items(folder / argument["file"], argument["options"], argument["cursor"], argument["most"])


class Transfers:
    def __init__(
        self,
        machine: Machine,
        folder: Path,
        feed: Feed | None,
        threads: Threads,
        answer: Callable[[Request, float, bytes | Fault], None],
    ) -> None:
        self._machine = machine
        self._folder = folder
        self._feed = feed
        self._threads = threads
        self._answer = answer
        self._spools: dict[Sink, tuple[Spool, bytearray]] = {}
        self._feeding: asyncio.Future[Json] | None = None
        self._unfinished: set[asyncio.Future[Any]] = set()

    async def spool_rows(self) -> None:
        """Take the rows that joins have given up, so that they are not all held in memory."""
        sinks = self._machine.changed_sinks
        while sinks:
            sink, _ = sinks.popitem()
            if sink not in self._spools:
                self._spools[sink] = Spool(self._folder / sink.path), bytearray()
            spool, lines = self._spools[sink]
            lines += _encode_lines(sink.rows)
            sink.rows.clear()
            if sink.is_closed:
                del self._spools[sink]
                spool.close()
            elif len(lines) >= _BYTES_WORTH_A_WRITE:
                await self._threads.call(partial(spool.append, bytes(lines)))
                lines.clear()

    def start(self, request: Request) -> None:
        argument = request.argument
        future: asyncio.Future[Json]
        if request.kind == Kind.WRITE:
            sink = self._machine.sinks[request.address, argument]
            future = self._threads.call(partial(_publish, *self._spools.pop(sink)))
        elif "feed" in argument:
            assert self._feed is not None
            future = self._feeding = asyncio.ensure_future(self._feed(argument["most"]))
        else:
            future = self._threads.call(partial(read, argument, self._folder))
        self._unfinished.add(future)
        future.add_done_callback(partial(self._ended, request, clock.now()))

    def _ended(self, request: Request, started: float, future: asyncio.Future[Json]) -> None:
        self._unfinished.discard(future)
        if future.cancelled():
            return None
        if (exception := future.exception()) is None:
            return self._answer(request, started, encode(future.result()))
        return self._answer(request, started, fault_of(step_error(exception)))

    async def close(self) -> None:
        for spool, _ in self._spools.values():
            spool.close()
        if self._feeding is not None and self._feeding.cancel():
            await asyncio.wait([self._feeding])
        for future in self._unfinished:
            future.cancel()


def _publish(spool: Spool, last_lines: bytearray) -> Json:
    try:
        spool.append(bytes(last_lines))
        return spool.publish()
    finally:
        spool.close()
