"""Sees to it that a function which has changed since an earlier try is neither passed over nor rerun in silence."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from fanfold.base.function_fingerprints import Fingerprints, differences, fingerprints_of
from fanfold.base.values import fingerprint
from fanfold.document.callables import FOLD, call_name
from fanfold.document.model import PAGES
from fanfold.engine.options import OnChange
from fanfold.errors import Conflict, StepError
from fanfold.plan.upstream import nodes_at_any_depth, path_of
from fanfold.runner.job import Job
from fanfold.steps.python.function import find_function
from fanfold.store.queries import TryRecord
from fanfold.store.records import RecordedFunction, Status

_MOST_NAMES = 5


def functions_of(job: Job) -> dict[str, RecordedFunction]:
    """Return what to record of each function that is at hand in this process."""
    recorded = {}
    known: dict[int, Fingerprints] = {}
    for callers, node in nodes_at_any_depth(
        job.plan, lambda node: node.type == "python" and node.serves in (None, PAGES)
    ):
        if (function := job.steps[node].function) is not None:
            name = call_name(node.settings["call"])
            if name == FOLD and isinstance(reducer := node.settings["args"].get("function"), str):
                with contextlib.suppress(StepError):  # The step will report it.
                    function = find_function(reducer, Path.cwd())
            if id(function) not in known:
                known[id(function)] = fingerprints_of(function)
            fixed = fingerprint(node.identity.decode(), node.fixed_data)
            recorded[path_of(callers, node)] = RecordedFunction(name, fixed, known[id(function)])
    return recorded


def judge_changes(
    job: Job, earlier: list[TryRecord], on_change: OnChange | None, rerun: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the nodes to run again, and what differs in those that keep their results. May raise `Conflict`."""
    changes = {}
    for path, now in job.settings.functions.items():
        before = [(record.status, then) for record in earlier if (then := record.settings.functions.get(path))]
        alike = [(status, then) for status, then in before if (then.name, then.fixed) == (now.name, now.fixed)]
        if not alike:
            if job.settings.is_fed and not before and earlier[-1].settings.functions:
                message = "run %s called another function before, so it has no results of %s to reuse"
                logging.getLogger("fanfold").warning(message, job.run_id, now.name)
            continue
        status, then = alike[-1]
        source, data = differences(then.fingerprints, now.fingerprints)
        if (source or data) and path not in rerun:
            changes[path] = _describe(source, data)
            if on_change is None and _is_in_doubt(status, has_new_source=bool(source)):
                raise Conflict(
                    f"run {job.run_id} has results of '{path}' from before a change: {changes[path]}; "
                    'pass on_change="keep" to reuse them, or on_change="rerun" to work them out again, '
                    "or give another run_id"
                )
    return (list(changes), {}) if on_change == "rerun" else ([], changes)


def _is_in_doubt(status: Status, has_new_source: bool) -> bool:
    """After a failure a change is a mend. After an interruption, new data is a fresh token or a start time."""
    return status == "succeeded" or (status != "failed" and has_new_source)


def _describe(source: list[str], data: list[str]) -> str:
    kinds = ("the definition of", source), ("the value of", [name for name in data if name not in source])
    parts = [
        f"{kind} {', '.join(f'`{name}`' for name in names[:_MOST_NAMES])}{' and more' * (len(names) > _MOST_NAMES)}"
        for kind, names in kinds
        if names
    ]
    return f"{' and '.join(parts)} changed"
