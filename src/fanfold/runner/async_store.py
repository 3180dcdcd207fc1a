"""The store as the event loop sees it: on a thread of its own, with the commits of all runs grouped."""

import asyncio
import select
import sys
import time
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
_QUICK_MILLISECONDS = 1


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
        self._is_quick = True
        self._listeners: dict[int, Listener] = {}
        self._reconnections = 0
        self._next_poll: asyncio.TimerHandle | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return self._thread.call(partial(function, *arguments))

    def submit(self, function: Callable[[], object], callback: Callback) -> None:
        self._thread.submit(function, callback)

    async def commit(self, batch: Batch, meanwhile: Callable[[], object] | None = None) -> bool:
        """Return, once the batch is on disk, whether it ended the run. `meanwhile` is called once it is on its way."""
        future: asyncio.Future[bool] = self._loop.create_future()
        self._waiting.append((batch, future))
        sent = None if self.is_committing else self._send_waiting()
        try:
            if meanwhile is not None:
                meanwhile()
        finally:
            if sent is not None:
                self._await_reply(*sent, may_block=len(self._listeners) == 1)
        return await future

    async def leave(self, claim: Claim, ending: Ending) -> None:
        """Let go of a run without having driven it."""
        try:
            await self.commit(Batch(claim, clock.now(), [], ending=ending, last_message=sys.maxsize))
        finally:
            await self.release(claim)

    async def release(self, claim: Claim) -> None:
        if claim.is_held:
            await self.call(self.blocking.release, claim)

    def _send_waiting(self) -> tuple[int, _Group] | None:
        """Return the descriptor that the reply will come by, unless the commit has gone by way of the thread."""
        group, self._waiting = self._waiting, []
        self.is_committing = True
        # Going by way of the thread would make a small commit half as slow again.
        if not self._thread.unfinished and (reply := self.blocking.start_commit([batch for batch, _ in group])):
            return reply, group
        self._commit_in_thread(group)
        return None

    def _await_reply(self, reply: int, group: _Group, may_block: bool) -> None:
        """On a fast disk, it costs less to hold the loop up for a moment than to have it watch for the reply.

        That is done only for an engine's one run, since several gain more by sharing their commits.
        """

        def finish() -> None:
            self._loop.remove_reader(reply)
            self._is_quick = time.monotonic() - began < _QUICK_MILLISECONDS / 1000
            self._finish_commit(group)

        began, poll = time.monotonic(), select.poll()
        poll.register(reply, select.POLLIN)
        if may_block and self._is_quick and poll.poll(_QUICK_MILLISECONDS):
            self._finish_commit(group)
        else:
            self._loop.add_reader(reply, finish)

    def _finish_commit(self, group: _Group) -> None:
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
        if self._waiting and (sent := self._send_waiting()):
            self._await_reply(*sent, may_block=False)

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
