"""A list of this try that has been read whole, kept on disk with the places that its items are given."""

from collections.abc import Callable, Generator, Iterator
from itertools import repeat

from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.machine.places import STILL_MATCHING, Matched
from fanfold.machine.streams import NOT_YET, BadItem
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.takeover import TAKEN_OVER
from fanfold.runner.shelf import pack, unpack

ITEMS_AT_A_TIME = 10
BAD = ""
"""Stands for the place of an item that could not be read. One that has not been matched has NULL."""

_GAPS_AT_A_TIME = 50

TABLE = """
CREATE TABLE listed (
    list INTEGER, position INTEGER, place TEXT, earlier_position INTEGER, is_edited INTEGER, value BLOB,
    PRIMARY KEY (list, position)
);
"""


class ListedItems:
    def __init__(self, index: Index, number: int, load: Callable[[bytes], Json]) -> None:
        self.number, self.load, self._execute = number, load, index.database.execute
        self.length = 0
        """An item that is taken over counts, and leaves a gap in the positions."""
        self.columns: set[str] = set()

    def read(self, values: Iterator[Json], are_batches: bool) -> Generator[Json, None, StepError | None]:
        """Return the error that ended the list, if one did. Batches are taken apart."""
        for value in values:
            if type(value) is StepError:
                return value
            if value is NOT_YET or value is STILL_MATCHING:
                yield value
            elif value is TAKEN_OVER:
                self.length += 1
                if self.length % _GAPS_AT_A_TIME == 0:
                    yield STILL_MATCHING
            else:
                for item in value if are_batches and type(value) is not BadItem else [value]:
                    self._add(item)
                    if self.length % ITEMS_AT_A_TIME == 0:
                        yield STILL_MATCHING
        return None

    def _add(self, item: Json) -> None:
        self.columns.update(item if type(item) is dict else ())
        place, packed = (BAD, pack([item.text, item.error.message])) if type(item) is BadItem else (None, pack([item]))
        self._execute("INSERT INTO listed VALUES (?, ?, ?, NULL, 0, ?)", (self.number, self.length, place, packed))
        self.length += 1

    def unmatched(self) -> Iterator[tuple[int, Json]]:
        sql = "SELECT position, value FROM listed WHERE list = ? AND place IS NULL ORDER BY position"
        return ((position, self.load(packed)) for position, packed in self._execute(sql, (self.number,)))

    def set_place(self, position: int, place: str | None, earlier: int | None = None, is_edited: bool = False) -> None:
        """`earlier` is the position that it had in the latest try."""
        sql = "UPDATE listed SET place = ?, earlier_position = ?, is_edited = ? WHERE list = ? AND position = ?"
        self._execute(sql, (place, earlier, is_edited, self.number, position))

    def branches(self) -> Iterator[tuple[Json, bool]]:
        """Give what each branch starts from, and whether that is a mended row."""
        sql = "SELECT position, place, is_edited, value FROM listed WHERE list = ? ORDER BY position"
        following = 0
        for position, place, is_edited, packed in self._execute(sql, (self.number,)):
            yield from repeat((TAKEN_OVER, False), position - following)
            yield bad_item(packed) if place == BAD else Matched(self.load(packed), place), is_edited
            following = position + 1
        yield from repeat((TAKEN_OVER, False), self.length - following)

    def forget(self) -> None:
        self._execute("DELETE FROM listed WHERE list = ?", (self.number,))


def bad_item(packed: bytes) -> BadItem:
    text, message = unpack(packed)
    return BadItem(text, StepError("ValueError", message))
