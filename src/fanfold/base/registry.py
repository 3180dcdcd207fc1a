"""A table of parts by name, to which other packages can add through an entry point."""

import logging
import pkgutil
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any


@cache
def _entry_points() -> Any:
    """Finding them reads every installed package, so the registries share one search."""
    from importlib.metadata import entry_points  # It is slow to import, and only loading a workflow needs it.

    return entry_points()


class Registry(Mapping[str, Any]):
    """Each part is named as `module:attribute`, and is imported only when it is asked for."""

    def __init__(self, group: str, base: str, **built_in: str) -> None:
        """An entry point in `group` must name a subclass of `base`, whose `check_declaration` then raises nothing."""
        self._group, self._base = group, base
        self._built_in = built_in

    @cached_property
    def _paths(self) -> dict[str, str]:
        paths = dict(self._built_in)
        for point in sorted(_entry_points().select(group=self._group), key=lambda point: point.name):
            try:
                if point.name in paths or not re.fullmatch("[a-z][a-z0-9_]*", point.name):
                    raise ValueError("the name is taken" if point.name in paths else "the name is not in snake_case")
                part, base = point.load(), pkgutil.resolve_name(self._base)
                if base not in getattr(part, "__mro__", ()):
                    raise TypeError(f"it is not a subclass of fanfold.plugins.{base.__name__}")
                part.check_declaration(point.name, map(pkgutil.resolve_name, paths.values()))
                paths[point.name] = f"{point.module}:{point.attr}"
            except (Exception, SystemExit) as error:  # One broken package must not stop workflows that do not use it.
                self.warn(point.name, f"{point.value}: {type(error).__name__}: {error}")
        return paths

    @contextmanager
    def closing(self, name: str) -> Iterator[None]:
        """A part that fails to close must not spoil work that is done, or keep the others from closing."""
        try:
            yield
        except Exception as error:
            logging.getLogger("fanfold").warning("'%s' in %s failed to close: %r", name, self._group, error)

    def warn(self, name: str, reason: str) -> None:
        logging.getLogger("fanfold").warning("the plug-in '%s' in %s is left out: %s", name, self._group, reason)

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(self._built_in.get(name) or self._paths[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
