"""Decides what of a workflow's folder goes to the cluster."""

import contextlib
import fnmatch
import os
import re
from dataclasses import dataclass
from pathlib import Path

# Hidden files cover the default store, .env, .git and credentials such as .ssh. To Ray, `.*` is also the folder.
_KEPT_BACK = (".?*", "*.env", "__pycache__", "node_modules")
_IS_KEPT_BACK = re.compile("|".join(map(fnmatch.translate, _KEPT_BACK))).match
_SIGNS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


@dataclass(frozen=True)
class Shipment:
    excludes: list[str]
    """Patterns as in .gitignore."""
    stamp: int
    """Differs once a file has changed."""
    size: int


def survey(folder: Path, store: Path | None) -> Shipment:
    excludes, files = list(_KEPT_BACK), []
    store_file = os.path.realpath(store) if store else None
    root = os.path.realpath(folder)
    for place, folders, names in os.walk(root):
        if place != root and _SIGNS_OF_AN_ENVIRONMENT & {*folders, *names}:
            excludes.append(_pattern(place, root))
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _IS_KEPT_BACK(name)]
        for path in (os.path.join(place, name) for name in names if not _IS_KEPT_BACK(name)):
            if not (store_file and path.startswith(store_file)):
                with contextlib.suppress(OSError):  # It has gone, or is a broken link.
                    status = os.stat(path)
                    files.append((path, status.st_mtime_ns, status.st_size))
    if store_file and Path(store_file).is_relative_to(root):
        excludes.append(_pattern(store_file, root) + "*")  # With its log and its lock file.
    return Shipment(excludes, hash(frozenset(files)), sum(size for _, _, size in files))


def _pattern(path: str, root: str) -> str:
    return "/" + re.sub(r"[\\\[\]*? ]", r"\\\g<0>", os.path.relpath(path, root))
