"""The routes of workflows: listing, opening, checking, saving, renaming and deleting workflows, and examples."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from fanfold.base.forms import checked_json
from fanfold.base.values import Json
from fanfold.document.reader import decode, read_text
from fanfold.document.schema import workflow_schema
from fanfold.errors import InputError, NotFound
from fanfold.server.access import Role
from fanfold.server.context import Context, needs
from fanfold.server.editing.drafts import draft_of, draft_of_bytes, edited_draft, shown_text
from fanfold.server.editing.rewrite import rewrite
from fanfold.server.folder import ChangedOnDisk, version_of
from fanfold.server.parameters import Fields
from fanfold.server.responses import REFUSALS, Refusal, json_response
from fanfold.server.scheduler import schedule_report
from fanfold.store import schedules

router = APIRouter(prefix="/api", tags=["workflows"], responses=REFUSALS)

_EXAMPLES = Path(__file__).with_name("examples")


class NewDraft(Fields):
    name: str = Field(description="The workflow that this is a draft of. It need not exist yet.")
    text: str
    document: dict[str, Any] | None = Field(None, description="First rewrite the text to say this.")


class Save(Fields):
    version: str | None = Field(None, description="The version that was opened, or null to make a new file.")
    text: str | None = Field(None, description="The file's new text.")
    document: dict[str, Any] | None = Field(None, description="Or what it is to say; all else stays as it is written.")


class Rename(Fields):
    version: str = Field(description="The version that was opened.")
    name: str = Field(description="The new name, which no other workflow may have.")


class Problem(BaseModel):
    message: str
    fix: str | None
    is_warning: bool
    line: int | None
    heading: str | None
    entry: str | None
    node: str | None
    setting: str | None
    inside: list[str]
    edge: int | None


class Draft(BaseModel):
    text: str
    document: dict[str, Any] | None = Field(description="Null if the text does not parse.")
    problems: list[Problem]
    joins: dict[str, str] = Field(description="Each split's join.")


class WorkflowFile(Draft):
    name: str
    version: str


class SaveConflict(Refusal):
    current: WorkflowFile | None


@router.get("/schema")
def get_schema() -> Response:
    """The JSON Schema of a workflow file."""
    return json_response(workflow_schema())


@router.get("/examples")
def list_examples() -> Response:
    """Workflows to start from, as `{examples: [{name, description, text}]}`. Each runs with no other file."""
    texts = {path: read_text(path) for path in sorted(_EXAMPLES.glob("*.yaml"))}
    examples = [{"name": path.stem, "description": _description(text), "text": text} for path, text in texts.items()]
    return json_response({"examples": examples})


@router.post("/drafts", dependencies=[needs(Role.editor)], response_model=Draft)
def check_draft(served: Context, new: NewDraft) -> Response:
    """Check a text, after rewriting it to say `document` if there is one. Nothing is saved, imported or run."""
    path = served.folder.files().get(new.name, served.folder.path / "(unsaved).yaml")
    text = checked_json(new.text, "the text")
    return json_response(draft_of(text, path) if new.document is None else edited_draft(text, new.document, path))


@router.get("/workflows")
def list_workflows(served: Context) -> Response:
    """The workflows in the served folder, with their inputs and schedules, or why they cannot be run."""
    with served.readers.borrow() as store:
        records = schedules.read(store.database)
    found = served.folder.summaries()
    return json_response(
        {"workflows": [each | {"schedule": schedule_report(each, records.get(each["name"]))} for each in found]}
    )


@router.get("/workflows/{name:path}", response_model=WorkflowFile)
def open_workflow(served: Context, name: str) -> Response:
    """A workflow's text, what it says, its problems, and the version to send when saving it."""
    return json_response(_workflow_file(*served.folder.read(name)))


@router.put(
    "/workflows/{name:path}",
    dependencies=[needs(Role.editor)],
    response_model=WorkflowFile,
    responses={409: {"model": SaveConflict, "description": "The file on disk is not `version`. Nothing was saved."}},
)
def save_workflow(served: Context, name: str, save: Save) -> Response:
    """Save either a `text` or a `document`, atomically. A workflow with problems can be saved."""
    if (save.text is None) == (save.document is None):
        raise InputError("send either `text` or `document`")

    def edit(path: Path, before: bytes) -> bytes:
        if save.document is not None:
            return rewrite(decode(before, path.name), save.document, path.name).encode()
        text: str = checked_json(save.text, "the text")
        return before if text == shown_text(before) else text.encode()

    try:
        return json_response(_workflow_file(*served.folder.save(name, save.version, edit)))
    except ChangedOnDisk as error:
        try:
            current = _workflow_file(*served.folder.read(name))
        except NotFound:
            current = None
        return json_response({"error": {"type": "Conflict", "message": str(error)}, "current": current}, 409)


@router.post("/workflows/{name:path}/rename", dependencies=[needs(Role.editor)], response_model=WorkflowFile)
def rename_workflow(served: Context, name: str, rename: Rename) -> Response:
    """Give the file another name, unless it has changed or that name is taken."""
    new_name = checked_json(rename.name, "the name")
    return json_response(_workflow_file(*served.folder.rename(name, rename.version, new_name)))


@router.delete("/workflows/{name:path}", dependencies=[needs(Role.editor)])
def delete_workflow(served: Context, name: str, version: str) -> Response:
    """Delete the file, unless it is no longer `version`, and answer `{name}`. Its runs stay in the store."""
    served.folder.delete(name, version)
    return json_response({"name": name})


def _workflow_file(path: Path, content: bytes) -> Json:
    return {"name": path.stem, "version": version_of(content), **draft_of_bytes(content, path)}


def _description(example: str) -> str:
    """An example opens with a comment whose first line says what it shows."""
    return example.partition("\n")[0].removeprefix("# ")
