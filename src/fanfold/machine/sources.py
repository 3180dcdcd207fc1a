"""Where the branches of a split come from. This is all that tells one type of split from another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any

from fanfold.expr import ExpressionError, is_truthy
from fanfold.machine.failures import EXPRESSION_ERROR, Fault
from fanfold.machine.frame import Frame, View
from fanfold.plan.model import PlanNode
from fanfold.plan.writes import IN_LANE
from fanfold.values import Json, kind_of, preview

_DEFAULT_MAX_PASSES = 10_000


@dataclass(slots=True)
class Source:
    items: Iterator[Json]
    """The `$input` of each branch in turn. A `Fault` in their place fails the split itself."""
    total: int | None
    """None if only the end of `items` will tell."""
    variables: dict[str, Json]
    """What each branch's variables start as."""


def make_source(node: PlanNode, view: View, tuning: dict[str, Any], item_limit: int | None) -> Source:
    """Raises `ExpressionError` if the split fails."""
    variables = view.variables
    if "while" in node.templates:
        return Source(_passes(node, view, tuning.get("max_passes", _DEFAULT_MAX_PASSES)), None, variables)
    if node.type in ("for_each", "loop"):
        limits = [limit for limit in (tuning.get("limit"), item_limit) if limit is not None]
        items = tuning["range"] if "range" in tuning else _listed(node, view)
        if limits:
            items = items[: min(limits)]
        if size := tuning.get("batch"):
            starts = range(0, len(items), size)
            return Source((list(items[start : start + size]) for start in starts), len(starts), variables)
        return Source(iter(items), len(items), variables)
    if node.type == "fan_out" and len(node.branches) == 1 and "outputs" not in node.settings:
        _refuse_list(view.input)
    if node.type == "parallel_fork" and node.branches:
        variables = {**variables, IN_LANE: True}
    return Source(repeat(view.input if node.type == "split" else variables), len(node.branches), variables)


def _listed(node: PlanNode, view: View) -> Sequence[Json]:
    template = node.templates.get("items")
    items = template.evaluate(view) if template else view.input
    if type(items) is not list:
        what = f"`items` ({node.settings['items']})" if template else "with no `items`, its $input"
        raise ExpressionError(f"{what} must be a list, but it is {kind_of(items)}: {preview(items)}")
    return items


def _refuse_list(value: Json) -> None:
    if type(value) is list:
        raise ExpressionError(
            "a fan_out opens one branch for each edge, not for each item, but this one has a single edge and "
            "was given a list; to run a branch for each item, use `for_each` and `collect`"
        )


class _PassView(View):
    """In `while`, `$index` is the number of the pass that is about to start."""

    __slots__ = ("number",)

    def __init__(self, node: PlanNode, frame: Frame, value: Json, number: int) -> None:
        super().__init__(node, frame, value)
        self.number = number

    def index(self) -> Json:
        return self.number

    def item(self) -> Json:
        return super().item() if self.frame.in_item else self.input


def _passes(node: PlanNode, view: View, max_passes: int) -> Iterator[Json]:
    for number in count():
        try:
            if not is_truthy(node.templates["while"].evaluate(_PassView(node, view.frame, view.input, number))):
                return
        except ExpressionError as error:
            yield Fault(EXPRESSION_ERROR, str(error))
        if number == max_passes:
            condition = node.settings["while"]
            yield Fault("MaxPasses", f"`{condition}` still holds after {number} passes; mend it, or raise max_passes")
        yield view.input
