"""Finds one secret in a text, however it is written there.

A secret seldom comes back just as it went out. It may have been percent-encoded in a URL, or escaped in JSON, HTML or a
Python `repr`, and encoders differ in which characters they escape. So it is matched a character at a time, with each
character in any of its spellings. Only ASCII letters and digits have just one.

An error may also quote text that was cut short in the middle of a secret. Whatever cuts text puts `CUT` directly
against it, so the text before each such mark is checked for the start of a secret, and the text after it for the end.
"""

import html
import json
import re
from collections.abc import Collection, Iterator
from functools import cache

from fanfold.base.text import CUT
from fanfold.document.model import MASK

SHORTEST_PART = 3
"""Shorter pieces of a secret give nothing away, and would match ordinary text."""
WORDS = re.compile("[A-Za-z0-9]+")

_CUTS = re.compile(re.escape(CUT) + r"\.*")
_ESCAPES = re.compile(r"[%+&\\]")
_LONGEST_SPELLING = 16

Span = tuple[int, int]
Spellings = list[tuple[str, ...]]
"""For each character of a secret, the ways in which it may be written."""


def whole_spans(secret: str, text: str) -> list[Span]:
    word = max(WORDS.findall(secret), key=len, default="")
    if text.count(word) != text.count(secret):
        pattern = "".join(f"(?:{'|'.join(map(re.escape, _spellings(character)))})" for character in secret)
        return [match.span() for match in re.finditer(pattern, text)]
    # It is nowhere escaped, which saves compiling a pattern.
    spans, end = [], 0
    while (start := text.find(secret, end)) >= 0:
        spans.append((start, end := start + len(secret)))
    return spans


def spans_at_cuts(secrets: Collection[str], text: str) -> Iterator[Span]:
    reach = _LONGEST_SPELLING * max(map(len, secrets), default=0)  # A log may be long, and full of dots.
    for cut in _CUTS.finditer(text):
        # Dots beyond the mark's own may belong to the secret.
        for dots in range(min(len(cut[0]) - len(CUT), len(CUT)) + 1):
            end, start = cut.start() + dots, cut.end() - dots
            if length := _longest_part(secrets, text[max(end - reach, 0) : end], 1):
                yield end - length, end
            if length := _longest_part(secrets, text[start : start + reach][::-1], -1):
                yield start, start + length


def begun_length(secrets: Collection[str], text: str) -> int:
    """How much of the end of `text` begins some secret."""
    return _longest_part(secrets, text, 1)


def _longest_part(secrets: Collection[str], text: str, direction: int) -> int:
    """How much of the end of `text` begins some secret. With a direction of -1, all is read backwards."""
    end = text[-_LONGEST_SPELLING:]
    is_escaped, longest = _ESCAPES.search(end), 0
    for secret in secrets:
        secret = secret[::direction]
        # Most are ruled out cheaply: a secret either begins near the cut, or holds what stands a little way from it.
        first = secret[:SHORTEST_PART] if secret[:SHORTEST_PART].isalnum() and secret.isascii() else ""
        if not (is_escaped or first in end or end[:SHORTEST_PART] in secret):
            continue
        if first in (near := text[-len(secret) * _LONGEST_SPELLING :]):
            ways = {each: tuple(way[::direction] for way in _spellings(each)) for each in set(secret)}
            longest = max(longest, _unfinished(near, [ways[character] for character in secret]))
    return longest


@cache
def _spellings(character: str) -> tuple[str, ...]:
    """Return a character raw and as URLs, JSON, HTML and Python escape it, longest first."""
    if character.isascii() and character.isalnum():
        return (character,)
    utf8 = character.encode(errors="surrogateescape")
    utf16 = character.encode("utf-16-be", errors="surrogatepass")
    ways = {character, json.dumps(character)[1:-1], ascii(character)[1:-1], repr(utf8)[2:-1]}
    for case in (str.lower, str.upper):
        ways.add("%" + case(utf8.hex("%")))
        ways.add("\\u" + case(utf16.hex(" ", 2)).replace(" ", "\\u"))
        if character.isascii():
            ways.add("%25" + case(utf8.hex()))  # A URL inside another, such as a login page's, is encoded twice.
            ways |= {html.escape(character), f"&#x{case(utf8.hex())};", f"&#{utf8[0]};", f"&#{utf8[0]:03};"}
    ways.add({" ": "+", "/": "\\/", "'": "\\'"}.get(character, character))
    return tuple(sorted(ways, key=len, reverse=True))


def _unfinished(text: str, secret: Spellings) -> int:
    """Return the length of the longest end of `text` that reads as the beginning of a secret."""
    for start in range(len(text) - SHORTEST_PART + 1):
        if not text.startswith(secret[0], start):
            continue
        # Spellings differ in length, so the secret so far may end at several places in the text.
        positions = {start}
        for ways in secret:
            if any(way.startswith(text[at:]) for at in positions for way in ways):
                return len(text) - start
            positions = {at + len(way) for at in positions for way in ways if text.startswith(way, at)}
            if not positions:
                break
    return 0


def hide(text: str, spans: list[Span]) -> str:
    """Put one mask over each span, or over each run of spans that overlap."""
    pieces = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]
