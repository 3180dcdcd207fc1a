"""Holds back a step while a call of it, from before the run was last left, is still finishing in some process."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from msgspec.structs import replace

from fanfold.errors import StoreError
from fanfold.machine.requests import Request
from fanfold.runner import finishing
from fanfold.runner.async_store import AsyncStore
from fanfold.store.records import Entry, Event, FinishingCall
from fanfold.store.store import Claim, Store

_logger = logging.getLogger("fanfold")

_SECONDS_BETWEEN_LOOKS = 0.1


def find_calls(store: Store, run: int) -> set[FinishingCall]:
    """This blocks. A call leaves this process's list only once its result is in the store, so that is read first."""
    return finishing.in_this_process(store, run) | store.finishing_calls(run)


class EarlierCalls:
    def __init__(self, gateway: AsyncStore, claim: Claim, calls: set[FinishingCall]) -> None:
        self.calls = calls
        self._gateway = gateway
        self._claim = claim
        self._held: list[tuple[Request, Callable[[], None]]] = []
        self._results: dict[tuple[str, str], tuple[int, Entry]] = {}
        """By address and fingerprint: the try and the entry of each call that has succeeded since."""

    def hold(self, request: Request, then: Callable[[], None]) -> bool:
        """Return whether the request has to wait. If so, `then` is called when that may have changed."""
        # In a retry, the item may have moved to another address.
        is_held = any(
            call.address == request.address
            or (call.try_key != self._claim.try_key and (call.node, call.fingerprint) == _what(request))
            for call in self.calls
        )
        if is_held:
            self._held.append((request, then))
        return is_held

    def take_result(self, request: Request, rerun: tuple[str, ...]) -> Entry | None:
        try_key, entry = self._results.pop((request.address, request.fingerprint), (0, None))
        is_forced = any(f"{request.node_path}/".startswith(f"{path}/") for path in rerun)
        return None if is_forced and try_key != self._claim.try_key else entry

    async def follow(self, run_id: str, on_change: Callable[[], None]) -> None:
        first = min(call.address for call in self.calls)
        _logger.warning("run %s waits for %s, which is still finishing from before", run_id, first)
        while self.calls:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            with contextlib.suppress(StoreError):  # The next commit will report it.
                calls = await self._gateway.call(self._look, self._gateway.store)
                if calls != self.calls:
                    self.calls, held, self._held = calls, self._held, []
                    for request, then in held:
                        if request.is_open:
                            then()
                    on_change()

    def _look(self, store: Store) -> set[FinishingCall]:
        calls = find_calls(store, self._claim.run) & self.calls
        for call in self.calls - calls:
            for entry in store.all_entries(call.try_key, call.address):
                if entry.event == Event.LATE and not entry.is_cleanup:
                    self._results[entry.address, entry.fingerprint] = call.try_key, replace(entry, event=Event.DONE)
        return calls


def _what(request: Request) -> tuple[str, str]:
    return request.node_path, request.fingerprint
