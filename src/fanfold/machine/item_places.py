"""Gives each item of one split its place, and reports it, so that a later try can know it again."""

from typing import Any

from fanfold.base.values import Json
from fanfold.document.model import PAGES
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine import fingerprints
from fanfold.machine.branch_inputs import BranchInputs
from fanfold.machine.effects import OpenedItems
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.frame import Frame
from fanfold.machine.places import STILL_MATCHING, ItemList, Matched, key_function, label_function, new_place
from fanfold.machine.regrouping import Regrouping
from fanfold.machine.state import State
from fanfold.machine.streams import ItemStream
from fanfold.machine.variables import check_value
from fanfold.plan.model import PlanNode


class ItemPlaces:
    def __init__(
        self, state: State, node: PlanNode, frame: Frame, inputs: BranchInputs, tuning: dict[str, Any], value: Json
    ) -> None:
        """In a later try, this puts the matcher between `inputs` and the split."""
        self.regrouping: Regrouping | None = None
        self._state = state
        self._has_own_addresses = frame.place == frame.prefix and not state.settings.try_number
        # The passes of a `while` have no items to be known by, and items without steps leave nothing to take over.
        self._is_reported = bool(node.recorded_inside) and "while" not in node.templates
        self._may_be_vast = self._is_reported and not isinstance(inputs.values, ItemStream)
        """Expressions may have built its items, which are about to be written out."""
        is_fed = isinstance(inputs.values, ItemStream) and node.source is None
        scope = frame.scope(node, value)
        self._list = ItemList(
            node,
            frame.counts[node.number].path,
            address=frame.prefix + node.id,
            parent=frame.place[: frame.place.rfind("]") + 1],
            stem=f"{frame.place}{node.id}[",
            key_of=key_function(node, scope),
            batch_size=tuning.get("batch"),
            may_be_endless=is_fed or "range" in tuning or "more" in node.templates or _takes_pages_as_they_come(node),
            recipe=fingerprints.of_items(node, frame) if state.is_straight(node, frame) else "",
            label_of=label_function(node, scope),
        )
        if state.matcher is None or not self._is_reported:
            return
        inputs.values = state.matcher.match(self._list, inputs.values)
        if self._list.batch_size and inputs.total is not None:  # Batches that stay as they were change their number.
            branches = [branch for branch in inputs.values if branch is not STILL_MATCHING]
            inputs.values, inputs.total = iter(branches), len(branches)
        if self._list.batch_size and node.join is not None and node.join.settings.get("flatten"):
            self.regrouping = Regrouping(state.hold)

    def open(self, number: int, value: Json) -> tuple[Json, str | None, StepError | None]:
        """Return an item, its place unless that is its address, and the error that it fails with at once, if any."""
        items, place, has_aliases = self._list, None, False
        if type(value) is Matched:
            if self.regrouping is not None:
                self.regrouping.positions[number] = value.positions
            value, place, has_aliases = value.value, value.place, value.has_aliases
        if place is None and not self._has_own_addresses:
            place = new_place(items.stem, self._state.settings.try_number if self._is_reported else 0, number)
        try:
            if items.key_of is not None:
                self._check_keys(number, value)
            if self._may_be_vast and type(value) in (dict, list):
                check_value(value, "the item")
        except ExpressionError as error:
            return value, place, StepError(EXPRESSION_ERROR, str(error))
        if self._is_reported:
            opened = self._state.effects.opened_items.get(items.address) or self._new_report()
            opened.indexes.append(number)
            opened.values.append(value)
            if place is not None:
                opened.places.append(place)
                if has_aliases:
                    opened.with_aliases.append(number)
        return value, place, None

    def _check_keys(self, number: int, value: Json) -> None:
        assert self._list.key_of is not None
        try:
            for member in value if self._list.batch_size else [value]:
                self._list.key_of(member, number)
        except ExpressionError as error:
            raise ExpressionError(f"key: {error}") from None

    def _new_report(self) -> OpenedItems:
        items = self._list
        opened = OpenedItems(items.node_path, items.parent, items.stem, bool(items.batch_size), items.recipe)
        self._state.effects.opened_items[items.address] = opened
        return opened


def _takes_pages_as_they_come(node: PlanNode) -> bool:
    """A listing is read whole only to tell edited items from new ones, and never if a gate may be its only end."""
    is_ended_by_gate = node.join is not None and node.join.settings.get("rest") == "cancel"
    return node.source == PAGES and ("key" in node.templates or is_ended_by_gate)
