"""A plain path is read without the parser, and must mean what it does with it."""

import pytest

from fanfold.expr import ExpressionError, ExpressionSyntaxError, compile_expression

VALUE = {"a": {"in": 1, "typeof": 2, "null": 3, "b_2": [4], "é": 5, "$": 6}}
MEMBERS = ["", ".a", ".a.in", ".a.typeof", ".a.null", ".a.b_2.length", ".a.é", ".a.$", ".b.c", ".a.b_2.map", ".a.0"]


def outcome(source, scope):
    try:
        template = compile_expression(source)
        return template.reads, template.evaluate(scope)
    except (ExpressionError, ExpressionSyntaxError) as error:
        return type(error)


@pytest.mark.parametrize("root", ["$input", "$var", "$item", "$inptu", "$1"])
def test_a_path_means_the_same_in_parentheses(scope, root):
    given = scope(input=VALUE, variables=VALUE)
    for members in MEMBERS:
        assert outcome(root + members, given) == outcome(f"({root}{members})", given)
