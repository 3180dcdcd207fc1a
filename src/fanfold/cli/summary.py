"""Puts a run's outcome, failures and waits into words."""

import datetime
import textwrap
from typing import TYPE_CHECKING, Any

from fanfold.cli.console import counted
from fanfold.cli.options import command_line
from fanfold.document.model import UNDO
from fanfold.engine.pace import describe_pauses, span
from fanfold.engine.runs import Run
from fanfold.machine.failures import FailureRecord
from fanfold.machine.snapshots import WaitProgress
from fanfold.runner.budgets import BUDGET_SPENT
from fanfold.runner.undoing import UNDONE
from fanfold.store.records import FINAL, Cause, Example, Progress

if TYPE_CHECKING:  # It brings the whole runner with it, which `show` has no use for.
    from fanfold.runner.dry_run import RetryPlan

_CAUSES_IN_A_SUMMARY = 5
_EXAMPLES_IN_A_SUMMARY = 3
_WAITS_IN_A_SUMMARY = 10
_LONGEST_QUOTE = 300


def closing_summary(run: Run[Any], seconds: float | None, store: str | None, is_kept: bool) -> str:
    progress = run.progress
    lines = error_lines(run.error, run.status) if run.error else []
    lines += undo_lines(progress, run.error)
    causes = progress.causes
    if not (
        run.error and len(causes) == 1 and causes[0].count == 1 and causes[0].examples[0].address == run.error.address
    ):
        lines += cause_lines(causes, _CAUSES_IN_A_SUMMARY, _EXAMPLES_IN_A_SUMMARY)
    lines += progress.notes + usage_lines(progress)
    if run.status == "waiting":
        lines += wait_lines(progress, _WAITS_IN_A_SUMMARY)
    verb = run.status if run.status in FINAL else f"is {run.status}"
    took = "" if seconds is None else f" {'in' if run.status == 'succeeded' else 'after'} {span(seconds)}"
    reuse = [f"{counted(progress.reused, 'step')} reused"] if progress.is_later_try else []
    lines.append("; ".join([f"run {run.id} {verb}{took}", *reuse, *losses(progress)]))
    if is_kept:
        lines += next_steps(run.id, run.status, progress, store, run.error)
    elif run.status != "succeeded":
        lines.append("nothing was recorded, so it cannot be continued; run it without `--store none` for that")
    return "\n".join(lines)


def describe_plan(plan: "RetryPlan") -> str:
    if plan.undoes_first:
        return "will first finish undoing, and then run again whatever was undone or had not succeeded"
    more = ", and then any that follow from those" if plan.to_run else ""
    return f"will reuse {counted(plan.reused, 'step')} and run {counted(plan.to_run, 'step')}{more}"


def losses(progress: Progress) -> list[str]:
    return [
        f"{counted(number, noun)} {fate}"
        for number, noun, fate in (
            (0 if progress.failed_undos else progress.tolerated, "failure", "tolerated"),
            (progress.handled, "failure", "handled"),
            (progress.skipped_items, "item", "skipped"),
            (progress.finishing, "step", "still finishing"),
        )
        if number
    ]


def next_steps(
    run_id: str, status: str, progress: Progress, store: str | None, error: FailureRecord | None
) -> list[str]:
    if status == "cancelled" and error and error.type == BUDGET_SPENT:
        pool = next(each.pool for each in progress.spending if error.message.startswith(f"pool '{each.pool}'"))
        return [f"to continue: {command_line(store, 'resume', run_id, '--budget', f'{pool}=N')}"]
    if status == "cancelled" and error and error.type == UNDONE:
        return [f"to go through it again: {command_line(store, 'retry', run_id)}"]
    if status == "waiting":
        lines = []
        if progress.wake_at is not None:
            time = datetime.datetime.fromtimestamp(progress.wake_at).astimezone().strftime("%Y-%m-%d %H:%M:%S")
            lines.append(
                f"it is parked until {time}; a server wakes it, or: {command_line(store, 'resume', run_id)} --park"
            )
        for wait in progress.waits[:1]:
            asking = _id_if_needed(wait, progress) or wait.address
            lines.append(f"to continue: {command_line(store, 'signal', run_id, asking)} --data JSON")
        return lines
    if status == "succeeded":
        return [f"to run the failed steps again: {command_line(store, 'retry', run_id)}"] if progress.tolerated else []
    if status == "failed" and progress.failed_undos:
        return [f"to finish undoing, and then go through it again: {command_line(store, 'retry', run_id)}"]
    verb = "retry" if status == "failed" else "resume"
    return [] if status == "running" else [f"to continue: {command_line(store, verb, run_id)}"]


def undo_lines(progress: Progress, error: FailureRecord | None) -> list[str]:
    others = [each for each in progress.failed_undos if not error or each.address != error.address]
    lines = [
        f"error: {_place(Example(each.address or '', each.item))} failed: {each.type}: {each.message}"
        for each in others
    ]
    if undone := _undone(progress):
        lines.append(f"undone: {', '.join(undone)}")
    if progress.possibly_done:
        lines.append(f"possibly done, and not undone: {', '.join(progress.possibly_done)}")
    return lines


def _undone(progress: Progress) -> list[str]:
    done = {node.node: node.done for node in progress.nodes}
    steps = [node.node for node in progress.nodes if node.type != "workflow"]  # It may have a node named `undo`.
    return [f"{count:,} x {step}" for step in steps if (count := done.get(f"{step}/{UNDO}"))]


def usage_lines(progress: Progress) -> list[str]:
    lines = [f"cache: {counted(count, 'hit')} for {node}" for node, count in progress.cache_hits.items()]
    for each in progress.spending:
        if each.budget is not None:
            lines.append(f"pool {each.pool}: {each.spent:,.12g} spent of a budget of {each.budget:,.12g}")
    return lines + describe_pauses(progress)


def error_lines(error: FailureRecord, status: str) -> list[str]:
    place = _place(Example(error.address, error.item)) if error.address else "the run"
    if status == "cancelled":
        return [error.message if error.type == UNDONE else f"stopped at {place}: {error.message}"]
    body = f"{error.type}: {error.message}"
    if error.traceback:
        says_it_all = error.message in error.traceback or error.traceback.rstrip().endswith(f"\n{error.type}")
        body = error.traceback.rstrip() if says_it_all else f"{error.traceback.rstrip()}\n{body}"
    return [f"error: {place} failed", textwrap.indent(body, "  ")]


def cause_lines(causes: list[Cause], most: int | None = None, most_examples: int | None = None) -> list[str]:
    lines = ["failures by cause:"] if causes else []
    for cause in causes[:most]:
        quote = textwrap.shorten(cause.message[: 2 * _LONGEST_QUOTE], 10**6)
        quote = quote if len(quote) <= _LONGEST_QUOTE else f"{quote[:_LONGEST_QUOTE]}..."
        lines.append(
            f"  {cause.count:,} x {cause.node}: {cause.type}{', such as' if cause.messages_differ else ''}: {quote}"
        )
        examples = cause.examples[:most_examples]
        lines += [f"      {_place(example)}" for example in examples if example.address != cause.node]
        if cause.count > len(examples):
            lines.append(f"      and {cause.count - len(examples):,} more")
    if most is not None and len(causes) > most:
        lines.append(f"  and {counted(len(causes) - most, 'more cause')}")
    return lines


def wait_lines(progress: Progress, most: int | None = None) -> list[str]:
    waits = progress.waits[:most]
    lines = ["waiting for a signal:"] if waits else []
    for wait in waits:
        message = f": {wait.message}" if wait.message else ""
        asking = f" [{wait.id}]" if _id_if_needed(wait, progress) else ""
        lines.append(f"  {_place(Example(wait.address, wait.item))}{message}{asking}")
    if progress.open_waits > len(waits):
        lines.append(f"  and {progress.open_waits - len(waits):,} more")
    return lines


def _id_if_needed(wait: WaitProgress, progress: Progress) -> str | None:
    """An address says more to a reader, and will do unless a retry may have moved its item."""
    return wait.id if progress.is_later_try and "[" in wait.address else None


def _place(example: Example) -> str:
    return example.address if example.item is None else f"{example.address} (item {example.item})"
