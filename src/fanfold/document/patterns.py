"""The JSON Schema keywords that match patterns, on RE2, whose time is linear in the text's length.

Python's `re` can take years over forty characters, and a run's input may come from anyone.
"""

import re
from collections.abc import Iterator
from typing import Any

import re2  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from referencing.jsonschema import DRAFT202012

from fanfold.base.values import Json, decode, encode, preview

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


def _unevaluated_properties(validator: Any, rule: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
    if type(value) is dict:
        evaluated = dict.fromkeys(_evaluated_keys(validator, value, schema), True)
        yield from _ADDITIONAL_PROPERTIES(validator, rule, value, {"properties": evaluated})


def _evaluated_keys(validator: Any, value: dict[str, Json], schema: Json) -> Iterator[str]:
    yield from value if "additionalProperties" in schema else schema.get("properties", ())
    for pattern in schema.get("patternProperties", ()):
        yield from _matching_keys(pattern, value)
    for part in _applied_parts(validator, value, schema):
        if type(part.schema) is dict:
            yield from value if "unevaluatedProperties" in part.schema else _evaluated_keys(part, value, part.schema)


def _applied_parts(validator: Any, value: dict[str, Json], schema: Json) -> Iterator[Any]:
    """Yield a validator for each schema whose keywords count as this one's own, for this value."""
    resolver = validator._resolver  # jsonschema has no public way to follow a reference.

    def enter(part: Json) -> Any:
        return validator.evolve(schema=part, _resolver=resolver.in_subresource(DRAFT202012.create_resource(part)))

    for found in (resolver.lookup(schema[keyword]) for keyword in ("$ref", "$dynamicRef") if keyword in schema):
        yield validator.evolve(schema=found.contents, _resolver=found.resolver)
    parts = [
        *schema.get("allOf", ()),
        *(part for key, part in schema.get("dependentSchemas", {}).items() if key in value),
    ]
    parts += [part for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if enter(part).is_valid(value)]
    if "if" in schema:
        keywords = ("if", "then") if enter(schema["if"]).is_valid(value) else ("else",)
        parts += [schema[keyword] for keyword in keywords if keyword in schema]
    yield from map(enter, parts)


def without_dialects(schema: Json) -> Json:
    """Copy a sound schema without any `$schema`, at which jsonschema would go back to its own keywords, and to `re`."""
    parts = [copy := decode(encode(schema))]
    for part in parts:
        if type(part) is dict:
            part.pop("$schema", None)
            parts += DRAFT202012.subresources_of(part)
    return copy


InputValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated_properties,
    },
)

PATTERN_CHECKER = FormatChecker(formats=())


@PATTERN_CHECKER.checks("regex", raises=re2.error)
def _is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(_compiled(value))
