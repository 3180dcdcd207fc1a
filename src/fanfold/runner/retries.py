"""Decides whether a failed attempt is followed by another, and when."""

import random
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from fanfold.errors import StepError
from fanfold.runner import clock

_LONGEST_WAIT_SECONDS = 3600.0


def judge(error: StepError, no_retry: Iterable[str]) -> None:
    """Settle whether an error is of a kind that is retried, and keep its `retry_after` only if that is to be heeded."""
    if any(is_of_type(error, name) for name in no_retry):
        error.is_retryable = False
    if error.is_retryable and (seconds := error.retry_after or 0) > _LONGEST_WAIT_SECONDS:
        error.is_retryable = False
        error.message += (
            f"; the service asks for a wait {_until(seconds)}, which is over an hour, so retry the run then"
        )
    if not error.is_retryable:
        error.retry_after = None


def is_of_type(error: StepError, name: str) -> bool:
    """A library exports its exceptions from other modules than their own, so only the top package counts."""
    *modules, wanted = name.replace(":", ".").split(".")
    classes = (each.split(":") for each in error.classes or [f":{error.type}"])
    return any(
        own_name == wanted and (not modules or modules[0] == module.partition(".")[0]) for module, own_name in classes
    )


def delay_after(error: StepError, attempt: int, tuning: dict[str, Any]) -> float | None:
    """Return the seconds until the next attempt, or None if there is to be none."""
    if not error.is_retryable or attempt > tuning.get("retries", 0):
        return None
    base: float = tuning.get("retry_delay", 1.0)
    backoff = min(base * 2.0 ** min(attempt - 1, 60), max(base, _LONGEST_WAIT_SECONDS))
    return max(backoff * random.uniform(1, 1.25), error.retry_after or 0)


def _until(seconds: float) -> str:
    try:
        return f"of {seconds:,.0f} s, until {datetime.fromtimestamp(clock.now() + seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (OverflowError, ValueError, OSError):
        return f"of {seconds:g} s"
