"""Which texts would give a secret away, and which of those could just as well be ordinary data."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_to_bytes

from fanfold.document.model import MASK
from fanfold.steps.secrets.spellings import SHORTEST_PART

_SHORTEST_LINE = 8
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:(?P<login>[^/?#]*)@)?[^/?#]+/?(?P<target>[^#]*).*", re.I | re.S)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{10,}|[A-Za-z0-9]{20,}|\d{16,}")
_PASSWORD_IN_JSON = re.compile(rb'(://(?:\{\{[^{}"]*\}\}|[^/?#:"\s\\])*:)(?:[^/?#"\s\\]|\\["\\])+@')


def could_be_data(text: str) -> bool:
    return len(text) < 8 or (len(text) < 16 and (text.isalpha() or text.isdigit()))


def pieces_of(secret: str) -> set[str]:
    """Return a secret, and what a step may give back of it."""
    # `parse: lines` hands on a key of several lines one line at a time.
    parts = [line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_LINE]
    if login := login_of(secret):
        parts += basic_header_of(login), password_of(login)
    # The path of a base URL comes back in ordinary links, but that of a webhook holds its key.
    if tokens := [part for part in re.split("[/?&=]", target_of(secret)) if _TOKEN.fullmatch(part)]:
        parts += target_of(secret), *tokens
    if not could_be_data(secret):
        parts.append(json.dumps(secret)[1:-1])  # A server may quote a JSON request inside its JSON reply.
    return {secret, secret.strip(), *(part for part in parts if len(part) >= SHORTEST_PART)} - {""}


def in_base64(secret: str) -> Iterator[str]:
    """Yield what Base64 has of a secret, whatever stands around it. That depends on where it starts among 3 bytes."""
    raw = secret.strip().encode(errors="surrogateescape")
    for start in range(3):
        yield base64.b64encode(raw[start : len(raw) - (len(raw) - start) % 3]).decode()


def target_of(url: str) -> str:
    """Return the path and query, or nothing if this is no URL."""
    return match["target"] if (match := _URL.fullmatch(url.strip())) else ""


def login_of(url: str) -> str | None:
    return match["login"] if "@" in url and (match := _URL.fullmatch(url.strip())) else None


def password_of(login: str) -> str:
    """Some services take a key in place of the user, and no password."""
    user, _, password = login.partition(":")
    return unquote(password or user, errors="surrogateescape")


def basic_header_of(login: str) -> str:
    raw = (login if ":" in login else f"{login}:").encode(errors="surrogateescape")
    return base64.b64encode(unquote_to_bytes(raw)).decode()


def without_url_passwords(encoded: bytes) -> bytes:
    """Mask the password of each URL in some JSON."""
    return _PASSWORD_IN_JSON.sub(rb"\1" + MASK.encode() + b"@", encoded) if ord("@") in encoded else encoded
