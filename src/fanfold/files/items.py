"""The item sources that are built in: the items in one file, and the paths of many."""

import glob
import hashlib
import re
import stat
from pathlib import Path

from fanfold.base.values import Json, printable
from fanfold.document import kinds
from fanfold.document.registries import FILE_FORMATS, format_by_extension
from fanfold.document.settings import Settings as SourceSettings
from fanfold.document.settings import optional
from fanfold.files.errors import Unusable, reporting
from fanfold.files.formats import FileFormat
from fanfold.files.sources import Chunk, ItemSource

_NOT_TEXT = {
    "is a kind of spreadsheet that is not read; save it as .xlsx": ".xlsm .xlsb .xls .ods .numbers",
    "is compressed; unpack it": ".bz2 .xz .zst .zip .7z .tar .tgz .tar.gz .xlsx.gz .parquet.gz",
    "is not a text file; export its items as CSV, JSON Lines or Parquet": ".arrow .feather .avro .sqlite .pdf .docx",
}


class FileSource(ItemSource):
    """It sees to it that a file does not change while it is read, and leaves the reading to the file's format."""

    class Settings(SourceSettings):
        file: kinds.ItemsPath = optional("Read the items from this file, such as a CSV, Excel or Parquet file.")
        format: kinds.Format = optional("The file's format, if its extension does not tell.")
        delimiter: kinds.Delimiter = optional("The character between the file's columns; detected if absent.")
        encoding: kinds.Encoding = optional("The file's text encoding.", "utf-8")
        header_line: kinds.LineNumber = optional("The line that names the file's columns; detected if absent.")
        columns: kinds.ColumnNames = optional("The names of the columns, for a file that has no header.")
        quoted: kinds.Flag = optional("Whether quotes enclose the file's fields. If false, they are only text.")
        sheet: kinds.Sheet = optional("The workbook's sheet to read, if it has several.")

    gives_json = True

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._formats: dict[str, FileFormat] = {}

    def read(self, settings: dict[str, Json], cursor: Json, most: int) -> Chunk:
        path = self.folder / settings["file"]
        with reporting(path, "read"):
            stamp = _stamp(path)
            name = settings.get("format") or (cursor and cursor.get("format")) or _format_of(path)
            if name not in FILE_FORMATS:
                raise Unusable(f"was begun as {name}, which is no longer a format; install the package that adds it")
            file_format = self._formats.get(name) or self._formats.setdefault(name, FILE_FORMATS[name]())
            file_format.check_installed()
            _check_settings(name, file_format.reading_settings, settings)
            sha256 = cursor["sha256"] if cursor else digest(path)
            if cursor and stamp != cursor["stamp"]:
                _check_unchanged(path, sha256)
            chunk = file_format.read(path, settings, cursor, most)
            if chunk.cursor is None:
                file_format.unpacked.forget(path)
            if _stamp(path) != stamp:
                _check_unchanged(path, sha256)
        if cursor is None or chunk.cursor is None:
            chunk.file = settings["file"], sha256
        chunk.cursor = chunk.cursor and chunk.cursor | {"format": name, "sha256": sha256, "stamp": stamp}
        return chunk

    def close(self) -> None:
        for file_format in self._formats.values():
            file_format.close()


class GlobSource(ItemSource):
    class Settings(SourceSettings):
        glob: kinds.ItemsPath = optional("Take as items the sorted paths that match this pattern.")

    lists_at_once = True

    def read(self, settings: dict[str, Json], cursor: Json, most: int) -> Chunk:
        """The paths are relative to the run's folder, unless the pattern is absolute."""
        pattern = settings["glob"]
        with reporting(self.folder / pattern, "searched"):
            folder = re.split(r"[*?[]", pattern)[0].rpartition("/")[0]
            if not (self.folder / folder).is_dir():
                raise Unusable(f"there is no folder {folder}; make it, or mend `glob`")
            paths = sorted(set(glob.iglob(pattern, root_dir=self.folder, recursive=True)))
            for path in paths:
                if printable(path) != path:
                    raise Unusable(f"matches '{path}', whose name is not UTF-8; rename it")
        return Chunk(paths, notes=[] if paths else [f"no path matches {pattern}"])


def digest(path: Path) -> str:
    """Return a file's SHA-256."""
    with reporting(path, "read"):
        _stamp(path)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _format_of(path: Path) -> str:
    if name := format_by_extension(path):
        return name
    for reason, extensions in _NOT_TEXT.items():
        if path.name.lower().endswith(tuple(extensions.split())):
            raise Unusable(f"{reason} and read that, or set `format` if it is text after all")
    return "lines"


def _check_settings(name: str, used: tuple[str, ...] | None, settings: dict[str, Json]) -> None:
    if used is not None and (unused := sorted(settings.keys() - {"file", "format", *used})):
        fitting = "xlsx" if unused[0] == "sheet" else "csv"
        raise Unusable(f"is read as {name}, where `{unused[0]}` means nothing; set `format: {fitting}`, or remove it")


def _stamp(path: Path) -> str:
    """Return what changes whenever the file may have. Call this before opening it, which for a pipe waits for ever."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise Unusable("is a folder; name a file in it, or use `glob` to take its files as the items")
    if not stat.S_ISREG(status.st_mode):
        raise Unusable("is a pipe or a device, which a resume could not read again; save it to a file first")
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _check_unchanged(path: Path, sha256: str) -> None:
    if digest(path) != sha256:
        raise Unusable("has changed since the run began to read it; put it back, or use `retry` to take the new file")
