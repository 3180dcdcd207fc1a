"""A plan's graph as JSON, for drawing."""

from fanfold.base.values import Json
from fanfold.document.model import ARRIVE, RESET
from fanfold.plan.model import Plan, PlanNode


def graph_of(plan: Plan) -> Json:
    edges = [
        {
            "number": edge.number,
            "source": edge.source.id,
            "source_port": edge.port,
            "target": edge.target.id,
            "target_port": RESET if edge.is_reset else ARRIVE,
            "when": edge.when_text,
        }
        for edge in plan.edges
    ]
    return {"nodes": list(map(_node, plan.order)), "edges": edges, "layout": plan.document.layout}


def _node(node: PlanNode) -> Json:
    group, partner = node.region.item_region.split, node.join or node.split
    return {
        "id": node.id,
        "type": node.type,
        "description": node.settings.get("description"),
        "settings": node.settings,
        "group": group and group.id,
        "partner": partner and partner.id,
    }
