"""What a join of plain edges needs to know: its branches, where they part, and what it may cancel."""

from collections.abc import Iterable

from fanfold.document.model import ERROR, ON_COMPLETE
from fanfold.plan.model import PlanEdge, PlanNode


def prepare_plain_join(join: PlanNode, branch_edges: list[list[PlanEdge]], parting: PlanNode | None) -> None:
    join.branch_edges = branch_edges
    for number, edges in enumerate(branch_edges):
        for edge in edges:
            edge.branch = number
    join.parting = parting
    if parting is None or parting is join.region.split:
        join.region.plain_joins.append(join)
    else:
        parting.plain_joins.append(join)
    if join.policy.can_fire_early or join.fails_fast or join.tuning.computed or "timeout" in join.tuning:
        cancellable = _cancellable(join)
        join.cancellable = [cancellable & _between(parting, edges) for edges in branch_edges]
    if join.policy.can_fire_early:
        join.read_in_branch = [
            frozenset(node for node in _between(parting, edges) if node.is_read) for edges in branch_edges
        ]


def finished_early(join: PlanNode, port: str) -> list[frozenset[PlanNode]] | None:
    """If a plain join can leave by `port` before all its inputs have settled: the work that it cancels first."""
    if port == ON_COMPLETE:
        needed = 1 if join.settings.get("mode") == "any" else join.tuning.fixed.get("expected_count", 0)
        if not join.waits_for_a_number or needed >= len(join.branch_edges):
            return None
        return join.cancellable if join.settings.get("rest") == "cancel" else []
    can_stop = join.fails_fast or "timeout" in join.tuning or join.settings.get("wait_timeout_ms")
    return join.cancellable if can_stop and (port == ERROR or join.policy.can_fire_early) else None


def _between(parting: PlanNode | None, edges: Iterable[PlanEdge]) -> set[PlanNode]:
    """The nodes after the parting point that have a path to one of `edges`."""
    found: set[PlanNode] = set()
    stack = [edge.source for edge in edges]
    while stack:
        node = stack.pop()
        if node is not parting and node not in found:
            found.add(node)
            stack += [edge.source for edge in node.inputs]
    return found


def _cancellable(join: PlanNode) -> frozenset[PlanNode]:
    """The work that leads, error ports and resets aside, nowhere but to `join`."""
    doomed = {join}
    for node in sorted(_between(join.parting, join.inputs), key=lambda node: -node.rank):
        onward = [edge for edge in node.outputs if edge.carries_failure]
        if (onward or not node.is_split) and all(edge.target in doomed for edge in onward):
            doomed.add(node)
    return frozenset(doomed - {join})
