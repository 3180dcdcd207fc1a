"""Draws a plan as a Mermaid flowchart."""

from collections import defaultdict

from fanfold.document.model import ERROR, MAIN, ON_COMPLETE
from fanfold.plan.model import Plan, PlanEdge, PlanNode, Region


def to_mermaid(plan: Plan) -> str:
    members: dict[Region, list[PlanNode]] = defaultdict(list)
    for node in plan.order:
        members[node.region.item_region].append(node)
    return "\n".join(["flowchart TD", *_region_lines(plan.root, members, "  "), *map(_edge_line, plan.edges)])


def _region_lines(region: Region, members: dict[Region, list[PlanNode]], indent: str) -> list[str]:
    lines = []
    for node in members[region]:
        left, right = _shape(node)
        # Ids are made up, as a node's own could be a Mermaid keyword such as `end`.
        lines.append(f'{indent}n{node.number}{left}"{_escaped(node.id)}<br/>{node.type}"{right}')
        if node.branches and members.get(node.branches[0]):
            title = "each item" if node.policy.has_parallel_items else "each pass"
            inside = _region_lines(node.branches[0], members, indent + "  ")
            lines += [f'{indent}subgraph in{node.number}["{title}"]', *inside, f"{indent}end"]
    return lines


def _shape(node: PlanNode) -> tuple[str, str]:
    if node.is_split:
        return "[/", "\\]"
    if node.is_join:
        return "[\\", "/]"
    return {"switch": ("{", "}"), "start": ("([", "])"), "end": ("([", "])")}.get(node.type, ("[", "]"))


def _edge_line(edge: PlanEdge) -> str:
    parts = [] if edge.port in (MAIN, ON_COMPLETE) else [edge.port]
    parts += ["reset"] if edge.is_reset else []
    parts += [f"when {edge.when_text}"] if edge.when_text else []
    arrow = "-.->" if edge.port == ERROR or edge.is_reset else "-->"
    label = f'|"{_escaped(", ".join(parts))}"|' if parts else ""
    return f"  n{edge.source.number} {arrow}{label} n{edge.target.number}"


def _escaped(text: str) -> str:
    plain = " ".join(text.split())
    return "".join(f"#{ord(char)};" if char in '"#&<>`|%\\' else char for char in plain).replace("$$", "$#36;")
