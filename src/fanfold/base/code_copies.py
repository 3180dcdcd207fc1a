"""Pickles a class or a function that cannot be imported, by copying its code."""

import dataclasses
import io
from typing import Any

import cloudpickle  # type: ignore[import-untyped]


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, part: Any) -> Any:
        if part is dataclasses.MISSING:  # A copy of it would count as a default for every field.
            return getattr, (dataclasses, "MISSING")
        return super().reducer_override(part)


def copy_of(code: object) -> bytes:
    CodePickler(file := io.BytesIO()).dump(code)
    return file.getvalue()
