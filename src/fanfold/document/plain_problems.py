"""Says what is wrong with a run's input to someone who fills in a form, and has not seen its schema."""

from jsonschema import ValidationError

from fanfold.base.values import Json, preview
from fanfold.document.input_schemas import Mismatch, mismatches
from fanfold.document.spelling import listed

_TYPES = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_RULES = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} character{s}",
    "maxLength": "must have at most {} character{s}",
    "minItems": "must have at least {} item{s}",
    "maxItems": "must have at most {} item{s}",
    "minProperties": "must have at least {} key{s}",
    "maxProperties": "must have at most {} key{s}",
    "uniqueItems": "must not have the same item twice",
    "const": "must be {}",
    "enum": "must be one of {}",
    "additionalProperties": "has a key that this workflow does not take",
}


def plain_problems(inputs: dict[str, Json], given: dict[str, Json]) -> dict[str, str]:
    """For each input that is wrong or missing, a sentence about each of its faults."""
    problems = {}
    for name, schema in inputs.items():
        if name in given:
            if found := mismatches(schema, given[name], _describe):
                problems[name] = " ".join(dict.fromkeys(f"{text[0].upper()}{text[1:]}." for _, text, _ in found))
        elif type(schema) is not dict or "default" not in schema:
            problems[name] = "This needs a value."
    return problems


def _describe(error: ValidationError) -> Mismatch:
    path = tuple(error.absolute_path)
    place = " of ".join(f"item {part + 1}" if type(part) is int else preview(part) for part in reversed(path))
    return path, f"{place or 'this'} {_demand(error)}", ""


def _demand(error: ValidationError) -> str:
    rule: Json = error.validator_value
    if error.validator == "type":
        return f"must be {' or '.join(_TYPES[each] for each in ([rule] if type(rule) is str else rule))}"
    if error.validator == "pattern":
        return f"must match the pattern {rule}"
    if error.validator == "required":
        given: Json = error.instance
        return f"needs {listed([preview(key) for key in rule if key not in given], 'and')}"
    words = _RULES.get(str(error.validator), "is not a value that this workflow takes")
    return words.format(preview(rule, 200), s="" if rule == 1 else "s")
