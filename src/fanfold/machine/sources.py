"""Where the branches of a split come from. This is all that tells one type of split from another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from typing import TYPE_CHECKING, Any

from fanfold.base.values import Json, kind_of, preview
from fanfold.expr import ExpressionError, is_truthy
from fanfold.machine.failures import EXPRESSION_ERROR, Fault
from fanfold.machine.frame import Frame, View
from fanfold.machine.streams import ItemStream
from fanfold.plan.model import PlanNode
from fanfold.plan.writes import IN_LANE

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine

_DEFAULT_MAX_PASSES = 10_000
_FILE_OPTIONS = ("format", "delimiter", "encoding", "header_line")
_CHUNK_SIZE = 1000
_NESTED_CHUNK_SIZE = 50
"""Each of a thousand outer items may be reading a file of its own."""


@dataclass(slots=True)
class Source:
    items: Iterator[Json]
    """The `$input` of each branch in turn. A `Fault` in their place fails the split itself."""
    total: int | None
    """None if only the end of `items` will tell."""
    variables: dict[str, Json]
    """What each branch's variables start as."""


def listed_source(items: Sequence[Json], view: View, limit: int | None, batch: int | None) -> Source:
    items = items if limit is None else items[:limit]
    if batch is None:
        return Source(iter(items), len(items), view.variables)
    starts = range(0, len(items), batch)
    return Source((list(items[start : start + batch]) for start in starts), len(starts), view.variables)


def path_setting(view: View, name: str) -> str:
    path = view.node.templates[name].evaluate(view)
    if type(path) is not str or not path or "\0" in path:
        raise ExpressionError(f"`{name}` must be a path, but it is {kind_of(path)}: {preview(path)}")
    return path


def make_source(machine: Machine, view: View, tuning: dict[str, Any], limit: int | None, is_nested: bool) -> Source:
    """Raises `ExpressionError` if the split fails."""
    node, variables, batch = view.node, view.variables, tuning.get("batch")
    if "while" in node.templates:
        return Source(_passes(node, view, tuning.get("max_passes", _DEFAULT_MAX_PASSES)), None, variables)
    if origin := _stream_origin(view, machine.bounds.is_fed):
        chunk_size = _NESTED_CHUNK_SIZE if is_nested else _CHUNK_SIZE
        return Source(ItemStream(machine, node, view.frame, origin, chunk_size, limit, batch), None, variables)
    if node.type in ("for_each", "loop"):
        return listed_source(tuning["range"] if "range" in tuning else _listed(node, view), view, limit, batch)
    if node.type == "fan_out" and len(node.branches) == 1 and "outputs" not in node.settings:
        _refuse_list(view.input)
    if node.type == "parallel_fork" and node.branches:
        variables = {**variables, IN_LANE: True}
    return Source(repeat(view.input if node.type == "split" else variables), len(node.branches), variables)


def _stream_origin(view: View, may_be_fed: bool) -> Json:
    node = view.node
    if "file" in node.templates:
        options = {name: node.settings[name] for name in _FILE_OPTIONS if name in node.settings}
        return {"file": path_setting(view, "file"), "options": options}
    is_first = node.type == "for_each" and not node.inputs and view.frame.call.caller is None
    return {"feed": True} if may_be_fed and is_first and not node.settings.keys() & {"items", "range"} else None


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
