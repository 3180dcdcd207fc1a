"""Carries out the requests that read a split's items or write a join's files."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from fanfold.base import limits
from fanfold.base.exact import Encoded, encode_exactly
from fanfold.base.forms import to_json
from fanfold.base.shape import NotJson
from fanfold.base.values import Json, flattened
from fanfold.document.registries import ITEM_SOURCES
from fanfold.errors import StepError, StoreError
from fanfold.files.atomic import Replacement, sync_folders
from fanfold.files.errors import reporting
from fanfold.files.results import Spool
from fanfold.files.scratch import Scratch
from fanfold.files.sources import Chunk, ItemSource
from fanfold.machine.effects import Effects, Held, Kind, Request
from fanfold.runner import clock
from fanfold.runner.job import Job
from fanfold.runner.reuse.item_files import digest_or_nothing
from fanfold.runner.threads import Threads
from fanfold.steps.python.function import step_error
from fanfold.store.records import ItemFile

Report = Callable[[Request, float, Callable[[], Encoded | StepError]], None]
"""Takes a request, when it began, and a function that gives its answer. That is called only if it is still wanted."""

Announce = Callable[[str, str, Callable[[], None]], None]
"""Takes the path and the digest of a file that is about to replace another, and what to call once that is recorded.

The other may be the run's own item file. A resume must know it for the run's work, and not take it for an edit.
"""

_MOST_AT_ONCE = 4
"""Each takes a thread and a file or two, and a run may have a thousand to read or write."""
_WRITING_SETTINGS: tuple[str, ...] = ("sheet", "escape_formulas")
_SECONDS_TO_STOP_WRITING = 3
_COARSEST_FILE_TIME_SECONDS = 2
_WINDOW_BYTES = 64 * limits.MB
_LARGE_ITEM_BYTES = 16 * 1024


class Sources:
    """The item sources of one run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sources: dict[str, ItemSource] = {}

    def read(self, argument: Json) -> Chunk:
        """Answer a request for items. This blocks."""
        name = argument["source"]
        source = self._sources.get(name) or self._sources.setdefault(name, ITEM_SOURCES[name](self._folder))
        chunk = source.read(argument["settings"], argument["cursor"], argument["most"])
        if not isinstance(chunk, Chunk) or not isinstance(chunk.items, list | tuple):
            raise StepError("TypeError", f"the source `{name}` must return a Chunk whose `items` are a list")
        try:
            if not source.gives_json:
                chunk.items, chunk.cursor = to_json(chunk.items), to_json(chunk.cursor)
        except NotJson as error:
            raise StepError("ValueError", error.describe(f"what `{name}` gave: items")) from None
        return chunk

    def close(self) -> None:
        for name, source in self._sources.items():
            with ITEM_SOURCES.closing(name):
                source.close()


class FileRequests:
    def __init__(self, job: Job, threads: Threads, report: Report, announce: Announce) -> None:
        self._job, self._writer = job, job.writer
        self._writer.is_trial = job.settings.item_limit is not None
        self.has_sources = any(node.source for plan in job.plan.with_subplans() for node in plan.order)
        self._began = time.time()
        self._threads = threads
        self._report, self._announce = report, announce
        self._sources = Sources(job.writer.folder)
        self._scratch = Scratch()
        self._spools: dict[tuple[str, str], Spool] = {}
        """By their join's address and their path."""
        self._queued: deque[Request] = deque()
        self._feeding: asyncio.Future[Chunk] | None = None
        self._under_way: dict[asyncio.Future[Any], Spool | None] = {}
        self._unpublished: dict[Request, Replacement] = {}

    def take_rows(self, effects: Effects) -> None:
        for file, rows in effects.rows.items():
            spool = self._spool(file.address, file.path, file.holds_errors)
            for are_held, alike in groupby(rows, lambda kept: isinstance(kept, Held)):
                # What is held may be large, so it is read one value at a time.
                for values in ([kept.read()] for kept in alike) if are_held else [list(alike)]:
                    spool.extend([row for value in values for row in flattened(value)] if file.flattens else values)
        for file in effects.closed_files:
            if closed := self._spools.pop((file.address, file.path), None):
                closed.discard()

    def _spool(self, address: str, path: str, are_errors: bool = False) -> Spool:
        if (address, path) not in self._spools:
            pickler = self._job.workflow.pickler
            self._spools[address, path] = Spool(self._writer.folder / path, self._scratch, pickler, are_errors)
        return self._spools[address, path]

    def start(self, request: Request) -> None:
        if request.kind == Kind.READ and request.argument["source"] is None:
            assert self._job.workflow.feed is not None
            self._feeding = asyncio.ensure_future(self._job.workflow.feed(request.argument["most"]))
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
            spool = self._spool(request.address, request.argument) if request.kind == Kind.WRITE else None
            future: asyncio.Future[Any]
            if spool is None:
                future = self._threads.call(partial(self._sources.read, request.argument))
            else:
                future = self._threads.call(partial(self._write, spool, request))
            self._under_way[future] = spool
            future.add_done_callback(partial(self._ended, request, clock.now()))

    def _write(self, spool: Spool, request: Request) -> tuple[Replacement, dict[str, Json]]:
        """This blocks."""
        path, written = self._writer.destination(request.argument), request.node.settings
        settings = {name: written[name] for name in _WRITING_SETTINGS if name in written}
        replacement, description = spool.write(self._writer.folder / path, settings)
        notes = [f"{path}: {note}" for note in spool.notes]
        if path != request.argument:
            description["path"] = path
            notes.append(f"wrote {path}, since a run with --limit does not replace {request.argument}")
        return replacement, (description | {"notes": notes}) if notes else description

    def _ended(self, request: Request, started: float, future: asyncio.Future[Any]) -> None:
        self._under_way.pop(future, None)
        if future.cancelled():
            return
        if (exception := future.exception()) is not None:
            self._report(request, started, partial(step_error, exception))
        elif request.kind == Kind.READ:
            self._report(request, started, partial(self._encode_chunk, future.result()))
        elif request.is_open:
            self._unpublished[request], description = future.result()
            publish = partial(self._report, request, started, partial(self._publish, request, description))
            if self._unpublished[request].target.exists():
                path = os.path.normpath(description.get("path", request.argument))
                self._announce(path, description["sha256"], publish)
            else:
                publish()
        else:
            future.result()[0].close()
        self._start_queued()

    def _encode_chunk(self, chunk: Chunk) -> Encoded:
        """A chunk of large items also says how many of them fit in memory, which narrows its split's window."""
        encoded = encode_exactly(asdict(chunk))
        if (size := sum(map(len, encoded))) <= _LARGE_ITEM_BYTES * max(len(chunk.items), 1):
            return encoded
        fitting = _WINDOW_BYTES * len(chunk.items) // size
        return encode_exactly(asdict(chunk) | {"fitting": fitting, "slots": self._job.slots})

    def _publish(self, request: Request, description: Json) -> Encoded | StepError:
        """The file takes its place only now, as the machine is told, so a run that has stopped replaces nothing."""
        try:
            with reporting(self._writer.folder / request.argument, "written"):
                self._writer.publish(self._unpublished[request], request.address)
        except StepError as error:
            return error
        finally:
            self.withdraw(request)
        return encode_exactly(description)

    async def digests_as_left(self, files: list[ItemFile]) -> list[tuple[str, str]]:
        """Return the path and the digest of each item file that may have changed while the run was driven."""

        def is_touched(path: Path) -> bool:
            return not path.exists() or path.stat().st_ctime > self._began - _COARSEST_FILE_TIME_SECONDS

        paths = {file.path: self._writer.folder / file.path for file in files}
        return await self._threads.call(
            lambda: [(name, digest_or_nothing(path)) for name, path in paths.items() if is_touched(path)]
        )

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
            # A write that is cut short removes its part. One that is stuck must not keep the run from stopping.
            await asyncio.wait(self._under_way, timeout=_SECONDS_TO_STOP_WRITING)
        for request in list(self._unpublished):
            self.withdraw(request)
        for each in (self._writer, self._scratch, self._sources):
            each.close()
