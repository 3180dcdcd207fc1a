"""Builds the plan of a document, and finds every problem that its shape and expressions have."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from fanfold.document.model import ON_FAILURE, RESET, Document, Node
from fanfold.errors import Problem
from fanfold.plan.dominators import Dominators
from fanfold.plan.model import Plan, PlanEdge, PlanNode
from fanfold.plan.order import rank_nodes
from fanfold.plan.pairing import pair
from fanfold.plan.parallel import Visit, sweep
from fanfold.plan.plain_joins import prepare_plain_join
from fanfold.plan.reads import check_reads_in_place, note_reads
from fanfold.plan.settings import SettingsCompiler
from fanfold.plan.straight import note_straight_splits
from fanfold.plan.writes import DiscardChecker, WriteChecker


def build_plan(document: Document) -> tuple[Plan, list[Problem]]:
    """The plan can be run only if none of the problems is an error."""
    problems: list[Problem] = []
    plan = _compile(document, problems)
    # What follows a mistake in the graph cannot be judged, but the rest still is.
    part, doubtful = plan, document.doubtful
    while True:
        if doubtful:
            part = _compile(_without(part, doubtful), [])
        if not (doubtful := _check_shape(part, problems)):
            return plan, list(dict.fromkeys(problems))


def _compile(document: Document, problems: list[Problem]) -> Plan:
    plan = _link(document)
    compiler = SettingsCompiler(document, problems)
    for node in plan.nodes.values():
        written = document.nodes[node.id]
        compiler.compile_node(node, written)
        for name, step in node.nested.items():
            compiler.compile_node(step, written.nested[name])
            node.reads += step.reads
    for name, step in plan.credentials.items():
        compiler.compile_node(step, document.credentials[name])
    if plan.on_failure and document.on_failure:
        compiler.compile_node(plan.on_failure, document.on_failure)
    for edge in plan.edges:
        compiler.compile_edge(edge)
    note_reads(plan, problems)
    return plan


def _check_shape(plan: Plan, problems: list[Problem]) -> set[str]:
    """Return the ids of the nodes whose place in the graph is wrong, if any."""
    if misplaced := rank_nodes(plan, problems) or pair(plan, problems):
        return {node.id for node in misplaced}
    _analyse_parallel_work(plan, problems)
    check_reads_in_place(plan, problems)
    _note_steps(plan, problems)
    _note_followers(plan)
    note_straight_splits(plan)
    return set()


def _note_steps(plan: Plan, problems: list[Problem]) -> None:
    for step in plan.own_steps:
        step.region = plan.root
    for node in plan.order:
        for step in node.nested.values():
            step.region = node.region
        if "more" in node.templates and node.join is None:
            message = "`more` is worked out from each item's result, so the for_each needs a join"
            problems.append(plan.document.problem((*node.location, "more"), message, "end its items with a `collect`"))
        sources = [edge.source for edge in node.inputs]
        node.has_checked_input = bool(sources) and all(
            each.is_step or (each.policy.has_items and "while" not in each.templates) for each in sources
        )
        has_timer = "timeout" in node.tuning or "wait_timeout_ms" in node.tuning
        if node.policy.is_recorded or node.type == "workflow" or node.source or has_timer:
            for region in node.region.outwards():
                if region.split is not None and region.is_item:
                    region.split.recorded_inside.append(node)


def _note_followers(plan: Plan) -> None:
    for node in (node for node in plan.order if node.type != "end"):
        node.region.nodes.append(node)
        targets = dict.fromkeys([*(edge.target for edge in node.outputs if not edge.is_reset), node.join])
        node.followers = [each for each in targets if each and each.region is node.region and each.type != "end"]
        for follower in node.followers:
            follower.leaders.append(node)


def _without(plan: Plan, ids: set[str]) -> Document:
    """The plan's document, less these nodes and all that follows them. A split that loses a branch goes too."""
    dropped, stack = set(), [plan.nodes[node_id] for node_id in ids]
    while stack:
        if (node := stack.pop()).id not in dropped:
            dropped.add(node.id)
            stack += [edge.target for edge in node.outputs]
            stack += [edge.source for edge in node.inputs if edge.source.is_split and not edge.source.policy.has_items]
    document = plan.document
    nodes = {node_id: node for node_id, node in document.nodes.items() if node_id not in dropped}
    return replace(document, nodes=nodes, edges=[edge for edge in document.edges if edge.target not in dropped])


def _link(document: Document) -> Plan:
    numbers = count()

    def planned(nodes: Mapping[str, Node]) -> dict[str, PlanNode]:
        return {
            name: PlanNode(node.id, node.type, next(numbers), node.settings, node.policy, node.location)
            for name, node in nodes.items()
        }

    nodes = planned(document.nodes)
    for node in document.nodes.values():
        nodes[node.id].nested = planned(node.nested)
    plan = Plan(document, nodes, [], credentials=planned(document.credentials))
    if document.on_failure:
        (plan.on_failure,) = planned({ON_FAILURE: document.on_failure}).values()
    for number, written in enumerate(document.edges):
        source, target = nodes[written.source], nodes[written.target]
        is_reset = written.target_port == RESET
        location = ("edges", written.entry)
        edge = PlanEdge(number, source, written.source_port, target, is_reset, location, when_text=written.when)
        plan.edges.append(edge)
        source.outputs.append(edge)
        (target.resets if is_reset else target.inputs).append(edge)
    plan.starts = [node for node in nodes.values() if not node.inputs]
    return plan


def _analyse_parallel_work(plan: Plan, problems: list[Problem]) -> None:
    dominators = Dominators(plan)
    races = WriteChecker(plan, dominators, problems)
    discards = DiscardChecker(plan, races, problems)
    for visit in sweep(plan, dominators):
        node = visit.node
        if node.is_join:
            if node.split is None:
                prepare_plain_join(node, visit.input_groups, dominators.of[node].parent.node)
        elif node.type != "end" and len(visit.input_groups) > 1:
            problems.append(_meeting_problem(plan, visit))
        discards.visit(node, races.visit(visit))


def _meeting_problem(plan: Plan, visit: Visit) -> Problem:
    sources = ", ".join(f"'{group[0].source.id}'" for group in visit.input_groups[:5])
    return plan.document.problem(
        visit.node.location,
        f"edges that may run in parallel meet here (from {sources}), so it could run more than once",
        "put a `join`, `merge` or `collect` before it; if only one edge is meant to be taken, use a `switch`",
    )
