"""Keeps track of the calls that steps with an `undo` made in earlier tries which did not succeed.

- Such a call *stands* until it is undone, or this try takes it over.
- If its step is now asked something else, it is undone first (see `machine/replacing.py`). But a step is undone only
  after those that followed it, and this try may yet take those over. So if any of them stands, the call stays.
- Those that still stand when the try is over are named in its summary.
"""

from collections.abc import Callable

from msgspec.structs import replace

from fanfold.base.exact import decode_exactly
from fanfold.base.values import Json
from fanfold.machine.effects import Kind, Request
from fanfold.plan.addresses import items_around
from fanfold.runner.reuse.index import Index, Record
from fanfold.store.records import Entry, Event

_MOST_NAMED = 20
_STANDING = "FROM deeds JOIN records USING (place, fingerprint) WHERE event IN ('done', 'begun')"
_LAST_PLACE = "\U0010ffff"


class EarlierDeeds:
    def __init__(
        self, index: Index, places_of: Callable[[str], list[str]], records: Callable[[Request], list[Record]]
    ) -> None:
        self._index, self._execute, self._places_of, self._records = index, index.database.execute, places_of, records
        self._stems: dict[str, list[str]] = {}

    def to_replace(self, request: Request) -> Json:
        """Return what the machine needs to undo one, or None."""
        for place in self._places_of(request.place):
            sql = "SELECT fingerprint, form, pickles FROM deeds WHERE place = ? AND fingerprint != ?"
            for asked, *reads in self._execute(sql, (place, request.fingerprint)).fetchall():
                for record in self._records(replace(request, fingerprint=asked)):
                    if record.event == Event.DONE and not self._is_followed(record, request):
                        entry = self._index.entry_of(record)
                        output = decode_exactly(entry.output, entry.pickles, self._index.pickler)
                        return {"fingerprint": asked, "output": output, "reads": self._index.value_of(*reads)}
        return None

    def answered(self, request: Request, entry: Entry) -> None:
        asked = entry.value()["fingerprint"] if entry.event == Event.REPLACED else request.fingerprint
        for place in self._places_of(request.place) if request.kind == Kind.STEP else ():
            self._execute("DELETE FROM deeds WHERE place = ? AND fingerprint = ?", (place, asked))

    def standing(self, event: str) -> list[str]:
        """Return the addresses, as they were, of those that are `DONE`, or have only `BEGUN`."""
        sql = f"SELECT place, fingerprint {_STANDING} AND event = ? ORDER BY origin LIMIT {_MOST_NAMED + 1}"
        records = filter(None, (self._index.find(*row) for row in self._execute(sql, (event,)).fetchall()))
        addresses = [self._index.entry_of(record).address for record in records]
        return addresses[:_MOST_NAMED] + ["more"] * (len(addresses) > _MOST_NAMED)

    def _is_followed(self, record: Record, request: Request) -> bool:
        """Any later call may have followed it, except in the items that run beside its outermost one."""
        ranges, around = [("", _LAST_PLACE)], items_around(record.place)
        splits = [region.split for region in request.node.region.outwards() if region.split and region.is_item]
        if around and len(splits) == len(around) and splits[-1].policy.has_parallel_items:
            stems = self._stems_of(request.node_path.removesuffix(request.node.id) + splits[-1].id)
            between = zip(["", *(stem + _LAST_PLACE for stem in stems)], [*stems, _LAST_PLACE], strict=True)
            ranges = [*between, (f"{around[0]}/", f"{around[0]}0")]
        sql = f"SELECT 1 {_STANDING} AND deeds.place >= ? AND deeds.place < ? AND origin > ?"
        return any(self._execute(sql, (*bounds, record.origin)).fetchone() for bounds in ranges)

    def _stems_of(self, split_path: str) -> list[str]:
        """Return how the places of an outermost split's items begin, in order. It may have had several names."""
        if split_path not in self._stems:
            sql = "SELECT DISTINCT substr(place, 1, instr(place, '[')) FROM items WHERE parent = '' AND node = ?"
            paths = {execution.path for execution in self._index.splits.before(split_path)}
            self._stems[split_path] = sorted({stem for path in paths for (stem,) in self._execute(sql, (path,))})
        return self._stems[split_path]
