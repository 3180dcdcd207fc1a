"""How trouble with a file is put to the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fanfold.base.values import printable
from fanfold.errors import StepError


class Unusable(Exception):
    """A file cannot be used as it is. The reason ends with the fix."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line


def describe(path: Path, reason: str, line: int | None = None) -> str:
    return printable(f"{path}, line {line}: {reason}" if line else f"{path}: {reason}")


@contextmanager
def reporting(path: Path, action: str) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is being read or written into a `StepError`."""
    try:
        yield
    except Unusable as error:
        raise StepError("ValueError", describe(path, error.reason, error.line), is_retryable=False) from None
    except OSError as error:
        kind = type(error) if isinstance(error, FileNotFoundError | PermissionError) else OSError
        raise StepError(kind.__name__, describe(path, f"cannot be {action}: {error.strerror or error}")) from None
    except ValueError as error:  # Such as a NUL in the path.
        raise StepError("ValueError", describe(path, f"cannot be {action}: {error}"), is_retryable=False) from None
