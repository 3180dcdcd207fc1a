"""The closures that a compiled expression is made of.

Each function here takes the closures for the parts of one piece of syntax, and returns the closure for the whole. So
`n * 2` becomes a function that calls the closure for `n` and hands its value to the operator. Whatever the source alone
decides is decided outside the closure, once, and evaluating never looks at the syntax tree.

An arrow function takes two stages. Its closure gives a *callback*: a Python function that is tied to the current
evaluation, and that a method such as `map` then calls for each item. The callback pays for the function's body, stores
its arguments in `evaluation.parameters`, and runs the body. Every parameter in the expression has a slot of its own
there. No stack is needed, because an arrow function can neither be kept in a value nor call itself.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from fanfold.base.exact import Exact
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
from fanfold.expr.looking import NULL_FORM, look
from fanfold.expr.operators import Operator, as_key, is_truthy, member, missing

Access: TypeAlias = Callable[[Evaluation, Json], Json]
"""One link of a chain such as `a.b.trim()`. It takes the value so far, opened and not null, and gives the next."""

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
    elif name in ("input", "item", "index", "acc", "var", "output", "run", "secret", "credential", "env"):
        fix = f"did you mean '${name}'?"
    else:
        fix = suggest(name, variables) or f"put text in quotes, or write $var.{name} if it may be missing"
    return EvaluationError(f"there is no variable '{name}'", fix=fix)


def named(root: str, name: str) -> Closure:
    return lambda evaluation: getattr(evaluation.scope, root)(name)


def environment_variable(name: str, may_be_unset: bool) -> Closure:
    def read(evaluation: Evaluation) -> Json:
        if (value := evaluation.scope.env(name)) is None and not may_be_unset:
            fix = "set it, or give a default after ??"
            raise EvaluationError(f"the environment variable {name} was not set when this try began", fix=fix)
        return value

    return read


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
            if (value := operand(evaluation)) is not None and (type(value) is not Exact or value.form != NULL_FORM):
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
    def build(evaluation: Evaluation) -> Json:
        return utf16.concatenate(evaluation, [inside_text(evaluation, part(evaluation)) for part in parts])

    return build


def list_of(items: Sequence[tuple[bool, Closure]]) -> Closure:
    """Each item comes with whether it is spread, as in `[...a]`."""
    size = LIST_BYTES + len(items) * (SLOT_BYTES + NUMBER_BYTES)

    def build(evaluation: Evaluation) -> Json:
        built = []
        evaluation.allocate(size)
        for is_spread, item in items:
            if is_spread:
                added = functions.spread(evaluation, item(evaluation))
                evaluation.allocate_list(len(added))
                built += added
            else:
                built.append(item(evaluation))
        return built

    return build


def object_of(entries: Sequence[tuple[str | Closure | None, Closure]]) -> Closure:
    """A key is text if it is written out, a closure if it is computed, and None for a spread, as in `{...a}`."""
    size = max(OBJECT_BYTES, len(entries) * (SLOT_BYTES + NUMBER_BYTES))

    def build(evaluation: Evaluation) -> Json:
        built: dict[str, Json] = {}
        evaluation.allocate(size)
        for key, value in entries:
            if isinstance(key, str):
                built[key] = value(evaluation)
            elif key is None:
                functions.merge_into(evaluation, built, value(evaluation))
            else:
                built[as_key(evaluation, key(evaluation))] = value(evaluation)
        return built

    return build


def field(owner: Closure, key: str, access: Access, on_null: Callable[[], EvaluationError]) -> Closure:
    """A chain of a single `.key`. It is by far the commonest, and so is spared the loop in `chain`."""

    def read(evaluation: Evaluation) -> Json:
        value = owner(evaluation)
        if type(value) is dict or (type(value) is Exact and type(value := look(value)) is dict):
            return value[key] if key in value else missing(evaluation, value, key)
        if value is None:
            raise on_null()
        return access(evaluation, value)

    return read


def chain(base: Closure, links: Sequence[tuple[str | None, Access, Callable[[], EvaluationError] | None]]) -> Closure:
    """A link has its key if that is literal text. It has no `on_null` if it is written with `?.`."""

    def read(evaluation: Evaluation) -> Json:
        value = base(evaluation)
        for key, access, on_null in links:
            is_object = type(value) is dict or (type(value) is Exact and type(value := look(value)) is dict)
            if is_object and key is not None:
                value = value[key] if key in value else missing(evaluation, value, key)
            elif value is not None:
                value = access(evaluation, value)
            elif on_null:
                raise on_null()
            else:
                break
        return value

    return read


def member_access(key: Closure) -> Access:
    return lambda evaluation, owner: member(evaluation, owner, key(evaluation))


def uncalled_method_access(name: str) -> Access:
    """Read a member that has the name of a method, which is a mistake on a value with that method."""

    def access(evaluation: Evaluation, owner: Json) -> Json:
        if type(owner) in functions.METHODS[name]:
            raise EvaluationError(f"{name} is a method of {{}}", owner, fix=f"call it: {name}(...)")
        return member(evaluation, owner, name)

    return access


def method_access(name: str, arguments: Closure) -> Access:
    by_type = functions.METHODS[name]

    def access(evaluation: Evaluation, owner: Json) -> Json:
        method = by_type.get(type(owner))
        if method is None:
            raise EvaluationError(f"{{}} has no method {name}", owner)
        values = arguments(evaluation)
        if not method.least <= len(values) <= method.most:
            raise EvaluationError(method.miscounted(name, len(values)))
        for value in values:
            if type(value) is Exact:
                return method.call(evaluation, owner, *method.opened(values))
        return method.call(evaluation, owner, *values)

    return access


def call(name: str, function: Builtin, arguments: Closure) -> Closure:
    def evaluate(evaluation: Evaluation) -> Json:
        values = arguments(evaluation)
        if not function.least <= len(values) <= function.most:
            raise EvaluationError(function.miscounted(name, len(values)))
        for value in values:
            if type(value) is Exact:
                return function.call(evaluation, *function.opened(values))
        return function.call(evaluation, *values)

    return evaluate


def argument_list(arguments: Sequence[Closure]) -> Closure:
    if len(arguments) == 1:
        (only,) = arguments
        return lambda evaluation: [only(evaluation)]
    return lambda evaluation: [argument(evaluation) for argument in arguments]


def builtin_callback(name: str, function: Builtin) -> Closure:
    """A built-in function that is given in place of an arrow function, as in `texts.map(Number)`."""

    def bind(evaluation: Evaluation) -> Callback:
        def callback(*values: Json) -> Json:
            evaluation.work(16)
            if len(values) < function.least:
                raise EvaluationError(function.miscounted(name, len(values)))
            room = evaluation.room
            evaluation.allocate(TEXT_BYTES)
            arguments: Sequence[Json] = values[: function.most]
            for value in arguments:
                if type(value) is Exact:
                    arguments = function.opened(arguments)
                    break
            answer = function.call(evaluation, *arguments)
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
    """Return to the budget the memory that a call took and that its answer cannot be holding."""
    if type(answer) is str:
        evaluation.room = max(evaluation.room, room_before - TEXT_BYTES - len(answer) * (1 if answer.isascii() else 4))
    elif type(answer) is not list and type(answer) is not dict:
        evaluation.room = room_before


def bind_name(slot: int) -> Binder:
    def bind(evaluation: Evaluation, value: Json) -> None:
        evaluation.parameters[slot] = value

    return bind


def bind_list(binders: Sequence[tuple[int, Binder]], rest: tuple[int, Binder] | None) -> Binder:
    """Each binder comes with its position. That of `rest`, as in `[a, ...rest]`, is where the rest begins."""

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
        if type(value) is not dict and (value := look(value)) is None:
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
