"""Worlds in which no step runs and nothing is written."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import asdict

from fanfold.base.exact import encode_exactly
from fanfold.base.values import Json
from fanfold.errors import Conflict
from fanfold.files.sources import Chunk
from fanfold.machine.effects import Effects, Item, Kind, Request
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.driver import Driver, World
from fanfold.runner.earlier_tries import read_earlier_tries
from fanfold.runner.file_requests import Sources
from fanfold.runner.job import ItemListener, Job
from fanfold.runner.replay import Replay
from fanfold.runner.reuse.reuse import Reuse
from fanfold.runner.shelf import Shelf
from fanfold.store.records import Entry, Event

_MOST_UNANSWERED = 50_000
"""Each request that has no record keeps its item open, so counting stops here."""


class RetryPlan(Struct, frozen=True, omit_defaults=True):
    """What a retry is known to do. Steps that follow one that must run cannot be known yet."""

    reused: int
    to_run: int
    undoes_first: bool = False
    """The last try's undoing is unfinished. What it goes on to undo counts as `reused` here, but will run again."""


async def dry_run(job: Job, reuse: Reuse, in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]) -> RetryPlan:
    """Work out how much of a retry is already answered."""
    with contextlib.closing(Sources(job.writer.folder)) as sources:
        world, shelf = _Counting(lambda argument: in_thread(partial(sources.read, argument))), Shelf(job.settings)
        await Driver(job, job.machine(shelf, reuse.matcher, is_dry_run=True), world, shelf, patience=0).drive(
            None, reuse
        )
    to_run = sum(request.kind == Kind.STEP and not request.is_unwanted for request in world.unanswered)
    return RetryPlan(reuse.count_reused().total(), to_run)


async def replay_items(job: Job, store: AsyncStore, run: int, try_key: int) -> None:
    """Give the items of a run that is over to the job's listener."""
    assert job.on_items is not None
    shelf, reuse = Shelf(job.settings), await read_earlier_tries(store, job, run, try_key)
    with contextlib.closing(reuse) if reuse else contextlib.nullcontext():
        replay = await Replay.read(store, job, try_key, reuse.matcher if reuse else None)
        await Driver(job, job.machine(shelf, replay.matcher), _Streaming(job.hand_over), shelf).drive(replay, reuse)


class _Counting(World):
    def __init__(self, read: Callable[[Json], Awaitable[Chunk]]) -> None:
        super().__init__()
        self.unanswered: set[Request] = set()
        self._read = read

    def take(self, effects: Effects) -> None:
        self.unanswered.difference_update(effects.withdrawn)
        for request in effects.requests:
            if request.kind == Kind.STEP:
                request.argument = request.scope = None  # It may be large, and will not be used.

    async def act(self, requests: list[Request], position: int, is_idle: bool) -> bool:
        for request in requests:
            if request.kind != Kind.READ:
                self.unanswered.add(request)
            elif request.argument["source"] is not None:
                with contextlib.suppress(Exception):  # The retry itself will report it.
                    form, pickles = encode_exactly(asdict(await self._read(request.argument)))
                    entry = Entry(Event.DONE, request.kind, "", "", "", 0, 0, Raw(form), pickles=pickles)
                    self.news.append((request, entry, None))
        await asyncio.sleep(0)
        return (is_idle and not self.news) or len(self.unanswered) >= _MOST_UNANSWERED


class _Streaming(World):
    def __init__(self, listener: ItemListener) -> None:
        super().__init__()
        self._listener = listener
        self._items: list[Item[Json]] = []

    def reuse(self, request: Request, entry: Entry, position: int) -> bool:
        return False  # The try is over, so what it has not recorded has not happened.

    def refuse(self, conflict: Conflict) -> None:
        pass

    def take(self, effects: Effects) -> None:
        self._items += effects.streamed_items

    async def act(self, requests: list[Request], position: int, is_idle: bool) -> bool:
        items, self._items = self._items, []
        await (self._listener(items) if items else asyncio.sleep(0))
        return is_idle
