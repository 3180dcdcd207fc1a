"""Guessing what was meant when an expression uses something that the language lacks."""

import re

from fanfold.expr import scanner
from fanfold.expr.errors import Mistake, suggest
from fanfold.expr.functions import CONSTANTS, FUNCTIONS, METHODS

ARROW_BODY = "write one expression after =>, with an object in parentheses: x => ({id: x})"

_REPEATABLE = "an expression must give the same answer when a run resumes; get this value from a python step"
_NO_REGEX = "use includes, startsWith, endsWith, split or replaceAll with text, or a python step"
_NO_INFINITY = "every number is finite; use null, or a bound such as Number.MAX_VALUE"
_LENGTH = "write value.length"

REFUSED_NAMES = {
    "Date": _REPEATABLE,
    "Infinity": _NO_INFINITY,
    "NaN": _NO_INFINITY,
    "RegExp": _NO_REGEX,
    "this": "read $input or $var",
}

_INSTEAD = {
    **REFUSED_NAMES,
    **dict.fromkeys(("match", "matchAll", "search", "test"), _NO_REGEX),
    **dict.fromkeys(("len", "length", "size"), _LENGTH),
    "Math.random": _REPEATABLE,
    "Number.isNaN": "no value is NaN; to test text before converting it, use isNaN(text)",
    "Array": "write Array.from({length: n}, (_, i) => i)",
    "contains": "use includes",
    "entries": "write Object.entries(value)",
    "float": "use Number(...)",
    "forEach": "use map",
    "get": "write value[key] ?? fallback",
    "int": "use parseInt(...)",
    "keys": "write Object.keys(value)",
    "lower": "use toLowerCase",
    "pop": "values never change; use at(-1) or slice(0, -1)",
    "push": "values never change; write [...list, item]",
    "shift": "values never change; use at(0) or slice(1)",
    "splice": "values never change; use toSpliced",
    "str": "use String(...)",
    "strip": "use trim",
    "sum": "write list.reduce((total, x) => total + x, 0)",
    "unshift": "values never change; write [item, ...list]",
    "upper": "use toUpperCase",
    "values": "write Object.values(value)",
}

_OPERATORS = {
    "and": "write &&",
    "or": "write ||",
    "not": "write !",
    "is": "write ===",
    "if": "write condition ? a : b",
    "&": "write &&; there are no bitwise operators",
    "|": "write ||; there are no filters or bitwise operators, so call a method such as value.trim()",
    "^": "for a power, write **",
    ";": "write a single expression, without statements",
    "instanceof": "use typeof or Array.isArray",
}
_ASSIGNMENT = re.compile(r"\+\+|--|(?:\*\*|&&|\|\||\?\?|[-+*/%])?=")


def unknown_method(name: str, at: int) -> Mistake:
    return Mistake(f"there is no method '{name}'", at, _INSTEAD.get(name) or suggest(name, METHODS))


def unknown_function(name: str, at: int) -> Mistake:
    fix = _INSTEAD.get(name) or (f"did you mean 'Math.{name}'?" if f"Math.{name}" in FUNCTIONS else None)
    return Mistake(f"there is no function '{name}'", at, fix or suggest(name, [*FUNCTIONS, *CONSTANTS]))


def unexpected(source: str, at: int) -> Mistake:
    """Explain why the grammar cannot take the token at an offset, or the end of the source."""
    before: list[str] = []
    for token in scanner.scan(source):
        if token.at >= at:
            return _unexpected_token(source, token, before)
        before.append(token.text)
    if not before:
        return Mistake("the expression is empty", at)
    return Mistake("the expression is not finished", at, "look for a missing value or closing bracket")


def _unexpected_token(source: str, token: scanner.Token, before: list[str]) -> Mistake:
    text, at = token.text, token.at
    previous = before[-1] if before else ""
    if token.kind == "SYMBOL" and _ASSIGNMENT.fullmatch(text):
        return Mistake("an expression cannot assign", at, "compare with ===, or write a variable with a set node")
    if token.kind == "SYMBOL" and text == "/":
        if previous == "/":
            return Mistake("there is no // operator, and there are no comments", at, "write Math.floor(a / b)")
        return Mistake("there are no regular expressions", at, _NO_REGEX)
    if previous == "new":
        return Mistake("there is no 'new'", at, _INSTEAD.get(text))
    if previous == "return" or "function" in before:
        return Mistake("there are no statements", at, ARROW_BODY)
    if text == "{" and "{{" in source[max(at - 1, 0) : at + 2]:
        return Mistake("unexpected {{", at, "this is an expression already, so leave out the inner {{ }}")
    fix = _OPERATORS.get(text) or (_OPERATORS["not"] if previous == "not" else None)
    if token.kind == "NUMBER" and text.startswith("."):
        fix = 'write a position or a name that starts with a digit in brackets: [0] or ["2nd"]'
    return Mistake(f"unexpected '{text[:40]}'", at, fix)
