"""Works out what a step is asked, for a node of the graph and for a nested step alike."""

from collections.abc import Sequence

from fanfold.base.values import Json
from fanfold.machine import fingerprints
from fanfold.machine.effects import Kind
from fanfold.machine.frame import Frame
from fanfold.machine.scope import NodeScope
from fanfold.machine.state import OnAnswer, OpenRequest, State
from fanfold.plan.model import PlanNode


def ask_step(
    state: State,
    node: PlanNode,
    frame: Frame,
    scope: NodeScope,
    value: Json,
    on_answer: OnAnswer | None = None,
    suffix: str = "",
    terms: Sequence[Json] = (),
) -> OpenRequest:
    """Raises `ExpressionError`.

    `value` is what a function without `args` is given. `terms` is what else must be equal for a record to answer it.
    """
    argument, identity = what_is_asked(node, scope, value, terms)
    kept_scope = scope if node.is_late or node.tuning.computed or node.nested else None
    fingerprint = fingerprints.of_step(state, node, identity)
    return state.ask(Kind.STEP, node, frame, argument, fingerprint, kept_scope, on_answer, suffix)


def what_is_asked(node: PlanNode, scope: NodeScope, value: Json, terms: Sequence[Json] = ()) -> tuple[Json, Json]:
    """Return a step's argument, and all that its fingerprint is to stand for."""
    # A late expression is left as it was written, and the other values that it reads stand in for it.
    argument = node.argument({name: template.evaluate_early(scope) for name, template in node.templates.items()}, value)
    late = [template.late_inputs(scope) for _, template in sorted(node.templates.items()) if template.is_late]
    return argument, [argument, *late, *terms] if late or terms else argument
