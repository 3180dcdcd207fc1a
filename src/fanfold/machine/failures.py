"""Failures, and the account of what became of them."""

from __future__ import annotations

from dataclasses import dataclass, field

import msgspec

from fanfold.base.values import Json, encode

EXPRESSION_ERROR = "ExpressionError"
TIMEOUT = "Timeout"
BRANCH_FAILED = "BranchFailed"


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    """What went wrong, apart from where."""

    type: str
    message: str
    details: dict[str, int] = {}
    traceback: str | None = None

    def encoded(self) -> bytes:
        return encode(Fault(self.type, self.message, self.details, self.traceback))


class RaisedFault(Fault, frozen=True):
    """A fault that still has its exception, which thus lives for as long as the failure matters."""

    exception: BaseException | None = None


@dataclass(eq=False, slots=True)
class Failure:
    """A fault at one address. It travels along failed edges until something answers for it."""

    number: int
    fault: Fault
    node_id: str
    node_path: str
    address: str
    item: str | None
    """The label, or else the start, of the innermost item."""
    precedence: tuple[tuple[int, ...], tuple[int, ...]]
    """The order in which nodes are written, then item order."""
    origin: float
    """The rank of the node that failed; half a rank more for one of its edges."""
    cause: Failure | None = None
    """The root cause, for the failure of a join or a sub-workflow."""
    weight: int = 1
    """How many root causes it stands for."""
    is_handled: bool = False
    taken_by: str | None = None
    """The address of the join or sub-workflow that answers for it."""

    @property
    def root(self) -> Failure:
        return self.cause or self

    def as_value(self) -> Json:
        fault = self.fault
        return {"type": fault.type, "message": fault.message, "node": self.node_id, **fault.details}

    def quoted(self) -> str:
        return f"{self.address}: {self.fault.type}: {self.fault.message}"


def earliest(*failures: Failure | None) -> Failure:
    """The one whose root cause comes first. At least one must be given."""
    return min(filter(None, failures), key=lambda failure: failure.root.precedence)


@dataclass(slots=True)
class Ledger:
    """Counts failures by their fate, and lists those whose record is out of date."""

    raised: int = 0
    handled: int = 0
    tolerated: int = 0
    changed: dict[int, Failure] = field(default_factory=dict)

    def mark_handled(self, failure: Failure, is_handled: bool) -> None:
        failure.is_handled = is_handled
        self.handled += failure.weight if is_handled else -failure.weight
        self.changed[failure.number] = failure

    def add_remark(self, failure: Failure, remark: str) -> None:
        failure.fault = msgspec.structs.replace(failure.fault, message=f"{failure.fault.message} (also, {remark})")
        self.changed[failure.number] = failure

    def take(self, failures: list[Failure], address: str | None) -> int:
        """Make the node at `address` answer for failures. Return the weight of those not counted before."""
        weight = 0
        for failure in failures:
            if failure.taken_by is None:
                weight += failure.weight
            failure.taken_by = address
            self.changed[failure.number] = failure
        return weight
