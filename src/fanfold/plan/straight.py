"""Finds the `for_each` nodes whose finished items can be taken over whole, without going through their nodes again.

Such a split is *straight*. Each of its items goes along one chain of nodes that ends with a step, and can leave that
chain only by failing. So if that step has succeeded, its output is the item's result, and all else is known too.

Items that are taken over end sooner than they did. That must change nothing, so the whole workflow has to be one in
which the order of the answers decides nothing: nothing runs beside a split, and no join is in a hurry.
"""

from fanfold.base.values import fingerprint
from fanfold.document.model import ERROR, ON_PARTIAL
from fanfold.plan.model import Plan, PlanEdge, PlanNode


def note_straight_splits(plan: Plan) -> None:
    chains = {node: _chain_of(node) for node in plan.order if node.is_split}
    # What follows an `on_partial` after a stop is recorded at addresses that a resume may give to other items.
    cleans_up = plan.has_undo or any(node.has_edge_on(ON_PARTIAL) for node in plan.order)
    if all(chains.values()) and len(plan.starts) == 1 and not cleans_up and not any(map(_may_race, plan.order)):
        for node, chain in chains.items():
            node.chain = chain


def shape_of(split: PlanNode) -> str:
    """Stands for what a straight split does with an item, as far as the workflow says that."""
    parts = [repr([split.settings.get(name) for name in ("as", "key")])]
    parts += [node.id for node in split.recorded_inside]
    for node in split.chain:
        asked = [node.settings.get(name) for name in node.templates] if node.is_step else node.settings
        parts.append(repr([node.id, node.identity, node.fixed_data, list(node.templates), asked, node.save]))
    return fingerprint(parts)


def _may_race(node: PlanNode) -> bool:
    """Whether it could run beside something, or start a timer at a moment that depends on the order."""
    ports = [edge.port for edge in node.outputs]
    waits_in_an_item = node.type in ("delay", "wait") and node.region.is_item
    return len(set(ports)) < len(ports) or node.type == "workflow" or node.is_plain_join or waits_in_an_item


def _chain_of(split: PlanNode) -> list[PlanNode]:
    """Return nothing unless the split is straight."""
    join = split.join
    if join is None or _is_in_a_hurry(join) or not split.policy.has_parallel_items or split.region.split:
        return []
    if split.settings.keys() & {"batch", "more"} or not split.branches:
        return []
    chain: list[PlanNode] = []
    edge = main_edge(split)
    while edge and edge.target is not join:
        chain.append(node := edge.target)
        # A run must hear of each file that a step has written, to refuse another write to it.
        if len(node.inputs) > 1 or "to" in node.settings or not (node.is_step or node.type in ("transform", "set")):
            return []
        edge = main_edge(node)
    ends_early = any(each.target.type == "end" for node in split.branches[0].nodes for each in node.outputs)
    return chain if edge and chain and chain[-1].is_step and chain[-1].save is None and not ends_early else []


def main_edge(node: PlanNode) -> PlanEdge | None:
    """Return the one edge that a node always follows when it succeeds."""
    edges = [edge for edge in node.outputs if edge.port != ERROR]
    return edges[0] if len(edges) == 1 and edges[0].when is None and not edges[0].is_reset else None


def _is_in_a_hurry(join: PlanNode) -> bool:
    has_timer = "timeout" in join.tuning or "wait_timeout_ms" in join.tuning
    return has_timer or join.waits_for_a_number or join.fails_fast or bool(join.resets)
