"""Hands a caller's iterable to a run, a chunk at a time."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from fanfold.errors import InputError
from fanfold.values import Json, NotJson, checked_json, to_json

_PATIENCE_SECONDS = 0.02
"""How long items wait for more to join their chunk."""


class Feeder:
    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], user: str) -> None:
        self.hint: Any = Any
        """The type of the items, as far as that can be told."""
        self.in_caller: Callable[[Callable[[], None]], Awaitable[None]] | None = None
        self._taken: deque[Any] = deque()
        self._count = 0
        self._size: int | None = None
        self._has_ended = False
        self._taking: asyncio.Future[None] | None = None
        self._items: Iterator[Any] | AsyncIterator[Any] = iter(())
        if isinstance(items, str | bytes | bytearray):
            raise InputError(f"{user} needs items, but got one text, which would be taken apart; put it in a list")
        if isinstance(items, Collection) and not isinstance(items, range):
            members = list(items)
            kinds = set(map(type, members))
            self.hint = kinds.pop() if len(kinds) == 1 else Any
            self._taken, self._size, self._has_ended = deque(checked_json(members, "items")), len(members), True
        elif isinstance(items, Iterable):
            self._size = len(items) if isinstance(items, range) else None
            first = list(islice(iterator := iter(items), 1))
            checked_json(first, "items")
            self.hint, self._items = type(first[0]) if first else Any, chain(first, iterator)
        elif isinstance(items, AsyncIterable):
            self._items = aiter(items)
        else:
            raise InputError(f"{user} needs items to go through, such as a list, but got a {type(items).__name__}")
        self._is_json = self._has_ended

    async def __call__(self, most: int) -> Json:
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
        chunk = {"items": items, "bad": [], "notes": [], "estimate": None if self._count else self._size}
        for position in range(0 if self._is_json else len(items)):
            try:
                items[position] = to_json(items[position])
            except NotJson as error:
                chunk["bad"].append([position, error.describe(f"items[{self._count + position}]")])  # type: ignore[union-attr]
                items[position] = type(items[position]).__name__
        self._count += len(items)
        return chunk | {"cursor": None if has_ended else self._count}

    async def aclose(self) -> None:
        if self._taking is not None:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)

    async def _take(self, count: int) -> None:
        if isinstance(self._items, AsyncIterator):
            async for item in self._items:
                self._taken.append(item)
                if not (count := count - 1):
                    return
            self._has_ended = True
        elif self.in_caller is not None:
            await self.in_caller(partial(self._pull, self._items, count))
        else:
            self._pull(self._items, count)

    def _pull(self, items: Iterator[Any], count: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for item in items:
            self._taken.append(item)
            if not (count := count - 1) or time.monotonic() > deadline:
                return
        self._has_ended = True
