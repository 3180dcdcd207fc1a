"""Takes apart an expression that joins texts, to tell what its author wrote from what data gave.

It sees through `+`, template literals, `[...].join(...)` and `? :`. Anything else is one part.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from fanfold.base.values import Json
from fanfold.expr import syntax as ast
from fanfold.expr.compiler import Compiler
from fanfold.expr.evaluation import Evaluation
from fanfold.expr.scope import Scope
from fanfold.expr.trees import tree_of


class Part(NamedTuple):
    value: Json
    is_data: bool


_Parts = Callable[[Evaluation], list[Part]]


@lru_cache(maxsize=256)
def compile_parts(source: str) -> Callable[[Scope], list[Part]]:
    """The source must already have been compiled as a whole, which finds its mistakes."""
    compiler = Compiler()
    parts = _parts(tree_of(source), compiler)
    members = frozenset(compiler.members)
    return lambda scope: parts(Evaluation(scope, members))


def _parts(node: ast.Node, compiler: Compiler) -> _Parts:
    match node := ast.ungrouped(node):
        case ast.Text(nodes):
            return _in_turn(nodes, compiler)
        case ast.Binary(first, rest) if all(symbol == "+" for symbol, _ in rest):
            return _in_turn([first, *(operand for _, operand in rest)], compiler)
        case ast.Chain(ast.List(items), (ast.Link(ast.Literal("join"), _, (ast.Literal() as between,)),)) if not any(
            isinstance(item, ast.Spread) for item in items
        ):
            return _in_turn([each for item in items for each in (between, item)][1:], compiler)
        case ast.Conditional(test, then, otherwise):
            holds = compiler.compile(ast.Unary("!", ast.Unary("!", test)))
            if_so, if_not = _parts(then, compiler), _parts(otherwise, compiler)
            return lambda evaluation: (if_so if holds(evaluation) else if_not)(evaluation)
    value, is_data = compiler.compile(node), not isinstance(node, ast.Literal)
    return lambda evaluation: [Part(value(evaluation), is_data)]


def _in_turn(nodes: Iterable[ast.Node], compiler: Compiler) -> _Parts:
    compiled = [_parts(node, compiler) for node in nodes]
    return lambda evaluation: [part for parts in compiled for part in parts(evaluation)]
