"""What the store needs of a database. Its SQL is SQLite's, in the part that PostgreSQL shares or can be taught."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Protocol, TypeVar

from fanfold.errors import StoreError
from fanfold.store.location import Location
from fanfold.store.schema import MIGRATIONS

T = TypeVar("T")

_ROWS_A_STATEMENT = 128


class RunLocks(Protocol):
    """One lock for each run, which dies with its holder."""

    def take(self, run: int, is_being_left: bool = False) -> bool:
        """Call this while writing. With `is_being_left`, any holder has finished with the run, and is letting go."""

    def release(self, run: int) -> None: ...

    def is_held(self, run: int) -> bool: ...


class Database:
    location: Location
    for_update = ""
    """What makes a SELECT keep other writers from its rows until the transaction ends."""
    reconnections = 0
    """Each means that the runs' locks were lost for a while."""

    @property
    def locks(self) -> RunLocks:
        raise NotImplementedError

    def unlocked(self, runs: Sequence[int]) -> list[int]:
        """Those of the runs whose lock nobody holds."""
        return [run for run in runs if not self.locks.is_held(run)]

    def query(self, sql: str, *parameters: object) -> list[Any]:
        raise NotImplementedError

    def write(self, work: Callable[[], T], then: Callable[[T], None] | None = None) -> T:
        """Do `work` in one transaction that is on disk when this returns, and call `then` with its result.

        `work` is called again if its transaction is known to have been lost.
        """
        raise NotImplementedError

    def shrink(self) -> None:
        """Give free space back to the disk, if the database does not see to that itself."""

    def close(self) -> None:
        raise NotImplementedError

    def insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str = "") -> None:
        """Call this inside `write`."""
        # One statement for many rows: `executemany` would give up the GIL, and wait to win it back, for each.
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            values = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self.query(f"INSERT INTO {table} VALUES {values} {on_conflict}", *chain(*some))

    def pending_migrations(self, version: int) -> list[str]:
        if version > len(MIGRATIONS):
            raise StoreError(
                f"the store {self.location} was written by a newer version of fanfold (format {version}, "
                f"and this one reads up to {len(MIGRATIONS)}); upgrade fanfold, or choose another place with --store"
            )
        return list(chain.from_iterable(MIGRATIONS[version:]))
