"""Failures, and what became of each.

A failure is raised as a `StepError`, and recorded as a `FailureRecord`. In between it travels along the failed edges
of its frame, and it never just vanishes. An `error` edge handles it, or a join takes it, or else it escalates to its
frame, whose owner then answers for it: a split, a sub-workflow or the run.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from msgspec import Struct

from fanfold.base.values import Json
from fanfold.errors import StepError

EXPRESSION_ERROR = "ExpressionError"
TIMEOUT = "Timeout"
BRANCH_FAILED = "BranchFailed"
UNKNOWN_OUTCOMES = (TIMEOUT, "Crashed")
"""A step that fails with one of these may have had its effect all the same."""


class FailureRecord(Struct, frozen=True, omit_defaults=True):
    """A failure as it is stored. The journal holds only what the `StepError` said, which is the first four."""

    type: str
    message: str
    details: dict[str, int] = {}
    traceback: str | None = None
    address: str | None = None
    item: str | None = None
    """The label, or else the start, of the innermost item."""
    node: str = ""
    number: int = 0
    is_passed_on: bool = False
    """It is a join's or a sub-workflow's, and only stands for failures inside."""
    cause: str | None = None
    """What reports group it under."""
    is_handled: bool = False
    taken_by: str | None = None
    """The address of the join or sub-workflow that answers for it."""

    @staticmethod
    def of(error: StepError) -> FailureRecord:
        return FailureRecord(error.type, error.message, error.details, error.traceback)

    def as_error(self) -> StepError:
        return StepError(self.type, self.message, self.details, self.traceback)


@dataclass(eq=False, slots=True)
class PendingFailure:
    """An error on its way through the graph."""

    number: int
    error: StepError
    node_id: str
    node_path: str
    address: str
    item: str | None
    precedence: tuple[tuple[int, ...], tuple[int, ...]]
    """Which of several failures is reported: by the order in which nodes are written, then by item order."""
    origin: tuple[int, bool]
    """The rank of the node that failed, and whether it was only the condition of one of its edges."""
    cause: PendingFailure | None = None
    """The root cause, for the failure of a join or a sub-workflow."""
    weight: int = 1
    """How many root causes it stands for. The counts of handled and tolerated failures add these up."""
    is_handled: bool = False
    taken_by: str | None = None
    is_of_items: bool = False
    """It stands only for failed items of a batch. See `undoing.py`."""

    @property
    def root(self) -> PendingFailure:
        return self.cause or self

    def as_value(self) -> Json:
        """What an `error` edge carries."""
        return {"type": self.error.type, "message": self.error.message, "node": self.node_id, **self.error.details}

    def as_record(self) -> FailureRecord:
        error = self.error
        return FailureRecord(
            *(error.type, error.message, error.details, error.traceback),
            *(self.address, self.item, self.node_path, self.number),
            is_passed_on=self.cause is not None,
            is_handled=self.is_handled,
            taken_by=self.taken_by,
        )


def earliest(*failures: PendingFailure | None) -> PendingFailure:
    """Return the one whose root cause comes first. At least one must be given."""
    return min(filter(None, failures), key=lambda failure: failure.root.precedence)


@dataclass(slots=True)
class Failures:
    """Counts a run's failures by what became of them."""

    raised: int = 0
    handled: int = 0
    tolerated: int = 0
    changed: dict[int, PendingFailure] = field(default_factory=dict)
    """Those that have to be recorded, or recorded again, by number."""

    def mark_handled(self, failure: PendingFailure, is_handled: bool) -> None:
        failure.is_handled = is_handled
        self.handled += failure.weight if is_handled else -failure.weight
        self.changed[failure.number] = failure

    def add_remark(self, failure: PendingFailure, remark: str) -> None:
        failure.error = replace(failure.error, message=f"{failure.error.message} (also, {remark})")
        self.changed[failure.number] = failure

    def take(self, failures: list[PendingFailure], address: str | None) -> int:
        """Make the node at `address` answer for failures. Return the weight of those that nothing had taken before."""
        weight = 0
        for failure in failures:
            if failure.taken_by is None:
                weight += failure.weight
            failure.taken_by = address
            self.changed[failure.number] = failure
        return weight
