"""Finds the wait that a signal is meant for.

In a retry an address may stand for another item than it did, so each asking of a wait also has an id. Whoever answers
by id answers the very question that they saw, or is refused.
"""

import secrets

from fanfold.errors import Conflict, NotFound
from fanfold.machine.effects import Kind
from fanfold.store.queries import JournalFilter, Queries, RunRecord, TryRecord
from fanfold.store.records import Event

ID_PREFIX = "ask:"
"""No node's id has a colon."""


def new_id() -> str:
    return ID_PREFIX + secrets.token_hex(5)


def address_of(store: Queries, run: RunRecord, asking: str) -> str:
    """Return the address at which the latest try asks the question with this id."""
    for record in reversed(store.tries(run.number)):
        for _, entries in store.journal_rows(record.key, 0, JournalFilter(f'"{Event.ASKED}"', f'"{asking}"')):
            for entry in entries:
                if entry.event != Event.ASKED or entry.value() != asking:
                    continue
                if record.key == run.try_key:
                    return entry.address
                raise Conflict(
                    f"{asking} was asked in an earlier try of run {run.id}, and is not open in this one; "
                    f"`fanfold show {run.id}` lists the waits that are"
                )
    raise NotFound(f"run {run.id} has no wait with the id {asking}; `fanfold show {run.id}` lists the open ones")


def check_address(store: Queries, run: RunRecord, address: str) -> None:
    """Refuse an address at which an earlier try asked about another item."""
    *earlier, latest = store.tries(run.number)
    if not earlier or "[" not in address or latest.settings.is_format_1:
        return
    place, asking = _asked_at(store, latest, address)
    for record in reversed(earlier):
        earlier_place, earlier_asking = _asked_at(store, record, address)
        if earlier_place is None or earlier_place == place:
            continue
        before = f"an earlier try of run {run.id} asked at {address}" + (
            f" ({earlier_asking})" if earlier_asking else ""
        )
        if place is None:
            raise Conflict(f"{before}, and this one has not yet; answer once it has, as it may be about another item")
        fix = f"to answer what it asks now, signal {asking}" if asking else "what it asks now has been answered"
        raise Conflict(f"{before} about another item; {fix}; `fanfold show {run.id}` lists each open wait with its id")


def _asked_at(store: Queries, record: TryRecord, address: str) -> tuple[str | None, str | None]:
    """Return the place of the wait that a try had at an address, and the id of its asking, as far as it had them."""
    entries = [entry for entry in store.all_entries(record.key, address) if entry.kind == Kind.WAIT]
    asking = next((entry.value() for entry in entries if entry.event == Event.ASKED), None)
    if entries:
        return entries[0].place or address, asking
    # Store format 1 has an open wait only in its snapshot.
    is_open = record.settings.is_format_1 and any(wait.address == address for wait in store.progress(record.key).waits)
    return address if is_open else None, None
