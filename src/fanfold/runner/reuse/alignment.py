"""Lines a list up with the one that the last try had, to tell which of that try's finished items can be taken over.

The two are walked side by side. An item that is not the expected one is looked for further on. If it is there, the
earlier items on the way are *released*, and so left to `matching.py`. If it is not, it is left to that itself.

The outcome must be what `matching.py` would have found, which takes equal items in their order. Where that is in
doubt, all the remaining items are released.
"""

import sqlite3
from collections.abc import Generator, Iterator
from itertools import islice

from fanfold.base.exact import encode_as_line
from fanfold.base.values import Json, fingerprint
from fanfold.expr import ExpressionError
from fanfold.machine.places import STILL_MATCHING, ItemList
from fanfold.machine.streams import BadItem
from fanfold.runner.finished_items import BLOCK_ITEMS, NOWHERE, FinishedItems
from fanfold.runner.reuse.comparing import Comparison

_LISTED_AT_A_TIME = 50


class Alignment:
    def __init__(self, finished: FinishedItems, items: ItemList, is_read_whole: bool) -> None:
        self.expected = 0
        """The earlier index that comes next."""
        self._finished, self._items, self._is_read_whole = finished, items, is_read_whole
        self._by_key = Comparison(items.key_of) if items.key_of else None
        self._may_move = not any(
            node.reads_address or any(read.root == "index" for _, read in node.reads)
            for node in (items.node, *items.node.chain)
        )
        self._digests: sqlite3.Connection | None = None
        """Of the earlier items, once any has had to be looked for."""

    def is_expected(self, value: Json, index: int) -> bool:
        """If it is, go on to the next."""
        is_same = (self._may_move or index == self.expected) and self._is_same(self.expected, value, index)
        self.expected += is_same
        return is_same

    def look_for(self, value: Json, index: int) -> Generator[Json, None, int]:
        """Return the earlier index of an item that was not expected, or `NOWHERE`."""
        if type(value) is BadItem:
            return NOWHERE
        if self._digests is None:
            yield from self._list_digests()
        finished, digest = self._finished, self._digest_of(value, index)
        if (found := self._next_with(digest, self.expected)) is None:
            is_in_doubt = not self._is_read_whole and self._next_with(digest, 0) is not None
            return self._give_up() if is_in_doubt else NOWHERE
        is_same = self._is_same(found, value, index)
        # A list that is not read whole cannot wait for the index to read one released item after another.
        needs_index = not is_same and not self._is_read_whole and finished.holder_of(found)
        if needs_index or (found != index and not self._may_move):
            return self._give_up()
        for passed in range(self.expected, found):
            if self._may_come_again(passed, found):
                return self._give_up()
            finished.release(passed)
            yield STILL_MATCHING
        if not is_same:  # It has been edited, and has kept its key.
            finished.release(found)
        self.expected = found + 1
        return found

    def close(self) -> None:
        if self._digests is not None:
            self._digests.close()

    def _give_up(self) -> int:
        self._finished.release_from(self.expected)
        return NOWHERE

    def _is_same(self, earlier: int, value: Json, index: int) -> bool:
        finished, label_of = self._finished, self._items.label_of
        block = finished.block(earlier // BLOCK_ITEMS)
        if type(value) is BadItem:
            return earlier not in block.values and not finished.holder_of(earlier)
        if block.values.get(earlier) != encode_as_line(value):
            return False
        try:
            return not finished.holder_of(earlier) or block.labels.get(earlier) == (label_of and label_of(value, index))
        except ExpressionError:
            return False

    def _may_come_again(self, earlier: int, start: int) -> bool:
        """Whether an equal item may follow from `start` on, which would have to take this one's place."""
        if (kept := self._finished.block(earlier // BLOCK_ITEMS).values.get(earlier)) is None:
            return self._by_key is not None  # It was bad or large, so only its key could be another's.
        return self._next_with(self._digest_of(self._finished.value_of(kept), earlier), start) is not None

    def _digest_of(self, value: Json, index: int) -> str:
        return (self._by_key and self._by_key.digest(value, index)) or fingerprint(value)

    def _next_with(self, digest: str, start: int) -> int | None:
        assert self._digests is not None
        sql = "SELECT min(position) FROM items WHERE digest = ? AND position >= ?"
        found: int | None = self._digests.execute(sql, (digest, start)).fetchone()[0]
        return found

    def _list_digests(self) -> Iterator[Json]:
        finished = self._finished
        self._digests = digests = sqlite3.connect("", check_same_thread=False)
        digests.execute("CREATE TABLE items (digest TEXT, position INTEGER)")
        for number in range(len(finished.holders) // BLOCK_ITEMS + 1):
            kept = finished.block(number).values
            rows = zip(map(self._digest_of, map(finished.value_of, kept.values()), kept), kept, strict=True)
            while some := list(islice(rows, _LISTED_AT_A_TIME)):
                digests.executemany("INSERT INTO items VALUES (?, ?)", some)
                yield STILL_MATCHING
        digests.execute("CREATE INDEX items_by_digest ON items (digest, position)")
