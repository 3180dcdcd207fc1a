"""The store as the event loop sees it: on a thread of its own, with the commits of all runs grouped."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from fanfold.errors import StoreError
from fanfold.runner import clock
from fanfold.runner.threads import Callback, Threads, settle
from fanfold.store.records import Ending, Message
from fanfold.store.store import Batch, Claim, Store

T = TypeVar("T")

_Group = list[tuple[Batch, asyncio.Future[bool]]]

_POLL_SECONDS = 0.1


class Listener(Protocol):
    def receive(self, messages: list[Message]) -> None: ...

    def check_claim(self) -> None:
        """The store cannot be read, or the run's lock was lost for a while and another process may have taken it."""


class AsyncStore:
    def __init__(self, store: Store, thread: Threads) -> None:
        self.blocking = store
        """Call its methods only through `call`."""
        self._thread = thread
        self._loop = asyncio.get_running_loop()
        self._waiting: _Group = []
        self.is_committing = False
        self._listeners: dict[int, Listener] = {}
        self._reconnections = 0
        self._next_poll: asyncio.TimerHandle | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return self._thread.call(partial(function, *arguments))

    def submit(self, function: Callable[[], object], callback: Callback) -> None:
        self._thread.submit(function, callback)

    def commit(self, batch: Batch) -> asyncio.Future[bool]:
        """Resolves, once the batch is on disk, to whether it ended the run."""
        future = self._loop.create_future()
        self._waiting.append((batch, future))
        if not self.is_committing:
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
            await self.call(self.blocking.release, claim)

    def _commit_waiting(self) -> None:
        group, self._waiting = self._waiting, []
        self.is_committing = True
        # Going by way of the thread would make a small commit half as slow again.
        if not self._thread.unfinished and (reply := self.blocking.start_commit([batch for batch, _ in group])):
            self._loop.add_reader(reply, self._finish_commit, reply, group)
        else:
            self._commit_in_thread(group)

    def _finish_commit(self, reply: int, group: _Group) -> None:
        self._loop.remove_reader(reply)
        try:
            verdicts = self.blocking.finish_commit([batch for batch, _ in group])
        except StoreError as error:
            self._committed(group, None, error)
            return
        if verdicts is None:
            self._commit_in_thread(group)
        else:
            self._committed(group, verdicts, None)

    def _commit_in_thread(self, group: _Group) -> None:
        self._thread.submit(
            partial(self.blocking.commit, [batch for batch, _ in group]), partial(self._committed, group)
        )

    def _committed(self, group: _Group, verdicts: Any, error: BaseException | None) -> None:
        self.is_committing = False
        for (_, future), verdict in zip(group, verdicts or [error] * len(group), strict=True):
            settle(future, verdict is True, verdict if isinstance(verdict, BaseException) else None)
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
        if self._next_poll is None and self._listeners and self.blocking.database.location is not None:
            self._next_poll = self._loop.call_later(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        listeners = dict(self._listeners)

        def read() -> tuple[dict[int, list[Message]], int]:
            messages = self.blocking.messages(list(listeners)) if listeners else {}
            return messages, self.blocking.database.count_reconnections()

        def deliver(news: tuple[dict[int, list[Message]], int] | None, error: BaseException | None) -> None:
            self._next_poll = None
            messages, reconnections = news or ({}, self._reconnections)
            if error is not None or reconnections != self._reconnections:
                self._reconnections = reconnections
                for listener in listeners.values():
                    listener.check_claim()
            for run, found in messages.items():
                listeners[run].receive(found)
            self._poll_later()

        self._thread.submit(read, deliver)

    async def close(self) -> None:
        if self._next_poll is not None:
            self._next_poll.cancel()
        # A private store lives on for as long as a `Run` can still read its steps.
        await self.call(self.blocking.close if self.blocking.database.location else lambda: None)
        self._thread.close()
