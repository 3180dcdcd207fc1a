"""A table of parts by name, to which other packages can add through an entry point."""

import logging
import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any


class Registry(Mapping[str, Any]):
    """Each part is named as `module:attribute`, and is imported only when it is asked for."""

    def __init__(self, group: str, **built_in: str) -> None:
        """`group` is that of the entry points. None of them can take the place of a part that is built in."""
        self._group = group
        self._built_in = built_in

    @cached_property
    def _paths(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # It is slow to import, and only loading a workflow needs it.

        paths = dict(self._built_in)
        for point in sorted(entry_points(group=self._group), key=lambda point: point.name):
            try:
                point.load()
            except Exception as error:  # One broken package must not stop the workflows that do not use it.
                message = "'%s' in %s is left out, as %s cannot be loaded: %r"
                logging.getLogger("fanfold").warning(message, point.name, self._group, point.value, error)
            else:
                paths.setdefault(point.name, f"{point.module}:{point.attr}")
        return paths

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(self._built_in.get(name) or self._paths[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
