"""Checks what a retry has been told to run again."""

from collections.abc import Sequence

from fanfold.errors import InputError, NotFound
from fanfold.plan.addresses import node_at, node_at_path, split_of
from fanfold.plan.model import Plan
from fanfold.store.queries import JournalFilter, Queries, TryRecord, outermost_index


def checked_rerun(store: Queries, earlier: list[TryRecord], plan: Plan, given: Sequence[str]) -> tuple[str, ...]:
    """Each is a node's path, an item's address or a step's address. This blocks."""
    names = (given,) if isinstance(given, str) else tuple(given)
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"rerun takes the ids of nodes, or addresses such as each[17], not {name!r}")
        if "[" in name:
            _check_address(store, earlier, plan, name)
        elif not (node := node_at_path(plan, name, "rerun")).policy.is_recorded and not (node.subplan or node.source):
            raise InputError(f"rerun: '{name}' is a {node.type}, which is worked out afresh in every try; name a step")
    return names


def _check_address(store: Queries, earlier: list[TryRecord], plan: Plan, address: str) -> None:
    node_at(plan, split_of(address) if address.endswith("]") else address, {})
    wanted = JournalFilter(mention=f'"{address}', index=outermost_index(address))
    entries = (
        entry for record in reversed(earlier) for _, row in store.journal_rows(record.key, 0, wanted) for entry in row
    )
    if earlier and not any(f"{entry.address}/".startswith(f"{address}/") for entry in entries):
        raise NotFound(f"rerun: nothing is recorded at '{address}'; items are numbered from 0, as in the last try")
