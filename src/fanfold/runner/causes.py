"""Groups failures by cause, in memory that does not grow with their number."""

import re

from msgspec.structs import replace

from fanfold.base.values import fingerprint
from fanfold.machine.failures import FailureRecord
from fanfold.store.records import Cause, Example

_PARTICULARS = re.compile(r"""https?://\S+|(?<!\w)'[^'\n]*'|"[^"\n]*"|\{.*\}|[\w.-]*[\d@/][\w./@-]*""")
_MOST_CAUSES = 200
_MOST_EXAMPLES = 20


class Causes:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, ...], Cause] = {}
        self._counted = 0

    def count(self, failure: FailureRecord) -> FailureRecord:
        """Count a failure, unless it has been seen before. Return it with its cause, which keeps the traceback."""
        cause = None if failure.is_passed_on else self._group_of(failure)
        if cause is not None and failure.number > self._counted:
            self._counted = failure.number
            cause.count += 1
            cause.messages_differ |= failure.message != cause.message
            if len(cause.examples) < _MOST_EXAMPLES:
                cause.examples.append(Example(failure.address or "", failure.item))
        return replace(failure, cause=cause and cause.id, traceback=None)

    def commonest_first(self) -> list[Cause]:
        return sorted(self._groups.values(), key=lambda cause: -cause.count)

    def _group_of(self, failure: FailureRecord) -> Cause:
        kind = (failure.node, failure.type, *map(str, failure.details.values()))
        key = (*kind, _gist(failure.message))
        if key not in self._groups and len(self._groups) >= _MOST_CAUSES:
            key = kind
        if key not in self._groups:
            self._groups[key] = Cause(
                fingerprint(key), failure.node, failure.type, failure.message, failure.traceback, 0, []
            )
        return self._groups[key]


def _gist(message: str) -> str:
    """The message without what tends to differ from item to item: numbers, quotations, addresses."""
    return _PARTICULARS.sub("*", message[:300].partition("\n")[0])
