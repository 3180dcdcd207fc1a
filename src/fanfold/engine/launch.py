"""Turns what a caller asks for into a job and a claim on its run: a new run, a resume, or a retry."""

from __future__ import annotations

import os
import re
import secrets
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec

from fanfold.base.quantities import count_cpus, parse_count
from fanfold.base.values import Json, checked_json, encode, same
from fanfold.engine.options import RunIn, RunOptions
from fanfold.errors import Conflict, InputError, StepError
from fanfold.files.items import digest
from fanfold.files.writer import Writer
from fanfold.machine.machine import SEMANTICS
from fanfold.plan.addresses import RECORDED_TYPES, are_in_different_passes, node_at_path
from fanfold.plan.workflow import Definition, Workflow, restore
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.job import ItemListener, Job, concurrency_of
from fanfold.runner.performers import make_performers
from fanfold.runner.services import Services
from fanfold.steps.python.importing import forget_if_edited
from fanfold.store.queries import LAST, RunRecord, TryRecord
from fanfold.store.records import FINAL, Ending, Setup
from fanfold.store.store import Claim, NewTry

_RUN_ID = re.compile(r"\w[\w.:@=+-]{0,199}")
_OPEN_ITEMS = 1000
_MOST_KITS_KEPT = 10_000


@dataclass(frozen=True, slots=True)
class Kit:
    """What a run needs that the store cannot hold."""

    workflow: Workflow | None = None
    fakes: Mapping[str, Any] = field(default_factory=dict)
    resources: Any = None
    on_items: ItemListener | None = None

    def over(self, kept: Kit) -> Kit:
        resources = kept.resources if self.resources is None else self.resources
        return Kit(self.workflow or kept.workflow, self.fakes or kept.fakes, resources, self.on_items)


def _checked_count(value: int | None, name: str, least: int) -> int | None:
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


def _new_try(job: Job, workflow: Workflow) -> NewTry:
    return NewTry(workflow.name, workflow.recorded, job.setup, encode(job.input).decode())


class Launcher:
    def __init__(
        self, gateway: AsyncStore, services: Services, resources: Any, ray: str | None, run_in: RunIn | None
    ) -> None:
        self._ray = ray
        self._run_in = run_in
        self._gateway = gateway
        self._store = gateway.store
        self._services = services
        self._default_kit = Kit(resources=resources)
        self._kits: OrderedDict[str, Kit] = OrderedDict()
        """Of the runs that this engine may be asked to go on with."""

    def forget(self, run_id: str) -> None:
        self._kits.pop(run_id, None)

    def prepare(self, kit: Kit, value: object, options: RunOptions) -> Job:
        """Check everything about a new run, before anything is recorded."""
        assert kit.workflow is not None
        plan = kit.workflow.plan
        value = checked_json({} if value is None else value, "the input")
        concurrency = _checked_count(options.get("concurrency"), "concurrency", 1)
        setup = Setup(
            SEMANTICS,
            os.getcwd(),
            self._store.folder,
            count_cpus(),
            open_items=max(_OPEN_ITEMS, concurrency_of(plan, concurrency)),
            concurrency=concurrency,
            item_limit=_checked_count(options.get("limit"), "limit", 0),
            is_fed=kit.workflow.feed is not None,
            is_sampled=bool(options.get("sample")),
            ray=options.get("ray") or self._ray,
            run_in=checked_run_in(options.get("run_in")) or self._run_in,
        )
        return self._job(_checked_run_id(options.get("run_id")), kit.over(self._default_kit), value, setup)

    async def create(self, job: Job, kit: Kit, retries: bool) -> Claim | RunRecord:
        """Record a new run. If its id is taken, begin a new try with `retries`, or else return the run that has it."""
        assert kit.workflow is not None
        await self._connect(job)
        new = _new_try(job, kit.workflow)
        while True:
            if claim := await self._gateway.call(self._store.create, job.run_id, new, clock.now()):
                self._keep(job.run_id, kit)
                return claim
            if record := await self._gateway.call(self._store.get, job.run_id):
                latest, _ = await self._gateway.call(self._store.latest_try, record)
                if latest.setup.is_fed != job.setup.is_fed:
                    raise Conflict(f"run {record.id} exists, and is another kind of work; give another id")
                if retries:
                    return await self.begin_retry(record, job, kit)
                await self._services.threads.call(partial(self._check_same_work, record, job, kit.workflow))
                return record

    def _check_same_work(self, record: RunRecord, job: Job, workflow: Workflow) -> None:
        latest, definition = self._store.latest_try(record)
        exists, another = f"run {record.id} exists", "give another id to start afresh"
        if not same(self._store.input(latest.key), job.input) or latest.setup.item_limit != job.setup.item_limit:
            raise Conflict(
                f"{exists} with a different input or limit; {another}, or continue it with `{continuing(record)}`"
            )
        if not definition.says_the_same_as(workflow.definition):
            raise Conflict(
                f"{exists}, and the workflow has changed; `fanfold retry {record.id}` takes the change, or {another}"
            )
        self._check_item_files(record, latest)
        # No command can go on with functions that cannot be imported, so running the script again must.
        if record.status == "cancelled" and definition.is_portable:
            raise Conflict(f"{exists} and was cancelled; `fanfold resume {record.id}` continues it, or {another}")

    def _check_item_files(self, record: RunRecord, latest: TryRecord) -> None:
        for file in self._store.item_files(latest.key):
            try:
                change = None if digest(Path(latest.setup.folder, file.path)) == file.sha256 else "has changed"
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
        latest, definition = await self._gateway.call(self._store.latest_try, record)
        kept = self._kits.get(record.id, self._default_kit).workflow
        if kept is not None and kept.recorded[0] == latest.definition:
            return kept
        return restore(definition)

    async def recorded_job(self, record: RunRecord, kit: Kit, asked: Setup | None = None) -> Job:
        """The job that a run's latest try was started with, but for the limit and the place now `asked` for."""
        latest, definition = await self._gateway.call(self._store.latest_try, record)
        if latest.setup.semantics != SEMANTICS:
            raise Conflict(
                f"run {record.id} was started by a version of fanfold that moves differently, so it cannot be "
                f"resumed; `fanfold retry {record.id}` goes through it again and reuses the recorded steps"
            )
        await self._services.threads.call(partial(self._check_item_files, record, latest))
        kit = self._completed(kit, record, latest, definition, reread=False)
        self._keep(record.id, kit)
        setup = self._placed(latest.setup)
        if asked is not None:
            changes = {name: getattr(asked, name) or getattr(setup, name) for name in ("concurrency", "ray", "run_in")}
            setup = msgspec.structs.replace(setup, **changes)
        return self._job(record.id, kit, await self._gateway.call(self._store.input, latest.key), setup)

    async def resumed(self, record: RunRecord, claim: Claim, kit: Kit, asked: Setup | None = None) -> Job:
        """Make the job for a run that has been claimed. If that cannot be done, leave the run as it was."""
        try:
            return await self._connect(await self.recorded_job(record, kit, asked))
        except Exception:
            await self._gateway.leave(claim, Ending(claim.found))
            raise

    async def prepare_retry(self, record: RunRecord, kit: Kit, rerun: Sequence[str], handled: bool) -> tuple[Job, Kit]:
        latest, definition = await self._gateway.call(self._store.latest_try, record)
        kit = self._completed(kit, record, latest, definition, reread=True)
        assert kit.workflow is not None
        plan = kit.workflow.plan
        rerun = (rerun,) if isinstance(rerun, str) else tuple(rerun)
        for path in rerun:
            if (node := node_at_path(plan, path, "rerun")).type not in (*RECORDED_TYPES, "workflow"):
                raise InputError(
                    f"rerun: '{path}' is a {node.type}, which is worked out afresh in every try; name a step"
                )
        value = await self._gateway.call(self._store.input, latest.key)
        setup = msgspec.structs.replace(
            self._placed(latest.setup),
            semantics=SEMANTICS,
            cpus=count_cpus(),
            open_items=max(_OPEN_ITEMS, concurrency_of(plan, latest.setup.concurrency)),
            rerun=rerun,
            rerun_handled=handled,
        )
        return self._job(record.id, kit, value, setup), kit

    async def begin_retry(self, record: RunRecord, job: Job, kit: Kit) -> Claim:
        assert kit.workflow is not None
        await self._connect(job)
        claim = await self._gateway.call(self._store.claim, record, clock.now(), _new_try(job, kit.workflow))
        assert claim is not None
        self._keep(record.id, kit)
        return claim

    async def _connect(self, job: Job) -> Job:
        """Reach the job's cluster, so that a wrong address is refused before the run begins."""
        for target in dict.fromkeys(performer.target for performer in job.performers.values() if performer.target):
            await self._services.clusters.join(target)
        return job

    def _placed(self, setup: Setup) -> Setup:
        """A run's steps go on where they began, unless this engine was told otherwise."""
        return msgspec.structs.replace(setup, ray=self._ray or setup.ray, run_in=self._run_in or setup.run_in)

    def _completed(self, given: Kit, record: RunRecord, latest: TryRecord, definition: Definition, reread: bool) -> Kit:
        kit = given.over(self._kits.get(record.id, self._default_kit))
        if latest.setup.is_fed:
            raise Conflict(f"run {record.id} takes its items from a script; run that again with run_id={record.id!r}")
        if given.workflow is not None:
            if not reread and not definition.says_the_same_as(given.workflow.definition):
                raise Conflict(
                    f"this is not the workflow that run {record.id} was started with; `retry` takes a changed one"
                )
            return kit
        is_kept = kit.workflow is not None and kit.workflow.recorded[0] == latest.definition
        if is_kept and not (reread and definition.files and definition.is_portable):
            return kit
        if not definition.is_portable:
            raise Conflict(
                f"the functions of run {record.id} cannot be imported by name, so only its own script can go on "
                "with it; run that script again with the same run_id"
            )
        workflow = restore(definition, reread=reread)
        for folder in set(workflow.folders.values()) if reread else ():
            forget_if_edited(folder)
        return replace(kit, workflow=workflow)

    def _job(self, run_id: str, kit: Kit, value: Json, setup: Setup) -> Job:
        assert kit.workflow is not None
        writer = Writer(Path(setup.folder), partial(are_in_different_passes, kit.workflow.plan))
        performers = make_performers(kit.workflow, self._services, setup, kit.fakes, writer)
        return Job(
            run_id,
            kit.workflow.plan,
            value,
            setup,
            performers,
            writer,
            kit.resources,
            kit.workflow.feed,
            kit.on_items,
            kit.workflow.rebuild_output,
        )

    def _keep(self, run_id: str, kit: Kit) -> None:
        """Keep only what the store cannot give back, as a server may have thousands of runs that wait."""
        kit, workflow = kit.over(self._default_kit), kit.workflow
        is_restorable = workflow is not None and workflow.definition.is_portable and workflow.rebuild_output is None
        self._kits[run_id] = replace(kit, workflow=None if is_restorable else workflow, on_items=None)
        if len(self._kits) > _MOST_KITS_KEPT:
            self._kits.popitem(last=False)


def continuing(run: RunRecord) -> str:
    """The command that continues a run."""
    return f"fanfold {'retry' if run.status in FINAL else 'resume'} {run.id}"
