"""What the store needs of a connection to a database. The SQL is SQLite's, in the part that PostgreSQL can be taught.

A connection usually lives in a process of its own (see `connection_process.py`). That process must start quickly,
so this file and `sqlite.py` import only the standard library and the schema.
"""

import math
import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

from fanfold.store.schema import MIGRATIONS

WRITER_WAIT_SECONDS = 30
"""How long a writer waits for another one."""

_LEAVING_SECONDS = 2
_HURRY_LASTS_SECONDS = 60
_HURRIED_WAIT_SECONDS = 5


class DatabaseError(Exception):
    """The database cannot do what was asked. The message is for the user."""


class TransactionLost(Exception):
    """The transaction is known not to have happened, and may be begun again."""


class NoSuchRow(Exception):
    """A row that the transaction relied on is not there."""


class Connection:
    """Besides running SQL, it holds a lock for each run that its engine drives. The locks end with it."""

    def __init__(self, name: str) -> None:
        self.name = name
        """What messages call the store."""
        self.held: set[int] = set()
        self.in_transaction = False
        self._hurried_at = -math.inf

    # What each kind of database supplies

    def query(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        raise NotImplementedError

    def begin(self) -> None:
        raise NotImplementedError

    def commit(self) -> None:
        """The transaction is on disk when this returns."""
        raise NotImplementedError

    def rollback(self) -> None:
        """This does nothing outside a transaction."""
        raise NotImplementedError

    def try_lock(self, number: int) -> bool:
        raise NotImplementedError

    def unlock(self, number: int) -> None:
        raise NotImplementedError

    def locked_by_others(self, numbers: Sequence[int]) -> set[int]:
        raise NotImplementedError

    def shrink(self) -> None:
        """Give free space back to the disk."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def keep_alive(self, engine_pid: int) -> None:
        """This is called every second while the engine asks nothing."""

    def count_reconnections(self) -> int:
        """Each one means that the locks were lost for a while."""
        return 0

    def require(self, sql: str, parameters: Sequence[object]) -> None:
        if not self.query(sql, parameters):
            raise NoSuchRow

    # Locks

    def take(self, number: int, is_being_left: bool) -> bool:
        """With `is_being_left`, any holder has finished with the run and is about to let go, so it is waited for."""
        if number in self.held:
            return False
        deadline = time.monotonic() + _LEAVING_SECONDS * is_being_left
        while not self.try_lock(number):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        self.held.add(number)
        return True

    def release(self, number: int) -> None:
        if number in self.held:
            self.held.remove(number)
            self.unlock(number)

    def unlocked(self, numbers: Sequence[int]) -> list[int]:
        """Return those of the locks that nobody holds."""
        others = [number for number in numbers if number not in self.held]
        locked = self.locked_by_others(others) if others else ()
        return [number for number in others if number not in locked]

    # Waiting

    def hurry(self) -> None:
        """The engine has been told to stop, so for the next minute no wait is long."""
        self._hurried_at = time.monotonic()

    @property
    def is_hurried(self) -> bool:
        return time.monotonic() < self._hurried_at + _HURRY_LASTS_SECONDS

    def has_waited(self, since: float, seconds: float) -> bool:
        return time.monotonic() - since > (min(seconds, _HURRIED_WAIT_SECONDS) if self.is_hurried else seconds)

    def pending_migrations(self, version: int) -> list[str]:
        if version > len(MIGRATIONS):
            raise DatabaseError(
                f"the store {self.name} was written by a newer version of fanfold (format {version}, "
                f"and this one reads up to {len(MIGRATIONS)}); upgrade fanfold, or choose another place with --store"
            )
        return list(chain.from_iterable(MIGRATIONS[version:]))
