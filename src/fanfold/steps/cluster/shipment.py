"""Decides what of a workflow's folder goes to the cluster."""

import contextlib
import fnmatch
import os
import re
from dataclasses import dataclass
from pathlib import Path

# Hidden files cover the default store, .env, .git and credentials such as .ssh. To Ray, `.*` is also the folder.
_KEPT_BACK = (".?*", "*.env", "__pycache__", "node_modules", "site-packages")
_IS_KEPT_BACK = re.compile("|".join(map(fnmatch.translate, _KEPT_BACK))).match
_SIGNS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_ENDINGS_OF_A_STORE = ("", "-wal", "-shm", "-journal", "-lock")


@dataclass(frozen=True)
class Shipment:
    excludes: list[str]
    """Patterns as in .gitignore."""
    stamp: int
    """Differs once a file has changed."""
    size: int


def take_stock(folder: Path, store: Path | None) -> Shipment:
    excludes, files = list(_KEPT_BACK), []
    store_files = [Path(os.path.realpath(store) + ending) for ending in _ENDINGS_OF_A_STORE] if store else []
    root = os.path.realpath(folder)
    for place, folders, names in os.walk(root, followlinks=True):  # As Ray does.
        if place != root and _SIGNS_OF_AN_ENVIRONMENT & {*folders, *names}:
            excludes.append(_pattern(place, root))
            folders.clear()
            continue
        folders[:], names = ([name for name in found if not _IS_KEPT_BACK(name)] for found in (folders, names))
        real_place = Path(os.path.realpath(place))
        unwanted = {file.name for file in store_files if file.parent == real_place}
        unwanted |= {name for name in folders + names if _leads_astray(os.path.join(place, name), root, store_files)}
        excludes += [_pattern(os.path.join(place, name), root) for name in sorted(unwanted)]
        folders[:] = [name for name in folders if name not in unwanted]
        for path in (os.path.join(place, name) for name in names if name not in unwanted):
            with contextlib.suppress(OSError):  # It has gone, or is a broken link.
                status = os.stat(path)
                files.append((path, status.st_mtime_ns, status.st_size))
    return Shipment(excludes, hash(frozenset(files)), sum(size for _, _, size in files))


def _leads_astray(path: str, root: str, store_files: list[Path]) -> bool:
    """Whether this is a link to something that is kept back, or to a folder that holds the link."""
    if not os.path.islink(path):
        return False
    target = Path(os.path.realpath(path))
    # Besides the way up, this lets through a Kubernetes volume, whose files are all links into `..data`.
    way = [part for part in Path(os.path.relpath(target, root)).parts if not part.startswith("..")]
    is_circle = any(Path(os.path.realpath(above)).is_relative_to(target) for above in Path(path).parents)
    return is_circle or target in store_files or any(map(_IS_KEPT_BACK, way))


def _pattern(path: str, root: str) -> str:
    return "/" + re.sub(r"[\\\[\]*? ]", r"\\\g<0>", os.path.relpath(path, root))
