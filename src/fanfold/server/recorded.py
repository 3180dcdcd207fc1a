"""The routes that give a run's input, result and files byte for byte."""

import dataclasses
import hashlib
import os
import stat
from collections.abc import Iterator
from functools import lru_cache
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from fanfold.errors import Conflict, NotFound
from fanfold.server.context import Context
from fanfold.server.parameters import Limit
from fanfold.server.responses import REFUSALS, json_response
from fanfold.store.written_files import WrittenFile, written_files

router = APIRouter(prefix="/api/runs", tags=["runs"], responses=REFUSALS)

MostBytes = Annotated[int | None, Query(ge=1, lt=2**31, description="Give only so much of the JSON's start.")]

_BLOCK_BYTES = 1024 * 1024
_BYTES = "application/octet-stream"


@router.get("/{id}/input")
def get_input(served: Context, id: str, most_bytes: MostBytes = None) -> Response:
    """The input of the run's latest try, as recorded."""
    with served.readers.borrow() as store:
        return Response(store.input(store.named(id).try_key)[0][:most_bytes], media_type="application/json")


@router.get("/{id}/output")
def get_output(served: Context, id: str, most_bytes: MostBytes = None) -> Response:
    """The run's result, as recorded."""
    with served.readers.borrow() as store:
        run = store.named(id)
        if run.status != "succeeded":
            raise Conflict(f"run {run.id} has no result, since its status is {run.status}")
        return Response(store.encoded_output(run.try_key, most_bytes)[:most_bytes], media_type="application/json")


@router.get("/{id}/files")
def list_files(
    served: Context,
    id: str,
    limit: Limit = 100,
    after: Annotated[int, Query(ge=0, lt=2**62, description="The `next` of the page before.")] = 0,
) -> Response:
    """The results and errors files that the latest try wrote, and whether each is still as written: `{files, next}`."""
    with served.readers.borrow() as store:
        run = store.named(id)
        found = list(islice(written_files(store, run, served.plan_of(store, run)), after, after + limit + 1))
        folder = Path(store.latest_try(run)[0].settings.folder)
    files = [dataclasses.asdict(file) | {"state": _state_of(folder, file)} for file in found[:limit]]
    return json_response({"files": files, "next": str(after + limit) if len(found) > limit else None})


@router.get("/{id}/file", response_class=StreamingResponse, responses={200: {"content": {_BYTES: {}}}})
def get_file(served: Context, id: str, address: str, path: str) -> Response:
    """One of those files, by its `address` and `path` there. It is refused unless it is still as the run wrote it."""
    with served.readers.borrow() as store:
        run = store.named(id)
        files = [file for file in written_files(store, run, served.plan_of(store, run), address) if file.path == path]
        folder = Path(store.latest_try(run)[0].settings.folder)
    if not files:
        raise NotFound(f"run {run.id} wrote no file '{path}' at '{address}'")
    if (opened := _open(folder / path)) is None:
        raise NotFound(f"{path} is gone, or cannot be read from this server")
    # What is checked is the very file that is then sent, whatever takes its name meanwhile.
    if hashlib.file_digest(opened, "sha256").hexdigest() != files[-1].sha256:
        opened.close()
        raise Conflict(f"{path} has been replaced since run {run.id} wrote it")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(Path(path).name, safe='')}"}
    return StreamingResponse(_blocks(opened), media_type=_BYTES, headers=headers)


def _open(path: Path) -> BufferedReader | None:
    """Open only a plain file, since reading a pipe or a device that has taken its place might never end."""
    try:
        return path.open("rb") if stat.S_ISREG(path.stat().st_mode) else None
    except OSError:
        return None


def _blocks(file: BufferedReader) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(_BLOCK_BYTES):
            yield block


def _state_of(folder: Path, file: WrittenFile) -> Literal["intact", "replaced", "gone"]:
    try:
        found = os.stat(path := folder / file.path)
    except OSError:
        return "gone"
    digest = _digest(path, (found.st_ino, found.st_size, found.st_ctime_ns))
    return "gone" if digest is None else "intact" if digest == file.sha256 else "replaced"


@lru_cache(maxsize=1024)
def _digest(path: Path, version: tuple[int, ...]) -> str | None:
    """A file may have gigabytes, so it is read again only when its `version` differs."""
    if (opened := _open(path)) is None:
        return None
    with opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
