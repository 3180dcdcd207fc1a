"""Reads secrets from the environment, and hides them in whatever a step gives back.

A secret seldom comes back just as it went out. It may have been percent-encoded in a URL, or escaped in JSON or in a
Python `repr`, and encoders differ in which characters they escape. So it is matched a character at a time, with each
character in any of its spellings.

An error may also quote text that was cut short in the middle of a secret. Whatever cuts text puts `CUT` directly
against it, so the text before each such mark is checked for the start of a secret, and the text after it for the end.
"""

import dataclasses
import json
import os
import re
from collections.abc import Iterator

from fanfold.base.exact import Encoded, Exact, as_container, decode_exactly, encode_exactly
from fanfold.base.pickling import Pickler
from fanfold.base.text import CUT
from fanfold.base.values import Json, decode, same
from fanfold.document.model import MASK
from fanfold.errors import StepError
from fanfold.machine.scope import NodeScope
from fanfold.plan.model import Plan, PlanNode

RESERVED_PREFIX = "FANFOLD_"

_CUTS = re.compile(re.escape(CUT) + r"\.*")
_URL = re.compile(r"https?://(?:([^/?#]*)@)?[^/?#]+(?:/|(?=\?)|$)([^#]{8,})?.*", re.IGNORECASE)
_SHORTEST_LINE = 8
_SHORTEST_PART = 3
"""Shorter pieces of a secret give nothing away, and would match ordinary text."""

Span = tuple[int, int]
Spellings = list[tuple[str, ...]]
"""For each character of a secret, the ways in which it may be written."""


class Secrets:
    """The secrets of one run."""

    def __init__(self, plan: Plan) -> None:
        self._known: dict[str, _Secret] = {}
        self.is_needed = any(node.is_late for each in plan.with_subplans() for node in each.with_nested_steps())
        """Whether the run can have any. If not, nothing else need be called."""

    def evaluate(self, node: PlanNode, scope: NodeScope) -> dict[str, Json]:
        """Work out a step's settings for one attempt. Raises `ExpressionError`."""
        return {name: template.evaluate(scope) for name, template in node.templates.items()}

    def hide_credential(self, credential: PlanNode, value: Json) -> None:
        """From now on, mask the parts of it that the run's steps read."""

    def are_in(self, text: str) -> bool:
        return bool(self._whole(text))

    def notes(self) -> list[str]:
        """What the run's summary should say."""
        return []

    def mask_output(self, output: Encoded, pickler: Pickler | None) -> Encoded:
        """This may be called from any thread. Raises `StepError` if a secret cannot be hidden."""
        form, pickles = output
        return encode_exactly(self.mask(decode(form) if pickler is None else decode_exactly(form, pickles, pickler)))

    def mask_text(self, text: str) -> str:
        """Hide all secrets, however short, in a message or a log."""
        return self._masked_quote(text)

    def read(self, name: str) -> str:
        if name.upper().startswith(RESERVED_PREFIX):
            raise LookupError(
                f"$secret.{name} cannot be read: variables named {RESERVED_PREFIX}* are fanfold's own; use another name"
            )
        value = os.environ.get(name)
        if value is None:
            raise LookupError(f"$secret.{name} is not set; set the environment variable {name}")
        if value and value not in self._known:
            # `parse: lines` hands on a key of several lines one line at a time.
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE]
            # A message shows a URL in its normal form, which may differ from the secret before the path.
            url = _URL.fullmatch(value.strip())
            pieces = [piece for piece in (url.groups("") if url else ()) if len(piece) >= _SHORTEST_PART]
            escaped = json.dumps(value)[1:-1]  # A server may quote a JSON request inside its JSON reply.
            self._known |= {text: _Secret(text) for text in (value, value.strip(), *lines, *pieces, escaped) if text}
        return value

    def mask(self, value: Json) -> Json:
        """Return `value` with every secret hidden. The value itself is not changed.

        A Python value that holds a secret becomes its JSON form, in which the members that hold none stay exact.
        """
        return self._masked(value) if self._known else value

    def mask_error(self, error: StepError) -> StepError:
        """Hide secrets in an error, and what is left of one where its text was cut short."""
        if not self._known:
            return error
        message = self._masked_quote(error.message)
        traceback = error.traceback and self._masked_quote(error.traceback)
        if (message, traceback) == (error.message, error.traceback):
            return error
        # The exception still holds the secret, and would show it if it were printed as a cause.
        return dataclasses.replace(error, message=message, traceback=traceback, exception=None)

    def _masked(self, value: Json) -> Json:
        if type(value) is Exact:
            return self._masked_exact(value)
        if isinstance(value, str):
            return _hide(value, self._whole(value))
        if isinstance(value, list):
            return [self._masked(member) for member in value]
        if isinstance(value, dict):
            members: dict[str, Json] = {}
            for key, member in value.items():
                masked_key = self._masked(key)
                while masked_key != key and (masked_key in members or masked_key in value):
                    masked_key += "*"  # Two keys must not become one.
                members[masked_key] = self._masked(member)
            return members
        if type(value) in (int, float) and (spans := self._whole(str(value))):
            return _hide(str(value), spans)
        return value

    def _masked_exact(self, value: Exact) -> Json:
        form, is_in_pickle = decode(value.form), self._are_in(value.pickled)
        if not is_in_pickle and self._masked(form) == form:
            return value
        if (members := as_container(value)) is not value:
            masked = self._masked(members)
            return masked if is_in_pickle or not same(masked, members) else value
        if not value.why_formless and not isinstance(value.load(), bytes | bytearray):
            return self._masked(form)
        if is_in_pickle:
            kind = type(value.load()).__name__
            message = f"the output has a secret in a value of type {kind}, where it cannot be hidden; leave it out"
            raise StepError("ValueError", message, is_retryable=False)
        return value  # Only its Base64, or the name of its type, happens to spell a secret.

    def _are_in(self, pickled: bytes) -> bool:
        """A secret that could be ordinary data may be in a pickle by chance, so is ignored."""
        text = pickled.decode(errors="replace")
        return any(secret.pattern.search(text) for known, secret in self._known.items() if not _could_be_data(known))

    def _whole(self, text: str) -> list[Span]:
        return [match.span() for secret in self._known.values() for match in secret.pattern.finditer(text)]

    def _masked_quote(self, text: str) -> str:
        parts = [span for secret in self._known.values() for span in secret.parts_at_cuts(text)]
        return _hide(text, self._whole(text) + parts)


class _Secret:
    """One text to hide. It is also kept backwards, so that its end can be found in the same way as its start."""

    def __init__(self, text: str) -> None:
        spelled = {character: _spellings(character) for character in set(text)}
        self._forwards = [spelled[character] for character in text]
        self._backwards = [tuple(way[::-1] for way in ways) for ways in reversed(self._forwards)]
        self._longest = sum(len(ways[0]) for ways in self._forwards)
        self.pattern = re.compile("".join(f"(?:{'|'.join(map(re.escape, ways))})" for ways in self._forwards))

    def parts_at_cuts(self, text: str) -> Iterator[Span]:
        for cut in _CUTS.finditer(text):
            # Dots beyond the mark's own may belong to the secret.
            for dots in range(min(len(cut[0]) - len(CUT), len(CUT)) + 1):
                end, start = cut.start() + dots, cut.end() - dots
                if length := _unfinished(text[max(0, end - self._longest) : end], self._forwards):
                    yield end - length, end
                if length := _unfinished(text[start : start + self._longest][::-1], self._backwards):
                    yield start, start + length


def _could_be_data(secret: str) -> bool:
    return len(secret) < 8 or (len(secret) < 16 and (secret.isalpha() or secret.isdigit()))


def _spellings(character: str) -> tuple[str, ...]:
    """Return a character raw and as URLs, JSON and Python escape it, longest first."""
    if character.isascii() and character.isalnum():
        return (character,)
    utf8 = character.encode(errors="surrogateescape")
    utf16 = character.encode("utf-16-be", errors="surrogatepass")
    ways = {character, json.dumps(character)[1:-1], ascii(character)[1:-1], repr(utf8)[2:-1]}
    for case in (str.lower, str.upper):
        ways.add("%" + case(utf8.hex("%")))
        ways.add("\\u" + case(utf16.hex(" ", 2)).replace(" ", "\\u"))
    ways.add({" ": "+", "/": "\\/", "'": "\\'"}.get(character, character))
    return tuple(sorted(ways, key=len, reverse=True))


def _unfinished(text: str, secret: Spellings) -> int:
    """Return the length of the longest end of `text` that reads as the beginning of a secret."""
    for start in range(len(text) - _SHORTEST_PART + 1):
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


def _hide(text: str, spans: list[Span]) -> str:
    """Put one mask over each span, or over each run of spans that overlap."""
    pieces = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]
