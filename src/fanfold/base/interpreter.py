"""How fanfold starts the small processes that serve it."""

import os
import sys
from pathlib import Path


def python_calling(module: str, function: str, *arguments: int | str) -> list[str]:
    """Return the command line of a Python that calls one of fanfold's functions.

    It skips `site`, which is slow, and is given this process's path instead. The standard library stays in front, so
    that no file of the user's can stand in for a part of that.
    """
    path = [str(Path(__file__).parents[2]), *(entry for entry in sys.path if isinstance(entry, str))]
    program = f"import sys; sys.path += sys.argv[1:]; from {module} import {function}; {function}(*{arguments!r})"
    return [_python(), "-SP", "-c", program, *path]


def _python() -> str:
    """In a program that embeds Python, such as uWSGI, `sys.executable` is that program."""
    beside = os.path.join(sys.exec_prefix, "bin", f"python{sys.version_info.major}.{sys.version_info.minor}")
    is_python = os.path.basename(sys.executable or "").lower().startswith("python")
    return sys.executable if is_python or not os.path.exists(beside) else beside
