"""The commands that drive a run."""

import contextlib
import os
from typing import Annotated, Any

import msgspec
import typer

from fanfold.base.exact import as_container, decode_exactly
from fanfold.base.exact import load as load_value
from fanfold.cli.console import print_json, say
from fanfold.cli.foreground import Foreground
from fanfold.cli.logs import LogLevel
from fanfold.cli.options import (
    BudgetOption,
    FlowArgument,
    InputFileOption,
    InputOption,
    LogLevelOption,
    OutcomeOption,
    ParkOption,
    RayOption,
    RunArgument,
    RunInOption,
    SetOption,
    StoreOption,
    StreamOption,
    command_line,
    open_for_run,
    parse_json,
    read_budget,
    read_input,
)
from fanfold.cli.summary import closing_summary, describe_plan
from fanfold.cli.supervisor import Supervisor
from fanfold.engine.engine import Engine
from fanfold.engine.options import RunIn, RunOptions
from fanfold.engine.runs import Run, outcome_report
from fanfold.errors import InputError
from fanfold.plan.workflow import load, restore
from fanfold.runner.loops import run_and_close


def run(
    flow: FlowArgument,
    input: InputOption = None,
    input_file: InputFileOption = None,
    settings: SetOption = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="The most steps in flight.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Take only the outermost for_each's first N.")] = None,
    stream: StreamOption = False,
    park: ParkOption = False,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Name the run. If it exists, continue it.")] = None,
    store: StoreOption = None,
    ray: RayOption = None,
    run_in: RunInOption = None,
    log_level: LogLevelOption = None,
    as_json: OutcomeOption = False,
) -> None:
    """Check a workflow, run it, and print its result.

    Example: fanfold run enrich.yaml --set ips='["192.0.2.1"]'
    """
    workflow = load(flow)
    for warning in workflow.warnings:
        say(str(warning))
    value = read_input(input, input_file, settings or [], workflow.plan.document.inputs)
    has_items = any(node.type == "for_each" for plan in workflow.plan.with_subplans() for node in plan.order)
    if not has_items and (stream or limit is not None):
        raise InputError(f"--{'stream' if stream else 'limit'} is for a for_each's items, and {flow} has no for_each")
    foreground = Foreground(store, as_json, workflow.definition.folder, log_level, ray, run_in)
    options = RunOptions(run_id=run_id, concurrency=concurrency, limit=limit, park=park)
    foreground.drive(
        lambda engine: engine.start(workflow, value, **options | {"on_items": foreground.stream() if stream else None})
    )


def resume(
    run: RunArgument,
    budget: BudgetOption = None,
    stream: StreamOption = False,
    park: ParkOption = False,
    store: StoreOption = None,
    ray: RayOption = None,
    run_in: RunInOption = None,
    log_level: LogLevelOption = None,
    as_json: OutcomeOption = False,
) -> None:
    """Continue a run with the workflow as it was recorded. No recorded step is repeated.

    Example: fanfold resume last
    """
    run_id, foreground = _foreground_for(run, store, as_json, log_level, ray, run_in)

    async def begin(engine: Engine) -> Run[Any]:
        on_items = foreground.stream() if stream else None
        return await engine.resume(run_id, budget=read_budget(budget), wait=False, park=park, on_items=on_items)

    foreground.drive(begin)


def retry(
    run: RunArgument,
    rerun: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Run this node, or an address like each[17], again. Repeatable."),
    ] = None,
    handled: Annotated[bool, typer.Option("--handled", help="Also run again the failures that were handled.")] = False,
    input: InputOption = None,
    input_file: InputFileOption = None,
    settings: SetOption = None,
    budget: BudgetOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be reused and run.")] = False,
    stream: StreamOption = False,
    park: ParkOption = False,
    store: StoreOption = None,
    ray: RayOption = None,
    run_in: RunInOption = None,
    log_level: LogLevelOption = None,
    as_json: OutcomeOption = False,
) -> None:
    """Go through a run again with its workflow file as it is now, reusing the steps that succeeded.

    Example: fanfold retry last --rerun parse
    """
    is_input_new = input is not None or input_file is not None or settings
    value = _changed_input(run, store, input, input_file, settings or []) if is_input_new else None
    run_id, foreground = _foreground_for(run, store, as_json, log_level, ray, run_in)

    async def begin(engine: Engine) -> Run[Any] | None:
        if not dry_run:
            foreground.advise("retry", run_id)
            return await engine.retry(
                run_id,
                rerun=rerun or (),
                handled=handled,
                input=value,
                budget=read_budget(budget),
                wait=False,
                park=park,
                on_items=foreground.stream() if stream else None,
            )
        plan = await engine.plan_retry(run_id, rerun=rerun or (), handled=handled, input=value)
        say(f"run {run_id}: {describe_plan(plan)}")
        if as_json:
            print_json({"id": run_id, **msgspec.to_builtins(plan)}, foreground.output)
        return None

    foreground.drive(begin)


def signal(
    run: RunArgument,
    address: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="A wait's id, or its address such as each[2]/approve.")
    ],
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The wait's output.")] = None,
    fail: Annotated[str | None, typer.Option(metavar="MESSAGE", help="Fail the wait instead.")] = None,
    park: ParkOption = False,
    store: StoreOption = None,
    ray: RayOption = None,
    run_in: RunInOption = None,
    log_level: LogLevelOption = None,
    as_json: OutcomeOption = False,
) -> None:
    """Answer a wait, and drive the run on if no process does.

    Example: fanfold signal last 'each[2]/approve' --data '{"by": "finance"}'
    """
    value = None if data is None else parse_json(data, "--data")
    run_id, foreground = _foreground_for(run, store, as_json, log_level, ray, run_in)

    async def begin(engine: Engine) -> Run[Any] | None:
        signalled = await engine.signal(run_id, address, value, fail=fail, park=park, wait=False)
        say(f"the signal for {address} is recorded")
        if signalled.status != "running" or engine.drives(signalled):
            return signalled
        say(f"another process drives run {run_id}, and will act on it")
        if as_json:
            print_json(outcome_report(signalled), foreground.output)
        return None

    foreground.drive(begin)


def cancel(
    run: RunArgument,
    undo: Annotated[bool, typer.Option("--undo", help="Also undo what its steps have done.")] = False,
    store: StoreOption = None,
    log_level: LogLevelOption = None,
    as_json: OutcomeOption = False,
) -> None:
    """Stop a run, whichever process drives it. It can be resumed, unless it is undone.

    Example: fanfold cancel last
    """
    run_id, foreground = _foreground_for(run, store, as_json, log_level)

    async def stop() -> Run[Any]:
        async with foreground.engine as engine:
            return await engine.cancel(run_id, undo=undo)

    with Supervisor() as supervisor:  # If no process drives the run, its clean-up runs here.
        if undo:
            supervisor.last_words = f"\nto finish undoing: {command_line(store, 'cancel', run_id)} --undo\n"
        stopped = run_and_close(stop())
        supervisor.last_words = ""
        has_failed_to_undo = undo and bool(stopped.progress.failed_undos)
        if stopped.status == "cancelled" or has_failed_to_undo:
            say(closing_summary(stopped, None, store, is_kept=True))
        else:
            say(f"run {run_id} has already {stopped.status}, so there is nothing to cancel")
        if as_json:
            print_json(outcome_report(stopped), foreground.output)
        raise typer.Exit(int(has_failed_to_undo))


def _changed_input(run: str, store: str | None, text: str | None, file: str | None, settings: list[str]) -> Any:
    """`--set` alone changes the input that the run has."""
    with contextlib.closing(open_for_run(store, run)) as opened:
        latest, definition = opened.latest_try(opened.find(run))
        workflow = restore(definition, reread=True)
        recorded = decode_exactly(*opened.input(latest.key), workflow.pickler)
    return load_value(read_input(text, file, settings, workflow.plan.document.inputs, as_container(recorded)))


def _foreground_for(
    run: str,
    store: str | None,
    as_json: bool,
    log_level: LogLevel | None,
    ray: str | None = None,
    run_in: RunIn | None = None,
) -> tuple[str, Foreground]:
    with contextlib.closing(open_for_run(store, run)) as opened:
        record = opened.find(run)
        latest, definition = opened.latest_try(record)
    foreground = Foreground(store, as_json, definition.folder, log_level, ray, run_in)
    # Relative paths among its data, such as a glob's, must mean to a step what they meant before.
    with contextlib.suppress(OSError):
        os.chdir(latest.settings.folder)
    return record.id, foreground
