"""The manual's examples do what it shows, its links lead somewhere, and its reference is complete.

The fenced blocks of README.md and of each docs/*.md are taken in order, in an empty folder for each page:

- A block whose first line is `# name.ext` is written to that file, for the page's later examples. The line
  itself is kept only in YAML and Python, where it is a comment. If the name starts with `examples/`, the rest
  must be exactly that file of the repository.
- A `yaml` block with a top-level `nodes:` must load without even a warning, or be refused if its name starts
  with `broken`. If the next block under the same heading is `json`, the workflow is run with the input `{}` and
  must give that result. This is on the virtual clock, so show a `command` step through a `console` block.
- In a `console` block, each line that starts with `$ ` goes to `sh`. It must exit with 0 and print the lines
  below it, in which `...` stands for any text. Add `2>&1` to show messages, and `; echo "exit $?"` to show failure.
- An unnamed `python` block that starts with an import is run as a script. If the next block under the same
  heading is `text`, the script must print that.
- Other blocks, such as `sh`, are not run.
"""

import inspect
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.command_line import PATIENCE_SECONDS
from support.serving import Server
from support.virtual import run_virtually

import fanfold
from fanfold.api.mapping import MapOptions
from fanfold.api.options import EachOptions, FileOptions, RaceOptions, StepOptions
from fanfold.base.values import same
from fanfold.document.schema import workflow_schema
from fanfold.engine.options import Attachments, RunOptions
from fanfold.steps.current import StepInfo
from fanfold.store.steps import Step

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEMA = workflow_schema()
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@dataclass
class Block:
    language: str
    text: str
    following: "Block | None" = None
    """The next block, unless a heading comes first."""

    @property
    def name(self):
        found = re.match(r"# ([\w/-]+\.\w+)\n", self.text)
        return found and found[1]

    def answer(self, language):
        block = self.following
        return block.text if block and block.language == language and not block.name else None


def blocks_of(page):
    parts = FENCE.split(page.read_text(encoding="utf-8"))
    blocks = [Block(language, text) for language, text in zip(parts[1::3], parts[2::3], strict=True)]
    for block, between, following in zip(blocks, parts[3::3], blocks[1:], strict=False):
        block.following = None if HEADING.search(between) else following
    return blocks


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def check_workflow(block, folder):
    path = folder.write(block.name or "example.yaml", block.text)
    if path.name.startswith("broken"):
        with pytest.raises(fanfold.WorkflowError):
            fanfold.load(path)
        return
    flow = fanfold.load(path)
    assert flow.warnings == [], block.text
    if (shown := block.answer("json")) is not None:
        run, _ = run_virtually(fanfold.arun(flow, {}, store="none"))
        assert same(run.output, json.loads(shown)), f"{block.text}gave {json.dumps(run.output)}"


def check_program(argv, shown, folder):
    env = folder.env | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), folder.env["PATH"]])}
    done = subprocess.run(
        argv, cwd=folder.path, env=env, input="", capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    report = f"{argv[-1]}\nprinted:\n{done.stdout}\nand on standard error:\n{done.stderr}"
    assert done.returncode == 0, report
    if shown is not None:
        assert re.fullmatch(".*".join(map(re.escape, shown.split("..."))), done.stdout, re.DOTALL), report


@each_page
def test_examples(page, folder):
    for block in blocks_of(page):
        if block.language == "yaml" and re.search(r"^nodes:", block.text, re.MULTILINE):
            check_workflow(block, folder)
        elif block.name:
            keeps_comment = block.language in ("yaml", "python")
            folder.write(block.name, block.text if keeps_comment else block.text.partition("\n")[2])
        elif block.language == "console":
            before, *exchanges = re.split(r"^\$ ", block.text, flags=re.MULTILINE)
            assert not before, "a console block starts with a command"
            for exchange in exchanges:
                command, _, shown = exchange.partition("\n")
                check_program(["sh", "-c", command], shown, folder)
        elif block.language == "python" and block.text.startswith(("import ", "from ")):
            check_program([sys.executable, folder.write("example.py", block.text)], block.answer("text"), folder)


def test_the_examples_that_are_shown_are_the_real_files():
    shown = [block for page in PAGES for block in blocks_of(page) if (block.name or "").startswith("examples/")]
    assert shown
    for block in shown:
        assert block.text.partition("\n")[2] == (ROOT / block.name).read_text(encoding="utf-8"), block.name


def anchors_of(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in HEADING.findall(prose_of(page))}


@each_page
def test_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = prose_of(PAGES[0])
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []


def settings_by_heading(name):
    """The first column of the tables of settings or keys under each heading of a page."""
    parts = HEADING.split(prose_of(ROOT / "docs" / name))
    found = {}
    for heading, section in zip(parts[1::2], parts[2::2], strict=True):
        rows = "".join(re.findall(r"^\| (?:Setting|Key) \|.*\n((?:\|.*\n)+)", section, re.MULTILINE))
        found[heading] = set(re.findall(r"^\| `([$\w]+)` \|", rows, re.MULTILINE))
    return found


@pytest.mark.parametrize("node_type", SCHEMA["$defs"])
def test_the_reference_has_exactly_the_settings_of(node_type):
    tables = settings_by_heading("nodes.md")
    own = [settings for heading, settings in tables.items() if f"`{node_type}`" in heading]
    assert own, "no heading names this type"
    real = set(SCHEMA["$defs"][node_type]["properties"])
    listed = set().union(*own)
    assert listed - real == set()
    assert real - listed - tables["Every node"] == set()


def test_the_reference_has_exactly_the_top_level_keys():
    listed = settings_by_heading("workflow-file.md")["Top-level keys"]
    real = set(SCHEMA["properties"])
    assert listed - real == set()
    assert real - listed == set()


def test_the_server_page_has_exactly_the_routes(folder):
    listed, method = set(), None
    for cell in re.findall(r"^\| `(.*?)` \|", prose_of(ROOT / "docs" / "server.md"), re.MULTILINE):
        if cell.startswith("/"):
            listed.add(f"{method} {cell}")
        elif " /" in cell:
            listed.add(cell)
        else:  # A table's heading names the method of its rows.
            method = cell
    paths = Server(folder).get("/openapi.json")["paths"]
    assert listed == {f"{method.upper()} {path}" for path in paths for method in paths[path]}


def python_names_by_heading():
    """The names in the first column of each table of the Python reference, each with its parameters."""
    parts = HEADING.split(prose_of(ROOT / "docs" / "python-reference.md"))
    found = {}
    for heading, section in zip(parts[1::2], parts[2::2], strict=True):
        cells = "".join(re.findall(r"^\| (`.*?`) \|", section, re.MULTILINE))
        found[heading.strip("`")] = dict(re.findall(r"`(\w+)(?:\((.*?)\))?`", cells))
    return found


def members_of(kind):
    names = {*kind.__annotations__, *(() if issubclass(kind, dict) else vars(kind))}
    return {name for name in names if not name.startswith("_")}


PYTHON_CLASSES = {
    name: kind
    for name in fanfold.__all__
    if inspect.isclass(kind := getattr(fanfold, name)) and not issubclass(kind, Exception)
}
PYTHON_TABLES = {
    **{name: members_of(kind) for name, kind in PYTHON_CLASSES.items()},
    "Workflow": members_of(fanfold.Workflow)
    - {"plan", "definition", "folders", "functions", "feed", "lined_up_step", "rebuild_output", "recorded"}
    - {"pickler", "is_file", "python_value"},
    "Map options": members_of(MapOptions),
    "Run options": members_of(RunOptions) - members_of(Attachments),
    "Attachments": members_of(Attachments),
    "Step options": members_of(StepOptions),
    "Each options": members_of(EachOptions),
    "Race options": members_of(RaceOptions),
    "File options": members_of(FileOptions),
    "Recorded steps": members_of(Step),
    "The current step": members_of(StepInfo)
    - {"real_costs", "holds_secret", "for_worker", "span_ids", "is_credential", "secrets", "log", "open_log"},
}


def test_the_python_reference_has_exactly_the_public_names():
    tables = python_names_by_heading()
    assert {*tables["Functions"], *tables["Exceptions"], *(PYTHON_CLASSES.keys() & tables)} == set(fanfold.__all__)


@pytest.mark.parametrize("heading", PYTHON_TABLES)
def test_the_python_reference_has_exactly_the_members_of(heading):
    assert set(python_names_by_heading()[heading]) == PYTHON_TABLES[heading]


def test_the_python_reference_has_the_real_parameters():
    tables = python_names_by_heading()
    for heading, owner in {"Functions": fanfold, **PYTHON_CLASSES}.items():
        for name, listed in tables[heading].items():
            if inspect.isfunction(function := getattr(owner, name, None)):
                real = [parameter for parameter in inspect.signature(function).parameters if parameter != "self"]
                assert re.findall(r"\w+", listed) == real, f"{heading}: {name}"
