"""The commands that look at a store, or clear it out."""

import contextlib
import datetime
import textwrap
from typing import Annotated, cast, get_args

import msgspec
import typer

from fanfold.base.quantities import parse_duration
from fanfold.base.values import Json, encode
from fanfold.cli.console import counted, print_json, print_text, say, table
from fanfold.cli.options import JsonOption, RunArgument, StoreOption, open_existing, open_for_run
from fanfold.cli.progress import node_table
from fanfold.cli.summary import cause_lines, error_lines, losses, next_steps, undo_lines, usage_lines, wait_lines
from fanfold.engine.pace import share_ended, span
from fanfold.errors import InputError
from fanfold.machine.failures import FailureRecord
from fanfold.machine.snapshots import JoinProgress
from fanfold.runner import clock
from fanfold.store import cache
from fanfold.store.records import Progress, Status
from fanfold.store.reports import run_heading, run_report, step_report


def runs(
    status: Annotated[str | None, typer.Option(metavar="STATUS", help="Only runs with this status.")] = None,
    workflow: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this workflow.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, the newest first.

    Example: fanfold runs --status failed
    """
    if status is not None and status not in get_args(Status):
        raise InputError(f"there is no status '{status}'; use one of {', '.join(get_args(Status))}")
    found = []
    if opened := open_existing(store):
        with contextlib.closing(opened):
            found = [run_heading(record) for record in opened.runs(limit, workflow, cast(Status | None, status))]
    if as_json:
        print_json(found)
    elif found:
        rows = [[run["id"], run["workflow"], run["status"], _local(run["created"])] for run in found]
        print_text("\n".join(table([["id", "workflow", "status", "started"], *rows])))
    else:
        say("there are no runs" + (" like that" if status or workflow else ""))


def show(
    run: RunArgument,
    address: Annotated[str | None, typer.Argument(metavar="[ADDRESS]", help="A step, such as each[17]/lookup.")] = None,
    every_failure: Annotated[bool, typer.Option("--all", help="List every failed item, not just the first.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how far a run has got, what failed and what it waits for; or one step's input, attempts, logs and output.

    Example: fanfold show last 'each[17]/lookup'
    """
    with contextlib.closing(open_for_run(store, run)) as opened:
        record = opened.find(run)
        report = step_report(opened, record, address) if address else run_report(opened, record, every_failure, as_json)
        error = opened.tries(record.number)[-1].error
    if as_json:
        print_json(report)
    else:
        print_text("\n".join(_step_lines(report) if address else _run_lines(report, error, store)))


def prune(
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="Remove runs that have not changed for this long, such as 30d.")
    ],
    unfinished: Annotated[
        bool,
        typer.Option("--unfinished", help="Also remove those that can still continue, by resume, retry or signal."),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove old runs that have succeeded, and cached results that have expired. A run under way is never removed.

    Example: fanfold prune --older-than 30d
    """
    try:
        before = clock.now() - parse_duration(older_than)
    except ValueError as error:
        raise InputError(f"--older-than: {error}") from None
    removed, old, expired = [], [], 0
    if opened := open_existing(store):
        with contextlib.closing(opened):
            old = [record for record in opened.runs() if record.updated <= before and record.status != "running"]
            wanted = (record for record in old if unfinished or record.status == "succeeded")
            removed = [record.id for record in wanted if dry_run or opened.remove(record)]
            expired = cache.drop_expired(opened.database, clock.now(), dry_run)
            if (removed or expired) and not dry_run:
                opened.tidy()
    kept = len(old) - len(removed)
    also = f"; kept {kept:,} that can still continue (--unfinished removes those too)" if kept else ""
    also = f" and {counted(expired, 'expired result')} from the cache{also}" if expired else also
    say(f"{'would remove' if dry_run else 'removed'} {counted(len(removed), 'run')}{also}")
    if as_json:
        print_json({"removed": removed})


def _run_lines(report: Json, error: FailureRecord | None, store: str | None) -> list[str]:
    wake_at = report["wake_at"] and datetime.datetime.fromisoformat(report["wake_at"]).timestamp()
    progress = msgspec.convert(report | {"wake_at": wake_at}, Progress)
    heading = f"run {report['id']} of {report['workflow']}: {report['status']}"
    timing = f"started {_local(report['created'])}, driven for {span(progress.driven_seconds)}"
    tries = report["tries"]
    sections = [
        ["; ".join([heading, *losses(progress)]), timing],
        [f"try {number}: {_try_text(each)}" for number, each in enumerate(tries, 1)] if len(tries) > 1 else [],
        undo_lines(progress, error),
        node_table(progress.nodes, share_ended) if progress.nodes else [],
        error_lines(error, report["status"]) if error else [],
        cause_lines(progress.causes),
        progress.notes + usage_lines(progress),
        _join_lines(progress),
        wait_lines(progress),
        [f"result: {report['output_preview']}"] if report["status"] == "succeeded" else [],
        next_steps(report["id"], report["status"], progress, store, error),
    ]
    return ["\n\n".join("\n".join(section) for section in sections if section)]


def _try_text(report: Json) -> str:
    error = report["error"]
    cause = f" at {error['address']} ({error['type']})" if error and error["address"] else ""
    return f"{_local(report['started'])}, {report['status']}{cause}"


def _join_lines(progress: Progress) -> list[str]:
    lines = ["open joins:"] if progress.joins else []
    for join in progress.joins:
        lines += [f"  {join.address} ({join.type}): {_join_counts(join)}"]
        lines += [f"      waiting for {branch}" for branch in join.waiting_for]
        outstanding = (join.total or 0) - join.arrived - join.failed - join.skipped
        if outstanding > len(join.waiting_for):
            lines.append(f"      and {outstanding - len(join.waiting_for):,} more")
    if progress.open_joins > len(progress.joins):
        lines.append(f"  and {counted(progress.open_joins - len(progress.joins), 'more join')}")
    return lines


def _join_counts(join: JoinProgress) -> str:
    parts = [f"{join.arrived:,}{'' if join.total is None else f' of {join.total:,}'} arrived"]
    counts = ((join.needed, "needed"), (join.failed, "failed"), (join.skipped, "skipped"))
    return ", ".join(parts + [f"{number:,} {name}" for number, name in counts if number])


def _step_lines(report: Json) -> list[str]:
    label = f" (item {report['label']})" if report["label"] else ""
    reused = ", reused from an earlier try" if report["is_reused"] else ""
    undone = ", and was undone" if report["is_undone"] else ""
    cached = ", from the cache" if report["is_cached"] else ""
    lines = [f"{report['address']}{label} of run {report['id']}: {report['status']}{reused or cached}{undone}"]
    lines += [report["message"]] if report.get("message") else []
    lines += [
        f"earlier try: {_attempt_text(attempt)}" for step in report["earlier_tries"] for attempt in step["attempts"]
    ]
    if is_recorded := report["attempts"] or cached:
        lines += [f"input: {_formatted(report['input'])}", *map(_attempt_text, report["attempts"])]
    if error := report["error"]:
        lines += [
            "error:",
            textwrap.indent(error.get("traceback") or f"{error['type']}: {error['message']}", "  ").rstrip(),
        ]
    elif is_recorded:
        lines.append(f"output: {_formatted(report['output'])}")
    return lines


def _attempt_text(attempt: Json) -> str:
    started, ended = (datetime.datetime.fromisoformat(attempt[key]) for key in ("started", "ended"))
    error = attempt["error"]
    outcome = f"{error['type']}: {error['message']}" if error else "succeeded"
    took = span((ended - started).total_seconds())
    log = "".join(f"\n  | {line}" for line in attempt["log"].removesuffix("\n").split("\n")) if attempt["log"] else ""
    return f"attempt {attempt['attempt']} at {_local(attempt['started'])}, {took}: {outcome}{log}"


def _formatted(value: Json) -> str:
    encoded = encode(value)
    return msgspec.json.format(encoded, indent=2 if len(encoded) > 80 else 0).decode()


def _local(timestamp: str) -> str:
    return datetime.datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")
