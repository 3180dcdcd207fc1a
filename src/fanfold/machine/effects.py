"""What comes out of the machine. It is all plain data, and none of it leads back in."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from fanfold.base.values import Json
from fanfold.machine.failures import FailureRecord
from fanfold.machine.scope import NodeScope
from fanfold.plan.model import PlanNode

T = TypeVar("T", covariant=True)


class Kind:
    """What a request asks for. These are in the journal, and so are plain text."""

    STEP = "step"
    """Perform a step. `argument` is its evaluated settings, or a Python function's argument."""
    UNDO = "undo"
    """Perform a step's `undo`. `argument` is the step's output, and its settings have yet to be evaluated."""
    NOTICE = "notice"
    """The same for `remind` and `on_failure`, which the runner asks for by itself."""
    DELAY = "delay"
    """Answer after `argument` seconds."""
    TIMEOUT = "timeout"
    """Answer once the run has been driven for `argument` more seconds."""
    WAIT = "wait"
    """Answer with a signal's data. `argument` holds `message`, `timeout` and `input`."""
    READ = "read"
    """Answer with a chunk of items. `argument` holds `source` (None for a feed), `settings`, `cursor` and `most`."""
    WRITE = "write"
    """Make the file at the path `argument` from its rows, and answer with `count` and `sha256`.

    The answer may also hold `notes`, and a `path` if the file had to go elsewhere.
    """


class Request(Struct, eq=False, gc=False):
    """Something that the machine asks of the world. It is answered at most once, or else withdrawn."""

    kind: str
    address: str
    """No two open requests have the same."""
    place: str
    """Like its address, but it stays the same wherever its item moves. See `places.py`."""
    argument: Json
    fingerprint: str
    """Stands for the node's type, what it calls and the argument. A record answers only a request that has its own."""
    node: PlanNode
    node_path: str
    """The node's id, behind those of the `workflow` nodes that lead to it."""
    order: tuple[int, ...]
    """The indexes of the items around it, outermost first."""
    label: str | None
    number: int
    scope: NodeScope | None
    """For a wait, a delay, or a step with expressions that are worked out for each attempt."""
    is_cleanup: bool
    """It was made after the run was stopped, on the way from a gate's `on_partial`."""
    is_open: bool = True
    is_unwanted: bool = False
    """Its step has an `undo`, and has been thrown away. If it has not begun, it may be answered with any error."""
    cut_off_after: float | None = None
    """If it was withdrawn because a join or a sub-workflow timed out, that timeout in seconds."""


class Held:
    """A value that waits for its turn, perhaps on disk. Nothing that the machine does depends on where it is."""

    def read(self) -> Json:
        raise NotImplementedError


class ResultsFile(Struct, frozen=True):
    """A file that the join at `address` writes."""

    address: str
    path: str
    flattens: bool = False
    """A value that is a list gives a row for each of its members."""
    holds_errors: bool = False


class EndedItems(Struct):
    """Items of one execution of a `for_each` or `loop` that have ended alike, for the list that readers see."""

    node_path: str
    status: str
    """`done`, `failed` or `skipped`."""
    stem: str
    """What stands before an index in their addresses."""
    indexes: list[int] = []
    names: list[str | None] = []
    """Empty for items that are done and have no label."""


class OpenedItems(Struct):
    """Items of one execution of a `for_each` or `loop` that have been opened. A later try must know them again."""

    node_path: str
    parent: str
    """The place of the item around them, if there is one."""
    stem: str
    """What stands before the index in the place of one that is new."""
    are_batches: bool
    recipe: str
    indexes: list[int] = []
    values: list[Json] = []
    places: list[str] = []
    """Empty in a first try."""
    with_aliases: list[int] = []
    """The indexes of those that have aliases. The next try must match them, or an equal item could take an alias."""

    def extend(self, later: "OpenedItems") -> None:
        self.indexes += later.indexes
        self.values += later.values
        self.places += later.places
        self.with_aliases += later.with_aliases


@dataclass(frozen=True, slots=True)
class Item(Generic[T]):
    """One item that has ended."""

    index: int
    address: str
    item: Json
    status: Literal["succeeded", "failed", "skipped"]
    output: T
    """What it gave its join (a list, if several edges did), or with no join its last node's output."""
    error: Json
    """None, or `{type, message, address}`."""
    is_reused: bool = False
    """All its steps' results were taken over from an earlier try."""
    exception: BaseException | None = field(default=None, compare=False, repr=False)
    """What the step raised, if that is at hand."""


class Outcome(Struct, frozen=True):
    output: Json = None
    error: FailureRecord | None = None
    """The root cause, if the run failed."""
    exception: BaseException | None = None
    """What the step raised, if that was in this process."""


class Effects(Struct):
    """All that has happened since the effects were last taken."""

    requests: list[Request] = []
    """Some may have been withdrawn already."""
    withdrawn: list[Request] = []
    unwanted: list[Request] = []
    failures: list[FailureRecord] = []
    """One comes again, under the same number, if more becomes of it."""
    opened_items: dict[str, OpenedItems] = {}
    """By their split's address."""
    ended_listings: list[str] = []
    """The place of each split's `pages` that have all been fetched."""
    ended_items: dict[tuple[str, str], EndedItems] = {}
    """By stem and status."""
    streamed_items: list[Item[Json]] = []
    """The items of outermost `for_each` nodes with their results, if the machine was made to stream them."""
    rows: dict[ResultsFile, list[Json | Held]] = {}
    """In their files' order. A replay gives them again, so they need not be recorded."""
    closed_files: list[ResultsFile] = []
    """These have been written or never will be, so their rows can go."""
    widest_split: int = 0
    """The largest `concurrency` that a split has asked for."""
    open_requests: int = 0
    """How many there are now, old and new."""
    outcome: Outcome | None = None
