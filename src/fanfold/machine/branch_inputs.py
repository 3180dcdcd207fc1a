"""What the branches of a split start from. This and its policy are all that tell one type of split from another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any

from fanfold.base.exact import as_container, form_of
from fanfold.base.values import Json, kind_of, preview
from fanfold.errors import StepError
from fanfold.expr import ExpressionError, is_truthy
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.frame import Frame
from fanfold.machine.scope import NodeScope
from fanfold.machine.streams import ItemStream
from fanfold.machine.variables import check_value
from fanfold.plan.model import PlanNode
from fanfold.plan.writes import IN_LANE

_DEFAULT_MAX_PASSES = 10_000
_CHUNK_SIZE = 1000
_NESTED_CHUNK_SIZE = 50
"""Each of a thousand outer items may be reading a file of its own."""


@dataclass(slots=True)
class BranchInputs:
    values: Iterator[Json]
    """The `$input` of each branch in turn. A `StepError` in its place fails the split itself."""
    total: int | None
    """None if only the end of `values` will tell."""
    variables: dict[str, Json]
    """What each branch's variables start as."""


def branch_inputs(
    node: PlanNode, frame: Frame, scope: NodeScope, tuning: dict[str, Any], may_be_fed: bool, is_nested: bool
) -> BranchInputs:
    """Raises `ExpressionError` if the split fails."""
    policy, variables = node.policy, scope.variables
    if "while" in node.templates:
        passes = _passes(node, frame, scope.input, tuning.get("max_passes", _DEFAULT_MAX_PASSES))
        return BranchInputs(passes, None, variables)
    if node.source is not None or (may_be_fed and _can_be_fed(node, frame)):
        chunk_size = _NESTED_CHUNK_SIZE if is_nested else _CHUNK_SIZE
        stream = ItemStream(source_of(node, scope), chunk_size, tuning.get("limit"), tuning.get("batch"))
        return BranchInputs(stream, None, variables)
    if policy.has_items:
        return listed(tuning["range"] if "range" in tuning else _items(node, scope), variables, tuning)
    if node.type == "fan_out" and len(node.branches) == 1 and "outputs" not in node.settings:
        _refuse_list(as_container(scope.input))
    if policy.opens_lanes and node.branches:
        variables = {**variables, IN_LANE: True}
    return BranchInputs(repeat(variables if policy.gives_variables else scope.input), len(node.branches), variables)


def listed(items: Sequence[Json], variables: dict[str, Json], tuning: dict[str, Any]) -> BranchInputs:
    limit, batch = tuning.get("limit"), tuning.get("batch")
    items = items if limit is None else items[:limit]
    if batch is None:
        return BranchInputs(iter(items), len(items), variables)
    starts = range(0, len(items), batch)
    return BranchInputs((list(items[start : start + batch]) for start in starts), len(starts), variables)


def source_of(node: PlanNode, scope: NodeScope) -> dict[str, Json]:
    settings = {name: node.evaluate(name, scope) for name in node.source_settings}
    check_value(settings, "the setting", needs_form=True)
    return {"source": node.source, "settings": form_of(settings)}


def _can_be_fed(node: PlanNode, frame: Frame) -> bool:
    is_first = not node.inputs and frame.call.caller is None
    return is_first and node.policy.has_parallel_items and not node.settings.keys() & {"items", "range"}


def _items(node: PlanNode, scope: NodeScope) -> Sequence[Json]:
    template = node.templates.get("items")
    items = as_container(template.evaluate(scope) if template else scope.input)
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


def _passes(node: PlanNode, frame: Frame, value: Json, max_passes: int) -> Iterator[Json]:
    """`while` sees the variables as the pass before left them, and as `$index` the pass that is about to start."""
    for number in count():
        scope = frame.scope(node, value)
        scope.item_index = number
        if not frame.in_item:
            scope.item_value = value
        try:
            if not is_truthy(node.evaluate("while", scope)):
                return
        except ExpressionError as error:
            yield StepError(EXPRESSION_ERROR, str(error))
        if number == max_passes:
            condition = node.settings["while"]
            message = f"`{condition}` still holds after {number} passes; mend it, or raise max_passes"
            yield StepError("MaxPasses", message)
        yield value
