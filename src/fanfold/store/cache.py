"""The results that all runs on a store share, and who is making the call for one that is missing.

A run *reserves* a key just before it makes the call, and the commit that stores the result ends that. A reservation
counts only while its run is held by the same claim and keeps renewing it, so a process that has died or is suspended
holds nobody up.
"""

import secrets
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec import Raw, Struct

from fanfold.base import limits
from fanfold.base.exact import NO_PICKLES, Encoded, has_pickles
from fanfold.store.database import Database

RESERVED_SECONDS = 30.0
MOST_KEYS = 500
"""In one call of a function here."""
_MOST_BYTES = 16 * limits.MB
_SIZE = "length(output) + length(pickles)"
_IF_SMALL = f"CASE WHEN {_SIZE} <= {_MOST_BYTES // MOST_KEYS} THEN"
"""A result that is small enough comes with the first answer, and a larger one has to be asked for."""


class CachedResult(Struct, frozen=True, gc=False):
    key: str
    created: float
    expires: float
    output: Encoded


def salt_of(database: Database) -> str:
    """Keys rest on secrets. With this, a guess at one can be tried only by whoever has the store."""

    def make() -> list[Any]:
        database.insert("cache_salt", [(1, secrets.token_hex(16))], "ON CONFLICT DO NOTHING")
        return database.query(sql)

    sql = "SELECT salt FROM cache_salt"
    return str((database.query(sql) or database.write(make))[0][0])


def look_up(database: Database, keys: Collection[str], now: float) -> tuple[list[CachedResult], list[str]]:
    """Return the results, and the keys of those that are too much to load at once."""
    columns = f"key, created, expires, {_IF_SMALL} output END, {_IF_SMALL} pickles END, {_SIZE}"
    rows = database.query(f"SELECT {columns} FROM cache WHERE expires > ? AND {_among(keys)}", now, *keys)
    wanted: list[str] = []
    left: list[str] = []
    size = 0
    for key, _, _, form, _, its_size in rows:
        if form is None:
            (wanted if size < _MOST_BYTES else left).append(key)
        size += its_size
    if wanted:
        columns = f"key, created, expires, output, pickles, {_SIZE}"
        rows += database.query(f"SELECT {columns} FROM cache WHERE {_among(wanted)}", *wanted)
    results = [
        CachedResult(key, created, expires, (bytes(form), Raw(bytes(pickles)) if pickles else NO_PICKLES))
        for key, created, expires, form, pickles, _ in rows
        if form is not None
    ]
    return results, left


def reserve(database: Database, run: int, epoch: int, wanted: dict[str, float], now: float) -> set[str]:
    """Reserve the keys that nobody else has, and that have no result from the given time or later. Return those."""

    def work() -> set[str]:
        if not (free := sorted(wanted.keys() - reserved_keys(database, wanted, now, drops_void=True))):
            return set()
        rows = ", ".join(["(?, ?, ?, ?)"] * len(free))
        values = (value for key in free for value in (key, run, epoch, now + RESERVED_SECONDS))
        sql = f"INSERT INTO cache_calls VALUES {rows} ON CONFLICT DO NOTHING RETURNING key"
        taken = {key for (key,) in database.query(sql, *values)}
        found = database.query(f"SELECT key, created FROM cache WHERE expires > ? AND {_among(free)}", now, *free)
        needless = {key for key, created in found if created >= wanted[key]}
        _release(database, run, needless)
        return taken - needless

    return database.write(work)


def release(database: Database, run: int, keys: Collection[str]) -> None:
    database.write(lambda: _release(database, run, keys))


def renew(database: Database, run: int, epoch: int, now: float) -> None:
    sql = "UPDATE cache_calls SET expires = ? WHERE run = ? AND epoch = ?"
    database.write(lambda: database.execute(sql, now + RESERVED_SECONDS, run, epoch))


def save(database: Database, run: int, results: Iterable[CachedResult]) -> None:
    """Call this inside `write`."""
    latest = {result.key: result for result in results}
    rows = [
        (key, each.created, each.expires, memoryview(form), memoryview(pickles if has_pickles(pickles) else b""))
        for key, each in sorted(latest.items())
        for form, pickles in [each.output]
    ]
    changes = ", ".join(f"{column} = excluded.{column}" for column in ("created", "expires", "output", "pickles"))
    database.insert("cache", rows, f"ON CONFLICT (key) DO UPDATE SET {changes}")
    _release(database, run, latest)


def drop_expired(database: Database, now: float, is_dry_run: bool) -> int:
    """Return how many results have expired."""

    def work() -> int:
        [(count,)] = database.query("SELECT count(*) FROM cache WHERE expires <= ?", now)
        for table in () if is_dry_run else ("cache", "cache_calls"):
            database.execute(f"DELETE FROM {table} WHERE expires <= ?", now)
        return int(count)

    return database.write(work)


def reserved_keys(database: Database, keys: Collection[str], now: float, drops_void: bool = False) -> set[str]:
    rows = database.query(
        "SELECT key, run, calls.epoch, expires, runs.epoch FROM cache_calls AS calls "
        f"LEFT JOIN runs ON runs.number = calls.run WHERE {_among(keys)} ORDER BY key",
        *keys,
    )
    undriven, reserved = set(database.unlocked(list({row[1] for row in rows}))), set()
    for key, run, epoch, expires, current_epoch in rows:
        if run not in undriven and epoch == current_epoch and expires > now:
            reserved.add(key)
        elif drops_void:
            database.execute("DELETE FROM cache_calls WHERE key = ? AND run = ? AND epoch = ?", key, run, epoch)
    return reserved


def _release(database: Database, run: int, keys: Iterable[str]) -> None:
    ordered: Sequence[str] = sorted(keys)
    for start in range(0, len(ordered), MOST_KEYS):
        some = ordered[start : start + MOST_KEYS]
        database.execute(f"DELETE FROM cache_calls WHERE run = ? AND {_among(some)}", run, *some)


def _among(keys: Collection[str]) -> str:
    return f"key IN ({', '.join('?' * len(keys))})"
