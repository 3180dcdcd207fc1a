"""Stops a run before it repeats a call for an item that may only have been edited.

Without a `key`, an edited item looks like a new one beside one that is gone. If the new one is about to make a call
that succeeded for the other, with arguments that are taken from the item, then to make it may charge twice, and to
skip it may charge nobody. Only the user knows which.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from fanfold.base.values import Json, decode, encode, preview
from fanfold.errors import Conflict
from fanfold.machine.effects import Kind, Request
from fanfold.machine.fingerprints import FORMAT_1_LENGTH
from fanfold.machine.places import ItemList
from fanfold.plan.addresses import items_around, split_of
from fanfold.plan.model import PlanNode
from fanfold.runner.reuse.index import Index
from fanfold.runner.shelf import unshelved

_SHOWN_CHARACTERS = 300
_MOST_COMPARED = 20
_SHORTEST_PART = 3
"""Shorter text is found inside other text by chance."""

_TABLES = f"""
CREATE TABLE gone_calls (split TEXT, node TEXT, fingerprint TEXT, item INTEGER);
CREATE INDEX gone_calls_by_call ON gone_calls (split, node, substr(fingerprint, 1, {FORMAT_1_LENGTH}));
CREATE TABLE present (address TEXT PRIMARY KEY, seen_in TEXT, shown TEXT);
"""


class Edits:
    def __init__(self, index: Index) -> None:
        index.database.executescript(_TABLES)
        self._index, self._execute = index, index.database.execute
        self._has_gone_calls = False

    def note_gone(self, items: ItemList, gone: Iterable[tuple[str, int]]) -> bool:
        """Take each gone item's place and its row. Return whether a call had succeeded for any."""
        sql = (
            "INSERT INTO gone_calls SELECT ?, node, fingerprint, ? FROM records "
            "WHERE place > ?3 || '/' AND place < ?3 || '0' AND kind = ? AND success IS NOT NULL"
        )
        calls = sum(self._execute(sql, (items.address, row, place, Kind.STEP)).rowcount for place, row in gone)
        self._has_gone_calls |= calls > 0
        return calls > 0

    def note_present(self, address: str, seen_in: str, value: Json) -> None:
        """`seen_in` lists the earlier tries in which the item was there as it is now."""
        self._execute("REPLACE INTO present VALUES (?, ?, ?)", (address, seen_in, preview(value, _SHOWN_CHARACTERS)))

    def check(self, request: Request) -> None:
        """Call this for a step that is about to run. It raises `Conflict` if that might repeat a call."""
        around = items_around(request.address) if self._has_gone_calls and _argument_reads(request.node) else []
        for address in around:
            alike = self._execute(
                "SELECT present.seen_in, items.seen_in, shown, stem || position || ']', form "
                "FROM present, gone_calls JOIN items ON items.rowid = item "
                "WHERE present.address = ? AND split = ? AND gone_calls.node = ? "
                f"AND substr(fingerprint, 1, {FORMAT_1_LENGTH}) = ?",
                (address, split_of(address), request.node_path, request.fingerprint[:FORMAT_1_LENGTH]),
            )
            # Two items that were there at the same time are not one.
            suspects = (rest for one, other, *rest in alike if set(one.split()).isdisjoint(other.split()))
            for shown, gone_address, form in islice(suspects, _MOST_COMPARED):
                if _takes_from(request, gone := decode(form), is_innermost=address == around[-1]):
                    split = split_of(address).rpartition("/")[2]
                    raise Conflict(
                        f"{request.address} would repeat a call that has succeeded for an item that is gone, "
                        "and the two may be one item that was edited:\n"
                        f"    then: {preview(gone, _SHOWN_CHARACTERS)} at {gone_address}\n"
                        f"    now:  {shown} at {address}\n"
                        f"    fix: say how items are told apart by giving '{split}' a `key`, such as key: $item.id; "
                        "with key: $item, every edited item is a new one"
                    )


def _takes_from(request: Request, item: Json, is_innermost: bool) -> bool:
    """Whether a step's arguments are taken from an item, directly or by way of other nodes."""
    node, split = request.node, request.node.region.item_region.split
    reads = _argument_reads(node)
    if split is not None and is_innermost:
        follows_split = all(edge.source is split for edge in node.inputs)
        if reads & {"$item", split.settings.get("as")} or ("$input" in reads and follows_split):
            return True
    parts, texts = set(_texts_in(item)), set(_texts_in(decode(encode(unshelved(request)[0]))))
    return not parts.isdisjoint(texts) or any(
        part in text for part in parts if len(part) >= _SHORTEST_PART for text in texts
    )


def _argument_reads(node: PlanNode) -> set[str]:
    """Return the `$` names and the variables from which a step's arguments are made."""
    if node.argument_setting is not None and node.argument_setting not in node.templates:
        return {"$input"}
    reads = [read for location, read in node.reads if location[0] == "nodes" and location[2] in node.templates]
    return {read.path[0] if read.root == "var" and read.path else f"${read.root}" for read in reads if not read.is_late}


def _texts_in(value: Json) -> Iterator[str]:
    if type(value) is dict or type(value) is list:
        for member in value.values() if type(value) is dict else value:
            yield from _texts_in(member)
    elif type(value) in (str, int, float) and value != "":
        yield str(value)
