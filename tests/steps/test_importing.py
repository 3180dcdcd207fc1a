"""Finding `module:function` beside a workflow, apart from the rest of the process."""

import importlib
import os
import random
import sys

import pytest

from fanfold.base.importing import forget_if_edited
from fanfold.errors import StepError
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction, step_error


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def call(name, folder, argument=None):
    return PythonFunction(name, folder).invoke(argument, Passing())


def refusal(name, folder):
    with pytest.raises(StepError) as caught:
        PythonFunction(name, folder)
    assert not caught.value.is_retryable
    return caught.value


@pytest.fixture
def host_import(monkeypatch):
    """Import as the program around fanfold would, and forget it afterwards."""
    tops = set()

    def load(name, folder):
        tops.add(name.partition(".")[0])
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            return importlib.import_module(name)

    yield load
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]


def test_two_folders_keep_their_own_modules_and_siblings(tmp_path):
    steps = "import early\ndef who():\n    from late import NAME\n    return early.NAME, NAME"
    path_before = list(sys.path)
    functions = []
    for name in "ab":
        files = {"steps.py": steps, "early.py": f"NAME = '{name}'", "late.py": f"NAME = '{name}'"}
        functions.append(PythonFunction("steps:who", write(tmp_path / name, files)))
    assert [function.invoke(None, Passing()) for function in functions] == [("a", "a"), ("b", "b")]
    assert sys.path == path_before
    assert not {"early", "late"} & set(sys.modules)
    assert "no module 'early'" in refusal("early:who", tmp_path).message


def test_a_file_named_like_a_standard_module_neither_hides_it_nor_is_hidden(tmp_path):
    write(tmp_path, {"random.py": "import random\ndef pick(items): return 'mine', random.choice(items)"})
    assert call("random:pick", tmp_path, [7]) == ("mine", 7)
    assert sys.modules["random"] is random


def test_the_hosts_module_of_the_same_name_is_not_used(tmp_path, host_import):
    host = host_import("jobs", write(tmp_path / "host", {"jobs.py": "def who(): return 'host'"}))
    folder = write(tmp_path / "flow", {"jobs.py": "def who(): return 'flow'", "s.py": "from jobs import who"})
    assert call("jobs:who", folder) == call("s:who", folder) == "flow"
    assert sys.modules["jobs"] is host


@pytest.mark.parametrize(
    ("host_name", "folder", "name"),
    [("tally", "", "tally"), ("shop.tally", "shop", "tally"), ("shop.tally", "", "shop.tally")],
)
@pytest.mark.parametrize("is_regular_package", [True, False])
def test_a_file_that_the_host_imported_is_shared(tmp_path, host_import, host_name, folder, name, is_regular_package):
    write(tmp_path, {host_name.replace(".", "/") + ".py": "seen = []\nadd = seen.append"})
    write(tmp_path, {"shop/__init__.py": ""} if is_regular_package else {})
    write(tmp_path / folder, {"other.py": f"import {name}\nadd = {name}.add"})
    host = host_import(host_name, tmp_path)
    call(f"{name}:add", tmp_path / folder, 1)
    call("other:add", tmp_path / folder, 2)
    assert host.seen == [1, 2]


def test_a_file_that_the_host_imports_later_is_shared(tmp_path, monkeypatch, host_import):
    monkeypatch.syspath_prepend(write(tmp_path, {"tally.py": "seen = []\nadd = seen.append"}))
    call("tally:add", tmp_path, 1)
    assert host_import("tally", tmp_path).seen == [1]


@pytest.mark.parametrize("init", [{}, {"lib/__init__.py": ""}])
def test_every_form_of_import_reaches_one_copy_of_a_package(tmp_path, init):
    steps = """
import lib.state
import lib.state as aliased
from lib import state
from . import state as relative
class Job:
    @staticmethod
    def copies():
        return len({id(module) for module in (lib.state, aliased, state, relative)})
"""
    write(tmp_path, {"lib/steps.py": steps, "lib/state.py": "", **init})
    assert call("lib.steps:Job.copies", tmp_path) == 1


def test_a_module_is_run_once_and_siblings_may_import_each_other(tmp_path):
    write(tmp_path, {"a.py": "import b\nseen = []\nadd = seen.append", "b.py": "import a\nget = lambda: a.seen"})
    call("a:add", tmp_path, 1)
    assert call("b:get", tmp_path) == [1]


def test_a_data_folder_hides_no_package(tmp_path):
    write(tmp_path, {"json/rows.json": "[]", "steps.py": "from json import dumps"})
    assert call("steps:dumps", tmp_path, [1]) == call("json:dumps", tmp_path, [1]) == "[1]"


def test_a_module_written_after_a_refusal_is_found(tmp_path):
    refusal("steps:one", tmp_path)
    write(tmp_path, {"steps.py": "def one(): return 1"})
    assert call("steps:one", tmp_path) == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"steps.py", "__pycache__"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("steps:fecth", "steps.py has no 'fecth'; did you mean 'fetch'?"),
        ("steps:Api.gte", "steps:Api has no 'gte'; did you mean 'get'?"),
        ("stpes:fetch", "did you mean 'steps'?"),
        ("steps.py:fetch", "leave out the .py"),
        ("steps.fetch", "write module:function"),
        ("../steps:fetch", "write module:function"),
        ("steps:LIMIT", "of type int, not a function"),
        ("sub.gone:fetch", "put sub/gone.py there"),
    ],
)
def test_a_wrong_call_says_the_fix(tmp_path, name, expected):
    write(tmp_path, {"steps.py": "LIMIT = 1\ndef fetch(): ...\nclass Api:\n    def get(): ..."})
    assert expected in refusal(name, tmp_path).message


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import not_installed_anywhere", "ModuleNotFoundError"),
        ("from helpers import gone", "ImportError"),
        ("def f(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
    ],
)
def test_an_error_at_import_shows_only_the_users_code(tmp_path, source, kind):
    error = refusal("steps:f", write(tmp_path, {"steps.py": f"\n{source}\n", "helpers.py": ""}))
    assert error.type == kind
    assert error.message.startswith("importing 'steps' failed")
    assert 'steps.py", line 2' in error.traceback and source in error.traceback
    assert error.traceback.count("File ") == 1
    assert "_fanfold" not in error.message + error.traceback


def test_an_attribute_that_fails_to_load_is_a_step_error(tmp_path):
    write(tmp_path, {"steps.py": "class Lazy:\n    f = property(lambda _: 1 / 0)\nlazy = Lazy()"})
    assert refusal("steps:lazy.f", tmp_path).type == "ZeroDivisionError"


def test_messages_do_not_show_the_private_package(tmp_path):
    write(tmp_path, {"steps.py": "import helpers\ndef f(): helpers.gone", "helpers.py": ""})
    with pytest.raises(AttributeError) as caught:
        call("steps:f", tmp_path)
    assert step_error(caught.value).message == "module 'helpers' has no attribute 'gone'"


def test_postponed_annotations_are_resolved_in_the_module(tmp_path):
    steps = """from __future__ import annotations
import dataclasses, datetime, typing
if typing.TYPE_CHECKING:
    from nowhere import Client
def year(order: Order, client: Client = None) -> Client:
    return order.lines[0].day.year
@dataclasses.dataclass
class Order:
    lines: list[Line]
@dataclasses.dataclass
class Line:
    day: datetime.date
"""
    assert call("steps:year", write(tmp_path, {"steps.py": steps}), {"lines": [{"day": "2020-01-02"}]}) == 2020


def test_an_edit_to_any_file_is_taken_even_with_the_same_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    steps = "from parts import helper\ncalls = []\ndef step():\n    calls.append(1)\n    return helper.N, len(calls)"
    files = {"steps.py": steps, "parts/__init__.py": "", "parts/helper.py": "N = 1"}
    folder, other = write(tmp_path / "a", files), write(tmp_path / "b", files)
    earlier = PythonFunction("steps:step", folder)
    assert call("steps:step", folder) == call("steps:step", other) == (1, 1)
    forget_if_edited(folder)
    assert call("steps:step", folder) == (1, 2)
    helper = folder / "parts/helper.py"
    before = helper.stat()
    helper.write_text("N = 2")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    forget_if_edited(folder)
    assert call("steps:step", folder) == (2, 1)
    assert earlier.invoke(None, Passing()) == (1, 3)
    assert call("steps:step", other) == (1, 2)
    helper.unlink()
    forget_if_edited(folder)
    assert "cannot import name 'helper'" in refusal("steps:step", folder).message


def test_a_traceback_quotes_the_edited_line(tmp_path):
    for name in ("first", "other"):
        write(tmp_path, {"steps.py": f"def step():\n    return {name}"})
        forget_if_edited(tmp_path)
        with pytest.raises(NameError) as caught:
            call("steps:step", tmp_path)
        assert f"return {name}" in step_error(caught.value).traceback
