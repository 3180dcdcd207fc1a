"""Who may do what: tokens, their roles, and the link that logs a user in."""

import enum
import hashlib
import hmac
import secrets
import time
from collections.abc import Mapping

from fanfold.errors import InputError

_CODE_SECONDS = 15 * 60


class Role(enum.IntEnum):
    viewer = 1
    operator = 2
    """May also start, cancel, resume, retry and signal runs."""
    editor = 3
    """May also change workflows, and so run any code."""


_VARIABLES = {
    "FANFOLD_VIEWER_TOKEN": Role.viewer,
    "FANFOLD_OPERATOR_TOKEN": Role.operator,
    "FANFOLD_TOKEN": Role.editor,
}


class Tokens:
    def __init__(self, environment: Mapping[str, str]) -> None:
        given = {name: token for name in _VARIABLES if (token := environment.get(name, "").strip())}
        for name, token in given.items():
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{name} cannot be sent in a header; use only printable ASCII characters")
        if len(set(given.values())) < len(given):
            raise InputError(f"{' and '.join(given)} must all differ, or a token would have two roles")
        self._roles = [(_digest(token), _VARIABLES[name]) for name, token in given.items()]
        self._code = secrets.token_urlsafe(24)
        self._code_expiry = time.monotonic() + _CODE_SECONDS
        if editor := given.get("FANFOLD_TOKEN"):
            # Output often ends up in logs, so the link holds a short-lived code and never the configured token.
            # What the code buys is derived from that token, so the page stays logged in across restarts.
            self._page_token = hmac.new(editor.encode(), b"fanfold page", "sha256").hexdigest()
            self.link_fragment = f"code={self._code}"
        else:
            self._page_token = secrets.token_urlsafe(24)
            self.link_fragment = f"token={self._page_token}"
        self._roles.append((_digest(self._page_token), Role.editor))

    def role_of(self, token: str) -> Role | None:
        digest = _digest(token)
        return max((role for known, role in self._roles if hmac.compare_digest(known, digest)), default=None)

    def trade(self, code: str) -> str | None:
        is_valid = hmac.compare_digest(_digest(code), _digest(self._code)) and time.monotonic() < self._code_expiry
        return self._page_token if is_valid else None


def _digest(text: str) -> bytes:
    """Comparing digests hides even a token's length."""
    return hashlib.sha256(text.encode(errors="replace")).digest()
