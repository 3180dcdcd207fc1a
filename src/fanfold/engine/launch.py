"""Turns what a caller asks for into a job and a claim on its run: a new run, a resume, or a retry."""

from __future__ import annotations

import dataclasses
import os
import re
import secrets
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec.structs import replace

from fanfold.base.exact import CannotCarry, carry, decode_exactly, encode_exactly
from fanfold.base.importing import forget_if_edited
from fanfold.base.quantities import count_cpus, parse_count
from fanfold.base.values import Json, decode, encode, same
from fanfold.engine.budgets import Budget, declared_anew, with_budgets
from fanfold.engine.changes import functions_of, judge_changes
from fanfold.engine.environment import as_recorded, environment_for, with_passwords
from fanfold.engine.options import OnChange, RetryChanges, RunIn, RunOptions
from fanfold.engine.reruns import checked_rerun
from fanfold.errors import Conflict, InputError, StepError, WorkflowError
from fanfold.files.items import digest
from fanfold.files.writer import Writer
from fanfold.plan.addresses import are_in_different_passes
from fanfold.plan.upstream import steps_by_split
from fanfold.plan.workflow import Definition, Workflow, restore, under_rules
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.job import Attachments, Job, concurrency_of
from fanfold.runner.loose_ends import LooseEnds, has_loose_ends
from fanfold.runner.services import Services
from fanfold.steps.binding import bind_steps
from fanfold.steps.python.setting_functions import bind_setting_functions
from fanfold.steps.types import Surroundings
from fanfold.store.queries import LAST, RunRecord, TryRecord
from fanfold.store.records import FINAL, RunSettings
from fanfold.store.store import Claim, NewTry

_RUN_ID = re.compile(r"\w[\w.:@=+-]{0,199}")
_OPEN_ITEMS = 1000
FAR_OFF_SECONDS = 60.0
"""A run whose next timer is nearer than this is not worth replaying for."""
_MOST_RUNS_REMEMBERED = 10_000
_MOST_WORKFLOWS_KEPT = 32

_Ignored = Literal["all", "read through"] | None
"""The item files that may have changed since a run was left."""


def checked_count(value: int | None, name: str, least: int) -> int | None:
    try:
        return None if value is None else parse_count(value, least)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _checked_run_id(run_id: object) -> str:
    if run_id is None:
        return secrets.token_hex(6)
    if not isinstance(run_id, str) or not _RUN_ID.fullmatch(run_id) or run_id == LAST:
        raise InputError(
            f"{run_id!r} cannot be a run's id; use text of up to 200 letters, digits and _ . : @ = + - "
            f"that starts with a letter or digit, other than `{LAST}`"
        )
    return str.__str__(run_id)  # It may be an enum's member.


def checked_run_in(run_in: RunIn | None) -> RunIn | None:
    if run_in not in (None, *get_args(RunIn)):
        raise InputError(f"run_in: {run_in!r} is not a place to run steps; write thread, process or ray")
    return run_in


def _carried_input(value: object, workflow: Workflow) -> Json:
    try:
        return carry(value, workflow.pickler)
    except CannotCarry as error:
        raise InputError(error.describe("the input")) from None


def _new_try(job: Job) -> NewTry:
    settings = replace(job.settings, environment=as_recorded(job.settings.environment), splits=steps_by_split(job.plan))
    return NewTry(job.workflow.name, job.workflow.recorded, settings, encode_exactly(job.input))


class Launcher:
    def __init__(
        self,
        store: AsyncStore,
        services: Services,
        resources: Any,
        ray: str | None,
        run_in: RunIn | None,
        wakes_runs: bool,
    ) -> None:
        self._wakes_runs = wakes_runs
        self._ray, self._run_in, self._resources = ray, run_in, resources
        self._store = store
        self._services = services
        self._remembered: OrderedDict[str, tuple[Workflow | None, Attachments]] = OrderedDict()
        """What the store cannot give back of the runs that this engine may be asked to go on with."""
        self._restored: dict[tuple[str, str], Workflow] = {}
        """Workflow files as they were recorded, by their key in the store and their path."""

    def forget(self, run_id: str) -> None:
        self._remembered.pop(run_id, None)

    def prepare(self, workflow: Workflow, value: object, options: RunOptions) -> Job:
        """Check everything about a new run, before anything is recorded."""
        value = _carried_input({} if value is None else value, workflow)
        concurrency = checked_count(options.get("concurrency"), "concurrency", 1)
        settings = RunSettings(
            folder=os.getcwd(),
            store_folder=self._store.blocking.folder,
            salt=secrets.token_hex(8),
            cpus=count_cpus(),
            open_items=max(_OPEN_ITEMS, concurrency_of(workflow.plan, concurrency)),
            concurrency=concurrency,
            item_limit=checked_count(options.get("limit"), "limit", 0),
            is_fed=workflow.feed is not None,
            environment=environment_for(workflow),
            is_sampled=bool(options.get("sample")),
            ray=options.get("ray") or self._ray,
            run_in=checked_run_in(options.get("run_in")) or self._run_in,
        )
        if options.get("on_change") not in (None, *get_args(OnChange)):
            raise InputError(f"on_change: {options.get('on_change')!r} is not a choice; write keep or rerun")
        if (options.get("rerun") or options.get("on_change")) and not options.get("retry"):
            raise InputError("rerun and on_change are for a run that is gone through again; add retry=True")
        job = self._job(_checked_run_id(options.get("run_id")), workflow, value, settings, options, {})
        job.settings = replace(settings, functions=functions_of(job))
        return job

    async def create(self, job: Job, options: RunOptions) -> Claim | RunRecord:
        """Record a new run. If its id is taken, begin a new try with `retry`, or else return the run that has it."""
        await _prepare_steps(job)
        store, new = self._store, _new_try(job)
        while True:
            if claim := await store.call(store.blocking.create, job.run_id, new, clock.now()):
                self._remember(job)
                return claim
            if record := await store.call(store.blocking.get, job.run_id):
                latest, _ = await self._latest_try(record)
                if latest.settings.is_fed != job.settings.is_fed:
                    raise Conflict(f"run {record.id} exists, and is another kind of work; give another id")
                if options.get("retry"):
                    await self._follow_on(record, job, options.get("rerun") or (), False, options.get("on_change"))
                    return await self.begin_retry(record, job)
                await self._services.threads.call(partial(self._check_same_work, record, job))
                return record

    async def create_if(self, job: Job, condition: Callable[[], bool]) -> Claim | None:
        """Record a new run, in one transaction with whatever `condition` writes."""
        await _prepare_steps(job)
        return await self._store.call(self._store.blocking.create, job.run_id, _new_try(job), clock.now(), condition)

    def _check_same_work(self, record: RunRecord, job: Job) -> None:
        latest, definition = self._store.blocking.latest_try(record)
        exists, another = f"run {record.id} exists", "give another id to start afresh"
        if not self._has_input(latest, job) or latest.settings.item_limit != job.settings.item_limit:
            raise Conflict(
                f"{exists} with a different input or limit; {another}, or continue it with `{continuing(record)}`"
            )
        if not definition.says_the_same_as(job.workflow.definition):
            raise Conflict(
                f"{exists}, and the workflow has changed; `fanfold retry {record.id}` takes the change, or {another}"
            )
        if changed := sorted(dict(latest.settings.environment.items() ^ as_recorded(job.settings.environment).items())):
            raise Conflict(
                f"{exists}, and $env.{changed[0]} has changed; `fanfold retry {record.id}` takes that, or {another}"
            )
        recorded = latest.settings.functions
        if any(recorded.get(path, now).fixed != now.fixed for path, now in job.settings.functions.items()):
            raise Conflict(f"{exists}, and a partial has other arguments; retry=True takes the change, or {another}")
        self._check_item_files(record, latest)
        # No command can go on with functions that cannot be imported, so running the script again must.
        if record.status == "cancelled" and definition.is_portable and latest.error is None:
            raise Conflict(f"{exists} and was cancelled; `fanfold resume {record.id}` continues it, or {another}")

    def _has_input(self, latest: TryRecord, job: Job) -> bool:
        recorded = decode_exactly(*self._store.blocking.input(latest.key), job.workflow.pickler)
        return same(recorded, decode(encode(job.input)) if latest.settings.is_format_1 else job.input)

    def _check_item_files(self, record: RunRecord, latest: TryRecord, ignoring: _Ignored = None) -> None:
        for file in self._store.blocking.item_files(latest.key):
            if ignoring == "all" or (ignoring == "read through" and file.is_read_through):
                continue
            try:
                now = digest(Path(latest.settings.folder, file.path))
                change = None if now in (file.sha256, file.written_sha256) else "has changed"
            except StepError:
                # A later step may well have moved it away, and the journal holds all that was read.
                change = None if file.is_read_through else "can no longer be read"
            if change:
                raise Conflict(
                    f"{file.path} {change} since run {record.id} read its items from it; put it back as it was, or use "
                    f"`fanfold retry {record.id}`, which takes the file as it is now and reuses the recorded steps"
                )

    async def recorded_workflow(self, record: RunRecord) -> Workflow:
        """The workflow of a run's latest try. Its functions may be beyond this process's reach."""
        _, definition = await self._latest_try(record)
        return self._remembered_workflow(record, definition) or restore(definition)

    async def recorded_job(
        self,
        record: RunRecord,
        workflow: Workflow | None,
        given: Attachments,
        asked: RunSettings | None = None,
        ignoring: _Ignored = None,
    ) -> Job:
        """The job that a run's latest try was started with, but for the limit and the place now `asked` for."""
        latest, definition = await self._latest_try(record)
        await self._services.threads.call(partial(self._check_item_files, record, latest, ignoring))
        workflow = self._workflow_for(record, latest, definition, workflow, reread=False)
        settings = replace(
            self._placed(latest.settings), environment=with_passwords(latest.settings.environment, workflow)
        )
        if asked is not None:
            names = "concurrency", "ray", "run_in"
            settings = replace(settings, **{name: getattr(asked, name) or getattr(settings, name) for name in names})
        job = await self._further_job(record, latest, workflow, settings, given)
        self._remember(job)
        return job

    async def resumed(
        self,
        record: RunRecord,
        claim: Claim,
        workflow: Workflow | None,
        given: Attachments,
        asked: RunSettings | None,
        budget: Budget | None = None,
        is_to_undo: bool = False,
    ) -> Job:
        """Make the job for a run that has been claimed. If that cannot be done, leave the run as it was."""
        # Undoing reads no items, and a parked run must go on as it would have in memory.
        ignoring: _Ignored = "all" if is_to_undo else None if claim.found_wake_at is None else "read through"
        try:
            job = await _prepare_steps(await self.recorded_job(record, workflow, given, asked, ignoring))
            if budget or (workflow and any(plan.document.pools for plan in job.plan.with_subplans())):
                await self._change_budgets(record, claim, job, budget or {}, is_declared_anew=workflow is not None)
            return job
        except Exception:
            await self._store.leave(claim, claim.as_found)
            raise

    async def _change_budgets(
        self, record: RunRecord, claim: Claim, job: Job, budget: Budget, is_declared_anew: bool
    ) -> None:
        latest, definition = await self._latest_try(record)
        recorded = restore(definition).plan
        settings = with_budgets(
            latest.settings, recorded, {**(declared_anew(recorded, job.plan) if is_declared_anew else {}), **budget}
        )
        if settings != latest.settings:
            await self._store.call(self._store.blocking.change_settings, claim, settings)
        job.settings = with_budgets(replace(job.settings, changed_budgets=settings.changed_budgets), job.plan, budget)

    async def prepare_retry(
        self, record: RunRecord, workflow: Workflow | None, given: Attachments, changes: RetryChanges
    ) -> Job:
        latest, definition = await self._latest_try(record)
        workflow = self._workflow_for(record, latest, definition, workflow, reread=True)
        open_items = max(_OPEN_ITEMS, concurrency_of(workflow.plan, latest.settings.concurrency))
        settings = replace(self._placed(latest.settings), cpus=count_cpus(), open_items=open_items)
        settings = replace(settings, environment=environment_for(workflow))
        job = await self._further_job(record, latest, workflow, settings, given, changes.input)
        job.settings = replace(job.settings, functions=functions_of(job))
        await self._follow_on(record, job, changes.rerun, changes.handled, "keep")
        return job

    async def _follow_on(
        self, record: RunRecord, job: Job, rerun: Sequence[str], handled: bool, on_change: OnChange | None
    ) -> None:
        """Make a job the next try of a run."""
        store = self._store
        earlier = await store.call(store.blocking.tries, record.number)
        rerun = await store.call(checked_rerun, store.blocking, earlier, job.plan, rerun)
        changed, kept = judge_changes(job, earlier, on_change, rerun)
        job.settings = replace(
            job.settings,
            salt=earlier[-1].settings.salt,
            try_number=earlier[-1].settings.try_number + 1,
            rerun=(*rerun, *changed),
            rerun_handled=handled,
            kept_changes=kept,
        )

    async def loose_ends(self, record: RunRecord, retry: Job) -> LooseEnds | None:
        """Claim a run for what its last try has left unfinished, if anything. `retry` is the job that is to follow."""
        store, workflow = self._store, retry.workflow
        if not await store.call(has_loose_ends, store.blocking, record):
            return None
        latest, definition = await self._latest_try(record)
        if not definition.says_the_same_as(workflow.definition):
            workflow = restore(definition)
            workflow.functions.update(retry.workflow.functions)
            for node in workflow.plan.order:
                bind_setting_functions(node, workflow)
        value = decode_exactly(*await store.call(store.blocking.input, latest.key), workflow.pickler)
        settings = replace(self._placed(latest.settings), environment=retry.settings.environment)
        job = self._job(record.id, retry.workflow, retry.input, settings, retry.attachments | {"on_items": None}, {})
        recorded = replace(latest.settings, environment=with_passwords(latest.settings.environment, workflow))
        script = Job(record.id, under_rules(workflow, definition.rules), value, recorded, {}, {}, job.writer)
        await _prepare_steps(job)
        claim = await store.call(partial(store.blocking.claim, record, clock.now(), even_if_failed=True))
        return LooseEnds(job, claim, store, self._services, script) if claim else None

    async def begin_retry(self, record: RunRecord, job: Job) -> Claim:
        await _prepare_steps(job)
        claim = await self._store.call(self._store.blocking.claim, record, clock.now(), _new_try(job))
        assert claim is not None
        self._remember(job)
        return claim

    async def _latest_try(self, record: RunRecord) -> tuple[TryRecord, Definition]:
        return await self._store.call(self._store.blocking.latest_try, record)

    def _placed(self, settings: RunSettings) -> RunSettings:
        """A run's steps go on where they began, unless this engine was told otherwise."""
        return replace(settings, ray=self._ray or settings.ray, run_in=self._run_in or settings.run_in)

    def _workflow_for(
        self, record: RunRecord, latest: TryRecord, definition: Definition, given: Workflow | None, reread: bool
    ) -> Workflow:
        if latest.settings.is_fed:
            raise Conflict(f"run {record.id} takes its items from a script; run that again with run_id={record.id!r}")
        if given is not None:
            if not reread and not definition.says_the_same_as(given.definition):
                raise Conflict(
                    f"this is not the workflow that run {record.id} was started with; `retry` takes a changed one"
                )
            return given if reread else under_rules(given, definition.rules)
        remembered = self._remembered_workflow(record, definition)
        if remembered is not None and not (reread and definition.files and definition.is_portable):
            return remembered
        if not definition.is_portable:
            raise Conflict(
                f"the functions of run {record.id} cannot be imported by name, so only its own script can go on "
                "with it; run that script again with the same run_id"
            )
        try:
            workflow = restore(definition, reread=True) if reread else self._restore(latest, definition)
        except WorkflowError as error:
            if reread:
                raise
            advice = "install the packages that added its steps and sources"
            raise Conflict(f"the workflow of run {record.id} no longer loads; {advice}:\n{error}") from None
        for folder in set(workflow.folders.values()) if reread else ():
            forget_if_edited(folder)
        return workflow

    def _restore(self, latest: TryRecord, definition: Definition) -> Workflow:
        """Runs of one file share its plan, which is slow to make. Each looks its functions up afresh."""
        if definition.path is None:
            return restore(definition)
        if (key := (latest.definition, definition.path)) not in self._restored:
            if len(self._restored) >= _MOST_WORKFLOWS_KEPT:
                self._restored.clear()
            self._restored[key] = restore(definition)
        return dataclasses.replace(self._restored[key], functions={})

    async def _further_job(
        self,
        record: RunRecord,
        latest: TryRecord,
        workflow: Workflow,
        settings: RunSettings,
        given: Attachments,
        input: object = None,
    ) -> Job:
        if input is None:
            value = decode_exactly(*await self._store.call(self._store.blocking.input, latest.key), workflow.pickler)
        else:
            value = _carried_input(input, workflow)
        return self._job(record.id, workflow, value, settings, given, self._remembered.get(record.id, (None, {}))[1])

    def _job(
        self, run_id: str, workflow: Workflow, value: Json, settings: RunSettings, given: Attachments, kept: Attachments
    ) -> Job:
        choices = given.get("resources"), kept.get("resources"), self._resources
        attachments = Attachments(
            fakes=given.get("fakes") or kept.get("fakes"),
            resources=next((each for each in choices if each is not None), None),
            on_items=given.get("on_items"),
        )
        writer = Writer(Path(settings.folder), partial(are_in_different_passes, workflow.plan))
        location = self._store.blocking.database.location
        store_file = location if isinstance(location, Path) else None
        run = Surroundings(workflow, writer, settings.run_in, settings.ray, store_file, self._services.threads.call)
        steps = bind_steps(run, self._services.step_type, attachments["fakes"] or {})
        job = Job(run_id, workflow, value, settings, attachments, steps, writer, run.other_files)
        if given.get("park"):
            if location is None and not self._wakes_runs:
                raise InputError("a parked run is woken from its store, so `park` needs one other than `none`")
            job.parks_after = 0
        elif self._wakes_runs and job.on_items is None:  # A listener is not there when the run is woken.
            job.parks_after = FAR_OFF_SECONDS
        return job

    def _remember(self, job: Job) -> None:
        """Keep only what the store cannot give back, as a server may have thousands of runs that wait."""
        is_restorable = job.workflow.definition.is_portable and job.workflow.rebuild_output is None
        if is_restorable and not job.attachments["fakes"] and job.attachments["resources"] is self._resources:
            self.forget(job.run_id)
            return
        self._remembered[job.run_id] = None if is_restorable else job.workflow, job.attachments | {"on_items": None}
        if len(self._remembered) > _MOST_RUNS_REMEMBERED:
            self._remembered.popitem(last=False)

    def _remembered_workflow(self, record: RunRecord, recorded: Definition) -> Workflow | None:
        workflow, _ = self._remembered.get(record.id, (None, {}))
        if workflow is None or workflow.definition.rules != recorded.rules:
            return None
        return workflow if recorded.says_the_same_as(workflow.definition) else None


async def _prepare_steps(job: Job) -> Job:
    """This reaches the job's cluster, for one, so that a wrong address is refused before the run begins."""
    for step in job.steps.values():
        if step.prepare is not None:
            await step.prepare()
    return job


def continuing(run: RunRecord) -> str:
    """The command that continues a run."""
    return f"fanfold {'retry' if run.status in FINAL else 'resume'} {run.id}"
