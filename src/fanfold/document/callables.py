"""The name under which a step's function is recorded, whether it was given as text or as itself."""

import re
import sys
from functools import partial
from typing import Any

FOLD = "fanfold.builder.folding:fold"
_RECORDED_NAMES = {"fanfold.api.flow.folding:fold": FOLD}
"""Stored runs, idempotency keys and the files written from flows know fanfold's own steps by these names."""


def real_name(call: str) -> str:
    return next((real for real, recorded in _RECORDED_NAMES.items() if recorded == call), call)


def call_name(call: Any) -> str:
    """Return `module:function`."""
    if isinstance(call, str):
        return call
    if isinstance(call, partial):
        return call_name(call.func)
    named = call if hasattr(call, "__qualname__") else type(call)
    name = f"{getattr(named, '__module__', None) or 'builtins'}:{re.sub(r'[<>]', '', named.__qualname__)}"
    return _RECORDED_NAMES.get(name, name)


def fixed_arguments(call: Any) -> str:
    """The plain arguments that a `partial` has fixed. Like a step's `args`, they tell one call from another."""
    if not isinstance(call, partial):
        return ""
    fixed = [*enumerate(call.args), *sorted(call.keywords.items())]
    return repr([(name, value) for name, value in fixed if value is None or type(value) in (str, int, float, bool)])


def is_importable(call: Any) -> bool:
    """Whether another process could find this very function by its name."""
    if isinstance(call, str):
        return True
    module, _, path = real_name(call_name(call)).partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    return module != "__main__" and found is call
