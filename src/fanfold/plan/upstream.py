"""Finds the steps that come before a node or lie inside it, into and out of sub-workflows."""

from collections.abc import Callable, Iterator

from fanfold.plan.model import Plan, PlanNode

Callers = tuple[PlanNode, ...]
"""The `workflow` nodes that lead to a plan, outermost first."""


def path_of(callers: Callers, node: PlanNode) -> str:
    return "/".join(each.id for each in (*callers, node))


def nodes_at_any_depth(
    plan: Plan, is_wanted: Callable[[PlanNode], bool], callers: Callers = ()
) -> Iterator[tuple[Callers, PlanNode]]:
    for node in plan.with_nested_steps():
        if is_wanted(node):
            yield callers, node
        if node.subplan and any(
            is_wanted(each) for inner in node.subplan.with_subplans() for each in inner.with_nested_steps()
        ):
            yield from nodes_at_any_depth(node.subplan, is_wanted, (*callers, node))


def steps_by_split(plan: Plan) -> dict[str, list[str]]:
    """Return the paths of all that is recorded inside each `for_each` and `loop`, by its own path."""
    splits = nodes_at_any_depth(plan, lambda node: node.policy.has_items and bool(node.recorded_inside))
    return {
        path_of(callers, split): [path_of(callers, node) for node in split.recorded_inside] for callers, split in splits
    }


def steps_before(callers: Callers, node: PlanNode) -> list[tuple[str, int]]:
    """Return the path of each step from which edges lead to a node, and how many levels of items the two share."""
    found, outer_levels = [], 0
    for depth, later in enumerate((*callers, node)):
        around = {region for region in later.region.outwards() if region.is_item}
        for earlier in _ancestors(later):
            shared = outer_levels + len(around.intersection(earlier.region.outwards()))
            if earlier.is_step:
                found.append((path_of(callers[:depth], earlier), shared))
            elif earlier.subplan:
                inside = nodes_at_any_depth(earlier.subplan, lambda each: each.is_step, (*callers[:depth], earlier))
                found += [(path_of(*step), shared) for step in inside]
        outer_levels += len(around)
    return found


def _ancestors(node: PlanNode) -> list[PlanNode]:
    found, seen = [node], {node}
    for each in found:
        sources = dict.fromkeys(edge.source for edge in each.inputs if edge.source not in seen)
        seen.update(sources)
        found += sources
    return found[1:]
