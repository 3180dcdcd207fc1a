"""Pickles a class or a function that cannot be imported, by copying its code."""

import dataclasses
import io
import sys
from functools import partial
from types import FunctionType
from typing import Any, ForwardRef

import cloudpickle  # type: ignore[import-untyped]

from fanfold.base.annotations import written_annotations

_ANNOTATIONS_ARE_LAZY = sys.version_info >= (3, 14)
"""They are evaluated only when they are first read."""


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, part: Any) -> Any:
        if part is dataclasses.MISSING:  # A copy of it would count as a default for every field.
            return getattr, (dataclasses, "MISSING")
        return self._with_lazy_annotations(part) if _ANNOTATIONS_ARE_LAZY else super().reducer_override(part)

    def _with_lazy_annotations(self, part: Any) -> Any:
        """cloudpickle fails on a function's that name what only a type checker imports, and leaves out a class's."""
        if type(part) is ForwardRef:  # It may hold all the globals of its module.
            return partial(ForwardRef, module=part.__forward_module__), (part.__forward_arg__,)
        try:
            reduced = super().reducer_override(part)
        except NameError:
            if type(part) is not FunctionType:
                raise
            return super().reducer_override(_with_written_annotations(part))
        match reduced:
            case (_, _, (dict(members), _), *_) if isinstance(part, type) and (written := written_annotations(part)):
                members.setdefault("__annotations__", written)
        return reduced


def _with_written_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, written_annotations(function)
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    return copy


def copy_of(code: object) -> bytes:
    CodePickler(file := io.BytesIO()).dump(code)
    return file.getvalue()
