"""The files that a join writes. Rows leave the machine as they come; a file appears once, at the end."""

from __future__ import annotations

import posixpath
from typing import TYPE_CHECKING

from fanfold.base.values import Json
from fanfold.expr import ExpressionError
from fanfold.machine.failures import EXPRESSION_ERROR, Fault
from fanfold.machine.frame import View
from fanfold.machine.overflow import Held
from fanfold.machine.requests import Handler, Kind, Request
from fanfold.machine.variables import check_value
from fanfold.plan.addresses import are_in_different_passes
from fanfold.plan.settings import check_results_path

if TYPE_CHECKING:
    from fanfold.machine.machine import Machine


class Sink:
    """The rows of one file."""

    def __init__(self, machine: Machine, view: View, path: str) -> None:
        self.path = path
        self.rows = machine.overflow.open_rows(path)
        """A replay gives them again, so they are not journaled."""
        self._machine = machine
        self._view = view
        self._key = view.frame.prefix + view.node.id, path
        machine.sinks[self._key] = self

    def add(self, row: Json) -> None:
        check_value(row, "a row")
        self.rows.add(row)

    def publish(self, handler: Handler) -> None:
        Request(self._machine, Kind.WRITE, self._view.node, self._view.frame, self.path, "", None, handler)

    def close(self) -> None:
        self._machine.sinks.pop(self._key, None)
        self.rows.discard()


class JoinFiles:
    """A join's `to` and `errors_to`."""

    def __init__(self, machine: Machine, view: View) -> None:
        results_path, errors_path = _path(view, "to"), _path(view, "errors_to")
        address = view.frame.prefix + view.node.id
        # The runner has the last word, as only it can follow links. This spares the calls that would come before that.
        for path in map(posixpath.normpath, filter(None, (results_path, errors_path))):
            earlier = machine.written_paths.get(path)
            if earlier is not None and not are_in_different_passes(machine.site.plan, address, earlier):
                raise ExpressionError(
                    f"this run already writes {path}, and writing it twice would lose rows; give each file its own "
                    'name, inside an item for example with "{{ $index }}"'
                )
            machine.written_paths[path] = address
        self.results = Sink(machine, view, results_path) if results_path else None
        self._errors = Sink(machine, view, errors_path) if errors_path else None
        self._hold = machine.overflow.hold
        self._held_errors: dict[int, Held] = {}

    def hold_error(self, number: int, error: Json) -> None:
        if self._errors is not None:
            self._held_errors[number] = self._hold(error)

    def write_error(self, number: int) -> None:
        """Call this for branches in order."""
        if self._errors is not None and number in self._held_errors:
            self._errors.add(self._held_errors.pop(number).take())

    def publish(self, has_succeeded: bool, then: Handler) -> None:
        """Write the errors in any case, and the results only on success. `then` gets the results' description."""

        def finish(written: Json, fault: Fault | None) -> None:
            self.close()
            then(written and self.results and {"path": self.results.path, **written}, fault)

        def publish_results(_: Json, fault: Fault | None) -> None:
            if self.results is not None and has_succeeded and fault is None:
                self.results.publish(finish)
            else:
                finish(None, fault)

        if self._errors is None:
            return publish_results(None, None)
        try:
            for number in sorted(self._held_errors):
                self.write_error(number)
        except ExpressionError as error:
            return finish(None, Fault(EXPRESSION_ERROR, str(error)))
        return self._errors.publish(publish_results)

    def close(self) -> None:
        for sink in filter(None, (self.results, self._errors)):
            sink.close()


def _path(view: View, setting: str) -> str | None:
    template = view.node.templates.get(setting)
    try:
        return check_results_path(template.evaluate(view)) if template else None
    except ValueError as error:
        raise ExpressionError(f"{setting}: {error}") from None
