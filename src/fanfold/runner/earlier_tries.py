"""Reads a run's earlier tries, for a later one to reuse."""

import asyncio
import contextlib
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from fanfold.base.exact import decode_exactly
from fanfold.errors import FanfoldError
from fanfold.files.writer import Writer
from fanfold.machine.effects import Effects, Kind, Request
from fanfold.plan.upstream import steps_by_split
from fanfold.plan.workflow import restore
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.driver import Driver, World
from fanfold.runner.job import Job
from fanfold.runner.replay import Replay
from fanfold.runner.reuse.earlier_splits import EarlierSplits
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.reruns import Reruns
from fanfold.runner.reuse.reuse import Reuse
from fanfold.runner.reuse.selection import Selection
from fanfold.runner.reuse.takeover import read_takeovers
from fanfold.runner.shelf import Shelf
from fanfold.store.queries import TryRecord


async def read_earlier_tries(store: AsyncStore, job: Job, run: int, own_key: int | None) -> Reuse | None:
    """Return None for a first try. `own_key` is that of the job's own try, if that has been recorded."""
    blocking = store.blocking
    earlier = [record for record in await store.call(blocking.tries, run) if record.key != own_key]
    if not earlier:
        return None
    # A call that is still finishing will add to its try's journal.
    unfinished = {call.try_key for call in await store.call(blocking.finishing_calls, run)}
    numbered = list(enumerate(earlier, job.settings.try_number - len(earlier)))
    read = [(number, record) for number, record in numbered if not record.is_superseded]
    reruns = Reruns([*job.settings.rerun, *(name for record in earlier for name in record.settings.rerun)])
    splits = EarlierSplits(job.plan)
    for number, record in read:
        splits.add(number, record.settings.splits)
    takeovers = await store.call(read_takeovers, blocking, job, earlier[-1], own_key, splits)
    index = Index(job.workflow.pickler, splits, not job.settings.salt, reruns)

    async def finish(selection: Selection) -> None:
        if own_key is not None:
            needed = await store.call(index.tries_still_needed)
            spent = [
                record.key for number, record in read[:-1] if number not in needed and record.key not in unfinished
            ]
            await store.call(blocking.supersede, spent)
        selection.finish()

    async def read_again() -> None:
        selection = Selection(takeovers, job.straight_splits, is_again=True)
        for number, record in read:
            await store.call(index.add_entries, blocking, record, number, selection, {})
        await finish(selection)

    try:
        selection = Selection(takeovers, job.straight_splits)
        for number, record in numbered:
            reruns.add(number, record.settings)
            if not record.is_superseded:
                waits = await _replay_format_1(store, job, record, number, index) if index.is_format_1(number) else {}
                await store.call(index.add_try, blocking, record, number, selection, waits)
        reruns.add(job.settings.try_number, job.settings)
        if own_key is not None:
            index.add_files(job.settings.try_number, await store.call(blocking.item_files, own_key))
        await finish(selection)
        return await store.call(Reuse, index, job, takeovers, read_again)
    except BaseException:
        await store.call(index.close)
        raise


async def _replay_format_1(store: AsyncStore, job: Job, record: TryRecord, number: int, index: Index) -> dict[str, str]:
    """Format 1 has no record of a try's items, but a replay opens them again. Return its waits' fingerprints."""
    world = _Listing(index, number)
    with contextlib.suppress(FanfoldError):  # What cannot be replayed has items that are unknown, and so run again.
        definition, settings = await store.call(store.blocking.started_with, record)
        workflow = restore(definition)
        index.splits.add(number, steps_by_split(workflow.plan))
        value = decode_exactly(*await store.call(store.blocking.input, record.key), workflow.pickler)
        writer = Writer(Path(settings.folder), lambda *_: True)
        old = Job(job.run_id, workflow, value, replace(settings, try_number=number), {}, {}, writer)
        shelf = Shelf(settings)
        await Driver(old, old.machine(shelf, None), world, shelf).drive(Replay(store, old, record.key), None)
    return world.wait_fingerprints


class _Listing(World):
    def __init__(self, index: Index, try_number: int) -> None:
        super().__init__()
        self.wait_fingerprints: dict[str, str] = {}
        self._add_items = partial(index.add_items, try_number)

    def take(self, effects: Effects) -> None:
        for address, opened in effects.opened_items.items():
            self._add_items(address, opened)
        self.wait_fingerprints |= {
            each.address: each.fingerprint for each in effects.requests if each.kind == Kind.WAIT
        }

    async def act(self, requests: list[Request], position: int, is_idle: bool) -> bool:
        await asyncio.sleep(0)
        return is_idle
