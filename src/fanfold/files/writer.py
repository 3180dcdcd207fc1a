"""The one way by which a run puts a file in its place. It lets no file be written twice."""

import os
import sqlite3
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fanfold.files.atomic import Replacement
from fanfold.files.errors import Unusable


class Writer:
    """Use it only on the event loop, so that no stop can come between replacing a file and reporting that."""

    def __init__(self, folder: Path, may_overwrite: Callable[[str, str], bool]) -> None:
        """`may_overwrite` says whether the node at one address may replace the file of that at an earlier one."""
        self.folder = folder
        """What relative paths start from."""
        self.unsynced_folders: set[Path] = set()
        """These must be synced before the run records that their files exist."""
        self.is_trial = False
        """The run takes only some of its items, so its files must not replace those of a whole run."""
        self._trial_files: set[str] = set()
        self._may_overwrite = may_overwrite
        self._written: sqlite3.Connection | None = None
        """A temporary database, so that memory does not grow with the number of files."""

    def destination(self, path: str) -> str:
        """Return where to write the file that a workflow calls `path`. A trial writes beside one that exists."""
        if not self.is_trial:
            return path
        target = os.path.realpath(self.folder / path)
        if target in self._trial_files or not os.path.isfile(target):
            return path
        folder, name = os.path.split(path)
        dot = name.find(".", 1) if "." in name[1:] else len(name)  # The extension may have several parts.
        return os.path.join(folder, f"{name[:dot]}.trial{name[dot:]}")

    def check(self, path: Path, address: str) -> None:
        """Raise `Unusable` if the run has already written this file, however it was spelled."""
        if self._written is None:
            return
        target = os.path.realpath(path)
        for earlier, writer in self._written.execute("SELECT path, writer FROM files WHERE key = ?", [_key(target)]):
            if _is_same_file(os.fsdecode(earlier), target) and not self._may_overwrite(address, writer):
                raise Unusable(
                    f"has already been written by {writer}, and writing it twice would lose data; give each file "
                    'its own name, inside an item for example with "{{ $index }}"'
                )

    def publish(self, replacement: Replacement, address: str) -> None:
        self.check(replacement.target, address)
        replacement.commit()
        if self.is_trial:
            self._trial_files.add(str(replacement.target))
        self.unsynced_folders.update(replacement.changed_folders)
        self.remember(replacement.target, address)

    def remember(self, path: Path, address: str) -> None:
        """Take note of a file that the run has written, perhaps in an earlier process or try."""
        if self._written is None:
            self._written = sqlite3.connect("")
            self._written.execute("CREATE TABLE files (key, path, writer, PRIMARY KEY (key, path)) WITHOUT ROWID")
        target = os.path.realpath(path)
        self._written.execute("REPLACE INTO files VALUES (?, ?, ?)", [_key(target), os.fsencode(target), address])

    def close(self) -> None:
        if self._written is not None:
            self._written.close()


def _key(path: str) -> bytes:
    """Some file systems, such as macOS's, ignore case and the way in which an accent is encoded."""
    return os.fsencode(unicodedata.normalize("NFD", path).casefold())


def _is_same_file(one: str, other: str) -> bool:
    with suppress(OSError):
        return one == other or os.path.samefile(one, other)
    return False
