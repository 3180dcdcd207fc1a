"""Decides whether a split takes the items that an earlier try recorded, or reads its file afresh.

A file that the user has edited since is read afresh. But a run may overwrite its own item file, with its results or
with the next page that a step downloads. What is in it then does not go with the steps that are reused, so the recorded
items are taken.
"""

from pathlib import Path

from msgspec.structs import replace

from fanfold.errors import StepError
from fanfold.files.items import digest
from fanfold.machine.effects import Request
from fanfold.runner.reuse.index import Index
from fanfold.store.records import ItemFile


class RecordedFiles:
    def __init__(self, index: Index, folder: Path, try_number: int) -> None:
        """This reads the files, so call it off the event loop, and before any step can overwrite one."""
        self.notes: dict[str, str] = {}
        """By path."""
        self._index, self._cut_short = index, {*index.crashed_tries, try_number}
        self._edited = {
            path for path, files in index.files.items() if try_number in files and files[try_number].was_edited
        }
        self._now = {path: digest_or_nothing(folder / path) for path in index.files}

    def are_taken(self, request: Request, then: ItemFile, try_number: int, steps_before: list[tuple[str, int]]) -> bool:
        """`then` is the file as this split had it in that try. None of the steps before it may have run anew."""
        if then.path not in self._now:
            return False
        now, files = self._now[then.path], self._index.files[then.path]
        if now == then.sha256:
            return bool(steps_before)
        if any(file.was_edited for number, file in files.items() if number > try_number):
            self._edited.add(then.path)
            return False
        if steps_before and (not now or self._is_scratch(then.path)):
            return True
        last_try, last = max(files.items())
        # After a crash, nothing says whether another item's step had overwritten it.
        may_be_overwritten = last_try in self._cut_short and any(levels for _, levels in steps_before)
        if not may_be_overwritten and not (last.is_read_through and now in self._as_left_since(try_number, then.path)):
            self._edited.add(then.path)
            return False
        if now and now != last.written_sha256:
            self.notes[then.path] = (
                f"{then.path} seems to have changed during the last try, so its items are taken as they were before "
                f"that; to read it afresh, retry with --rerun {request.node_path}"
            )
        return True

    def with_edits_noted(self, files: list[ItemFile]) -> list[ItemFile]:
        """Other items may read the same file later, perhaps after a crash, and must then read it afresh too."""
        return [replace(file, was_edited=True) if file.path in self._edited else file for file in files]

    def as_taken(self, then: ItemFile) -> ItemFile:
        """Return what this try is to record of a file whose recorded items it takes."""
        _, last = max(self._index.files[then.path].items())
        return ItemFile(then.path, then.sha256, then.is_read_through, last.written_sha256, self._now[then.path])

    def _as_left_since(self, try_number: int, path: str) -> tuple[str | None, ...]:
        """Return the digests that a file may have if only the run has changed it since that try read it."""
        digests: tuple[str | None, ...] = ()
        for number, file in self._index.files[path].items():
            if number >= try_number:
                is_unedited = number == try_number or file.sha256 in digests
                digests = (file.sha256, file.written_sha256, file.left_sha256) if is_unedited else ()
        return digests

    def _is_scratch(self, path: str) -> bool:
        """Whether one try has found several contents in it."""
        sql = "SELECT 1 FROM contents WHERE path = ? GROUP BY try HAVING count(*) > 1"
        return self._index.database.execute(sql, (path,)).fetchone() is not None


def digest_or_nothing(path: Path) -> str:
    try:
        return digest(path)
    except StepError:
        return ""
