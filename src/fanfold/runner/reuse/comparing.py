"""Says when an item of an earlier try and one of this try are the same.

- With a `key`, they are if their keys are equal. An earlier item that has none is compared as if there were no `key`.
- Rows of a table are if they agree on every column that both tables have, and there is one.
- Other items are if they are equal. Store format 1 has only their JSON form, so that must do for its items.
"""

from collections.abc import Callable
from typing import NamedTuple

from fanfold.base.values import Json, fingerprint, fingerprint_of_form, same
from fanfold.expr import ExpressionError


class Comparison(NamedTuple):
    """One way to compare items. Those that are the same by it have the same digest."""

    key_of: Callable[[Json, int], Json] | None = None
    columns: frozenset[str] | None = None
    """Those that count, if not all do."""
    is_by_form: bool = False

    def digest(self, item: Json, position: int) -> str | None:
        """Return None for an item that cannot be compared in this way."""
        if self.key_of is not None:
            try:
                return f"key {fingerprint(self.key_of(item, position))}"
            except ExpressionError:
                return None
        if self.columns is not None and type(item) is dict:
            shared = {name: item[name] for name in self.columns if name in item}
            return f"row {fingerprint([sorted(self.columns), shared])}" if shared else None
        return f"form {fingerprint_of_form(item)}" if self.is_by_form else fingerprint(item)


BY_VALUE = Comparison()


def agreement(earlier: Json, row: Json) -> float:
    """Return the share of an earlier row's columns on which a row of today agrees with it."""
    if type(earlier) is not dict or type(row) is not dict or not earlier:
        return 0
    return sum(name in row and same(row[name], cell) for name, cell in earlier.items()) / len(earlier)
