"""Gives the items of a later try the places that they had before. `comparing.py` says which are the same.

- A list is read whole first, unless it may be endless, since only then is it known which earlier items are gone.
- An item that has had several places keeps the latest. The others are its *aliases*, under which its records are looked
  for too.
- Items that are taken over whole are passed on as `TAKEN_OVER`, and neither they nor their places take part.

The generators here yield `STILL_MATCHING` every few items, so that a long list holds nothing else up.
"""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from fanfold.base.values import Json
from fanfold.document.model import PAGES
from fanfold.errors import StepError
from fanfold.machine.places import STILL_MATCHING, ItemList, Matched, new_place
from fanfold.machine.streams import NOT_YET, BadItem
from fanfold.plan.addresses import split_of
from fanfold.plan.model import Plan
from fanfold.runner.reuse import earlier_items, kept_batches, listed_items, mended_rows
from fanfold.runner.reuse.earlier_items import Earlier, EarlierItems
from fanfold.runner.reuse.edits import Edits
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.kept_batches import Batches
from fanfold.runner.reuse.listed_items import ITEMS_AT_A_TIME, ListedItems
from fanfold.runner.reuse.mended_rows import MendedRows
from fanfold.runner.reuse.takeover import TAKEN_OVER, Takeover
from fanfold.runner.shelf import unpack


class ItemMatcher:
    def __init__(self, index: Index, plan: Plan, try_number: int, takeovers: dict[str, Takeover]) -> None:
        index.database.executescript(earlier_items.TABLE + listed_items.TABLE + kept_batches.TABLE + mended_rows.TABLE)
        self._index, self._try_number, self._takeovers = index, try_number, takeovers
        self.edits = Edits(index)
        self.loaded_bytes = 0
        """How much has been read back of the lists that were read whole. An opened item is held until a commit."""
        self._aliases: dict[str, list[str]] = {}
        """For an item's place, all its places, in the order in which their records are preferred."""
        self._numbers = count()
        splits = [node for each in plan.with_subplans() for node in each.order if node.policy.has_items]
        self._while_loops = {node.id for node in splits if "while" in node.templates}
        self._while_loops -= {node.id for node in splits if "while" not in node.templates}

    def match(self, items: ItemList, values: Iterator[Json]) -> Iterator[Json]:
        takeover, number = self._takeovers.get(items.address), next(self._numbers)
        parents = self.places_of(items.parent)
        earlier = EarlierItems(self._index, number, items, parents, self._try_number, takeover)
        # A try of format 1 that goes on must read and group its items as it began to.
        is_in_order = self._try_number == 0 or (items.may_be_endless and not items.batch_size) or not earlier.tries
        values = takeover.marked(items, values, is_read_whole=not is_in_order) if takeover else values
        if is_in_order:
            branches = self._as_they_come(items, values, earlier)
        else:
            branches = self._as_a_whole(items, values, earlier, ListedItems(self._index, number, self._load))
        return takeover.gathered(branches) if takeover else branches

    def places_of(self, place: str) -> list[str]:
        """Return all the places that a request has had."""
        item = place[: place.rfind("]") + 1]
        # The passes of a `while` are not matched, and go by the item around them.
        while self._aliases and item and split_of(item).rpartition("/")[2] in self._while_loops:
            item = item[: item.rfind("]", 0, -1) + 1]
        return [alias + place[len(item) :] for alias in self._aliases[item]] if item in self._aliases else [place]

    def _as_they_come(self, items: ItemList, values: Iterator[Json], earlier: EarlierItems) -> Iterator[Json]:
        yield from earlier.list_new(columns=None)
        # Format 1 may have records of items that are not known, which only their addresses can find.
        is_placed_by_index = self._try_number == 0 or (self._index.began_in_format_1 and not earlier.tries)
        index, has_waited, takeover = 0, False, self._takeovers.get(items.address)
        for value in values:
            if takeover and takeover.is_waiting:
                has_waited = True
            elif has_waited:  # The index has read on.
                has_waited = False
                earlier.look_at_index()
                yield from earlier.list_new(columns=None)
            is_marker = value is NOT_YET or value is STILL_MATCHING
            if is_marker or value is TAKEN_OVER or type(value) in (StepError, BadItem):
                yield value
            else:
                taken = earlier.take(value, index) if earlier.tries else []
                own = new_place(items.stem, 0, index) if is_placed_by_index else None
                yield Matched(value, self._place_of(taken, own), has_aliases=len(taken) > 1)
            index += not is_marker
        earlier.forget()

    def _as_a_whole(
        self, items: ItemList, values: Iterator[Json], earlier: EarlierItems, listed: ListedItems
    ) -> Iterator[Json]:
        error = yield from listed.read(values, are_batches=bool(items.batch_size))
        if takeover := self._takeovers.get(items.address):
            yield from takeover.wait_for_index()
            earlier.look_at_index()
        is_table = items.node.source not in (None, PAGES)
        yield from earlier.list_new(listed.columns if is_table else None)

        batches = Batches(self._index, listed, items.batch_size) if items.batch_size else None
        last_try = max(earlier.tries)
        for position, value in listed.unmatched():
            taken = earlier.take(value, position)
            if batches:
                batches.add_member(position, taken)
            elif taken:
                in_last_try = taken[0].position if taken[0].try_number == last_try else None
                listed.set_place(position, self._place_of(taken), in_last_try)
            if position % ITEMS_AT_A_TIME == 0:
                yield STILL_MATCHING
        if batches:
            for kept, alias in batches.keep_whole_ones():
                self._aliases.setdefault(kept, [kept]).append(alias)
        elif is_table and items.key_of is None:
            yield from MendedRows(self._index, listed, earlier, takeover.earlier_indexes if takeover else ()).find()

        has_gone_calls = self.edits.note_gone(items, earlier.gone() if items.key_of is None else [])
        for index, (branch, is_edited) in enumerate((batches or listed).branches()):
            if type(branch) is Matched and branch.place in self._aliases:
                branch = replace(branch, has_aliases=True)
            if has_gone_calls and type(branch) is Matched:
                seen_in = "" if branch.place is None or is_edited else earlier.seen_in(branch.place)
                self.edits.note_present(f"{items.address}[{index}]", seen_in, branch.value)
            yield branch
        earlier.forget()
        listed.forget()
        if error is not None:
            yield error

    def _place_of(self, taken: list[Earlier], own: str | None = None) -> str | None:
        place = own or (taken[0].place if taken else None)
        if place is not None and len(taken) > (own is None):
            # What a success rests on is preferred, and after that the oldest, which a later one may have repeated.
            succeeded = [each.place for each in taken if each.is_done]
            places = [*succeeded, *(each.place for each in taken[::-1]), place]
            # Another split that has this place too may still be looking for its own steps' records.
            self._aliases[place] = list(dict.fromkeys(places + self._aliases.get(place, [])))
        return place

    def _load(self, packed: bytes) -> Json:
        self.loaded_bytes += len(packed)
        return unpack(packed)[0]
