"""The kinds of value that settings take: how each is checked, how it is compiled, and its JSON Schema."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, WithJsonSchema, WrapValidator

from fanfold.base import limits, quantities
from fanfold.base.values import Json, encode, kind_of, preview
from fanfold.document.model import DEFAULT, ERROR, Compiled, Location
from fanfold.document.registries import FILE_FORMATS, check_results_path
from fanfold.document.spelling import NAME, listed, quote, snake_case
from fanfold.errors import did_you_mean

Check = Callable[[Json], Json]
"""Returns the value to keep, or raises `Unfit`."""

CPUS = "cpus"

_LONGEST_RANGE = 2**62
_CALL = re.compile(r"[\w-]+(\.[\w-]+)*:\w+(\.\w+)*")
_TEMPLATE_SCHEMA = {"type": "string", "pattern": r"\{\{"}
_SCALAR_SCHEMA = {"type": ["string", "number", "boolean"]}
_AMOUNT_SCHEMA = {"type": "number", "minimum": 0}
_TEXT_SCHEMA = {"type": "string", "minLength": 1}
_DURATION_SCHEMAS = (
    {"type": "number", "minimum": 0},
    {"type": "string", "pattern": r"^\s*[0-9.]+ ?(ms|s|m|h|d)?\s*$"},
)


class Unfit(ValueError):
    """A setting's value, or the part of it at `path`, is not of its kind."""

    def __init__(self, message: str, fix: str, path: Location = ()) -> None:
        super().__init__(message)
        self.message, self.fix, self.path = message, fix, path


def is_template(value: Json) -> bool:
    return type(value) is str and "{{" in value


def _is_whole_template(value: Json) -> bool:
    text = value.strip() if type(value) is str else ""
    return text.startswith("{{") and text.endswith("}}") and "{{" not in text.partition("}}")[2]


def _schema(*alternatives: dict[str, Any], **more: Any) -> WithJsonSchema:
    return WithJsonSchema((alternatives[0] if len(alternatives) == 1 else {"anyOf": [*alternatives]}) | more)


def _any_case(*words: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Editors complete from the `enum`; the pattern admits the other cases."""
    spelled = ("".join(f"[{letter.lower()}{letter.upper()}]" for letter in word) for word in words)
    return {"enum": [*words]}, {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}


def _integer_schema(least: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": least}


def _or_template(check: Check) -> PlainValidator:
    return PlainValidator(lambda value: value if is_template(value) else check(value))


def _quantity(parse: Callable[[Json], object], *, convert: bool = False) -> Check:
    def check(value: Json) -> Json:
        try:
            parsed = parse(value)
        except ValueError as error:
            message, _, fix = str(error).rpartition("; ")
            raise Unfit(message, fix) from None
        return parsed if convert else value

    return check


def _count(least: int | None, word: str | None = None) -> Check:
    def check(value: Json) -> Json:
        if type(value) is str and value.lower() == word:
            return word
        try:
            return quantities.parse_count(value, least)
        except ValueError as error:
            fix = f"write a number such as {(least or 0) + 2}" + (f", or {word}" if word else "")
            if type(value) is str and value.isdigit():
                fix = "remove the quotes"
            elif type(value) is str and value.startswith("$"):
                fix = 'an expression goes in quotes and braces here, like "{{ $var.count }}"'
            raise Unfit(str(error), fix) from None

    return check


def _amount(value: Json) -> Json:
    if type(value) not in (int, float) or not 0 <= value <= 1e14:
        raise Unfit(f"{preview(value)} is not a number from 0 to 1e14", "write a plain number such as 5")
    return value


def _choice(*choices: str) -> Check:
    by_folded = {choice.lower(): choice for choice in choices}

    def check(value: Json) -> Json:
        if type(value) is str and value.lower() in by_folded:
            return by_folded[value.lower()]
        nearest = did_you_mean(value[:100], choices) if type(value) is str else None
        raise Unfit(f"{preview(value)} is not {listed(choices)}", nearest or "write one of those")

    return check


def _flag(value: Json) -> Json:
    if type(value) is not bool:
        raise Unfit(f"{preview(value)} is not true or false", "write true or false, without quotes")
    return value


def _prose(value: Json) -> Json:
    if value is None or type(value) in (dict, list):
        raise Unfit(f"it is {kind_of(value)}, not text", "write text, in quotes if it holds punctuation")
    return value if type(value) is str else encode(value).decode()


def _text(value: Json) -> Json:
    if type(value) is not str:
        raise Unfit(f"it is {kind_of(value)}, not text", "write text, in quotes if it holds punctuation")
    if not value.strip():
        raise Unfit("it is empty", "write a value")
    return value


def _literal_text(value: Json) -> Json:
    if is_template(_text(value)):
        raise Unfit("it is needed before the run starts, so it cannot hold {{ }}", "write it out")
    return value


def _expression(value: Json) -> str:
    if type(value) in (dict, list):
        message = f"YAML read it as {kind_of(value)}, not as an expression"
        raise Unfit(message, "put the whole expression in quotes")
    if value is None or (type(value) is str and not value.strip()):
        raise Unfit("it is empty", "write an expression, such as $input.size > 10")
    return str(_prose(value))


def _items(value: Json) -> Json:
    if type(value) is dict:
        raise Unfit("it is an object, not a list", "write a list, or an expression that gives one")
    return value if type(value) is list else _expression(value)


def _range(value: Json) -> Json:
    if type(value) is list:
        raise Unfit("it is a list", "write a count or {from: 1, to: 10}; a list of items goes in `items`")
    if type(value) is not dict:
        return _count(0)(value)
    bounds = {}
    for key, bound in value.items():
        if key not in ("from", "to", "step"):
            raise Unfit("a range has no such setting", "use from, to and step", (key,))
        try:
            bounds[key] = bound if is_template(bound) else _count(None)(bound)
        except Unfit as error:
            raise Unfit(error.message, error.fix, (key,)) from None
    if "to" not in bounds:
        raise Unfit("`to` is missing", "add `to`, the first number that is left out")
    if bounds.get("step") == 0:
        raise Unfit("a step of 0 would never reach `to`", "write 1, or -1 to count down", ("step",))
    return bounds


def _variable_name(value: Json) -> Json:
    if not _text(value).isidentifier():
        raise Unfit(f"{quote(value)} is not a variable's name", "use letters, digits and _, such as row")
    return value


def _variable_path(value: Json) -> Json:
    parts = _literal_text(value).split(".")
    if not all(map(str.strip, parts)):
        raise Unfit(f"{quote(value)} has an empty part", "write names with a dot between, like order.total")
    if value.startswith("$"):
        raise Unfit(f"{quote(value)} starts with $", "write only the variable's path, like order.total")
    if len(parts) > limits.VALUE_DEPTH:
        raise Unfit(f"it is more than {limits.VALUE_DEPTH} deep, which is the limit", "use a shorter path")
    return value


def _no_overlap(values: dict[str, Json]) -> dict[str, Json]:
    previous: list[str] = []
    for parts in sorted(path.split(".") for path in values):
        if previous and parts[: len(previous)] == previous:
            message = f"it lies inside {quote('.'.join(previous))}, which this node also writes"
            raise Unfit(message, "write it as part of that value, or in a later `set`", (".".join(parts),))
        previous = parts
    return values


def _port_name(*reserved: str) -> PlainValidator:
    def check(value: Json) -> Json:
        if not NAME.fullmatch(_text(value)):
            raise Unfit(f"{quote(value)} is not a port's name", "use only letters, digits, _ and -")
        if snake_case(value) in reserved:
            raise Unfit(f"the node already has a port called {quote(value)}", "choose another name")
        return value

    return PlainValidator(check)


def _distinct_ports(names: Json) -> Json:
    seen: set[str] = set()
    for name in names:
        if snake_case(name) in seen:
            raise Unfit(f"{quote(name)} names the same port as an earlier one", "rename or remove it")
        seen.add(snake_case(name))
    return names


def _endpoints(value: Json) -> Json:
    if value == []:
        raise Unfit("it is empty", "name at least one node")
    return [name for each in (value if type(value) is list else [value]) for name in _prose(each).split(",")]


def _call(value: Json) -> Json:
    if callable(value):
        return value
    if not _CALL.fullmatch(_literal_text(value)):
        raise Unfit(f"{quote(value)} is not module:function", "write it like steps:fetch, for steps.py")
    if ".py:" in value:
        raise Unfit("a module's name has no .py", f"write {quote(value.replace('.py:', ':'))}")
    return value


def _type_name(value: Json) -> Json:
    if not re.fullmatch(r"([^:]+[.:])?\w+", _literal_text(value)):
        raise Unfit(f"{quote(value)} is not the name of an exception", "write it like KeyError or openai.NotFoundError")
    return value


def _argv(value: Json, check_list: Check) -> Json:
    if _is_whole_template(value):
        return value
    if type(value) is str:
        message = "it is text, but a command runs without a shell, so nothing splits it into words"
        raise Unfit(message, "write a list, like [ls, -l]")
    if value == []:
        raise Unfit("it is empty", "write the program and then its arguments, like [ls, -l]")
    return check_list(value)


def _argument(value: Json) -> Json:
    _prose(value)
    return value


def _delimiter(value: Json) -> Json:
    if type(value) is not str or len(value) != 1 or value in '"\r\n':
        message = f"{preview(value)} is not one character that can separate columns"
        raise Unfit(message, 'write it in double quotes, like ";" or "\\t"')
    return value


def _encoding(value: Json) -> Json:
    _literal_text(value)
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except (LookupError, ValueError):
        raise Unfit(f"{quote(value)} is not a known encoding", "write utf-8, utf-16 or cp1252, say") from None
    return value


def _pattern_within_folder(value: Json) -> Json:
    if _literal_text(value).startswith(("/", "~")) or ".." in value.split("/") or "\0" in value:
        raise Unfit(f"{quote(value)} is not inside the workflow's folder", "put the files there, or a link to them")
    return value


def _fixed_concurrency(value: Json) -> Json:
    if is_template(value) or (type(value) is str and value.startswith("$")):
        raise Unfit("it is needed before the run starts, so it cannot be an expression", "write a number")
    count = _count(1, "cpus")(value)
    return quantities.count_cpus() if count == "cpus" else count


def _parse_concurrency(value: Json) -> int | str:
    return CPUS if isinstance(value, str) and value.lower() == CPUS else quantities.parse_count(value, 1)


def _parse_range(value: Json) -> range:
    if not isinstance(value, dict):
        value = {"to": quantities.parse_count(value)}
    if "to" not in value or value.keys() - {"from", "to", "step"} or value.get("step") == 0:
        raise ValueError(f"{preview(value)} is not a range; write N, or {{from, to, step}} with a step other than 0")
    bounds = [
        quantities.parse_count(bound, None) for bound in (value.get("from", 0), value["to"], value.get("step", 1))
    ]
    if max(map(abs, bounds)) >= _LONGEST_RANGE:
        raise ValueError(f"{preview(value)} goes past 2**62")
    return range(*bounds)


def _parse_amount(value: Json) -> float:
    if type(value) in (int, float) and 0 <= value < 1e15:
        return float(value)
    raise ValueError(f"{preview(value)} is not a number of at least 0")


def parse_interval(value: Json) -> float:
    if not (seconds := quantities.parse_duration(value)):
        raise ValueError(f"{preview(value)} is no time at all; write a duration such as 1d")
    return seconds


def _parse_expected_count(value: Json) -> int | None:
    return None if isinstance(value, str) and value.lower() == "auto" else quantities.parse_count(value)


def _parse_path(value: Json) -> str:
    if type(value) is not str or not value or "\0" in value:
        raise ValueError(f"it must be a path, but it is {kind_of(value)}: {preview(value)}")
    return value


def _tuning(parse: Callable[[Json], Any]) -> Compiled:
    return Compiled("tuning", parse)


def _one_of(*choices: str) -> tuple[PlainValidator, WithJsonSchema]:
    return PlainValidator(_choice(*choices)), _schema(*_any_case(*choices))


class _FormatSchema:
    """Plug-ins may import fanfold, so the formats cannot be listed while this module is being imported."""

    def __get_pydantic_json_schema__(self, *_: object) -> Json:
        return {"anyOf": [*_any_case(*FILE_FORMATS)]}


def _tuned_count(least: int, word: str | None = None) -> tuple[PlainValidator, WithJsonSchema]:
    words = _any_case(word) if word else ()
    return _or_template(_count(least, word)), _schema(_integer_schema(least), *words, _TEMPLATE_SCHEMA)


_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_BARE = {"x-expression": True}
_BOUND_SCHEMA = {"anyOf": [{"type": "integer"}, _TEMPLATE_SCHEMA]}
_RANGE_SCHEMA = {
    "type": "object",
    "properties": {
        "from": {"description": "The first number.", "default": 0, **_BOUND_SCHEMA},
        "to": {"description": "The first number that is left out.", **_BOUND_SCHEMA},
        "step": {"description": "What is added each time.", "default": 1, **_BOUND_SCHEMA},
    },
    "required": ["to"],
    "additionalProperties": False,
}

Flag = Annotated[Any, PlainValidator(_flag), _schema({"type": "boolean"})]
Prose = Annotated[Any, PlainValidator(_prose), _schema(_SCALAR_SCHEMA)]
Message = Annotated[Prose, Compiled()]
Value = Annotated[Any, Compiled()]
_AnyText = Annotated[Any, PlainValidator(_text), _schema(_TEXT_SCHEMA)]
Text = Annotated[_AnyText, Compiled()]
Url = Annotated[_AnyText, Compiled("url")]
Path = Annotated[_AnyText, Compiled("path")]
ItemsPath = Annotated[_AnyText, Compiled("path", _parse_path)]
ResultsPath = Annotated[_AnyText, Compiled("path", check_results_path)]
LiteralText = Annotated[Any, PlainValidator(_literal_text), _schema(_TEXT_SCHEMA)]
Expression = Annotated[Any, PlainValidator(_expression), _schema(_SCALAR_SCHEMA, **_BARE), Compiled("expression")]
Members = Annotated[
    dict[str, Any],
    WrapValidator(lambda value, check: value if _is_whole_template(value) else check(value)),
    _schema({"type": "object"}, _TEMPLATE_SCHEMA),
    Compiled(),
]

Count = Annotated[Any, *_tuned_count(0), _tuning(quantities.parse_count)]
PositiveCount = Annotated[Any, *_tuned_count(1), _tuning(partial(quantities.parse_count, least=1))]
PassCount = Annotated[Any, *_tuned_count(1), _tuning(quantities.parse_count)]
Concurrency = Annotated[Any, *_tuned_count(1, CPUS), _tuning(_parse_concurrency)]
ExpectedCount = Annotated[Any, *_tuned_count(1, "auto"), _tuning(_parse_expected_count)]
Amount = Annotated[Any, _or_template(_amount), _schema(_AMOUNT_SCHEMA, _TEMPLATE_SCHEMA), _tuning(_parse_amount)]
Duration = Annotated[
    Any,
    _or_template(_quantity(quantities.parse_duration)),
    _schema(*_DURATION_SCHEMAS, _TEMPLATE_SCHEMA),
    _tuning(quantities.parse_duration),
]
Interval = Annotated[Any, _or_template(_quantity(parse_interval)), _schema(*_DURATION_SCHEMAS, _TEMPLATE_SCHEMA)]
Tolerance = Annotated[
    Any,
    _or_template(_quantity(quantities.parse_tolerance)),
    _schema(_integer_schema(0), {"type": "string", "pattern": r"%\s*$"}, *_any_case("all"), _TEMPLATE_SCHEMA),
    _tuning(quantities.parse_tolerance),
]

Key = Annotated[Any, PlainValidator(_expression), _schema(_SCALAR_SCHEMA, **_BARE), Compiled("key")]
Costs = Annotated[
    dict[str, Amount],
    _schema({"type": "object", "additionalProperties": {"anyOf": [_AMOUNT_SCHEMA, _TEMPLATE_SCHEMA]}}),
    Compiled("costs", _parse_amount),
]
TypeNames = Annotated[
    list[Annotated[Any, PlainValidator(_type_name)]], _schema({"type": "array", "items": _TEXT_SCHEMA})
]

FixedConcurrency = Annotated[Any, PlainValidator(_fixed_concurrency), _schema(_integer_schema(1), *_any_case("cpus"))]
FixedDuration = Annotated[
    Any, PlainValidator(_quantity(quantities.parse_duration, convert=True)), _schema(*_DURATION_SCHEMAS)
]
Rate = Annotated[
    Any,
    PlainValidator(_quantity(quantities.parse_rate, convert=True)),
    _schema({"type": "string", "pattern": "/"}),
]

Items = Annotated[
    Any,
    PlainValidator(_items),
    _schema({"type": ["string", "array", "number", "boolean"]}, **_BARE),
    Compiled("expression"),
]
Range = Annotated[
    Any, _or_template(_range), _schema(_integer_schema(0), _RANGE_SCHEMA, _TEMPLATE_SCHEMA), _tuning(_parse_range)
]
Delimiter = Annotated[Any, PlainValidator(_delimiter), _schema(_TEXT_SCHEMA, maxLength=1)]
Encoding = Annotated[Any, PlainValidator(_encoding), _schema(_TEXT_SCHEMA)]
LineNumber = Annotated[Any, PlainValidator(_count(1)), _schema(_integer_schema(1))]

VariableName = Annotated[Any, PlainValidator(_variable_name), _schema(_TEXT_SCHEMA)]
SavePath = Annotated[
    Any, PlainValidator(lambda value: value if value == "." else _variable_path(value)), _schema(_TEXT_SCHEMA)
]
Assignments = Annotated[
    dict[Annotated[str, PlainValidator(_variable_path)], Any],
    AfterValidator(_no_overlap),
    _schema({"type": "object"}),
    Compiled("assignments"),
]
Cases = Annotated[
    dict[Annotated[str, _port_name(ERROR, DEFAULT)], Expression],
    AfterValidator(_distinct_ports),
    _schema({"type": "object", "additionalProperties": _SCALAR_SCHEMA | _BARE}),
    Compiled("cases"),
]
Outputs = Annotated[
    list[Annotated[str, _port_name(ERROR)]],
    AfterValidator(_distinct_ports),
    _schema({"type": "array", "items": _TEXT_SCHEMA, "uniqueItems": True}),
]
Patterns = Annotated[
    list[Annotated[Any, PlainValidator(_pattern_within_folder)]], _schema({"type": "array", "items": _TEXT_SCHEMA})
]
Endpoints = Annotated[
    Any,
    PlainValidator(_endpoints),
    _schema(_SCALAR_SCHEMA, {"type": "array", "items": _SCALAR_SCHEMA, "minItems": 1}),
]

Format = Annotated[Any, PlainValidator(lambda value: _choice(*FILE_FORMATS)(value)), _FormatSchema()]
GateMode = Annotated[Any, *_one_of("all", "any", "quorum")]
GateRest = Annotated[Any, *_one_of("finish", "cancel")]
Call = Annotated[Any, PlainValidator(_call), _schema({"type": "string", "pattern": "^[^:]+:[^:]+$"})]
RunIn = Annotated[Any, *_one_of("thread", "process", "ray")]
LiteralAmount = Annotated[Any, PlainValidator(_amount), _schema(_AMOUNT_SCHEMA)]
Size = Annotated[
    Any, PlainValidator(_quantity(quantities.parse_size)), _schema({"type": "number", "minimum": 1}, {"type": "string"})
]
Method = Annotated[Any, _or_template(_choice(*_METHODS)), _schema(*_any_case(*_METHODS), _TEMPLATE_SCHEMA), Compiled()]
Parse = Annotated[Any, *_one_of("text", "lines", "json")]
Argv = Annotated[
    list[Annotated[Any, PlainValidator(_argument)]],
    WrapValidator(_argv),
    _schema({"type": "array", "items": _SCALAR_SCHEMA, "minItems": 1}, _TEMPLATE_SCHEMA),
    Compiled(),
]


def _column_names(value: Json) -> Json:
    if type(value) is not list or not value:
        raise Unfit(f"{preview(value)} is not a list of names", "write a list, like [id, name]")
    names = [_literal_text(_prose(name)) for name in value]
    if len(set(names)) < len(names):
        raise Unfit("two columns have the same name", "give each its own")
    return names


def _sheet_name(value: Json) -> Json:
    name = _literal_text(_prose(value))
    if len(name) > 31 or re.search(r"[][:*?/\\]|^'|'$", name):
        raise Unfit(f"{quote(name)} cannot name a sheet", "use at most 31 characters, and none of [ ] : * ? / \\ '")
    return name


ColumnNames = Annotated[
    Any, PlainValidator(_column_names), _schema({"type": "array", "items": _SCALAR_SCHEMA, "minItems": 1})
]
Sheet = Annotated[Prose, Compiled()]
SheetName = Annotated[Any, PlainValidator(_sheet_name), _schema(_SCALAR_SCHEMA)]
