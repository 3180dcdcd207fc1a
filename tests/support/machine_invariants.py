"""What must hold of a machine between any two transitions. Each check names the file of `machine/` that promises it.

Most of them read the machine's private state. What leaves no trace there, such as an edge that settles, is seen by
wrapping the function that does it.
"""

import contextlib
from collections import Counter, defaultdict

import pytest

from fanfold.document.model import UNDO
from fanfold.machine import edges
from fanfold.machine.effects import Effects, EndedItems, Held, Item, Kind, OpenedItems, Outcome, Request, ResultsFile
from fanfold.machine.failures import FailureRecord
from fanfold.machine.joins import Join
from fanfold.machine.other_files import OtherFiles
from fanfold.machine.scope import NodeScope
from fanfold.machine.splits import Split
from fanfold.machine.state import OpenRequest, State
from fanfold.plan.model import PlanNode

_SCALARS = {type(None), bool, int, float, str}
_MAY_CHANGE = ("is_open", "cut_off_after", "is_unwanted")
"""These fields are all of an effect that may change once it has been taken."""
_FIELDS = {
    **{kind: kind.__struct_fields__ for kind in (Effects, EndedItems, FailureRecord, NodeScope, Outcome, ResultsFile)},
    OpenedItems: OpenedItems.__struct_fields__,
    OtherFiles: ["readers"],
    Item: [name for name in Item.__slots__ if name != "exception"],
    Request: [name for name in Request.__struct_fields__ if name not in _MAY_CHANGE],
}


def plain(value):
    """Copy effects into lists and dicts. They may hold nothing that leads back into the machine."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is dict:
        return {key: plain(member) for key, member in value.items()}
    if kind in (list, tuple):
        return [plain(member) for member in value]
    if kind is PlanNode:
        return value.id
    if isinstance(value, Held):
        return plain(value.read())
    assert kind in _FIELDS, f"an effect holds a {kind.__name__}"
    return {name: plain(getattr(value, name)) for name in _FIELDS[kind]}


class Invariants:
    def __init__(self):
        self.seen = Counter()
        """How often some of the rarer states were checked."""
        self._frames = []
        """Those that were not over at the latest check."""
        self._ended = set()
        self._settled = defaultdict(set)
        self._following = []
        self._failed_at_entry = set()
        self._dropped_tasks = Counter()
        self._decided = {}
        self._items_opened = 0
        self._may_open_item = False
        self._open = {}
        self._failures = {}
        self._outcome = None
        self._taken = []
        self._standing, self._unwanted = set(), set()

    def attach(self, machine):
        self._state, self._outermost = machine._state, machine._outermost
        self._frames.append(self._outermost)

    # What the machine is told

    def answering(self, request, error):
        if error is None and UNDO in request.node.nested:
            self._standing.add(request.address)
        assert self._open.pop(request.address) is request
        self._may_open_item = False

    def stopping(self):
        """A stop drops all tasks without counting them off, and adds one so that no frame that it finds can end."""
        self._dropped_tasks.update(frame for _, _, frame, _ in self._state.tasks)
        self._dropped_tasks.update(self._outermost.inwards())
        self._may_open_item = False

    # What it does during a transition

    @contextlib.contextmanager
    def watching(self):
        def wrapped(spy, original):
            return lambda *arguments, **options: spy(original, *arguments, **options)

        with pytest.MonkeyPatch.context() as patch:
            for holder, name, spy in (
                (edges, "follow", self._follow),
                (edges, "_close", self._close),
                (State, "end_if_idle", self._end_if_idle),
                (Split, "_enter", self._enter),
                (Join, "_decide", self._decide),
            ):
                patch.setattr(holder, name, wrapped(spy, getattr(holder, name)))
            yield

    def _follow(self, follow, state, edge, frame, *rest):
        self._settle(edge, frame)
        self._following.append((edge, frame))
        follow(state, edge, frame, *rest)
        self._following.pop()

    def _close(self, close, state, edge, frame, failure):
        if self._following[-1:] != [(edge, frame)]:  # `follow` closes an edge whose condition does not hold.
            self._settle(edge, frame)
        close(state, edge, frame, failure)

    def _settle(self, edge, frame):
        """edges.py: in each frame, every edge settles exactly once."""
        assert edge not in self._settled[frame], f"{_name(edge)} settles twice in '{frame.prefix}'"
        assert edge.region is frame.region, f"{_name(edge)} settles in a frame that it is no part of"
        assert frame not in self._ended, f"{_name(edge)} settles in a frame that has ended"
        self._settled[frame].add(edge)

    def _end_if_idle(self, end_if_idle, state, frame):
        was_over = frame.is_over
        end_if_idle(state, frame)
        if frame.is_over and not was_over:
            assert frame not in self._ended, f"'{frame.prefix}' ends twice"
            self._ended.add(frame)
            own = {edge for edge in frame.call.counts.plan.edges if edge.region is frame.region}
            unsettled = own - self._settled.pop(frame, set())
            if frame not in self._failed_at_entry:
                assert not unsettled, f"'{frame.prefix}' ends before {sorted(map(_name, unsettled))} settle"

    def _enter(self, enter, split, frame, *rest):
        self._frames.append(frame)
        self._items_opened += frame.region.is_item
        raised = split._state.failures.raised
        enter(split, frame, *rest)
        if frame.region.is_item and split._state.failures.raised > raised and frame not in self._settled:
            self._failed_at_entry.add(frame)  # A bad item, or one whose label fails, settles none of its edges.

    def _decide(self, decide, join, *arguments, **options):
        assert join not in self._decided, f"{join.address} decides twice"
        self._decided[join] = _tally(join)
        decide(join, *arguments, **options)

    # After a transition

    def check(self, effects, remaining):
        known = dict.fromkeys(inner for frame in self._frames for inner in frame.inwards())
        self._frames = [frame for frame in known if not frame.is_over]
        work = [(frame, each) for frame in self._frames for each in frame.work]
        if self._outermost.is_over:
            work += [(self._outermost, each) for each in self._outermost.work]
        self._check_frames(known)
        self._check_requests(effects, [(frame, each) for frame, each in work if type(each) is OpenRequest])
        self._check_splits([each for _, each in work if type(each) is Split], remaining)
        self._check_joins([each for _, each in work if type(each) is Join])
        self._check_counts(work)
        self._check_undoing(effects)
        self._check_outcome(effects, remaining)
        if effects != Effects(open_requests=effects.open_requests):
            self._taken.append((effects, plain(effects)))

    def _check_frames(self, known):
        """frame.py: frames form a tree, and one ends as soon as it has neither work nor queued tasks."""
        tasks = Counter(frame for _, _, frame, _ in self._state.tasks)
        for frame in known:
            if frame.is_over:
                is_undoing = frame is self._outermost and all(work.is_undoing for work in frame.work)
                assert not frame.work or is_undoing, f"'{frame.prefix}' is over, and still has work"
            else:
                queued = tasks[frame] + self._dropped_tasks[frame]
                assert frame.queued == queued, f"'{frame.prefix}' counts {frame.queued} tasks, and has {queued}"
                assert frame.queued or frame.work, f"'{frame.prefix}' is idle, and has not ended"
        assert self._ended.isdisjoint(tasks), "a frame that has ended has a task"
        if not self._state.is_stopped:  # A stop takes splits out of the tree, and leaves their frames to `on_partial`.
            tree = [] if self._outermost.is_over else self._outermost.inwards()
            tree = [frame for frame in tree if not _is_being_undone(frame)]
            assert Counter(tree) == Counter(self._frames), "the frames that are not over are not those in the tree"

    def _check_requests(self, effects, in_frames):
        """effects.py: a request is answered at most once, or else withdrawn. No two open ones have one address."""
        withdrawn = set(effects.withdrawn)
        assert len(withdrawn) == len(effects.withdrawn), "a request is withdrawn twice"
        for request in withdrawn:
            assert not request.is_open, f"{request.address} is withdrawn, and still open"
            if request not in effects.requests:
                assert self._open.pop(request.address, None) is request, f"{request.address} was not open"
        for request in effects.requests:
            assert request.is_cleanup == (self._state.is_stopped and request.kind != Kind.UNDO)
            if request not in withdrawn:
                assert self._open.setdefault(request.address, request) is request, f"{request.address} is open twice"
        told = set(self._open.values())
        assert all(request.is_open for request in told), "a request has closed, and the effects do not say so"
        assert told == {work.request for _, work in in_frames}, "the open requests are not those in live frames"
        assert self._open == {address: work.request for address, work in self._state.requests.items()}
        assert all(work.frame is frame for frame, work in in_frames)
        assert effects.open_requests == len(told)

    def _check_splits(self, splits, remaining):
        """splits.py: a window of open branches, one item a turn and only with no tasks, and an end with the last."""
        state = self._state
        assert self._items_opened <= self._may_open_item, "an item was opened out of turn"
        self._items_opened, self._may_open_item = 0, remaining == "opening"
        for split in splits:
            assert len(split.open) <= split._most_open, f"{split.node.id} has too many branches open"
            assert split.open or not split._is_exhausted, f"{split.node.id} is exhausted and empty, and has not ended"
            assert split._is_queued == (split in state.idle_tasks), f"{split.node.id} is wrong about having a turn"
            if split._can_open():
                assert split._is_queued or split in state.crowded_out, f"{split.node.id} has room, and awaits no turn"
        nested = sum(len(split.open) for split in splits if split._shares_nested_items)
        assert state.nested_items == nested, f"nested_items is {state.nested_items}, and {nested} are open"
        self.seen["nested items"] += nested > 0
        self.seen["crowded out"] += bool(state.crowded_out)

    def _check_joins(self, joins):
        """joins.py: a branch is counted once, a join decides once, and what arrives after that changes nothing."""
        for join, tally in self._decided.items():
            assert _tally(join) == tally, f"{join.address} has counted a branch after it decided"
        for join in joins:
            assert not join.is_decided, f"{join.address} has decided, and is still work"
            branches, counted = join.branches, sum(_tally(join))
            if type(branches) is not Split:
                ended, failing = branches._unsettled.count(0), set()
            elif self._state.is_stopped and not join._frame.work.keys() >= {branches}:
                continue
            else:
                awaited = [frame for frame in branches.open.values() if frame.region.reaches_join]
                failing = {frame for frame in awaited if frame.failures}
                unopened = [] if join._has_items else branches.node.branches[branches.opened :]
                ended = branches.opened + sum(not region.reaches_join for region in unopened) - len(awaited)
            assert set(join._failing.values()) == failing, f"{join.address} is wrong about which branches are failing"
            assert counted == ended + len(failing), f"{join.address} has counted {counted} of {ended} + {len(failing)}"
            assert join.total is None or ended <= join.ended < join.total, f"{join.address} should have decided"
            self.seen["failing branch"] += bool(failing)

    def _check_counts(self, work):
        """counts.py: what is reported as open is open."""
        nodes, items = Counter(), Counter()
        for frame, each in work:
            if type(each) is OpenRequest and each.is_undoing:  # It has left the frame that counts it.
                nodes[each.counts] += 1
                continue
            counts = frame.counts[each.node.number]
            nodes[counts] += type(each) is not OpenRequest or each.gives_output or each.request.kind == Kind.STEP
            if type(each) is Split and each.node.policy.has_items:
                items[counts] += len(each.open)
        for counts in self._outermost.call.counts.all_nodes():
            assert (counts.open, counts.items.open) == (nodes[counts], items[counts]), f"{counts.path} is miscounted"

    def _check_undoing(self, effects):
        """undoing.py: only a stop withdraws a step with an `undo`, which is undone at most once, if it succeeded."""
        for request in effects.withdrawn:
            assert self._state.is_stopped or not (request.kind == Kind.UNDO or UNDO in request.node.nested)
        for request in (request for request in effects.requests if request.kind == Kind.UNDO):
            step = request.address.rpartition("/")[0]
            assert step in self._standing, f"{step} has nothing to undo"
            self._standing.remove(step)
        if effects.outcome is not None:
            assert not self._standing & self._unwanted, "a step that was unwanted has not been undone"
            self.seen["settled"] += bool(self._unwanted)
        self._unwanted.update(request.address for request in effects.unwanted)

    def _check_outcome(self, effects, remaining):
        """machine.py: a run never just stands still, and one that is stopped reaches no outcome."""
        self._failures |= {failure.number: failure for failure in effects.failures}
        assert len(self._failures) == self._state.failures.raised, "a failure is not in the effects"
        if effects.outcome is not None:
            assert self._outcome is None, "there is a second outcome"
            assert not self._state.is_stopped, "a run that was stopped has an outcome"
            assert not self._frames and not self._open, "there is an outcome while work goes on"
            self._outcome = effects.outcome
            self._check_failures()
        if remaining == "nothing" and not self._open and not self._state.is_stopped:
            assert self._outcome is not None, "the run stands still"

    def _check_failures(self):
        """failures.py: a failure never just vanishes."""
        counts, failures = self._state.failures, self._failures.values()
        if (error := self._outcome.error) is not None:
            assert not error.is_handled and not error.is_passed_on, "the run's error is no root cause"
            assert self._failures[error.number] == error
            return
        for failure in failures:
            assert failure.is_handled or failure.taken_by, f"the failure of {failure.address} has vanished"
        # A join that fails for a reason of its own counts as its branches' failures, if it does not tolerate them.
        joins = {counts.path for counts in self._outermost.call.counts.all_nodes() if counts.node.is_join}
        roots = [failure for failure in failures if not failure.is_passed_on]
        least = sum(failure.node not in joins for failure in roots)
        assert least <= counts.handled + counts.tolerated <= len(failures), (
            f"{counts.handled} handled and {counts.tolerated} tolerated do not account for {len(roots)} failures"
        )

    def check_that_effects_have_not_changed(self):
        """scope.py and effects.py: nothing that the run does later changes what has been taken."""
        for effects, then in self._taken:
            assert plain(effects) == then, "an effect has changed since it was taken"


def _is_being_undone(frame):
    """Such a branch stays open in its split, though it has ended."""
    return frame.is_over and frame.ledger is not None and not frame.ledger.is_open and not frame.ledger.has_succeeded


def _tally(join):
    return join.succeeded, join.failed, join.skipped


def _name(edge):
    return f"{edge.source.id}.{edge.port} -> {edge.target.id}"
