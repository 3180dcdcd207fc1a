"""Before a retry, finishes what the last try had begun to undo or to tell, and nothing else of it.

That try is replayed as it was recorded, since only its machine knows what rests on what. The steps that run are those
of the workflow as it is now, since the user may have mended them.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from fanfold.document.model import ON_FAILURE, UNDO
from fanfold.errors import StepError
from fanfold.machine.effects import Kind, Request
from fanfold.plan.upstream import nodes_at_any_depth, path_of
from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.endings import Endings
from fanfold.runner.job import Job
from fanfold.runner.live_run import LiveRun
from fanfold.runner.parts import Parts
from fanfold.runner.services import Services
from fanfold.store.queries import JournalFilter, Queries, RunRecord
from fanfold.store.records import Ending, Event
from fanfold.store.store import Claim


def has_loose_ends(store: Queries, run: RunRecord, kinds: Sequence[str] = (Kind.UNDO, Kind.NOTICE)) -> bool:
    """This blocks."""
    if run.status == "succeeded":
        return False
    unfinished = set()
    for kind in kinds:
        for _, entries in store.journal_rows(run.try_key, 0, JournalFilter(f'"{kind}"')):
            for entry in entries:
                if entry.kind != kind or (kind == Kind.NOTICE and entry.node != ON_FAILURE):
                    continue
                unfinished.add(entry.address)
                if entry.event in (Event.DONE, Event.FAILED):
                    unfinished.remove(entry.address)
    return bool(unfinished)


class LooseEnds(LiveRun):
    def __init__(self, job: Job, claim: Claim, store: AsyncStore, services: Services, script: Job) -> None:
        super().__init__(job, claim, store, services, script)
        self._endings = self._tying_up = _TyingUp(self._parts, claim.as_found)
        undos = nodes_at_any_depth(job.plan, lambda node: node.serves == UNDO)
        self._undos = {path_of(callers, node): node for callers, node in undos}

    @property
    def are_tied_up(self) -> bool:
        return self._ended_as is self._tying_up.as_found

    def _to_carry_out(self, requests: list[Request]) -> list[Request]:
        for request in requests:
            if request.is_unwanted and not self._dispatcher.is_possibly_done(request):
                self.withdrawn(request)
        undos = [request for request in requests if request.kind == Kind.UNDO and request.is_open]
        self._undoing.under_way.update(undos)
        return list(filter(self._bring_up_to_date, undos))

    def _bring_up_to_date(self, request: Request) -> bool:
        node, scope = self._undos.get(request.node_path), request.scope
        assert scope is not None
        kept = [
            (read.root, read.path[0]) for _, read in (node.reads if node else ()) if read.root in ("output", "tally")
        ]
        if node is None:
            message = (
                "it has yet to be done, and the workflow no longer has it; put it back, or a step that does nothing"
            )
        elif missing := [key for key in kept if key not in scope.upstream]:
            message = f"it now reads ${'.'.join(missing[0])}, which the last try did not keep; read $input instead"
        else:
            request.node, request.scope = node, replace(scope, environment=self.job.settings.environment)
            return True
        self._report(request, clock.now(), lambda: StepError("Conflict", message))
        return False


class _TyingUp(Endings):
    def __init__(self, parts: Parts, as_found: Ending) -> None:
        super().__init__(parts)
        self.as_found = as_found

    def start_clock(self) -> None:
        pass

    def alert_before(self, ending: Ending) -> None:
        pass

    @property
    def _is_stuck(self) -> bool:
        return False

    def _reached(self) -> Ending | None:
        undoing = self._parts.undoing
        if self.is_stopping:
            return super()._reached()
        if undoing.under_way:
            return None
        return Ending("failed", error=undoing.failures[0]) if undoing.stuck else self.as_found
