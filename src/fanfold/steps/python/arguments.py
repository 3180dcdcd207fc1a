"""Converts an argument to what its annotation asks for, as far as it is not that already.

- What fits is passed as it is, so no validator runs on it again. A container is converted member by member.
- Plain JSON is left alone unless the annotation asks for more than JSON, such as a date or a dataclass.
  But text is read as a number where one is asked for, since a CSV file has only text, and `"5" * 2` raises nothing.
- Only a workflow file turns one class of record into another, or simplifies what has no annotation.
"""

import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from fanfold.base.forms import is_record, json_form, members_of, plain_copy, with_listed_types_as_json
from fanfold.base.importing import without_private_names
from fanfold.base.shape import NotJson
from fanfold.base.text import start_of
from fanfold.base.values import encode, preview
from fanfold.errors import StepError
from fanfold.steps.python.choices import with_choices_read
from fanfold.steps.python.columns import match_columns
from fanfold.steps.python.hints import Hint

_PROBLEMS_SHOWN = 5
_WHOLE_NUMBER = re.compile(r" *[+-]?[0-9]{1,4000} *")
_SERIES = (list, tuple, set, frozenset, deque)

WHOLE = ""
"""Stands for the one argument of a step that has no `args`."""


class Passing(NamedTuple):
    """How one call's argument is handed to its function."""

    by_keyword: bool = False
    is_json: bool = True
    """The argument is plain JSON all the way down."""
    is_in_file: bool = True
    """The step is a workflow file's, and not a `Flow`'s or a `map`'s."""
    from_tables: tuple[str, ...] = ()
    """The arguments that come straight from a CSV file or a sheet, which has no way to write None but an empty cell."""
    with_rows: tuple[str, ...] = ()
    """The arguments that hold rows of an item file, whose columns need not be spelt as the fields are."""


class Parameter:
    def __init__(self, name: str, annotation: Any = Any) -> None:
        self.name, self.hint = name, Hint(annotation)
        self._may_change_json = self.hint.may_change_json or self.hint.takes_none_for_empty_text
        self._adapters: dict[Hint, Any] = {}

    def may_convert(self, passing: Passing) -> bool:
        return self._may_change_json if passing.is_json else passing.is_in_file or not self.hint.is_any

    def convert(self, value: Any, passing: Passing, argument: str = WHOLE) -> Any:
        """This may change `value`. Raises `StepError` if it cannot be made to fit."""
        if not self.may_convert(passing):
            return value
        if type(value) is str and not value and self.hint.takes_none_for_empty_text:
            return None
        if argument in passing.with_rows:
            match_columns(value, self.hint)
        _clear_empty_cells(value, self.hint, argument in passing.from_tables)
        return self._converted(value, self.hint, passing, self.name)

    def _converted(self, value: Any, hint: Hint, passing: Passing, where: str) -> Any:
        simplifies = passing.is_in_file and not passing.is_json
        if hint.is_any:
            return with_listed_types_as_json(value) if simplifies else value
        if hint.fits(value):
            fitting = next(option for option in hint.options if option.fits(value)) if simplifies else hint
            if simplifies and fitting.has_any and _has_members_for(value, fitting):
                return self._with_members_converted(value, fitting, passing, where)
            return with_listed_types_as_json(value) if simplifies and fitting.is_any else value
        if type(value) is str and hint.takes_number:
            if not value and hint.is_optional:
                return None
            # For `float | int`, a float would lose the last digits of a long one.
            is_whole = int in hint.fitting_scalars and _WHOLE_NUMBER.fullmatch(value)
            return self._validated(int(value) if is_whole else value, hint, where, is_json=True)
        if not hint.has_typed_dict and (passing.is_json or _is_plain(value)):
            if hint.is_beyond_json:
                return self._validated(value, hint, where, is_json=True)
            if not hint.has_numbers:
                return value
        if is_record(value) and not passing.is_in_file and any(option.is_record for option in hint.options):
            return value
        containers = [option for option in hint.options if _has_members_for(value, option)]
        containers.sort(key=lambda option: not option.is_kind_of(value))
        for option in containers[:-1]:
            with suppress(StepError):
                return self._with_members_converted(value, option, passing, where)
        if containers:
            return self._with_members_converted(value, containers[-1], passing, where)
        return self._converted_whole(value, hint, passing, where)

    def _with_members_converted(self, value: Any, hint: Hint, passing: Passing, where: str) -> Any:
        hashable = passing._replace(is_in_file=False)  # A key or a set's member cannot become a list or a dict.
        if hint.is_mapping and is_record(value):
            value = with_listed_types_as_json(value) if hint.parts[1].is_any and not hint.fields else members_of(value)
            passing = passing._replace(is_in_file=True)
            if type(value) is not dict:  # A model may write itself as anything.
                return value
        if hint.is_mapping:
            converted: Any = {
                self._converted(key, hint.parts[0], hashable, where): self._converted(
                    member, hint.member(key), passing, f"{where}.{key}"
                )
                for key, member in value.items()
            }
            if len(converted) < len(value):  # As with "1" and "01" for an `int`. A member would be lost.
                message = f"argument '{self.name}' does not fit {self._shown}: two keys of {where} would become one"
                raise StepError("ValidationError", message, is_retryable=False)
            pairs = [*zip(value, converted, strict=True), *zip(value.values(), converted.values(), strict=True)]
        else:
            kinds = (kind for kind in (type(value), *_SERIES) if kind in _SERIES and issubclass(kind, hint.kind))
            kind = next(kinds, list)
            if kind in (set, frozenset):
                passing = hashable
            members = members_of(value) or []
            listed = [
                self._converted(member, hint.member(index), passing, f"{where}[{index}]")
                for index, member in enumerate(members)
            ]
            converted, pairs = kind(listed), list(zip(members, listed, strict=True))
        return value if hint.is_kind_of(value) and all(old is new for old, new in pairs) else converted

    def _converted_whole(self, value: Any, hint: Hint, passing: Passing, where: str) -> Any:
        simpler = value
        if is_record(value):
            simpler = with_listed_types_as_json(value)
        elif not isinstance(value, bytes | bytearray) and members_of(value) is None:
            with suppress(NotJson):
                simpler = json_form(value)
        if hint.fits(simpler):
            return simpler
        if not hint.is_beyond_json or hint.is_typed_dict:
            return with_listed_types_as_json(value) if passing.is_in_file else value
        records = [option for option in hint.options if option.is_record]
        if isinstance(simpler, Mapping) and len(records) == 1:
            # Plain members are left to the record, whose own validators expect them as they were written.
            simpler = {
                key: each
                if _is_plain(each)
                else self._converted(each, records[0].member(key), passing, f"{where}.{key}")
                for key, each in simpler.items()
            }
        return self._validated(simpler, hint, where, _is_plain(simpler))

    def _validated(self, value: Any, hint: Hint, where: str, is_json: bool) -> Any:
        import pydantic

        try:
            if hint not in self._adapters:
                # Inside a tuple, because pydantic takes no configuration for a bare dataclass.
                adapter = pydantic.TypeAdapter(tuple[hint.written], config={"arbitrary_types_allowed": True})  # type: ignore[name-defined]
                adapter.rebuild()  # Reports a field whose type is not defined, which it would otherwise put off.
                self._adapters[hint] = adapter
            if is_json:  # As JSON, so that even a strict model takes a date written as text.
                return self._adapters[hint].validate_json(encode([value]))[0]
            return self._adapters[hint].validate_python((value,), strict=False)[0]
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            message = f"argument '{self.name}' cannot be rebuilt as {self._shown}: {error.message}"
            raise StepError("TypeError", message, is_retryable=False) from None
        except pydantic.ValidationError as error:
            # Only now, since a model's own validators expect its members as they were written.
            if (read := with_choices_read(value, [hint])) is not value and read != value:
                return self._validated(read, hint, where, _is_plain(read))
            problems = "; ".join(_describe(where, problem) for problem in error.errors()[:_PROBLEMS_SHOWN])
            message = start_of(f"argument '{self.name}' does not fit {self._shown}: {problems}", 2000)
            raise StepError("ValidationError", message, is_retryable=False, exception=error) from None

    @property
    def _shown(self) -> str:
        written = self.hint.written
        return without_private_names(written.__name__ if isinstance(written, type) else str(written))


def _is_plain(value: Any) -> bool:
    try:
        plain_copy(value)
    except NotJson:
        return False
    return True


def _has_members_for(value: Any, hint: Hint) -> bool:
    if hint.is_mapping:
        return isinstance(value, Mapping) or is_record(value)
    if not hint.is_series or (hint.is_kind_of(value) and not isinstance(value, _SERIES)):
        return False
    with suppress(NotJson):
        return type(members := members_of(value)) is list and hint.length in (None, len(members))
    return False


def _clear_empty_cells(value: Any, hint: Hint, is_from_table: bool) -> None:
    """Put None in place of empty text, in the members that are to become optional fields."""
    if type(value) not in (dict, list, tuple) or not hint.may_have_optional_fields:
        return
    for key, member in value.items() if type(value) is dict else enumerate(value):
        if type(member) in (dict, list, tuple):
            for option in hint.options:
                _clear_empty_cells(member, option.member(key), is_from_table)
        elif type(member) is str and not member:
            fields = [option.fields[key] for option in hint.options if key in option.fields]
            if fields and all(each.is_optional if is_from_table else each.takes_none_for_empty_text for each in fields):
                value[key] = None


def _describe(where: str, problem: Any) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"][1:])
    is_scalar = problem["input"] is None or type(problem["input"]) in (str, int, float, bool)
    got = f" (got {preview(problem['input'])})" if is_scalar else ""
    return f"{where}{path}: {problem['msg']}{got}"
