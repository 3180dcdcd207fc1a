"""A workflow's declared inputs: checking the declarations, and binding a run's input to them."""

import difflib
from collections.abc import Iterable

from fanfold.base.exact import as_container
from fanfold.base.values import Json, decode, encode, kind_of, preview
from fanfold.document.findings import Findings
from fanfold.document.spelling import dotted, listed, quote
from fanfold.errors import InputError

_NEAR_MISS = 0.8


def read_inputs(written: dict[str, Json], findings: Findings) -> dict[str, Json]:
    """Return the declarations. A faulty one is reported, and then admits any value."""
    if not written:
        return {}
    from fanfold.document.input_schemas import check_declaration

    return {name: each if check_declaration(name, each, findings) else {} for name, each in written.items()}


def bind_input(inputs: dict[str, Json], value: Json) -> Json:
    """Return a run's input with the defaults filled in, or raise `InputError` with all that is wrong."""
    bound, problems = _bind(inputs, value, "the run's input (on the command line, --set {name}=VALUE)")
    if problems:
        raise InputError("\n".join(f"{message}\n    fix: {fix}" for message, fix in problems))
    return bound


def input_problems(inputs: dict[str, Json], value: Json, place: str) -> list[tuple[str, str]]:
    """Return each message and fix for an input that is written at `place`."""
    return _bind(inputs, value, place)[1]


def _bind(inputs: dict[str, Json], value: Json, place: str) -> tuple[Json, list[tuple[str, str]]]:
    if not inputs:
        return value, []
    from fanfold.document.input_schemas import mismatches

    given = {} if value is None else as_container(value)
    if type(given) is not dict:
        message = f"the run's input is {kind_of(given)} ({preview(given)}), but this workflow takes an object"
        return value, [(message, f"give an object with {listed(inputs, 'and')}")]
    bound = dict(given)
    undeclared = [key for key in given if key not in inputs]
    problems: list[tuple[str, str]] = []
    for name, schema in inputs.items():
        if name in given:
            for path, message, fix in mismatches(schema, decode(encode(given[name]))):
                problems.append((f"input {dotted((name, *path))}: {message}", fix))
        elif misspelt := _near_miss(name, undeclared):
            problems.append((f"this workflow has no input {quote(misspelt)}", f"did you mean {quote(name)}?"))
        elif type(schema) is dict and "default" in schema:
            bound[name] = schema["default"]
        else:
            fix = f"give it in {place.format(name=name)}, or declare a default for it"
            problems.append((f"input {quote(name)} is missing{_purpose(schema)}", fix))
    return bound, problems


def _near_miss(name: str, keys: Iterable[str]) -> str | None:
    """Stricter than a suggestion, since it refuses the run: `user_id` is no slip for `user_name`."""
    folded = name.casefold()
    for key in keys:
        if len(key) <= 2 * len(name):
            matcher = difflib.SequenceMatcher(None, key.casefold(), folded)
            has_same_letters = matcher.quick_ratio() == 1
            if has_same_letters or matcher.ratio() >= _NEAR_MISS:
                return key
    return None


def _purpose(schema: Json) -> str:
    about = type(schema) is dict and (schema.get("description") or schema.get("type"))
    return f" ({preview(about)})" if about else ""
