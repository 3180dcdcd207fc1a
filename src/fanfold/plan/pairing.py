"""Works out which join closes which split, and so the region in which each node lies."""

import heapq

from fanfold.base import limits
from fanfold.document.model import ERROR
from fanfold.errors import Problem
from fanfold.plan.model import Plan, PlanEdge, PlanNode, Region


def pair(plan: Plan, problems: list[Problem]) -> set[PlanNode]:
    """Pair splits with joins and give every node and edge its region. Return the nodes that have none."""
    pairing = _Pairing(plan, problems)
    # Later splits first, so that the search for a split's join can step over those nested in it.
    for node in reversed(plan.order):
        if node.is_split:
            pairing.find_join(node)
    for node in plan.order:
        pairing.place(node)
    if not pairing.misplaced:
        _mark_paths_to_joins(plan)
        pairing.check_resets()
    return pairing.misplaced


def describe_region(region: Region) -> str:
    if region.split is None:
        return "outside any split"
    return f"inside {'an item' if region.is_item else f'branch {region.branch}'} of {_named(region.split)}"


def _named(node: PlanNode) -> str:
    return f"{node.type} '{node.id}'"


def _branch_edges(split: PlanNode) -> list[list[PlanEdge]]:
    edges = [edge for edge in split.outputs if edge.port != ERROR]
    return [edges] if split.policy.has_items else [[edge] for edge in edges]


class _Pairing:
    def __init__(self, plan: Plan, problems: list[Problem]) -> None:
        self._plan = plan
        self._problems = problems
        self.misplaced: set[PlanNode] = set()

    def find_join(self, split: PlanNode) -> None:
        branches = _branch_edges(split)
        arrived: dict[PlanNode, list[int]] = {}
        ready: list[int] = []

        def follow(edges: list[PlanEdge], branch: int) -> None:
            for edge in edges:
                if not edge.is_reset:
                    arrived.setdefault(edge.target, []).append(branch)
                    if len(arrived[edge.target]) == len(edge.target.inputs):
                        heapq.heappush(ready, edge.target.rank)

        for number, edges in enumerate(branches):
            follow(edges, number)
        has_one_branch = len(branches) == 1 and not split.policy.has_items
        closers: list[PlanNode] = []
        last_resort = None
        while ready:
            node = self._plan.order[heapq.heappop(ready)]
            branch = arrived[node][0]
            if node.is_join:
                spans_branches = len(set(arrived[node])) > 1
                if not node.policy.may_stay_inside or spans_branches or (has_one_branch and len(node.inputs) == 1):
                    closers.append(node)
                    continue
                if has_one_branch:
                    last_resort = node
            if node.is_split:
                follow([edge for edge in node.outputs if edge.port == ERROR], branch)
                follow(node.join.outputs if node.join else [], branch)
            else:
                follow(node.outputs, branch)
        for join in closers or filter(None, [last_resort]):
            join.split = split
            split.join = split.join or join

    def place(self, node: PlanNode) -> None:
        node.region = node.inputs[0].region if node.inputs else self._plan.root
        if any(edge.source in self.misplaced for edge in node.inputs):
            self.misplaced.add(node)  # The mistake has been reported; what follows from it would mislead.
        elif node.is_join:
            self._place_join(node)
        elif node.type == "end":
            self._check_end(node)
        elif (stray := _first_from_elsewhere(node)) is not None:
            self._refuse(
                node,
                f"its inputs do not lie in the same branch: {_contrast(node.inputs[0], stray)}",
                "branches meet only at a join: close the split first, or give each branch its own such node",
            )
        for edge in node.outputs:
            edge.region = node.region
        if node.is_split:
            self._open_regions(node)

    def _open_regions(self, split: PlanNode) -> None:
        if split not in self.misplaced and len(list(split.region.outwards())) > limits.NESTING_DEPTH:
            message = f"splits are nested more than {limits.NESTING_DEPTH} deep, which is the limit"
            self._refuse(split, message, "close each split with a join before the next one opens")
        for number, edges in enumerate(_branch_edges(split)):
            split.branches.append(Region(split.region, split, number, edges))
            for edge in edges:
                edge.region = split.branches[-1]

    def _place_join(self, join: PlanNode) -> None:
        split = join.split
        if split is not None:
            join.region = split.region
        elif (stray := _first_from_elsewhere(join)) is not None:
            self._refuse(
                join,
                f"all inputs of a join must lie in the same split, but {_contrast(join.inputs[0], stray)}"
                + _pairing_upstream(join),
                "close each split with one join of its own, then join those",
            )
            return
        if split is not None and split.join is not None and split.join is not join:
            self._refuse(
                join,
                f"{_named(split)} is already closed by {_named(split.join)}, and a split has one join",
                f"send every branch to '{split.join.id}' and carry on from there, or nest a second split",
            )
        elif (wanted := join.policy.only_closes) and (split is None or split.type != wanted):
            found = f"the innermost open split is {_named(split)}" if split else "no split is open on its inputs"
            fix = f"start its branches with a `{wanted}` node, or use `collect`, `merge` or `join`"
            self._refuse(join, f"a {join.type} closes a {wanted}, but {found}{_pairing_upstream(join)}", fix)
        elif split is None and len(join.inputs) < 2:
            self._refuse_lone_join(join)

    def _refuse_lone_join(self, join: PlanNode) -> None:
        if not join.inputs:
            self._refuse(join, "no edge leads to this join", "wire its branches to it, or remove it")
            return
        message = (
            f"it has a single incoming edge and closes no split, so it has nothing to join{_pairing_upstream(join)}"
        )
        if join.region.split is not None:
            message += f"; a {join.type} stays {describe_region(join.region)}"
        fix = (
            "to gather the items of a for_each, use one `collect`; "
            "to race or gather inside each item, start those branches with a `split`"
        )
        self._refuse(join, message, fix)

    def _check_end(self, end: PlanNode) -> None:
        for edge in end.inputs:
            if edge.region.item_region.is_item:
                self._problems.append(
                    self._plan.document.problem(
                        end.location,
                        f"an end lies {describe_region(edge.region.item_region)}, and one item cannot be the result",
                        "gather the items with a `collect` and put the end after that",
                    )
                )
                return

    def check_resets(self) -> None:
        for edge in self._plan.edges:
            home = edge.target.region.item_region
            if edge.is_reset and home not in edge.region.outwards():
                self._problems.append(
                    self._plan.document.problem(
                        edge.location,
                        f"'{edge.source.id}' cannot reset '{edge.target.id}', which lies {describe_region(home)}",
                        "reset a gate from its own branches, or from a branch beside them in the same item",
                    )
                )

    def _refuse(self, node: PlanNode, message: str, fix: str) -> None:
        self.misplaced.add(node)
        self._problems.append(self._plan.document.problem(node.location, message, fix))


def _first_from_elsewhere(node: PlanNode) -> PlanEdge | None:
    return next((edge for edge in node.inputs if edge.region is not node.region), None)


def _contrast(*edges: PlanEdge) -> str:
    return " and ".join(f"the edge from '{edge.source.id}' lies {describe_region(edge.region)}" for edge in edges)


def _pairing_upstream(join: PlanNode) -> str:
    """Say which join before this one closed which split: the usual cause of a wrong pairing."""
    for edge in join.inputs[:10]:
        node = edge.source
        while node.split is None and node.inputs and not node.is_split:
            node = node.inputs[0].source
        if node.split is not None:
            return f" ({_named(node)} has already closed {_named(node.split)})"
    return ""


def _mark_paths_to_joins(plan: Plan) -> None:
    """Find the branches that have a path to their split's join, and the splits with paths that miss it."""
    reaches: set[PlanNode] = set()
    strays: set[PlanNode] = set()

    def leads_there(edge: PlanEdge) -> bool:
        return not edge.is_reset and (edge.target.split is not None or edge.target in reaches)

    def may_stray(edges: list[PlanEdge]) -> bool:
        onward = [edge for edge in edges if edge.carries_failure]
        return not onward or any(edge.target.split is None and edge.target in strays for edge in onward)

    for node in reversed(plan.order):
        onward = node.outputs
        if not node.is_split and not node.is_join:
            has_edges = any(edge.port != ERROR for edge in onward)
            node.only_resets = has_edges and not any(edge.carries_failure for edge in onward)
        if node.is_split:
            for region in node.branches:
                region.reaches_join = node.join is not None and any(map(leads_there, region.edges))
            node.has_side_paths = may_stray(node.outputs)
            onward = [edge for edge in node.outputs if edge.port == ERROR] + (node.join.outputs if node.join else [])
        if any(map(leads_there, onward)):
            reaches.add(node)
        if node.has_side_paths or may_stray(onward):
            strays.add(node)
