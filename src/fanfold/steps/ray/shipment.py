"""Decides what of a workflow's folder goes to the cluster: its Python files, and the files that `ship` names."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from pathspec import GitIgnoreSpec

from fanfold.errors import InputError

_INSTALLED = {"node_modules", "site-packages"}
_SIGNS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_ENDINGS_OF_A_STORE = ("", "-wal", "-shm", "-journal", "-lock")


@dataclass(frozen=True)
class Shipment:
    files: list[str]  # Their paths within the folder.
    stamp: int  # It differs once a file has changed.
    size: int


def find_files(folder: Path, ship: Sequence[str], store: Path | None) -> Shipment:
    root = Path(os.path.realpath(folder))
    store_files = {os.path.realpath(store) + ending for ending in _ENDINGS_OF_A_STORE} if store else set()
    files = {}
    for path in (*_python_files(root, root, []), *(path for pattern in ship for path in _matching(root, pattern))):
        with contextlib.suppress(OSError):  # It has gone, or is a broken link.
            if path.is_file() and os.path.realpath(path) not in store_files:
                status = path.stat()
                files[str(path.relative_to(root))] = status.st_mtime_ns, status.st_size
    return Shipment(sorted(files), hash(frozenset(files.items())), sum(size for _, size in files.values()))


def digest_of_code(folder: Path) -> str:
    digest = blake2b()
    for name in find_files(folder, (), None).files:
        digest.update(blake2b(os.fsencode(name)).digest() + blake2b((folder / name).read_bytes()).digest())
    return digest.hexdigest()


def _matching(root: Path, pattern: str) -> Iterator[Path]:
    """A folder stands for all that it holds. As in any glob, only a dot matches the dot of a hidden name."""
    if not (matches := glob.glob(pattern, root_dir=root, recursive=True)):
        raise InputError(f"`ship` names '{pattern}', which matches nothing in {root}; correct it, or remove it")
    for match in matches:
        yield root / match
        for place, folders, names in os.walk(root / match):
            folders[:] = [name for name in folders if not name.startswith(".")]
            yield from (Path(place, name) for name in names if not name.startswith("."))


def _python_files(folder: Path, root: Path, ignored: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
    """A module that git is told to ignore often holds passwords, so it stays behind unless `ship` names it."""
    try:
        names = os.listdir(folder)
    except OSError:
        return
    if folder != root and _SIGNS_OF_AN_ENVIRONMENT & set(names):
        return
    for name in {".gitignore", ".rayignore"} & set(names):
        lines = (folder / name).read_text("utf-8-sig", "replace").splitlines()
        ignored = [*ignored, (folder, GitIgnoreSpec.from_lines(lines))]
    for path in (folder / name for name in names if not name.startswith(".") and name not in _INSTALLED):
        is_folder = path.is_dir()
        if not (is_folder or path.suffix == ".py") or _is_unwanted_link(path, root):
            continue
        if not any(spec.match_file(str(path.relative_to(base)) + "/" * is_folder) for base, spec in ignored):
            yield from _python_files(path, root, ignored) if is_folder else [path]


def _is_unwanted_link(path: Path, root: Path) -> bool:
    """Whether this is a link to something that is hidden or installed, or to a folder that holds the link."""
    if not path.is_symlink():
        return False
    target = Path(os.path.realpath(path))
    # Neither `..` nor `..data` counts as hidden. The files of a Kubernetes volume are all links into the latter.
    parts = [part for part in Path(os.path.relpath(target, root)).parts if not part.startswith("..")]
    is_cycle = any(Path(os.path.realpath(above)).is_relative_to(target) for above in path.parents)
    return is_cycle or any(part.startswith(".") or part in _INSTALLED for part in parts)
