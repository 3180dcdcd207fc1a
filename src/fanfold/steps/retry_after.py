"""Reads how long a service asks its caller to wait, from a response's headers or from a client library's exception.

The libraries are never imported: their exceptions are known by the attributes that they have.
"""

import contextlib
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_MOST_SECONDS = 10**10
"""Longer than anyone waits, and short enough to be shown as a date."""


def wait_in_headers(headers: Any) -> float | None:
    """Return the seconds that `Retry-After` asks for, or the more exact `retry-after-ms` that some services add."""
    named = {str(name).lower(): value for name, value in headers.items()}
    if _NUMBER.fullmatch(milliseconds := str(named.get("retry-after-ms")).strip()):
        return min(float(milliseconds) / 1000, _MOST_SECONDS)
    return _seconds(named.get("retry-after"))


def wait_in_exception(exception: BaseException) -> float | None:
    """Return the longest wait that an exception, its causes or the members of its group ask for."""
    return max((wait for each in _with_causes(exception) if (wait := _own_wait(each)) is not None), default=None)


def status_in_exception(exception: BaseException) -> int | None:
    """Return the first HTTP status on an exception, its causes or the members of its group."""
    statuses = (
        _member(holder, name)
        for each in _with_causes(exception)
        for holder in _holders(each)
        for name in ("status_code", "status", "http_status", "HTTPStatusCode")
    )
    return next((int(status) for status in statuses if isinstance(status, int) and 100 <= status < 600), None)


def _own_wait(exception: BaseException) -> float | None:
    with contextlib.suppress(Exception):  # What has the name of headers may be anything.
        if (wait := _seconds(_member(exception, "retry_after"))) is not None:
            return wait
        for holder in _holders(exception):
            headers = _member(holder, "headers") or _member(holder, "HTTPHeaders")
            if headers and (wait := wait_in_headers(headers)) is not None:
                return wait
    return None


def _holders(exception: BaseException) -> tuple[object, ...]:
    """urllib, aiohttp and stripe describe the response on the exception, and the others in `response`."""
    response = _member(exception, "response")
    return exception, response, _member(response, "ResponseMetadata")


def _member(holder: object, name: str) -> Any:
    try:
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    except Exception:  # It may be a property, and fail.
        return None


def _with_causes(exception: BaseException) -> Iterator[BaseException]:
    found, seen = [exception], set()
    for each in found:
        if id(each) not in seen:  # Causes can form a circle.
            seen.add(id(each))
            yield each
            if isinstance(each, BaseExceptionGroup):
                found += each.exceptions
            if each.__cause__ is not None:
                found.append(each.__cause__)


def _seconds(wait: object) -> float | None:
    if isinstance(wait, str):
        wait = float(wait) if _NUMBER.fullmatch(wait.strip()) else _time_until(wait)
    if isinstance(wait, timedelta):
        wait = wait.total_seconds()
    if isinstance(wait, bool) or not isinstance(wait, int | float) or not -math.inf < wait < math.inf:
        return None
    return float(min(max(wait, 0), _MOST_SECONDS))


def _time_until(date: str) -> timedelta | None:
    from email.utils import parsedate_to_datetime  # It loads slowly, and each worker imports this module.

    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
