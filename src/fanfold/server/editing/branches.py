"""Finds the expressions that read, from a `join`'s output, a branch that it does not have."""

from collections.abc import Iterator

from fanfold.document.model import ERROR, UNDO, Location
from fanfold.document.spelling import listed, quote
from fanfold.errors import Problem
from fanfold.plan.model import Plan, PlanNode


def unknown_branches(plan: Plan) -> Iterator[Problem]:
    """They are warnings, since a member that is not there reads as undefined, which an expression may allow for."""
    for join in plan.nodes.values():
        if join.type != "join" or join.id in plan.document.doubtful:
            continue
        branches = [edge.source.id for edge in plan.edges if edge.target is join]
        for location, name in dict.fromkeys(_branches_read(plan, join)):
            if branches and name not in branches:
                message = f"the join {quote(join.id)} has no branch {quote(name)}"
                yield plan.document.problem(location, message, f"read {listed(branches)}", is_warning=True)


def _branches_read(plan: Plan, join: PlanNode) -> Iterator[tuple[Location, str]]:
    holders = [("output", join.id), *([] if join.save is None else [("var", *join.save)])]
    fed = {edge.target for edge in plan.edges if edge.source is join and edge.port != ERROR}
    fed -= {edge.target for edge in plan.edges if edge.source is not join}
    for node in plan.nodes.values():
        for location, read in node.reads:
            # In these settings, `$input` is not what the node was given.
            is_given = location[0] == "nodes" and location[2] not in (UNDO, "more")
            gets_output = node in fed if is_given else location[0] == "edges" and node is join
            path = (read.root, *read.path)
            for holder in [*holders, ("input",)] if gets_output else holders:
                if path[: len(holder) + 1] == (*holder, "branches") and len(path) > len(holder) + 1:
                    yield location, path[len(holder) + 1]
