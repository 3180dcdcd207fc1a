"""The one loop that drives a machine: for a run, a resume, a retry and a dry run.

Each turn gives the machine the answers that there are, and then lets the *world* act on the effects. A request is
answered from the first of three places that can:

1. The try's own journal, in a resume. All of it is given back before anything else happens. See `replay.py`.
2. The journals of earlier tries, in a retry. See `reuse/`.
3. The world, which in a real run carries the request out. See `live_run.py` and `dry_run.py`.

An answer is nearly always given to a machine at rest, so the order of the answers is all that a replay needs. But a
million items without a step must not hold up a timeout. An answer that is given between two such items has a
*position*, which says how much work had been done by then.

In a workflow whose splits are straight, the order decides nothing. There the machine is given all the news before it
goes on, and no answer has a position. While steps queue for their slots, new items are opened during a commit.
"""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from fanfold.base import limits
from fanfold.base.exact import decode_exactly
from fanfold.base.values import Json
from fanfold.errors import Conflict, StepError
from fanfold.machine.effects import Effects, Kind, Request
from fanfold.machine.machine import Machine, Remaining
from fanfold.runner.job import Job
from fanfold.runner.replay import Replay
from fanfold.runner.reuse.reuse import Reuse
from fanfold.runner.shelf import Shelf
from fanfold.store.records import AT_ONCE, AT_REST, Entry, Event

Answer = tuple[Request, Entry, StepError | None]
"""A request, the entry that answers it, and the error if that is a failure."""

_OPENING_A_TURN = 2000
_MOST_WORK_A_TURN = 20_000
_RECORDS_A_TURN = 500
_RECORDED_BYTES_A_TURN = 8 * limits.MB
_PATIENCE = 100_000
"""How much work a busy machine may do before it is given a reused answer anyway. Until then the answer waits for its
position, or for the machine to come to rest, so that every branch of a race has made its request."""
_LARGE_BYTES = 16 * 1024
_FEW_REQUESTS = 16


class World:
    """What becomes of a machine's effects."""

    def __init__(self) -> None:
        self.news: deque[Any] = deque()
        self.is_stopping = False
        self.meanwhile: Callable[[], None] | None = None
        """Work that the driver has put off, which the world is to call while it waits for a commit."""

    @property
    def has_backlog(self) -> bool:
        """Whether it has steps enough to fill its slots after this turn, and so needs no new items yet."""
        return False

    def take_news(self, position: int) -> Answer | None:
        """Deal with the first of the `news`, and return any answer in it."""
        answer: Answer = self.news.popleft()
        return answer

    def replayed(self, request: Request, entry: Entry) -> None:
        """A request is being answered from the try's own journal."""

    async def caught_up(self, replay: Replay) -> None:
        """All of the try's own journal has been given back."""

    def reuse(self, request: Request, entry: Entry, position: int) -> bool:
        """Return whether a request may be answered with an earlier try's record."""
        return True

    def refuse(self, conflict: Conflict) -> None:
        """The try cannot go on without a guess about what an earlier one has done."""
        raise conflict

    def take(self, effects: Effects) -> None:
        """Take note of effects, perhaps many times in a turn. Their requests are not the world's yet."""

    async def act(self, requests: list[Request], position: int, is_idle: bool) -> bool:
        """End the turn, and return whether it was the last. When the machine `is_idle`, only news can move it."""
        raise NotImplementedError


class Driver:
    def __init__(self, job: Job, machine: Machine, world: World, shelf: Shelf, patience: int = _PATIENCE) -> None:
        self._job, self._pickler = job, job.workflow.pickler
        self._machine, self._world, self._shelf, self._patience = machine, world, shelf, patience
        self._is_straight = bool(job.straight_splits)
        self._requests: list[Request] = []
        """New ones, which have been handed to nobody yet."""
        self._reuse: Reuse | None = None
        self._remaining: Remaining = "tasks"
        self._position = AT_REST
        self._open_until = self._stop_at = self._rested_at = 0
        self._has_more_to_reuse = False
        self._large_bytes = 0
        """Of the large outputs that have been given since the effects were last taken."""

    async def drive(self, replay: Replay | None, reuse: Reuse | None) -> None:
        self._reuse = reuse
        while True:
            if reuse is not None:
                await reuse.read_on()
            # A busy machine must not open items faster than their records are given back.
            may_open = not self._has_more_to_reuse or self._remaining == "nothing"
            opens_later = self._is_straight and replay is None and reuse is None and self._world.has_backlog
            may_open &= not opens_later
            self._open_until = self._machine.work_done + (_OPENING_A_TURN if may_open else 0)
            self._stop_at = self._machine.work_done + _MOST_WORK_A_TURN
            if replay is not None and not await replay.read_on():
                self._requests, self._has_more_to_reuse = list(replay.open_requests.values()), False
                await self._world.caught_up(replay)
                replay = None
            requests = self._give_new_answers() if replay is None else self._give_own_records(replay)
            is_idle = replay is None and self._remaining == "nothing" and not self._has_more_to_reuse
            self._world.meanwhile = self._open_items if opens_later and self._remaining == "opening" else None
            if await self._world.act(requests, self._position, is_idle):
                return

    def _open_items(self) -> None:
        """Their requests are taken in the next turn."""
        self._advance(self._machine.work_done + _OPENING_A_TURN)

    def _give_own_records(self, replay: Replay) -> list[Request]:
        for _ in range(_RECORDS_A_TURN):
            if not replay.entries or not self._reach(replay.entries[0], replay):
                break
            is_abort = replay.entries[0].event == Event.ABORTED
            if (found := replay.take_next()) is not None:
                request, entry = found
                self._world.replayed(request, entry)
                self._give(request, entry, self._job.recorded_output(request, entry), entry.error())
            elif is_abort and replay.abort is not None:
                self._machine.abort(replay.abort.spares_batches)
                self._machine.stop(keeps_undoing=True)  # What followed `on_partial` has had its time.
        self._take_effects(replay)
        return []

    def _reach(self, entry: Entry, replay: Replay) -> bool:
        """Bring the machine to where an entry was made, and on until it asks for it. Return whether it got there."""
        if entry.position == AT_ONCE:
            self._take_effects(replay)
            if not replay.is_early_for(entry):
                return True
        wanted = sys.maxsize if entry.position == AT_REST else entry.position
        while True:
            remaining = self._advance(min(wanted, self._open_until))
            self._take_effects(replay)
            if remaining == "nothing":
                return True
            if remaining == "tasks" or self._machine.work_done < wanted:  # The turn is used up.
                return False
            if not replay.is_early_for(entry):
                return True
            wanted = self._machine.work_done + 1

    def _give_new_answers(self) -> list[Request]:
        """Give the news, and what earlier tries have recorded. Return the requests that are left for the world."""
        news, take_news, reuse = self._world.news, self._world.take_news, self._reuse
        while self._advance(self._open_until) != "tasks" and news:
            for _ in range(len(news) if self._is_straight else 1):
                if (answer := take_news(self._position)) is not None:
                    request, entry, error = answer
                    self._give(request, entry, decode_exactly(entry.output, entry.pickles, self._pickler), error)
                if self._large_bytes:  # Large outputs go on one by one, since each look at them makes a copy.
                    break
        self._take_effects()
        self._has_more_to_reuse = False
        if reuse is None or self._world.is_stopping:
            requests, self._requests = self._requests, []
            return requests
        try:
            self._give_earlier_records(reuse)
            return reuse.take_unanswered()
        except Conflict as conflict:
            self._has_more_to_reuse = False
            self._world.refuse(conflict)
            return []

    def _give_earlier_records(self, reuse: Reuse) -> None:
        records, size, loaded_before = 0, 0, reuse.matcher.loaded_bytes
        while True:
            reuse.offer(self._requests)
            self._requests = []
            due_at = min(self._rested_at + self._patience, reuse.next_position() or sys.maxsize)
            is_overdue = self._machine.work_done >= due_at
            if self._remaining == "tasks" or (self._remaining == "opening" and not is_overdue):
                return
            held = size + reuse.matcher.loaded_bytes - loaded_before
            self._has_more_to_reuse = records == _RECORDS_A_TURN or held > _RECORDED_BYTES_A_TURN
            if self._has_more_to_reuse or (found := reuse.next_answer()) is None:
                return
            request, entry = found
            value = self._job.recorded_output(request, entry)
            if self._world.reuse(request, entry, self._position):
                records, size = records + 1, size + len(entry.output) + len(entry.input) + len(entry.pickles)
                self._give(request, entry, value, entry.error())
                self._advance(self._open_until)
                self._take_effects()
            else:
                reuse.refuse(request)

    def _give(self, request: Request, entry: Entry, value: Json, error: StepError | None) -> None:
        if request.kind == Kind.READ:
            self._job.other_files.note(request.node, request.address, request.argument["settings"])
        elif (size := len(entry.output) + len(entry.pickles)) > _LARGE_BYTES:
            self._large_bytes += size
        if self._reuse is not None:
            self._reuse.answered(request, entry)
        if entry.event == Event.REPLACED:
            self._machine.replace(request, value)
        else:
            self._machine.answer(request, value if error is None else None, error, entry.origin != 0, entry.is_final)

    def _advance(self, open_until: int) -> Remaining:
        self._remaining = remaining = self._machine.advance(open_until, self._stop_at)
        if remaining == "nothing":
            self._position, self._rested_at = AT_REST, self._machine.work_done
        elif not self._is_straight:
            self._position = self._machine.work_done
        return remaining

    def _take_effects(self, replay: Replay | None = None) -> None:
        effects = self._machine.take_effects()
        if replay is None:
            self._requests += effects.requests
        else:
            replay.offer(effects)
        self._world.take(effects)
        # A thousand items may each wait with a large output for their next step. The limit is for the case of one
        # large output that they all share, which is cheap to keep and dear to copy.
        if self._large_bytes and effects.open_requests > _FEW_REQUESTS:
            self._shelf.shelve_arguments(effects.requests, most_bytes=2 * self._large_bytes)
        self._large_bytes = 0
