"""Says which item a request belongs to, in a way that holds from one try to the next.

An item's index changes when its list is edited, so each item also has a *place*, which it keeps for good.

- An item's place is the address at which it was first seen, such as `each[17]`. If a later try has added it to a
  list, that try's number stands in front of the index, as in `each[2.17]`.
- A request's place is its address, with the place of the innermost item instead of that item's address.
- So in a first try, places are addresses. In a later one, a `Matcher` says which items have been seen before.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from fanfold.base.exact import Exact
from fanfold.base.values import Json, decode, encode, preview
from fanfold.expr import ExpressionError
from fanfold.machine.scope import NodeScope
from fanfold.plan.model import PlanNode

_LONGEST_LABEL = 200

STILL_MATCHING: Json = object()
"""Stands in for a branch while a long list is being matched, so that other work gets its turn."""


class ItemList(Struct, frozen=True):
    """One execution of a `for_each` or `loop`, as a matcher needs to know it."""

    node: PlanNode
    node_path: str
    address: str
    parent: str
    """The place of the item around it, if there is one."""
    stem: str
    """What stands before the index in the place of an item that is new."""
    key_of: Callable[[Json, int], Json] | None
    batch_size: int | None
    may_be_endless: bool
    """Its items must not all be asked for at once: they are counted out, or come from an iterator or from results."""
    recipe: str
    """For a straight split. See `fingerprints.of_items`."""
    label_of: Callable[[Json, int], str] | None


class Matched(Struct, frozen=True):
    """What a branch starts from in a later try."""

    value: Json
    place: str | None
    """None if it is new."""
    positions: Sequence[int] = ()
    """If the list has been regrouped into batches, where the members of this one stand among all the items."""
    has_aliases: bool = False


class Finished(Struct, frozen=True):
    """Stands for several items in a row of a straight split, which are known to have succeeded."""

    results: list[Json]
    labels: list[str]
    """Empty if they have none."""
    values: list[Json]
    """The items themselves, if they are streamed."""
    are_reused: list[bool]
    """Likewise."""


class Matcher(Protocol):
    def match(self, items: ItemList, values: Iterator[Json]) -> Iterator[Json]:
        """Give a `Matched` for each branch or a `Finished` for several, and pass on whatever else `values` gives.

        The places must depend only on its arguments and on earlier tries, since a replay asks again.
        """


def new_place(stem: str, try_number: int, index: int) -> str:
    return f"{stem}{try_number}.{index}]" if try_number else f"{stem}{index}]"


def first_address(place: str) -> str:
    """Return the address that a place stood for when it was given, if the items around it had not moved by then."""
    return re.sub(r"\[\d+\.", "[", place)


def first_seen(place: str) -> int:
    """Return the number of the try that gave an item its place."""
    indexes = (part.partition("]")[0] for part in place.split("[")[1:])
    numbers = [int(index.partition(".")[0]) for index in indexes if "." in index]
    return max(numbers, default=0)


def key_function(node: PlanNode, scope: NodeScope) -> Callable[[Json, int], Json] | None:
    """Return what works out a split's `key` from an item and its index. That raises `ExpressionError`."""
    reads_index = any(location[2:3] == ("key",) and read.root == "index" for location, read in node.reads)

    def key_of(item: Json, index: int) -> Json:
        if reads_index and "batch" in node.settings:
            raise ExpressionError("with `batch`, $index numbers the batches and not the items; take the key from $item")
        key = node.evaluate("key", _in_item(node, scope, item, index))
        if decode(encode(key)) in (None, ""):
            raise ExpressionError("it is empty for this item; give each item a value there, or choose another key")
        return key

    return key_of if "key" in node.templates else None


def label_function(node: PlanNode, scope: NodeScope) -> Callable[[Json, int], str] | None:
    """The same for its `label`."""

    def label_of(item: Json, index: int) -> str:
        return label_in(node, _in_item(node, scope, item, index))

    return label_of if "label" in node.templates else None


def label_in(node: PlanNode, scope: NodeScope) -> str:
    label = node.evaluate("label", scope)
    label = decode(label.form) if type(label) is Exact else label
    return label[:_LONGEST_LABEL] if type(label) is str else preview(label, _LONGEST_LABEL)


def _in_item(node: PlanNode, scope: NodeScope, item: Json, index: int) -> NodeScope:
    variables = scope.variables | {node.settings["as"]: item} if "as" in node.settings else scope.variables
    return replace(scope, input=item, variables=variables, item_value=item, item_index=index)
