"""Puts flattened results back in their items' order, when a retry has kept batches whose members now lie apart.

Branches are folded in the order of their first members. So when one comes, all that stand before its first member
have come too. The results of a batch that does not give one for each member stay together, where it begins.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence

from fanfold.base.values import Json, flattened
from fanfold.machine.effects import Held
from fanfold.plan.model import PlanEdge


class Regrouping:
    def __init__(self, hold: Callable[[Json], Held]) -> None:
        self.positions: dict[int, Sequence[int]] = {}
        """Those of each branch's members, until it is folded."""
        self._hold = hold
        self._early: list[tuple[int, int, PlanEdge, Held]] = []
        self._count = 0

    def add(self, branch: int, results: Sequence[tuple[PlanEdge, Json | Held]]) -> list[tuple[PlanEdge, Json | Held]]:
        """Return the results whose turn has come, each as a list that is to be flattened."""
        if not (positions := self.positions.pop(branch, None)):
            return list(results)
        due = list(self.release(before=min(positions)))
        is_in_one_piece = list(positions) == list(range(positions[0], positions[0] + len(positions)))
        for edge, kept in results:
            rows = flattened(kept.read() if isinstance(kept, Held) else kept)
            if is_in_one_piece or len(rows) != len(positions):
                due.append((edge, rows))
                continue
            for position, row in zip(positions, rows, strict=True):
                self._count += 1
                heapq.heappush(self._early, (position, self._count, edge, self._hold([row])))
        return due

    def release(self, before: float = float("inf")) -> Iterator[tuple[PlanEdge, Json | Held]]:
        while self._early and self._early[0][0] < before:
            yield heapq.heappop(self._early)[2:]
