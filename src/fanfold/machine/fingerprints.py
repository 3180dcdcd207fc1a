"""A request's fingerprint stands for all that it asks. A record answers only a request that has the same.

- For a step, that is what it calls and its arguments, exactly.
- The answer to a wait is given for more than its message and input. It also rests on the values of the items around
  it, and on the run's input apart from the lists that those items come from.
- Store format 1 counted only the JSON form of the arguments, and its records and idempotency keys rest on that. So in
  a run that it began, a fingerprint starts with the one that it had then, and what counts besides follows that.
"""

from fanfold.base.exact import as_container, has_exact_parts
from fanfold.base.values import Json, fingerprint, fingerprint_of_form
from fanfold.expr import ExpressionError
from fanfold.machine.frame import Frame
from fanfold.machine.state import State
from fanfold.machine.variables import check_value
from fanfold.plan.model import PlanNode
from fanfold.plan.straight import shape_of

FORMAT_1_LENGTH = 24


def of_step(state: State, node: PlanNode, value: Json, is_checked: bool = False) -> str:
    if not is_checked and (type(value) is dict or type(value) is list):
        check_value(value, "its input")
    if state.settings.salt:
        return fingerprint(value, node.identity + node.fixed_data)
    exact = fingerprint(value, node.fixed_data) if node.fixed_data or has_exact_parts(value) else ""
    return fingerprint_of_form(value, node.identity) + exact


def of_items(split: PlanNode, frame: Frame) -> str:
    """Return the *recipe* of a straight split. Under one recipe, equal items at one index make equal requests."""
    scopes = [(node, frame.scope(node, None)) for node in split.chain]
    read = [[scope.values_read(read for _, read in node.reads), scope.environment] for node, scope in scopes]
    try:
        check_value(read, "what its items read")
    except ExpressionError:
        return ""
    return shape_of(split) + fingerprint(read)


def of_wait(state: State, node: PlanNode, frame: Frame, message: str | None, value: Json) -> str:
    *inner, outermost = frame.outwards()
    in_items = [each for each in inner if each.region.is_item]
    splits = tuple(each.region.split for each in in_items if each.region.split and each.call is outermost.call)
    identify = fingerprint if state.settings.salt else fingerprint_of_form
    if splits not in state.input_fingerprints:
        state.input_fingerprints[splits] = identify(_without_lists(outermost.call.run["input"], splits))
    items = [each.item for each in in_items]
    check_value(items, "its item")
    asked = of_step(state, node, [message, value])
    return asked[:FORMAT_1_LENGTH] + identify([items, state.input_fingerprints[splits]]) + asked[FORMAT_1_LENGTH:]


def _without_lists(run_input: Json, splits: tuple[PlanNode, ...]) -> Json:
    for split in splits:
        is_first = all(edge.source.type == "start" for edge in split.inputs)
        if is_first and split.source is None and not split.settings.keys() & {"items", "range", "while"}:
            return None
        for location, read in split.reads:
            if location[0] != "nodes" or location[2] not in ("items", "range", split.source):
                continue
            if read.root == "var" or (read.root == "input" and is_first):
                run_input = _without(run_input, read.path, is_any_value=location[2] != "items")
            elif read.root == "run" and read.path[:1] == ("input",):
                run_input = _without(run_input, read.path[1:], is_any_value=location[2] != "items")
    return run_input


def _without(value: Json, path: tuple[str, ...], is_any_value: bool) -> Json:
    """An expression for a list may read other things too, such as a threshold, and those still count."""
    members = as_container(value)
    if not path:
        return None if type(members) is list or (is_any_value and type(members) is not dict) else value
    if type(members) is not dict or path[0] not in members:
        return value
    return members | {path[0]: _without(members[path[0]], path[1:], is_any_value)}
