"""What the tries of a run have been told to run again, with each address turned into the place that it meant."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from fanfold.plan.addresses import items_around
from fanfold.runner.reuse.earlier_splits import Execution
from fanfold.store.records import RunSettings


class _Forced(NamedTuple):
    """What one name in a try's `rerun` stands for."""

    try_number: int
    place: str | None
    """None for every item."""
    paths: Collection[str] | None
    """Of the nodes, or None for any. Two splits can share a place, so that alone would name too much."""


class Reruns:
    def __init__(self, names: Iterable[str]) -> None:
        """`names` are all that any try has been told to run again."""
        items = (item for name in names for item in items_around(f"{name}/"))
        self.named: dict[str, tuple[str, Execution] | None] = dict.fromkeys(items)
        """For each item's address among them: the latest place that it has had, and where. The index fills this in."""
        self.needed_tries: set[int] = set()
        """Those that say what an address meant."""
        self._forced: list[_Forced] = []
        self._handled_rerun_in: int | None = None

    def add(self, try_number: int, settings: RunSettings) -> None:
        """Call this for every try, before the index adds what it holds."""
        for name in settings.rerun:
            self._forced.append(self._forcing(try_number, name))
        if settings.rerun_handled:
            self._handled_rerun_in = try_number

    def forced_in(self, node_path: str, places: Iterable[str]) -> int | None:
        """Return the latest try that was told to run this again."""
        numbers = (
            forced.try_number
            for forced in self._forced
            if forced.place is None or any(_lies_in(place, forced.place) for place in places)
            if forced.paths is None or any(_lies_in(node_path, path) for path in forced.paths)
        )
        return max(numbers, default=None) if self._forced else None

    def are_failures_rerun_after(self, try_number: int) -> bool:
        return self._handled_rerun_in is not None and self._handled_rerun_in > try_number

    def _forcing(self, try_number: int, name: str) -> _Forced:
        """An address means the item that it had in the latest try that had an item there."""
        if "[" not in name:
            return _Forced(try_number, None, [name])
        for item in reversed(items_around(f"{name}/")):
            if (found := self.named[item]) is not None:
                place, execution = found
                self.needed_tries.add(execution.try_number)
                return _Forced(try_number, place + name[len(item) :], execution.steps)
        return _Forced(try_number, name, None)


def _lies_in(inner: str, outer: str) -> bool:
    return f"{inner}/".startswith(f"{outer}/")
