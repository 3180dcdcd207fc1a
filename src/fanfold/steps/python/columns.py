"""Matches the columns of a row to the fields of a dataclass or a model, regardless of case, spaces and `_`.

A column that is spelt exactly as a field is that field's, and no other's. Where two matches fit, none is chosen.
"""

from functools import lru_cache
from typing import Any

from fanfold.base.values import loosely
from fanfold.errors import StepError
from fanfold.steps.python.hints import Hint


def match_columns(value: Any, hint: Hint) -> None:
    """Rename, in place, the columns of each row in `value` that is to become a record."""
    if type(value) not in (dict, list, tuple) or not hint.is_beyond_json:
        return
    records = [option for option in hint.options if option.is_record]
    if type(value) is dict and len(records) == 1 and not hint.fits(value):
        for column, name in _renamings(records[0], tuple(value)):
            value[name] = value.pop(column)
    for key, member in value.items() if type(value) is dict else enumerate(value):
        if type(member) in (dict, list, tuple):
            for option in hint.options:
                match_columns(member, option.member(key))


@lru_cache(maxsize=256)
def _renamings(record: Hint, columns: tuple[Any, ...]) -> list[tuple[str, str]]:
    fields = _spellings(record)
    spare = [column for column in columns if type(column) is str and column not in fields]
    found: dict[str, str] = {}
    for name, spellings in fields.items():
        if name in columns:
            continue
        alike = [column for column in spare if column in spellings]
        alike = alike or [column for column in spare if loosely(column) in map(loosely, spellings)]
        if len(alike) > 1:
            raise _ambiguous(f"the columns '{alike[0]}' and '{alike[1]}' both match the field '{name}'", record)
        if alike and found.setdefault(alike[0], name) != name:
            raise _ambiguous(f"the column '{alike[0]}' matches both '{found[alike[0]]}' and '{name}'", record)
    return list(found.items())


def _spellings(record: Hint) -> dict[str, tuple[str, ...]]:
    """For the key that each field is read from, the names that it goes by. A model reads a field from its alias."""
    declared = getattr(record.kind, "model_fields", None) or getattr(record.kind, "__pydantic_fields__", None)
    if declared is None:
        return {name: (name,) for name in record.fields}
    uses_aliases = getattr(record.kind, "model_config", {}).get("validate_by_alias", True)
    spellings: dict[str, tuple[str, ...]] = {}
    for name, field in declared.items():
        alias = field.validation_alias if uses_aliases else None
        if alias is None or type(alias) is str:
            spellings[alias or name] = (alias or name, name)
        else:  # Its author has listed the columns that it may come from, so they are left to it.
            choices = (getattr(choice, "path", [choice])[0] for choice in getattr(alias, "choices", [alias]))
            spellings |= dict.fromkeys([name, *choices], ())
    return spellings


def _ambiguous(problem: str, record: Hint) -> StepError:
    message = f"{problem} of {record.kind.__name__}; spell the column that is meant exactly as its field"
    return StepError("ValueError", message, is_retryable=False)
