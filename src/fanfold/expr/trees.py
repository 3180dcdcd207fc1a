"""Gives the syntax tree of an expression, without the parser if it is only a path such as `$item.id`.

Importing lark and building its tables take a sixth of a short command's time, and many workflows have only paths.
"""

import re

from fanfold.expr import syntax as ast

_PATH = re.compile(r"(\$\w+)(?:\.[A-Za-z_]\w*)*", re.ASCII)
_MEMBER = re.compile(r"(?<=\.)\w+")


def tree_of(source: str) -> ast.Node:
    if path := _PATH.fullmatch(source):
        root = ast.Name(path[1])
        links = tuple(ast.Link(ast.Literal(name[0]), False, None, name.start()) for name in _MEMBER.finditer(source))
        return ast.Chain(root, links) if links else root
    from fanfold.expr.parser import parse

    return parse(source)
