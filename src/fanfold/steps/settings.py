"""Checks on a step's settings, whose types are known only once their expressions have run.

The messages name a value's kind and never quote it: it may be a secret.
"""

from fanfold.base.values import Json, encode, kind_of


class BadSetting(Exception):
    """A setting cannot be used, so trying again would not help."""


def as_text(value: Json, name: str) -> str:
    """Accept text, and write a number or a boolean as JSON does."""
    if isinstance(value, str):
        return value
    if isinstance(value, int | float):
        return encode(value).decode()
    fix = "give it a default with ??" if value is None else "pick one member, or use JSON.stringify()"
    raise BadSetting(f"`{name}` must be text or a number, but it is {kind_of(value)}; {fix}")


def value_or(settings: dict[str, Json], name: str, default: Json) -> Json:
    """Return a setting of the same kind as `default`, which stands in for one that is absent or null."""
    value = settings.get(name)
    if value is None:
        return default
    if type(value) is not type(default):
        raise BadSetting(f"`{name}` must be {kind_of(default)}, but it is {kind_of(value)}")
    return value


def optional_path(settings: dict[str, Json], name: str) -> str | None:
    if settings.get(name) is None:
        return None
    path = as_text(settings[name], name)
    if not path or "\0" in path:
        raise BadSetting(f"`{name}` must be a path, but it {'holds a NUL character' if path else 'is empty'}")
    return path
