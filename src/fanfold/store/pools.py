"""The tables through which engines share pools. `runner/pools/` gives their rows a meaning.

One version number covers them all. A writer reads without a lock, and then sends its changes in one piece, which
holds only if the version is still the same. So a look that changes nothing writes nothing, and an engine that is
suspended while it thinks holds nobody up.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from fanfold.store.connection import NoSuchRow
from fanfold.store.database import Database
from fanfold.store.location import PostgresUrl

T = TypeVar("T")

_NAMES_A_QUERY = 500
_TRIES_WITHOUT_A_LOCK = 4


@dataclass(slots=True)
class Changes:
    holders: dict[int, tuple[float, bytes] | None] = field(default_factory=dict)
    """When each expires, and its limits. None removes it."""
    accounts: dict[str, tuple[float | None, bytes]] = field(default_factory=dict)
    """When each expires, and its body."""


class PoolTables:
    def __init__(self, database: Database, wall_clock: Callable[[], float]) -> None:
        self._database, self._wall_clock = database, wall_clock

    def now(self) -> float:
        """The machines that share a server may disagree about the time, so all go by the server's."""
        if isinstance(self._database.location, PostgresUrl):
            return float(self._database.query("SELECT date_part('epoch', clock_timestamp())")[0][0])
        return self._wall_clock()

    def holders(self) -> dict[int, tuple[float, bytes]]:
        rows = self._database.query("SELECT holder, expires, limits FROM pool_holders")
        return {holder: (expires, limits) for holder, expires, limits in rows}

    def accounts(self, names: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(names), _NAMES_A_QUERY):
            some = names[start : start + _NAMES_A_QUERY]
            sql = f"SELECT name, body FROM pool_accounts WHERE name IN ({','.join('?' * len(some))})"
            found.update(self._database.query(sql, *some))
        return found

    def leased_accounts(self) -> dict[str, bytes]:
        return dict(self._database.query("SELECT name, body FROM pool_accounts WHERE expires IS NULL"))

    def changed_since(self, version: int) -> list[str]:
        return [name for (name,) in self._database.query("SELECT name FROM pool_accounts WHERE version > ?", version)]

    def update(self, decide: Callable[[int], tuple[T, Changes]]) -> tuple[T, int]:
        """Call `decide` with the version until its changes hold. Return its result, and the version that it leaves."""
        database = self._database
        for _ in range(_TRIES_WITHOUT_A_LOCK):
            with contextlib.suppress(NoSuchRow):
                return self._try(decide, database.write, "")
        # One that is slower than the others must not lose for ever.
        return database.write(lambda: self._try(decide, lambda work: work(), database.for_update))

    def _try(
        self, decide: Callable[[int], tuple[T, Changes]], write: Callable[[Callable[[], None]], None], lock: str
    ) -> tuple[T, int]:
        [(version,)] = self._database.query(f"SELECT version FROM pool_version{lock}")
        result, changes = decide(version)
        if not (changes.holders or changes.accounts):
            return result, version
        now = self.now()
        write(lambda: self._write(changes, version + 1, now))
        return result, version + 1

    def _write(self, changes: Changes, version: int, now: float) -> None:
        database = self._database
        database.require("UPDATE pool_version SET version = ? WHERE version = ? RETURNING 1", version, version - 1)
        for holder, row in changes.holders.items():
            database.execute("DELETE FROM pool_holders WHERE holder = ?", holder)
            database.insert("pool_holders", [(holder, *row)] if row else [])
        database.insert(
            "pool_accounts",
            [(name, version, *row) for name, row in changes.accounts.items()],
            "ON CONFLICT (name) DO UPDATE "
            "SET version = excluded.version, expires = excluded.expires, body = excluded.body",
        )
        database.execute("DELETE FROM pool_accounts WHERE expires <= ?", now)
