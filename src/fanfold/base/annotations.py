"""Reads annotations that may name what only a type checker imports."""

import sys
from typing import Any


def written_annotations(owner: Any) -> dict[str, Any]:
    """Those of a function or a class. A name that is not defined raises nothing."""
    if sys.version_info >= (3, 14):  # From here on, reading annotations evaluates them.
        from annotationlib import Format, get_annotations

        return get_annotations(owner, format=Format.FORWARDREF)
    return dict(getattr(owner, "__annotations__", {}))
