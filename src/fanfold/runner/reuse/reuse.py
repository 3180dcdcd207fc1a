"""Answers requests from what earlier tries recorded.

- A record is found by what was asked: the place and the fingerprint. So it goes to its own item, and to no other.
- Records are given back in the order in which they were first made, and before any step really runs, so a race that
  was decided comes out the same way.
- A step that has been undone has no record, and gets a new idempotency key.
- A failure or a timeout is given back only if the workflow handled it.
- A wait's answer and a file's items are given back only if no step before them has run anew.
- Pages are given back only if their listing had ended.
"""

import heapq
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import product

from fanfold.document.model import is_page_step
from fanfold.machine.effects import Kind, Request
from fanfold.machine.pages import FIRST_PAGE
from fanfold.machine.places import first_seen
from fanfold.runner.job import Job
from fanfold.runner.replay import History
from fanfold.runner.reuse.earlier_deeds import EarlierDeeds
from fanfold.runner.reuse.index import Index, Record, chunk_fingerprint
from fanfold.runner.reuse.item_files import RecordedFiles
from fanfold.runner.reuse.lineage import Lineage
from fanfold.runner.reuse.matching import ItemMatcher
from fanfold.runner.reuse.takeover import Takeover
from fanfold.store.records import AT_REST, Entry, Event, ItemFile


class Reuse:
    def __init__(
        self, index: Index, job: Job, takeovers: dict[str, Takeover], read_again: Callable[[], Awaitable[None]]
    ) -> None:
        """This blocks. `read_again` has the index read what it had left out for items that are not taken over."""
        self.matcher = ItemMatcher(index, job.plan, job.settings.try_number, takeovers)
        self._takeovers, self._read_again = list(takeovers.values()), read_again
        self._index, self._settings = index, job.settings
        self._lineage = Lineage(index, job.plan)
        self.files = RecordedFiles(index, self._lineage, job.writer.folder, job.settings.try_number)
        self._matched: list[tuple[int, int, Record, Request]] = []
        self._to_run: list[Request] = []
        self._recorded_reads: set[str] = set()
        """The addresses of the splits that are taking recorded items."""
        self.deeds = EarlierDeeds(index, self.matcher.places_of, self._records)
        self._askings: dict[Request, str] = {}
        self.given: Counter[str] = Counter()
        """How many records of each step have been given back one by one."""

    def close(self) -> None:
        self._index.close()
        for takeover in self._takeovers:
            takeover.close()

    # Taking items over whole

    async def read_on(self) -> None:
        """Call this between turns."""
        if any(takeover.is_waiting for takeover in self._takeovers):
            await self._read_again()

    def take_references(self) -> list[Entry]:
        return [entry for takeover in self._takeovers for entry in takeover.take_references()]

    def count_reused(self) -> Counter[str]:
        """By step."""
        whole = {node.id: each.count for each in self._takeovers for node in each.finished.split.chain if node.is_step}
        return self.given + Counter(whole)

    # Giving records back

    def offer(self, requests: list[Request]) -> None:
        for request in requests:
            if (record := self._usable_record(request) if request.is_open else None) is None:
                self._to_run.append(request)
            else:
                heapq.heappush(self._matched, (record.origin, request.number, record, request))

    def next_position(self) -> int:
        return self._matched[0][2].position if self._matched else AT_REST

    def next_answer(self) -> tuple[Request, Entry] | None:
        """The earliest record that answers an open request."""
        while self._matched:
            _, _, record, request = heapq.heappop(self._matched)
            if request.is_open:
                return request, self._index.entry_of(record)
        return None

    def refuse(self, request: Request) -> None:
        """The record that `next_answer` gave for this request will not do."""
        self._to_run.append(request)

    def take_unanswered(self) -> list[Request]:
        """Return the requests that must really be carried out, unless records have yet to be given back.

        Raises `Conflict` if one of them might repeat a call (see `edits.py`), or read the wrong items.
        """
        if self._matched:
            return []
        requests = sorted((request for request in self._to_run if request.is_open), key=lambda request: request.number)
        self._to_run = []
        for request in requests:
            if (
                request.kind == Kind.STEP
                and not (request.is_cleanup or request.is_unwanted)
                and not self.is_forced(request)
            ):
                self.matcher.edits.check(request)
            elif request.kind == Kind.READ and request.argument["source"] == "file" and not request.argument["cursor"]:
                self.files.check_reading(request, self.is_forced(request))
        return requests

    def answered(self, request: Request, entry: Entry) -> None:
        """Call this for every answer that the machine is given, from wherever it comes."""
        if request.node.nested:
            self.deeds.answered(request, entry)
        if entry.origin and request.kind == Kind.STEP:
            self.given[request.node_path] += 1
        if request.node_path in self._lineage.watched:
            reused = (record for record in self._records(request) if record.origin == entry.origin)
            self._lineage.note(request, next(reused, None))
        elif request.kind == Kind.READ and entry.origin:
            self._recorded_reads.add(request.address)
        if entry.origin and request.address.endswith(FIRST_PAGE):
            self._recorded_reads.add(request.address.rpartition(".")[0])

    def notes(self) -> list[str]:
        """Say what has been reused although the user might not expect it."""
        notes, reused = list(self.files.notes.values()), self.count_reused()
        for path, change in self._settings.kept_changes.items():
            if count := reused[path]:
                results = "1 result from before that was" if count == 1 else f"{count:,} results from before that were"
                notes.append(f"{path}: {change}; {results} kept")
        return notes

    # What else earlier tries say about a request

    def is_forced(self, request: Request) -> bool:
        """Whether this very try has been told to run it again."""
        forced_in = self._index.reruns.forced_in(request.node_path, self.matcher.places_of(request.place))
        return forced_in == self._settings.try_number

    def key_parts(self, request: Request) -> tuple[str, str]:
        """Return the place on which a step's idempotency key rests, and what tells it from an earlier call.

        A step that is forced or was undone needs a new key, which rests on the entry of that success or undo. No other
        item has that entry, so the node's path can then stand in for the place, which may change.
        """
        records = [] if self._settings.is_format_1 else self._records(request)
        for record in records:
            if record.success_try is not None and self._is_forced_after(record.success_try, request):
                return request.node_path, str(record.success)
        if origin := self._latest_undo(request):
            return request.node_path, f"undo {origin}"
        # A call that failed may yet have had its effect, so it keeps the key of the place that it had then.
        return min(records, key=lambda record: record.first_try).place if records else request.place, ""

    def is_possibly_done(self, request: Request) -> bool:
        return any(record.event == Event.BEGUN for record in self._records(request))

    def take_asking(self, request: Request) -> str | None:
        """Return the id of an earlier asking that is still open, and is still the same question."""
        return self._askings.pop(request, None)

    def history_of(self, request: Request) -> History | None:
        """Return how a step has fared in the crashes of a `map`, or None if it cannot have been the cause."""
        if not self._is_after_a_crash or first_seen(request.place) == self._settings.try_number:
            return None
        sql = "SELECT was_alone FROM starts WHERE place = ? AND fingerprint = ? ORDER BY try"
        starts = self._index.database.execute(sql, (request.place, request.fingerprint)).fetchall()
        return History(starts=len(starts), was_alone=bool(starts and starts[-1][0]))

    @property
    def _is_after_a_crash(self) -> bool:
        """A `map` cannot be resumed, so its new try has to do what a resume would."""
        return self._index.has_died and self._settings.is_fed

    # Choosing a record

    def _records(self, request: Request) -> list[Record]:
        if request.kind == Kind.READ:
            return self._latest_chunk(request)
        places = self.matcher.places_of(request.place)
        found = [record for place in places if (record := self._index.find(place, request.fingerprint))]
        # Its item may have had several places, and have been undone at another.
        undone = self._latest_undo(request) if found else 0
        return [record for record in found if record.origin > undone] if undone else found

    def _latest_chunk(self, request: Request) -> list[Record]:
        """Its split may have read the file under another name."""
        own, asked = request.node.id, chunk_fingerprint(request.argument)
        earlier = [each.path.rpartition("/")[2] for each in self._index.splits.before(request.node_path)]
        places = product(dict.fromkeys([own, *earlier]), self.matcher.places_of(request.place))
        found = filter(None, (self._index.find(place.removesuffix(own) + name, asked) for name, place in places))
        return heapq.nlargest(1, found, key=lambda record: record.try_number)

    def _latest_undo(self, request: Request) -> int:
        """For an undo, that is of its own step."""
        if not self._index.has_undone:
            return 0
        place = request.place.rpartition("/")[0] if request.kind == Kind.UNDO else request.place
        return self._index.latest_undo(self.matcher.places_of(place), request.fingerprint)

    def _usable_record(self, request: Request) -> Record | None:
        if (
            request.is_cleanup
            or request.kind == Kind.WRITE
            or (request.kind == Kind.READ and request.argument["source"] != "file")
        ):
            return None
        for record in self._records(request):
            if not self._is_forced_after(record.try_number, request) and self._stands(record, request):
                return record
        return None

    def _is_forced_after(self, try_number: int, request: Request) -> bool:
        forced_in = self._index.reruns.forced_in(request.node_path, self.matcher.places_of(request.place))
        return forced_in is not None and forced_in > try_number

    def _stands(self, record: Record, request: Request) -> bool:
        if request.kind == Kind.READ and request.argument["cursor"] is not None:
            return request.address in self._recorded_reads
        if is_page_step(request.node.id) and not self._takes_recorded_pages(request, record):
            return False
        if request.kind in (Kind.READ, Kind.WAIT) and not self._lineage.is_unbroken(request, record):
            return False
        if request.kind == Kind.READ:
            file = ItemFile.of_chunk(bytes(self._index.entry_of(record).output))
            return file is not None and self.files.are_taken(request, file, record.try_number)
        if record.event == Event.ASKED:
            self._askings[request] = self._index.entry_of(record).value()
            return False
        if (
            request.node.is_late
            and request.node.reads_address
            and self._index.entry_of(record).address != request.address
        ):
            return False
        if record.event == Event.DONE and request.kind != Kind.TIMEOUT:
            return True
        if self._is_after_a_crash and (error := self._index.entry_of(record).error()) and error.type == "Crashed":
            return True
        return record.is_usable and not self._index.reruns.are_failures_rerun_after(record.try_number)

    def _takes_recorded_pages(self, request: Request, record: Record) -> bool:
        """The cursors of a listing that did not end may have expired, and its pages may have shifted since."""
        is_in_turn = request.address.endswith(FIRST_PAGE) or request.address.rpartition(".")[0] in self._recorded_reads
        return is_in_turn and self._index.is_of_ended_listing(record)
