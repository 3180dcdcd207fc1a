"""Where the accounts of pools are kept: in the store, or in memory if no other engine can draw on them.

An engine that has leases or declares limits is a *holder*. It holds a lock, and keeps putting its expiry off.

- A holder uses its leases only for `_TRUST_SECONDS` after it last heard from the store.
- It is written off once its lock has been free for longer than that, or once it has expired. The wait also lets one
  that has only lost its connection take the lock again.
"""

import asyncio
import math
from functools import partial

from msgspec import json, msgpack

from fanfold.runner import clock
from fanfold.runner.async_store import AsyncStore
from fanfold.runner.pools.accounts import Account, Declaration, Name, Reply, Statement, combined, limits_of, settle
from fanfold.runner.threads import Callback
from fanfold.store.pools import Changes, PoolTables
from fanfold.store.store import FINISHING_SECONDS, new_lock_number

_TRUST_SECONDS = 1.0
_GRACE_SECONDS = 1.5
_RENEWAL_SECONDS = FINISHING_SECONDS / 3
_SWEEP_SECONDS = 1.0

_decode_account = msgpack.Decoder(Account).decode
_decode_declarations = msgpack.Decoder(frozenset[Declaration]).decode
_decode_name = json.Decoder(tuple[str, str]).decode


class MemoryLedger:
    is_shared = False

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._accounts: dict[Name, Account] = {}
        self._swept_at = -math.inf

    def exchange(self, statement: Statement, callback: Callback) -> None:
        now = self._loop.time()
        if now > self._swept_at + _SWEEP_SECONDS:
            self._swept_at = now
            self._accounts = {
                name: each for name, each in self._accounts.items() if (end := each.expires) is None or end > now
            }
        accounts = {name: self._accounts.setdefault(name, Account()) for name in statement.reports}
        callback(settle(statement, 0, accounts, combined(statement.declarations), now, 0), None)


class StoreLedger:
    """It makes one exchange at a time, on the store's thread."""

    is_shared = True

    def __init__(self, store: AsyncStore) -> None:
        self._loop = asyncio.get_running_loop()
        self._store, self._database = store, store.blocking.database
        self._tables = PoolTables(self._database, lambda: clock.now())
        self._holder = new_lock_number()
        self._version: int | None = None
        self._unlocked_since: dict[int, float] = {}

    def exchange(self, statement: Statement, callback: Callback) -> None:
        self._store.submit(partial(self._exchange, statement), callback)

    def _exchange(self, statement: Statement) -> Reply:
        if self._version is None:
            self._database.write(lambda: self._database.take(self._holder))
        began = self._loop.time()
        reply, self._version = self._tables.update(partial(self._decide, statement))
        reply.trusted_until = min(self._loop.time() + _TRUST_SECONDS, began + _RENEWAL_SECONDS)
        return reply

    def _decide(self, statement: Statement, version: int) -> tuple[Reply, Changes]:
        tables, changes, asked_at = self._tables, Changes(), self._loop.time()
        now, holders = tables.now(), tables.holders()
        own = holders.pop(self._holder, None)
        gone = {holder: min(now, holders.pop(holder)[0]) for holder in self._gone(holders, now)}
        declared = combined(statement.declarations.union(*(_decode_declarations(each) for _, each in holders.values())))

        changes.holders = dict.fromkeys(gone)
        if not (statement.declarations or statement.has_leases):
            if own is not None:
                changes.holders[self._holder] = None
        elif (
            own is None
            or own[0] < now + FINISHING_SECONDS - _RENEWAL_SECONDS
            or _decode_declarations(own[1]) != statement.declarations
        ):
            changes.holders[self._holder] = now + FINISHING_SECONDS, msgpack.encode(statement.declarations)

        texts: dict[Name, str] = {name: json.encode(name).decode() for name in statement.reports}
        bodies = tables.accounts(list(texts.values()))
        if gone:
            bodies |= tables.leased_accounts()
            texts |= {_decode_name(text): text for text in bodies}
        accounts = {
            name: _decode_account(bodies[text]) if text in bodies else Account() for name, text in texts.items()
        }
        for holder, time in gone.items():
            for name, account in accounts.items():
                account.write_off(holder, limits_of(name[0], declared), time)
        reply = settle(statement, self._holder, accounts, declared, now, now - asked_at)
        for name, account in accounts.items():
            if (body := msgpack.encode(account)) != bodies.get(texts[name]):
                changes.accounts[texts[name]] = account.expires, body

        reply.was_written_off = own is None and statement.has_leases
        changed = [] if self._version is None or self._version == version else tables.changed_since(self._version)
        reply.changed = [*map(_decode_name, changed), *(accounts if gone else ())]
        return reply, changes

    def _gone(self, others: dict[int, tuple[float, bytes]], now: float) -> list[int]:
        unlocked = self._database.unlocked(list(others))
        self._unlocked_since = {holder: self._unlocked_since.get(holder, now) for holder in unlocked}
        return [
            holder
            for holder, (expires, _) in others.items()
            if now > min(expires, self._unlocked_since.get(holder, math.inf) + _GRACE_SECONDS)
        ]
