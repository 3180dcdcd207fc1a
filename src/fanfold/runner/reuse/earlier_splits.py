"""Says which splits of earlier tries had a list's items, when the workflow has been edited since.

A name is not enough. A split may have been renamed, its name may have passed to another, as a `Flow` numbers them, and
a step may have moved from one split to another over the same items. So a split is known by the steps in it.
"""

from fanfold.machine.places import ItemList
from fanfold.plan.addresses import items_around
from fanfold.runner.reuse.index import Index


class EarlierSplits:
    def __init__(self, index: Index, items: ItemList) -> None:
        self._execute, self._parent = index.database.execute, items.parent
        self._callers = items.node_path.removesuffix(items.node.id)
        self._steps = {node.id for node in items.node.recorded_inside}
        self.names = {items.node_path}
        """Its own, and those of all the splits that any of its steps has been in."""
        depth = items.address.count("[")
        for address in (address for step in self._steps for address in index.addresses.get(self._callers + step, ())):
            if len(around := items_around(address)) > depth:
                self.names.add(self._callers + around[depth].rpartition("/")[2].partition("[")[0])
        in_items = (path for path, addresses in index.addresses.items() if any("[" in each for each in addresses))
        self._has_other_steps = not all(map(self._is_own, in_items))

    def is_of_another_split(self, place: str) -> bool:
        """Whether an earlier item went only through steps that are not this split's."""
        reached = self._reached(place) if self._has_other_steps else ()
        return bool(reached) and not any(map(self._is_own, reached))

    def is_same_item(self, place: str, name: str, try_number: int, other_place: str) -> bool:
        """Whether two equal items are one that two splits went over, and not two in one list.

        `name` had the first in that try. It may have had the second in another, as the place of the same item.
        """
        sql = "SELECT 1 FROM items WHERE (parent, node, place) = (?, ?, ?) AND instr(seen_in || ' ', ?)"
        had_both = self._execute(sql, (self._parent, name, other_place, f" {try_number} ")).fetchone()
        return not had_both or not any(map(self._is_own, self._reached(place) & self._reached(other_place)))

    def _reached(self, place: str) -> set[str]:
        sql = "SELECT node FROM records WHERE place > ?1 || '/' AND place < ?1 || '0'"
        return {path for (path,) in self._execute(sql, (place,))}

    def _is_own(self, node_path: str) -> bool:
        return node_path.removeprefix(self._callers).partition("/")[0] in self._steps
