"""Follows secrets through an expression, to learn which texts in its value were made from them.

Only an expression that reads `$secret` or `$credential` is compiled with these wrappers. Each part of it hands its
value to the part around it as an *operand*. Where an operation makes a new text from operands that hold secret
*pieces*:

- if the pieces are still in it, as after `+` or `join`, only they are secret, and what stands beside them is not;
- if it was cut from what stood beside them, it is not secret;
- otherwise, as after `slice` or `replace`, all of it is a secret piece.

A value that is only chosen, looked up or put in a list keeps what it had.
"""

from collections.abc import Callable, Iterator

from fanfold.base.exact import Exact
from fanfold.base.values import Json, decode
from fanfold.expr.closures import Access
from fanfold.expr.evaluation import Callback, Closure, Evaluation

_HOLDS_TEXT = frozenset({str, list, dict, Exact})
_MOST_PIECES_SOUGHT = 16
_SHORTEST_ALONE = 8
"""Shorter pieces cannot be hidden in data one by one, so a text that joins several is secret as a whole."""


def texts_in(value: Json, with_keys: bool = False) -> Iterator[str]:
    stack = [value]
    while stack:
        part = stack.pop()
        if type(part) is str:
            yield part
        elif type(part) is list:
            stack += part
        elif type(part) is dict:
            stack += [*part, *part.values()] if with_keys else part.values()
        elif type(part) is Exact:
            stack.append(decode(part.form))


def traced(body: Closure) -> Closure:
    """Wrap a whole expression, so that its scope is told of the secret pieces in its value."""

    def evaluate(evaluation: Evaluation) -> Json:
        evaluation.pieces, evaluation.operands = {}, []
        value = body(evaluation)
        texts = _paid_texts(evaluation, value, with_keys=True)
        evaluation.scope.hide({piece for text in texts for piece in evaluation.pieces.get(text, ())})
        return value

    return evaluate


def source(read: Closure) -> Closure:
    def evaluate(evaluation: Evaluation) -> Json:
        value = read(evaluation)
        evaluation.pieces |= {text: {text} for text in _paid_texts(evaluation, value) if text}
        return value

    return evaluate


def part(closure: Closure, makes_text: bool) -> Closure:
    def evaluate(evaluation: Evaluation) -> Json:
        value = _watch(evaluation, [], lambda: closure(evaluation), makes_text)
        if type(value) in _HOLDS_TEXT:
            evaluation.operands.append(value)
        return value

    return evaluate


def link(access: Access, is_call: bool) -> Access:
    return lambda evaluation, owner: _watch(
        evaluation, [owner], lambda: access(evaluation, owner), is_call or type(owner) is str
    )


def builtin_callback(bind: Closure) -> Closure:
    def bind_traced(evaluation: Evaluation) -> Callback:
        callback = bind(evaluation)

        def call(*values: Json) -> Json:
            evaluation.operands.append(answer := _watch(evaluation, [values[0]], lambda: callback(*values), True))
            return answer

        return call

    return bind_traced


def _watch(evaluation: Evaluation, operands: list[Json], operation: Callable[[], Json], makes_text: bool) -> Json:
    outer, evaluation.operands = evaluation.operands, operands
    value = operation()
    evaluation.operands = outer
    if makes_text and evaluation.pieces and type(value) in _HOLDS_TEXT:
        _note_new_texts(evaluation, operands, value)
    return value


def _note_new_texts(evaluation: Evaluation, operands: list[Json], value: Json) -> None:
    known = evaluation.pieces
    given = _paid_texts(evaluation, operands, with_keys=True)
    pieces = {piece for text in given for piece in known.get(text, ())}
    if not pieces:
        return
    new = [text for text in _paid_texts(evaluation, value) - given if text and text not in known]
    beside = "\0".join(_without(text, known.get(text, set())) for text in given) if new else ""
    for text in new:
        evaluation.scan(text)
        if text in beside:
            continue
        if len(pieces) > _MOST_PIECES_SOUGHT:
            known[text] = {text, *(piece for piece in pieces if len(new) == 1)}
            continue
        found = [next((way for way in (piece, piece.upper(), piece.lower()) if way in text), "") for piece in pieces]
        is_accounted_for = all(found) and sum(len(piece) < _SHORTEST_ALONE for piece in found) <= 1
        known[text] = set(found) if is_accounted_for else {text, *filter(None, found)}


def _without(text: str, pieces: set[str]) -> str:
    if text in pieces:
        return ""
    for piece in pieces:
        text = text.replace(piece, "\0")
    return text


def _paid_texts(evaluation: Evaluation, value: Json, with_keys: bool = False) -> set[str]:
    texts = set()
    for text in texts_in(value, with_keys):
        evaluation.work(1)
        texts.add(text)
    return texts
