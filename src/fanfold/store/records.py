"""What is written down about a run. These shapes are part of the store's format."""

from typing import Literal

from msgspec import Raw, Struct

Status = Literal["running", "waiting", "succeeded", "failed", "cancelled", "interrupted"]
FINAL: tuple[Status, ...] = ("succeeded", "failed")

NULL = Raw(b"null")


class Setup(Struct, frozen=True, omit_defaults=True):
    """How one try of a run was started."""

    semantics: int
    folder: str
    """What data paths are relative to."""
    store_folder: str
    """Where the store lay, to tell when the project has moved."""
    cpus: int
    open_items: int
    concurrency: int | None = None
    """As the caller gave it, if at all."""
    item_limit: int | None = None
    is_fed: bool = False
    """Its items come from the caller, so only the caller can go on with it."""
    is_sampled: bool = False
    ray: str | None = None
    run_in: str | None = None
    """Where every Python step runs, whatever its node says."""
    rerun: tuple[str, ...] = ()
    rerun_handled: bool = False


class Event:
    """What a journal entry says. Only the first two are answers to the machine. Plain text, for speed."""

    DONE = "done"
    FAILED = "failed"
    RETRYING = "retrying"
    """An attempt failed, and another follows."""
    LATE = "late"
    """A step succeeded after it was cancelled or had timed out."""
    STARTED = "started"
    """An attempt is about to start. Written only after a crash, to find a step that causes them."""
    CLOCK = "clock"
    """The machine has come this far, and its new timers start now."""
    LISTED = "listed"
    """Like `clock`, and the items that have ended so far are in the store."""
    STOPPED = "stopped"
    """The run was stopped in good order, so the steps in flight did not crash it."""


class Entry(Struct, array_like=True, gc=False):
    event: str
    kind: str
    """The kind of request."""
    node: str
    address: str
    tick: int
    request: int
    fingerprint: str
    started: float
    ended: float
    output: Raw = NULL
    """The value, or the fault. For an entry about the whole run, how long the run has been driven."""
    input: Raw = NULL
    attempt: int = 1
    label: str | None = None
    origin: int = 0
    """Which entry of an earlier try this one reuses."""
    is_cleanup: bool = False
    """It happened after the run was stopped, so neither `resume` nor `retry` heeds it."""
    retry_at: float = 0


class FailureRecord(Struct, frozen=True):
    number: int
    address: str
    node: str
    item: str | None
    type: str
    message: str
    cause: str | None
    """What it is grouped under. None for a failure that only passes another on."""
    is_handled: bool
    taken_by: str | None


class RunError(Struct, frozen=True):
    """Why a run failed."""

    type: str
    message: str
    address: str | None = None
    item: str | None = None
    traceback: str | None = None


class NodeProgress(Struct, omit_defaults=True):
    """For a `for_each` or `loop`, these count its items."""

    node: str
    type: str
    done: int = 0
    running: int = 0
    waiting: int = 0
    failed: int = 0
    skipped: int = 0
    cancelled: int = 0
    total: int | None = None
    is_total_final: bool = False
    """The split has run once, and its source said beforehand how many branches there are."""
    estimate: int | None = None
    """About how many items there will be, while a file is still being read."""


class JoinProgress(Struct):
    address: str
    type: str
    arrived: int
    failed: int
    skipped: int
    total: int | None
    needed: int | None
    waiting_for: list[str]
    """The first few branches that are under way."""


class WaitProgress(Struct):
    address: str
    message: str | None
    item: str | None


class Example(Struct):
    address: str
    item: str | None


class OpenItem(Struct):
    node: str
    address: str
    item: str | None


class Span(Struct):
    """When a node, or one step, was at work."""

    node: str
    started: float
    ended: float
    address: str | None = None
    item: str | None = None


ListedRoll = tuple[str, list[int], list[str | None]]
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


class Progress(Struct):
    """How far a run has got. Lists of things that can be many hold the first few."""

    nodes: list[NodeProgress] = []
    causes: list[Cause] = []
    joins: list[JoinProgress] = []
    open_joins: int = 0
    waits: list[WaitProgress] = []
    open_waits: int = 0
    running: list[str] = []
    open_items: list[OpenItem] = []
    closed_edges: dict[int, int] = {}
    """How often each of the main workflow's edges, by number, was skipped or failed."""
    spans: list[Span] = []
    slowest: list[Span] = []
    samples: dict[str, str] = {}
    """If they were asked for: the start of each node's latest output, as JSON."""
    notes: list[str] = []
    """What else the user should know, such as the rows that were skipped in an item file."""
    abandoned: dict[str, tuple[int, str]] = {}
    """For each node, how many of its attempts would not stop, and the address of the first."""
    finishing: int = 0
    """How many calls that were cancelled or timed out are still running in threads."""
    handled: int = 0
    tolerated: int = 0
    skipped_items: int = 0
    driven_seconds: float = 0

    def final_totals(self) -> dict[str, int]:
        return {node.node: node.total for node in self.nodes if node.is_total_final and node.total is not None}


class Ending(Struct, frozen=True):
    """How a process left a run."""

    status: Status
    output: bytes = b""
    """The result as JSON, if it succeeded."""
    error: RunError | None = None


class ItemFile(Struct, frozen=True):
    """A file that a try takes items from."""

    path: str
    sha256: str
    is_read_through: bool


class FinishingCall(Struct, frozen=True):
    """A step's call that was still running in a thread when its run was left."""

    try_key: int
    node: str
    address: str
    fingerprint: str


class Message(Struct, frozen=True):
    """A signal, or with an empty address a request to cancel, left for a run's owner."""

    number: int
    address: str
    sent: float
    data: Raw = NULL
    failure: str | None = None
