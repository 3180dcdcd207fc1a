"""Makes the engine lose its store at a chosen commit, which leaves behind what a crash there would."""

import contextlib
from unittest import mock

import fanfold
from fanfold.store.store import Store


@contextlib.contextmanager
def crashing(should_crash, *, after=False):
    """Crash before, or just after, the first commit for which `should_crash(batches)` holds."""
    commit = Store.commit
    crashed = []

    def commit_or_crash(store, batches):
        if not crashed and not should_crash(batches):
            return commit(store, batches)
        if after and not crashed:
            commit(store, batches)
        crashed.append(True)
        raise fanfold.StoreError("crash")

    with (
        mock.patch.object(Store, "commit", commit_or_crash),
        mock.patch.object(Store, "start_commit", return_value=None),
        contextlib.suppress(fanfold.StoreError),
    ):
        yield crashed


def records(address):
    return lambda batches: any(e.address == address for batch in batches for e in batch.entries + batch.references)
