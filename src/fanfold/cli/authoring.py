"""The commands that look at a workflow without running it."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fanfold.cli.console import counted, print_text, say
from fanfold.cli.options import FlowArgument
from fanfold.errors import Problem, WorkflowError
from fanfold.values import encode
from fanfold.workflow import load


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

    Example: fanfold schema > fanfold.schema.json
    """
    from fanfold.document.schema import workflow_schema

    print_text(msgspec.json.format(encode(workflow_schema())).decode())
