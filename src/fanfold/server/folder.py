"""The workflows in the served folder. A name is looked up among its files; only a plain word can name a new one."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from fanfold.base.importing import forget_if_edited
from fanfold.base.values import Json, printable
from fanfold.document.model import Schedule
from fanfold.document.reader import read_bytes
from fanfold.errors import Conflict, InputError, NotFound, StoreError, WorkflowError, did_you_mean
from fanfold.files.atomic import Replacement, replacing, sync_folders
from fanfold.plan.workflow import Workflow, load
from fanfold.server.editing.drafts import is_meant_as_workflow

SUFFIXES = (".yaml", ".yml", ".json")

_NEW_NAME = re.compile(r"\w([\w -]{0,58}[\w-])?")
_SIGN_OF_JSON_WORKFLOW = b'"nodes"'
_BYTES_SEARCHED = 64 * 1024
_ANYONE_MAY_WRITE = 0o222


class ChangedOnDisk(Conflict):
    """A change was based on another version than the one on disk."""


def version_of(content: bytes | None) -> str | None:
    return None if content is None else sha256(content).hexdigest()


class WorkflowFolder:
    """Its methods block."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._summaries: dict[Path, tuple[object, Json]] = {}
        self._saving = threading.Lock()

    def files(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in sorted(self.path.iterdir(), key=lambda path: (path.stem, path.suffix != ".yaml", path.suffix)):
            is_visible = not path.name.startswith(".") and printable(path.name) == path.name
            if path.suffix in SUFFIXES and is_visible and self._is_own_workflow(path):
                found.setdefault(path.stem, path)
        return found

    def _is_own_workflow(self, path: Path) -> bool:
        try:
            real = path.resolve(strict=True)
            if not (real.is_file() and real.is_relative_to(self.path) and real.suffix in SUFFIXES):
                return False
            with real.open("rb") as file:  # JSON files beside workflows are mostly data.
                return path.suffix != ".json" or _SIGN_OF_JSON_WORKFLOW in file.read(_BYTES_SEARCHED)
        except (OSError, RuntimeError):
            return False

    def file(self, name: str) -> Path:
        files = self.files()
        if name not in files:
            fix = did_you_mean(name[:200], files) or "a workflow is named by its file's stem"
            raise NotFound(f"there is no workflow '{name[:200]}' in the served folder; {fix}")
        return files[name]

    def read(self, name: str) -> tuple[Path, bytes]:
        """A workflow's file and its bytes. Other YAML and JSON, which may hold secrets, is refused."""
        path = self.file(name)
        content = read_bytes(path)
        if not is_meant_as_workflow(content):
            raise InputError(f"{path.name} is not a workflow, as it has no `nodes`; only workflows can be edited")
        return path, content

    def save(self, name: str, version: str | None, edit: Callable[[Path, bytes], bytes]) -> tuple[Path, bytes]:
        """Replace a workflow's bytes with what `edit` makes of them. With no `version`, make a new file."""
        with self._saving:
            path, before = self.read(name) if name in self.files() else (self._new_file(name), None)
            _check_version(path, before, version)
            after = edit(path, before or b"")
            if after != before:
                _write(path, after, version)
            return path, after

    def rename(self, name: str, version: str, new_name: str) -> tuple[Path, bytes]:
        """The file keeps its extension and its bytes, and takes the place of no other."""
        with self._giving_up(name, version, "renamed") as (path, content):
            renamed = self._new_file(new_name, path.suffix, successor_of=path)
            # Where case makes no difference, the new name may stand for this very file.
            is_respelled = renamed.name not in os.listdir(self.path) and os.path.lexists(renamed)
            if not (is_respelled and os.path.samestat(renamed.lstat(), path.lstat())):
                try:
                    renamed.touch(exist_ok=False)  # Renaming would overwrite, so the name is claimed first.
                except FileExistsError:
                    raise Conflict(f"{renamed.name} exists already; choose another name") from None
            path.replace(renamed)
            return renamed, content

    def delete(self, name: str, version: str) -> None:
        with self._giving_up(name, version, "deleted") as (path, _):
            path.unlink()

    @contextmanager
    def _giving_up(self, name: str, version: str, verb: str) -> Iterator[tuple[Path, bytes]]:
        """Give the file of a name that is about to go. If it is a link, only the link is meant."""
        with self._saving:
            path, _ = self.read(name)
            links = [file for file in self.files().values() if file.is_symlink() and _leads_through(file, path)]
            if links:
                raise InputError(f"{links[0].name} is a link to {path.name}, so nothing was {verb}; remove the link")
            if _is_read_only(path):
                raise InputError(f"{path.name} is read-only, so nothing was {verb}; change its permissions")
            try:
                # Nothing is written to this. Holding it makes other processes that save the file wait.
                with closing(Replacement(path, is_sequential=True)):
                    content = read_bytes(path)
                    if version_of(content) != version:
                        raise ChangedOnDisk(f"{path.name} has changed on disk, so nothing was {verb}; open it again")
                    yield path, content
                sync_folders([self.path])
            except OSError as error:
                raise StoreError(f"{path.name} cannot be {verb}: {error.strerror}") from None

    def _new_file(self, name: str, suffix: str = ".yaml", successor_of: Path | None = None) -> Path:
        if not _NEW_NAME.fullmatch(name):
            fix = "use up to 60 letters, digits, spaces, _ and -, with no folder or extension"
            raise InputError(f"'{name[:200]}' cannot name a new workflow; {fix}")
        path = self.path / f"{name}{suffix}"
        if not Path(os.path.realpath(path)).is_relative_to(self.path):
            raise InputError(f"{path.name} is a link out of the served folder, so nothing was saved; use another name")
        # Names that differ only in case are one file on macOS, so a repository cannot hold both.
        is_taken, files = path.name in os.listdir(self.path), self.files()
        twins = [file for stem, file in files.items() if stem.casefold() == name.casefold() and file != successor_of]
        # If another process has only just made this very workflow, that is a conflict, which writing finds.
        if (twins or is_taken) and files.get(name) != path:
            raise InputError(f"the name '{name}' is taken by {(twins or [path])[0].name}; choose another")
        return path

    def load(self, name: str) -> Workflow:
        """The workflow and its code, as they are on disk now."""
        workflow = load(self.file(name))
        for folder in set(workflow.folders.values()):
            forget_if_edited(folder)
        return workflow

    def summaries(self) -> list[Json]:
        return [summary for path in self.files().values() if (summary := self._summary(path))]

    def schedules(self) -> dict[str, Schedule | str | None]:
        """For each file, its schedule if it has one, or why it does not load."""
        summaries = {name: self._summary(path) for name, path in self.files().items()}
        return {
            name: (summary["error"] or summary["schedule"]) if summary else "the file has no `nodes`"
            for name, summary in summaries.items()
        }

    def _summary(self, path: Path) -> Json:
        """None for other data, such as a JSON Schema or a compose file."""
        try:
            status = path.stat()
        except FileNotFoundError:  # It was there a moment ago.
            return None
        stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size
        known_stamp, summary = self._summaries.get(path, (None, None))
        if known_stamp != stamp or (summary and summary["error"]):  # The error may have been in a sub-workflow.
            summary = _summarize(path)
            self._summaries[path] = stamp, summary
        return summary


def _summarize(path: Path) -> Json:
    blank: Json = {"name": path.stem, "run_name": path.stem, "description": None, "inputs": {}, "error": None}
    try:
        document = load(path).plan.document
    except WorkflowError as error:
        with suppress(WorkflowError):  # A file that cannot be read is listed with that error.
            if not is_meant_as_workflow(read_bytes(path)):
                return None
        return blank | {"error": printable(str(error)), "schedule": None}
    declared = {"run_name": document.name, "description": document.description, "inputs": document.inputs}
    return blank | declared | {"schedule": document.schedule}


def _leads_through(link: Path, path: Path) -> bool:
    """Whether following a link, which is known to end at a file, passes `path`."""
    while link.is_symlink():
        target = link.parent / link.readlink()
        if (link := target.parent.resolve() / target.name) == path:
            return True
    return False


def _is_read_only(path: Path) -> bool:
    """Root may write to any file, so the permissions are looked at too."""
    return not (os.access(path, os.W_OK) and path.stat().st_mode & _ANYONE_MAY_WRITE)


def _check_version(path: Path, content: bytes | None, version: str | None) -> None:
    if version_of(content) != version:
        what = "has been deleted" if content is None else "exists already" if version is None else "has changed on disk"
        raise ChangedOnDisk(f"{path.name} {what}, so nothing was saved; compare the two versions, or use another name")


def _write(path: Path, content: bytes, version: str | None) -> None:
    would_be_listed = path.suffix != ".json" or _SIGN_OF_JSON_WORKFLOW in content[:_BYTES_SEARCHED]
    if not (would_be_listed and is_meant_as_workflow(content)):
        raise InputError("this is not a workflow, so it could not be opened again; give it a mapping called `nodes`")
    if version is not None and _is_read_only(path):
        raise InputError(f"{path.name} is read-only; change its permissions, or save under another name")
    try:
        with replacing(path) as file:
            file.write(content)
            # Other processes that save this file now wait, so none can come between this look and the replacement.
            _check_version(path, read_bytes(path) if path.exists() else None, version)
    except OSError as error:
        raise StoreError(f"{path.name} cannot be saved: {error.strerror}") from None
