"""Who the running step is."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from fanfold.errors import FanfoldError


@dataclass(slots=True)
class StepInfo:
    """The step that is running."""

    run_id: str
    address: str
    attempt: int
    """Counted from 1."""
    resources: Any = field(repr=False)
    """Whatever the run was given as `resources`."""
    _fingerprint: str = field(repr=False)
    _salt: str = field(repr=False)
    _place: str = field(default="", repr=False)
    _mask: Callable[[str], object] = field(default=str, repr=False)

    def holds_secret(self, text: str) -> bool:
        return self._mask(text) != text

    @property
    def idempotency_key(self) -> str:
        """The same for one item, step and arguments, in every attempt and try of a run."""
        identity = f"{self._salt}\n{self._place}\n{self._fingerprint}"
        return blake2b(identity.encode(), digest_size=16).hexdigest()


running_step: ContextVar[StepInfo] = ContextVar("fanfold_step")


def current_step() -> StepInfo:
    """Return the id, address, attempt and idempotency key of the step that calls this."""
    try:
        return running_step.get()
    except LookupError:
        raise FanfoldError("current_step() works only inside a step that fanfold is running") from None
