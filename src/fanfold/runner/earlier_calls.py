"""Holds back a step while a call of it, from before the run was last left, is still finishing in some process."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from msgspec.structs import replace

from fanfold.errors import StoreError
from fanfold.machine.effects import Request
from fanfold.runner import finishing
from fanfold.runner.async_store import AsyncStore
from fanfold.store.records import Entry, Event, FinishingCall
from fanfold.store.store import Claim

_logger = logging.getLogger("fanfold")

_SECONDS_BETWEEN_LOOKS = 0.1


class EarlierCalls:
    def __init__(self, store: AsyncStore, claim: Claim) -> None:
        self.calls: set[FinishingCall] = set()
        self._store, self._claim = store, claim
        self._held: list[tuple[Request, Callable[[], None]]] = []
        self._results: dict[FinishingCall, Entry] = {}
        """Of the calls that have succeeded since the first look."""
        self._following: asyncio.Future[None] | None = None

    @property
    def has_news(self) -> bool:
        return bool(self.calls or self._results)

    async def look(self) -> None:
        self.calls = await self._store.call(self._find)

    def follow(self, run_id: str, on_change: Callable[[], None]) -> None:
        if self.calls:
            first = min(self.calls, key=lambda call: call.address)
            message = "run %s waits for %s, which is still finishing from before, in process %d"
            _logger.warning(message, run_id, first.address, first.pid)
            self._following = asyncio.ensure_future(self._follow(on_change))

    def close(self) -> None:
        if self._following is not None:
            self._following.cancel()

    def hold(self, request: Request, then: Callable[[], None]) -> bool:
        """Return whether the request has to wait. If so, `then` is called when that may have changed."""
        is_held = any(call.place == request.place for call in self.calls)
        if is_held:
            self._held.append((request, then))
        return is_held

    def take_result(self, request: Request, is_forced: bool) -> Entry | None:
        for call in self._results:
            is_usable = call.try_key == self._claim.try_key or not is_forced
            if is_usable and (call.place, call.fingerprint) == (request.place, request.fingerprint):
                return self._results.pop(call)
        return None

    async def _follow(self, on_change: Callable[[], None]) -> None:
        while self.calls:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            with contextlib.suppress(StoreError):  # The next commit will report it.
                calls, results = await self._store.call(self._look_again)
                if calls != self.calls:
                    self._results |= results
                    self.calls, held, self._held = calls, self._held, []
                    for request, then in held:
                        if request.is_open:
                            then()
                    on_change()

    def _find(self) -> set[FinishingCall]:
        """A call leaves this process's list only once its result is in the store, so that list is read first."""
        store, run = self._store.blocking, self._claim.run
        return finishing.in_this_process(store, run) | store.finishing_calls(run)

    def _look_again(self) -> tuple[set[FinishingCall], dict[FinishingCall, Entry]]:
        calls = self._find() & self.calls
        return calls, {
            call: replace(entry, event=Event.DONE)
            for call in self.calls - calls
            for entry in self._store.blocking.all_entries(call.try_key, call.address)
            if entry.event == Event.LATE and not entry.is_cleanup and entry.fingerprint == call.fingerprint
        }
