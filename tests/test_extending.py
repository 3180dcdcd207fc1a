"""Other packages add step types, item sources and file formats. Each is installed, and used through the command."""

import datetime
import hashlib
import json
import plistlib
import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
from jsonschema import Draft202012Validator
from support.command_line import PATIENCE_SECONDS
from support.plugins import EXAMPLE, install, install_example, install_from_the_manual, site_of

INJECTION = "x'); DROP TABLE guests; --"
PRELUDE = """
import json
import fanfold

def ended(*arguments, **options):
    try:
        return fanfold.run(*arguments, **options)
    except fanfold.RunFailed as failure:
        return failure.run
"""
PARTS = """
    import os
    from typing import Literal

    from pydantic import field_validator, model_validator

    from fanfold.plugins import *

    class Echo(StepType):
        class Settings(StepSettings):
            value: kinds.Value = optional("Anything.")
            text: kinds.Text = optional("Text.")
            path: kinds.Path = optional("A path.")
            url: kinds.Url = optional("An address.")
            count: kinds.Count = optional("A count.")
            size: kinds.PositiveCount = optional("A size.")
            amount: kinds.Amount = optional("An amount.")
            flag: kinds.Flag = optional("A flag.")
            pause: kinds.FixedDuration = optional("A pause.")
            tags: list[str] = optional("Tags.")
            mode: Literal["a", "b"] = optional("A mode.")

        def run(self, settings, folder):
            return settings

    class Plain(StepType):
        class Settings(StepSettings):
            low: int
            high: int = 0

            @field_validator("high")
            @classmethod
            def is_even(cls, value):
                if value % 2:
                    raise ValueError("it is odd")
                return value

            @model_validator(mode="after")
            def is_in_order(self):
                if self.low > self.high:
                    raise ValueError("`low` is above `high`")
                return self

    class Leaves(ItemSource):
        class Settings(SourceSettings):
            leaves: kinds.Count = optional("How many pages of two items to read.")
            trouble: kinds.LiteralText = optional("What happens at the third page.")

        def read(self, settings, cursor, most):
            page = cursor["page"] if cursor else 0
            with (self.folder / "reads").open("a") as log:
                print(page, file=log)
            if page == 2 and not (self.folder / "mended").exists():
                if settings["trouble"] == "crash":
                    os._exit(9)
                if settings["trouble"] == "raise":
                    raise ConnectionError("page 2 is gone")
                return Chunk([object()])
            return Chunk([2 * page, 2 * page + 1], {"page": page + 1} if page + 1 < settings["leaves"] else None)
"""
MISFITS = """
    from pydantic import BaseModel

    from fanfold.plugins import *

    class Step(StepType):
        Settings = StepSettings

    class Bare(StepType):
        pass

    class WrongBase(StepType):
        Settings = SourceSettings

    class OwnTimeout(StepType):
        class Settings(StepSettings):
            timeout: int = 5

    class Inner(BaseModel):
        size: int

    class Nested(StepType):
        class Settings(StepSettings):
            inner: Inner

    def source(default=None, **annotations):
        fields = {"__module__": __name__, "__annotations__": annotations, **dict.fromkeys(annotations, default)}
        return type("Source", (ItemSource,), {"Settings": type("Settings", (SourceSettings,), fields)})

    OwnLimit, OwnEncoding = source(limited=int, limit=int), source(encoded=int, encoding=str)
    Unnamed, Required = source(other=int), source(required("It is needed."), needed=int)

    class NoComma(FileFormat):
        extensions = ".xml"
"""


def install_parts(folder):
    install(folder, "parts", PARTS, steps={"echo": "Echo", "plain": "Plain"}, sources={"leaves": "Leaves"})


def write_each(folder, name, each, collect=""):
    nodes = f"each: {{type: for_each, {each}}}, keep: {{type: transform, value: '{{{{ $item }}}}'}}"
    folder.write(name, f"nodes: {{{nodes}, all: {{type: collect, {collect}}}}}\nedges: [each -> keep -> all]")


def run_script(folder, code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, cwd=folder.path, env=folder.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    # A statement that has timed out may or may not have ended by the time that the script does.
    assert (done.returncode, re.sub(r"waiting up to .* still finishing.*\n", "", done.stderr)) == (0, "")
    return json.loads(done.stdout)


def test_the_example_is_checked_and_in_the_schema(folder):
    install_example(folder)
    shutil.copy(EXAMPLE / "workflows" / "guests.yaml", folder.path)
    folder.write(
        "bad.yaml",
        """
        nodes:
          a: {type: sql, database: a.db, query: SELECT 1, parms: {}}
          b: {type: sql, database: a.db, query: "SELECT {{ $input }}"}
          c: {type: sqll}
        edges: [a -> b -> c]
        """,
    )
    checked = folder.fanfold("check", "guests.yaml", "bad.yaml")
    said = checked.out + checked.err
    assert checked.code == 2
    for part in ("guests.yaml: ok", "did you mean 'params'?", "cannot hold {{ }}", "did you mean 'sql'?"):
        assert part in said

    schema = folder.fanfold("schema").json
    assert (schema["$defs"]["sql"]["x-role"], schema["$defs"]["sql"]["x-recorded"]) == ("step", True)
    node = {"type": "sql", "database": "a.db", "retries": 1}
    assert Draft202012Validator(schema).is_valid({"nodes": {"a": node | {"query": "SELECT 1"}}})
    assert not Draft202012Validator(schema).is_valid({"nodes": {"a": node}})


def test_the_example_keeps_values_as_data(folder):
    install_example(folder)
    names = ["Ada", "{{ 1 + 1 }}", INJECTION]
    finished = folder.fanfold("run", EXAMPLE / "workflows" / "guests.yaml", "--set", f"names={json.dumps(names)}")
    assert finished.json == [{"name": name} for name in sorted(names)]
    with closing(sqlite3.connect(folder.path / "guests.db")) as database:
        assert {name for (name,) in database.execute("SELECT name FROM guests")} == set(names)


def test_the_example_is_retried_timed_out_and_faked(folder):
    install_example(folder)
    outcomes = run_script(
        folder,
        """
        def outcome(query, fakes={}, **settings):
            node = {"type": "sql", "database": "a.db", "query": query, "retries": 2, "retry_delay": 0, **settings}
            run = ended({"nodes": {"ask": node}}, 7, fakes=fakes)
            return [run.error.type if run.error else run.output, len(run.steps["ask"].attempts)]

        slow = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000000) SELECT count(*) FROM n"
        print(json.dumps([
            outcome("SELECT * FROM absent"),
            outcome("SELECT :unbound"),
            outcome(slow, timeout="20ms"),
            outcome(slow, {"ask": lambda settings: [settings["params"]]}, params={"n": "{{ $input }}"}),
        ]))
        """,
    )
    assert outcomes == [["OperationalError", 3], ["Fatal", 1], ["Timeout", 3], [[{"n": 7}], 1]]


def test_a_retry_of_the_example_waits_for_the_statement_that_timed_out(folder):
    install_example(folder)
    events = run_script(
        folder,
        """
        import contextlib, fanfold_sql
        events = []

        @contextlib.contextmanager
        def noted(database):
            events.append("open")
            with contextlib.closing(database):
                yield database
            events.append("close")

        fanfold_sql.closing = noted
        slow = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000000) SELECT count(*) FROM n"
        node = {"type": "sql", "database": "a.db", "query": slow, "timeout": "20ms", "retries": 1, "retry_delay": 0}
        ended({"nodes": {"ask": node}}, store="none")
        print(json.dumps(events[:3]))
        """,
    )
    assert events == ["open", "close", "open"]


def test_a_step_is_given_just_the_settings_that_were_written(folder):
    install_parts(folder)
    written = {"value": [1], "text": "a", "path": "a/b", "url": "/c", "count": 0, "amount": 0.5, "flag": True}
    written |= {"tags": ["x"], "mode": "b"}
    nodes = {
        "full": {"type": "echo", "size": "{{ 1 + 2 }}", "pause": "2m", "retries": 1, **written},
        "bare": {"type": "echo"},
        "both": {"type": "end", "value": "{{ [$output.full, $output.bare] }}"},
    }
    folder.write("flow.json", json.dumps({"nodes": nodes, "edges": ["full -> bare -> both"]}))
    assert folder.fanfold("run", "flow.json").json == [written | {"size": 3, "pause": 120}, {}]


def test_plain_annotations_and_pydantic_validators_give_ordinary_problems(folder):
    install_parts(folder)
    folder.write(
        "flow.yaml",
        """\
        nodes:
          a: {type: plain, low: "5"}
          b: {type: plain}
          c: {type: plain, low: 0, high: 3}
          d: {type: plain, low: 4, high: 2}
          e: {type: echo, tags: [x, 1]}
        edges: [a -> b -> c -> d -> e]
        """,
    )
    checked = folder.fanfold("check", "flow.yaml")
    assert re.findall(r"flow.yaml:(\d): error: node '\w': (.*)", checked.out + checked.err) == [
        ("2", "`low`: Input should be a valid integer"),
        ("3", "type plain needs `low`"),
        ("4", "`high`: it is odd"),
        ("5", "`low` is above `high`"),
        ("6", "`tags[1]`: Input should be a valid string"),
    ]


def test_a_source_goes_on_from_its_cursor_after_a_crash(folder):
    install_parts(folder)
    write_each(folder, "flow.yaml", "leaves: 4, trouble: crash")
    assert folder.fanfold("run", "flow.yaml").code == 9
    folder.write("mended", "")
    assert folder.fanfold("resume", "last").json == list(range(8))
    assert folder.lines("reads") == ["0", "1", "2", "2", "3"]


def test_what_goes_wrong_in_a_source_or_a_format_fails_its_node(folder):
    install_parts(folder)
    install_from_the_manual(folder)
    write_each(folder, "raises.yaml", "leaves: 4, trouble: raise")
    write_each(folder, "object.yaml", "leaves: 4, trouble: object")
    write_each(folder, "unreadable.yaml", "file: rubbish.plist")
    write_each(folder, "unwritable.yaml", "items: [null]", "to: out.plist")
    folder.write("rubbish.plist", "rubbish")
    raises, not_json, unreadable, unwritable = run_script(
        folder,
        """
        names = "raises", "object", "unreadable", "unwritable"
        errors = [ended(f"{name}.yaml", store="none").error for name in names]
        print(json.dumps([f"{error.address}: {error.type}: {error.message}" for error in errors]))
        """,
    )
    assert raises == "each: ConnectionError: page 2 is gone"
    assert not_json.startswith("each: ValueError: what `leaves` gave: items[0] ")
    assert unreadable.endswith("rubbish.plist: is not a property list; export it again")
    assert unwritable.startswith("all: TypeError: ")
    assert list(folder.path.glob("*out.plist*")) == []


def test_the_source_and_the_format_of_the_manual(folder):
    install_from_the_manual(folder)
    write_each(folder, "write.yaml", "days: 2500, since: '2020-02-28'", "to: days.plist")
    assert folder.fanfold("run", "write.yaml").json["count"] == 2500
    days = [str(datetime.date(2020, 2, 28) + datetime.timedelta(day)) for day in range(2500)]
    assert plistlib.loads((folder.path / "days.plist").read_bytes()) == days

    (folder.path / "days.data").write_bytes(plistlib.dumps([*days, datetime.datetime(2030, 1, 2, 3, 4)]))
    write_each(folder, "read.yaml", "file: days.data, format: plist")
    assert folder.fanfold("run", "read.yaml").json == [*days, "2030-01-02T03:04:00"]


FORMATS = """
    import io

    from fanfold.plugins import FileFormat

    class Freed(FileFormat):
        extensions = (".md",)
        def write(self, results, file):
            io.TextIOWrapper(file, "utf-8").writelines(f"- {result}\\n" for result in results)

    class Closed(FileFormat):
        extensions = (".rst",)
        def write(self, results, file):
            with io.TextIOWrapper(file, "utf-8") as text:
                text.writelines(f"- {result}\\n" for result in results)

    class Marked(FileFormat):
        extensions = (".geo.json", ".XML", ".json")
        def items(self, file, settings): yield "marked"
        def write(self, results, file): file.write(b"marked")
"""


def install_formats(folder):
    install(folder, "formats", FORMATS, formats={"freed": "Freed", "closed": "Closed", "marked": "Marked"})


@pytest.mark.parametrize("name", ["out.md", "out.rst"])
def test_a_format_may_wrap_its_file_and_close_it(folder, name):
    install_formats(folder)
    write_each(folder, "flow.yaml", "range: 2", f"to: {name}")
    digest = folder.fanfold("run", "flow.yaml").json["sha256"]
    assert ((folder.path / name).read_bytes(), digest) == (b"- 0\n- 1\n", hashlib.sha256(b"- 0\n- 1\n").hexdigest())


def test_a_write_that_fails_as_a_formats_wrapper_is_freed_fails_the_node(folder):
    install_formats(folder)
    write_each(folder, "flow.yaml", "range: 100", "to: out.md")
    folder.write("out.md", "earlier")
    message = run_script(
        folder,
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(json.dumps(ended("flow.yaml", store="none").error.message))
        """,
    )
    assert message.endswith("out.md: cannot be written: File too large")
    assert folder.lines("out.md") == ["earlier"]


@pytest.mark.parametrize(("name", "items"), [("a.Geo.json", ["marked"]), ("a.xml", ["marked"]), ("a.json", [0])])
def test_the_longest_extension_chooses_the_format_in_any_case(folder, name, items):
    install_formats(folder)
    write_each(folder, "write.yaml", "range: 1", f"to: {name}")
    write_each(folder, "read.yaml", f"file: {name}")
    assert folder.fanfold("run", "write.yaml").code == 0
    assert (folder.lines(name) == items) == (name != "a.json")
    assert folder.fanfold("run", "read.yaml").json == items


def test_plug_ins_that_do_not_fit_are_left_out_with_a_warning(folder):
    misfits = {
        "steps": {
            "http": ("Step", "the name is taken"),
            "collect": ("Step", "the name is taken"),
            "forEach": ("Step", "not in snake_case"),
            "absent": ("Absent", "has no attribute 'Absent'"),
            "function": ("source", "not a subclass of fanfold.plugins.StepType"),
            "bare": ("Bare", "has no attribute 'Settings'"),
            "wrong_base": ("WrongBase", "a step takes StepSettings"),
            "own_timeout": ("OwnTimeout", "already has a setting `timeout`"),
            "nested": ("Nested", "cannot be a model"),
        },
        "sources": {
            "step": ("Step", "not a subclass of fanfold.plugins.ItemSource"),
            "limited": ("OwnLimit", "already has a setting `limit`"),
            "encoded": ("OwnEncoding", "already has a setting `encoding`"),
            "unnamed": ("Unnamed", "must include `unnamed`"),
            "needed": ("Required", "must all be optional"),
        },
        "formats": {"csv": ("NoComma", "the name is taken"), "xml": ("NoComma", "a tuple such as ('.xml',)")},
    }
    points = {group: {name: part for name, (part, _) in parts.items()} for group, parts in misfits.items()}
    install(folder, "misfits", MISFITS, **points)
    install(folder, "broken", "import a_missing_driver", steps={"broken": "Step"})
    install(folder, "quitter", "raise SystemExit('no licence')", formats={"quitter": "Format"})
    reasons = {name: reason for parts in misfits.values() for name, (_, reason) in parts.items()}
    reasons |= {"broken": "No module named 'a_missing_driver'", "quitter": "no licence"}

    folder.write("rows.csv", "n\n1\n2\n")
    write_each(folder, "flow.yaml", "file: rows.csv, limit: 1, encoding: utf-8")
    finished = folder.fanfold("run", "flow.yaml")
    assert finished.json == [{"n": "1"}]
    assert "Traceback" not in finished.err
    warnings = re.findall(r"the plug-in '(\w+)' in fanfold.\w+ is left out: (.*)", finished.err)
    assert sorted(name for name, _ in warnings) == sorted(reasons)
    assert [(name, said) for name, said in warnings if reasons[name] not in said] == []

    with_misfits = folder.fanfold("schema").json
    shutil.rmtree(site_of(folder))
    assert with_misfits == folder.fanfold("schema").json


def test_a_run_whose_plug_ins_are_gone_is_shown_and_goes_on_when_they_are_back(folder):
    install_parts(folder)
    folder.write(
        "flow.yaml",
        """
        nodes:
          first: {type: echo, text: kept}
          each: {type: for_each, leaves: 3, trouble: crash}
          all: {type: collect}
        edges: [first -> each -> all]
        """,
    )
    assert folder.fanfold("run", "flow.yaml").code == 9
    away = site_of(folder).rename(folder.path / "away")

    assert [run["status"] for run in folder.fanfold("runs", "--json").json] == ["interrupted"]
    assert "interrupted" in folder.fanfold("show", "last").out
    assert folder.fanfold("show", "last", "first", "--json").json["output"] == {"text": "kept"}
    refused = folder.fanfold("resume", "last")
    assert (refused.code, "no longer loads" in refused.err) == (2, True)
    assert re.search(r"unknown type 'echo'\n.*\n *fix: install the package that adds it", refused.err)
    assert re.search(r"no setting 'trouble'\n.*\n *fix: remove it, or install the package", refused.err)

    away.rename(folder.path / ".site")
    folder.write("mended", "")
    assert folder.fanfold("resume", "last").json == list(range(6))


CLUMSY = """
    from fanfold import Engine
    from fanfold.plugins import FileFormat, StepSettings, StepType

    class Words(FileFormat):
        extensions = (".words",)
        def items(self, file, settings): return iter(file.read().decode().split())

    class Stuck(StepType):
        Settings = StepSettings
        def run(self, settings, folder): return "done"
        async def close(self): raise OSError("stuck")

    class Unmade(Stuck):
        def __init__(self): raise OSError("no licence")
"""


def test_a_plug_in_may_import_the_engine_and_fail_to_open_or_close(folder):
    install(folder, "clumsy", CLUMSY, steps={"stuck": "Stuck", "unmade": "Unmade"}, formats={"words": "Words"})
    folder.write("in.words", "a b")
    flow = "nodes: {each: {type: for_each, file: in.words}, s: {type: %s}, all: {type: collect}}"
    flow += "\nedges: [each -> s -> all]"
    closed, unmade = (folder.fanfold("run", folder.write("flow.yaml", flow % name)) for name in ("stuck", "unmade"))
    assert (closed.json, "failed to close" in closed.err, "Traceback" in closed.err) == (["done", "done"], True, False)
    assert (unmade.code, "node 's': no licence" in unmade.err) == (2, True)
