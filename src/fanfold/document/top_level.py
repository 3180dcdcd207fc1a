"""Reads the top of a workflow: its own settings and pools, then its inputs, nodes and edges."""

from typing import Any

from fanfold.base.values import Json, kind_of
from fanfold.document import kinds
from fanfold.document.edges import read_edges
from fanfold.document.findings import Findings
from fanfold.document.inputs import read_inputs
from fanfold.document.model import CREDENTIALS, ON_FAILURE, SCHEDULE, PoolLimits
from fanfold.document.node_types import NestedStep
from fanfold.document.nodes import read_nested_step, read_nodes
from fanfold.document.schedules import read_schedule
from fanfold.document.settings import Settings, optional, read_settings, required
from fanfold.document.spelling import quote

_SMALLEST_WORKFLOW = "start with nodes: {hello: {type: transform, value: Hello}}"


class WorkflowSettings(Settings):
    """A fanfold workflow."""

    name: kinds.Prose = optional("The workflow's name; the file's stem if absent.")
    description: kinds.Prose = optional("A note for readers.")
    inputs: dict[str, Any] = optional("A JSON Schema for each input; required unless it has a default.")
    concurrency: kinds.FixedConcurrency = optional(
        "The most steps in flight in one run: 64, or the largest concurrency of a split or pool if more."
    )
    timeout: kinds.FixedDuration = optional("How long a run may take.")
    pools: dict[str, Any] = optional("Limits that steps share, by name.")
    credentials: dict[str, Any] = optional("For each name, the step that fetches what $credential.NAME reads.")
    on_failure: NestedStep = optional("The step that is told when a run fails, or is stopped by Stop or a budget.")
    schedule: Any = optional("When `fanfold serve` starts the workflow.")
    ship: kinds.Patterns = optional("The files that steps on Ray need besides Python files, as globs like data/*.csv.")
    nodes: dict[str, Any] = required("The nodes, by id.")
    edges: list[Any] = optional("The edges, each like a -> b or {from: a, to: b, when: CONDITION}.")
    layout: dict[str, Any] = optional("Where an editor draws the nodes.")


class PoolSettings(Settings):
    """Limits on the steps that name this pool, across all the runs on one store."""

    concurrency: kinds.FixedConcurrency = optional("The most steps in flight: a number, or cpus.")
    rate: kinds.Rate = optional("The most units in any stretch of time, like 20/s or 100/10s.")
    budget: kinds.LiteralAmount = optional("The most units that one run may spend.")


def read_workflow(data: Json, findings: Findings) -> None:
    """Fill in the document that `findings` is about."""
    if type(data) is not dict:
        found = "empty" if data is None else f"{kind_of(data)}, not a mapping with `nodes` and `edges`"
        raise findings.refusal((), f"the workflow is {found}", _SMALLEST_WORKFLOW)
    # A heading with nothing under it, such as `edges:`, is as good as absent.
    written = {key: value for key, value in data.items() if value is not None and key != "$schema"}
    settings = read_settings(WorkflowSettings, written, (), "a workflow", findings)
    document = findings.document
    document.name = settings.get("name") or document.name
    document.description = settings.get("description")
    document.concurrency = settings.get("concurrency")
    document.timeout = settings.get("timeout")
    document.ship = settings.get("ship", [])
    document.inputs = read_inputs(settings.get("inputs", {}), findings)
    for name, pool in settings.get("pools", {}).items():
        document.pools[name] = _read_pool(name, pool, findings)
    for name, step in settings.get(CREDENTIALS, {}).items():
        if node := read_nested_step(f"{CREDENTIALS}/{name}", (CREDENTIALS, name), step, findings):
            document.credentials[name] = node
    if ON_FAILURE in settings:
        document.on_failure = read_nested_step(ON_FAILURE, (ON_FAILURE,), settings[ON_FAILURE], findings)
    if SCHEDULE in settings:
        document.schedule = read_schedule(settings[SCHEDULE], findings)

    document.layout = settings.get("layout", {})
    nodes = settings.get("nodes")
    if nodes == {}:
        findings.add(("nodes",), "the workflow has no nodes", _SMALLEST_WORKFLOW)
    if nodes:
        read_nodes(nodes, findings)
        read_edges(settings.get("edges", []), nodes, findings)
    unread = {key: value for key, value in written.items() if key not in settings}
    # A list under a misspelt key is probably the edges.
    if "edges" in unread or any(type(value) is list for key, value in unread.items() if key != "ship"):
        document.doubtful.update(document.nodes)


def _read_pool(name: str, written: Json, findings: Findings) -> PoolLimits:
    location, owner = ("pools", name), f"pool {quote(name)}"
    if type(written) is not dict:
        message = f"{owner} is {kind_of(written)}, not a mapping"
        findings.add(location, message, "write it like {concurrency: 10, rate: 20/s}")
        return PoolLimits()
    return PoolLimits(**read_settings(PoolSettings, written, location, owner, findings))
