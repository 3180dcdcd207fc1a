"""A plan's graph as JSON, for drawing."""

from collections.abc import Container, Iterator

from fanfold.base.values import Json
from fanfold.document.model import ARRIVE, ERROR, RESET
from fanfold.plan.model import Plan, PlanEdge, PlanNode


def graph_of(plan: Plan, reported: Container[str] = ()) -> Json:
    """The builder's nodes are left out unless they are among those `reported`, and edges lead across them."""
    hidden = {node for node in plan.order if node.is_builders and node.id not in reported}
    edges = []
    for edge in plan.edges:
        if edge.source in hidden:
            continue
        if edge.target not in hidden:
            edges.append(_edge(edge, edge.target))
            continue
        for target, error_edge in _beyond(edge, hidden):
            # The first edge's count says nothing of a path that is taken only when a hidden join fails.
            joined = {"number": len(plan.edges) + len(edges), "counted_as": None if error_edge else edge.number}
            edges.append(_edge(error_edge or edge, target) | {"source": edge.source.id} | joined)
    nodes = [_node(node, hidden) for node in plan.order if node not in hidden]
    return {"nodes": nodes, "edges": edges, "layout": plan.document.layout}


def _beyond(first: PlanEdge, hidden: set[PlanNode]) -> Iterator[tuple[PlanNode, PlanEdge | None]]:
    """Give each node that an edge reaches through hidden ones, with the last error edge of theirs on the way."""
    ways: list[tuple[PlanNode, PlanEdge | None]] = [(first.target, None)]
    seen = set(ways)
    for node, error_edge in ways:
        if node not in hidden:
            yield node, error_edge
            continue
        for edge in node.outputs:
            if (way := (edge.target, edge if edge.port == ERROR else error_edge)) not in seen:
                seen.add(way)
                ways.append(way)


def _edge(edge: PlanEdge, target: PlanNode) -> Json:
    return {
        "number": edge.number,
        "source": edge.source.id,
        "source_port": edge.port,
        "target": target.id,
        "target_port": RESET if edge.is_reset else ARRIVE,
        "when": edge.when_text,
    }


def _node(node: PlanNode, hidden: set[PlanNode]) -> Json:
    group, partner = node.region.item_region.split, node.join or node.split
    return {
        "id": node.id,
        "type": node.type,
        "description": node.settings.get("description"),
        "settings": node.settings,
        "group": group and group.id,
        "partner": partner.id if partner and partner not in hidden else None,
    }
