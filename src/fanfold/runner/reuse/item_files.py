"""Decides whether a split takes the items that an earlier try recorded, or reads its file afresh.

A file that the user has edited since is read afresh. But a run may overwrite its own item file, with its results or
with the next page that a step downloads. What is in it then does not go with the steps that are reused, so the recorded
items are taken.
"""

from pathlib import Path

from fanfold.errors import StepError
from fanfold.files.items import digest
from fanfold.machine.effects import Request
from fanfold.runner.reuse.index import Index
from fanfold.store.records import ItemFile


class RecordedFiles:
    def __init__(self, index: Index, folder: Path) -> None:
        """This reads the files, so call it off the event loop, and before any step can overwrite one."""
        self.notes: dict[str, str] = {}
        """By path."""
        self._index = index
        self._now = {path: digest_or_nothing(folder / path) for path in index.files}

    def are_taken(self, request: Request, then: ItemFile, has_steps_before: bool) -> bool:
        """`then` is the file as this split read it. No step before the split may have run anew."""
        if then.path not in self._now:
            return False
        now, (last, has_died) = self._now[then.path], self._index.files[then.path]
        is_as_left = now in (last.sha256, last.written_sha256, last.left_sha256)
        # After a crash, nothing says how the try left it.
        is_overwritten = has_steps_before and (self._is_scratch(then.path) or (has_died and bool(request.order)))
        if is_overwritten or (has_steps_before and now in ("", then.sha256)):
            return True
        if now == then.sha256 or not is_as_left or not last.is_read_through:
            return False
        if now and now != last.written_sha256:
            self.notes[then.path] = (
                f"{then.path} changed during the last try, so its items are taken as they were before that; "
                f"to read it afresh, retry with --rerun {request.node_path}"
            )
        return True

    def as_taken(self, then: ItemFile) -> ItemFile:
        """Return what this try is to record of a file whose recorded items it takes."""
        last = self._index.files[then.path][0]
        return ItemFile(then.path, then.sha256, then.is_read_through, last.written_sha256, self._now[then.path])

    def _is_scratch(self, path: str) -> bool:
        sql = "SELECT min(sha256) != max(sha256) FROM contents WHERE path = ?"
        return bool(self._index.database.execute(sql, (path,)).fetchone()[0])


def digest_or_nothing(path: Path) -> str:
    try:
        return digest(path)
    except StepError:
        return ""
