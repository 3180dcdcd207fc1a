"""Says which splits of earlier tries had a list's items, when the workflow has been edited since.

A name is not enough. A split may have been renamed, its name may have passed to another, as a `Flow` numbers them, and
a step may have moved from one split to another over the same items. So a split is known by the steps in it.
"""

from fanfold.machine.places import ItemList
from fanfold.plan.addresses import items_around
from fanfold.runner.reuse.index import Index


class EarlierSplits:
    def __init__(self, index: Index, items: ItemList) -> None:
        self._execute = index.database.execute
        self._callers = items.node_path.removesuffix(items.node.id)
        self._steps = {node.id: node for node in items.node.recorded_inside}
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
        sql = "SELECT node FROM records WHERE place > ?1 || '/' AND place < ?1 || '0'"
        reached = [path for (path,) in self._execute(sql, (place,))] if self._has_other_steps else []
        return bool(reached) and not any(map(self._is_own, reached))

    def has_every_step(self, place: str, try_number: int) -> bool:
        """Whether an earlier item has usable records, from that try, of all of this split's steps."""
        sql = "SELECT node, is_usable FROM records WHERE place > ?1 || '/' AND place < ?1 || '0' AND try = ?2"
        records = self._execute(sql, (place, try_number)).fetchall()
        wanted = {node.id for node in self._steps.values() if node.policy.is_recorded or node.subplan}
        return {self._step_of(path) for path, _ in records} >= wanted and all(is_usable for _, is_usable in records)

    def _is_own(self, node_path: str) -> bool:
        return self._step_of(node_path) in self._steps

    def _step_of(self, node_path: str) -> str:
        return node_path.removeprefix(self._callers).partition("/")[0]
