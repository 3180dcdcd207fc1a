"""Finds how one step has fared in each try of its run, wherever its item stood then."""

import msgspec

from fanfold.base.values import encode
from fanfold.machine.places import first_address, first_seen
from fanfold.plan.addresses import items_around, split_of
from fanfold.store.queries import JournalFilter, Queries, TryRecord
from fanfold.store.records import Entry, Event
from fanfold.store.steps import Step, gather_steps


class _Opened(msgspec.Struct):
    indexes: list[int]
    places: list[str]


def history_of(store: Queries, tries: list[TryRecord], address: str) -> tuple[list[Step], Step | None]:
    """Return what the earlier tries have of the step that the latest has at this address, and what that has."""
    *earlier, latest = tries
    entries = list(store.all_entries(latest.key, address))
    step = gather_steps(entries).get(address)
    if not earlier:
        return [], step
    place = entries[0].request_place if entries else _unrecorded_place(store, latest, address)
    found = (gather_steps(_entries_at(store, record, place, address)) for record in earlier)
    return [each for steps in found for each in steps.values()], step


def _unrecorded_place(store: Queries, record: TryRecord, address: str) -> str:
    """It follows from the innermost item around it that has been opened."""
    for item in reversed(items_around(address)):
        split, index = split_of(item), int(item.rpartition("[")[2][:-1])
        wanted = JournalFilter(topic=f'["{Event.OPENED}",', mention=encode(split).decode())
        for _, entries in store.stored_rows(record.key, 0, wanted):
            for entry in entries:
                if (entry.event, entry.address) == (Event.OPENED, split):
                    opened = msgspec.json.decode(entry.output, type=_Opened)
                    if opened.places and index in opened.indexes:
                        return opened.places[opened.indexes.index(index)] + address[len(item) :]
    return address


def _entries_at(store: Queries, record: TryRecord, place: str, address: str) -> list[Entry]:
    """To look at an address is quick, so the item's latest and its first are tried before the journal is searched."""
    for guess in dict.fromkeys([address, first_address(place)]):
        if entries := [entry for entry in store.all_entries(record.key, guess) if entry.request_place == place]:
            return entries
    if "[" not in place or record.settings.try_number < max(first_seen(place), 1):
        return []
    rows = store.stored_rows(record.key, 0, JournalFilter(mention=encode(place).decode()))
    return [entry for _, entries in rows for entry in entries if entry.request_place == place]
