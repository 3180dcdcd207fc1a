"""The store as the event loop sees it: on a thread of its own, with the commits of all runs grouped."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from fanfold.errors import StoreError
from fanfold.records import Ending, Message
from fanfold.runner import clock
from fanfold.runner.threads import Threads
from fanfold.store.store import Batch, Claim, Store

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Listener(Protocol):
    def receive(self, messages: list[Message]) -> None: ...

    def doubt_claim(self) -> None:
        """The run's lock was lost for a while, so another process may have taken the run."""


class Gateway:
    def __init__(self, store: Store, thread: Threads) -> None:
        self.store = store
        self._thread = thread
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[Batch, asyncio.Future[bool]]] = []
        self._is_committing = False
        self._listeners: dict[int, Listener] = {}
        self._reconnections = 0
        self._next_poll: asyncio.TimerHandle | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return self._thread.call(partial(function, *arguments))

    def commit(self, batch: Batch) -> asyncio.Future[bool]:
        """Resolves, once the batch is on disk, to whether it ended the run."""
        future = self._loop.create_future()
        self._waiting.append((batch, future))
        if not self._is_committing:
            self._commit_waiting()
        return future

    async def leave(self, claim: Claim, ending: Ending) -> None:
        """Let go of a run without having driven it."""
        try:
            await self.commit(Batch(claim, clock.now(), [], ending=ending, last_message=sys.maxsize))
        finally:
            await self.release(claim)

    async def release(self, claim: Claim) -> None:
        if claim.is_held:
            await self.call(self.store.release, claim)

    def _commit_waiting(self) -> None:
        group, self._waiting = self._waiting, []
        self._is_committing = True
        self._thread.submit(partial(self.store.commit, [batch for batch, _ in group]), partial(self._committed, group))

    def _committed(
        self, group: list[tuple[Batch, asyncio.Future[bool]]], verdicts: Any, error: BaseException | None
    ) -> None:
        self._is_committing = False
        for (_, future), verdict in zip(group, verdicts or [error] * len(group), strict=True):
            if not future.cancelled():
                future.set_exception(verdict) if isinstance(verdict, BaseException) else future.set_result(verdict)
        if self._waiting:
            self._commit_waiting()

    def listen(self, run: int, listener: Listener) -> None:
        """Pass a run's unused messages to `listener`, again and again, until `stop_listening`."""
        self._listeners[run] = listener
        self._poll_later()

    def stop_listening(self, run: int, listener: Listener) -> None:
        if self._listeners.get(run) is listener:
            del self._listeners[run]

    def _poll_later(self) -> None:
        # A private store has no other process to hear from.
        if self._next_poll is None and self._listeners and self.store.database.location is not None:
            self._next_poll = self._loop.call_later(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        listeners = dict(self._listeners)
        if self._reconnections != self.store.database.reconnections:
            self._reconnections = self.store.database.reconnections
            for listener in listeners.values():
                listener.doubt_claim()

        def read() -> dict[int, list[Message]]:
            with contextlib.suppress(StoreError):  # The next commit will report it.
                return self.store.messages(list(listeners)) if listeners else {}
            return {}

        def deliver(messages: dict[int, list[Message]], error: BaseException | None) -> None:
            self._next_poll = None
            for run, found in messages.items():
                listeners[run].receive(found)
            self._poll_later()

        self._thread.submit(read, deliver)

    async def close(self) -> None:
        if self._next_poll is not None:
            self._next_poll.cancel()
        # A private store lives on for as long as a `Run` can still read its steps.
        await self.call(self.store.close if self.store.database.location else lambda: None)
        self._thread.close()
