"""Checks inputs' JSON Schemas, and values against them. Imported only for a workflow that has inputs."""

from collections.abc import Callable, Iterator
from itertools import islice

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from fanfold.base.values import Json, kind_of, preview
from fanfold.document.findings import Findings
from fanfold.document.model import Location
from fanfold.document.patterns import PATTERN_CHECKER, InputValidator, without_dialects
from fanfold.document.spelling import clip, dotted, listed, quote
from fanfold.errors import did_you_mean

Mismatch = tuple[Location, str, str]
"""Where in the value, the message and the fix."""

_MOST_MISMATCHES = 20
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COMMON_KEYWORDS = ("type", "default", "description", "enum", "items", "properties", "required", "pattern")
_KEYWORDS = {*Draft202012Validator.VALIDATORS, *_COMMON_KEYWORDS, "title", "examples", "deprecated", "then"}
_TOO_DEEP: Mismatch = ((), "the schema is too deep, or refers to itself without end", "simplify it")


def check_declaration(name: str, schema: Json, findings: Findings) -> bool:
    """Report what is wrong with one input's schema or its default, and say whether it can be used."""
    location = ("inputs", name)
    try:
        faults = list(_faults(schema))
    except RecursionError:
        faults = [_TOO_DEEP]
    for path, message, fix in faults:
        findings.add((*location, *path), f"input {dotted((name, *path))}: {message}", fix)
    for key in schema if type(schema) is dict else ():
        is_known = key in _KEYWORDS or key.startswith(("x-", "$"))
        if not is_known and (nearest := findings.nearest(key, _COMMON_KEYWORDS)):
            message = f"input {dotted((name,))}: JSON Schema has no keyword {quote(key)}, so it is ignored"
            findings.add((*location, key), message, nearest, is_warning=True)
    return not faults


def mismatches(
    schema: Json, value: Json, describe: Callable[[ValidationError], Mismatch] | None = None
) -> list[Mismatch]:
    # Without a registry of its own, jsonschema would fetch a remote $ref.
    validator = InputValidator(without_dialects(schema), registry=Registry())
    try:
        errors = list(islice(validator.iter_errors(value), _MOST_MISMATCHES + 1))
    except RecursionError:
        return [_TOO_DEEP]
    except OverflowError:
        return [((), "it holds a number too large to check", "give a smaller one")]
    found = list(map(describe or _describe, errors[:_MOST_MISMATCHES]))
    if len(errors) > _MOST_MISMATCHES:
        found.append(((), f"only its first {_MOST_MISMATCHES} problems are listed", "mend these first"))
    return found


def _faults(schema: Json) -> Iterator[Mismatch]:
    if type(schema) not in (dict, bool):
        example = schema if schema in _TYPES else "string"
        yield (), f"it is {kind_of(schema)}, not a JSON Schema", f"write {{type: {example}}}, or {{}} for any"
        return
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=PATTERN_CHECKER)
    faults = [_describe_fault(error) for error in islice(meta.iter_errors(schema), _MOST_MISMATCHES)]
    faults = faults or list(_broken_references(without_dialects(schema)))
    yield from faults
    if not faults and type(schema) is dict:
        if "default" in schema:
            for path, message, fix in mismatches(schema, schema["default"]):
                yield ("default", *path), message, fix
        elif _TOO_DEEP in mismatches(schema, None):
            yield _TOO_DEEP


def _broken_references(schema: Json) -> Iterator[Mismatch]:
    root = DRAFT202012.create_resource(schema)
    parts = [(root, Registry().resolver_with_root(root))]
    for resource, resolver in parts:
        parts += [(each, resolver.in_subresource(each)) for each in resource.subresources()]
    schemas = {id(resource.contents) for resource, _ in parts}
    for resource, resolver in parts:
        for keyword in ("$ref", "$dynamicRef"):
            if type(resource.contents) is dict and keyword in resource.contents:
                reference = resource.contents[keyword]
                try:
                    is_sound = id(resolver.lookup(reference).contents) in schemas
                except (Unresolvable, ValueError, TypeError):
                    is_sound = False
                if not is_sound:
                    message = f"{keyword} {quote(reference)} is not part of this schema, and none is fetched"
                    yield (), message, "put it under this input's $defs, and refer to #/$defs/NAME"


def _describe_fault(error: ValidationError) -> Mismatch:
    path, value = tuple(error.absolute_path), error.instance
    if path[-1:] == ("type",):
        nearest = did_you_mean(value[:100], _TYPES) if isinstance(value, str) else None
        return path, f"{preview(value)} is not a JSON Schema type", nearest or f"use {listed(_TYPES)}"
    if path == ("required",) and isinstance(value, bool):
        return path, "this is not a flag", "remove it: an input is required unless it has a default"
    if error.validator == "format" and error.cause:
        message = f"{preview(value)} is not a regex that can be used: {clip(error.cause.args[0].decode(), 100)}"
        return path, message, "write it in RE2's syntax, with no lookaround, backreference or count above 1,000"
    path, message, _ = _describe(best_match([error]))
    return path, message, "write it as JSON Schema (draft 2020-12) has it"


def _describe(error: ValidationError) -> Mismatch:
    path, value = tuple(error.absolute_path), error.instance
    rule: Json = error.validator_value
    if error.validator == "type":
        wanted = rule if type(rule) is str else listed(rule)
        return path, f"{preview(value)} is {kind_of(value)}, not of type {wanted}", f"give a JSON {wanted}"
    if error.validator == "enum":
        return path, f"{preview(value)} is not one of the allowed values", f"give one of {preview(rule, 200)}"
    message = clip(error.message.replace(repr(value), preview(value), 1), 300)
    return path, message, f"make it satisfy {error.validator or 'the schema'}: {preview(rule)}"
