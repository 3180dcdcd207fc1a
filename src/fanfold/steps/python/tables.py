"""Tells which values come from an item file, with no step in between, and whether that file is a table.

Rows are never changed as they are read, since a retry knows them by their cells.
"""

from collections.abc import Collection, Iterable, Iterator

from fanfold.expr import Read, compile_template
from fanfold.machine.other_files import reads_table
from fanfold.plan.model import Plan, PlanNode
from fanfold.steps.python.arguments import WHOLE, Passing

_Origins = list[PlanNode | None]
"""The nodes whose outputs a value is made of. None stands for anything else, such as the run's input."""


def passing_to(node: PlanNode, plan: Plan, is_in_file: bool, others: Collection[PlanNode] = ()) -> Passing:
    """How a node's function is given its `args`, or else its `$input`, if that is plain JSON.

    `others` are the `OtherFiles.readers` that count.
    """
    if not isinstance(names := node.settings.get("args"), dict):
        origins = {WHOLE: _sources(node)} if names is None else {}
    elif any(map(_reads_file, _beginnings(_read_by(node, plan, "args"), plan))):
        origins = {name: _origins(compile_template(written).reads, node, plan) for name, written in names.items()}
    else:
        origins = {}
    return _passing(origins, plan, is_in_file, others)._replace(by_keyword="args" in node.settings)


def passing_from(node: PlanNode | None, plan: Plan, others: Collection[PlanNode] = ()) -> Passing:
    """How the output of a flow's node, or each of its items, is converted."""
    return _passing({WHOLE: [node]}, plan, False, others)._replace(is_json=False)


def _passing(origins: dict[str, _Origins], plan: Plan, is_in_file: bool, others: Collection[PlanNode]) -> Passing:
    found = {name: list(_beginnings(nodes, plan)) for name, nodes in origins.items()}
    return Passing(
        is_in_file=is_in_file,
        from_tables=tuple(name for name in found if all(node and reads_table(node, others) for node in found[name])),
        with_rows=tuple(name for name in found if any(map(_reads_file, found[name]))),
    )


def _reads_file(node: PlanNode | None) -> bool:
    return node is not None and node.source == "file"


def _beginnings(origins: _Origins, plan: Plan) -> Iterator[PlanNode | None]:
    """Follow values back through the nodes that only pass them on."""
    origins, seen = list(origins), set(origins)
    for node in origins:
        if node is None or node.is_step or node.type in ("wait", "workflow") or node.source is not None:
            yield node
            continue
        setting = next((name for name in ("value", "values", "items", "range") if name in node.settings), None)
        earlier = set(_read_by(node, plan, setting) if setting else _sources(node)) - seen
        seen |= earlier
        origins += earlier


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
