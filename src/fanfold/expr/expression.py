"""One compiled expression, and the boundary that lets only `ExpressionError` and valid JSON out."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any

from fanfold.base import limits
from fanfold.base.values import Json
from fanfold.expr import scanner, utf16
from fanfold.expr import syntax as ast
from fanfold.expr.compiler import Compiler, too_nested
from fanfold.expr.errors import ExpressionError, Fault, Mistake, quoted
from fanfold.expr.frame import Closure, Frame, NeedsFrame, too_deep, too_large, weigh
from fanfold.expr.scope import Read

FAILURES = (Fault, ExpressionError, OverflowError, RecursionError, MemoryError)


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    evaluate: Closure
    reads: frozenset[Read]
    is_literal: bool
    written_texts: tuple[str, ...]
    """The literal texts in it that may become part of its value."""

    @property
    def is_late(self) -> bool:
        return any(read.is_late for read in self.reads)


def explain(source: str, reads: frozenset[Read], failure: BaseException) -> ExpressionError:
    match failure:
        case Fault():
            fault = failure
        case OverflowError():
            fault = Fault("a number is too large")
        case RecursionError():
            fault = too_deep()
        case MemoryError():
            fault = too_large()
        case _:
            fault = Fault(str(failure))
    # A secret that was cut short or changed would not be recognised, and so not masked, later on.
    reason = fault.describe(hide_values=any(read.root == "secret" for read in reads))
    return ExpressionError(f"cannot evaluate {quoted(source)}: {reason}")


@lru_cache(maxsize=4096)
def compile_source(source: str) -> Expression:
    # Importing lark and building the parser take a while, and many workflows need neither.
    from fanfold.expr.parser import parse

    compiler = Compiler()
    try:
        if len(source) > limits.EXPRESSION_CHARACTERS:
            raise scanner.too_long(0)
        tree = parse(source)
        body = compiler.compile(tree)
    except Mistake as mistake:
        raise mistake.located_in(source) from None
    except RecursionError:
        raise too_nested().located_in(source) from None
    reads = frozenset(compiler.reads)
    return Expression(
        source, _guarded(source, reads, body, compiler), reads, isinstance(tree, ast.Literal), tuple(_texts(tree))
    )


def _texts(node: object) -> Iterator[str]:
    if isinstance(node, ast.Literal):
        yield from [node.value] if type(node.value) is str else ()
    elif isinstance(node, ast.Link):
        yield from _texts(node.arguments)
    elif isinstance(node, tuple) or is_dataclass(node):
        for part in node if isinstance(node, tuple) else (getattr(node, each.name) for each in fields(node)):
            yield from _texts(part)


def _guarded(source: str, reads: frozenset[Read], body: Closure, compiler: Compiler) -> Closure:
    parameter_count, can_multiply = compiler.parameter_count, compiler.can_multiply

    def with_frame(scope: Any) -> Json:
        frame = Frame(scope, parameter_count)
        try:
            value = body(frame)
            if can_multiply or frame.has_halves:
                weigh(Frame(), value)
            if frame.has_halves:
                utf16.refuse_halves(value)
        except FAILURES as failure:
            raise explain(source, reads, failure) from None
        return value

    def without_frame(scope: Any) -> Json:
        try:
            return body(scope)
        except NeedsFrame:
            pass
        except FAILURES as failure:
            raise explain(source, reads, failure) from None
        return with_frame(scope)

    return with_frame if compiler.needs_frame else without_frame
