"""Where a store is: a SQLite file, a PostgreSQL database, or nowhere."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from fanfold.errors import InputError

DEFAULT_LOCATION = ".fanfold/runs.db"
NO_STORE = "none"

_SCHEMES = ("postgresql://", "postgres://")
# Up to the last @, because people forget to escape one in a password.
_LOGIN_PASSWORD = re.compile(r"(://[^:/]*):.*@", re.DOTALL)
_PASSWORD_OPTION = re.compile(r"(password=)[^&]*", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class PostgresUrl:
    """Printing it never shows the password."""

    secret_text: str

    def __repr__(self) -> str:
        return without_password(self.secret_text)


Location = Path | PostgresUrl | None


def without_password(location: str) -> str:
    if "://" not in location:
        return location
    return _PASSWORD_OPTION.sub(r"\1***", _LOGIN_PASSWORD.sub(r"\1:***@", location))


def resolve_location(location: str | os.PathLike[str] | None) -> Location:
    text = os.fspath(location) if location is not None else os.environ.get("FANFOLD_STORE") or DEFAULT_LOCATION
    if text.startswith(_SCHEMES):
        return PostgresUrl(text)
    if "://" in text or not text or re.search(r"(^|\s)(host|dbname|password)=|^postgres(ql)?:", text):
        raise InputError(
            "the store must be the path of a SQLite file, a postgresql://USER@HOST/DATABASE URL, or `none`"
        )
    return None if text == NO_STORE else Path(os.path.abspath(os.path.expanduser(text)))
