"""The one join mechanism: counts branches, decides when to fire, and folds results in branch order."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from fanfold.base.quantities import TOLERATE_ALL, TOLERATE_NONE
from fanfold.base.values import Json
from fanfold.document.model import MAIN, ON_COMPLETE, ON_PARTIAL, ON_TIMEOUT
from fanfold.expr import ExpressionError
from fanfold.machine.failures import BRANCH_FAILED, EXPRESSION_ERROR, TIMEOUT, Failure, Fault, earliest
from fanfold.machine.folds import FOLDS, Fold
from fanfold.machine.frame import Frame, View, tally_key
from fanfold.machine.requests import Kind, Request
from fanfold.machine.sinks import JoinFiles
from fanfold.plan.model import PlanEdge, PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine

Results = Sequence[tuple[PlanEdge, Json]]

_MOST_ERRORS_LISTED = 1000


class Verdict(enum.Enum):
    COMPLETE = enum.auto()
    OUT_OF_REACH = enum.auto()
    TOO_MANY_FAILED = enum.auto()
    TIMED_OUT = enum.auto()
    BROKEN = enum.auto()
    """One of the join's own expressions failed."""
    STOPPED = enum.auto()


_GATE_PORTS = {
    Verdict.COMPLETE: (ON_COMPLETE, "Complete"),
    Verdict.OUT_OF_REACH: (ON_PARTIAL, "Partial"),
    Verdict.STOPPED: (ON_PARTIAL, "Partial"),
    Verdict.TIMED_OUT: (ON_TIMEOUT, "Timeout"),
}


class Join:
    """One execution of a join node. Subclasses say what its branches are."""

    def __init__(self, machine: Machine, node: PlanNode, frame: Frame, total: int | None) -> None:
        self.machine = machine
        self.node = node
        self.frame = frame
        self.address = frame.prefix + node.id
        self.input: Json = None
        """What the split, or the point where the branches part, was given or gave."""
        self.total = total
        """None until the number of branches is known."""
        self.succeeded = self.failed = self.skipped = self.ended = 0
        self.needed: int | None = None
        """How many arrivals a gate waits for, unless it waits for all."""
        self.is_decided = False
        self.was_cut_short = False
        """It failed fast."""
        self.cause: Failure | None = None
        """The earliest root cause among the failed branches."""
        self.held: dict[int, Results] = {}
        """The results not yet folded, by branch, in order of arrival."""
        self.files: JoinFiles | None = None
        self.fold: Fold = FOLDS[node.type](self)

        self._fails_fast = node.fails_fast
        self._tolerance = TOLERATE_NONE
        self._errors: dict[int, Json] = {}
        self._weight = 0
        self._breakage: Fault | None = None
        self._timer: Request | None = None
        self._timeout = 0.0
        self._runs = frame.meters[node.number].runs
        self._runs.open += 1
        frame.work[self] = None
        machine.open_joins[self] = None

    # What a subclass supplies

    def known_branches(self) -> int:
        raise NotImplementedError

    def awaited(self) -> Iterable[str]:
        """Name the branches that are under way."""
        raise NotImplementedError

    def close_branches(self, cancel: bool) -> None:
        """The join has decided: deal with the branches that have not ended."""
        raise NotImplementedError

    def share_outputs(self) -> None:
        """Let what follows read the outputs of the branches that arrived, and of no others."""
        raise NotImplementedError

    # Counting

    def start(self, value: Json) -> None:
        self.input = value
        try:
            self._tune(View(self.node, self.frame, value))
        except ExpressionError as error:
            self.break_down(error)
            self._fails_fast = True

    def _tune(self, view: View) -> None:
        node = self.node
        tuning, mode = node.tuning.evaluate(view), node.settings.get("mode")
        self.needed = 1 if mode == "any" else tuning.get("expected_count")
        if mode == "quorum" and self.needed is None:
            raise ExpressionError("expected_count: a quorum needs a number, not auto")
        is_lenient = self.needed is not None or (node.type == "parallel_join" and not self._fails_fast)
        self._tolerance = tuning.get("tolerate", TOLERATE_ALL if is_lenient else TOLERATE_NONE)
        if "to" in node.templates or "errors_to" in node.templates:
            self.files = JoinFiles(self.machine, view)
        self.fold.begin()
        seconds = tuning["timeout"] if "timeout" in tuning else tuning.get("wait_timeout_ms", 0) / 1000 or None
        if seconds is not None:
            self._timeout = seconds
            self._timer = Request(
                self.machine, Kind.TIMEOUT, node, self.frame, seconds, repr(seconds), None, self._time_out
            )

    def break_down(self, error: Exception) -> None:
        self._breakage = self._breakage or Fault(EXPRESSION_ERROR, str(error))

    def answer_for(self, number: int, first: Failure, weight: int, item: Sequence[Json] = ()) -> None:
        """Count the failures of a branch, which this join has taken: the earliest, and the weight of all."""
        if self.is_decided:
            self.machine.ledger.tolerated += weight
            return
        self._weight += weight
        root = first.root
        self.cause = earliest(self.cause, root)
        entry = {
            "branch": number,
            "node": root.node_id,
            "type": root.fault.type,
            "message": root.fault.message,
        }
        entry |= {"item": item[0]} if item else {}
        if self.files is not None:
            self.files.hold_error(number, entry)
        if self.node.is_read:  # Only `$tally` lists them.
            self._errors[number] = entry
        if len(self._errors) > 2 * _MOST_ERRORS_LISTED:
            self._errors = {entry["branch"]: entry for entry in self._first_errors()}

    def reset(self) -> None:
        if not self.is_decided:
            self.skipped += self.succeeded
            self.succeeded = 0
            self.held.clear()
            self.judge()

    # Deciding

    def judge(self) -> None:
        if self.is_decided:
            return
        is_within_tolerance = not self.failed or self._tolerance.allows(self.failed, self.known_branches())
        has_ended = self.ended == self.total
        if self.needed is not None and self.succeeded >= self.needed and is_within_tolerance:
            self._decide(Verdict.COMPLETE, cancel=self.node.settings.get("rest") == "cancel")
        elif not has_ended and not self._fails_fast:
            return
        elif not is_within_tolerance and (self.total is not None or self._tolerance.share in (None, 0)):
            self.was_cut_short = self._fails_fast
            self._decide(Verdict.TOO_MANY_FAILED)
        elif self._breakage is not None:
            self._decide(Verdict.BROKEN)
        elif self.needed is None:
            if has_ended:
                self._decide(Verdict.COMPLETE, cancel=False)
        elif has_ended or (self.total is not None and self.total - self.failed - self.skipped < self.needed):
            self._decide(Verdict.OUT_OF_REACH)

    def _time_out(self, value: Json, fault: Fault | None) -> None:
        self._decide(Verdict.TIMED_OUT)

    def stop(self) -> None:
        """The run is being stopped."""
        if self.node.has_edge_on(ON_PARTIAL):
            self._decide(Verdict.STOPPED, cancel=False)
        elif self.node.type == "gate" or self.node.split is not None:
            self.abandon()

    def _decide(self, verdict: Verdict, cancel: bool = True) -> None:
        self.before_deciding()
        total = self.known_branches()
        tally = {
            "total": total,
            "succeeded": self.succeeded,
            "failed": self.failed,
            "skipped": self.skipped,
            "unfinished": total - self.succeeded - self.failed - self.skipped,
            "errors": self._first_errors(),
        }
        self.leave()
        self.machine.schedule(self._conclude, self.node, self.frame, (verdict, tally))
        if verdict is not Verdict.STOPPED:
            self.close_branches(cancel)

    def before_deciding(self) -> None:
        """A last chance to call `answer_for`."""

    def write_off(self) -> None:
        """It will never fire, and its failures lose nothing more."""
        self.before_deciding()
        self.machine.ledger.tolerated += self._weight

    def leave(self) -> None:
        self.is_decided = True
        self._runs.open -= 1
        del self.frame.work[self]
        del self.machine.open_joins[self]
        if self._timer is not None:
            self._timer.abandon()

    def frames(self) -> Iterable[Frame]:
        return ()

    def abandon(self) -> None:
        self._runs.cancelled += 1
        self.leave()
        self.drop_files()

    def drop_files(self) -> None:
        if self.files is not None:
            self.files.close()

    def _first_errors(self) -> list[Json]:
        return [self._errors[number] for number in sorted(self._errors)[:_MOST_ERRORS_LISTED]]

    # Firing

    def unfolded(self) -> Iterable[tuple[int, Results]]:
        """The results that have yet to be folded, in branch order."""
        return ((number, self.held[number]) for number in sorted(self.held))

    def _conclude(self, machine: Machine, node: PlanNode, frame: Frame, decision: Json) -> None:
        verdict, tally = decision
        if frame.doomed and node in frame.doomed:
            machine.ledger.tolerated += self._weight
            self.drop_files()
            return machine.bypass(node, frame, None)
        if node.is_read:
            frame.notes[tally_key(node.id)] = tally
        self.share_outputs()
        port, status = _GATE_PORTS.get(verdict, (MAIN, "")) if node.type == "gate" else (MAIN, "")
        is_tolerated = self._tolerance.allows(self.failed, tally["total"])
        if status and verdict is not Verdict.COMPLETE and node.has_edge_on(port):
            verdict = Verdict.COMPLETE if is_tolerated or verdict is Verdict.STOPPED else Verdict.TOO_MANY_FAILED
        output = None
        if verdict is Verdict.COMPLETE:
            try:
                for number, results in self.unfolded():
                    self.fold.add(number, results)
                output = self.fold.output(status)
            except ExpressionError as error:
                self.break_down(error)
                verdict = Verdict.BROKEN
        fire = partial(self._fire, verdict, tally, port, output)
        return self.files.publish(verdict is Verdict.COMPLETE, fire) if self.files else fire(None, None)

    def _fire(self, verdict: Verdict, tally: Json, port: str, output: Json, written: Json, fault: Fault | None) -> None:
        """`written` and `fault` say how the writing of its files went."""
        machine, node, frame = self.machine, self.node, self.frame
        is_tolerated = self._tolerance.allows(self.failed, tally["total"])
        if is_tolerated:
            machine.ledger.tolerated += self._weight
        if verdict is not Verdict.COMPLETE:
            if fault is not None:
                machine.notes[self.address] = [fault.message]
            fault = self._explain(verdict, tally)
        if fault is None:
            return machine.finish(node, frame, written or output, port)
        failure = machine.failure(node, frame, fault)
        if not is_tolerated:
            failure.weight = self._weight or 1
            if verdict is Verdict.TOO_MANY_FAILED or earliest(failure, self.cause) is self.cause:
                failure.cause = self.cause
        return machine.fail(node, frame, failure, self.fold.error(failure))

    def _explain(self, verdict: Verdict, tally: Json) -> Fault:
        if verdict is Verdict.BROKEN and self._breakage is not None:
            return self._breakage
        total = tally["total"]
        first = f"; the first to fail was {self.cause.quoted()}" if self.cause else ""
        if verdict is Verdict.TIMED_OUT:
            unfinished = tally["unfinished"]
            return Fault(TIMEOUT, f"{unfinished} of {total} branches were unfinished after {self._timeout:g} s{first}")
        if verdict is Verdict.OUT_OF_REACH:
            return Fault(
                BRANCH_FAILED,
                f"the gate needs {self.needed} of its {total} branches, but {self.succeeded} arrived, "
                f"{self.failed} failed and {self.skipped} were skipped, and nothing is wired to on_partial{first}",
            )
        allowed = self.node.settings.get("tolerate", 0)
        return Fault(BRANCH_FAILED, f"{self.failed} of {total} branches failed, and `tolerate` is {allowed}{first}")
