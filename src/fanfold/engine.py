"""The public engine: many runs, one store, one set of pools."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
from collections import deque
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack

from msgspec import Raw

from fanfold.addresses import node_at
from fanfold.errors import Conflict, FanfoldError, InputError, NotFound, RunBusy
from fanfold.launch import Kit, Launcher, checked_json
from fanfold.options import RunOptions, check_options
from fanfold.records import FINAL, Ending, Message, Status
from fanfold.runner import clock
from fanfold.runner.driver import Driver
from fanfold.runner.gateway import Gateway
from fanfold.runner.job import Job
from fanfold.runner.replay import replay_items
from fanfold.runner.reuse import Reuse
from fanfold.runner.services import Services
from fanfold.runner.survey import RetryPlan, survey
from fanfold.runner.threads import Threads
from fanfold.runs import Run, RunFailed
from fanfold.store.queries import RunRecord, StoredEntry
from fanfold.store.store import Claim, Store, resolve_location
from fanfold.values import decode, encode, printable
from fanfold.workflow import Workflow, load

T = TypeVar("T")
Runnable = Workflow | str | os.PathLike[str] | Mapping[str, Any]
RunName = Run[Any] | str

logger = logging.getLogger("fanfold")

_POLL_SECONDS = 0.05
_MOST_PRIVATE_RUNS = 1000


@dataclass(slots=True)
class _Drive:
    driver: Driver
    task: asyncio.Task[Ending]


class Engine:
    """Runs workflows. Use it as `async with Engine() as engine`.

    `store` is a SQLite file's path, or "none" to keep nothing; by default `FANFOLD_STORE`, or else
    `.fanfold/runs.db`. `resources` is what steps read as `current_step().resources`. With `recover`,
    interrupted runs are resumed on entry. Runs still under way on exit are left `interrupted`.
    """

    def __init__(
        self, store: str | os.PathLike[str] | None = None, *, resources: Any = None, recover: bool = False
    ) -> None:
        self._path = resolve_location(store)
        self._resources = resources
        self._recover = recover
        self._drives: dict[str, _Drive] = {}
        self._launches: set[asyncio.Task[Any]] = set()
        self._private_runs: deque[str] = deque()
        self._is_open = False

    async def __aenter__(self) -> Self:
        thread = Threads("store", most=1)
        try:
            store = await thread.call(partial(Store, self._path))
        except BaseException:
            thread.close()
            raise
        self._gateway = Gateway(store, thread)
        self._services = Services()
        self._launcher = Launcher(self._gateway, self._services, self._resources)
        self._is_open = True
        if self._recover:
            for record in reversed(await self._gateway.call(store.runs, None, None, "interrupted")):
                try:
                    await self._launch(self._resume(record, Kit()))
                except FanfoldError as error:
                    logger.log(logging.DEBUG if isinstance(error, RunBusy) else logging.WARNING, "%s", error)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._is_open = False
        try:
            await asyncio.gather(*self._launches, return_exceptions=True)
            self.stop("interrupted")
            await asyncio.gather(*(drive.task for drive in self._drives.values()), return_exceptions=True)
        finally:
            await self._services.close()
            await self._gateway.close()

    async def run(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Run[Any]:
        """Run a workflow until it ends or waits. Raises `RunFailed` if it fails.

        Cancelling the task that awaits this cancels the run.
        """
        return await self._see_through(self._start(flow, input, options))

    async def start(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Run[Any]:
        """Record a run and return it while it goes on. Await the `Run` for its outcome."""
        return await asyncio.shield(self._launch(self._start(flow, input, options)))

    async def resume(
        self,
        run: RunName,
        *,
        flow: Runnable | None = None,
        fakes: Mapping[str, Any] | None = None,
        resources: Any = None,
        wait: bool = True,
    ) -> Run[Any]:
        """Go on with a run, repeating no recorded step. `flow` supplies functions that cannot be imported."""
        return await self._see_through(self._resume(await self._find(run), _kit(flow, fakes, resources)), wait)

    async def retry(
        self,
        run: RunName,
        *,
        rerun: Sequence[str] = (),
        handled: bool = False,
        flow: Runnable | None = None,
        fakes: Mapping[str, Any] | None = None,
        resources: Any = None,
        wait: bool = True,
    ) -> Run[Any]:
        """Go through a run again with its workflow file as it is now, or with `flow`, reusing recorded successes.

        `rerun` names nodes to run again regardless. With `handled`, so do failures that were handled.
        """
        record = await self._find(run)
        job, kit = await self._launcher.prepare_retry(record, _kit(flow, fakes, resources), rerun, handled)

        async def begin() -> Run[Any]:
            return self._drive(job, await self._launcher.begin_retry(record, job, kit))

        return await self._see_through(begin(), wait)

    async def plan_retry(
        self, run: RunName, *, rerun: Sequence[str] = (), handled: bool = False, flow: Runnable | None = None
    ) -> RetryPlan:
        """Count the steps that `retry` would reuse, and those that it is known to have to run."""
        record = await self._find(run)
        if record.status == "running":
            raise RunBusy(
                f"run {record.id} is still being driven; wait for it, or stop it with `fanfold cancel {record.id}`"
            )
        job, _ = await self._launcher.prepare_retry(record, _kit(flow, None, None), rerun, handled)
        store = self._gateway.store

        def count() -> RetryPlan:
            with contextlib.closing(Reuse(store, store.tries(record.number), job.setup)) as reuse:
                return survey(job, reuse)

        return await self._services.threads.call(count)

    async def signal(
        self, run: RunName, address: str, data: Any = None, *, fail: str | None = None, wait: bool = True
    ) -> Run[Any]:
        """Answer the `wait` at `address` with `data`, or fail it with the message `fail`.

        If nothing drives the run, this does, until it ends or waits again. Otherwise it returns at once.
        """
        if fail is not None and data is not None:
            raise InputError("a signal carries data or fails its wait, not both")
        message = Message(
            0, address, clock.now(), Raw(encode(checked_json(data, "the signal's data"))), fail and printable(fail)
        )
        record = await self._find(run)
        plan = (await self._launcher.recorded_workflow(record)).plan
        node = node_at(plan, address, await self._gateway.call(self._gateway.store.progress, record.try_key))
        if node.type != "wait":
            raise NotFound(
                f"'{address}' is a {node.type}, and only a `wait` takes a signal; see `fanfold show {record.id}`"
            )
        launch = self._launch(self._post(record, message))
        if (started := await asyncio.shield(launch)) is None:
            return await self.get(record.id)
        return await self._see_through(_ready(started), wait)

    async def cancel(self, run: RunName) -> Run[Any]:
        """Stop a run, whichever process drives it, and return it once it has stopped. `resume` undoes this."""
        record = await self._find(run)
        while record.status not in (*FINAL, "cancelled"):
            with contextlib.suppress(Conflict):  # It has ended meanwhile, or cannot be replayed.
                await asyncio.shield(self._launch(self._post(record, Message(0, "", clock.now()))))
            with contextlib.suppress(RunFailed, Conflict):
                await (await self.get(record.id))
            record = await self._find(record.id)
        return await self.get(record.id)

    async def get(self, run: RunName) -> Run[Any]:
        """Return a run as it stands, by its id, a unique prefix of that, or `last`."""
        record = await self._find(run)
        if self.drives(record.id):
            return self._live(self._drives[record.id])
        store = self._gateway.store

        def read() -> Run[Any]:
            error, progress = store.tries(record.number)[-1].error, store.progress(record.try_key)
            entries = partial(self._entries, record.id, record.try_key)
            return Run(
                record.id,
                record.status,
                store.output(record.try_key),
                error,
                lambda: progress,
                entries,
                self._settle,
            )

        return await self._gateway.call(read)

    def drives(self, run: RunName) -> bool:
        """Whether this engine is driving the run, which is named by its whole id."""
        drive = self._drives.get(run if isinstance(run, str) else run.id)
        return drive is not None and drive.driver.claim.is_held

    def stop(self, status: Status = "cancelled") -> None:
        """Begin to stop every run that this engine drives, leaving them `cancelled` or `interrupted`."""
        for drive in list(self._drives.values()):
            drive.driver.stop(status)

    async def _start(self, flow: Runnable, input: Any, options: RunOptions) -> Run[Any]:
        check_options(options)
        kit = replace(_kit(flow, options.get("fakes"), options.get("resources")), on_items=options.get("on_items"))
        job = self._launcher.prepare(
            kit, input, options.get("run_id"), options.get("concurrency"), options.get("limit")
        )
        created = await self._launcher.create(job, kit)
        if isinstance(created, Claim):
            return self._drive(job, created)
        if job.on_items is not None and created.status in FINAL:
            job.setup = (await self._gateway.call(self._gateway.store.tries, created.number))[-1].setup
            await replay_items(job, self._gateway, created.try_key)
        return await self._resume(created, kit, job.setup.concurrency)

    async def _resume(self, record: RunRecord, kit: Kit, concurrency: int | None = None) -> Run[Any]:
        store = self._gateway.store
        if not self.drives(record.id) and (claim := await self._gateway.call(store.claim, record, clock.now())):
            return self._drive(await self._launcher.resumed(record, claim, kit, concurrency), claim)
        return await self.get(record.id)

    async def _post(self, record: RunRecord, message: Message) -> Run[Any] | None:
        """Return the run if this engine has taken it up to act on the message."""
        claim = await self._gateway.call(self._gateway.store.post, record, message)
        if claim is None:
            if drive := self._drives.get(record.id):
                await drive.driver.read_messages()
            return None
        if not message.address:
            claim.found = "cancelled"  # Should its steps be beyond reach, it stops without `on_partial`.
        try:
            return self._drive(await self._launcher.resumed(record, claim, Kit()), claim)
        except FanfoldError as error:
            if message.address:
                raise Conflict(f"the signal is kept, but the run cannot go on from here: {error}") from None
            return None

    def _launch(self, launching: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Claiming a run and starting its driver happen in a task, so that a caller's cancellation cannot part them."""
        if not self._is_open:
            launching.close()
            raise _not_open()
        task = asyncio.ensure_future(launching)
        self._launches.add(task)
        task.add_done_callback(self._launches.discard)
        return task

    async def _see_through(self, launching: Coroutine[Any, Any, Run[Any]], wait: bool = True) -> Run[Any]:
        launch = self._launch(launching)
        try:
            run = await asyncio.shield(launch)
            return await run if wait else run
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                if drive := self._drives.get((await launch).id):
                    drive.driver.stop("cancelled")
                    await drive.task
            raise

    def _drive(self, job: Job, claim: Claim) -> Run[Any]:
        driver = Driver(job, claim, self._gateway, self._services)
        drive = self._drives[job.run_id] = _Drive(driver, asyncio.ensure_future(driver.drive()))
        drive.task.add_done_callback(partial(self._drive_ended, drive))
        logger.info("run %s of %s is running", job.run_id, job.plan.document.name)
        return self._live(drive)

    def _drive_ended(self, drive: _Drive, task: asyncio.Task[Ending]) -> None:
        run_id = drive.driver.job.run_id
        if self._drives.get(run_id) is drive:
            del self._drives[run_id]
        if task.cancelled() or task.exception():
            logger.info("run %s is interrupted: %r", run_id, task.cancelled() or task.exception())
            return
        logger.info("run %s is %s", run_id, task.result().status)
        if task.result().status == "succeeded":
            self._launcher.forget(run_id)
        if self._path is None and self._is_open and task.result().status in FINAL:
            self._private_runs.append(run_id)
            if len(self._private_runs) > _MOST_PRIVATE_RUNS:
                store, oldest = self._gateway.store, self._private_runs.popleft()
                self._gateway.call(lambda: (record := store.get(oldest)) and store.remove(record))

    def _live(self, drive: _Drive) -> Run[Any]:
        driver = drive.driver
        entries = partial(self._entries, driver.job.run_id, driver.claim.try_key)
        return Run(
            driver.job.run_id,
            "running",
            None,
            None,
            driver.progress,
            entries,
            partial(self._settle, drive=drive),
        )

    async def _settle(self, run: Run[Any], drive: _Drive | None = None) -> None:
        """Bring `run` up to date once it is no longer running."""
        cause = None
        if drive is not None:
            ending = await asyncio.shield(drive.task)
            progress, outcome = drive.driver.progress(), drive.driver.machine.outcome
            run.status, run.output, run.error = ending.status, decode(ending.output), ending.error
            run._progress, run._settled = lambda: progress, self._settle
            cause = getattr(outcome.failure.fault, "exception", None) if outcome and outcome.failure else None
        elif self._is_open and run.status not in FINAL:
            while (latest := await self.get(run.id)).status == "running" and run.id not in self._drives:
                await asyncio.sleep(_POLL_SECONDS)
            vars(run).update(vars(latest))
            if run.status == "running":
                return await run._settled(run)
        if run.status == "failed":
            raise RunFailed(run) from cause
        return None

    async def _find(self, run: RunName) -> RunRecord:
        if not self._is_open:
            raise _not_open()
        return await self._gateway.call(self._gateway.store.find, run if isinstance(run, str) else run.id)

    def _entries(self, run_id: str, try_key: int) -> Iterator[StoredEntry]:
        with contextlib.ExitStack() as stack:
            store = (
                self._gateway.store
                if self._path is None
                else stack.enter_context(contextlib.closing(Store(self._path)))
            )
            record = store.get(run_id)
            if record is None:
                raise NotFound(f"run {run_id} is no longer in the store")
            yield from store.all_entries(try_key)


def _kit(flow: Runnable | None, fakes: Mapping[str, Any] | None, resources: Any) -> Kit:
    return Kit(flow if flow is None or isinstance(flow, Workflow) else load(flow), fakes or {}, resources)


def _not_open() -> FanfoldError:
    return FanfoldError("the engine is not open; use it as `async with fanfold.Engine() as engine:`")


async def _ready(value: T) -> T:
    return value
