"""What is written down about a run. These shapes are part of the store's format."""

import os
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from fanfold.base.exact import NO_PICKLES
from fanfold.base.function_fingerprints import Fingerprints
from fanfold.base.ranges import Ranges, from_ranges
from fanfold.base.values import Json, decode
from fanfold.errors import StepError
from fanfold.machine.failures import FailureRecord
from fanfold.machine.snapshots import Snapshot
from fanfold.machine.state import MachineSettings

Status = Literal["running", "waiting", "succeeded", "failed", "cancelled", "interrupted"]
FINAL: tuple[Status, ...] = ("succeeded", "failed")

NULL = NO_PICKLES
"""An entry leaves out a field that has this very object."""

AT_REST = 0
AT_ONCE = -1
"""The positions of an entry that was made with the machine at rest, and of one that did not wait for the machine."""

FROM_CACHE = 0
"""The attempt of an entry for which no call was made."""


class RecordedFunction(Struct, frozen=True, array_like=True):
    """What a try knows of a step's function, to tell later whether that has changed."""

    name: str
    fixed: str
    """Stands for what a `partial` has fixed."""
    fingerprints: Fingerprints


class RunSettings(MachineSettings, frozen=True, kw_only=True, omit_defaults=True):
    """How one try of a run was started."""

    folder: str
    """What data paths are relative to."""
    store_folder: str
    """Where the store lay, to tell when the project has moved."""
    concurrency: int | None = None
    """As the caller gave it, if at all."""
    ray: str | None = None
    run_in: str | None = None
    """Where every Python step runs, whatever its node says."""
    rerun: tuple[str, ...] = ()
    """Paths of nodes, and addresses as they were in the try before."""
    rerun_handled: bool = False
    functions: dict[str, RecordedFunction] = msgspec.field(default_factory=dict)
    """By the path of their node."""
    splits: dict[str, list[str]] = msgspec.field(default_factory=dict)
    """The steps inside each split that has items. A later try knows a split by these, and not by its name."""
    kept_changes: dict[str, str] = msgspec.field(default_factory=dict)
    """For each node whose earlier results are kept although its function has changed, what differs."""
    changed_budgets: dict[str, tuple[float | None, float | None]] = msgspec.field(default_factory=dict)
    """For a pool, the budget that the workflow declares, and the one that stands in for it until that is edited."""


class Event:
    """What a journal entry says. These are plain text, for speed."""

    DONE = "done"
    FAILED = "failed"
    RETRYING = "retrying"
    """An attempt failed, and another follows."""
    LATE = "late"
    """A step succeeded after it was cancelled or had timed out."""
    STARTED = "started"
    """An attempt is about to start. Written only after a crash, to find a step that causes them."""
    BEGUN = "begun"
    """A step that has an `undo`, or an undo, is about to make its call. Without an answer it is possibly done.

    A step's output is what its undo would read.
    """
    WITHDRAWN = "withdrawn"
    """A step that has an `undo` was no longer wanted, and has ended without success. The output says why."""
    REPLACED = "replaced"
    """A step has an earlier try's call to undo first. See `machine/replacing.py`."""
    STUCK = "stuck"
    """An undo has failed. This is no answer, so the undo is still to be done."""
    DUE = "due"
    """`on_failure` is about to be told the output."""
    ASKED = "asked"
    """A wait has begun. The output is the id of this asking of it."""
    OPENED = "opened"
    """A split has opened items. The output is an `OpenedItems`."""
    TAKEN = "taken"
    """A split has taken over items that an earlier try finished. The output is a `Reference`."""
    LISTED = "listed"
    """The last of a split's pages has been fetched."""
    CLOCK = "clock"
    """The machine has come this far, and its new timers start now."""
    STOPPED = "stopped"
    """The run was stopped in good order, so the steps in flight did not crash it."""
    PARKED = "parked"
    """The run was left to wait for its timers, which go on running."""
    ABORTED = "aborted"
    """The run was stopped, and its work thrown away. The output is an `Abort`."""

    ANSWERS = (DONE, FAILED, WITHDRAWN, REPLACED)
    FAILURES = (FAILED, WITHDRAWN, STUCK)
    ABOUT_THE_RUN = (CLOCK, STOPPED, PARKED)


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    event: str
    kind: str
    """The kind of request. This and the next three are empty in an entry about the whole run."""
    node: str
    address: str
    fingerprint: str
    started: float
    ended: float
    output: Raw = NULL
    """The value, or the failure. For an entry about the whole run, how long the run has been driven."""
    input: Raw = NULL
    attempt: int = 1
    label: str | None = None
    position: int = AT_REST
    """How much work the machine had done, if it still had items to open. See `runner/driver.py`."""
    is_cleanup: bool = False
    """It was asked for after the run was stopped, so neither `resume` nor `retry` heeds it."""
    origin: int = 0
    """Which entry of an earlier try this one reuses."""
    retry_at: float = 0
    pickles: Raw = NULL
    """The exact parts of `output`. See `base/exact.py`."""
    place: str = ""
    """The request's place, where that is not its address."""
    is_format_1: bool = False
    """0.1.0 made it, and so kept only the JSON form of its output."""
    is_final: bool = False
    """It was part of a try that succeeded, so it is never undone."""

    @property
    def request_place(self) -> str:
        return self.place or self.address

    @property
    def log(self) -> str:
        """The end of what the attempt printed and logged."""
        return ""

    def with_log(self, log: str) -> "Entry":
        """Call this on an entry that has none."""
        return LoggedEntry(**msgspec.structs.asdict(self), log=log) if log else self

    def value(self) -> Json:
        return decode(self.output)

    def error(self) -> StepError | None:
        if self.event not in Event.FAILURES:
            return None
        return msgspec.json.decode(self.output, type=FailureRecord).as_error()


class LoggedEntry(Entry):
    """Even an empty field takes room in the journal, so only those with a log have this. All are read as such."""

    log: str = ""


class Reference(Struct, frozen=True, omit_defaults=True):
    """Stands in a journal for copies of what an earlier try recorded of some items."""

    indexes: Ranges
    steps: list[str]
    """The ids of the steps in each item."""
    recipe: str
    first_row: int
    last_row: int
    """Their entries lie in these rows of the journal and between them, and are no references themselves."""
    is_final: bool
    moved_from: Ranges | None = None
    """The items' indexes in those rows, in the same order, if these differ from `indexes`."""

    @property
    def recorded_indexes(self) -> Ranges:
        return self.moved_from or self.indexes

    def moves(self) -> dict[int, int]:
        """Each item's index here, by the one that it has in those rows."""
        return dict(zip(from_ranges(self.recorded_indexes), from_ranges(self.indexes), strict=True))

    @staticmethod
    def of(entry: Entry) -> "Reference":
        return msgspec.json.decode(entry.output, type=Reference)


class Abort(Struct, frozen=True):
    """Why a run's work is thrown away, and so how it ends if that can all be undone."""

    status: Status
    error: FailureRecord
    spares_batches: bool = False


class Example(Struct):
    address: str
    item: str | None


class Span(Struct):
    """When a node, or one step, was at work."""

    node: str
    started: float
    ended: float
    address: str | None = None
    item: str | None = None


ItemGroup = tuple[str, list[int], list[str | None]]
"""Items that ended alike: what stands before their indexes in an address, the indexes, and any labels."""


class Cause(Struct):
    """Failures of one node with the same type and nearly the same message."""

    id: str
    node: str
    type: str
    message: str
    traceback: str | None
    count: int
    examples: list[Example]
    messages_differ: bool = False


class Spending(Struct):
    pool: str
    spent: float
    """By all the run's tries."""
    budget: float | None


class Pause(Struct):
    """A wait that a service has asked for: of a pool, or of a node that has none."""

    until: float
    pool: str | None = None
    key: str | None = None
    node: str | None = None


class Progress(Snapshot, Struct):
    """How far a run has got: its machine's snapshot, and what only the runner knows."""

    causes: list[Cause] = []
    running: list[str] = []
    spans: list[Span] = []
    slowest: list[Span] = []
    in_flight: list[Span] = []
    """The first few steps that are running."""
    idle: list[Span] = []
    """The first few waits and delays that are open."""
    cut_off: list[Span] = []
    """The first few steps, waits and delays that were cancelled after they had begun."""
    unlisted_cut_off: int = 0
    abandoned: dict[str, tuple[int, str]] = {}
    """For each node, how many of its attempts would not stop, and the address of the first."""
    finishing: int = 0
    """How many calls that were cancelled or timed out are still running in threads."""
    driven_seconds: float = 0
    is_later_try: bool = False
    reused: int = 0
    """How many steps' results have been taken over from earlier tries."""
    cache_hits: dict[str, int] = {}
    """By node."""
    spending: list[Spending] = []
    pauses: list[Pause] = []
    failed_undos: list[FailureRecord] = []
    possibly_done: list[str] = []
    """The addresses of steps with an `undo` that were cut off, so that nobody knows whether they had their effect."""
    other_files: list[str] = []
    """The nodes that have worked out a file's name, and found no table there. See `steps/python/tables.py`."""
    is_aborted: bool = False
    wake_at: float | None = None
    """If it is parked: when its next timer is due."""

    def final_totals(self) -> dict[str, int]:
        return {node.node: node.total for node in self.nodes if node.is_total_final and node.total is not None}


class Ending(Struct, frozen=True):
    """How a process left a run."""

    status: Status
    output: bytes = b""
    """The result as JSON, if it succeeded."""
    error: FailureRecord | None = None
    pickles: Raw = NULL
    wake_at: float | None = None


class ItemFile(Struct, frozen=True):
    """A file that a try takes items from. The fields are the columns of the table `item_files`, in their order."""

    path: str
    sha256: str
    is_read_through: bool
    written_sha256: str | None = None
    """What the try has been about to put in its place."""
    left_sha256: str | None = None
    """How the try left it, if that is known and may differ. It is empty if the file was gone."""
    was_edited: bool = False
    """When the try began, it was not as the one before had left it."""

    @property
    def digests(self) -> tuple[str | None, ...]:
        """All that the try may have left it with."""
        return self.sha256, self.written_sha256, self.left_sha256

    @staticmethod
    def of_chunk(encoded: bytes) -> "ItemFile | None":
        chunk = msgspec.json.decode(encoded, type=_ChunkHeading)
        return chunk.file and ItemFile(os.path.normpath(chunk.file[0]), chunk.file[1], chunk.cursor is None)


class _ChunkHeading(Struct):
    file: tuple[str, str] | None
    cursor: Json


class FinishingCall(Struct, frozen=True):
    """A step's call that was still running in a thread when its run was left."""

    try_key: int
    node: str
    address: str
    place: str
    fingerprint: str
    pid: int


class Message(Struct, frozen=True):
    """A signal, or with an empty address a request to cancel, left for a run's owner."""

    number: int
    address: str
    sent: float
    data: Raw = NULL
    failure: str | None = None

    @property
    def asks_to_undo(self) -> bool:
        return not self.address and bytes(self.data) == b"true"
