"""What the machine asks of the world. Each request is answered at most once, or withdrawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from fanfold.base.values import Json
from fanfold.machine.failures import Fault
from fanfold.machine.frame import Frame, View
from fanfold.plan.model import PlanNode

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine


class Kind:
    """Not an enum, as looking up a member of one is slow in Python 3.11 and this is done for every item."""

    STEP = "step"
    """Perform a step. `argument` is its evaluated settings, or a Python function's argument."""
    DELAY = "delay"
    """Answer after `argument` seconds."""
    TIMEOUT = "timeout"
    """Answer once the run has been driven for `argument` more seconds."""
    WAIT = "wait"
    """Answer with a signal's data. `argument` holds `message`, `timeout` and `input`."""
    READ = "read"
    """Answer with the paths that match `argument["glob"]`, or with the next chunk of a `file` or a `feed`."""
    WRITE = "write"
    """Make the file at the path `argument` from its sink's rows, and answer with `count` and `sha256`."""


Handler = Callable[[Json, Fault | None], None]


class Request:
    __slots__ = (
        "address",
        "argument",
        "fingerprint",
        "frame",
        "handler",
        "id",
        "kind",
        "machine",
        "node",
        "view",
    )

    def __init__(
        self,
        machine: Machine,
        kind: str,
        node: PlanNode,
        frame: Frame,
        argument: Json,
        fingerprint: str,
        view: View | None = None,
        handler: Handler | None = None,
    ) -> None:
        self.machine = machine
        self.kind = kind
        self.node = node
        self.frame = frame
        self.address = frame.prefix + node.id
        self.argument = argument
        self.fingerprint = fingerprint
        self.view = view
        """What the node's expressions see, for those that are worked out at each attempt."""
        self.handler = handler
        """Takes the answer, if that is not simply the node's output."""
        self.id = machine.requests_made = machine.requests_made + 1
        machine.requests[self.id] = self
        machine.issued.append(self)
        frame.work[self] = None
        if handler is None:
            frame.meters[node.number].runs.open += 1

    @property
    def node_path(self) -> str:
        return self.frame.meters[self.node.number].path

    @property
    def is_open(self) -> bool:
        return self.id in self.machine.requests

    def frames(self) -> Iterable[Frame]:
        return ()

    def abandon(self) -> None:
        if self.machine.requests.pop(self.id, None):
            del self.frame.work[self]
            self.machine.withdrawn.append(self)
            if self.handler is None:
                runs = self.frame.meters[self.node.number].runs
                runs.open -= 1
                runs.cancelled += 1
