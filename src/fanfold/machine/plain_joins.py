"""A join of plain edges: its branches are its incoming edges, which share one frame."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import compress
from typing import TYPE_CHECKING

from fanfold.base.values import Json
from fanfold.machine.calls import SubCall
from fanfold.machine.failures import Failure
from fanfold.machine.frame import Frame, hidden_key
from fanfold.machine.joins import Join
from fanfold.machine.requests import Request
from fanfold.machine.splits import Opening
from fanfold.plan.model import PlanEdge, PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine


class PlainJoin(Join):
    def __init__(self, machine: Machine, node: PlanNode, frame: Frame) -> None:
        super().__init__(machine, node, frame, len(node.branch_edges))
        self._unsettled = [len(edges) for edges in node.branch_edges]
        """For each branch, how many of its edges may still deliver."""
        self._is_reached = False
        self._is_started = False
        self._passing: Failure | None = None

    @staticmethod
    def of(machine: Machine, node: PlanNode, frame: Frame) -> PlainJoin:
        join: PlainJoin | None = frame.notes.get(node)
        if join is None:
            join = frame.notes[node] = PlainJoin(machine, node, frame)
        return join

    def start(self, value: Json) -> None:
        if not self._is_started and not self.is_decided:
            self._is_started = True
            super().start(value)
            self._judge_later()

    def _judge_later(self) -> None:
        """Once the skips under way have arrived: if all its edges are skipped, it must not fire or fail."""
        if self._breakage is not None or self.needed == 0 or (self.needed is not None and self._fails_fast):
            self.machine.openers.appendleft(self)

    def take_turn(self) -> None:
        self.judge()

    def known_branches(self) -> int:
        return len(self._unsettled)

    def awaited(self) -> Iterable[str]:
        for edges, unsettled in zip(self.node.branch_edges, self._unsettled, strict=True):
            if unsettled:
                yield " or ".join(self.frame.prefix + edge.source.id for edge in edges)

    def delivered(self, edge: PlanEdge, value: Json) -> None:
        if not self.is_decided:
            self.succeeded += 1
            self.held[edge.branch] = ((edge, value),)
            self._is_reached = True
            self._end_branch(edge.branch)

    def closed(self, edge: PlanEdge, failure: Failure | None) -> None:
        parting, branch = self.node.parting, edge.branch
        if failure is not None and parting is not None and failure.origin <= parting.rank:
            if self.is_decided or self._is_reached:
                self.machine.lose(self.node, self.frame, failure)
            self._passing, failure = failure, None
        is_open = not self.is_decided and self._unsettled[branch] > 0
        if failure is not None and (is_open or self.is_decided):
            self.answer_for(branch, failure, self.machine.ledger.take([failure], self.address))
        if not is_open:
            return
        if failure is not None:
            self.failed += 1
            self._is_reached = True
            self._end_branch(branch)
        elif self._unsettled[branch] > 1:
            self._unsettled[branch] -= 1
        else:
            self.skipped += 1
            self._end_branch(branch)

    def _end_branch(self, branch: int) -> None:
        self._unsettled[branch] = 0
        self.ended += 1
        if self._is_reached:
            self.judge()
        elif self.ended == self.total:
            self.leave()
            self.drop_files()
            self.machine.schedule(type(self.machine).bypass, self.node, self.frame, self._passing)
        else:
            self._judge_later()

    def reset(self) -> None:
        if self._is_reached:
            super().reset()

    def stop(self) -> None:
        if self._is_started:
            super().stop()

    def close_branches(self, cancel: bool) -> None:
        if cancel and (nodes := frozenset().union(*compress(self.node.cancellable, self._unsettled))):
            _doom(self.machine, self.frame, nodes)

    def share_outputs(self) -> None:
        if readable := self.node.read_in_branch:
            hidden = frozenset().union(*readable).difference(*(readable[branch] for branch in self.held))
            self.frame.notes[hidden_key(self.node)] = {node.id for node in hidden}


def _doom(machine: Machine, outermost: Frame, nodes: frozenset[PlanNode]) -> None:
    """Cancel the given nodes' work and skip their edges, now or when an edge delivers to them."""
    frames = [outermost]
    for frame in frames:
        frame.doomed = frame.doomed | nodes if frame.doomed else nodes
        for work in list(frame.work):
            if isinstance(work, Opening):
                if work.node in nodes or work.node.join in nodes:
                    frames += work.frames()
                if work.node in nodes:
                    work.exhaust()
            elif work.node in nodes and (
                isinstance(work, SubCall) or (isinstance(work, Request) and work.handler is None)
            ):
                for inner in work.frames():
                    machine.cancel(inner)
                work.abandon()
                machine.schedule(type(machine).close_edges, work.node, frame)


def reset_gate(gate: PlanNode, source: Frame) -> None:
    """Reset the execution of `gate` that lies in the same item as `source`, if it is under way."""
    regions = list(gate.region.outwards())
    frame = next(frame for frame in source.outwards() if frame.region in regions)
    for region in reversed(regions[: regions.index(frame.region)]):
        opening = next((work for work in frame.work if work.node is region.split), None)
        if not isinstance(opening, Opening) or region.branch not in opening.open:
            return None
        frame = opening.open[region.branch]
    for work in frame.work:
        if work.node is gate and isinstance(work, Join):
            return work.reset()
    return None
