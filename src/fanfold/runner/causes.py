"""Groups failures by cause, in memory that does not grow with their number."""

import re

from fanfold.base.values import fingerprint
from fanfold.machine.failures import Failure
from fanfold.store.records import Cause, Example, FailureRecord

_PARTICULARS = re.compile(r"""https?://\S+|(?<!\w)'[^'\n]*'|"[^"\n]*"|\{.*\}|[\w.-]*[\d@/][\w./@-]*""")
_MOST_CAUSES = 200
_MOST_EXAMPLES = 20


class Causes:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, ...], Cause] = {}
        self._counted = 0

    def record(self, failure: Failure) -> FailureRecord:
        """Count a failure, unless it has been seen before, and return its record as it stands now."""
        fault = failure.fault
        cause = None if failure.cause else self._group_of(failure)
        if cause is not None and failure.number > self._counted:
            self._counted = failure.number
            cause.count += 1
            cause.messages_differ |= fault.message != cause.message
            if len(cause.examples) < _MOST_EXAMPLES:
                cause.examples.append(Example(failure.address, failure.item))
        return FailureRecord(
            *(failure.number, failure.address, failure.node_path, failure.item, fault.type, fault.message),
            *(cause.id if cause else None, failure.is_handled, failure.taken_by),
        )

    def commonest_first(self) -> list[Cause]:
        return sorted(self._groups.values(), key=lambda cause: -cause.count)

    def _group_of(self, failure: Failure) -> Cause:
        fault = failure.fault
        kind = (failure.node_path, fault.type, *map(str, fault.details.values()))
        key = (*kind, _gist(fault.message))
        if key not in self._groups and len(self._groups) >= _MOST_CAUSES:
            key = kind
        if key not in self._groups:
            self._groups[key] = Cause(
                fingerprint(key), failure.node_path, fault.type, fault.message, fault.traceback, 0, []
            )
        return self._groups[key]


def _gist(message: str) -> str:
    """The message without what tends to differ from item to item: numbers, quotations, addresses."""
    return _PARTICULARS.sub("*", message[:300].partition("\n")[0])
