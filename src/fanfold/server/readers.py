"""A few connections for reading, so that looking at runs never holds up their commits.

With SQLite each is a process, so more than one are open only while they are needed.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from queue import Empty, SimpleQueue

from fanfold.errors import StoreError
from fanfold.store.location import Location
from fanfold.store.store import Store

_READERS = 4
_SECONDS_TO_OPEN = 0.05
"""About what another connection takes, and so how long it is better to wait for one that is in use."""
_OUTAGE_SECONDS = 5
"""Someone is waiting for each read, and is better served by an error."""


class Readers:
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
