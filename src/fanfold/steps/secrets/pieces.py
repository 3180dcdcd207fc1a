"""Which texts would give a secret away, and which of those could just as well be ordinary data."""

import base64
import contextlib
import json
import pickletools
import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_to_bytes

from fanfold.document.model import MASK
from fanfold.steps.secrets.spellings import SHORTEST_PART

_SHORTEST_LINE = 8
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:(?P<login>[^/?#]*)@)?[^/?#]+/?(?P<target>[^#]*).*", re.I | re.S)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{10,}|[A-Za-z0-9]{20,}|\d{16,}")
_VERSION = re.compile(r"v?\d{1,4}(?:[-._]?(?:alpha|beta|preview)\d?|[-._]\d{1,4})+", re.I)
_ARMOUR = re.compile("-----(BEGIN|END) [A-Z0-9 ]+-----")
_HEADER = re.compile(r"(?:Bearer|Basic|Token) +(\S+)", re.I)
_SECRET_MEMBER = re.compile(r'"[^"]*(?:key|secret|token|password)"\s*:\s*("(?:[^"\\]|\\.)*")', re.I)
_PASSWORD_IN_JSON = re.compile(rb'(://(?:\{\{[^{}"]*\}\}|[^/?#:"\s\\])*:)(?:[^/?#"\s\\]|\\["\\])+@')


def could_be_data(text: str) -> bool:
    text = text.strip()  # A secret that was read from a file often ends in a line break.
    return len(text) < 8 or (len(text) < 16 and (text.isalpha() or text.isdigit()))


def pieces_of(secret: str) -> set[str]:
    """Return a secret, and what a step may give back of it."""
    # `parse: lines` hands on a key of several lines one line at a time.
    lines = map(str.strip, secret.splitlines())
    parts = [line for line in lines if len(line) >= _SHORTEST_LINE and not _ARMOUR.fullmatch(line)]
    if header := _HEADER.fullmatch(secret.strip()):
        parts.append(header[1])
    parts += (piece for member in _secret_members(secret) for piece in pieces_of(member))
    if login := login_of(secret):
        parts += basic_header_of(login), password_of(login)
    if tokens := _tokens_in_url(secret):
        parts += target_of(secret), *tokens
    if not could_be_data(secret):
        parts.append(json.dumps(secret)[1:-1])  # A server may quote a JSON request inside its JSON reply.
    return {secret, secret.strip(), *(part for part in parts if len(part) >= SHORTEST_PART)} - {""}


def tokens_in_pickle(pickled: bytes) -> list[str]:
    """An object such as a client also holds addresses and names, so only what looks like a token counts."""
    texts = (value for _, value, _ in pickletools.genops(pickled) if type(value) is str)
    return [text for text in texts if _TOKEN.fullmatch(text) and "://" not in text and not _VERSION.fullmatch(text)]


def _secret_members(secret: str) -> Iterator[str]:
    """A key file in JSON also holds ordinary data, such as a project's name, so only the members' names can tell."""
    if secret.lstrip().startswith("{"):
        for written in _SECRET_MEMBER.findall(secret):
            with contextlib.suppress(ValueError):
                yield json.loads(written)


def _tokens_in_url(url: str) -> list[str]:
    """The path of a webhook holds its key. A database's name and an API's version come back in ordinary data."""
    target = target_of(url)
    if not url.lstrip().lower().startswith(("http", "ws")):
        target = target.partition("?")[2]
    return [part for part in re.split("[/?&=]", target) if _TOKEN.fullmatch(part) and not _VERSION.fullmatch(part)]


def in_base64(secret: str) -> Iterator[str]:
    """Yield what Base64 has of a secret, whatever stands around it. That depends on where it starts among 3 bytes."""
    raw = secret.strip().encode(errors="surrogateescape")
    for start in range(3):
        whole = raw[start : len(raw) - (len(raw) - start) % 3]
        yield base64.b64encode(whole).decode()
        yield base64.urlsafe_b64encode(whole).decode()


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
    may_have_one = ord("@") in encoded and ord("/") in encoded
    return _PASSWORD_IN_JSON.sub(rb"\1" + MASK.encode() + b"@", encoded) if may_have_one else encoded
