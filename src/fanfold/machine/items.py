"""How one item of a `for_each` ended, for those who want results as they come."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from fanfold.base.values import Json
from fanfold.machine.frame import Frame
from fanfold.machine.variables import ABSENT

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, slots=True)
class Item(Generic[T]):
    """One item that has ended."""

    index: int
    address: str
    item: Json
    status: Literal["succeeded", "failed", "skipped"]
    output: T
    """What it gave its join (a list, if several edges did), or with no join its last node's output."""
    error: Json
    """None, or `{type, message, address}`."""


def describe_item(frame: Frame, is_joined: bool) -> Item[Json]:
    place = frame.number, frame.prefix[:-1], frame.item
    if frame.failures:
        root = frame.failures[0].root
        return Item(
            *place, "failed", None, {"type": root.fault.type, "message": root.fault.message, "address": root.address}
        )
    results = [value for _, value in sorted(frame.results, key=lambda result: result[0].number)]
    if not is_joined and frame.last_leaf is not ABSENT:
        results = [frame.last_leaf]
    if not results:
        return Item(*place, "skipped", None, None)
    return Item(*place, "succeeded", results[0] if len(results) == 1 else results, None)
