"""A `for_each`'s `more`: each item's result may give further items.

- The first items go first. Further ones follow in the order in which they were found, with no wait for a level to end.
- An item whose key, or else whose value, has been seen is dropped. But a first item is not dropped for one that was
  found and still waits, or its index and its value would depend on how many items are open at a time.
- The items have run out only when none waits and none is open, since any open one may yet give more.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sized

from fanfold.base.exact import as_container
from fanfold.base.values import Json, fingerprint, kind_of, preview
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.frame import Frame
from fanfold.machine.streams import NOT_YET, BadItem
from fanfold.machine.variables import ABSENT, check_value
from fanfold.plan.model import PlanNode


class Growing:
    def __init__(
        self,
        node: PlanNode,
        first: Iterator[Json],
        open_items: Sized,
        key_of: Callable[[Json, int], Json] | None,
        limit: int | None,
    ) -> None:
        self._node, self._first, self._open_items, self._key_of, self._limit = node, first, open_items, key_of, limit
        self._found: OrderedDict[object, Json] = OrderedDict()
        """The items that wait, by key."""
        self._seen: set[object] = set()
        self._given = 0

    def __iter__(self) -> Growing:
        return self

    def __next__(self) -> Json:
        if self._given == self._limit:
            raise StopIteration
        item = next((each for each in self._first if _is_no_item(each) or self._admit_first(each)), ABSENT)
        if (item is ABSENT or item is NOT_YET) and self._found:
            _, item = self._found.popitem(last=False)
        elif item is ABSENT and not self._open_items:
            raise StopIteration
        elif item is ABSENT or item is NOT_YET:
            return NOT_YET
        self._given += 1
        return item

    def add_from(self, frame: Frame) -> None:
        """Take the items that come of one that has succeeded: all, or with an `ExpressionError` none."""
        found: list[Json] = []
        for _, result in frame.results:
            items = as_container(self._node.evaluate("more", frame.scope(self._node, result)))
            if type(items) is not list and items is not None:
                raise ExpressionError(f"it must give a list, or null, but gives {kind_of(items)}: {preview(items)}")
            check_value(items, "its list")
            found += items or ()
        for item in found:
            if (key := self._key(item)) not in self._seen:
                self._seen.add(key)
                self._found[key] = item

    def _admit_first(self, item: Json) -> bool:
        key = self._key(item)
        is_unopened = key not in self._seen or key in self._found
        self._seen.add(key)
        self._found.pop(key, None)
        return is_unopened

    def _key(self, item: Json) -> object:
        try:
            return fingerprint(item if self._key_of is None else self._key_of(item, len(self._seen)))
        except ExpressionError:  # The item is like no other, and fails with that when it is opened.
            return object()


def _is_no_item(value: Json) -> bool:
    return value is NOT_YET or type(value) in (StepError, BadItem)
