"""Reads a workflow's nodes, and applies the rules that tie one node's settings together."""

from collections.abc import Iterator
from functools import reduce

from fanfold.base import limits
from fanfold.base.values import Json, kind_of, preview
from fanfold.document.findings import Findings
from fanfold.document.kinds import is_template
from fanfold.document.model import CREDENTIALS, NESTED_STEPS, PAGES, REMIND, UNDO, UNKNOWN, Location, Node
from fanfold.document.node_types import PagesSettings, RemindSettings, StepSettings, node_types
from fanfold.document.registries import ITEM_SOURCES, STEP_TYPES
from fanfold.document.settings import Settings, compiled_settings, read_settings, setting_names, spellings
from fanfold.document.spelling import NAME, listed, quote, snake_case

_Conflict = tuple[str, str, str]
"""The setting to drop, the message and the fix."""


def read_nodes(written: dict[str, Json], findings: Findings) -> None:
    """Add the nodes to the document, whose pools must have been read."""
    document = findings.document
    if len(written) > limits.WORKFLOW_NODES:
        message = f"the workflow has {len(written):,} nodes, and the limit is {limits.WORKFLOW_NODES:,}"
        raise findings.refusal(("nodes",), message, "repeat work with for_each instead of a node per item")
    for node_id, body in written.items():
        if not NAME.fullmatch(node_id):
            message = f"{quote(node_id)} cannot be a node's id"
            findings.add(("nodes", node_id), message, "use only letters, digits, _ and -")
        node_type = _read_type(("nodes", node_id), body, findings)
        if node_type == UNKNOWN:
            document.doubtful.add(node_id)
            document.nodes[node_id] = Node(node_id, UNKNOWN, {}, location=("nodes", node_id))
        else:
            document.nodes[node_id] = _read_node(node_id, ("nodes", node_id), node_type, body, findings)


def _read_type(location: Location, body: Json, findings: Findings) -> str:
    if type(body) is not dict:
        example = body if type(body) is str and body in node_types() else "transform, value: 1"
        fix = f"write it like {{type: {example}}}, or indent its settings under it"
        findings.add(location, f"it is {kind_of(body)}, not a mapping of settings", fix)
    elif "type" not in body:
        near = next((key for key in body if findings.nearest(key, ["type"])), None)
        fix = f"write `type: ` in place of {quote(near)}" if near else f"add `type`: {listed(node_types())}"
        findings.add(location, "`type` is missing", fix)
    else:
        word = body["type"] if type(body["type"]) is str else preview(body["type"])
        node_type = word if word in node_types() else snake_case(word)
        if node_type in node_types():
            return node_type
        fix = findings.nearest(word, node_types()) or f"install the package that adds it, or use {listed(node_types())}"
        findings.add((*location, "type"), f"unknown type {quote(word)}", fix)
    return UNKNOWN


def _read_node(node_id: str, location: Location, node_type: str, body: dict[str, Json], findings: Findings) -> Node:
    model, policy = node_types()[node_type]
    written = {key: value for key, value in body.items() if key != "type"}
    settings = read_settings(model, written, location, f"type {node_type}", findings)
    source = next((name for name in ITEM_SOURCES if name in settings), None) if policy.has_parallel_items else None
    asked = model.asked_settings() if issubclass(model, StepSettings) else []
    asked += ITEM_SOURCES[source].setting_names(settings) if source else ()
    # Tuning stays with the engine, so a count that a step or a source declares for itself must not be taken for it.
    compiled = {
        name: how for name, how in compiled_settings(model).items() if how.form != "tuning" or name not in asked
    }
    if PAGES in settings and policy.has_parallel_items:
        source = PAGES
        settings[PAGES] = read_settings(PagesSettings, settings[PAGES], (*location, PAGES), "`pages`", findings)
    if REMIND in settings and node_type == "wait":
        settings[REMIND] = read_settings(RemindSettings, settings[REMIND], (*location, REMIND), "`remind`", findings)
    # A step type of another package may have a setting of its own that is called `pages`.
    holders = [name for name in NESTED_STEPS if name in settings and name not in asked]
    nested = dict(_read_nested_steps(node_id, holders, settings, findings))
    node = Node(node_id, node_type, settings, policy, compiled, source, nested, location)
    names = spellings(model)
    given = list(dict.fromkeys(names[key] for key in written if key in names))
    conflicts = [*_combinations(node, model, given), *_gate_count(node, given)]
    if policy.role == "step":
        conflicts += [*_pools(node, given, findings), *_cache(given)]
    for name, message, fix in conflicts:
        findings.add((*location, name), message, fix)
        settings.pop(name, None)
    return node


def _read_nested_steps(
    node_id: str, names: list[str], settings: dict[str, Json], findings: Findings
) -> Iterator[tuple[str, Node]]:
    for name in names:
        path = NESTED_STEPS[name]
        if path[-1] not in (holder := reduce(lambda value, key: value.get(key, {}), path[:-1], settings)):
            continue
        if step := read_nested_step(f"{node_id}/{name}", ("nodes", node_id, *path), holder[path[-1]], findings):
            yield name, step


def read_nested_step(step_id: str, location: Location, body: Json, findings: Findings) -> Node | None:
    name = location[2] if location[0] == "nodes" else location[0]
    if (step_type := _read_type(location, body, findings)) == UNKNOWN:
        return None
    if node_types()[step_type][1].role != "step":
        findings.add((*location, "type"), f"`{name}` needs a step, not a {step_type}", f"use {listed(STEP_TYPES)}")
    elif "save" in body:
        findings.add((*location, "save"), f"the step of `{name}` cannot write variables", "remove `save`")
    elif UNDO in body:
        findings.add((*location, UNDO), f"the step of `{name}` cannot be undone", "remove `undo`")
    elif "cache" in body and name != PAGES:
        why = "is never stored" if name == CREDENTIALS else "has to run each time"
        findings.add((*location, "cache"), f"the step of `{name}` {why}, so it cannot be cached", "remove `cache`")
    else:
        return _read_node(step_id, location, step_type, body, findings)
    return None


def _combinations(node: Node, model: type[Settings], given: list[str]) -> Iterator[_Conflict]:
    rivals = [name for name in given if name in model.rivals]
    for name in rivals[1:]:
        yield name, f"`{rivals[0]}` and `{name}` cannot be used together", "keep one of them"
    if node.policy.has_items and {"more", "batch"} <= set(given):
        yield "batch", "`more` and `batch` cannot be used together, as a retry could not keep the batches", "remove one"
    for name in given if node.policy.has_items else ():
        owners = [owner for owner, source in ITEM_SOURCES.items() if name in setting_names(source.Settings)]
        owners += ["while"] if name == "max_passes" else []
        if owners and not set(owners) & set(given):
            yield name, f"`{name}` applies only with `{owners[0]}`", f"remove it, or add `{owners[0]}`"


def _gate_count(node: Node, given: list[str]) -> Iterator[_Conflict]:
    if not node.policy.can_fire_early or ("expected_count" in given and "expected_count" not in node.settings):
        return
    mode, count = node.settings.get("mode"), node.settings.get("expected_count", "auto")
    if mode == "quorum" and count == "auto":
        yield "mode", "a quorum needs a number in `expected_count`", "add, for example, expected_count: 2"
    if mode == "any" and count not in ("auto", 1):
        message = "mode any fires at the first arrival, so `expected_count` can only be auto or 1"
        yield "expected_count", message, "remove it, or use mode: quorum"


def _pools(node: Node, given: list[str], findings: Findings) -> Iterator[_Conflict]:
    settings, pools = node.settings, findings.document.pools
    if "pools" in given:
        for name in {"pool", "cost"} & {*given}:
            yield name, f"`pools` and `{name}` cannot be used together", "give each pool its cost, like pools: {api: 1}"
    elif "pool_key" in given and "pool" not in given:
        yield "pool_key", "`pool_key` applies only with a pool", "remove it, or add `pool`"
    drawn = [("pools", "pools", name, cost) for name, cost in settings.get("pools", {}).items()]
    drawn += [("pool", "cost", settings["pool"], settings.get("cost", 1))] if "pool" in settings else []
    for pool_setting, cost_setting, name, cost in drawn:
        if name not in pools:
            fix = findings.nearest(name, pools) or "declare it at the top, like pools: {NAME: {rate: 20/s}}"
            yield pool_setting, f"there is no pool {quote(name)}", fix
        elif (rate := pools[name].rate) and not is_template(cost) and cost > rate[0]:
            message = f"a cost of {cost:g} never fits pool {quote(name)}, which allows {rate[0]:g} at a time"
            yield cost_setting, message, "lower the cost, or write the rate over a longer time, like 100/10s for 10/s"


def _cache(given: list[str]) -> Iterator[_Conflict]:
    if "cache" not in given:
        if "cache_key" in given:
            yield "cache_key", "`cache_key` applies only with `cache`", "remove it, or add, for example, cache: 30d"
    elif UNDO in given:
        yield "cache", "`cache` and `undo` cannot be used together, as other runs rest on a cached result", "remove one"
    elif "to" in given:
        yield "cache", "`cache` and `to` cannot be used together, as a cached result writes no file", "remove one"
