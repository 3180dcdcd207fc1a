"""Templates: JSON values with `{{ }}` in their text, and bare expressions.

A value is compiled to one function of the scope. The parts of it that hold no `{{ }}` are never copied: every result
shares them.

An expression that reads `$secret`, `$credential` or `$step` is *late*: its value is known only when an attempt starts,
and must never be recorded. A template that has one is compiled a second time, with the late `{{ }}` left as text, for
`evaluate_early`.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from fanfold.base import limits
from fanfold.base.exact import Exact, form_of
from fanfold.base.values import Json, preview
from fanfold.expr import conversions, scanner
from fanfold.expr.compiler import NAMED_ROOTS, ROOTS
from fanfold.expr.errors import EvaluationError, ExpressionError, ExpressionSyntaxError, Mistake, quoted
from fanfold.expr.evaluation import Evaluation, too_large
from fanfold.expr.expression import FAILURES, Expression, compile_source, explain
from fanfold.expr.joining import compile_parts
from fanfold.expr.looking import look
from fanfold.expr.operators import as_index
from fanfold.expr.scope import Read, Scope

_DOT_SEGMENT = re.compile(r"(?:\.|%2[eE]){1,2}")
_ODD_SEGMENT = re.compile(r"(?<!:)/(?:[.\s]|%[0-9A-Fa-f]{2})*(?:[/?#]|$)")
"""Finds at least each segment that is blank, `.` or `..`."""
_WAY_UP = re.compile(r"(?<![^/])\.\.(?![^/])")

Form = Literal["text", "url", "lax_url", "path"]
"""In a URL, what expressions give is percent-encoded, and only in a lax one may it leave a segment empty. In a path, it
cannot lead out of what is written before it."""

_Reader = Callable[[Scope], Json]


class _Slot(NamedTuple):
    """One `{{ }}`, as it was written and as it was compiled."""

    written: str
    expression: Expression


class Template:
    """A compiled value. Its results may share parts with it and with the scope: never change them."""

    __slots__ = ("_early", "_late_reads", "evaluate", "is_constant", "is_late", "reads")

    def __init__(self, evaluate: _Reader, without_late: _Reader, expressions: Sequence[Expression]) -> None:
        self.evaluate: Callable[[Scope], Json] = evaluate
        self.reads: frozenset[Read] = frozenset().union(*(expression.reads for expression in expressions))
        self.is_constant: bool = all(
            expression.is_literal and expression.evaluate is evaluate for expression in expressions
        )
        """Whether it is a literal, so that `evaluate` neither looks at its scope nor fails."""
        self.is_late: bool = any(read.is_late for read in self.reads)
        """Whether it has a late expression."""
        self._early = without_late
        late_reads = {read for expression in expressions if expression.is_late for read in expression.reads}
        self._late_reads = sorted(read for read in late_reads if not read.is_late)

    def evaluate_early(self, scope: Scope) -> Json:
        """Evaluate, but leave each late `{{ }}` as it was written."""
        return self._early(scope)

    def late_inputs(self, scope: Scope) -> list[Json]:
        """Return the other values that the late expressions depend on."""
        return [_value_at(scope, read) for read in self._late_reads]


def _value_at(scope: Scope, read: Read) -> Json:
    """Follow the path of a read as far as it leads, giving null where an expression would fail."""
    path = list(read.path)
    try:
        if read.root in NAMED_ROOTS:
            value = getattr(scope, read.root)(path.pop(0))
        else:
            value = ROOTS[read.root](Evaluation(scope))
        for key in path:
            if type(value) is dict or type(value := look(value)) is dict:
                value = value.get(key)
            elif type(value) is list and (index := as_index(key)) is not None:
                value = value[index] if index < len(value) else None
            elif type(value) is list and key == "length":
                value = len(value)
            elif type(value) is not str:  # Text stands for its own length and characters.
                return None
    except ExpressionError:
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
    without_late = _constant(written) if expression.is_late else expression.evaluate
    return Template(expression.evaluate, without_late, [expression])


def compile_template(value: Json, *, form: Form = "text") -> Template:
    """Compile a literal value with `{{ }}` in its text."""
    builder = _Builder(form, evaluates_late=True)
    evaluate = without_late = builder.part(value, ()) or _constant(value)
    if any(expression.is_late for expression in builder.expressions):
        without_late = _Builder(form, evaluates_late=False).part(value, ()) or _constant(value)
    return Template(evaluate, without_late, builder.expressions)


def to_text(value: Json) -> str:
    """Write a value as it appears inside text. Lists and objects are JSON, and null is refused."""
    try:
        return _as_text(value)
    except EvaluationError as error:
        raise ExpressionError(error.describe()) from None


def _as_text(value: Json) -> str:
    if type(value) is Exact:
        value = look(value, form_of)
    if type(value) is list or type(value) is dict:
        return conversions.stringify(Evaluation(), value)
    return conversions.inside_text(Evaluation(), value)


def _constant(value: Json) -> _Reader:
    return lambda scope: value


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

    def __init__(self, form: Form, evaluates_late: bool) -> None:
        self.form = form
        self.evaluates_late = evaluates_late
        self.expressions: list[Expression] = []

    def part(self, value: Json, path: tuple[str | int, ...]) -> _Reader | None:
        if isinstance(value, str):
            return self._text(value, path, keeps_type=True)
        if not isinstance(value, list | dict):
            return None
        if len(path) >= limits.VALUE_DEPTH:
            message = f"the value is nested more than {limits.VALUE_DEPTH} deep, which is the limit"
            raise ExpressionSyntaxError(message, None, path)
        changing: dict[Any, _Reader] = {}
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
                return _with_keys(entries, list(value))
        return _filled(value, list(changing.items())) if changing else None

    def _text(self, text: str, path: tuple[str | int, ...], keeps_type: bool) -> _Reader | None:
        if "{{" not in text:
            return None
        try:
            pieces = _split(text)
        except ExpressionSyntaxError as error:
            raise ExpressionSyntaxError(error.message, error.fix, path) from None
        if not self.evaluates_late:
            pieces = [each.written if isinstance(each, _Slot) and each.expression.is_late else each for each in pieces]
        self.expressions += [piece.expression for piece in pieces if isinstance(piece, _Slot)]
        match pieces:
            case [_Slot(_, expression)] if keeps_type:
                is_as_given = self.form == "text" or (self.form != "path" and expression.is_literal)
                return expression.evaluate if is_as_given else _whole(expression, self.form)
        return _joined(pieces, self.form)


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
                shown = "the same" if re.search(r"\$(secret|credential)", first + second) else f"both {preview(name)}"
                raise ExpressionError(f"the keys {quoted(first)} and {quoted(second)} are {shown}")
            built[name] = member(scope)
        return built

    return build


def _joined(pieces: Sequence[str | _Slot], form: Form) -> _Reader:
    slots = [(position, piece.expression) for position, piece in enumerate(pieces) if isinstance(piece, _Slot)]
    written = [piece if isinstance(piece, str) else piece.written for piece in pieces]
    literal_length = sum(len(piece) for piece in pieces if isinstance(piece, str))

    def build(scope: Scope) -> str:
        texts, length = written.copy(), literal_length
        for position, expression in slots:
            # What stands at the very start of a URL is its scheme and host, which must not be encoded.
            texts[position] = _text_of(expression, scope, is_encoded=form in ("url", "lax_url") and position > 0)
            length += len(texts[position])
            if length > limits.EXPRESSION_BYTES:
                raise explain("".join(written), frozenset(), too_large())
        if form != "text":
            for position, expression in slots:
                if form == "path":
                    _check_in_path(expression, texts, position)
                elif form == "url" and position == 0:
                    _check_start_of_url(expression, scope, texts)
                else:
                    _check_in_url(expression, texts, position, may_be_empty=form == "lax_url")
        return "".join(texts)

    return build


def _text_of(expression: Expression, scope: Scope, is_encoded: bool) -> str:
    value = expression.evaluate(scope)
    try:
        text = str(value) if type(value) is str or type(value) is int else _as_text(value)
        return conversions.percent_encode(Evaluation(), text) if is_encoded else text
    except FAILURES as failure:
        raise explain(expression.source, expression.reads, failure) from None


def _check_in_url(expression: Expression, texts: list[str], position: int, may_be_empty: bool) -> None:
    """Refuse data that makes a segment blank, `.` or `..`. Encoding does not help: servers read `%2E` as `.` too."""
    given = unquote(texts[position])
    if position == 0 or given.strip() not in ("", ".", ".."):
        return
    before, after = "".join(texts[:position]), "".join(texts[position:])
    if "?" in before or "#" in before:
        return
    segment = before.rpartition("/")[2] + re.split("[/?#]", after, maxsplit=1)[0]
    if _DOT_SEGMENT.fullmatch(segment):
        reason = "{} would make . or .. a part of the URL's path, which leads elsewhere"
        raise explain(expression.source, expression.reads, EvaluationError(reason, given))
    if not (may_be_empty or unquote(segment).strip()):
        reason = "{} would leave a part of the URL's path empty, which leads elsewhere"
        fix = "leave out the items that have no value here, or give it a default with ||"
        raise explain(expression.source, expression.reads, EvaluationError(reason, given, fix=fix))


def _check_start_of_url(expression: Expression, scope: Scope, texts: list[str]) -> None:
    """The expression at the start may join a path itself, as in `base + '/customers/' + id`."""
    if not _ODD_SEGMENT.search("".join(texts)):
        return  # This spares most URLs a second evaluation.
    try:
        parts = compile_parts(expression.source)(scope)
    except FAILURES as failure:
        raise explain(expression.source, expression.reads, failure) from None
    # Only text and null can be blank or dots, so any letter will do for another value.
    given = [value if type(value) is str else "" if value is None else "x" for value, _ in parts] + texts[1:]
    for position, part in enumerate(parts):
        if part.is_data:
            _check_in_url(expression, given, position, may_be_empty=False)


def _whole(expression: Expression, form: Form) -> _Reader:
    """A URL or a path that is one expression gives its JSON form, since whoever uses it needs text."""

    def build(scope: Scope) -> Json:
        if type(value := expression.evaluate(scope)) is not str:
            try:
                value = look(value, form_of)
            except ExpressionError as failure:
                raise explain(expression.source, expression.reads, failure) from None
        if form == "path" and type(value) is str:
            _check_in_path(expression, [value], 0)
        elif form == "url" and type(value) is str:
            _check_start_of_url(expression, scope, [value])
        return value

    return build


def _check_in_path(expression: Expression, texts: list[str], position: int) -> None:
    """Refuse what an expression has given if it leads out of the part of the path that comes before it."""
    before, given, after = "".join(texts[:position]), texts[position], "".join(texts[position + 1 :])
    # The start may also be written inside the expression, as in `'out/' + name` or `['out', name].join('/')`.
    starts = [text for text in expression.written_texts if text.strip("/") and given.lower().startswith(text.lower())]
    start = max(map(len, starts), default=0)
    if "/" in expression.written_texts and given[start : start + 1] == "/" and given[start - 1 : start] != "/":
        start += bool(start or before)
    if not (before or start) or given in expression.written_texts:
        return  # Either the author wrote no folder that it could leave, or the author wrote all of it.
    ways_up = (up.span() for up in _WAY_UP.finditer(before + given + after))
    if given[start:].startswith("/") or any(a <= len(before + given) and b >= len(before) + start for a, b in ways_up):
        reason = "{} could lead out of its folder; data inside a path cannot hold .. or start with /"
        raise explain(expression.source, expression.reads, EvaluationError(reason, given[start:]))
