"""The commands that help to write a workflow, and run nothing."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fanfold.base.values import encode
from fanfold.cli.console import counted, print_text, say
from fanfold.cli.options import FlowArgument
from fanfold.errors import InputError, Problem, WorkflowError
from fanfold.plan.workflow import load

_STARTER = Path(__file__).with_name("starter")


def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write; made if need be.")] = Path(),
) -> None:
    """Write a small workflow and its steps to start from. Overwrites nothing.

    Example: fanfold init hello
    """
    files = {folder / name: (_STARTER / name).read_bytes() for name in ("flow.yaml", "steps.py")}
    # Hidden, so that neither `fanfold serve` nor a shell's * takes it for a workflow.
    files[folder / ".fanfold.schema.json"] = _schema_json() + b"\n"
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise InputError(f"nothing was written, so as not to overwrite {', '.join(taken)}; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with path.open("xb") as file:
                file.write(content)
    except OSError as error:
        cause = "it is not a folder" if os.path.isfile(folder) else error.strerror
        raise InputError(f"cannot write in {folder}: {cause}; name another folder") from None
    say(f"wrote {', '.join(map(str, files))}\nto run it: fanfold run {shlex.quote(str(folder / 'flow.yaml'))}")


def check(flows: Annotated[list[Path], typer.Argument(metavar="FLOW...", help="Workflow files.")]) -> None:
    """Report every problem in workflow files. Imports and runs nothing.

    Example: fanfold check flows/*.yaml
    """
    is_sound = True
    for path in flows:
        problems: list[Problem]
        try:
            problems = load(path).warnings
        except WorkflowError as error:
            problems, is_sound = error.problems, False
        for problem in problems:
            say(str(problem))
        errors = sum(not problem.is_warning for problem in problems)
        warnings = f", {counted(len(problems) - errors, 'warning')}" if len(problems) > errors else ""
        say(f"{path}: {counted(errors, 'error') if errors else 'ok'}{warnings}")
    raise typer.Exit(0 if is_sound else 2)


def graph(flow: FlowArgument) -> None:
    """Print a workflow as a Mermaid flowchart.

    Example: fanfold graph flow.yaml > flow.mmd
    """
    print_text(load(flow).mermaid())


def schema() -> None:
    """Print the JSON Schema of a workflow file, for editors.

    Example: fanfold schema > .fanfold.schema.json
    """
    print_text(_schema_json().decode())


def _schema_json() -> bytes:
    from fanfold.document.schema import workflow_schema

    return msgspec.json.format(encode(workflow_schema()))
