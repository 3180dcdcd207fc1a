"""The grammar, and building a syntax tree from it. This is the only module that imports lark."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import lark
from msgspec.structs import replace

from fanfold.expr import hints, numbers, scanner, utf16
from fanfold.expr import syntax as ast
from fanfold.expr.errors import EvaluationError, Mistake
from fanfold.expr.evaluation import Evaluation

# An arrow function's parameters are parsed as a group, since only the `=>` after them tells the two apart.
_GRAMMAR = r"""
?value: logical
    | logical "?" value ":" value       -> conditional
    | (name | group) ARROW value        -> arrow
?logical: both | logical EITHER both
?both: equality | both BOTH equality    -> logical
?equality: order | equality EQUALS order -> binary
?order: sum | order (ORDER | IN) sum    -> binary
?sum: product | sum SIGN product        -> binary
?product: unary | product TIMES unary   -> binary
?unary: chain
    | chain POWER unary                 -> binary
    | (NOT | SIGN | TYPEOF) unary       -> prefix
?chain: name | group
    | NUMBER                            -> number
    | (STRING | TEXT)                   -> string
    | TEXT_HEAD value (TEXT_MIDDLE value)* TEXT_TAIL -> text
    | "[" items "]"                     -> list
    | "{" entries "}"                   -> object
    | chain (DOT | MAYBE) word          -> member
    | chain [MAYBE] "[" value "]"       -> index
    | chain group                       -> call
name: NAME
word: NAME | IN | TYPEOF
group: OPEN items ")"
items: [item] (COMMA [item])*
?item: value | SPREAD value             -> spread
entries: [entry] (COMMA [entry])*
?entry: name                            -> shorthand
    | (key | "[" value "]") ":" value   -> pair
    | SPREAD value                      -> spread
?key: word | NUMBER -> number
    | STRING -> string
%declare NAME NUMBER STRING TEXT TEXT_HEAD TEXT_MIDDLE TEXT_TAIL IN TYPEOF
%declare ARROW EITHER BOTH EQUALS ORDER SIGN TIMES POWER NOT DOT MAYBE OPEN COMMA SPREAD
"""

_SYMBOLS = {
    "=>": "ARROW", "||": "EITHER", "??": "EITHER", "&&": "BOTH", "**": "POWER", "!": "NOT",
    "===": "EQUALS", "!==": "EQUALS", "==": "EQUALS", "!=": "EQUALS",
    "<": "ORDER", "<=": "ORDER", ">": "ORDER", ">=": "ORDER",
    "+": "SIGN", "-": "SIGN", "*": "TIMES", "/": "TIMES", "%": "TIMES",
    ".": "DOT", "?.": "MAYBE", ",": "COMMA", "...": "SPREAD", "?": "QMARK", ":": "COLON",
    "(": "OPEN", ")": "RPAR", "[": "LSQB", "]": "RSQB", "{": "LBRACE", "}": "RBRACE",
}  # fmt: skip
_WORDS = {"true": True, "false": False, "null": None, "undefined": None}
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{[0-9a-fA-F]+\}|0[0-9]|\r\n|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}


def _at(token: lark.Token) -> int:
    return token.start_pos or 0


def _unescape(token: lark.Token) -> ast.Literal:
    def character(match: re.Match[str]) -> str:
        escape = match[1]
        if escape in _ESCAPED or escape[0] not in "xu0123456789":
            return _ESCAPED.get(escape, escape)
        if escape[0] in "xu" and len(escape) > 1 and (code := int(escape[1:].strip("{}"), 16)) <= 0x10FFFF:
            return chr(code)
        raise Mistake(f"'{match[0]}' is not an escape", _at(token), "for a backslash itself, write two")

    evaluation = Evaluation()
    text = utf16.from_units(evaluation, _ESCAPE.sub(character, token[1:-1] if token.type == "STRING" else str(token)))
    if evaluation.has_halves:
        raise Mistake("this text holds half of a surrogate pair, which is not valid Unicode", _at(token))
    return ast.Literal(text)


def _without_holes(nodes: tuple[Any, ...]) -> tuple[Any, ...]:
    for node in nodes:
        if isinstance(node, ast.Hole):
            raise Mistake("a value is missing before this comma", node.at)
    return nodes


def _linked(owner: ast.Node, link: ast.Link) -> ast.Chain:
    if isinstance(owner, ast.Chain):
        return ast.Chain(owner.base, (*owner.links, link))
    return ast.Chain(owner, (link,))


@lark.v_args(inline=True)
class _Builder(lark.Transformer[lark.Token, ast.Node]):
    """Makes the node for each rule of the grammar."""

    def conditional(self, test: ast.Node, then: ast.Node, otherwise: ast.Node) -> ast.Node:
        return ast.Conditional(test, then, otherwise)

    def arrow(self, head: ast.Node, arrow: lark.Token, body: ast.Node) -> ast.Node:
        if isinstance(body, ast.Object):
            raise Mistake("braces after => would be a block of statements", _at(arrow), hints.ARROW_BODY)
        return ast.Arrow(head.items if isinstance(head, ast.Group) else (head,), body, _at(arrow))

    def logical(self, left: ast.Node, symbol: lark.Token, right: ast.Node) -> ast.Node:
        for side in (left, right):
            if isinstance(side, ast.Logical) and (side.symbol == "??") != (symbol == "??"):
                raise Mistake("?? cannot be mixed with && or ||", _at(symbol), "add parentheses")
        if isinstance(left, ast.Logical) and left.symbol == symbol:
            return ast.Logical(left.symbol, (*left.operands, right))
        return ast.Logical(str(symbol), (left, right))

    def binary(self, left: ast.Node, symbol: lark.Token, right: ast.Node) -> ast.Node:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ast.Unary) and one.symbol == "typeof" and other == ast.Literal("undefined"):
                reason = 'typeof never gives "undefined", because a missing value is null'
                raise Mistake(reason, _at(symbol), "compare the value with null")
        if isinstance(left, ast.Binary):
            return ast.Binary(left.first, (*left.rest, (str(symbol), right)))
        return ast.Binary(left, ((str(symbol), right),))

    def prefix(self, symbol: lark.Token, operand: ast.Node) -> ast.Node:
        if isinstance(operand, ast.Binary):
            raise Mistake(f"{symbol} before ** is ambiguous", _at(symbol), "add parentheses")
        return ast.Unary(str(symbol), operand)

    def number(self, token: lark.Token) -> ast.Node:
        if re.match("0[0-9_]", token):
            raise Mistake(f"the number {token} starts with 0", _at(token), "drop the 0, or quote it as text")
        try:
            number = numbers.from_text(Evaluation(), re.sub("(?<=[0-9a-fA-F])_(?=[0-9a-fA-F])", "", token))
        except (EvaluationError, OverflowError):
            reason = f"this number is past the limit: 1e308, or {numbers.MOST_DIGITS:,} digits for an integer"
            raise Mistake(reason, _at(token)) from None
        if number is None:
            raise Mistake(f"{token} is not a number", _at(token))
        return ast.Literal(number)

    def string(self, token: lark.Token) -> ast.Node:
        return _unescape(token)

    def text(self, *parts: Any) -> ast.Node:
        return ast.Text(tuple(_unescape(part) if isinstance(part, lark.Token) else part for part in parts))

    def list(self, items: tuple[ast.Node, ...]) -> ast.Node:
        return ast.List(items)

    def object(self, entries: tuple[Any, ...]) -> ast.Node:
        return ast.Object(_without_holes(entries))

    def member(self, owner: ast.Node, dot: lark.Token, word: ast.Literal) -> ast.Node:
        return _linked(owner, ast.Link(word, dot == "?.", None, _at(dot) + len(dot)))

    def index(self, owner: ast.Node, maybe: lark.Token | None, key: ast.Node) -> ast.Node:
        return _linked(owner, ast.Link(key, maybe is not None, None, 0))

    def call(self, callee: ast.Node, group: ast.Group) -> ast.Node:
        match callee:
            case ast.Name(name, at):
                return ast.Call(name, group.items, at)
            case ast.Chain(base, (*links, ast.Link(ast.Literal(str()), _, None) as last)):
                return ast.Chain(base, (*links, replace(last, arguments=group.items, at=last.at or group.at)))
        raise Mistake("only a built-in function or method can be called, by its name", group.at)

    def name(self, token: lark.Token) -> ast.Node:
        return ast.Literal(_WORDS[token]) if token in _WORDS else ast.Name(str(token), _at(token))

    def word(self, token: lark.Token) -> ast.Node:
        return ast.Literal(str(token))

    def group(self, opening: lark.Token, items: tuple[ast.Node, ...]) -> ast.Node:
        return ast.Group(_without_holes(items), _at(opening))

    def items(self, *parts: Any) -> tuple[Any, ...]:
        """Drop the commas. Nothing after the last one is fine; nothing before one is a hole."""
        pairs = zip(parts[::2], parts[1::2], strict=False)
        items = tuple(ast.Hole(_at(comma)) if item is None else item for item, comma in pairs)
        return items if parts[-1] is None else (*items, parts[-1])

    entries = items

    def spread(self, dots: lark.Token, value: ast.Node) -> ast.Node:
        return ast.Spread(value, _at(dots))

    def shorthand(self, name: ast.Node) -> tuple[ast.Node, ast.Node] | ast.Node:
        if not isinstance(name, ast.Name):
            raise Mistake("a key is missing in an object", 0, "write {key: value}")
        return ast.Literal(name.name), name

    def pair(self, key: ast.Node, value: ast.Node) -> tuple[ast.Node, ast.Node]:
        return key, value


class _Lexer(lark.lexer.Lexer):
    """Hands the scanner's tokens to lark."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, source: str) -> Iterator[lark.Token]:  # type: ignore[override]
        for kind, text, at in scanner.scan(source):
            yield lark.Token(_SYMBOLS.get(text, kind) if kind == "SYMBOL" else kind, text, at)


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="value", parser="lalr", lexer=_Lexer, transformer=_Builder())


def parse(source: str) -> ast.Node:
    try:
        tree: Any = _parser().parse(source)
    except lark.UnexpectedToken as error:
        raise hints.unexpected(source, len(source) if error.token.type == "$END" else _at(error.token)) from None
    node: ast.Node = tree
    return node
