"""Who the running step is."""

import math
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any

from fanfold.errors import FanfoldError, StepError


def _holds_none(text: str) -> bool:
    return False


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
    _pools: Collection[str] = field(default=(), repr=False)
    credentials: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The value of each credential that it needs, by name."""
    real_costs: dict[str, float] = field(default_factory=dict, repr=False)
    """What it has told `spend`."""
    holds_secret: Callable[[str], bool] = field(default=_holds_none, repr=False)
    """Tells whether a text has any of the run's secrets in it."""

    def spend(self, pool: Any, units: float) -> None:
        """Replace what this attempt was estimated to cost a pool, given as itself or by name, with the real cost."""
        if (name := getattr(pool, "name", pool)) not in self._pools:
            fix = f"name one of {', '.join(self._pools)}" if self._pools else "give the step `pool` or `pools`"
            raise StepError("ValueError", f"spend: the step has no pool {name!r}; {fix}", is_retryable=False)
        if isinstance(units, bool) or not isinstance(units, Real | Decimal) or not 0 <= float(units) < math.inf:
            raise StepError("ValueError", f"spend: {units!r} is not a number of at least 0", is_retryable=False)
        self.real_costs[name] = float(units)

    @property
    def idempotency_key(self) -> str:
        """The same for one item, step and arguments, in every attempt and try of a run."""
        identity = f"{self._salt}\n{self._place}\n{self._fingerprint}"
        return blake2b(identity.encode(), digest_size=16).hexdigest()

    def for_worker(self) -> tuple[Any, ...]:
        """Return the arguments of a `StepInWorker`."""
        return self.run_id, self.address, self.attempt, self.idempotency_key, [*self._pools], self.credentials


class StepInWorker(StepInfo):
    def __init__(self, run_id: str, address: str, attempt: int, key: str, pools: list[str], credentials: Any) -> None:
        self.run_id, self.address, self.attempt = run_id, address, attempt
        self._key, self._pools, self.credentials, self.real_costs = key, pools, credentials, {}

    @property
    def idempotency_key(self) -> str:
        return self._key

    @property
    def resources(self) -> Any:
        raise FanfoldError(
            "current_step().resources cannot be read with `run_in: process` or `ray`, as resources stay in the "
            "engine's process; make what the step needs in its own module, or use `run_in: thread`"
        )


running_step: ContextVar[StepInfo] = ContextVar("fanfold_step")


def current_step() -> StepInfo:
    """Return the id, address, attempt and idempotency key of the step that calls this."""
    try:
        return running_step.get()
    except LookupError:
        raise FanfoldError("current_step() works only inside a step that fanfold is running") from None
