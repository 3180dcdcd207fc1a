"""The expression language: a subset of JavaScript, compiled to closures.

`trees` puts source text through `scanner` and `parser`, and `compiler` turns the syntax tree into `closures`. They run
on an `evaluation`, which holds the scope and the budget. `template` finds the `{{ }}` in a value. `looking`
gives the JSON form of a value that is not plain JSON. `tracing` finds what was made from a secret.

Members are looked up by key and functions in tables, so no expression can reach a Python attribute.
"""

from fanfold.expr.errors import ExpressionError, ExpressionSyntaxError
from fanfold.expr.operators import is_truthy
from fanfold.expr.scope import Read, Scope
from fanfold.expr.template import Form, Template, compile_expression, compile_template, to_text
from fanfold.expr.tracing import texts_in

__all__ = [
    "ExpressionError",
    "ExpressionSyntaxError",
    "Form",
    "Read",
    "Scope",
    "Template",
    "compile_expression",
    "compile_template",
    "is_truthy",
    "texts_in",
    "to_text",
]
