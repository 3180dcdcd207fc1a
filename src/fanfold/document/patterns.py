"""The JSON Schema keywords that match patterns, on RE2, whose time is linear in the text's length.

Python's `re` can take years over forty characters, and a run's input may come from anyone.
"""

import re
from collections.abc import Iterator
from typing import Any

import re2  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators

from fanfold.base.values import Json, preview

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\.")
_ADDITIONAL_PROPERTIES = Draft202012Validator.VALIDATORS["additionalProperties"]


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(_ESCAPE.sub(lambda found: rf"\x{{{found[1]}}}" if found[1] else found[0], pattern), options)


def _pattern(validator: Any, pattern: str, value: Json, schema: Json) -> Iterator[ValidationError]:
    if type(value) is str and not _compiled(pattern).search(value):
        yield ValidationError(f"{preview(value)} does not match {pattern!r}")


def _matching_keys(pattern: str, value: Json) -> Iterator[str]:
    return filter(_compiled(pattern).search, value if type(value) is dict else ())


def _pattern_properties(validator: Any, patterns: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
    for pattern, subschema in patterns.items():
        for key in _matching_keys(pattern, value):
            yield from validator.descend(value[key], subschema, path=key, schema_path=pattern)


def _additional_properties(validator: Any, rule: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
    matched = {key: True for pattern in schema.get("patternProperties", ()) for key in _matching_keys(pattern, value)}
    yield from _ADDITIONAL_PROPERTIES(validator, rule, value, {"properties": matched | schema.get("properties", {})})


InputValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"pattern": _pattern, "patternProperties": _pattern_properties, "additionalProperties": _additional_properties},
)

PATTERN_CHECKER = FormatChecker(formats=())


@PATTERN_CHECKER.checks("regex", raises=re2.error)
def _is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(_compiled(value))
