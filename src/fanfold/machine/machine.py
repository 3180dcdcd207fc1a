"""The rules of a run, behind three calls: give an `answer`, `advance`, and `take_effects`.

- The machine has no clock, no I/O and no randomness. It asks for all that it needs with requests.
- What it does follows from the answers that it was given, their order, and how far it had advanced before each.
  Giving them again in that way rebuilds it.
- When it has nothing to do and no request is open, the run has an outcome. So a run never just stands still.

`edges.py`, `splits.py`, `joins.py`, `cancelling.py` and `undoing.py` have the rules, and `state.py` what they share.
"""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.machine import edges, undoing
from fanfold.machine.effects import Effects, Held, Kind, Request
from fanfold.machine.joins import Join
from fanfold.machine.nodes import run_node
from fanfold.machine.other_files import OtherFiles
from fanfold.machine.places import Matcher
from fanfold.machine.plain_joins import PlainBranches
from fanfold.machine.replacing import replace_earlier_call
from fanfold.machine.snapshots import Snapshot, take_snapshot
from fanfold.machine.state import MachineSettings, OpenRequest, State
from fanfold.machine.straight_splits import StraightSplit
from fanfold.machine.workflows import MainWorkflow
from fanfold.plan.model import Plan

Remaining = Literal["nothing", "opening", "tasks"]
"""What a machine still has to do. With nothing it is *at rest*, and only an answer can move it."""


class Machine:
    def __init__(
        self,
        plan: Plan,
        run_id: str,
        value: Json,
        settings: MachineSettings,
        hold: Callable[[Json], Held],
        other_files: OtherFiles,
        *,
        matcher: Matcher | None = None,
        streams_items: bool = False,
        is_dry_run: bool = False,
    ) -> None:
        """`hold` keeps a result that waits behind a slow item. In a dry run, splits open all the items they can."""
        self._state = State(run_id, settings, hold, matcher, streams_items, is_dry_run, run_node, PlainBranches)
        self._state.undoes = plan.has_undo
        self._outermost = self._state.outermost = MainWorkflow(self._state, plan, value, other_files).frame
        self.work_done = 0
        """How many tasks have been done. It lets a driver share its time out."""

    def answer(
        self,
        request: Request,
        value: Json,
        error: StepError | None = None,
        is_reused: bool = False,
        is_final: bool = False,
    ) -> None:
        """Give an open request its result. One that `is_final` comes from a try that succeeded, and is never undone."""
        assert request.is_open
        state, node = self._state, request.node
        request.is_open = False
        work = state.requests.pop(request.address)
        frame, counts = work.frame, work.counts
        del frame.work[work]
        if counts is not None:
            counts.open -= 1
        if work.deed is not None:
            undoing.end_deed(state, work.deed, node, value, has_effect=error is None and not is_final)
        if work.on_answer is not None:
            if counts is not None:
                counts.done += error is None
                counts.failed += error is not None and not request.is_unwanted
                counts.cancelled += error is not None and request.is_unwanted
            already_withdrawn = len(state.effects.withdrawn)
            work.on_answer(value, error)
            if request.kind == Kind.TIMEOUT:
                for cut_off in state.effects.withdrawn[already_withdrawn:]:
                    cut_off.cut_off_after = request.argument
        else:
            if state.streams_items and request.kind != Kind.READ:
                for around in frame.outwards():
                    around.is_reused = is_reused and around.is_reused is not False
            if error is not None:
                edges.fail_with(state, node, frame, error)
            elif value is None and request.kind == Kind.DELAY and request.scope is not None:
                edges.finish(state, node, frame, request.scope.input)
            elif type(frame.owner) is not StraightSplit or not frame.owner.takes_output(node, frame, value):
                edges.finish(state, node, frame, value)
        state.end_if_idle(frame)

    def replace(self, request: Request, earlier: Json) -> None:
        """Answer a step with the call of an earlier try that it takes the place of. See `replacing.py`."""
        request.is_open = False
        work = self._state.requests.pop(request.address)
        assert work.counts is not None
        del work.frame.work[work]
        work.counts.open -= 1
        replace_earlier_call(self._state, work, earlier)

    def advance(self, open_until: int, stop_at: int) -> Remaining:
        """Do what needs no answer. Once `work_done` is `open_until`, open no more items; at `stop_at`, return."""
        state, tasks = self._state, self._state.tasks
        while True:
            if tasks:
                if self.work_done >= stop_at:
                    return "tasks"
                action, node, frame, value = tasks.popleft()
                if frame.is_over:
                    state.tolerate_dropped(frame, value)
                else:
                    action(state, node, frame, value)
                    frame.queued -= 1
                    if not frame.work:
                        state.end_if_idle(frame)
            elif state.idle_tasks or (state.crowded_out and state.has_room_for_nested_item):
                if self.work_done >= open_until:
                    return "opening"
                idle_task = state.idle_tasks.popleft() if state.idle_tasks else next(iter(state.crowded_out))
                self.work_done += idle_task.run_when_idle() or 0
            else:
                return "nothing"
            self.work_done += 1

    @property
    def is_over(self) -> bool:
        """All its work has ended, but for any that it is undoing."""
        return self._outermost.is_over

    def take_effects(self) -> Effects:
        state = self._state
        effects, state.effects = state.effects, Effects()
        effects.open_requests = len(state.requests)
        if changed := state.failures.changed:
            effects.failures = [changed[number].as_record() for number in sorted(changed)]
            changed.clear()
        return effects

    def abort(self, spares_batches: bool) -> None:
        """Stop, and throw all the run's work away. What follows an `on_partial` is given none of it."""
        state, frames = self._state, self._outermost.inwards()
        for work in list(state.requests.values()):
            if work.deed is not None and not work.request.is_unwanted:
                undoing.let_finish(state, work)
        state.is_aborted = True
        self.stop(keeps_undoing=True)
        if spares_batches:
            undoing.spare_all_batches(self._outermost.ledger)
        undoing.throw_away_frames(state, frames, spares_batches)

    def stop(self, keeps_undoing: bool = False) -> None:
        """Drop all work, and fire `on_partial` of each gate under way. Stopping again drops what followed from that.

        The run reaches no outcome after this.
        """
        state, was_stopped = self._state, self._state.is_stopped
        state.is_stopped, state.undoes = True, False
        state.tasks.clear()
        state.idle_tasks.clear()
        state.crowded_out.clear()
        joins = []
        for frame in self._outermost.inwards():
            frame.queued += 1  # This is never taken back, since a frame whose work was dropped must not seem complete.
            for work in list(frame.work):
                if isinstance(work, Join):
                    joins.append(work)
                elif not isinstance(work, OpenRequest):
                    work.drop()
        for work in list(state.requests.values()):
            if not (keeps_undoing and work.is_undoing):
                work.drop()
        for join in () if was_stopped else joins:
            join.stop()

    def snapshot(self, running: list[Request]) -> Snapshot:
        """`running` are the steps that are really under way, and not just waiting for their turn."""
        return take_snapshot(self._state, self._outermost, Counter(request.node_path for request in running))
