"""The `fanfold` command: its subcommands, and how it puts errors to the user."""

import importlib
import itertools
import re
import shlex
import sys
from typing import Annotated

import typer

import fanfold
from fanfold.cli.console import OutputError, prepare_streams, print_text, say
from fanfold.errors import FanfoldError, InputError, WorkflowError
from fanfold.store.location import SCHEMES, without_password

_MODULES = {
    "init": "authoring",
    "run": "running",
    "check": "authoring",
    "graph": "authoring",
    "schema": "authoring",
    "runs": "inspecting",
    "show": "inspecting",
    "resume": "running",
    "retry": "running",
    "cancel": "running",
    "signal": "running",
    "prune": "inspecting",
    "serve": "serving",
}
"""Where each command's function is, in the order of the help."""


def build_app(first_word: str = "") -> typer.Typer:
    """If the command line starts with a command, the others are left out, and so is all that they would import."""
    app = typer.Typer(
        callback=_before_any_command,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [first_word] if first_word in _MODULES else _MODULES:
        app.command()(getattr(importlib.import_module(f"fanfold.cli.{_MODULES[name]}"), name))
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print_text(f"fanfold {fanfold.__version__}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Run workflows whose heart is parallel work: fan out, fold back.

    Example: fanfold init hello && fanfold run hello/flow.yaml
    """


def main(app: typer.Typer) -> None:
    prepare_streams()
    try:
        _refuse_a_stray_database()
        app(prog_name="fanfold")
    except WorkflowError as error:
        say(str(error))
        sys.exit(2)
    except FanfoldError as error:
        say(f"error: {_for_the_same_store(str(error))}")
        sys.exit(1 if isinstance(error, OutputError) else 2)


def _refuse_a_stray_database() -> None:
    """A usage error would quote it, password and all."""
    for before, word in itertools.pairwise(sys.argv):
        if word.startswith(SCHEMES) and before != "--store":
            raise InputError(f"{without_password(word)} is in the wrong place; put --store before it")


def _for_the_same_store(message: str) -> str:
    """Add this command's `--store` to the commands that a message suggests."""
    words = [part for word in sys.argv[1:] for part in (word.split("=", 1) if word.startswith("--store=") else [word])]
    if "--store" not in words[:-1]:
        return message
    option = shlex.join(["--store", without_password(words[words.index("--store") + 1])])
    return re.sub(r"`(fanfold [^`]+)`", lambda command: f"`{command[1]} {option}`", message)
