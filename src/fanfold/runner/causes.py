"""Groups failures by cause, in memory that does not grow with their number.

Failures whose messages are alike but for numbers, addresses and quotations form a *family*. A quotation may be a name,
as in `KeyError: 'email'`, and each name is then a cause of its own. Once a family has shown many names, they are taken
for the items' data, and the whole family is one cause.

A cause's id begins with its family's, so the failures that were stored before that are found under the family too.
"""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from fanfold.base.values import fingerprint
from fanfold.machine.failures import EXPRESSION_ERROR, FailureRecord
from fanfold.store.records import Cause, Example

_QUOTATION = re.compile(r"""(?<!\w)'[^'\n]*'|"[^"\n]*\"""")
_PARTICULARS = re.compile(rf"https?://\S+|{_QUOTATION.pattern}|\{{.*\}}|[\w.-]*[\d@/][\w./@-]*")
_WORD = re.compile(r"[^\W\d]+(?:[.-][^\W\d]+)*")
_QUOTE_ONLY_NAMES = ("KeyError", "AttributeError", "NameError", "ImportError", "ModuleNotFoundError", EXPRESSION_ERROR)
_MOST_CAUSES = 200
_MOST_NAMES = 12
_MOST_EXAMPLES = 20


@dataclass(slots=True)
class _Family:
    whole: Cause
    by_names: dict[tuple[str, ...], Cause] = field(default_factory=dict)
    is_one_cause: bool = False


class Causes:
    def __init__(self) -> None:
        self._families: dict[tuple[str, ...], _Family] = {}
        self._size = 0
        self._counted = 0

    def count(self, failure: FailureRecord) -> FailureRecord:
        """Count a failure, unless it has been seen before. Return it with its cause, which keeps the traceback."""
        causes = [] if failure.is_passed_on else self._causes_of(failure)
        if causes and failure.number > self._counted:
            self._counted = failure.number
            for cause in causes:
                cause.count += 1
                cause.messages_differ |= failure.message != cause.message
                if len(cause.examples) < _MOST_EXAMPLES:
                    cause.examples.append(Example(failure.address or "", failure.item))
        return replace(failure, cause=causes[-1].id if causes else None, traceback=None)

    def commonest_first(self) -> list[Cause]:
        causes = (cause for family in self._families.values() for cause in family.by_names.values() or [family.whole])
        return sorted(causes, key=lambda cause: -cause.count)

    def _causes_of(self, failure: FailureRecord) -> list[Cause]:
        """Return its whole family, and then the cause for its names if that is kept apart."""
        line = failure.message[:300].partition("\n")[0]
        family = self._family_of(failure, line)
        if family.is_one_cause:
            return [family.whole]
        if (names := _names_in(line, failure)) not in family.by_names:
            if len(family.by_names) == _MOST_NAMES or self._size >= _MOST_CAUSES:
                self._size -= max(len(family.by_names) - 1, 0)
                family.by_names, family.is_one_cause = {}, True
                return [family.whole]
            self._size += bool(family.by_names)
            family.by_names[names] = _new_cause(family.whole.id + fingerprint(names), failure)
        return [family.whole, family.by_names[names]]

    def _family_of(self, failure: FailureRecord, line: str) -> _Family:
        kind = (failure.node, failure.type, *map(str, failure.details.values()))
        key = (*kind, _PARTICULARS.sub("*", line))
        if key not in self._families and self._size >= _MOST_CAUSES:
            key = kind
        if key not in self._families:
            self._families[key] = _Family(_new_cause(fingerprint(key), failure))
            self._size += 1
        return self._families[key]


def _new_cause(cause_id: str, first: FailureRecord) -> Cause:
    return Cause(cause_id, first.node, first.type, first.message, first.traceback, 0, [])


def _names_in(line: str, failure: FailureRecord) -> tuple[str, ...]:
    """Return the quotations that may be names."""
    quoted = (part[1:-1] for part in _PARTICULARS.findall(line) if _QUOTATION.fullmatch(part))
    return tuple(text for text in quoted if failure.type in _QUOTE_ONLY_NAMES or _WORD.fullmatch(text))
