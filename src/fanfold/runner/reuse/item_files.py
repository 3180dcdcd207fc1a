"""Decides whether a split takes the items that an earlier try recorded, or reads its file afresh.

A file that the user has edited since is read afresh. But a run may overwrite its own item file, with its results or
with the next page that a step downloads. What is in it then does not go with the steps that are reused, so the recorded
items are taken. If there are none, the run stops rather than take the wrong ones.

A file is *scratch* if one split has found several contents in it during one try.
"""

import os
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from fanfold.errors import Conflict, StepError
from fanfold.files.items import digest
from fanfold.machine.effects import Request
from fanfold.runner.reuse.index import Index
from fanfold.runner.reuse.lineage import Lineage
from fanfold.store.records import ItemFile


class RecordedFiles:
    def __init__(self, index: Index, lineage: Lineage, folder: Path, try_number: int) -> None:
        """This reads the files, so call it off the event loop, and before any step can overwrite one."""
        self.notes: dict[str, str] = {}
        """By path."""
        self._index, self._execute, self._lineage, self._folder = index, index.database.execute, lineage, folder
        self._try_number, self._cut_short = try_number, {*index.crashed_tries, try_number}
        self._now = {path: digest_or_nothing(folder / path) for path in index.files}
        self._scratch_in: dict[str, set[int]] = defaultdict(set)
        """The tries in which each file was scratch."""
        sql = "SELECT path, try FROM contents GROUP BY path, try, node HAVING min(sha256) != max(sha256)"
        for path, number in self._execute(sql):
            self._scratch_in[path].add(number)
        self._edited = set(filter(self._is_edited, index.files))
        self._modified_at = {path: _modified_at(folder / path) for path in filter(self._is_overwritten, index.files)}
        """For each file that steps overwrite, when it had last been written at the latest look."""
        self._read_afresh: set[tuple[str, str]] = set()
        """The path and the digest of each of those that this try has read."""

    # Recorded items

    def are_taken(self, request: Request, then: ItemFile, try_number: int) -> bool:
        """`then` is the file as this split had it in that try. None of the steps before it may have run anew."""
        if then.path not in self._now:
            return False
        now, (last_try, last) = self._now[then.path], self._latest(then.path)
        steps_before = self._lineage.steps_before.get(request.node_path, [])
        if now in ("", then.sha256):  # A step may yet overwrite it. If none can, it is quicker to read it afresh.
            return bool(steps_before) or (not now and last.is_read_through)
        is_as_left = now in self._as_left_since(try_number, then.path)
        has_steps_in_item = any(levels for _, levels in steps_before)
        if has_steps_in_item and try_number in self._scratch_in[then.path]:
            is_explained = is_as_left
        elif any(file.was_edited for number, file in self._index.files[then.path].items() if number > try_number):
            return False
        # After a crash, nothing says whether another item's step had overwritten it.
        elif (is_as_left and last.is_read_through) or (has_steps_in_item and last_try in self._cut_short):
            is_explained = now == last.written_sha256
        else:
            return False
        if not is_explained:
            self.notes[then.path] = (
                f"{then.path} has changed, perhaps by the run's own doing, so its items are taken as they were "
                f"recorded; to read it afresh, retry with --rerun {request.node_path}"
            )
        return True

    def as_taken(self, then: ItemFile) -> ItemFile:
        """Return what this try is to record of a file whose recorded items it takes."""
        _, last = self._latest(then.path)
        return ItemFile(then.path, then.sha256, then.is_read_through, last.written_sha256, self._now[then.path])

    # Reading afresh

    def check_reading(self, request: Request, is_forced: bool) -> None:
        """Call this before a file is read afresh. It raises `Conflict` if that holds what is not this split's."""
        if (path := os.path.normpath(str(request.argument["settings"]["file"]))) not in self._now:
            return
        _, last = self._latest(path)
        holds_results = self._now[path] == last.written_sha256 != last.sha256
        if holds_results and not is_forced and not self._lineage.steps_before.get(request.node_path):
            raise Conflict(
                f"{path} holds this run's own results, and {request.address} has no record of what it held before; "
                f"put that back, or retry with --rerun {request.node_path} to take the results as items"
            )
        if path in self._modified_at and self._holds_another_item(request, path, is_forced):
            steps = " and ".join(f"--rerun {step}" for step in self._lineage.reused_in_item(request))
            raise Conflict(
                f"{request.address} would read {path}, but that holds what another item has put there, and the step "
                f"that wrote it for this one is reused; run that step again, as with {steps}"
            )

    def with_edits_noted(self, files: list[ItemFile]) -> list[ItemFile]:
        """Other items may read the same file later, perhaps after a crash, and must then read it afresh too."""
        return [replace(file, was_edited=True) if file.path in self._edited else file for file in files]

    def _holds_another_item(self, request: Request, path: str, is_forced: bool) -> bool:
        modified_at, now = _modified_at(self._folder / path), digest_or_nothing(self._folder / path)
        is_untouched, self._modified_at[path] = modified_at == self._modified_at[path], modified_at
        sql = "SELECT DISTINCT place FROM contents WHERE path = ? AND sha256 = ?"
        items = {place.rpartition("/")[0] for (place,) in self._execute(sql, (path, now))}
        # A file that has been edited by hand, or that is read on request, may well be meant for every item.
        is_meant_for_all = is_forced or (now == self._now[path] and path in self._edited)
        is_taken = bool(items) or ((path, now) in self._read_afresh and not is_meant_for_all)
        self._read_afresh.add((path, now))
        is_own = request.place.rpartition("/")[0] in items
        return is_untouched and is_taken and not is_own and bool(self._lineage.reused_in_item(request))

    # What the tries say about a file

    def _latest(self, path: str) -> tuple[int, ItemFile]:
        return max(self._index.files[path].items())

    def _is_edited(self, path: str) -> bool:
        try_number, file = self._latest(path)
        if try_number == self._try_number:
            return file.was_edited
        return try_number not in self._cut_short and self._now[path] not in ("", *file.digests)

    def _is_overwritten(self, path: str) -> bool:
        """Whether it has changed during a try, other than by being a results file."""
        files = self._index.files[path].values()
        has_changed = any(file.left_sha256 not in (None, "", file.sha256, file.written_sha256) for file in files)
        return has_changed or bool(self._scratch_in[path])

    def _as_left_since(self, try_number: int, path: str) -> tuple[str | None, ...]:
        """Return the digests that a file may have if only the run has changed it since that try read it."""
        digests: tuple[str | None, ...] = ()
        for number, file in self._index.files[path].items():
            if number >= try_number:
                digests = file.digests if number == try_number or file.sha256 in digests else ()
        return digests


def digest_or_nothing(path: Path) -> str:
    try:
        return digest(path)
    except StepError:
        return ""


def _modified_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0
