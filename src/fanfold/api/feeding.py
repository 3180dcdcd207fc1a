"""Hands a caller's iterable to a run, a chunk at a time."""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from fanfold.base.data_frames import rows_of
from fanfold.base.exact import CannotCarry, carry
from fanfold.base.forms import plain_copy
from fanfold.base.pickling import Pickler
from fanfold.base.shape import NotJson
from fanfold.base.values import Json
from fanfold.errors import InputError
from fanfold.files.sources import Chunk

_PATIENCE_SECONDS = 0.02
"""How long items wait for more to join their chunk."""


class _Bad(NamedTuple):
    kind: str
    reason: str


class Feeder:
    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], user: str, pickler: Pickler) -> None:
        self._user, self._pickler = user, pickler
        self.on_chunk: Callable[[list[Json]], None] | None = None
        self.in_caller: Callable[[Callable[[], None]], Awaitable[None]] | None = None
        self._taken: deque[Any] = deque()
        self._count_taken = 0
        self._count = 0
        self._size: int | None = None
        self._has_ended = False
        self._taking: asyncio.Future[None] | None = None
        self._items: Iterator[Any] | AsyncIterator[Any] = iter(())
        if isinstance(items, str | bytes | bytearray):
            raise InputError(f"{user} needs items, but got one text, which would be taken apart; put it in a list")
        try:
            items = items if (rows := rows_of(items)) is None else rows
        except NotJson as error:
            raise InputError(error.describe("the table of items")) from None
        if isinstance(items, Collection) and not isinstance(items, range):
            self._keep_checked(list(items))
            self._size, self._has_ended = len(self._taken), True
        elif isinstance(items, Iterable):
            self._size = len(items) if isinstance(items, range) else None
            self._items = iter(items)
            self._keep_checked(list(islice(self._items, 1)))
        elif isinstance(items, AsyncIterable):
            self._items = aiter(items)
        else:
            raise InputError(f"{user} needs items to go through, such as a list, but got a {type(items).__name__}")

    def _keep_checked(self, items: list[Any]) -> None:
        if items and inspect.isawaitable(items[0]):
            for coroutine in filter(inspect.iscoroutine, items):
                coroutine.close()
            raise InputError(
                f"{self._user} makes the calls itself; give it the function and its arguments: (fetch, urls)"
            )
        try:
            self._taken += plain_copy(items)  # This is faster than one at a time.
            self._count_taken += len(items)
        except NotJson:
            for item in items:
                self._keep(item)
                if type(bad := self._taken[-1]) is _Bad:
                    raise InputError(bad.reason) from None

    def _keep(self, item: Any) -> None:
        """Copy it now: an iterator may go on to change what it has yielded."""
        try:
            self._taken.append(carry(item, self._pickler))
        except CannotCarry as error:
            self._taken.append(_Bad(type(item).__name__, error.describe(f"items[{self._count_taken}]")))
        self._count_taken += 1

    async def __call__(self, most: int) -> Chunk:
        while not self._has_ended and len(self._taken) < most:
            self._taking = self._taking or asyncio.ensure_future(self._take(most - len(self._taken)))
            await asyncio.wait([self._taking], timeout=_PATIENCE_SECONDS)
            if self._taken:
                break
            if self._taking.done():
                taking, self._taking = self._taking, None
                taking.result()
        has_ended = self._has_ended and len(self._taken) <= most
        items = [self._taken.popleft() for _ in range(min(most, len(self._taken)))]
        chunk = Chunk(items, estimate=None if self._count else self._size)
        for position, item in enumerate(items):
            if type(item) is _Bad:
                items[position] = item.kind
                chunk.bad.append((position, item.reason))
        if self.on_chunk is not None:
            self.on_chunk(items)
        self._count += len(items)
        chunk.cursor = None if has_ended else self._count
        return chunk

    async def aclose(self) -> None:
        if self._taking is not None:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)

    async def _take(self, count: int) -> None:
        if isinstance(self._items, AsyncIterator):
            async for item in self._items:
                self._keep(item)
                if not (count := count - 1):
                    return
            self._has_ended = True
        elif self._size is not None:  # Only a range has a size here, and any thread can read it.
            self._keep_checked(numbers := list(islice(self._items, count)))
            self._has_ended = len(numbers) < count
        elif self.in_caller is not None:
            await self.in_caller(partial(self._pull, self._items, count))
        else:
            self._pull(self._items, count)

    def _pull(self, items: Iterator[Any], count: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for item in items:
            self._keep(item)
            if not (count := count - 1) or time.monotonic() > deadline:
                return
        self._has_ended = True
