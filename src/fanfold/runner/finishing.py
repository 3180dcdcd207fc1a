"""Sees to the calls that are still running in threads when their run is left.

A thread cannot be stopped, and its run's result does not wait for it. So the run's last commit lists each such call
in the store, under a lock that this process holds. When the call returns, its result is added to the journal and it
is taken off the list. Whoever drives the run next waits for the calls on the list (see `earlier_calls.py`).

All this must go on after the engine and its event loop have closed, so it is done by a thread, and is kept track of
for the whole process.
"""

import asyncio
import atexit
import concurrent.futures.thread  # noqa: F401 - Its exit handler must be registered before the one here.
import contextlib
import logging
import os
import threading
import time
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from fanfold.base.exact import Encoded
from fanfold.errors import StoreError
from fanfold.runner import clock
from fanfold.runner.attempts import Attempt
from fanfold.runner.given_up import describe_abandoned
from fanfold.store.records import Entry, FinishingCall
from fanfold.store.store import FINISHING_SECONDS, Claim, Store

_logger = logging.getLogger("fanfold")

_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_AT_EXIT = 10
_SECONDS_UNNOTICED = 0.2


@dataclass(eq=False)
class _Call:
    attempt: Attempt
    entry: Entry
    """What the journal gets if it succeeds, but for the output, the time and the log."""
    place: tuple[object, int]
    """Its store and its run."""
    listing: FinishingCall
    abandon_at: float
    """By `time.monotonic`."""


_calls: set[_Call] = set()
_is_giving_up = threading.Event()
os.register_at_fork(after_in_child=_calls.clear)


def follow_unfinished_calls(
    store: Store, claim: Claim, attempts: list[tuple[Attempt, Entry]], lock: int | None
) -> None:
    """`lock` is None if the run's last commit failed, which leaves the calls unlisted and their results unrecorded."""
    if not attempts:
        return
    place, clock_offset = _place(store, claim.run), time.monotonic() - asyncio.get_running_loop().time()
    calls = [
        _Call(attempt, entry, place, listing_of(entry, claim), attempt.abandon_at + clock_offset)
        for attempt, entry in attempts
    ]
    _calls.update(calls)
    store.keep_open()
    # `atexit` alone is too late: by then Python has shut down the executors and pools that the calls may be using.
    with contextlib.suppress(RuntimeError):  # Python is exiting already.
        threading._register_atexit(wait_before_exit)  # type: ignore[attr-defined]
    threading.Thread(target=_follow, args=[store, claim, calls, lock], name="fanfold-finishing", daemon=True).start()


def listing_of(entry: Entry, claim: Claim) -> FinishingCall:
    return FinishingCall(claim.try_key, entry.node, entry.address, entry.request_place, entry.fingerprint, os.getpid())


def in_this_process(store: Store, run: int) -> set[FinishingCall]:
    return {call.listing for call in list(_calls) if call.place == _place(store, run)}


def _place(store: Store, run: int) -> tuple[object, int]:
    return store.database.location or store, run


def _follow(store: Store, claim: Claim, calls: list[_Call], lock: int | None) -> None:
    renew_at = time.monotonic() + FINISHING_SECONDS / 3
    with contextlib.closing(store):
        while calls and not _is_giving_up.wait(_SECONDS_BETWEEN_LOOKS):
            over = [call for call in calls if call.attempt.has_left_thread or time.monotonic() > call.abandon_at]
            if lock is not None and (over or time.monotonic() > renew_at):
                renew_at = time.monotonic() + FINISHING_SECONDS / 3
                _record(store, claim, over, lock)
            if abandoned := [call for call in over if not call.attempt.has_left_thread]:
                _report_abandoned(abandoned)
            calls = [call for call in calls if call not in over]
            _calls.difference_update(over)
        if lock is not None:
            store.database.release(lock)


def _record(store: Store, claim: Claim, calls: list[_Call], lock: int) -> None:
    entries = [_with_result(call, output) for call in calls if (output := call.attempt.output)]
    try:
        if not _is_giving_up.is_set():
            store.finish_calls(claim, lock, [call.listing for call in calls], entries)
    except StoreError as error:
        if entries:
            _logger.warning("what %s returned could not be recorded: %s", entries[0].address, error)


def _with_result(call: _Call, output: Encoded) -> Entry:
    entry = replace(call.entry, output=Raw(output[0]), pickles=output[1], ended=clock.now())
    return entry.with_log(call.attempt.info.open_log().text())


def _report_abandoned(calls: list[_Call]) -> None:
    for run_id, node in {(call.attempt.info.run_id, call.entry.node) for call in calls}:
        same = [call.entry.address for call in calls if (call.attempt.info.run_id, call.entry.node) == (run_id, node)]
        _logger.warning("run %s: %s", run_id, describe_abandoned(len(same), same[0]))


@atexit.register
def wait_before_exit() -> bool:
    """Give the calls a last chance to return, so that none is cut off halfway. Return whether that was announced."""
    started, is_announced = time.monotonic(), False
    with contextlib.suppress(KeyboardInterrupt):
        while _calls and not _is_giving_up.is_set() and (waited := time.monotonic() - started) < _SECONDS_AT_EXIT:
            if waited > _SECONDS_UNNOTICED and not is_announced:
                is_announced = True
                steps = "1 step that is" if len(_calls) == 1 else f"{len(_calls):,} steps that are"
                _logger.warning("waiting up to %d s for %s still finishing; Ctrl-C skips this", _SECONDS_AT_EXIT, steps)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    if _calls and not _is_giving_up.is_set():
        give_up()
        _report_abandoned(list(_calls))
    return is_announced


def give_up() -> None:
    """Record nothing more. Call this before killing what the steps have started, which may make them return rubbish."""
    _is_giving_up.set()
