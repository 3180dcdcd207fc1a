"""How each type of join turns its branches' results into its output.

- A fold is given the results in branch order, however they arrived. A branch that failed or was skipped gives none.
- A setting that holds an expression is worked out as `_Reduce` does it, in the join's own frame. So `$item` is not the
  branch's.
- To fail its join, a fold raises `ExpressionError`. `tolerate` does not cover that, and like any failure it lets the
  branches go on to their ends unless the join fails fast.
- A new type of join needs a class here, a row in `FOLDS`, and a row in `document/node_types.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from fanfold.base.exact import as_container
from fanfold.base.values import Json, flattened
from fanfold.expr import ExpressionError
from fanfold.machine.contexts import gather_lanes, merge_branch_contexts
from fanfold.machine.failures import PendingFailure
from fanfold.machine.frame import Frame
from fanfold.machine.variables import ABSENT, Variables, check_value, differences
from fanfold.plan.model import PlanNode


@dataclass(frozen=True, slots=True)
class Firing:
    """How things stand when a join fires."""

    status: str
    """Why it fires: `Complete`, or for a gate also `Partial` or `Timeout`."""
    succeeded: int
    failed: int
    """Zero if it failed fast."""
    arrived: Sequence[int]
    """Unless they are items: the numbers of the branches that gave results, in order of arrival."""
    variables_before: dict[str, Json]
    branch_variables: Mapping[int, Variables]
    """Those of each branch that a split opened, unless they are items."""


class Fold:
    """There is one for each execution of a join."""

    keeps_memory_flat = False
    """It does not keep the results, so those that wait behind a slow item are worth putting on disk."""

    def __init__(self, node: PlanNode, frame: Frame) -> None:
        self.node = node
        self.frame = frame
        self.gathered: list[Json] = []

    def begin(self, value: Json) -> None:
        """The branches are about to start, from `value`."""

    def add(self, branch: int, source: str, value: Json) -> None:
        """`source` is the id of the node that gave the value."""
        self.gathered.append(value)

    def add_all(self, first: int, source: str, values: list[Json]) -> None:
        """Add the values of several branches in a row."""
        for branch, value in enumerate(values, first):
            self.add(branch, source, value)

    def output(self, firing: Firing) -> Json:
        return self.gathered

    def error(self, failure: PendingFailure, firing: Firing) -> Json:
        """Return what the join's `error` port carries."""
        return failure.as_value()


class _ByNode(Fold):
    def add(self, branch: int, source: str, value: Json) -> None:
        self.gathered.append((source, value))

    def output(self, firing: Firing) -> Json:
        return {"branches": dict(self.gathered)}


class _Merge(Fold):
    def output(self, firing: Firing) -> Json:
        results = list(map(as_container, self.gathered))
        if all(type(result) is dict for result in results):
            return {key: value for result in results for key, value in result.items()}
        return self.gathered


class _Collect(Fold):
    def add(self, branch: int, source: str, value: Json) -> None:
        self.add_all(branch, source, [value])

    def add_all(self, first: int, source: str, values: list[Json]) -> None:
        self.gathered += chain.from_iterable(map(flattened, values)) if self.node.settings.get("flatten") else values


class _Reduce(Fold):
    keeps_memory_flat = True
    _total: Json = ABSENT
    _input: Json = None

    def begin(self, value: Json) -> None:
        self._input = value
        if self.node.split is not None and self.node.split.policy.has_items:
            self._current()  # Before a loop's passes can change what `initial` reads.

    def add(self, branch: int, source: str, value: Json) -> None:
        scope = self.frame.scope(self.node, value)
        scope.acc = self._current()
        try:
            self._total = self.node.evaluate("step", scope)
        except ExpressionError as error:
            raise ExpressionError(f"`step`, for the result of branch {branch}: {error}") from None

    def output(self, firing: Firing) -> Json:
        return self._current()

    def _current(self) -> Json:
        if self._total is ABSENT:
            initial = self.node.templates.get("initial")
            self._total = initial and initial.evaluate(self.frame.scope(self.node, self._input))
        return self._total


class _Gate(Fold):
    def add(self, branch: int, source: str, value: Json) -> None:
        if self.node.settings.get("collect_results", True):
            self.gathered.append({"iteration": branch, "nodeId": source, "data": value})

    def output(self, firing: Firing) -> Json:
        return {"summary": {"totalArrived": firing.succeeded, "status": firing.status}, "results": self.gathered}


class _FanIn(Fold):
    def output(self, firing: Firing) -> Json:
        arrived = {number: firing.branch_variables[number] for number in firing.arrived}
        for branch in arrived.values():
            for name in dict.fromkeys(path[0] for path in branch.written or ()):
                check_value(branch.values.get(name), f"the variable '{name}'")
        context = merge_branch_contexts(firing.variables_before, arrived)
        self.frame.variables.write(differences(firing.variables_before, context))
        return context


class _Lanes(Fold):
    def output(self, firing: Firing) -> Json:
        assert self.node.split is not None
        lanes = [firing.branch_variables.get(number) for number in range(len(self.node.split.branches))]
        is_in_lane = any(region.split and region.split.policy.opens_lanes for region in self.frame.region.outwards())
        context, changes = gather_lanes(firing.variables_before, lanes, firing.succeeded, firing.failed, is_in_lane)
        self.frame.variables.write(changes)
        return context

    def error(self, failure: PendingFailure, firing: Firing) -> Json:
        return {**self.output(firing), "error": failure.root.as_value()}


FOLDS: dict[str, type[Fold]] = {
    "join": _ByNode,
    "merge": _Merge,
    "collect": _Collect,
    "reduce": _Reduce,
    "gate": _Gate,
    "fan_in": _FanIn,
    "parallel_join": _Lanes,
}
