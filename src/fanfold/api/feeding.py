"""Hands a caller's iterable to a run, a chunk at a time."""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from fanfold.api.flow.shapes import Shapes, shape_of
from fanfold.base.forms import checked_json, to_json
from fanfold.base.shape import NotJson
from fanfold.errors import InputError
from fanfold.files.sources import Chunk

_PATIENCE_SECONDS = 0.02
"""How long items wait for more to join their chunk."""


class _Bad(NamedTuple):
    kind: str
    reason: str


class Feeder:
    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], user: str) -> None:
        self.shapes = Shapes()
        self._takes_shapes = True
        self._refuses_new_shapes = False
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
        if isinstance(items, Collection) and not isinstance(items, range):
            # An array's members are its library's own numbers, until it is asked for a list.
            self._keep_checked(items.tolist() if hasattr(items, "tolist") else list(items), user)
            self._size, self._has_ended = len(self._taken), True
        elif isinstance(items, Iterable):
            self._size = len(items) if isinstance(items, range) else None
            self._items = iter(items)
            self._keep_checked(list(islice(self._items, 1)), user)
        elif isinstance(items, AsyncIterable):
            self._items = aiter(items)
        else:
            raise InputError(f"{user} needs items to go through, such as a list, but got a {type(items).__name__}")
        self.is_plain = self._size is not None and self.shapes.are_plain
        """Every item is known to be JSON as it stands."""

    def fix_shapes(self, is_annotated: bool) -> None:
        """Another process learns the shapes only once, so those of items still to come must not matter."""
        if is_annotated and not self._has_ended:
            self.shapes, self._takes_shapes = Shapes(), False
        else:
            self._refuses_new_shapes = True

    def _keep_checked(self, items: list[Any], user: str) -> None:
        if items and inspect.isawaitable(items[0]):
            for coroutine in filter(inspect.iscoroutine, items):
                coroutine.close()
            raise InputError(f"{user} makes the calls itself; give it the function and its arguments: (fetch, urls)")
        self._taken += checked_json(items, "items")
        for index, item in enumerate(items):
            self.shapes.add(index, shape_of(item))
        self._count_taken = len(items)

    def _keep(self, item: Any) -> None:
        """Copy it now: an iterator may go on to change what it has yielded."""
        index = self._count_taken
        self._count_taken += 1
        try:
            copy = to_json(item)
            shape = shape_of(item) if self._takes_shapes else None
            if self._refuses_new_shapes and shape != self.shapes.latest:
                raise NotJson(
                    "is of a type that the other processes were not told of; "
                    "give the items as a list, or annotate the function's parameter"
                )
        except NotJson as error:
            self._taken.append(_Bad(type(item).__name__, error.describe(f"items[{index}]")))
        else:
            self.shapes.add(index, shape)
            self._taken.append(copy)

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
