"""Checks a mapping of settings against its model, and words what is wrong with it."""

import inspect
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from fanfold.base.values import Json, kind_of
from fanfold.document.findings import Findings
from fanfold.document.kinds import Unfit
from fanfold.document.model import Compiled, Location
from fanfold.document.spelling import camel_case, dotted, listed, quote

_CONTAINERS = {
    "dict_type": ("a mapping", "write it as {name: value, ...}"),
    "list_type": ("a list", "write it as [first, second], or start each member's line with '- '"),
}


def required(description: str) -> Any:
    return Field(description=description)


def optional(description: str, default: Json = None) -> Any:
    """The default is for editors to show: a node keeps only the settings that were written."""
    return Field(default, description=description)


def _public_name(field: str) -> str:
    """A field whose name Python or pydantic has taken ends in `_`."""
    return field.removesuffix("_")


class Settings(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True, alias_generator=_public_name)

    misplaced: ClassVar[Mapping[str, str]] = {}
    """The fix for each setting that users may well expect here, but that is not."""
    rivals: ClassVar[tuple[str, ...]] = ()
    """Settings of which only one may be given."""
    if_unknown: ClassVar[str] = "remove it"

    @field_validator("*")
    @classmethod
    def _keep(cls, value: Json, info: ValidationInfo) -> Json:
        """Hand over each good setting, as pydantic gives no model when another one is bad."""
        assert info.context is not None and info.field_name
        info.context[_public_name(info.field_name)] = value
        return value


@cache
def spellings(model: type[Settings]) -> Mapping[str, str]:
    """Map each way to write one of a model's settings to its name."""
    return {spelling: name for name in setting_names(model) for spelling in (name, camel_case(name))}


@cache
def compiled_settings(model: type[Settings]) -> Mapping[str, Compiled]:
    return {
        _public_name(name): marker
        for name, field in model.model_fields.items()
        for marker in field.metadata
        if isinstance(marker, Compiled)
    }


@cache
def setting_names(model: type[Settings]) -> tuple[str, ...]:
    return tuple(map(_public_name, model.model_fields))


def check_declared(model: type[Settings], base: type[Settings], taken: Iterable[str]) -> None:
    """Raise if a plug-in's settings would change other settings, or break the schema."""
    if not issubclass(model, base):
        raise TypeError("its `Settings` has the wrong base class; a step takes StepSettings, a source SourceSettings")
    own = {_public_name(name) for each in {*model.__mro__} - {*base.__mro__} for name in inspect.get_annotations(each)}
    if clashes := own & {"type", *taken}:
        raise TypeError(f"the node already has a setting `{min(clashes)}`")
    if "$defs" in model.model_json_schema():
        raise TypeError("a setting cannot be a model or an enum; use a dict or a Literal")


def read_settings(
    model: type[Settings], written: dict[str, Json], location: Location, owner: str, findings: Findings
) -> dict[str, Json]:
    """Return the good settings under their snake_case names. Messages call their holder `owner`."""
    names = spellings(model)
    keys: dict[str, str] = {}
    for key, value in written.items():
        name = names.get(key)
        if name is None:
            fix = _fix_for_unknown(model, key, value, findings)
            findings.add((*location, key), f"{owner} has no setting {quote(key)}", fix)
        elif name in keys:
            findings.add((*location, key), f"`{keys[name]}` and `{key}` are the same setting", "remove one")
        else:
            keys[name] = key
    good: dict[str, Json] = {}
    try:
        model.model_validate({name: written[key] for name, key in keys.items()}, context=good)
    except ValidationError as error:
        for detail in error.errors(include_url=False):
            path = [part for part in detail["loc"] if part != "[key]"]
            if not path:  # A plug-in's rule that ties its settings together.
                findings.add(location, _as_unfit(detail).message, "correct the settings")
            elif detail["type"] == "missing":
                _report_missing(model, str(path[0]), location, owner, findings)
            else:
                _report_unfit(_as_unfit(detail), location, (keys[str(path[0])], *path[1:]), findings)
    return {
        name: good[name] for name, key in keys.items() if name in good and not findings.is_unreadable((*location, key))
    }


def _report_unfit(unfit: Unfit, holder: Location, setting: Location, findings: Findings) -> None:
    path = (*setting, *unfit.path)
    findings.add((*holder, *path), f"`{dotted(path)}`: {unfit.message}", unfit.fix)


def _as_unfit(detail: Mapping[str, Any]) -> Unfit:
    if detail["type"] in _CONTAINERS:
        wanted, fix = _CONTAINERS[detail["type"]]
        return Unfit(f"it is {kind_of(detail['input'])}, not {wanted}", fix)
    error = detail.get("ctx", {}).get("error", detail["msg"])  # A plug-in may leave the checking to pydantic.
    return error if isinstance(error, Unfit) else Unfit(str(error), "correct the value")


def _report_missing(model: type[Settings], name: str, location: Location, owner: str, findings: Findings) -> None:
    purpose = next(field.description or "" for field in model.model_fields.values() if field.alias == name)
    fix = f"add `{name}`: {purpose[:1].lower()}{purpose[1:]}".rstrip(".: ")
    findings.add(location, f"{owner} needs `{name}`", fix)


def _fix_for_unknown(model: type[Settings], key: str, value: Json, findings: Findings) -> str:
    names = setting_names(model)
    if fix := model.misplaced.get(key):
        return fix
    if ":" in key:
        return "put a space after the colon"
    if fix := findings.nearest(key, names):
        return fix
    if value is None:
        return "remove it; if it is the end of the value before, put that whole value in quotes"
    return f"{model.if_unknown}; the settings are {listed(names, 'and')}"
