"""Where a store is: a SQLite file, a PostgreSQL database, or nowhere."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from fanfold.errors import InputError

DEFAULT_LOCATION = ".fanfold/runs.db"
NO_STORE = "none"

SCHEMES = ("postgresql://", "postgres://")
# Each takes too much rather than too little, because people forget to escape @, / and & in a password.
_PASSWORDS = (
    re.compile(r"://[^:/]*:(.*)@", re.DOTALL),
    re.compile(r"://[^:/@\[]*:(?!\d*(?:[/?,]|$))([^@]*)$"),  # What is no port is a password with no host after it.
    re.compile(r"[?&][^=&]*(?:password|%)[^=&]*=(.*)", re.DOTALL | re.IGNORECASE),
)


@dataclass(frozen=True, repr=False)
class PostgresUrl:
    """Printing it never shows the password."""

    secret_text: str

    def __repr__(self) -> str:
        return without_password(self.secret_text)


Location = Path | PostgresUrl | None


def without_password(location: str) -> str:
    spans = [found.span(1) for pattern in _PASSWORDS if (found := pattern.search(location))]
    if not spans or "://" not in location:
        return location
    starts, ends = zip(*spans, strict=True)
    return f"{location[: min(starts)]}***{location[max(ends) :]}"


def resolve_location(location: str | os.PathLike[str] | None) -> Location:
    text = os.fspath(location) if location is not None else os.environ.get("FANFOLD_STORE") or DEFAULT_LOCATION
    if text.startswith(SCHEMES):
        return PostgresUrl(text.rstrip())
    if "://" in text or not text or re.search(r"(^|\s)(host|dbname|password)=|^postgres(ql)?:", text):
        raise InputError(
            "the store must be the path of a SQLite file, a postgresql://USER@HOST/DATABASE URL, or `none`"
        )
    return None if text == NO_STORE else Path(os.path.abspath(os.path.expanduser(text)))
