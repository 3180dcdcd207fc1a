"""Which variables each node writes, and the checks on them: races, and writes that nobody will see."""

from collections import defaultdict
from typing import NamedTuple

from fanfold.document.model import ON_COMPLETE, ON_TIMEOUT
from fanfold.errors import Problem
from fanfold.plan.dominators import Dominators
from fanfold.plan.model import Plan, PlanNode, Region, VariablePath
from fanfold.plan.parallel import Visit
from fanfold.plan.plain_joins import finished_early

IN_LANE = "IsParallelExecutionActive"
LANE_SUMMARY = ("lane_outputs", "lane_success_count", "lane_failure_count")


class Write(NamedTuple):
    path: VariablePath
    is_update: bool = False
    """A `set` that reads what it writes. Being atomic, two of them lose nothing."""


def _overlap(one: VariablePath, other: VariablePath) -> bool:
    return one[: len(other)] == other[: len(one)]


def _spelled(path: VariablePath) -> str:
    return f"the variable '{'.'.join(path)}'" if path else "every variable (`save: .`)"


class WriteChecker:
    """Is shown every node in rank order."""

    def __init__(self, plan: Plan, dominators: Dominators, problems: list[Problem]) -> None:
        self._document = plan.document
        self._points = dominators.of
        self._problems = problems
        self._written: dict[Region, dict[VariablePath, PlanNode]] = defaultdict(dict)
        self._has_step: set[Region] = set()
        self._loop_writers: dict[Region, int] = defaultdict(int)
        self._writers: dict[int, tuple[PlanNode, list[Write]]] = {}
        # Writers' bits, by (region, path, is_update): those that write the path, and those that write under it.
        self._at: dict[tuple[Region, VariablePath, bool], int] = defaultdict(int)
        self._under: dict[tuple[Region, VariablePath, bool], int] = defaultdict(int)
        self._over: dict[PlanNode | None, int] = {None: 0}
        """The writers that are over once a node has finished, had it waited for all its inputs."""

    def written_in(self, region: Region) -> dict[VariablePath, PlanNode]:
        return self._written[region]

    def visit(self, visit: Visit) -> list[Write]:
        node = visit.node
        writes = self._writes_of(node)
        over = 0
        for edge in node.inputs:
            over |= self._over_after(edge.source, edge.port)
        if node.split is not None and node.split.policy.is_sequential:
            over |= self._loop_writers[node.split.branches[0]]
        if writes:
            # A gate's own `save` happens when it fires, whatever is still running.
            if rivals := visit.parallel & ~self._over_after_any_port(node, over):
                self._check_race(node, writes, rivals)
            over |= self._add_writer(node, writes)
        self._over[node] = over
        if node.is_step:
            self._has_step.update(node.region.outwards())
        if node.policy.only_closes and node.split:
            self._warn_of_silent_branches(node, node.split)
        return writes

    def _over_after(self, node: PlanNode, port: str) -> int:
        finished = finished_early(node, port) if node.is_plain_join else None
        if finished is None:
            return self._over[node]
        # Only unfinished branches are cancelled, so the losers of a gate inside a branch may still be running.
        cancelled = sum(1 << self._points[member].bit for member in {node}.union(*finished))
        return self._over[node.parting] | (cancelled & self._over[node])

    def _over_after_any_port(self, node: PlanNode, over: int) -> int:
        if node.policy.can_fire_early and node.is_plain_join:
            self._over[node] = over
            return self._over_after(node, ON_COMPLETE) & self._over_after(node, ON_TIMEOUT)
        return over

    def _writes_of(self, node: PlanNode) -> list[Write]:
        reads = [read.path for location, read in node.reads if read.root == "var" and location[0] == "nodes"]
        writes = [Write(path, any(_overlap(path, read) for read in reads)) for path in node.assignments]
        if node.save is not None:
            writes.append(Write(node.save))
        if node.policy.is_sequential and "as" in node.settings:
            writes.append(Write((node.settings["as"],)))
        if node.policy.has_parallel_items and "as" in node.settings:
            self._written[node.branches[0]][node.settings["as"],] = node
            node.branches[0].is_written_in = True
        if node.type == "fan_in" and node.split:
            branches = [region for region in node.split.branches if region.reaches_join]
            writes += map(Write, dict.fromkeys(path for region in branches for path in self._written[region]))
        if node.type == "parallel_join" and node.split:
            writes += [Write((name,)) for name in (*LANE_SUMMARY, IN_LANE)]
            for lane in node.split.branches:
                writes += [Write((f"lane_{lane.branch}_{path[0]}",)) for path in self._written[lane] if path]
        return writes

    def _add_writer(self, node: PlanNode, writes: list[Write]) -> int:
        position = self._points[node].bit
        bit = 1 << position
        self._writers[position] = node, writes
        owner = node.region.variable_region
        owner.is_written_in = True
        for path, is_update in writes:
            self._written[owner].setdefault(path, node)
            self._at[owner, path, is_update] |= bit
            for length in range(len(path)):
                self._under[owner, path[:length], is_update] |= bit
        for region in node.region.outwards():
            if region is owner:
                break
            self._loop_writers[region] |= bit
        return bit

    def _check_race(self, node: PlanNode, writes: list[Write], rivals: int) -> None:
        owner = node.region.variable_region
        for path, is_update in writes:
            clashing = 0
            for other_is_update in (False,) if is_update else (False, True):
                clashing |= self._under.get((owner, path, other_is_update), 0)
                for length in range(len(path) + 1):
                    clashing |= self._at.get((owner, path[:length], other_is_update), 0)
            if clashing := clashing & rivals:
                rival, rival_writes = self._writers[clashing.bit_length() - 1]
                rival_path = next(write.path for write in rival_writes if _overlap(write.path, path))
                what = "it too" if rival_path == path else _spelled(rival_path)
                self._problems.append(
                    self._document.problem(
                        node.location,
                        f"it writes {_spelled(path)}, and '{rival.id}', which may run in parallel, writes {what}",
                        "write different variables, put a join between them, or make them cases of a `switch`",
                    )
                )
                return

    def _warn_of_silent_branches(self, join: PlanNode, split: PlanNode) -> None:
        for region in split.branches:
            if region.reaches_join and region in self._has_step and not self._written[region]:
                first = region.edges[0].target
                example = f"output.{first.id}" if join.type == "fan_in" else first.id
                self._problems.append(
                    self._document.problem(
                        first.location,
                        f"its branch writes no variable, and {join.type} '{join.id}' gathers only variables",
                        f"keep the step's output with `save`, as in `save: {example}`",
                        is_warning=True,
                    )
                )


class DiscardChecker:
    """Warns of a variable that is read after the join of a split that discarded it."""

    def __init__(self, plan: Plan, writes: WriteChecker, problems: list[Problem]) -> None:
        self._document = plan.document
        self._writes = writes
        self._problems = problems
        self._discarded: dict[PlanNode, dict[VariablePath, tuple[PlanNode, PlanNode]]] = {}

    def visit(self, node: PlanNode, writes: list[Write]) -> None:
        inherited = {id(found): found for edge in node.inputs if (found := self._discarded[edge.source])}
        discarded = inherited.popitem()[1] if inherited else {}
        for found in inherited.values():
            discarded = discarded | found
        split = node.split
        if node.is_join and split and not split.policy.is_sequential and node.type != "fan_in":
            inside = (self._writes.written_in(region).items() for region in split.branches)
            discarded = discarded | {path: (writer, split) for items in inside for path, writer in items if path}
        rewritten = [write.path for write in writes]
        if node.policy.has_parallel_items and "as" in node.settings:
            rewritten.append((node.settings["as"],))
        if discarded:
            self._check_reads(node, discarded, is_bound=node.policy.has_parallel_items)
            if rewritten:
                discarded = {
                    path: cause
                    for path, cause in discarded.items()
                    if not any(_overlap(path, written) for written in rewritten)
                }
        self._discarded[node] = discarded

    def _check_reads(
        self, node: PlanNode, discarded: dict[VariablePath, tuple[PlanNode, PlanNode]], is_bound: bool
    ) -> None:
        for location, read in node.reads:
            if read.root != "var" or not read.path or (is_bound and read.path[0] == node.settings.get("as")):
                continue
            for path, (writer, split) in discarded.items():
                if _overlap(path, read.path):
                    self._problems.append(
                        self._document.problem(
                            location,
                            f"it reads {_spelled(path)}, but what '{writer.id}' writes there "
                            f"stays inside {split.type} '{split.id}'",
                            f"read `lane_N_{path[0]}`, where N is the lane's number"
                            if split.policy.opens_lanes
                            else "pass the value on as the branch's result, and read the join's output",
                            is_warning=True,
                        )
                    )
                    return
