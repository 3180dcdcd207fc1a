"""Cutting source into tokens.

Whether a `}` closes an object, a `${` in backticks or the whole `{{ }}` depends on the braces that
are open, which a grammar's lexer cannot know. So this one scanner serves the parser and templates.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.base import limits
from fanfold.expr.errors import Mistake

_TOKEN = re.compile(
    r"""
      (?P<SPACE>\s+)
    | (?P<NUMBER>0[xXoObB]\w+|(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][+-]?[0-9]+)?)
    | (?P<NAME>(?:[^\W\d]|\$)[\w$]*)
    | (?P<STRING>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    | (?P<SYMBOL>\.\.\.|=>|[=!]==?|[<>]=|\+\+|--|(?:\*\*|&&|\|\||\?\?|[-+*/%])=?|\?\.(?![0-9])|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_TEXT_PART = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+(`|\$\{)", re.DOTALL)
_TEXT_KINDS = {"``": "TEXT", "`${": "TEXT_HEAD", "}${": "TEXT_MIDDLE", "}`": "TEXT_TAIL"}
_WORD_OPERATORS = ("typeof", "in")


class Token(NamedTuple):
    kind: str
    text: str
    at: int


def too_long(at: int) -> Mistake:
    reason = f"the expression is longer than {limits.EXPRESSION_CHARACTERS:,} characters, which is the limit"
    return Mistake(reason, at, "move data into a variable, or the work into a python step")


def scan(source: str, position: int = 0) -> Iterator[Token]:
    """Yield the tokens from an offset on. A `}` that closes nothing has the kind STRAY."""
    open_braces: list[str] = []
    while match := _TOKEN.match(source, position):
        kind, text, at = str(match.lastgroup), match[0], position
        position = match.end()
        if text == "{":
            open_braces.append(text)
        elif text == "}" and not open_braces:
            kind = "STRAY"
        elif text == "`" or (text == "}" and open_braces.pop() == "${"):
            part = _TEXT_PART.match(source, position)
            if not part:
                raise Mistake("this text has no closing `", at)
            kind, text, position = _TEXT_KINDS[text + part[1]], source[position : part.start(1)], part.end()
            if part[1] == "${":
                open_braces.append("${")
        elif text in ("'", '"'):
            raise Mistake(f"this text has no closing {text}", at)
        elif text in _WORD_OPERATORS:
            kind = text.upper()
        if kind != "SPACE":
            yield Token(kind, text, at)


def find_closing(text: str, opening: int) -> int:
    """Return the offset of the `}}` that closes the `{{` at `opening`."""
    for token in scan(text, opening + 2):
        if token.kind == "STRAY" and text.startswith("}}", token.at):
            return token.at
        # The exact limit is applied to the expression without the space around it.
        if token.at - opening > 2 * limits.EXPRESSION_CHARACTERS:
            raise too_long(opening)
    raise Mistake("this {{ has no closing }}", opening, 'close it; for the braces themselves, write {{ "{{" }}')
