"""Tells from the plan which values come from a CSV or TSV item file, with no step in between."""

from collections.abc import Iterable
from pathlib import Path

from fanfold.document.registries import format_by_extension
from fanfold.expr import Read, compile_template
from fanfold.plan.model import Plan, PlanNode
from fanfold.steps.python.arguments import WHOLE

_TABLE_FORMATS = ("csv", "tsv")
_Origins = list[PlanNode | None]
"""The nodes whose outputs a value is made of. None stands for anything else, such as the run's input."""


def arguments_from_tables(node: PlanNode, plan: Plan) -> tuple[str, ...]:
    if not isinstance(names := node.settings.get("args"), dict):
        return (WHOLE,) if names is None and _are_tables(_sources(node), plan) else ()
    if not any(_are_tables([origin], plan) for origin in _read_by(node, plan, "args")):
        return ()
    reads = {name: compile_template(written).reads for name, written in names.items()}
    return tuple(name for name in names if _are_tables(_origins(reads[name], node, plan), plan))


def gives_table(node: PlanNode, plan: Plan) -> bool:
    return _are_tables([node], plan)


def _are_tables(origins: _Origins, plan: Plan) -> bool:
    seen = set(origins)
    for node in origins:
        if node is None or node.is_step or node.type in ("wait", "workflow"):
            return False
        if node.source is not None:
            path = Path(str(node.settings.get("file", "")))
            if (node.settings.get("format") or format_by_extension(path)) not in _TABLE_FORMATS:
                return False
            continue
        setting = next((name for name in ("value", "values", "items", "range") if name in node.settings), None)
        earlier = set(_read_by(node, plan, setting) if setting else _sources(node)) - seen
        seen |= earlier
        origins += earlier
    return True


def _sources(node: PlanNode) -> _Origins:
    return [*(edge.source for edge in node.inputs)] or [None]


def _read_by(node: PlanNode, plan: Plan, setting: str) -> _Origins:
    return _origins((read for location, read in node.reads if location[2:3] == (setting,)), node, plan)


def _origins(reads: Iterable[Read], node: PlanNode, plan: Plan) -> _Origins:
    return [origin for read in reads for origin in _origins_of(read, node, plan)] or [None]


def _origins_of(read: Read, node: PlanNode, plan: Plan) -> Iterable[PlanNode | None]:
    if read.root == "input":
        return _sources(node)
    if read.root == "item":
        return [node.region.item_region.split]
    if read.root == "output" and read.path:
        return [plan.nodes.get(read.path[0])]
    splits = (region.split for region in node.region.outwards() if region.split and read.root == "var")
    return [next((split for split in splits if read.path[:1] == (split.settings.get("as"),)), None)]
