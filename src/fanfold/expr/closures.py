"""The closures that compiled code is made of. This is the hot path: each does as little as it can."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from fanfold.base.values import Json
from fanfold.expr import functions, utf16
from fanfold.expr.conversions import inside_text
from fanfold.expr.errors import EvaluationError, suggest
from fanfold.expr.evaluation import (
    LIST_BYTES,
    NUMBER_BYTES,
    OBJECT_BYTES,
    OPERATIONS,
    SLOT_BYTES,
    TEXT_BYTES,
    Callback,
    Closure,
    Evaluation,
    too_many_operations,
)
from fanfold.expr.functions import Builtin
from fanfold.expr.operators import Operator, as_key, is_truthy, member

Step: TypeAlias = Callable[[Evaluation, Json], Json]
"""One link of a chain: from the value so far, which is not null, to the next."""

Binder: TypeAlias = Callable[[Evaluation, Json], None]
"""Stores an argument, or its parts, in the evaluation's parameters."""


def constant(value: Json) -> Closure:
    return lambda evaluation: value


def parameter(slot: int) -> Closure:
    return lambda evaluation: evaluation.parameters[slot]


def variable(name: str) -> Closure:
    def read(evaluation: Evaluation) -> Json:
        try:
            return evaluation.scope.variables[name]
        except KeyError:
            raise _no_variable(name, evaluation.scope.variables) from None

    return read


def _no_variable(name: str, variables: dict[str, Json]) -> EvaluationError:
    if name in ("True", "False", "None"):
        fix = "write true, false or null"
    elif name in ("input", "item", "index", "acc", "var", "output", "run", "secret"):
        fix = f"did you mean '${name}'?"
    else:
        fix = suggest(name, variables) or f"put text in quotes, or write $var.{name} if it may be missing"
    return EvaluationError(f"there is no variable '{name}'", fix=fix)


def unary(apply: Callable[[Evaluation, Json], Json], operand: Closure) -> Closure:
    return lambda evaluation: apply(evaluation, operand(evaluation))


def binary_with_constant(left: Closure, apply: Operator, right: Json) -> Closure:
    return lambda evaluation: apply(evaluation, left(evaluation), right)


def binary(first: Closure, rest: Sequence[tuple[Operator, Closure]]) -> Closure:
    if len(rest) == 1:
        ((only, second),) = rest
        return lambda evaluation: only(evaluation, first(evaluation), second(evaluation))

    def evaluate(evaluation: Evaluation) -> Json:
        value = first(evaluation)
        for apply, operand in rest:
            value = apply(evaluation, value, operand(evaluation))
        return value

    return evaluate


def logical(symbol: str, operands: Sequence[Closure]) -> Closure:
    *leading, last = operands
    stops_at = symbol == "||"

    def first_present(evaluation: Evaluation) -> Json:
        for operand in leading:
            if (value := operand(evaluation)) is not None:
                return value
        return last(evaluation)

    def first_deciding(evaluation: Evaluation) -> Json:
        for operand in leading:
            if is_truthy(value := operand(evaluation)) is stops_at:
                return value
        return last(evaluation)

    return first_present if symbol == "??" else first_deciding


def conditional(test: Closure, then: Closure, otherwise: Closure) -> Closure:
    return lambda evaluation: then(evaluation) if is_truthy(test(evaluation)) else otherwise(evaluation)


def text(parts: Sequence[Closure]) -> Closure:
    return lambda evaluation: utf16.concatenate(
        evaluation, [inside_text(evaluation, part(evaluation)) for part in parts]
    )


def plain_list(items: Sequence[Closure]) -> Closure:
    size = LIST_BYTES + len(items) * (SLOT_BYTES + NUMBER_BYTES)

    def build(evaluation: Evaluation) -> Json:
        evaluation.allocate(size)
        return [item(evaluation) for item in items]

    return build


def spread_list(items: Sequence[tuple[bool, Closure]]) -> Closure:
    def build(evaluation: Evaluation) -> Json:
        built = []
        evaluation.allocate_list(len(items))
        for is_spread, item in items:
            if is_spread:
                added = functions.spread(evaluation, item(evaluation))
                evaluation.allocate_list(len(added))
                built += added
            else:
                built.append(item(evaluation))
        return built

    return build


def plain_object(entries: Sequence[tuple[str, Closure]]) -> Closure:
    size = max(OBJECT_BYTES, len(entries) * (SLOT_BYTES + NUMBER_BYTES))

    def build(evaluation: Evaluation) -> Json:
        evaluation.allocate(size)
        return {key: value(evaluation) for key, value in entries}

    return build


def computed_object(entries: Sequence[tuple[Closure | None, Closure]]) -> Closure:
    """An entry without a key is a spread."""
    size = max(OBJECT_BYTES, len(entries) * (SLOT_BYTES + NUMBER_BYTES))

    def build(evaluation: Evaluation) -> Json:
        built: dict[str, Json] = {}
        evaluation.allocate(size)
        for key, value in entries:
            if key is None:
                functions.merge_into(evaluation, built, value(evaluation))
            else:
                built[as_key(evaluation, key(evaluation))] = value(evaluation)
        return built

    return build


def field(owner: Closure, key: str, step: Step, on_null: Callable[[], EvaluationError]) -> Closure:
    """The commonest chain, a single `.key`."""

    def read(evaluation: Evaluation) -> Json:
        value = owner(evaluation)
        if type(value) is dict:
            return value.get(key)
        if value is None:
            raise on_null()
        return step(evaluation, value)

    return read


def chain(base: Closure, links: Sequence[tuple[str | None, Step, Callable[[], EvaluationError] | None]]) -> Closure:
    """Each link has its key if that is plain text, and no `on_null` if it is written with `?.`."""

    def read(evaluation: Evaluation) -> Json:
        value = base(evaluation)
        for key, step, on_null in links:
            if key is not None and type(value) is dict:
                value = value.get(key)
            elif value is not None:
                value = step(evaluation, value)
            elif on_null:
                raise on_null()
            else:
                break
        return value

    return read


def member_step(key: Closure) -> Step:
    return lambda evaluation, owner: member(evaluation, owner, key(evaluation))


def uncalled_method_step(name: str) -> Step:
    """Read a member that has the name of a method, which is a mistake on a value with that method."""

    def step(evaluation: Evaluation, owner: Json) -> Json:
        if type(owner) in functions.METHODS[name]:
            raise EvaluationError(f"{name} is a method of {{}}", owner, fix=f"call it: {name}(...)")
        return member(evaluation, owner, name)

    return step


def method_step(name: str, arguments: Closure) -> Step:
    by_type = functions.METHODS[name]

    def step(evaluation: Evaluation, owner: Json) -> Json:
        method = by_type.get(type(owner))
        if method is None:
            raise EvaluationError(f"{{}} has no method {name}", owner)
        values = arguments(evaluation)
        if not method.least <= len(values) <= method.most:
            raise EvaluationError(method.miscounted(name, len(values)))
        return method.call(evaluation, owner, *values)

    return step


def call(name: str, function: Builtin, arguments: Closure) -> Closure:
    def evaluate(evaluation: Evaluation) -> Json:
        values = arguments(evaluation)
        if not function.least <= len(values) <= function.most:
            raise EvaluationError(function.miscounted(name, len(values)))
        return function.call(evaluation, *values)

    return evaluate


def argument_list(arguments: Sequence[Closure]) -> Closure:
    if not arguments:
        return constant(())
    if len(arguments) == 1:
        (only,) = arguments
        return lambda evaluation: (only(evaluation),)
    return lambda evaluation: [argument(evaluation) for argument in arguments]


def builtin_callback(name: str, function: Builtin) -> Closure:
    def bind(evaluation: Evaluation) -> Callback:
        def callback(*values: Json) -> Json:
            evaluation.work(16)
            if len(values) < function.least:
                raise EvaluationError(function.miscounted(name, len(values)))
            room = evaluation.room
            evaluation.allocate(TEXT_BYTES)
            answer = function.call(evaluation, *values[: function.most])
            _give_back(evaluation, room, answer)
            return answer

        return callback

    return bind


def arrow(slots: range, unpackers: Sequence[tuple[int, Binder]], body: Closure, cost: int) -> Closure:
    """Each argument goes to one of `slots`, from where `unpackers` take destructured ones apart."""
    numbered = list(enumerate(slots))
    first, has_one_parameter = slots.start, len(slots) == 1

    def bind(evaluation: Evaluation) -> Callback:
        parameters = evaluation.parameters

        def callback(*values: Json) -> Json:
            # This is `evaluation.work(cost)` written out, since it runs for every item of every list.
            evaluation.operations += cost
            if evaluation.operations > OPERATIONS:
                raise too_many_operations()
            room = evaluation.room
            if has_one_parameter:
                parameters[first] = values[0]
            else:
                for position, slot in numbered:
                    parameters[slot] = values[position] if position < len(values) else None
            for slot, unpack in unpackers:
                unpack(evaluation, parameters[slot])
            answer = body(evaluation)
            if evaluation.room != room:
                _give_back(evaluation, room, answer)
            return answer

        return callback

    return bind


def _give_back(evaluation: Evaluation, room_before: int, answer: Json) -> None:
    """Of all that a call built, only what its answer holds is still in memory."""
    if type(answer) is str:
        evaluation.room = max(evaluation.room, room_before - TEXT_BYTES - len(answer) * (1 if answer.isascii() else 4))
    elif type(answer) is not list and type(answer) is not dict:
        evaluation.room = room_before


def bind_name(slot: int) -> Binder:
    def bind(evaluation: Evaluation, value: Json) -> None:
        evaluation.parameters[slot] = value

    return bind


def bind_list(binders: Sequence[tuple[int, Binder]], rest: tuple[int, Binder] | None) -> Binder:
    def bind(evaluation: Evaluation, value: Json) -> None:
        items = functions.spread(evaluation, value)
        for position, binder in binders:
            binder(evaluation, items[position] if position < len(items) else None)
        if rest:
            evaluation.allocate_list(len(items))
            rest[1](evaluation, items[rest[0] :])

    return bind


def bind_object(binders: Sequence[tuple[str, Binder]], rest: Binder | None) -> Binder:
    def bind(evaluation: Evaluation, value: Json) -> None:
        if value is None:
            raise EvaluationError("a parameter in braces needs an object, not null")
        for key, binder in binders:
            binder(evaluation, member(evaluation, value, key))
        if rest:
            others: dict[str, Json] = {}
            evaluation.allocate(OBJECT_BYTES)
            functions.merge_into(evaluation, others, value)
            for key, _ in binders:
                others.pop(key, None)
            rest(evaluation, others)

    return bind
