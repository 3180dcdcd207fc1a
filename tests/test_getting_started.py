"""What a new user meets first: `init`, help, the version, completion and advice on extras."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import typer.main
import yaml
from support.command_line import PATIENCE_SECONDS
from typer.testing import CliRunner

import fanfold
from fanfold.cli.app import build_app
from fanfold.errors import missing_extra
from fanfold.server.folder import WorkflowFolder

COMMANDS = typer.main.get_command(build_app()).commands
PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("arguments", [[], ["new/my flows"]])
def test_init_suggests_a_command_that_works(folder, arguments):
    done = folder.fanfold("init", *arguments)
    assert (done.code, done.out) == (0, "")
    suggested = shlex.split(done.err.partition("to run it: fanfold ")[2])
    assert folder.fanfold(*suggested).json == {"texts": 3, "words": 7}


def test_init_names_a_schema_that_fits_and_is_not_served_as_a_workflow(folder):
    folder.fanfold("init")
    flow = folder.path / "flow.yaml"
    schema = folder.path / folder.lines("flow.yaml")[0].removeprefix("# yaml-language-server: $schema=")
    validator = jsonschema.Draft202012Validator(json.loads(schema.read_text()))
    assert validator.is_valid(yaml.safe_load(flow.read_text()))
    assert not validator.is_valid(yaml.safe_load(flow.read_text().replace("call:", "cal:")))
    assert fanfold.load(flow).warnings == []
    assert list(WorkflowFolder(folder.path).files()) == ["flow"]


@pytest.mark.parametrize("name", ["flow.yaml", "steps.py", ".fanfold.schema.json"])
def test_init_overwrites_nothing(folder, name):
    folder.write(name, "mine")
    done = folder.fanfold("init")
    assert (done.code, name in done.err) == (2, True)
    assert {path.name: path.read_text() for path in folder.path.iterdir()} == {name: "mine"}


def test_init_refuses_a_file_as_its_folder(folder):
    folder.write("notes", "mine")
    done = folder.fanfold("init", "notes")
    assert (done.code, done.err) == (2, "error: cannot write in notes: it is not a folder; name another folder\n")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_the_command_accepts(name):
    shown = CliRunner().invoke(build_app(name), [name, "--help"]).output
    example = re.search(rf"^ +Example: fanfold {name}\b(.*)\n\n", shown, re.MULTILINE)
    assert example, shown
    COMMANDS[name].make_context(name, shlex.split(example[1].partition(" > ")[0]))


def test_the_version(folder):
    assert re.match(r"\d+\.\d+\.\d+", fanfold.__version__)
    done = folder.fanfold("--version")
    assert (done.code, done.out) == (0, f"fanfold {fanfold.__version__}\n")


def test_completion_in_bash(folder):
    script = """
        eval "$(_FANFOLD_COMPLETE=source_bash fanfold)"
        offer() { COMP_WORDS=(fanfold "$@"); COMP_CWORD=$#; _fanfold_completion fanfold; echo "${COMPREPLY[@]}"; }
        offer re; offer run --inp; offer run --run-in p; offer run fl
    """
    env = folder.env | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), folder.env["PATH"]])}
    offered = subprocess.check_output(
        [shutil.which("bash"), "-c", script], env=env, text=True, timeout=PATIENCE_SECONDS
    )
    # Where nothing is offered, the shell completes file names.
    assert offered.splitlines() == ["resume retry", "--input --input-file", "process", ""]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_completion_answers(folder, shell):
    folder.env |= {
        "_FANFOLD_COMPLETE": f"complete_{shell}",
        "_TYPER_COMPLETE_ARGS": "fanfold re",
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    assert re.findall(r'(\w+)(?:":|\t)', folder.fanfold().out) == ["resume", "retry"]


@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"dev"}))
def test_the_advice_for_a_missing_extra_needs_no_source_folder(extra):
    assert f"pip install {shlex.join(PROJECT['optional-dependencies'][extra])} " in str(missing_extra("this", extra))
