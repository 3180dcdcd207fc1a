"""A join's `to` and `errors_to`.

Rows leave the machine as they come, in branch order. The files themselves are asked for only when the join fires: the
errors in any case, and then the results if all went well.
"""

import posixpath

from fanfold.base.exact import has_exact_parts
from fanfold.base.values import Json, flattened
from fanfold.document.model import FIRST_RULES
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.effects import Held, Kind, ResultsFile
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.frame import Frame
from fanfold.machine.scope import NodeScope
from fanfold.machine.state import OnAnswer, State
from fanfold.machine.variables import check_value
from fanfold.plan.addresses import are_in_different_passes
from fanfold.plan.model import PlanNode


class JoinFiles:
    def __init__(self, state: State, node: PlanNode, frame: Frame, scope: NodeScope) -> None:
        """Raises `ExpressionError` if a path will not do."""
        self._state, self._node, self._frame = state, node, frame
        self._address = frame.prefix + node.id
        self._notes: list[str] = []
        self.results = self._claim("to", scope, node.settings.get("flatten", False))
        self._errors = self._claim("errors_to", scope, flattens=False)
        self._held_errors: dict[int, Held] = {}

    def _claim(self, setting: str, scope: NodeScope, flattens: bool) -> ResultsFile | None:
        if setting not in self._node.templates:
            return None
        file = ResultsFile(self._address, self._node.evaluate(setting, scope), flattens, setting == "errors_to")
        # The runner has the last word, as only it can follow links. This spares the calls that would come before that.
        *_, outermost = self._frame.outwards()
        plan, path = outermost.call.counts.plan, posixpath.normpath(file.path)
        earlier = self._state.written_paths.get(path)
        if earlier is not None and (
            plan.document.rules == FIRST_RULES or not are_in_different_passes(plan, file.address, earlier)
        ):
            raise ExpressionError(
                f"this run already writes {path}, and writing it twice would lose rows; give each file its own "
                'name, inside an item for example with "{{ $index }}"'
            )
        self._state.written_paths[path] = file.address
        return file

    def add_row(self, file: ResultsFile, kept: Json | Held) -> None:
        """What is held leaves as it is, since a slow item's end may set ten thousand large rows free at once."""
        value = kept.read() if isinstance(kept, Held) else kept
        for row in flattened(value) if file.flattens else [value]:
            check_value(row, "a row", needs_form=file is self.results)
        self._state.effects.rows.setdefault(file, []).append(kept)

    def add_outputs(self, file: ResultsFile, outputs: list[Json]) -> None:
        """The shape of a step's output has been checked, so plain JSON needs no further look."""
        if has_exact_parts(outputs):
            for output in outputs:
                self.add_row(file, output)
        else:
            self._state.effects.rows.setdefault(file, []).extend(outputs)

    def hold_error(self, branch: int, error: Json) -> None:
        if self._errors is not None:
            self._held_errors[branch] = self._state.hold(error)

    def write_error(self, branch: int) -> None:
        """Call this for branches in order."""
        if self._errors is not None and branch in self._held_errors:
            self.add_row(self._errors, self._held_errors.pop(branch))

    def publish(self, has_succeeded: bool, then: OnAnswer) -> None:
        """`then` is given the description of the results file, or what went wrong."""

        def write_results(errors: Json, error: StepError | None) -> None:
            self._take_notes(errors)
            if self.results is not None and has_succeeded and error is None:
                self._state.ask(Kind.WRITE, self._node, self._frame, self.results.path, on_answer=finish)
            else:
                finish(None, error)

        def finish(written: Json, error: StepError | None) -> None:
            self._take_notes(written)
            self.close()
            then({"path": self.results.path, **written} if written and self.results else None, error)

        try:
            for branch in sorted(self._held_errors):
                self.write_error(branch)
        except ExpressionError as error:
            finish(None, StepError(EXPRESSION_ERROR, str(error)))
            return
        if self._errors is None:
            write_results(None, None)
        else:
            self._state.ask(Kind.WRITE, self._node, self._frame, self._errors.path, on_answer=write_results)

    def _take_notes(self, written: Json) -> None:
        if written and "notes" in written:
            self._notes += written.pop("notes")
            self._state.note(self._address, self._notes)

    def close(self) -> None:
        self._state.effects.closed_files += filter(None, (self.results, self._errors))
