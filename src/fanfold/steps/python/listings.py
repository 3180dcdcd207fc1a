"""Reads the items that a Python function gives a `for_each`: those of a page, and those that `more` finds."""

from collections.abc import Iterable, Mapping
from typing import Any

from fanfold.base.exact import carry, load
from fanfold.base.forms import is_record, members_of
from fanfold.base.pickling import Pickler
from fanfold.base.shape import NotJson
from fanfold.base.values import Json, preview
from fanfold.expr import ExpressionError
from fanfold.plan.built import computed
from fanfold.plan.model import PlanNode


def items_in(given: Any) -> list[Any] | None:
    """Return None for what is one item rather than several. A set is sorted, as its own order differs by process."""
    if type(members := members_of(given)) is list:
        return members
    is_one = isinstance(given, str | bytes | bytearray) or is_record(given) or not isinstance(given, Iterable)
    return None if is_one else list(given)


def bind_pages(node: PlanNode, name: str, pickler: Pickler) -> None:
    """Put a check in the place of `$page[0]` and `$page[1]`, which would take any list apart without a word.

    `name` is that of the function that fetches a page.
    """
    advice = f"{name} must return (items, next_cursor), with None as the cursor of the last page"

    def items(scope: Any) -> Json:
        try:
            page = load(scope.page)
        except Exception as error:
            fix = f"fetch it again with rerun=[{node.id!r}]"
            raise ExpressionError(f"the recorded page cannot be loaded ({error}); {fix}") from None
        if not isinstance(page, tuple | list) or len(page) != 2:
            raise ExpressionError(f"{advice}, but it returned a {type(page).__name__}: {preview(scope.page)}")
        try:
            if isinstance(page[0], Mapping) or (listed := items_in(page[0])) is None:
                kind = type(page[0]).__name__
                raise ExpressionError(f"{advice}, but its items are a {kind}, not a list: {preview(scope.page)}")
            return [carry(item, pickler) for item in listed]
        except NotJson as error:
            raise ExpressionError(error.describe("an item")) from None

    def cursor(scope: Any) -> Json:
        return carry(load(scope.page)[1], pickler)

    node.templates |= {"pages.items": computed(items), "pages.next": computed(cursor)}
