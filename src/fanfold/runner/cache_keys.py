"""Works out the key under which a step's result is cached. Calls share a result only if all of this is equal:

- the workflow's folder, and for a step that may read files by relative paths of its own, the folder that it runs in;
- what is called: the type of step, and a function's name, fixed data and both fingerprints;
- the arguments, or else the value of `cache_key` with the settings as they are written and what may choose a secret;
- for arguments with empty text in them, whether they are a table's, since the function may then get None;
- the environment variables and secrets that it reads, in its settings or by name in its function;
- all of the above for each credential that it needs.
"""

import os
from collections.abc import Callable
from hashlib import blake2b

from fanfold.base.function_fingerprints import environment_of, fingerprints_of
from fanfold.base.values import Json, encode, fingerprint
from fanfold.document.registries import STEP_TYPES
from fanfold.expr import ExpressionError
from fanfold.machine.effects import Request
from fanfold.plan.model import Plan, PlanNode
from fanfold.runner.credentials import Source
from fanfold.runner.job import Job
from fanfold.runner.shelf import unshelved
from fanfold.runner.tickets import Ticket
from fanfold.steps.python.tables import passing_to

_NO_ARGUMENTS = (("idempotency_key",), ("attempt",))
"""These members of `$step` differ between equal calls, and do not change what is asked."""


class CacheKeys:
    def __init__(self, job: Job, sources_of: Callable[[Request], dict[str, Source]]) -> None:
        """Make this before any step runs, since a step may change the data that a function's fingerprint covers."""
        self.salt = ""
        self._job, self._sources_of = job, sources_of
        nodes = [(plan, node) for plan in job.plan.with_subplans() for node in plan.with_nested_steps()]
        # A fake's results must not pass for real ones, nor real ones for its own.
        self.cached = {node for _, node in nodes if "cache" in node.tuning and not job.steps[node].is_fake}
        wanted = [(plan, node) for plan, node in nodes if node in self.cached or (self.cached and node.is_credential)]
        self._plans = {
            node: plan
            for plan, node in wanted
            if node.type == "python" and any(each.source == "file" for each in plan.order)
        }
        """Of the functions that may be given rows."""
        self._callees = {node: self._callee(plan, node) for plan, node in wanted}

    def key_of(self, ticket: Ticket) -> str:
        """Raises `ExpressionError`."""
        request = ticket.request
        asked = _by_key(request, ticket.tuning["cache_key"]) if "cache_key" in ticket.tuning else request.fingerprint
        parts = ascii(self._parts(request, asked))
        return blake2b(parts.encode(), key=self.salt.encode(), digest_size=20).hexdigest()

    def _parts(self, request: Request, asked: str) -> Json:
        parts: list[Json] = [self._callees[request.node], asked]
        for _, read in request.node.reads:
            if read.root == "secret":
                parts.append(os.environ.get(read.path[0]))
            elif read.root == "env":
                parts.append(self._job.settings.environment.get(read.path[0]))
            elif read.root == "step" and read.path[:1] not in _NO_ARGUMENTS:
                parts += self._job.run_id, request.address
        if (plan := self._plans.get(request.node)) and b'""' in encode(unshelved(request)[0]):
            others = self._job.other_files.readers_for(request.address)
            parts += passing_to(request.node, plan, self._job.workflow.is_file(plan), others).from_tables
        for source in self._sources_of(request).values():
            parts.append(self._parts(source.request, source.request.fingerprint))
        return parts

    def _callee(self, plan: Plan, node: PlanNode) -> str:
        workflow, step = self._job.workflow, self._job.steps[node]
        parts: list[Json] = [str(workflow.folders[plan]), workflow.is_file(plan)]
        if node.type not in ("python", "http"):
            parts.append(self._job.settings.folder)
        if "cache_key" in node.tuning:
            parts.append([node.settings.get(name) for name in STEP_TYPES[node.type].Settings.asked_settings()])
        if step.function is not None:
            found = fingerprints_of(step.function)
            parts += found.source, found.data, ascii(environment_of(step.function))
        elif step.describe_code is not None:
            parts.append(step.describe_code())
        return fingerprint(ascii(parts[0]), node.identity + node.fixed_data) + fingerprint(parts[1:])


def _by_key(request: Request, key: Json) -> str:
    """Return what stands for the arguments of a step that has a `cache_key`."""
    if key is None:  # A misspelled column gives null for every row, and all would get the first row's result.
        raise ExpressionError(
            "cache_key: the value is null, which cannot tell one call from another; "
            "check the name that it reads, or give some other value where null is meant"
        )
    # In `$item.is_trial ? $secret.A : $secret.B`, it is the item that says whose answer this is.
    scope = unshelved(request)[1]
    choices = [
        template.late_inputs(scope)
        for _, template in sorted(request.node.templates.items())
        if scope is not None and any(read.is_secret for read in template.reads)
    ]
    return fingerprint([key, *choices])
