"""Fails a batch whose results would not line up with its items, where a `map` has promised that they do."""

import dataclasses
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from typing import Any

from fanfold.base.forms import members_of
from fanfold.base.shape import NotJson
from fanfold.errors import StepError
from fanfold.steps.types import BoundStep


def with_results_counted(step: BoundStep) -> BoundStep:
    """The attempt itself fails, so that nothing is recorded as a success and a later try calls the function again."""
    exactly = step.invoke_exactly and partial(_counting, step.invoke_exactly)
    return dataclasses.replace(step, invoke=partial(_counting, step.invoke), invoke_exactly=exactly)


def _counting(invoke: Callable[..., Any], batch: list[Any], *rest: Any) -> Any:
    count = len(batch)  # The function may change its list.
    results = invoke(batch, *rest)
    return _checked_later(results, count) if isawaitable(results) else _checked(results, count)


async def _checked_later(results: Awaitable[Any], count: int) -> Any:
    return _checked(await results, count)


def _checked(results: Any, count: int) -> Any:
    members = None
    with suppress(NotJson):
        members = members_of(results)
    if type(members) is list and len(members) == count and not isinstance(results, set | frozenset):
        return results
    given = f"a {type(results).__name__}" + (f" of {len(members)}" if type(members) is list else "")
    message = (
        f"the function returned {given} for a batch of {count}; with return_exceptions, results line up with items, "
        "so return a list with one for each, or give flatten=False"
    )
    raise StepError("ValueError", message, is_retryable=False)
