"""How each type of join turns results into its output. A fold is given them in branch order."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from fanfold.base.values import Json
from fanfold.document.model import ITEM_SPLITS
from fanfold.expr import ExpressionError
from fanfold.machine.contexts import gather_lanes, merge_branch_contexts
from fanfold.machine.failures import Failure
from fanfold.machine.frame import View
from fanfold.machine.variables import ABSENT, check_value, differences

if TYPE_CHECKING:
    from fanfold.machine.joins import Join, Results
    from fanfold.machine.split_joins import SplitJoin


class Fold:
    keeps_memory_flat = False

    def __init__(self, join: Join) -> None:
        self.join = join
        self.gathered: list[Json] = []

    def begin(self) -> None:
        """The branches are about to start."""

    def add(self, number: int, results: Results) -> None:
        for _, value in results:
            self.gathered.append(value)

    def output(self, status: str) -> Json:
        """`status` says why a gate fired."""
        raise NotImplementedError

    def error(self, failure: Failure) -> Json:
        """What the join's error port carries."""
        return failure.as_value()


class _Branches(Fold):
    def add(self, number: int, results: Results) -> None:
        self.gathered += [(edge.source.id, value) for edge, value in results]

    def output(self, status: str) -> Json:
        return {"branches": dict(self.gathered)}


class _Merge(Fold):
    def output(self, status: str) -> Json:
        if all(type(result) is dict for result in self.gathered):
            return {key: value for result in self.gathered for key, value in result.items()}
        return self.gathered


class _Collect(Fold):
    def __init__(self, join: Join) -> None:
        super().__init__(join)
        self._flattens = join.node.settings.get("flatten", False)
        self._keep: Callable[[Json], None] = self.gathered.append

    def begin(self) -> None:
        if self.join.files is not None and self.join.files.results is not None:
            self._keep, self.keeps_memory_flat = self.join.files.results.add, True

    def add(self, number: int, results: Results) -> None:
        for _, value in results:
            if self._flattens and type(value) is list:
                for member in value:
                    self._keep(member)
            else:
                self._keep(value)

    def output(self, status: str) -> Json:
        return self.gathered


class _Reduce(Fold):
    keeps_memory_flat = True
    _total: Json = ABSENT

    def begin(self) -> None:
        split = self.join.node.split
        if split is not None and split.type in ITEM_SPLITS:
            self.output("")  # Before a loop's passes can change what `initial` reads.

    def add(self, number: int, results: Results) -> None:
        node = self.join.node
        for _, value in results:
            view = View(node, self.join.frame, value)
            view.acc = self.output("")
            try:
                self._total = node.templates["step"].evaluate(view)
            except ExpressionError as error:
                raise ExpressionError(f"`step`, for the result of branch {number}: {error}") from None

    def output(self, status: str) -> Json:
        if self._total is ABSENT:
            initial = self.join.node.templates.get("initial")
            self._total = initial and initial.evaluate(View(self.join.node, self.join.frame, self.join.input))
        return self._total


class _Gate(Fold):
    def add(self, number: int, results: Results) -> None:
        if self.join.node.settings.get("collect_results", True):
            self.gathered += [{"iteration": number, "nodeId": edge.source.id, "data": data} for edge, data in results]

    def output(self, status: str) -> Json:
        return {"summary": {"totalArrived": self.join.succeeded, "status": status}, "results": self.gathered}


class _FanIn(Fold):
    def output(self, status: str) -> Json:
        opening = cast("SplitJoin", self.join).opening
        before = opening.variables_before
        arrived = {number: opening.branch_frames[number].variables for number in self.join.held}
        for branch in arrived.values():
            for name in dict.fromkeys(path[0] for path in branch.written or ()):
                check_value(branch.values.get(name), f"the variable '{name}'")
        context = merge_branch_contexts(before, arrived)
        self.join.frame.variables.write(differences(before, context))
        return context


class _Lanes(Fold):
    def output(self, status: str) -> Json:
        join = cast("SplitJoin", self.join)
        opening, variables = join.opening, join.frame.variables
        lanes = [
            opening.branch_frames[number].variables if number in opening.branch_frames else None
            for number in range(len(opening.node.branches))
        ]
        splits = (region.split for region in join.frame.region.outwards())
        context, changes = gather_lanes(
            opening.variables_before,
            lanes,
            succeeded=join.succeeded,
            failed=0 if join.was_cut_short else join.failed,
            is_in_lane=any(split and split.type == "parallel_fork" for split in splits),
        )
        variables.write(changes)
        return context

    def error(self, failure: Failure) -> Json:
        return {**self.output(""), "error": failure.root.as_value()}


FOLDS: dict[str, type[Fold]] = {
    "join": _Branches,
    "merge": _Merge,
    "collect": _Collect,
    "reduce": _Reduce,
    "gate": _Gate,
    "fan_in": _FanIn,
    "parallel_join": _Lanes,
}
