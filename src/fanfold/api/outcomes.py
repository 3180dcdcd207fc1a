"""What the caller of a map gets for each item that has ended: its results, or else its exception."""

import builtins
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any, NamedTuple

from fanfold.base.exact import carry
from fanfold.base.forms import members_of
from fanfold.base.pickling import Pickler
from fanfold.base.shape import NotJson
from fanfold.base.values import Json, fingerprint
from fanfold.errors import FanfoldError
from fanfold.machine.effects import Item


class Outcomes(NamedTuple):
    is_batched: bool
    is_flattened: bool
    has_exceptions: bool

    def of(self, item: Item[Any]) -> list[Any]:
        if item.status == "succeeded":
            with suppress(NotJson):
                if self.is_flattened and isinstance(members := members_of(item.output), list):
                    return members
            return [item.output]
        if item.status != "failed" or not self.has_exceptions:
            return []
        return [_exception_of(item)] * (len(_members(item)) if self.is_batched and self.is_flattened else 1)


class Lineup:
    """Puts the outcomes in the order of the items, which a retry may have put into batches in another order."""

    def __init__(self, outcomes: Outcomes, pickler: Pickler) -> None:
        self._outcomes, self._pickler = outcomes, pickler
        self._ended: list[Item[Any]] = []
        self._indexes: defaultdict[str, deque[int]] = defaultdict(deque)
        self._count = 0

    def note_order(self, items: list[Json]) -> None:
        if self._outcomes.is_batched:
            for item in items:
                self._indexes[fingerprint(item)].append(self._count)
                self._count += 1

    async def add(self, items: list[Item[Any]]) -> None:
        self._ended += items

    def results(self) -> list[Any]:
        indexed: list[tuple[int, Any]] = []
        for item in sorted(self._ended, key=lambda item: item.index):
            values, indexes = self._outcomes.of(item), [item.index]
            if self._outcomes.is_batched:
                last = indexed[-1][0] if indexed else 0
                indexes = [self._take_index(member, last) for member in _members(item)]
            indexed += zip(indexes if len(indexes) == len(values) else indexes[:1] * len(values), values, strict=True)
        return [value for _, value in sorted(indexed, key=lambda pair: pair[0])]

    def _take_index(self, member: Any, otherwise: int) -> int:
        """Return the member's index among the items, or `otherwise` if copying has changed its fingerprint."""
        indexes = self._indexes[fingerprint(carry(member, self._pickler))]
        return indexes.popleft() if indexes else otherwise


def _members(batch: Item[Any]) -> list[Any]:
    """An item that could not be carried fails on its own, outside any batch."""
    return batch.item if type(batch.item) is list else [batch.item]


def _exception_of(item: Item[Any]) -> BaseException:
    """A timeout raises nothing, and some exceptions cannot leave a worker. For those, make one from the error."""
    if item.exception is not None:
        return item.exception
    name, message = item.error["type"], item.error["message"]
    kind = TimeoutError if name == "Timeout" else getattr(builtins, name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(TypeError):  # Some need more than a message.
            return kind(message)
    return FanfoldError(f"{name}: {message}")
