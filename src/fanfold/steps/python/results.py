"""Converts results that are only JSON. Their work is done, so one that does not fit is not lost, but stays JSON."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

from fanfold.base.forms import shown_form
from fanfold.base.values import Json, decode, encode
from fanfold.errors import StepError
from fanfold.plan.model import Plan
from fanfold.steps.python.arguments import Parameter, Passing
from fanfold.steps.python.tables import passing_from

_logger = logging.getLogger("fanfold")


def result_converter(plan: Plan, hint: Any) -> Callable[[Any, list[str]], Any] | None:
    """For a flow whose result holds its input, or the rows of a file, of a type that it has declared."""
    parameter = Parameter("result", hint)

    def convert(value: Any, other_files: list[str]) -> Any:
        passing = passing_from(plan.order[-1], plan, [node for node in plan.order if node.id in other_files])
        try:
            return parameter.convert(value, passing)
        except StepError as error:
            reason = error.message.removeprefix("argument ")
            _logger.warning("%s: the result is left as it is: %s", plan.document.name, reason)
            return value

    return convert if parameter.hint.may_change_json else None


class OldResults:
    """Converts what 0.1.0 recorded of one step. Few runs have any, so its annotation is looked up only then."""

    def __init__(self, name: str, find_annotation: Callable[[], Any]) -> None:
        self._name, self._find_annotation = name, find_annotation
        self._has_warned = False

    @cached_property
    def _parameter(self) -> Parameter:
        return Parameter("result", self._find_annotation())

    def __call__(self, value: Json) -> Any:
        try:
            converted = self._parameter.convert(decode(encode(value)), Passing(is_in_file=False))
        except StepError as error:
            reason = error.message.removeprefix("argument ")
        else:
            if shown_form(converted) == value:
                return converted
            # It was a subclass with more fields, say, or a validator has changed it a second time.
            reason = f"as a {type(converted).__name__} it would hold other data than were recorded"
        if not self._has_warned:
            self._has_warned = True
            message = "%s: a result that fanfold 0.1.0 recorded is left as JSON, as it belies the return annotation: %s"
            _logger.warning(message, self._name, reason)
        return value
