"""Templates: JSON values with `{{ }}` in their text, and bare expressions."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from fanfold.base import limits
from fanfold.base.values import Json, preview
from fanfold.expr import conversions, scanner
from fanfold.expr.compiler import NAMED_ROOTS, ROOTS
from fanfold.expr.errors import EvaluationError, ExpressionError, ExpressionSyntaxError, Mistake, quoted
from fanfold.expr.evaluation import Evaluation, too_large
from fanfold.expr.expression import FAILURES, Expression, compile_source, explain
from fanfold.expr.operators import as_index
from fanfold.expr.scope import Read, Scope

_DOT_SEGMENT = re.compile(r"(?:\.|%2[eE]){1,2}")
_WAY_UP = re.compile(r"(?<![^/])\.\.(?![^/])")

Form = Literal["text", "url", "path"]
"""In a URL, what expressions give is percent-encoded. In a path, it cannot lead out of what is written before it."""

_Reader = Callable[[Scope], Json]


def _always(value: Json) -> _Reader:
    return lambda scope: value


class _Part(NamedTuple):
    """A value that has at least one expression in it."""

    evaluate: _Reader
    outline: _Reader


class _Slot(NamedTuple):
    """One `{{ }}`, as it was written and as it was compiled."""

    written: str
    expression: Expression


class Template:
    """A compiled value. Its results may share parts with it and with the scope: never change them."""

    __slots__ = ("_late_reads", "_outline", "evaluate", "is_constant", "is_late", "reads")

    def __init__(self, part: _Part, expressions: Sequence[Expression]) -> None:
        self.evaluate: Callable[[Scope], Json] = part.evaluate
        self.reads: frozenset[Read] = frozenset().union(*(expression.reads for expression in expressions))
        self.is_constant: bool = not expressions or all(
            expression.is_literal and expression.evaluate is part.evaluate for expression in expressions
        )
        """Whether it is a literal, so that `evaluate` neither looks at its scope nor fails."""
        self.is_late: bool = any(read.is_late for read in self.reads)
        """Whether it reads `$secret` or `$step`, which must never be recorded."""
        self._outline = part.outline if self.is_late else part.evaluate
        late_reads = {read for expression in expressions if expression.is_late for read in expression.reads}
        self._late_reads = sorted(read for read in late_reads if not read.is_late)

    def outline(self, scope: Scope) -> Json:
        """Evaluate, but leave each `{{ }}` that reads `$secret` or `$step` as it was written."""
        return self._outline(scope)

    def late_inputs(self, scope: Scope) -> list[Json]:
        """Return the other values that the expressions left out of the outline depend on."""
        return [_value_at(scope, read) for read in self._late_reads]


def _value_at(scope: Scope, read: Read) -> Json:
    path = list(read.path)
    try:
        if read.root in NAMED_ROOTS:
            value = (scope.output if read.root == "output" else scope.tally)(path.pop(0))
        else:
            value = ROOTS[read.root](Evaluation(scope))
    except ExpressionError:
        return None
    for key in path:
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list and (index := as_index(key)) is not None:
            value = value[index] if index < len(value) else None
        elif type(value) is list and key == "length":
            value = len(value)
        elif type(value) is not str:  # Text stands for its own length and characters.
            return None
    return value


def compile_expression(source: str) -> Template:
    """Compile a bare expression. One `{{ }}` around it is accepted."""
    written = source = source.strip()
    if source.startswith("{{"):
        pieces = _split(source)
        if len(pieces) > 1:
            message = f"{quoted(source)} is more than one expression"
            raise ExpressionSyntaxError(message, "write all of it as one expression, without {{ }}")
        source = source[2:-2].strip()
    expression = compile_source(source)
    return Template(_whole(_Slot(written, expression)), [expression])


def compile_template(value: Json, *, form: Form = "text") -> Template:
    """Compile a literal value with `{{ }}` in its text."""
    builder = _Builder(form)
    return Template(builder.part(value, ()) or _constant(value), builder.expressions)


def to_text(value: Json) -> str:
    """Write a value as it appears inside text. Lists and objects are JSON, and null is refused."""
    try:
        return _as_text(value)
    except EvaluationError as error:
        raise ExpressionError(error.describe()) from None


def _as_text(value: Json) -> str:
    if type(value) is list or type(value) is dict:
        return conversions.stringify(Evaluation(), value)
    return conversions.inside_text(Evaluation(), value)


def _constant(value: Json) -> _Part:
    closure = _always(value)
    return _Part(closure, closure)


def _whole(slot: _Slot) -> _Part:
    evaluate = slot.expression.evaluate
    return _Part(evaluate, _always(slot.written) if slot.expression.is_late else evaluate)


def _split(text: str) -> list[str | _Slot]:
    pieces: list[str | _Slot] = []
    position = 0
    while (opening := text.find("{{", position)) >= 0:
        try:
            end = scanner.find_closing(text, opening) + 2
        except Mistake as mistake:
            raise mistake.located_in(text) from None
        expression = compile_source(text[opening + 2 : end - 2].strip())
        pieces += [text[position:opening], _Slot(text[opening:end], expression)]
        position = end
    return [piece for piece in (*pieces, text[position:]) if piece]


class _Builder:
    """Walks a value. A part with no expression in it compiles to None, and is shared as it is."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.expressions: list[Expression] = []

    def part(self, value: Json, path: tuple[str | int, ...]) -> _Part | None:
        if isinstance(value, str):
            return self._text(value, path, keeps_type=True)
        if not isinstance(value, list | dict):
            return None
        if len(path) >= limits.VALUE_DEPTH:
            message = f"the value is nested more than {limits.VALUE_DEPTH} deep, which is the limit"
            raise ExpressionSyntaxError(message, None, path)
        changing: dict[Any, _Part] = {}
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if part := self.part(member, (*path, key)):
                changing[key] = part
        if isinstance(value, dict):
            keys = {key: part for key in value if (part := self._text(key, (*path, key), keeps_type=False))}
            if keys:
                entries = [
                    (keys.get(key) or _constant(key), changing.get(key) or _constant(member))
                    for key, member in value.items()
                ]
                return _Part(
                    _with_keys([(key.evaluate, member.evaluate) for key, member in entries], list(value)),
                    _with_keys([(key.outline, member.outline) for key, member in entries], list(value)),
                )
        if not changing:
            return None
        return _Part(
            _filled(value, [(key, part.evaluate) for key, part in changing.items()]),
            _filled(value, [(key, part.outline) for key, part in changing.items()]),
        )

    def _text(self, text: str, path: tuple[str | int, ...], keeps_type: bool) -> _Part | None:
        if "{{" not in text:
            return None
        try:
            pieces = _split(text)
        except ExpressionSyntaxError as error:
            raise ExpressionSyntaxError(error.message, error.fix, path) from None
        slots = [piece for piece in pieces if isinstance(piece, _Slot)]
        self.expressions += [slot.expression for slot in slots]
        if keeps_type and len(pieces) == 1:
            return _whole_path(slots[0]) if self.form == "path" else _whole(slots[0])
        outlined = [
            piece.written if isinstance(piece, _Slot) and piece.expression.is_late else piece for piece in pieces
        ]
        join = {"text": _joined, "url": _url, "path": _path}[self.form]
        return _Part(join(pieces), join(outlined))


def _filled(container: Any, changing: Sequence[tuple[Any, _Reader]]) -> _Reader:
    def build(scope: Scope) -> Json:
        built = container.copy()
        for key, member in changing:
            built[key] = member(scope)
        return built

    return build


def _with_keys(entries: Sequence[tuple[_Reader, _Reader]], written: Sequence[str]) -> _Reader:
    def build(scope: Scope) -> Json:
        built: dict[str, Json] = {}
        for key, member in entries:
            name = key(scope)
            if name in built:
                first, second = written[list(built).index(name)], written[len(built)]
                shown = "the same" if "$secret" in first + second else f"both {preview(name)}"
                raise ExpressionError(f"the keys {quoted(first)} and {quoted(second)} are {shown}")
            built[name] = member(scope)
        return built

    return build


def _writer(piece: str | _Slot, is_encoded: bool = False) -> _Reader:
    if isinstance(piece, str):
        return _always(piece)
    expression = piece.expression
    evaluate = expression.evaluate

    def write(scope: Scope) -> str:
        value = evaluate(scope)
        try:
            text = value if type(value) is str else str(value) if type(value) is int else _as_text(value)
            return conversions.percent_encode(Evaluation(), text) if is_encoded else text
        except FAILURES as failure:
            raise explain(expression.source, expression.reads, failure) from None

    return write


def _write_all(scope: Scope, writers: Sequence[_Reader], pieces: Sequence[str | _Slot]) -> list[str]:
    texts = []
    room = limits.EXPRESSION_BYTES
    for write in writers:
        texts.append(text := write(scope))
        room -= len(text)
        if room < 0:
            written = "".join(piece if isinstance(piece, str) else piece.written for piece in pieces)
            raise explain(written, frozenset(), too_large())
    return texts


def _joined(pieces: Sequence[str | _Slot]) -> _Reader:
    writers = [_writer(piece) for piece in pieces]
    return lambda scope: "".join(_write_all(scope, writers, pieces))


def _url(pieces: Sequence[str | _Slot]) -> _Reader:
    writers = [_writer(piece, is_encoded=position > 0) for position, piece in enumerate(pieces)]
    encoded = [(at, piece.expression) for at, piece in enumerate(pieces) if at and isinstance(piece, _Slot)]

    def build(scope: Scope) -> str:
        texts = _write_all(scope, writers, pieces)
        for position, expression in encoded:
            if texts[position] in ("", ".", "..") and _makes_dot_segment(texts, position):
                error = EvaluationError(
                    "{} would make . or .. a part of the URL's path, which leads elsewhere", texts[position]
                )
                raise explain(expression.source, expression.reads, error)
        return "".join(texts)

    return build


def _makes_dot_segment(texts: list[str], position: int) -> bool:
    """Percent-encoding does not help here: servers read `%2E%2E` as `..` too."""
    before, after = "".join(texts[:position]), "".join(texts[position:])
    if "?" in before or "#" in before:
        return False
    return bool(_DOT_SEGMENT.fullmatch(before.rpartition("/")[2] + re.split("[/?#]", after, maxsplit=1)[0]))


def _path(pieces: Sequence[str | _Slot]) -> _Reader:
    writers = [_writer(piece) for piece in pieces]

    def build(scope: Scope) -> str:
        texts = _write_all(scope, writers, pieces)
        for position, piece in enumerate(pieces):
            if isinstance(piece, _Slot):
                _confine(piece.expression, "".join(texts[:position]), texts[position], "".join(texts[position + 1 :]))
        return "".join(texts)

    return build


def _whole_path(slot: _Slot) -> _Part:
    def build(scope: Scope) -> Json:
        if type(path := slot.expression.evaluate(scope)) is str:
            _confine(slot.expression, "", path, "")
        return path

    return _Part(build, _always(slot.written) if slot.expression.is_late else build)


def _confine(expression: Expression, before: str, given: str, after: str) -> None:
    """Refuse what an expression has given if it leads out of the part of the path that comes before it."""
    # The start may also be written inside the expression, as in `'out/' + name` or `['out', name].join('/')`.
    starts = [text for text in expression.written_texts if text.strip("/") and given.lower().startswith(text.lower())]
    start = max(map(len, starts), default=0)
    if "/" in expression.written_texts and given[start : start + 1] == "/" and given[start - 1 : start] != "/":
        start += bool(start or before)
    if not (before or start) or given in expression.written_texts:
        return  # No folder is written for it to leave, or it holds no data.
    ways_up = (up.span() for up in _WAY_UP.finditer(before + given + after))
    if given[start:].startswith("/") or any(a <= len(before + given) and b >= len(before) + start for a, b in ways_up):
        reason = "{} could lead out of its folder; data inside a path cannot hold .. or start with /"
        raise explain(expression.source, expression.reads, EvaluationError(reason, given[start:]))
