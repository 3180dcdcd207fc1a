"""Who the running step is."""

import math
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any

from msgspec import Struct

from fanfold.errors import FanfoldError, StepError
from fanfold.steps.logs import Hider, Log


def _holds_none(text: str) -> bool:
    return False


class StepInfo(Struct, eq=False, gc=False):
    """The step that is running."""

    run_id: str
    address: str
    attempt: int
    """Counted from 1."""
    _resources: Any
    _fingerprint: str
    _salt: str
    _place: str = ""
    _pools: Collection[str] = ()
    credentials: Mapping[str, Any] = {}
    """The value of each credential that it needs, by name."""
    _is_in_worker: bool = False
    span_ids: tuple[int, int, int] | None = None
    """If it is traced: the ids of the trace and of its span, and the trace's flags."""
    is_credential: bool = False
    """Its result is to become a secret, so what it prints cannot be shown yet."""
    real_costs: dict[str, float] = {}
    """What it has told `spend`."""
    holds_secret: Callable[[str], bool] = _holds_none
    """Tells whether a text has any of the run's secrets in it."""
    secrets: Hider | None = None
    log: Log | None = None
    """It has none until it prints or logs something."""

    def __repr__(self) -> str:
        return f"StepInfo(run_id={self.run_id!r}, address={self.address!r}, attempt={self.attempt})"

    @property
    def resources(self) -> Any:
        """Whatever the run was given as `resources`."""
        if self._is_in_worker:
            raise FanfoldError(
                "current_step().resources cannot be read with `run_in: process` or `ray`, as resources stay in the "
                "engine's process; make what the step needs in its own module, or use `run_in: thread`"
            )
        return self._resources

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

    def open_log(self) -> Log:
        if self.log is None:
            made = Log(self.secrets)
            self.log = self.log or made  # Another of the step's threads may have been quicker.
        return self.log

    def for_worker(self) -> tuple[Any, ...]:
        """Return the arguments from which another process makes its own."""
        key_parts = self._fingerprint, self._salt, self._place
        identity = self.run_id, self.address, self.attempt, None, *key_parts
        return *identity, [*self._pools], self.credentials, True, self.span_ids, self.is_credential


running_step: ContextVar[StepInfo] = ContextVar("fanfold_step")


def current_step() -> StepInfo:
    """Return the id, address, attempt and idempotency key of the step that calls this."""
    try:
        return running_step.get()
    except LookupError:
        raise FanfoldError("current_step() works only inside a step that fanfold is running") from None
