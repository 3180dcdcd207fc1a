"""Where the machine puts what it must not keep in memory. Nothing that it does depends on where that is."""

from typing import Protocol

from fanfold.base.values import Json


class Rows(Protocol):
    """The rows of one results file."""

    def add(self, row: Json) -> None: ...

    def discard(self) -> None: ...


class Held(Protocol):
    """A value that waits for its turn, perhaps on disk."""

    def take(self) -> Json: ...


class Overflow(Protocol):
    def open_rows(self, path: str) -> Rows: ...

    def hold(self, value: Json) -> Held: ...
