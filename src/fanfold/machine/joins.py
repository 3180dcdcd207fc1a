"""The one join mechanism: it counts branches, decides when to fire, and has their results folded in branch order.

- A branch is counted once, as succeeded, failed or skipped. One that has failed counts at once, though some of its
  work may go on. Whether branches are a split's frames or plain edges is the business of `Branches`.
- A join decides exactly once, and `judge` has the rules. What arrives after that changes nothing, and a failure that
  comes that late is tolerated.
- It fires in a task of its own after the decision, because deciding may cancel the very frame that led to it.
- The failures of its branches are the join's to answer for. It tolerates them all, or fails with the earliest.
"""

import enum
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from fanfold.base.quantities import TOLERATE_ALL, TOLERATE_NONE
from fanfold.base.values import Json
from fanfold.document.model import MAIN, ON_COMPLETE, ON_PARTIAL, ON_TIMEOUT
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine import edges
from fanfold.machine.effects import Held, Kind
from fanfold.machine.failures import BRANCH_FAILED, EXPRESSION_ERROR, TIMEOUT, PendingFailure, earliest
from fanfold.machine.folds import FOLDS, Firing
from fanfold.machine.frame import Frame, Work
from fanfold.machine.join_files import JoinFiles
from fanfold.machine.ledger import Then
from fanfold.machine.regrouping import Regrouping
from fanfold.machine.state import OnAnswer, State
from fanfold.machine.undoing import Awaiting, fails_by_items
from fanfold.machine.variables import Variables
from fanfold.plan.model import PlanEdge, PlanNode

Results = Sequence[tuple[PlanEdge, Json | Held]]

_MOST_ERRORS_LISTED = 1000
_MOST_WAITING = 10_000


class Branches(Protocol):
    """What a join needs of whatever opened its branches."""

    variables_before: dict[str, Json]

    @property
    def branch_variables(self) -> Mapping[int, Variables]: ...

    @property
    def opened(self) -> int: ...

    def awaited(self) -> Iterable[str]:
        """Name the branches that are under way."""

    def join_decided(self, cancels: bool) -> None:
        """Deal with the branches that have not ended."""

    def share_outputs(self, arrived: Sequence[int]) -> None:
        """Let what follows the join read the outputs of these branches, and of no others."""

    def throw_away_arrivals(self) -> None:
        """The join has been reset."""

    def throw_away_all(self, are_to_blame: bool, are_of_items: bool, then: Then) -> bool:
        """The join fails, perhaps by its branches' failures. Return whether its own failure is only of items."""

    def finish_undoing(self, then: Then) -> None:
        """Call back once the branches that have failed are undone."""


class Verdict(enum.Enum):
    COMPLETE = enum.auto()
    OUT_OF_REACH = enum.auto()
    TOO_MANY_FAILED = enum.auto()
    TIMED_OUT = enum.auto()
    BROKEN = enum.auto()
    """One of the join's own expressions failed."""
    STOPPED = enum.auto()


class _Decision(NamedTuple):
    verdict: Verdict
    branches: Branches
    untolerated: int
    """The weight of the failures that it is about to fail with."""


_EARLY_PORTS = {
    Verdict.COMPLETE: (ON_COMPLETE, "Complete"),
    Verdict.OUT_OF_REACH: (ON_PARTIAL, "Partial"),
    Verdict.STOPPED: (ON_PARTIAL, "Partial"),
    Verdict.TIMED_OUT: (ON_TIMEOUT, "Timeout"),
}
"""For a join that can fire early: the port and the status that go with each verdict."""


class Join(Work):
    """One execution of a join node."""

    def __init__(self, state: State, node: PlanNode, frame: Frame, branches: Branches, total: int | None) -> None:
        self.node = node
        self.address = frame.prefix + node.id
        self.branches = branches
        self.total = total
        """None until the number of branches is known."""
        self.succeeded = self.failed = self.skipped = self.ended = 0
        self.needed: int | None = None
        """How many branches must succeed, unless it waits for all."""
        self.fails_fast = node.fails_fast
        self.is_started = self.is_decided = False
        self.regrouping: Regrouping | None = None

        self._state, self._frame = state, frame
        self._tolerance = TOLERATE_NONE
        self._own_error: StepError | None = None
        self._timer: Work | None = None
        self._timeout = 0.0
        self._files: JoinFiles | None = None

        self._failing: dict[int, Frame] = {}
        """The branches that have failed, though some of their work goes on."""
        self._cause: PendingFailure | None = None
        """The earliest root cause among the failed branches."""
        self._failure_weight = 0
        self._are_failures_of_items = True
        self._errors: dict[int, Json] = {}
        """What `$tally` lists, by branch."""

        self._fold = FOLDS[node.type](node, frame)
        self._has_items = node.split is not None and node.split.policy.has_items
        self._folds_as_it_goes = self._has_items and not node.policy.can_fire_early
        # Work that grows keeps something of each item anyway, and one slow item must not hold it up.
        grows = node.split is not None and "more" in node.split.templates
        self._holds_results = self._folds_as_it_goes and (self._fold.keeps_memory_flat or "to" in node.templates)
        self._may_back_up = self._holds_results and not state.is_dry_run and not grows
        self._is_straight = node.split is not None and state.is_straight(node.split, frame)
        self._next_to_fold = 0
        self._waiting: dict[int, Results] = {}
        """The results that have yet to be folded, by branch, in order of arrival."""

        frame.counts[node.number].open += 1
        frame.work[self] = None

    def start(self, value: Json) -> None:
        """Work out its settings. `value` is what the branches start from."""
        self.is_started = True
        try:
            self._tune(value)
        except ExpressionError as error:
            self._keep_own_error(error)
            self.fails_fast = True

    def _tune(self, value: Json) -> None:
        node, scope = self.node, self._frame.scope(self.node, value)
        tuning, mode = node.tuning.evaluate(scope), node.settings.get("mode")
        self.needed = 1 if mode == "any" else tuning.get("expected_count")
        if mode == "quorum" and self.needed is None:
            raise ExpressionError("expected_count: a quorum needs a number, not auto")
        is_lenient = self.needed is not None or (node.policy.is_lenient and not self.fails_fast)
        self._tolerance = tuning.get("tolerate", TOLERATE_ALL if is_lenient else TOLERATE_NONE)
        if "to" in node.templates or "errors_to" in node.templates:
            self._files = JoinFiles(self._state, node, self._frame, scope)
        self._fold.begin(value)
        seconds = tuning["timeout"] if "timeout" in tuning else tuning.get("wait_timeout_ms", 0) / 1000 or None
        if seconds is not None:
            self._timeout = seconds
            self._timer = self._state.ask(Kind.TIMEOUT, node, self._frame, seconds, repr(seconds), None, self._time_out)

    def _keep_own_error(self, error: ExpressionError) -> None:
        self._own_error = self._own_error or StepError(EXPRESSION_ERROR, str(error))

    # Counting

    @property
    def can_decide_unreached(self) -> bool:
        """Whether `judge` might decide although no branch has succeeded or failed."""
        return self._own_error is not None or self.needed == 0 or (self.needed is not None and self.fails_fast)

    def count_failing(self, frame: Frame) -> None:
        """Count a branch that has failed, and has not ended yet."""
        if not self.is_decided:
            self.failed += 1
            self._failing[frame.number] = frame

    def count_ended(self, branch: int, results: Results, has_failed: bool = False) -> None:
        if self.is_decided:
            return
        self.ended += 1
        if has_failed:
            if self._failing.pop(branch, None) is None:  # Otherwise it has been counted already.
                self.failed += 1
        elif results:
            self.succeeded += 1
        else:
            self.skipped += 1
        if not self._folds_as_it_goes:
            if results and (not self._has_items or self.node.settings.get("collect_results", True)):
                self._waiting[branch] = results
        elif branch == self._next_to_fold:
            self._fold_in_order(results)
        elif self._holds_results:
            self._waiting[branch] = [(edge, self._state.hold(value)) for edge, value in results]
        else:
            self._waiting[branch] = results

    def count_succeeded(self, first: int, edge: PlanEdge, outputs: list[Json]) -> None:
        """Count several items in a row, each of which has given a step's output."""
        is_due = self._folds_as_it_goes and first == self._next_to_fold
        if not is_due or self.is_decided or self._own_error is not None:
            for branch, output in enumerate(outputs, first):
                self.count_ended(branch, ((edge, output),))
            return
        self.ended += len(outputs)
        self.succeeded += len(outputs)
        self._next_to_fold += len(outputs)
        try:
            if self._files is not None and self._files.results is not None:
                self._files.add_outputs(self._files.results, outputs)
            else:
                self._fold.add_all(first, edge.source.id, outputs)
        except ExpressionError as error:
            self._keep_own_error(error)
        self._fold_in_order(self._waiting.pop(self._next_to_fold, None))

    def room_from(self, branch: int, window: int) -> int:
        """Return how many items may open from this one on, before too many results could wait behind a slow one.

        The items of a straight split may end in another order in a replay, so for those only their indexes count.
        """
        if not self._may_back_up or self.is_decided:
            return window
        if self._is_straight:
            return self._next_to_fold + _MOST_WAITING + window - branch
        return _MOST_WAITING - len(self._waiting)

    def count_unopened(self, total: int, unopened: int) -> None:
        """No more branches will open. `unopened` of the `total` will thus never end."""
        if not self.is_decided:
            self.total = total
            self.ended += unopened

    def reset(self) -> None:
        if self.succeeded and not self.is_decided:
            self._discard_arrivals()
            if self._state.undoes:
                self.branches.throw_away_arrivals()
            self.judge()

    def _discard_arrivals(self) -> None:
        self.skipped += self.succeeded
        self.succeeded = 0
        self._waiting.clear()

    def take_failures_of(self, frame: Frame) -> None:
        assert frame.failures
        weight = self._state.take_failures(frame, self.address)
        if not self.is_decided:
            self._are_failures_of_items &= fails_by_items(frame)
        self.note_branch_failure(
            frame.number, frame.failures[0], weight, {"item": frame.item} if self._has_items else {}
        )

    def note_branch_failure(self, branch: int, first: PendingFailure, weight: int, details: dict[str, Json]) -> None:
        """Take note of a branch's failures: the earliest of them, and the weight of all."""
        if self.is_decided:
            self._state.failures.tolerated += weight
            return
        self._failure_weight += weight
        self._are_failures_of_items &= first.is_of_items
        root = first.root
        self._cause = earliest(self._cause, root)
        error = {"branch": branch, "node": root.node_id, "type": root.error.type, "message": root.error.message}
        if self._files is not None:
            self._files.hold_error(branch, error | details)
        if self.node.is_read:
            self._errors[branch] = error | details
        if len(self._errors) > 2 * _MOST_ERRORS_LISTED:
            self._errors = {error["branch"]: error for error in self._first_errors()}

    def _first_errors(self) -> list[Json]:
        return [self._errors[branch] for branch in sorted(self._errors)[:_MOST_ERRORS_LISTED]]

    def _fold_in_order(self, results: Results | None) -> None:
        """Fold the results whose turn it is, and then those that were waiting for them."""
        while results is not None:
            if self._own_error is None:
                try:
                    self._fold_branch(self._next_to_fold, results)
                except ExpressionError as error:
                    self._keep_own_error(error)
            self._next_to_fold += 1
            results = self._waiting.pop(self._next_to_fold, None)

    def _fold_branch(self, branch: int, results: Results) -> None:
        files = self._files
        if files is not None and not results:
            files.write_error(branch)
        for edge, kept in results if self.regrouping is None else self.regrouping.add(branch, results):
            if files is not None and files.results is not None:
                files.add_row(files.results, kept)
            else:
                self._fold.add(branch, edge.source.id, kept.read() if isinstance(kept, Held) else kept)

    # Deciding

    def judge(self) -> None:
        """Decide, if the counts so far allow it.

        A join that waits for a number of branches is complete as soon as it has them, unless too many have failed.
        Any other verdict waits until all branches have ended, so that work which was begun is not thrown away. With
        `fail_fast` it comes as soon as it is certain, and a share of failures is certain only once the total is known.
        """
        if self.is_decided:
            return
        has_ended, needed = self.ended == self.total, self.needed
        if needed is not None and self.succeeded >= needed and self._is_tolerant():
            self._decide(Verdict.COMPLETE, cancels=self.node.settings.get("rest") == "cancel")
        elif not has_ended and not self.fails_fast:
            return
        elif not self._is_tolerant() and (self.total is not None or self._tolerance.share in (None, 0)):
            self._decide(Verdict.TOO_MANY_FAILED)
        elif self._own_error is not None:
            self._decide(Verdict.BROKEN)
        elif needed is None:
            if has_ended:
                self._decide(Verdict.COMPLETE, cancels=False)
        elif has_ended or (self.total is not None and self.total - self.failed - self.skipped < needed):
            self._decide(Verdict.OUT_OF_REACH)

    def _is_tolerant(self) -> bool:
        return not self.failed or self._tolerance.allows(self.failed, self._known_total())

    def _known_total(self) -> int:
        return self.branches.opened if self.total is None else self.total

    def _time_out(self, value: Json, error: StepError | None) -> None:
        self._decide(Verdict.TIMED_OUT)

    def stop(self) -> None:
        """The run is being stopped. A join of plain edges that stays may yet be reached from an `on_partial`."""
        if self._state.is_aborted:
            self._discard_arrivals()
        if self.is_started and self.node.has_edge_on(ON_PARTIAL):
            self._decide(Verdict.STOPPED)
        elif self.is_started and (self.node.policy.can_fire_early or self.node.split is not None):
            self._frame.counts[self.node.number].cancelled += 1
            self.close_without_firing()

    def _decide(self, verdict: Verdict, cancels: bool = True) -> None:
        branches = self.branches
        self._take_failing()
        self._leave()
        untolerated = 0 if self._is_tolerant() else self._failure_weight
        self._state.failures.tolerated += self._failure_weight - untolerated
        self._state.schedule(self._conclude, self.node, self._frame, _Decision(verdict, branches, untolerated))
        if verdict is not Verdict.STOPPED:
            branches.join_decided(cancels)

    def _take_failing(self) -> None:
        while self._failing:
            self.take_failures_of(self._failing.pop(next(iter(self._failing))))

    def _leave(self) -> None:
        self.is_decided, self.total = True, self._known_total()
        del self.branches  # They point back here, and would keep the results from being freed.
        del self._frame.work[self]
        self._frame.counts[self.node.number].open -= 1
        if self._timer is not None:
            self._timer.drop()
            self._timer = None

    # Leaving without firing

    def close_without_firing(self) -> None:
        self._leave()
        if self._files is not None:
            self._files.close()

    def drop(self) -> None:
        """It is cancelled, so nothing is the worse for its branches' failures."""
        self._take_failing()
        self._state.failures.tolerated += self._failure_weight
        self._frame.counts[self.node.number].cancelled += 1
        self.close_without_firing()

    def split_failed(self, then: OnAnswer) -> None:
        """Its split has failed, so it does not fire. The failures that it would not have tolerated escalate.

        The items that have failed are written before `then` is called, so that an `error` edge can read them.
        """
        self._take_failing()
        failure = None
        if self._is_tolerant():
            self._state.failures.tolerated += self._failure_weight
        else:
            failure = self._state.new_failure(self.node, self._frame, self._explain(Verdict.TOO_MANY_FAILED))
            failure.cause, failure.weight = self._cause, self._failure_weight or 1

        def go_on(_: Json, error: StepError | None) -> None:
            self._state.note(self.address, [error.message] if error else [])
            if failure is not None:
                self._state.escalate(self.node, self._frame, failure)
            then(None, None)

        # An empty file would say that all went well, and would replace the record of an earlier run.
        if self._files is not None and self.failed:
            self._leave()
            self._files.publish(False, go_on)
        else:
            self.close_without_firing()
            go_on(None, None)

    # Firing

    def _conclude(self, state: State, node: PlanNode, frame: Frame, decision: _Decision) -> None:
        verdict, branches, untolerated = decision
        waiting, self._waiting = self._waiting, {}
        if node in frame.cancelled_nodes:
            state.failures.tolerated += untolerated
            if self._files is not None:
                self._files.close()
            edges.bypass(state, node, frame, None)
            return
        if node.is_read:
            counts = {"succeeded": self.succeeded, "failed": self.failed, "skipped": self.skipped}
            rest = {"unfinished": self._unfinished(), "errors": self._first_errors()}
            frame.kept["tally", node.id] = {"total": self.total, **counts, **rest}
        arrived = [] if self._has_items else list(waiting)
        branches.share_outputs(arrived)
        port, status = _EARLY_PORTS.get(verdict, (MAIN, "")) if node.policy.can_fire_early else (MAIN, "Complete")
        failed = 0 if verdict is Verdict.TOO_MANY_FAILED and self.fails_fast else self.failed
        firing = Firing(status, self.succeeded, failed, arrived, branches.variables_before, branches.branch_variables)
        # The workflow has asked for firing early, so from here on that is as good as being complete.
        if port in (ON_PARTIAL, ON_TIMEOUT) and node.has_edge_on(port):
            verdict = Verdict.COMPLETE if verdict is Verdict.STOPPED or self._is_tolerant() else Verdict.TOO_MANY_FAILED
        output = None
        if verdict is Verdict.COMPLETE:
            try:
                for branch in sorted(waiting):
                    self._fold_branch(branch, waiting[branch])
                if (regrouping := self.regrouping) is not None:
                    self.regrouping = None
                    self._fold_branch(self._next_to_fold, list(regrouping.release()))
                output = self._fold.output(firing)
            except ExpressionError as error:
                self._keep_own_error(error)
                verdict = Verdict.BROKEN
        fire = partial(self._fire, verdict, branches, firing, port, output)
        if self._files is None:
            fire(None, None)
        else:
            self._files.publish(verdict is Verdict.COMPLETE, fire)

    def _fire(
        self,
        verdict: Verdict,
        branches: Branches,
        firing: Firing,
        port: str,
        output: Json,
        written: Json,
        error: StepError | None,
    ) -> None:
        """`written` and `error` say how the writing of its files went."""
        state, node, frame = self._state, self.node, self._frame
        if verdict is not Verdict.COMPLETE:
            state.note(self.address, [error.message] if error else [])
            error = self._explain(verdict)
        if error is None and state.undoes and self.failed and not node.policy.can_fire_early:
            finish = partial(edges.finish, state, node, frame, written or output, port)
            branches.finish_undoing(Awaiting(state, node, frame, finish).end)
        elif error is None:
            edges.finish(state, node, frame, written or output, port)
        elif state.undoes:
            weight = 0 if self._is_tolerant() else self._failure_weight
            awaiting = Awaiting(state, node, frame, lambda: self._fail(verdict, firing, error, is_of_items), weight)
            are_to_blame = self.failed > 0 and verdict in (Verdict.TOO_MANY_FAILED, Verdict.OUT_OF_REACH)
            is_of_items = branches.throw_away_all(are_to_blame, self._are_failures_of_items, awaiting.end)
        else:
            self._fail(verdict, firing, error, is_of_items=False)

    def _fail(self, verdict: Verdict, firing: Firing, error: StepError, is_of_items: bool) -> None:
        state, node, frame = self._state, self.node, self._frame
        failure = state.new_failure(node, frame, error)
        failure.is_of_items = is_of_items
        if not self._is_tolerant():
            failure.weight = self._failure_weight or 1
            if verdict is Verdict.TOO_MANY_FAILED or earliest(failure, self._cause) is self._cause:
                failure.cause = self._cause
        edges.fail(state, node, frame, failure, self._fold.error(failure, firing))

    def _unfinished(self) -> int:
        return self._known_total() - self.succeeded - self.failed - self.skipped

    def _explain(self, verdict: Verdict) -> StepError:
        if verdict is Verdict.BROKEN and self._own_error is not None:
            return self._own_error
        total, cause = self._known_total(), self._cause
        first = f"; the first to fail was {cause.address}: {cause.error.type}: {cause.error.message}" if cause else ""
        if verdict is Verdict.TIMED_OUT:
            message = f"{self._unfinished()} of {total} branches were unfinished after {self._timeout:g} s"
            return StepError(TIMEOUT, message + first)
        if verdict is Verdict.OUT_OF_REACH:
            message = (
                f"the gate needs {self.needed} of its {total} branches, but {self.succeeded} arrived, "
                f"{self.failed} failed and {self.skipped} were skipped, and nothing is wired to on_partial"
            )
        else:
            message = (
                f"{self.failed} of {total} branches failed, and `tolerate` is {self.node.settings.get('tolerate', 0)}"
            )
        return StepError(BRANCH_FAILED, message + first)
