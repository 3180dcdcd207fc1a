"""What routes work with, and the role that each needs."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from fanfold.engine.engine import Engine
from fanfold.errors import StoreError
from fanfold.plan.model import Plan
from fanfold.plan.workflow import restore
from fanfold.server.access import Role
from fanfold.server.folder import WorkflowFolder
from fanfold.store.location import Location
from fanfold.store.queries import RunRecord
from fanfold.store.store import Store

_READERS = 4
_SECONDS_TO_OPEN = 0.05
"""About what another connection takes, and so how long it is better to wait for one that is in use."""
_OUTAGE_SECONDS = 5
"""Someone is waiting for each read, and is better served by an error."""
_MOST_PLANS_KEPT = 32


class Readers:
    """A few connections for reading, so that looking at runs never holds up their commits.

    With SQLite each is a process, so more than one are open only while they are needed.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self._turns = threading.Semaphore(_READERS)
        self._free: SimpleQueue[Store] = SimpleQueue()
        self._free.put(Store(location, _OUTAGE_SECONDS))

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Store]:
        with self._turns:
            store = self._take()
            try:
                yield store
            finally:
                if self._free.empty():
                    self._free.put(store)
                else:
                    store.close()

    def _take(self) -> Store:
        with contextlib.suppress(Empty):
            return self._free.get(timeout=_SECONDS_TO_OPEN)
        if isinstance(self._location, Path) and not self._location.exists():  # Opening it would make an empty one.
            raise StoreError(f"the store {self._location} was deleted or moved while it was open")
        return Store(self._location, _OUTAGE_SECONDS)

    def close(self) -> None:
        for _ in range(_READERS):
            self._turns.acquire()
        while not self._free.empty():
            self._free.get().close()


@dataclass
class Served:
    engine: Engine
    folder: WorkflowFolder
    readers: Readers = field(init=False)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    _plans: dict[str, Plan] = field(default_factory=dict)

    def plan_of(self, store: Store, run: RunRecord) -> Plan:
        """The plan of a run's latest try. This blocks."""
        key = store.tries(run.number)[-1].definition
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS_KEPT:
                self._plans.clear()
            plan = self._plans[key] = restore(store.latest_try(run)[1]).plan
        return plan


async def _served(request: Request) -> Served:
    served: Served = request.app.state.served
    return served


Context = Annotated[Served, Depends(_served)]


def needs(role: Role) -> Any:
    async def check(request: Request) -> None:
        if request.scope["role"] < role:
            raise HTTPException(
                403, f"this takes the role {role.name}, and the token's is {request.scope['role'].name}"
            )

    return Depends(check)
