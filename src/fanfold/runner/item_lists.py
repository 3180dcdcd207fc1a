"""Gathers the items that have ended, for the lists in the store that readers see.

Not every commit writes them, so a crash loses the latest. A replay ends all its items again, and only those that the
store lacks are kept.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import compress

from fanfold.machine.effects import EndedItems
from fanfold.store.queries import Queries
from fanfold.store.records import ItemGroup


class ItemLists:
    def __init__(self) -> None:
        self._unlisted: list[EndedItems] = []
        self._stored_counts: Counter[tuple[str, str]] = Counter()
        """By node and status: how many of the items that a replay has yet to end are in the store already."""
        self._stored_indexes: dict[str, bytearray] = defaultdict(bytearray)
        """A straight split may end its items in another order than it did. So by node, a flag for each index."""

    def note_stored(self, store: Queries, try_key: int, are_straight: bool) -> None:
        """Call this before a replay. It blocks."""
        for _, node, status, groups in store.item_groups(try_key, 0, None, None, None):
            for _, indexes, _ in groups:
                if are_straight:
                    flags = self._stored_indexes[node]
                    flags += bytes(max(0, max(indexes) + 1 - len(flags)))
                    for index in indexes:
                        flags[index] = True
                else:
                    self._stored_counts[node, status] += len(indexes)

    def add(self, ended: Iterable[EndedItems]) -> None:
        for items in ended:
            self._drop_stored(items)
            if items.indexes:
                self._unlisted.append(items)

    def _drop_stored(self, items: EndedItems) -> None:
        if flags := self._stored_indexes.get(items.node_path):
            are_new = [index >= len(flags) or not flags[index] for index in items.indexes]
            items.indexes, items.names = list(compress(items.indexes, are_new)), list(compress(items.names, are_new))
        elif stored := min(self._stored_counts[items.node_path, items.status], len(items.indexes)):
            self._stored_counts[items.node_path, items.status] -= stored
            del items.indexes[:stored], items.names[:stored]

    def move_to(self, lists: dict[tuple[str, str], list[ItemGroup]]) -> None:
        """`lists` are by node and status."""
        ended, self._unlisted = self._unlisted, []
        for items in ended:
            groups = lists.setdefault((items.node_path, items.status), [])
            if not groups or groups[-1][0] != items.stem:
                groups.append((items.stem, [], []))
            groups[-1][1].extend(items.indexes)
            groups[-1][2].extend(items.names)
