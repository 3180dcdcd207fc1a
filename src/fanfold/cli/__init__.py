"""The command line: a thin layer over the public engine."""

import sys

import typer

from fanfold.cli import authoring, inspecting, running
from fanfold.cli.console import say
from fanfold.errors import FanfoldError, WorkflowError

app = typer.Typer(
    help="Run workflows whose heart is parallel work: fan out, fold back.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    running.run,
    authoring.check,
    authoring.graph,
    authoring.schema,
    inspecting.runs,
    inspecting.show,
    running.resume,
    running.retry,
    running.cancel,
    running.signal,
    inspecting.prune,
):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="fanfold")
    except FanfoldError as error:
        say(str(error) if isinstance(error, WorkflowError) else f"error: {error}")
        sys.exit(2)
