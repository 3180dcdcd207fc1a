"""Arguments that several commands share, and the reading of JSON from the command line."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from fanfold.base import limits
from fanfold.base.forms import checked_json
from fanfold.base.values import Json, kind_of
from fanfold.cli.logs import LogLevel
from fanfold.errors import InputError, NotFound
from fanfold.store.location import PostgresUrl, resolve_location, without_password
from fanfold.store.store import Store

FlowArgument = Annotated[Path, typer.Argument(metavar="FLOW", help="A workflow file.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `last`.")]
StoreOption = Annotated[
    str | None,
    typer.Option(
        metavar="WHERE",
        help="A SQLite file, a postgresql:// URL, or `none`. By default FANFOLD_STORE, or else .fanfold/runs.db.",
    ),
]
RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="The Ray cluster's head, as HOST:PORT. By default FANFOLD_RAY.")
]
RunInOption = Annotated[
    Literal["thread", "process", "ray"] | None,
    typer.Option(metavar="PLACE", help="Run every Python step in a thread, a process or ray, whatever its node says."),
]
LogLevelOption = Annotated[
    LogLevel | None,
    typer.Option(
        metavar="LEVEL",
        case_sensitive=False,
        help="Show log records from debug, info, warning or error up. By default warning.",
    ),
]
InputOption = Annotated[str | None, typer.Option(metavar="JSON", help="The run's input.")]
InputFileOption = Annotated[str | None, typer.Option(metavar="PATH", help="A JSON file with the input, or -.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set one key of the input. Repeatable.")
]
BudgetOption = Annotated[
    list[str] | None, typer.Option(metavar="POOL=N", help="Give a pool another budget for this run. Repeatable.")
]
ParkOption = Annotated[
    bool, typer.Option("--park", help="Exit with 4 once the run needs only signals and timers. A server wakes it.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StreamOption = Annotated[
    bool, typer.Option("--stream", help="Print a JSON line for each outermost item as it ends, not the result.")
]
OutcomeOption = Annotated[bool, typer.Option("--json", help="Print {id, status, output, error}, also on failure.")]


def command_line(store: str | None, *words: str) -> str:
    """A command that the user can paste, for the same store."""
    return shlex.join(["fanfold", *words, *(("--store", without_password(store)) if store else ())])


def open_existing(store: str | None) -> Store | None:
    """Looking at runs must not leave a new store behind."""
    location = resolve_location(store)
    return Store(location) if isinstance(location, PostgresUrl) or (location and location.exists()) else None


def open_for_run(store: str | None, run: str) -> Store:
    if opened := open_existing(store):
        return opened
    place = resolve_location(store) or "none"
    raise NotFound(f"there is no run '{run}', as there is no store at {place}; go to the run's folder, or give --store")


def parse_json(text: str | bytes, source: str) -> Json:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 30].partition("\n")[0]
        raise InputError(
            f"{source} is not JSON: {error.msg} at line {error.lineno}, column {error.colno} "
            f"({f'near {found}' if found else 'at the end'}); "
            'JSON has straight double quotes, no comments and no trailing commas, as in {"name": "Ada"}'
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{source} is nested more than {limits.VALUE_DEPTH} deep, which is the limit") from None
    except ValueError:
        raise InputError(f"{source} holds an integer of more than 4,000 digits; make it text") from None


def read_budget(given: list[str] | None) -> dict[str, float]:
    budget = {}
    for text in given or ():
        pool, _, units = text.rpartition("=")
        try:
            budget[pool] = float(units if pool else "")
        except ValueError:
            raise InputError(
                f"--budget {text} is not a pool and a number; write it like --budget tokens=50000"
            ) from None
    return budget


def read_input(
    text: str | None, file: str | None, settings: list[str], declared: dict[str, Json], default: Json = None
) -> Json:
    if text is not None and file is not None:
        raise InputError("give --input or --input-file, not both; --set can add to either")
    value = {} if default is None else default
    if text is not None:
        value = checked_json(parse_json(text, "--input"), "the input")
    if file is not None:
        try:
            content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read --input-file {file}: {error.strerror}") from None
        value = checked_json(parse_json(content, "standard input" if file == "-" else file), "the input")
    for setting in settings:
        name, equals, written = setting.partition("=")
        if not name or not equals:
            raise InputError(f"--set {setting} has no value; write --set NAME=VALUE")
        if not isinstance(value, dict):
            raise InputError(f"--set adds to an object, but the input is {kind_of(value)}")
        value = value | checked_json({name: _setting_value(written, declared.get(name))}, "the input")
    return value


def _setting_value(written: str, schema: Json) -> Json:
    """JSON if it reads as that, unless the workflow declares text; otherwise text."""
    if isinstance(schema, dict) and schema.get("type") == "string":
        return written
    try:
        return json.loads(written, parse_constant=str)
    except (ValueError, RecursionError):
        return written
