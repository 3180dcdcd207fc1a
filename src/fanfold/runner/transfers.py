"""Carries out the requests that read a split's items or write a join's files."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from fanfold.base import limits
from fanfold.base.values import Json, encode
from fanfold.errors import StepError, StoreError
from fanfold.files.atomic import Replacement, sync_folders
from fanfold.files.errors import reporting
from fanfold.files.items import matching_paths, read_items
from fanfold.files.results import Spool
from fanfold.files.writer import Writer
from fanfold.machine.failures import Fault
from fanfold.machine.requests import Kind, Request
from fanfold.runner import clock
from fanfold.runner.attempts import fault_of
from fanfold.runner.threads import Threads
from fanfold.steps.python.function import step_error

Feed = Callable[[int], Awaitable[Json]]
"""Gives a chunk of up to so many items, for a run whose items come from the caller."""

Answer = Callable[[Request, float, Callable[[], bytes | Fault]], None]
"""Takes a request, when it began, and a function that gives its answer. That is called only if it is still wanted."""

_MOST_AT_ONCE = 4
"""Each takes a thread and a file or two, and a run may have a thousand to read or write."""
_WINDOW_BYTES = 64 * limits.MB
_LARGE_ITEM_BYTES = 16 * 1024


def read(argument: Json, folder: Path) -> Json:
    """Answer a request for items from files. This blocks."""
    if "glob" in argument:
        return matching_paths(argument["glob"], folder)
    return read_items(folder / argument["file"], argument["options"], argument["cursor"], argument["most"])


class Transfers:
    def __init__(self, writer: Writer, feed: Feed | None, threads: Threads, answer: Answer, slots: int) -> None:
        self._writer = writer
        self._feed = feed
        self._threads = threads
        self._answer = answer
        self._slots = slots
        self._queued: deque[Request] = deque()
        self._feeding: asyncio.Future[Json] | None = None
        self._under_way: dict[asyncio.Future[Any], Spool | None] = {}
        self._unpublished: dict[Request, Replacement] = {}

    def start(self, request: Request) -> None:
        if request.kind == Kind.READ and "feed" in request.argument:
            assert self._feed is not None
            self._feeding = asyncio.ensure_future(self._feed(request.argument["most"]))
            self._feeding.add_done_callback(partial(self._ended, request, clock.now()))
        else:
            self._queued.append(request)
            self._start_queued()

    def withdraw(self, request: Request) -> None:
        if replacement := self._unpublished.pop(request, None):
            replacement.close()
            self._start_queued()

    def _start_queued(self) -> None:
        while self._queued and len(self._under_way) + len(self._unpublished) < _MOST_AT_ONCE:
            if not (request := self._queued.popleft()).is_open:
                continue
            if request.kind == Kind.WRITE:
                spool = cast(Spool, request.machine.sinks[request.address, request.argument].rows)
                future = self._threads.call(spool.write)
            else:
                spool, future = None, self._threads.call(partial(read, request.argument, self._writer.folder))
            self._under_way[future] = spool
            future.add_done_callback(partial(self._ended, request, clock.now()))

    def _ended(self, request: Request, started: float, future: asyncio.Future[Any]) -> None:
        self._under_way.pop(future, None)
        if future.cancelled():
            return
        if (exception := future.exception()) is not None:
            self._answer(request, started, partial(fault_of, step_error(exception)))
        elif request.kind == Kind.READ:
            self._answer(request, started, partial(self._encode_items, future.result()))
        elif request.is_open:
            self._unpublished[request], description = future.result()
            self._answer(request, started, partial(self._publish, request, description))
        else:
            future.result()[0].close()
        self._start_queued()

    def _encode_items(self, found: Json) -> bytes:
        """A chunk of large items also says how many of them fit in memory, which narrows its split's window."""
        encoded = encode(found)
        if type(found) is list or len(encoded) <= _LARGE_ITEM_BYTES * max(len(found["items"]), 1):
            return encoded
        return encode(found | {"fitting": _WINDOW_BYTES * len(found["items"]) // len(encoded), "slots": self._slots})

    def _publish(self, request: Request, description: Json) -> bytes | Fault:
        """The file takes its place only now, as the machine is told, so a run that has stopped replaces nothing."""
        try:
            with reporting(self._writer.folder / request.argument, "written"):
                self._writer.publish(self._unpublished[request], request.address)
        except StepError as error:
            return fault_of(error)
        finally:
            self.withdraw(request)
        return encode(description)

    async def sync_folders(self) -> None:
        """Make the files that have been replaced durable. Call this before the commit that records them."""
        folders, self._writer.unsynced_folders = self._writer.unsynced_folders, set()
        try:
            await self._threads.call(partial(sync_folders, folders))
        except OSError as error:
            raise StoreError(f"cannot sync {min(folders)}: {error.strerror}; check the disk") from None

    async def close(self) -> None:
        self._queued.clear()
        if self._feeding is not None and self._feeding.cancel():
            await asyncio.wait([self._feeding])
        for future, spool in self._under_way.items():
            if spool is None:
                future.cancel()
            else:
                spool.discard()
        if self._under_way:
            await asyncio.wait(self._under_way)  # A write that is cut short removes its part.
        for request in list(self._unpublished):
            self.withdraw(request)
        self._writer.close()


def written_path(request: Request) -> str | None:
    """The file that a request has written, if it has succeeded."""
    if request.kind == Kind.WRITE:
        return str(request.argument)
    path = request.argument.get("to") if request.node.type == "http" else None
    return None if path is None else str(path)
