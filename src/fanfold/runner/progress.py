"""Puts together how far a live run has got: its machine's snapshot, and what only the runner knows."""

from collections import Counter
from itertools import islice

from msgspec.structs import asdict

from fanfold.machine.effects import Kind
from fanfold.machine.snapshots import NodeProgress
from fanfold.runner.parts import Parts
from fanfold.runner.timings import span_until_now
from fanfold.store.records import Event, Progress

_MOST_RUNNING_LISTED = 100


def take_progress(parts: Parts, names_earlier_deeds: bool) -> Progress:
    """Which calls of earlier tries still stand is known only once this one is over. See `reuse/earlier_deeds.py`."""
    scheduler, timings, reuse = parts.scheduler, parts.recorder.timings, parts.scheduler.reuse
    running = [attempt.request for attempt in scheduler.attempts.values() if attempt.is_running]
    running = [request for request in running if not request.node.is_credential and request.kind != Kind.NOTICE]
    listed, snapshot = running[:_MOST_RUNNING_LISTED], parts.machine.snapshot(running)
    _count_unanswered_steps(parts, snapshot.nodes)
    for wait in snapshot.waits:
        wait.id = parts.waits.askings.get(wait.address)
    snapshot.notes += scheduler.given_up.notes()
    snapshot.notes += [*parts.notices.earlier_notes.values(), *notes_for_caller(parts)]
    deeds = reuse.deeds if reuse and names_earlier_deeds else None
    if left := deeds and deeds.standing(Event.DONE):
        snapshot.notes.append(f"done in an earlier try, not needed in this one, and not undone: {', '.join(left)}")
    return Progress(
        **asdict(snapshot),
        causes=parts.recorder.causes.commonest_first(),
        running=[request.address for request in listed],
        spans=list(timings.spans.values()),
        slowest=timings.slowest,
        in_flight=[span_until_now(request, scheduler.attempts[request].started) for request in listed],
        idle=[span_until_now(*each) for each in islice(parts.waits.began.items(), _MOST_RUNNING_LISTED)],
        cut_off=timings.cut_off,
        unlisted_cut_off=timings.unlisted_cut_off,
        abandoned=dict(scheduler.given_up.abandoned),
        finishing=len(scheduler.given_up.finishing),
        driven_seconds=parts.waits.driven_seconds,
        is_later_try=parts.job.settings.try_number > 0,
        reused=reuse.count_reused().total() if reuse else 0,
        cache_hits=dict(scheduler.cache.hits),
        spending=scheduler.allowances.report(),
        other_files=[node.id for node in parts.job.plan.order if node in parts.job.other_files.readers],
        failed_undos=parts.undoing.failures,
        possibly_done=parts.undoing.possibly_done + (deeds.standing(Event.BEGUN) if deeds else []),
    )


def notes_for_caller(parts: Parts) -> list[str]:
    reuse = parts.scheduler.reuse
    return [*(reuse.notes() if reuse else ()), *parts.job.secrets.notes(), *parts.notices.notes.values()]


def _count_unanswered_steps(parts: Parts, nodes: list[NodeProgress]) -> None:
    """The machine never hears of a notice, nor that an undo has failed."""
    notices = parts.notices.counts
    stuck = Counter(request.node_path for request in parts.undoing.stuck if request.is_open)
    for node in nodes if notices or stuck else ():
        node.done += notices[node.node, False]
        node.failed += notices[node.node, True] + stuck[node.node]
        node.waiting -= stuck[node.node]
