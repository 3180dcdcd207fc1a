"""The public engine: many runs, one store, one set of pools."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Sequence
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack, get_args, overload

from msgspec import Raw
from msgspec.structs import replace

from fanfold.base.forms import checked_json
from fanfold.base.values import encode, printable
from fanfold.engine.active_runs import ActiveRuns
from fanfold.engine.bridge import Bridge
from fanfold.engine.budgets import Budget, check_budget, with_budgets
from fanfold.engine.launch import FAR_OFF_SECONDS, Launcher, checked_count, checked_run_in
from fanfold.engine.options import RetryChanges, RunIn, Runnable, RunOptions, StoreLocation
from fanfold.engine.recovery import Recovery
from fanfold.engine.runs import ListedRun, Run, RunEnded, listed_run
from fanfold.engine.scheduled_runs import ScheduledRuns
from fanfold.engine.streaming import Stream, stream_results
from fanfold.errors import Conflict, FanfoldError, InputError, NotFound, RunBusy, check_options, did_you_mean
from fanfold.machine.effects import Kind
from fanfold.plan.addresses import node_at
from fanfold.plan.workflow import Workflow, WorkflowBuilder, load
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.dry_run import RetryPlan, dry_run, replay_items
from fanfold.runner.earlier_tries import read_earlier_tries
from fanfold.runner.job import Attachments, ItemListener, Job
from fanfold.runner.loose_ends import has_loose_ends
from fanfold.runner.services import Services
from fanfold.runner.threads import Threads
from fanfold.runner.undoing import UNDONE
from fanfold.store import askings
from fanfold.store.location import PostgresUrl, resolve_location
from fanfold.store.queries import RunRecord
from fanfold.store.records import FINAL, Message, RunSettings, Status
from fanfold.store.store import Claim, Store

T = TypeVar("T")
RunName = Run[Any] | ListedRun | str

_SECONDS_TO_STOP = 45


class Engine:
    """Runs workflows. Use it as `async with Engine() as engine`.

    `store` is a SQLite file's path, a `postgresql://` URL, or "none" to keep nothing; by default `FANFOLD_STORE`,
    or else `.fanfold/runs.db`. `resources` is what steps read as `current_step().resources`. With `recover`,
    interrupted runs are resumed on entry and, in PostgreSQL, from then on. Runs whose next timer is far off are
    then parked, and woken on time.
    `ray` is the address of the cluster for `run_in: ray`, by default `FANFOLD_RAY`; `run_in` overrides every
    Python step's. Runs still under way on exit are left `interrupted`.
    """

    def __init__(
        self,
        store: StoreLocation = None,
        *,
        resources: Any = None,
        recover: bool = False,
        ray: str | None = None,
        run_in: RunIn | None = None,
    ) -> None:
        self._ray = ray or os.environ.get("FANFOLD_RAY")
        self._run_in = checked_run_in(run_in)
        self._location = resolve_location(store)
        self._resources = resources
        self._recover = recover
        self._opened: ActiveRuns | None = None
        self._watch: asyncio.Future[None] | None = None

    async def __aenter__(self) -> Self:
        thread = Threads("store", most=1)
        opening = thread.call(partial(Store, self._location, drives_runs=True))
        try:
            store = await asyncio.shield(opening)
        except BaseException:
            with contextlib.suppress(Exception):  # If this was cancelled, the store opens all the same.
                await thread.call((await opening).close)
            thread.close()
            raise
        self._store = AsyncStore(store, thread)
        self._services = Services(self._store)
        self._launcher = Launcher(self._store, self._services, self._resources, self._ray, self._run_in, self._recover)
        self._opened = ActiveRuns(self._store, self._services, self._launcher)
        if self._recover:
            recovery = Recovery(self._store, self._take_over)
            await recovery.resume_all()
            self._watch = asyncio.ensure_future(recovery.keep_watch(takes_over=isinstance(self._location, PostgresUrl)))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if self._watch is not None and self._watch.cancel():
                await asyncio.wait([self._watch])
            await self._active.close()
        finally:
            self._opened = None
            await self._services.close()
            await self._store.close()

    @overload
    async def run(self, flow: WorkflowBuilder[T], input: Any = None, **options: Unpack[RunOptions]) -> Run[T]: ...
    @overload
    async def run(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Run[Any]: ...
    async def run(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Run[Any]:
        """Run a workflow until it ends or waits. Raises `RunFailed` if it fails, and `Stopped` if it stops itself.

        Cancelling the task that awaits this cancels the run.
        """
        if unfinished := await self._tie_up_before(flow, input, options):
            return await unfinished
        return await self._active.see_through(self._active.launch(self._start(flow, input, options)))

    @overload
    async def start(self, flow: WorkflowBuilder[T], input: Any = None, **options: Unpack[RunOptions]) -> Run[T]: ...
    @overload
    async def start(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Run[Any]: ...
    async def start(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Run[Any]:
        """Record a run and return it while it goes on. Await the `Run` for its outcome."""
        unfinished = await self._tie_up_before(flow, input, options)
        return unfinished or await asyncio.shield(self._active.launch(self._start(flow, input, options)))

    def stream(self, flow: Runnable, input: Any = None, **options: Unpack[RunOptions]) -> Stream[Any]:
        """Run a workflow, and with `async for` go through the results of its outermost `for_each` as they finish."""

        async def perform(on_items: ItemListener, bridge: Bridge | None) -> None:
            if bridge is not None:
                raise InputError("an engine belongs to its event loop, so go through its stream with `async for`")
            run = await self.run(flow, input, **options | {"on_items": on_items})
            if run.status != "succeeded":
                raise Conflict(f"run {run.id} is {run.status}, so its items have not all ended")

        return stream_results(perform)

    async def resume(
        self,
        run: RunName,
        *,
        flow: Runnable | None = None,
        budget: Budget | None = None,
        wait: bool = True,
        **attachments: Unpack[Attachments],
    ) -> Run[Any]:
        """Go on with a run, repeating no recorded step. `flow` supplies functions that cannot be imported.

        `budget` gives pools, by name, another budget for this run.
        """
        check_options(attachments, Attachments)
        record, workflow = await self._find(run), await self._load(flow)
        if budget:
            check_budget(budget, (await self._launcher.recorded_workflow(record)).plan)
        launch = self._active.launch(self._resume(record, workflow, attachments, budget=budget))
        return await self._active.see_through(launch, wait)

    async def retry(
        self,
        run: RunName,
        *,
        rerun: Sequence[str] = (),
        handled: bool = False,
        input: Any = None,
        flow: Runnable | None = None,
        budget: Budget | None = None,
        wait: bool = True,
        **attachments: Unpack[Attachments],
    ) -> Run[Any]:
        """Go through a run again with its workflow file as it is now, or with `flow`, reusing recorded successes.

        `rerun` names nodes, items or steps to run again regardless. With `handled`, so do failures that were handled.
        `input` takes the place of the run's, and `budget` is as for `resume`.
        """
        record, active = await self._find(run), self._active
        check_options(attachments, Attachments)
        job = await self._launcher.prepare_retry(
            record, await self._load(flow), attachments, RetryChanges(rerun, handled, input)
        )
        if budget:
            check_budget(budget, job.plan)
            job.settings = with_budgets(job.settings, job.plan, budget)

        if unfinished := await self._tie_up(record, job):
            return await unfinished if wait else unfinished

        async def begin() -> Run[Any]:
            async with active.claiming(record.id):
                return active.begin(job, await self._launcher.begin_retry(record, job))

        return await active.see_through(active.launch(begin()), wait)

    async def plan_retry(
        self,
        run: RunName,
        *,
        rerun: Sequence[str] = (),
        handled: bool = False,
        input: Any = None,
        flow: Runnable | None = None,
    ) -> RetryPlan:
        """Count the steps that `retry` would reuse, and those that it is known to have to run."""
        record = await self._find(run)
        if record.status == "running":
            raise RunBusy(f"run {record.id} is still being driven; wait, or stop it with `fanfold cancel {record.id}`")
        job = await self._launcher.prepare_retry(
            record, await self._load(flow), {}, RetryChanges(rerun, handled, input)
        )
        reuse = await read_earlier_tries(self._store, job, record.number, None)
        assert reuse is not None
        with contextlib.closing(reuse):
            plan = await dry_run(job, reuse, self._services.threads.call)
        undoes_first = await self._store.call(has_loose_ends, self._store.blocking, record, [Kind.UNDO])
        return replace(plan, undoes_first=undoes_first)

    async def signal(
        self,
        run: RunName,
        address: str,
        data: Any = None,
        *,
        fail: str | None = None,
        park: bool = False,
        wait: bool = True,
    ) -> Run[Any]:
        """Answer the `wait` with this address or id with `data`, or fail it with the message `fail`.

        If nothing drives the run, this does, until it ends or waits again. Otherwise it returns at once.
        """
        if fail is not None and data is not None:
            raise InputError("a signal carries data or fails its wait, not both")
        encoded = Raw(encode(checked_json(data, "the signal's data")))
        record = await self._find(run)
        if address.startswith(askings.ID_PREFIX):
            address = await self._store.call(askings.address_of, self._store.blocking, record, printable(address))
        else:
            await self._store.call(askings.check_address, self._store.blocking, record, address)
        plan = (await self._launcher.recorded_workflow(record)).plan
        progress = await self._store.call(self._store.blocking.progress, record.try_key)
        if progress.is_aborted and record.status not in FINAL:
            raise Conflict(
                f"run {record.id} no longer waits, since its work is thrown away; "
                f"`fanfold retry {record.id}` goes through it again"
            )
        node = node_at(plan, address, progress.final_totals())
        if node.type != "wait":
            raise NotFound(f"'{address}' is a {node.type}, and only a `wait` takes a signal")
        message = Message(0, printable(address), clock.now(), encoded, fail and printable(fail))
        launch: asyncio.Future[Any] = self._active.launch(self._post(record, message, park))
        if await asyncio.shield(launch) is None:
            return await self.get(record.id)
        return await self._active.see_through(launch, wait)

    async def cancel(self, run: RunName, *, undo: bool = False) -> Run[Any]:
        """Stop a run, whichever process drives it, and return it once it has stopped. `resume` goes on with it.

        With `undo`, its work is undone first, and only `retry` goes through it again.
        """
        record = await self._find(run)
        undo = undo and (await self._launcher.recorded_workflow(record)).plan.has_undo
        has_asked = False
        while not self._has_stopped(found := await self.get(record.id), undo):
            if has_asked and found.status == "cancelled" and found.progress.is_aborted:
                raise Conflict(
                    f"run {record.id} was stopped before all its work was undone; "
                    f"`fanfold cancel {record.id} --undo` goes on with that"
                )
            has_asked = True
            try:
                async with asyncio.timeout(_SECONDS_TO_STOP):
                    await self._ask_to_stop(record.id, undo)
            except TimeoutError:
                if not (undo and (await self.get(record.id)).progress.is_aborted):
                    raise RunBusy(
                        f"run {record.id} has been asked to stop, but its process has not yet; "
                        "it may be blocked or paused"
                    ) from None
        return found

    async def _ask_to_stop(self, run_id: str, undo: bool) -> None:
        """Return once nothing drives the run."""
        message, taken_up = Message(0, "", clock.now(), Raw(encode(undo or None))), None
        with contextlib.suppress(Conflict):  # It has ended meanwhile.
            taken_up = await asyncio.shield(self._active.launch(self._post(await self._find(run_id), message)))
        try:
            await (taken_up or await self.get(run_id))
        except RunEnded:
            pass
        except Conflict as refusal:
            if undo:  # A run that cannot be replayed can only be stopped.
                raise Conflict(f"run {run_id} cannot be undone: {refusal}") from None

    def _has_stopped(self, run: Run[Any], undo: bool) -> bool:
        if run.status == "cancelled" and undo:
            return run.error is not None and run.error.type == UNDONE
        return run.status in (*FINAL, "cancelled")

    async def get(self, run: RunName) -> Run[Any]:
        """Return a run as it stands."""
        return await self._active.view(await self._find(run))

    async def runs(
        self, status: Status | None = None, workflow: str | None = None, limit: int | None = None
    ) -> list[ListedRun]:
        """List the store's runs, the newest first. `workflow` is a workflow's name."""
        if status is not None and status not in (statuses := get_args(Status)):
            fix = did_you_mean(str(status)[:100], statuses) or f"use {', '.join(statuses)}"
            raise InputError(f"status: {status!r} is not a run's status; {fix}")
        if not isinstance(workflow, str | None):
            raise InputError(f"workflow: give a workflow's name, as text, and not a {type(workflow).__name__}")
        found = await self._active.records(checked_count(limit, "limit", 0), workflow and printable(workflow), status)
        return [listed_run(record) for record in found]

    def drives(self, run: RunName) -> bool:
        """Whether this engine is driving the run."""
        return self._active.live_run(run if isinstance(run, str) else run.id) is not None

    def stop(self, status: Status = "cancelled") -> None:
        """Begin to stop every run that this engine drives, leaving them `cancelled` or `interrupted`."""
        if self._opened is not None:
            self._opened.stop(status)

    @property
    def _active(self) -> ActiveRuns:
        if self._opened is None or self._opened.is_closed:
            raise FanfoldError("the engine is not open; use it as `async with fanfold.Engine() as engine:`")
        return self._opened

    async def _find(self, run: RunName) -> RunRecord:
        return await self._active.find(run if isinstance(run, str) else run.id)

    async def _load(self, flow: Runnable | None) -> Workflow | None:
        if isinstance(flow, WorkflowBuilder):
            return flow.workflow
        return flow if isinstance(flow, Workflow | None) else await self._services.threads.call(partial(load, flow))

    async def _tie_up_before(self, flow: Runnable, input: Any, options: RunOptions) -> Run[Any] | None:
        if not (options.get("retry") and self._active and isinstance(run_id := options.get("run_id"), str)):
            return None
        store = self._store
        if (record := await store.call(store.blocking.get, printable(run_id))) is None or record.status == "succeeded":
            return None
        workflow = await self._load(flow)
        return await self._tie_up(record, self._launcher.prepare(workflow, input, options)) if workflow else None

    async def _tie_up(self, record: RunRecord, retry: Job) -> Run[Any] | None:
        """Finish what a run's last try had begun to undo or to tell. If that cannot be done, return the run."""
        active, ends = self._active, None

        async def begin() -> Run[Any] | None:
            nonlocal ends
            async with active.claiming(record.id):
                ends = await self._launcher.loose_ends(record, retry)
                return active.drive(ends) if ends else None

        launch: asyncio.Future[Any] = active.launch(begin())
        if (run := await asyncio.shield(launch)) is None:
            return None
        with contextlib.suppress(RunEnded):
            await active.see_through(launch)
        return None if ends and ends.are_tied_up else run

    async def _start(self, flow: Runnable, input: Any, options: RunOptions) -> Run[Any]:
        active = self._active
        check_options(options, RunOptions)
        if (workflow := await self._load(flow)) is None:
            raise InputError("there is nothing to run; give a workflow, or its file's path")
        job = self._launcher.prepare(workflow, input, options)
        async with active.claiming(job.run_id):
            created = await self._launcher.create(job, options)
            if isinstance(created, Claim):
                return active.begin(job, created)
        return await self._resume(created, workflow, options, job.settings)

    async def _resume(
        self,
        record: RunRecord,
        workflow: Workflow | None,
        given: Attachments,
        asked: RunSettings | None = None,
        budget: Budget | None = None,
    ) -> Run[Any]:
        active, launcher = self._active, self._launcher
        async with active.claiming(record.id):
            if budget and active.live_run(record.id):
                raise RunBusy(f"run {record.id} is under way; stop it before it is given another budget")
            if not active.live_run(record.id):
                if claim := await self._store.call(self._store.blocking.claim, record, clock.now()):
                    return active.begin(await launcher.resumed(record, claim, workflow, given, asked, budget), claim)
                if given.get("on_items") is not None:
                    await replay_items(
                        await launcher.recorded_job(record, workflow, given), self._store, record.number, record.try_key
                    )
        run = await self.get(record.id)
        run._workflow = workflow or run._workflow
        return run

    async def _take_over(self, record: RunRecord) -> Run[Any]:
        return await asyncio.shield(self._active.launch(self._resume(record, None, {})))

    async def _post(self, record: RunRecord, message: Message, park: bool = False) -> Run[Any] | None:
        """Return the run if this engine has taken it up to act on the message."""
        active = self._active
        async with active.claiming(record.id):
            if claim := await self._store.call(self._store.blocking.post, record, message):
                return await self._take_up(active, record, claim, message, park)
        if live := active.live_run(record.id):
            await live.read_messages()
        return None

    async def _take_up(
        self, active: ActiveRuns, record: RunRecord, claim: Claim, message: Message, park: bool
    ) -> Run[Any] | None:
        if not message.address and not message.asks_to_undo:
            claim.found = "cancelled"  # Should its steps be beyond reach, it stops without `on_partial`.
        try:
            job = await self._launcher.resumed(record, claim, None, {"park": park}, None, None, message.asks_to_undo)
        except FanfoldError as error:
            if message.address:
                raise Conflict(f"the signal is kept, but the run cannot go on from here: {error}") from None
            if message.asks_to_undo:
                raise InputError(f"run {record.id} cannot be undone from here: {error}") from None
            return None
        if claim.found_wake_at is not None and job.parks_after is None:  # Whoever answers should not wait for days.
            job.parks_after = FAR_OFF_SECONDS
        return active.begin(job, claim)


def scheduled_runs_of(engine: Engine) -> ScheduledRuns:
    """The engine must be open. Only the server keeps schedules, so this is no method of it."""
    return ScheduledRuns(engine._store, engine._launcher, engine._active, engine._take_over)
