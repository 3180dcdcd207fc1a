"""Reads YAML 1.2 or JSON text into a `Tree`, and explains the mistakes that people make in each.

PyYAML's C parser supplies only events: its own loaders follow YAML 1.1, where `no` is false and
`12:30` is 750, and they recurse.
"""

import json
import math
import re
from typing import Any

import yaml

from fanfold.base.forms import to_json
from fanfold.base.shape import NotJson
from fanfold.base.values import Json, encode
from fanfold.document.spelling import quote
from fanfold.document.tree import QUOTE_TEMPLATE, Tree

_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_LONGEST_NUMBER = 3000
JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|\r\n?|[\n{}\[\]]|[^\s,:{}\[\]]+')
# YAML 1.2 reads the last three as ordinary characters, but the parser would break the line there.
_UNREADABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff\u2028\u2029]")

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_STRAIGHT_QUOTES = "replace the curly quotes with straight ones (\" or ')"
_ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000"
_PLAIN_SPACES = "replace the no-break or wide spaces with ordinary ones"
_QUOTE_VALUE = "put the whole value in quotes"
_HINTS = (
    (r"^ *\t", "indent with spaces: YAML does not allow tabs there"),
    (f"[{_CURLY_QUOTES}]", _STRAIGHT_QUOTES),
    (f"[{_ODD_SPACES}]", _PLAIN_SPACES),
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"^\s*```", "remove the Markdown fence"),
    (r"\{\{", QUOTE_TEMPLATE),
    (r"\?.*:", f"{_QUOTE_VALUE}: YAML reads the ? and : of an expression as its own"),
    (r":\s+[!&*@`%]", f"{_QUOTE_VALUE}: YAML gives its first character a meaning"),
    (r"[{,]\s*\w+:\s[^,]*[\w)][\[{]", f"{_QUOTE_VALUE}: inside {{ }}, YAML reads brackets as its own"),
    (r"^[^{\[]*\w:\s[^{\[]*:(\s|$)", f"{_QUOTE_VALUE} if it holds a colon"),
)
_QUOTED = re.compile(r"""(?<![^\s\[{,])("(?:[^"\\]|\\.)*"|'[^']*')""")


def read_syntax(tree: Tree, *, must_be_json: bool) -> None:
    """Fill `tree` from its text, or raise `WorkflowError`."""
    tree.is_json = _is_json(tree, must_be_json)
    if tree.is_json:
        _read_json(tree)
    else:
        _read_yaml(tree)


def plain_value(text: str) -> Json:
    """Give unquoted text its type, by the core schema of YAML 1.2. `ValueError` for a number that JSON cannot hold."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        return _WORDS.get(text, text)
    if len(text) <= _LONGEST_NUMBER:
        if match["decimal"] or match["prefixed"]:
            return int(text, 10 if match["decimal"] else 0)
        if match["float"] and math.isfinite(number := float(text)):
            return number
    raise ValueError(text)


def reads_as_text(text: str) -> bool:
    """Whether `text`, where YAML allows it without quotes, is taken for text with no complaint."""
    return not (text in _WORDS or _NUMBER.fullmatch(text) or text[0] in _CURLY_QUOTES + _ODD_SPACES)


def _is_json(tree: Tree, must_be_json: bool) -> bool:
    """The YAML parser refuses some JSON (surrogate pairs, long keys), so JSON is read on its own."""
    try:
        json.loads(tree.text, parse_int=str)
    except RecursionError:
        raise tree.too_deep(1) from None
    except json.JSONDecodeError as error:
        if not must_be_json or not tree.text.strip():
            return False
        if tree.text[error.pos : error.pos + 1] in tuple(_CURLY_QUOTES):
            fix = _STRAIGHT_QUOTES
        else:
            fix = "JSON needs double quotes and commas between members, and has no comments or trailing comma"
        message = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise tree.refusal(error.lineno, message, fix) from None
    return True


def _read_json(tree: Tree) -> None:
    line = 1
    for match in JSON_TOKEN.finditer(tree.text):
        token = match[0]
        if token[0] == '"':
            text = _json_text(tree, token, line)
            if tree.wants_key:
                tree.key(text, line)
            else:
                tree.scalar(text, len(text), line)
        elif token[0] in "\r\n":
            line += 1
        elif token in "{[":
            tree.open({} if token == "{" else [], line)
        elif token in "}]":
            tree.close()
        elif token in ("NaN", "Infinity", "-Infinity"):
            _reject_number(tree, token, line)
            tree.scalar(None, 0, line)
        else:
            _read_plain(tree, token, line)


def _json_text(tree: Tree, token: str, line: int) -> str:
    if "\\" not in token:
        return token[1:-1]
    try:
        return str(to_json(json.loads(token)))
    except NotJson as error:
        tree.reject(line, error.describe(quote(token[1:-1])), "write both halves of the \\u pair")
        return token[1:-1]


def _read_yaml(tree: Tree) -> None:
    if found := _UNREADABLE.search(tree.text):
        line = tree.text.count("\n", 0, found.start()) + 1
        code = ord(found[0])
        fix = f'remove it, or write it as "\\u{code:04x}" in double quotes'
        message = f"the file holds the control character U+{code:04X}"
        raise tree.refusal(line, message, fix if code else "save the file as UTF-8 text")
    line = 1
    event: Any
    try:
        for event in yaml.parse(tree.text, yaml.CBaseLoader):
            line = event.start_mark.line + 1
            _read_event(tree, event, line)
    except UnicodeDecodeError:  # Only the %-escapes of a tag can cause this.
        raise tree.refusal(line, "YAML reads ! as a tag, and a workflow has none", _QUOTE_VALUE) from None
    except yaml.MarkedYAMLError as error:
        line, fix = _diagnose(tree, error)
        # The parser looks ahead, so it can meet its own limit before the tree meets ours.
        if "nesting depth" in (error.problem or ""):
            raise tree.too_deep(line) from None
        message = " ".join(filter(None, ("not valid YAML:", error.problem, error.context)))
        raise tree.refusal(line, message, fix) from None


def _read_event(tree: Tree, event: Any, line: int) -> None:
    kind = type(event)
    if getattr(event, "tag", None):
        tag = event.tag.replace("tag:yaml.org,2002:", "!!")
        message = f"YAML reads {quote(tag)} as a tag, and a workflow has none"
        tree.reject(line, message, f'{_QUOTE_VALUE}, like "!$var.done", or remove the tag')
    if kind is yaml.ScalarEvent:
        _read_scalar(tree, event, line)
    elif kind is yaml.MappingStartEvent:
        tree.open({}, line, event.anchor)
    elif kind is yaml.SequenceStartEvent:
        tree.open([], line, event.anchor)
    elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
        tree.close()
    elif kind is yaml.AliasEvent:
        tree.alias(event.anchor, line)


def _read_scalar(tree: Tree, event: Any, line: int) -> None:
    text, is_plain = event.value, not event.style
    if is_plain and not text.isascii():
        if text[0] in _CURLY_QUOTES and text[-1] in _CURLY_QUOTES:
            tree.reject(line, f"{quote(text)} is in curly quotes, which YAML keeps as text", _STRAIGHT_QUOTES)
        elif text[0] in _ODD_SPACES:
            tree.reject(line, f"{quote(text)} starts with a space that YAML keeps as text", _PLAIN_SPACES)
    if tree.wants_key:
        tree.key(text, line, event.anchor, is_merge=is_plain and text == "<<")
        return
    if is_plain and not text and not (event.anchor or event.tag):
        tree.check_colon_before(line, event.start_mark.column)
    if is_plain:
        _read_plain(tree, text, line, event.anchor)
    else:
        tree.scalar(text, len(text), line, event.anchor)


def _read_plain(tree: Tree, text: str, line: int, anchor: str | None = None) -> None:
    try:
        value = plain_value(text)
    except ValueError:
        _reject_number(tree, text, line)
        value = None
    is_respelled = type(value) in (int, float) and encode(value).decode() != text
    tree.scalar(value, len(text), line, anchor, text if is_respelled else None)


def _reject_number(tree: Tree, text: str, line: int) -> None:
    message = f"{quote(text)} is not a number that JSON can hold"
    tree.reject(line, message, "write an ordinary number, or put it in quotes to make it text")


def _diagnose(tree: Tree, error: yaml.MarkedYAMLError) -> tuple[int, str]:
    """Choose the line to blame, and the likely fix. The parser often notices a mistake only further on."""
    marks = (error.problem_mark, error.context_mark)
    noticed, *begun = (min(mark.line + 1, len(tree.lines)) for mark in marks if mark)
    context = error.context or ""
    if "Unicode" in (error.problem or ""):
        return noticed, "write the character itself, or one escape of eight digits, like \\U0001F600"
    if "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
        return noticed, "use single quotes around text with backslashes, or double each backslash"
    if "quoted scalar" in context:
        return begun[0], "close the quote that opens on this line"
    for line in (max(noticed - 1, 1), noticed):
        if re.search(f"\\w:[{_ODD_SPACES}]", tree.lines[line - 1]):
            return line, _PLAIN_SPACES
    suspects = [noticed] if "block" in context else [noticed, *begun]
    for line in suspects:
        unquoted = _QUOTED.sub('""', tree.lines[line - 1][:1000])
        for pattern, fix in _HINTS:
            if re.search(pattern, unquoted):
                return line, fix
    if "flow" in context:
        return begun[0], "close each [ and {, put commas between members, and quote text that holds , [ ] { }"
    if "simple key" in context:
        return begun[0], "write key: value, with a space after the colon"
    return noticed, f"check the indentation here and just above; {_QUOTE_VALUE} if it holds quotes or a colon"
