"""Tells whether an item file is a table, whose empty cells a Python step may be given as None.

The plan says so, unless the file's name is worked out in the run. Such a file is taken for a table, until the run has
read one there that is not.
"""

from collections.abc import Collection

from fanfold.base.values import Json
from fanfold.document.registries import format_by_extension
from fanfold.plan.addresses import items_around, split_of
from fanfold.plan.model import PlanNode

_TABLE_FORMATS = ("csv", "tsv", "xlsx")


class OtherFiles:
    """Where one run has found that such a file is no table."""

    def __init__(self) -> None:
        self.readers: dict[PlanNode, set[str]] = {}
        """By the `for_each` that read the file: the addresses of the items that it was in, and of their splits."""

    def note(self, node: PlanNode, address: str, settings: dict[str, Json]) -> None:
        if has_computed_format(node) and _format_of(settings) not in _TABLE_FORMATS:
            items = items_around(address)
            self.readers.setdefault(node, set()).update(items, map(split_of, items))

    def readers_for(self, address: str) -> tuple[PlanNode, ...]:
        """Return those whose rows can reach a step. They cannot from another item of a split that it is in."""
        return tuple(
            node
            for node, around in list(self.readers.items())
            if all(item in around or split_of(item) not in around for item in items_around(address))
        )


def reads_table(node: PlanNode, others: Collection[PlanNode]) -> bool:
    """`others` are the `OtherFiles.readers` that count."""
    if node.source != "file":
        return False
    return node not in others if has_computed_format(node) else _format_of(node.settings) in _TABLE_FORMATS


def has_computed_format(node: PlanNode) -> bool:
    return node.source == "file" and _format_of(node.settings) is None


def _format_of(settings: dict[str, Json]) -> str | None:
    return settings.get("format") or format_by_extension(str(settings["file"]))
