"""The closures that compiled code is made of. This is the hot path: each does as little as it can."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fanfold.base.values import Json
from fanfold.expr import functions, utf16
from fanfold.expr.conversions import inside_text
from fanfold.expr.errors import Fault, suggest
from fanfold.expr.frame import (
    LIST_BYTES,
    NUMBER_BYTES,
    OBJECT_BYTES,
    SLOT_BYTES,
    TEXT_BYTES,
    Callback,
    Closure,
    Frame,
    too_many_operations,
)
from fanfold.expr.functions import Builtin
from fanfold.expr.operators import Operator, as_key, is_truthy, member

Step: TypeAlias = Callable[[Any, Json], Json]
"""One link of a chain: from the value so far, which is not null, to the next."""

Binder: TypeAlias = Callable[[Frame, Json], None]
"""Stores an argument, or its parts, in the frame's parameters."""


def constant(value: Json) -> Closure:
    return lambda scope: value


def parameter(slot: int) -> Closure:
    return lambda frame: frame.parameters[slot]


def variable(name: str) -> Closure:
    def read(scope: Any) -> Json:
        try:
            return scope.variables[name]
        except KeyError:
            raise _no_variable(name, scope.variables) from None

    return read


def _no_variable(name: str, variables: dict[str, Json]) -> Fault:
    if name in ("True", "False", "None"):
        fix = "write true, false or null"
    elif name in ("input", "item", "index", "acc", "var", "output", "run", "secret"):
        fix = f"did you mean '${name}'?"
    else:
        fix = suggest(name, variables) or f"put text in quotes, or write $var.{name} if it may be missing"
    return Fault(f"there is no variable '{name}'", fix=fix)


def unary(apply: Callable[[object, Json], Json], operand: Closure) -> Closure:
    return lambda scope: apply(scope, operand(scope))


def binary_with_constant(left: Closure, apply: Operator, right: Json) -> Closure:
    return lambda scope: apply(scope, left(scope), right)


def binary(first: Closure, rest: Sequence[tuple[Operator, Closure]]) -> Closure:
    if len(rest) == 1:
        ((only, second),) = rest
        return lambda scope: only(scope, first(scope), second(scope))

    def evaluate(scope: Any) -> Json:
        value = first(scope)
        for apply, operand in rest:
            value = apply(scope, value, operand(scope))
        return value

    return evaluate


def logical(symbol: str, operands: Sequence[Closure]) -> Closure:
    *leading, last = operands
    stops_at = symbol == "||"

    def first_present(scope: Any) -> Json:
        for operand in leading:
            if (value := operand(scope)) is not None:
                return value
        return last(scope)

    def first_deciding(scope: Any) -> Json:
        for operand in leading:
            if is_truthy(value := operand(scope)) is stops_at:
                return value
        return last(scope)

    return first_present if symbol == "??" else first_deciding


def conditional(test: Closure, then: Closure, otherwise: Closure) -> Closure:
    return lambda scope: then(scope) if is_truthy(test(scope)) else otherwise(scope)


def text(parts: Sequence[Closure]) -> Closure:
    return lambda frame: utf16.concatenate(frame, [inside_text(frame, part(frame)) for part in parts])


def plain_list(items: Sequence[Closure]) -> Closure:
    size = LIST_BYTES + len(items) * (SLOT_BYTES + NUMBER_BYTES)

    def build(scope: Any) -> Json:
        if type(scope) is Frame:
            scope.allocate(size)
        return [item(scope) for item in items]

    return build


def spread_list(items: Sequence[tuple[bool, Closure]]) -> Closure:
    def build(frame: Frame) -> Json:
        built = []
        frame.allocate_list(len(items))
        for is_spread, item in items:
            if is_spread:
                added = functions.spread(frame, item(frame))
                frame.allocate_list(len(added))
                built += added
            else:
                built.append(item(frame))
        return built

    return build


def plain_object(entries: Sequence[tuple[str, Closure]]) -> Closure:
    size = max(OBJECT_BYTES, len(entries) * (SLOT_BYTES + NUMBER_BYTES))

    def build(scope: Any) -> Json:
        if type(scope) is Frame:
            scope.allocate(size)
        return {key: value(scope) for key, value in entries}

    return build


def computed_object(entries: Sequence[tuple[Closure | None, Closure]]) -> Closure:
    """An entry without a key is a spread."""
    size = max(OBJECT_BYTES, len(entries) * (SLOT_BYTES + NUMBER_BYTES))

    def build(frame: Frame) -> Json:
        built: dict[str, Json] = {}
        frame.allocate(size)
        for key, value in entries:
            if key is None:
                functions.merge_into(frame, built, value(frame))
            else:
                built[as_key(frame, key(frame))] = value(frame)
        return built

    return build


def field(owner: Closure, key: str, step: Step, on_null: Callable[[], Fault]) -> Closure:
    """The commonest chain, a single `.key`."""

    def read(scope: Any) -> Json:
        value = owner(scope)
        if type(value) is dict:
            return value.get(key)
        if value is None:
            raise on_null()
        return step(scope, value)

    return read


def chain(base: Closure, links: Sequence[tuple[str | None, Step, Callable[[], Fault] | None]]) -> Closure:
    """Each link has its key if that is plain text, and no `on_null` if it is written with `?.`."""

    def read(scope: Any) -> Json:
        value = base(scope)
        for key, step, on_null in links:
            if key is not None and type(value) is dict:
                value = value.get(key)
            elif value is not None:
                value = step(scope, value)
            elif on_null:
                raise on_null()
            else:
                break
        return value

    return read


def member_step(key: Closure) -> Step:
    return lambda scope, owner: member(scope, owner, key(scope))


def uncalled_method_step(name: str) -> Step:
    """Read a member that has the name of a method, which is a mistake on a value with that method."""

    def step(scope: Any, owner: Json) -> Json:
        if type(owner) in functions.METHODS[name]:
            raise Fault(f"{name} is a method of {{}}", owner, fix=f"call it: {name}(...)")
        return member(scope, owner, name)

    return step


def method_step(name: str, arguments: Closure) -> Step:
    by_type = functions.METHODS[name]

    def step(frame: Frame, owner: Json) -> Json:
        method = by_type.get(type(owner))
        if method is None:
            raise Fault(f"{{}} has no method {name}", owner)
        values = arguments(frame)
        if not method.least <= len(values) <= method.most:
            raise Fault(method.miscounted(name, len(values)))
        return method.call(frame, owner, *values)

    return step


def call(name: str, function: Builtin, arguments: Closure) -> Closure:
    def evaluate(frame: Frame) -> Json:
        values = arguments(frame)
        if not function.least <= len(values) <= function.most:
            raise Fault(function.miscounted(name, len(values)))
        return function.call(frame, *values)

    return evaluate


def argument_list(arguments: Sequence[Closure]) -> Closure:
    if not arguments:
        return constant(())
    if len(arguments) == 1:
        (only,) = arguments
        return lambda frame: (only(frame),)
    return lambda frame: [argument(frame) for argument in arguments]


def builtin_callback(name: str, function: Builtin) -> Closure:
    def bind(frame: Frame) -> Callback:
        def callback(*values: Json) -> Json:
            frame.work(16)
            if len(values) < function.least:
                raise Fault(function.miscounted(name, len(values)))
            room = frame.room
            frame.allocate(TEXT_BYTES)
            answer = function.call(frame, *values[: function.most])
            _give_back(frame, room, answer)
            return answer

        return callback

    return bind


def arrow(slots: range, unpackers: Sequence[tuple[int, Binder]], body: Closure, cost: int) -> Closure:
    """Each argument goes to one of `slots`, from where `unpackers` take destructured ones apart.

    Fixed slots are enough, because an arrow function cannot be kept or call itself.
    """
    start, stop, count = slots.start, slots.stop, len(slots)
    missing = (None,) * count

    def bind(frame: Frame) -> Callback:
        parameters = frame.parameters

        def callback(*values: Json) -> Json:
            frame.operations -= cost
            if frame.operations < 0:
                raise too_many_operations()
            room = frame.room
            if count == 1:
                parameters[start] = values[0]
            else:
                parameters[start:stop] = (values + missing)[:count]
            if unpackers:
                for slot, unpack in unpackers:
                    unpack(frame, parameters[slot])
            answer = body(frame)
            if frame.room != room:
                _give_back(frame, room, answer)
            return answer

        return callback

    return bind


def _give_back(frame: Frame, room_before: int, answer: Json) -> None:
    """Of all that a call built, only what its answer holds is still in memory."""
    if type(answer) is str:
        frame.room = max(frame.room, room_before - TEXT_BYTES - len(answer) * (1 if answer.isascii() else 4))
    elif type(answer) is not list and type(answer) is not dict:
        frame.room = room_before


def bind_name(slot: int) -> Binder:
    def bind(frame: Frame, value: Json) -> None:
        frame.parameters[slot] = value

    return bind


def bind_list(binders: Sequence[tuple[int, Binder]], rest: tuple[int, Binder] | None) -> Binder:
    def bind(frame: Frame, value: Json) -> None:
        items = functions.spread(frame, value)
        for position, binder in binders:
            binder(frame, items[position] if position < len(items) else None)
        if rest:
            frame.allocate_list(len(items))
            rest[1](frame, items[rest[0] :])

    return bind


def bind_object(binders: Sequence[tuple[str, Binder]], rest: Binder | None) -> Binder:
    def bind(frame: Frame, value: Json) -> None:
        if value is None:
            raise Fault("a parameter in braces needs an object, not null")
        for key, binder in binders:
            binder(frame, member(frame, value, key))
        if rest:
            others: dict[str, Json] = {}
            frame.allocate(OBJECT_BYTES)
            functions.merge_into(frame, others, value)
            for key, _ in binders:
                others.pop(key, None)
            rest(frame, others)

    return bind
