"""One compiled expression, and the boundary that lets only `ExpressionError` and valid JSON out."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.expr import scanner, tracing, utf16
from fanfold.expr import syntax as ast
from fanfold.expr.compiler import Compiler, too_nested
from fanfold.expr.errors import EvaluationError, ExpressionError, Mistake, quoted
from fanfold.expr.evaluation import Evaluation, too_deep, too_large, weigh
from fanfold.expr.scope import Read, Scope
from fanfold.expr.trees import tree_of

FAILURES = (EvaluationError, ExpressionError, OverflowError, RecursionError, MemoryError)


class Expression(Struct, frozen=True):
    source: str
    evaluate: Callable[[Scope], Json]
    reads: frozenset[Read]
    is_literal: bool
    written_texts: tuple[str, ...]
    """The literal texts in it that may become part of its value."""

    @property
    def is_late(self) -> bool:
        return any(read.is_late for read in self.reads)


def explain(source: str, reads: frozenset[Read], failure: BaseException) -> ExpressionError:
    """Turn one of `FAILURES` into the error that the user sees."""
    match failure:
        case EvaluationError():
            error = failure
        case OverflowError():
            error = EvaluationError("a number is too large")
        case RecursionError():
            error = too_deep()
        case MemoryError():
            error = too_large()
        case _:
            error = EvaluationError(str(failure))
    # A secret that was cut short or changed would not be recognised, and so not masked, later on.
    reason = error.describe(hide_values=any(read.is_secret for read in reads))
    return ExpressionError(f"cannot evaluate {quoted(source)}: {reason}")


@lru_cache(maxsize=4096)
def compile_source(source: str) -> Expression:
    compiler = Compiler()
    try:
        if len(source) > limits.EXPRESSION_CHARACTERS:
            raise scanner.too_long(0)
        tree = tree_of(source)
        body = compiler.compile(tree)
        if any(read.is_secret for read in compiler.reads):
            body = tracing.traced(Compiler(is_traced=True).compile(tree))
    except Mistake as mistake:
        raise mistake.located_in(source) from None
    except RecursionError:
        raise too_nested().located_in(source) from None
    reads, members, can_multiply = frozenset(compiler.reads), frozenset(compiler.members), compiler.can_multiply

    def evaluate(scope: Scope) -> Json:
        evaluation = Evaluation(scope, members)
        try:
            value = body(evaluation)
            if can_multiply or evaluation.has_halves:
                weigh(Evaluation(), value)  # The check has a budget of its own.
            if evaluation.has_halves:
                utf16.refuse_halves(value)
        except FAILURES as failure:
            raise explain(source, reads, failure) from None
        return value

    return Expression(source, evaluate, reads, isinstance(tree, ast.Literal), tuple(_texts(tree)))


def _texts(node: object) -> Iterator[str]:
    """Yield the literal texts in a syntax tree, except for the names of members."""
    match node:
        case ast.Literal(str(text)):
            yield text
        case ast.Link():
            yield from _texts(node.arguments)
        case tuple():
            for part in node:
                yield from _texts(part)
        case ast.Syntax():
            yield from _texts(node.contents())
