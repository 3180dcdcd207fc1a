"""The branches of a join that closes no split. They are its incoming edges, and all lie in one frame.

- Edges of which at most one can deliver make one branch. It is skipped only when all of them are.
- The branches *part* at the last node that they all pass through. A failure from there or before is not the join's to
  count: it only passes through.
- A join that no branch *reaches*, with a result or a failure, is skipped like any other node. It must neither fire nor
  fail, so until it is reached it is judged only after the skips that are under way have arrived.
"""

from collections.abc import Iterable, Sequence
from itertools import compress

from fanfold.base.values import Json
from fanfold.machine.cancelling import cancel
from fanfold.machine.edges import bypass
from fanfold.machine.failures import PendingFailure
from fanfold.machine.frame import Frame
from fanfold.machine.joins import Join, Results
from fanfold.machine.ledger import Then
from fanfold.machine.state import State
from fanfold.machine.variables import Variables
from fanfold.machine.waste import lose, sweep
from fanfold.plan.model import PlanEdge, PlanNode


class PlainBranches:
    def __init__(self, state: State, node: PlanNode, frame: Frame) -> None:
        self.opened = len(node.branch_edges)
        self.variables_before: dict[str, Json] = {}
        self.branch_variables: dict[int, Variables] = {}
        self._state, self._node, self._frame = state, node, frame
        self._join = Join(state, node, frame, self, self.opened)
        self._unsettled = [len(edges) for edges in node.branch_edges]
        """For each branch, how many of its edges may still deliver."""
        self._is_reached = False
        self._arrivals: list[PlanEdge] = []
        self._passing: PendingFailure | None = None

    def start(self, value: Json) -> None:
        if not self._join.is_started and not self._join.is_decided:
            self._join.start(value)
            self._judge_later()

    def delivered(self, edge: PlanEdge, value: Json) -> None:
        if self._join.is_decided:
            lose(self._state, edge, self._frame)
        else:
            self._arrivals.append(edge)
            self._end_branch(edge.branch, [(edge, value)])

    def closed(self, edge: PlanEdge, failure: PendingFailure | None) -> None:
        join, parting, branch = self._join, self._node.parting, edge.branch
        is_from_before_parting = failure and parting and failure.origin <= (parting.rank, False)
        if failure is not None and is_from_before_parting:
            if join.is_decided or self._is_reached:
                self._state.escalate(self._node, self._frame, failure)
            self._passing, failure = failure, None
        if failure is not None:
            lose(self._state, edge, self._frame, failure.is_of_items)
        elif self._unsettled[branch] > 0 and (join.is_decided or join.needed is not None):
            lose(self._state, edge, self._frame)
        is_open = not join.is_decided and self._unsettled[branch] > 0
        if failure is not None and (is_open or join.is_decided):
            join.note_branch_failure(branch, failure, self._state.failures.take([failure], join.address), {})
        if is_open and failure is None and self._unsettled[branch] > 1:
            self._unsettled[branch] -= 1
        elif is_open:
            self._end_branch(branch, (), has_failed=failure is not None)

    def _end_branch(self, branch: int, results: Results, has_failed: bool = False) -> None:
        self._unsettled[branch] = 0
        self._is_reached |= bool(results) or has_failed
        self._join.count_ended(branch, results, has_failed)
        if self._is_reached:
            self._join.judge()
        elif self._join.ended == self.opened:
            self._join.close_without_firing()
            self._state.schedule(bypass, self._node, self._frame, self._passing)
        else:
            self._judge_later()

    def _judge_later(self) -> None:
        if self._join.can_decide_unreached:
            self._state.idle_tasks.appendleft(self)

    def run_when_idle(self) -> None:
        self._join.judge()

    def awaited(self) -> Iterable[str]:
        for edges in compress(self._node.branch_edges, self._unsettled):
            yield " or ".join(self._frame.prefix + edge.source.id for edge in edges)

    def join_decided(self, cancels: bool) -> None:
        if cancels and (nodes := frozenset().union(*compress(self._node.cancellable, self._unsettled))):
            cancel(self._state, self._frame, nodes)

    def throw_away_arrivals(self) -> None:
        while self._arrivals:
            lose(self._state, self._arrivals.pop(), self._frame)

    def throw_away_all(self, are_to_blame: bool, are_of_items: bool, then: Then) -> bool:
        for edge in self._node.inputs:
            lose(self._state, edge, self._frame, spares=are_to_blame and are_of_items)
        sweep(self._state, self._frame, then)
        return are_to_blame and are_of_items

    def finish_undoing(self, then: Then) -> None:
        sweep(self._state, self._frame, then)

    def share_outputs(self, arrived: Sequence[int]) -> None:
        """All outputs are in the frame already, so those of the other branches are hidden instead."""
        if readable := self._node.read_in_branch:
            hidden = frozenset().union(*readable).difference(*(readable[branch] for branch in arrived))
            self._frame.kept["hidden", self._node.id] = {node.id for node in hidden}
