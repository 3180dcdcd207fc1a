"""Lines a list up with the one that the last try had, to tell which of that try's finished items can be taken over.

The two are walked side by side. An item that is not the expected one is looked for further on. If it is there, the
earlier items on the way are *released*, and so left to `matching.py`. If it is not, it is left to that itself.

Equal items are told apart by their order, so once one is released, all that are equal to it must be too. A list that is
not read whole cannot wait again and again for the index to read released items. So as soon as it needs one of them, all
the rest are released.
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
_FAR = 100
"""One item alone is no reason to release more than so many."""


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
        self._after_stray = NOWHERE
        """The earlier index after that of the latest item which was found far ahead."""
        self._digests: sqlite3.Connection | None = None
        """Of the earlier items, once any has had to be looked for."""

    def take_if_expected(self, value: Json, index: int) -> bool:
        is_expected = (self._may_move or index == self.expected) and self._is_same(self.expected, value, index)
        if is_expected:
            self.expected += 1
        return is_expected

    def look_for(self, value: Json, index: int) -> Generator[Json, None, int]:
        """Return the earlier index of an item that was not expected, or `NOWHERE` if it is not as it was then."""
        if type(value) is BadItem:
            return NOWHERE
        if self._digests is None:
            yield from self._list_digests()
        finished, digest = self._finished, self._digest_of(value, index)
        if (found := self._next_with(digest, self.expected)) is None:
            needs_index = not self._is_read_whole and self._next_with(digest, 0) is not None
            return self._give_up() if needs_index else NOWHERE
        if self._is_read_whole and found > self.expected + _FAR and found != self._after_stray:
            # Either it has moved up, or many are gone. The next item will tell.
            self._after_stray = found + 1
            self._release_all_with(digest)
            return NOWHERE
        is_same = self._is_same(found, value, index)
        needs_index = not is_same and not self._is_read_whole and finished.holder_of(found) != 0
        if needs_index or (found != index and not self._may_move):
            return self._give_up()
        while self.expected < found:
            if not self._pass_over():
                return self._give_up()
            yield STILL_MATCHING
        self.expected += 1
        if not is_same:  # It has been edited, and has kept its key.
            finished.release(found)
        return found if is_same else NOWHERE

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

    def _pass_over(self) -> bool:
        """Release the expected item, and those that are equal to it. Return False if that cannot be done."""
        finished, passed = self._finished, self.expected
        if (kept := finished.block(passed // BLOCK_ITEMS).values.get(passed)) is not None:
            digest = self._digest_of(finished.value_of(kept), passed)
            if self._next_with(digest, passed + 1) is not None:
                if not self._is_read_whole:
                    return False
                self._release_all_with(digest)
        elif self._by_key is not None and passed in finished.too_large:  # Its key is not known.
            return False
        finished.release(passed)
        self.expected += 1
        return True

    def _release_all_with(self, digest: str) -> None:
        assert self._digests is not None
        sql = "DELETE FROM items WHERE digest = ? AND position >= ? RETURNING position"
        for (position,) in self._digests.execute(sql, (digest, self.expected)).fetchall():
            self._finished.release(position)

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
