"""What changes a function's fingerprints and the digest of a partial's data, and what leaves them alone."""

import dataclasses
import datetime
import decimal
import enum
import importlib.util
import itertools
import json
import operator
import os
import re
import subprocess
import sys
import threading
import uuid
from functools import partial
from pathlib import Path

import msgspec
import pytest

from fanfold.base.fixed_data import digest_of_fixed_data
from fanfold.base.function_fingerprints import Fingerprints, differences, fingerprints_of
from fanfold.base.importing import import_beside

SAME = ([], [])
DECORATORS = """
import functools
def bare(function):
    def wrapper(*args): return function(*args)
    return wrapper
def scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args): return function(*args) * factor
        return wrapper
    return decorate
"""
SCORER = """
import functools
class Base:
    def round(self, x): return x + 10
class Scorer(Base):
    WEIGHTS = {"a": 20}
    def __init__(self, region): self.region, self.calls, self.log = region, 0, []
    def score(self, x):
        self.calls += 1
        self.log.append(x)
        return self.round(x) * self.weight * self.slow
    __call__ = score
    @property
    def weight(self): return self.WEIGHTS["a"] + 30
    @functools.cached_property
    def slow(self): return 1
    def unused(self): return 40
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import text as `tasks`, from a new folder each time."""
    numbers = itertools.count()
    (tmp_path / "decorators.py").write_text(DECORATORS)
    monkeypatch.syspath_prepend(tmp_path)

    def load(text):
        path = tmp_path / str(next(numbers)) / "tasks.py"
        path.parent.mkdir()
        path.write_text(text)
        spec = importlib.util.spec_from_file_location("tasks", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "tasks", module)
        spec.loader.exec_module(module)
        return module

    yield load
    sys.modules.pop("decorators", None)


def edited(load, text, old, new):
    assert old in text
    return differences(fingerprints_of(load(text).f), fingerprints_of(load(text.replace(old, new)).f))


def test_comments_docstrings_layout_and_other_code_change_nothing(load):
    before = "N = 5\nclass C:\n  a = 1\ndef f(x):\n  try: return [x, N, C, 'a']\n  finally: pass"
    after = 'def g(): ...\ndef f(x):\n "Doc."\n try:\n  return [x,  # Why.\n N, C, "a"]\n finally:\n  pass\nN = (5)\n'
    after += 'class C:\n "Doc."\n a = 1'
    assert fingerprints_of(load(before).f) == fingerprints_of(load(after).f)


@pytest.mark.parametrize(
    ("text", "source", "data"),
    [
        ("def f(x): return x + 1", ["f"], []),
        ("async def f(x): return x + 1", ["f"], []),
        ("def g(): return 1\ndef h(): return g() + h()\ndef f(): return [h() for _ in 'a']", ["g"], []),
        ("LIMIT = 1\ndef f(): return LIMIT", ["LIMIT"], ["LIMIT"]),
        ("LIMIT = 1\ndef f(limit=LIMIT): return limit", ["LIMIT"], ["LIMIT", "limit"]),
        ("PROMPTS = {'a': 1}\ndef f(): return PROMPTS", ["PROMPTS"], []),
        ("PROMPTS = {}\nPROMPTS['a'] = 1\ndef f(): return PROMPTS", ["PROMPTS"], []),
        ("def g(): return 1\nBY_NAME = {'g': g}\ndef f(): return BY_NAME", ["g"], []),
        ("class C:\n def m(self): return 1\ndef f(): return C().m()", ["C.m"], []),
        ("class f:\n def __init__(self): self.a = 1", ["f.__init__"], []),
        ("import dataclasses\n@dataclasses.dataclass\nclass R:\n a: int = 1\ndef f(r: R): ...", ["R"], ["R.a"]),
        ("def g(): return 1\ndef f(x, use=g): return use()", ["g"], []),
        ("def make(factor): return lambda x: x * factor\nf = make(1)", [], ["factor"]),
        ("def make(steps): return lambda: steps\nf = make([lambda: 0, lambda: 1])", ["steps[1]"], []),
        ("f, g = lambda: 1, lambda: 0", ["<lambda>"], []),
        ("f, g = lambda: 0, lambda: 1", [], []),
        ("f = (lambda: 0, lambda: 3, lambda: 4)[1]", ["<lambda>"], []),
        ("import functools\n@functools.cache\ndef f(): return 1", ["f"], []),
        ("import functools\n@functools.cache\ndef g(): return 1\ndef f(): return g()", ["g"], []),
        ("from decorators import *\n@bare\ndef f(): return 1", ["f"], []),
        ("from decorators import *\n@bare\ndef g(): return 1\ndef f(): return g()", ["g"], []),
        ("from decorators import *\n@scaled(3)\ndef f(): return 1", ["f"], []),
        ("from decorators import *\ndef g(): ...\nf = scaled(1)(g)", [], ["factor"]),
        ("class D:\n def __init__(s, g): s.g = g\n def __call__(s): s.g()\n@D\ndef f(): return 1", ["f"], []),
        ("from functools import partial\ndef g(a): return 1\nf = partial(g, 0)", ["g"], []),
        ("from functools import partial\ndef g(a): ...\nf = partial(g, 1)", [], []),
        ("from functools import partial\nf = partial(sorted, key=lambda x: x[1])", ["key"], []),
    ],
)
def test_an_edit_is_named(load, text, source, data):
    assert edited(load, text, "1", "2") == (source, data)


@pytest.mark.parametrize("made", ["Scorer('eu').score", "Scorer('eu')", "functools.partial(Scorer('eu').score, 0)"])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("10", "11", (["Base.round"], [])),
        ("20", "21", (["Scorer"], [])),
        ("30", "31", (["Scorer.weight"], [])),
        ("40", "41", SAME),
        ("'eu'", "'us'", ([], ["self.region"])),
    ],
)
def test_a_bound_object(load, made, old, new, expected):
    assert edited(load, f"{SCORER}\nf = {made}", old, new) == expected


def test_helpers_that_swap_places(load):
    text = "def a(): ...\ndef b(): ...\ndef make(first, then): return lambda: then(first())\nf = make(a, b)"
    assert edited(load, text, "(a, b)", "(b, a)") == (["first", "then"], [])


def test_a_value_from_outside_is_only_data_and_is_not_kept_in_clear(load, monkeypatch):
    found = []
    for token in ("first-secret", "second-secret"):
        monkeypatch.setenv("TOKEN", token)
        found.append(fingerprints_of(load("import os\nTOKEN = os.environ['TOKEN']\ndef f(): return TOKEN").f))
    assert differences(*found) == ([], ["TOKEN"])
    stored = msgspec.json.encode(found[0])
    assert b"secret" not in stored
    assert msgspec.json.decode(stored, type=Fingerprints) == found[0]


def test_what_a_run_changes_does_not_count(load):
    text = """
calls, cache, count, client = [], {}, 0, None
def connect():
    global count, client
    count, client = count + 1, Scorer("eu")
def make():
    total = 0
    def f(x, seen=[]):
        nonlocal total
        total += x
        calls.append(x), seen.append(x), cache.setdefault(x, x), connect()
        return client.score(x), count
    return f
"""
    module = load(SCORER + text)
    for function in (module.make(), module.Scorer("eu").score):
        before = fingerprints_of(function)
        function(1)
        assert fingerprints_of(function) == before


def test_an_attribute_that_is_copied_to_another_object_still_counts(load):
    text = "class C:\n def m(self, row): row.region = self.region\nc = C()\nc.region = 1\nf = c.m"
    assert edited(load, text, "1", "2") == ([], ["self.region"])


def test_an_attribute_that_only_building_the_object_assigns_still_counts(load):
    text = """
class Client:
    def __init__(self, key): self.set_up(key)
    def set_up(self, key): self.key, self.last = key, None
    @property
    def key(self): return self._key
    @key.setter
    def key(self, key): self._key = key
    def ask(self, x): self.last = x, self.key
f = Client(1).ask
"""
    assert edited(load, text, "1", "2") == ([], ["self._key"])
    ask = load(text).f
    before = fingerprints_of(ask)
    ask(0)
    assert fingerprints_of(ask) == before


@pytest.mark.parametrize(
    "text",
    [
        "def f(): return 1",
        "def f(a=1): return a",
        "N = 1\ndef f(): return N",
        "P = {'a': 1}\ndef f(): return P",
        "class C:\n P = {'a': 1}\ndef f(): return C",
    ],
)
def test_a_file_that_is_edited_after_the_import(load, text):
    new = fingerprints_of(load(text.replace("1", "2")).f)
    module = load(text)
    Path(module.__file__).write_text(text.replace("1", "2"))
    assert fingerprints_of(module.f).source != new.source


def test_a_comment_that_is_added_after_the_import_and_a_file_that_is_broken(load):
    text = "def f(): return 1"
    expected, commented, broken = fingerprints_of(load(text).f), load(text), load(text)
    Path(commented.__file__).write_text(f"# Why.\n{text}")
    Path(broken.__file__).write_text("def f(")
    assert fingerprints_of(commented.f) == expected
    assert list(fingerprints_of(broken.f).source) == ["f"]


def test_a_module_beside_a_workflow_is_known_as_it_was_imported(load, tmp_path):
    text = "P = dict(a=1)\nclass C: ...\ndef f(): return P, C"
    (tmp_path / "flow").mkdir()
    (tmp_path / "flow/beside.py").write_text(text)
    module = import_beside("beside", tmp_path / "flow")
    (tmp_path / "flow/beside.py").write_text(text.replace("1", "2"))
    assert fingerprints_of(module.f) == fingerprints_of(load(text).f)


def test_code_without_source():
    def executed(text):
        exec(text, namespace := {})
        return fingerprints_of(namespace["f"])

    text = "def g(): return 1\ndef f(x):\n try: return g()\n except OSError: pass"
    moved = '\n\ndef f(x):\n "Doc."\n try:\n  return g()\n except OSError:\n  pass\ndef g():\n return 1'
    assert executed(text) == executed(moved)
    assert differences(executed(text), executed(text.replace("1", "2"))) == (["g"], [])


def test_built_in_callables_are_told_apart():
    callables = [len, abs, int, str, str.upper, str.lower, json.loads, json.dumps, "a{}".format, "b{}".format]
    callables += [operator.itemgetter(0), operator.itemgetter(1), re.compile("a").match, re.compile("b").match]
    callables += [Path("a").read_text, Path("b").read_text]
    assert len({msgspec.json.encode(fingerprints_of(each)) for each in callables}) == len(callables)


def test_no_property_is_run():
    asked = []

    class Lazy:
        __class__ = size = property(lambda self: asked.append("property"))

        def __getattr__(self, name):
            asked.append(name)

        def __call__(self):
            return self.size

    lazy = Lazy()
    for function in (lazy, lazy.__call__, lambda: lazy, partial(print, lazy, [lazy])):
        assert fingerprints_of(function).source
        digest_of_fixed_data(function)
    assert asked == []


PROGRAM = """
import dataclasses, enum, functools
from fanfold.base.fixed_data import digest_of_fixed_data
from fanfold.base.function_fingerprints import fingerprints_of
class Colour(enum.Enum):
    RED = 1
@dataclasses.dataclass(frozen=True)
class Settings:
    tags: frozenset
    colour: Colour
SETTINGS = Settings(frozenset("abcdef"), Colour.RED)
def f(x): return x in {"a", "b", "c", "d"}, SETTINGS
print(fingerprints_of(f), digest_of_fixed_data(functools.partial(f, {"p", "q", "r"}, SETTINGS, f)))
"""


def printed(folder, seed, *arguments, stdin=None):
    env = {**os.environ, "PYTHONHASHSEED": str(seed)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True, text=True, check=True).stdout


def test_other_processes_agree(tmp_path):
    (tmp_path / "tasks.py").write_text(PROGRAM)
    assert printed(tmp_path, 1, "tasks.py") == printed(tmp_path, 2, "-c", "import tasks")
    assert printed(tmp_path, 3, "-c", PROGRAM) == printed(tmp_path, 4, "-c", PROGRAM)
    assert printed(tmp_path, 5, stdin=PROGRAM) != printed(tmp_path, 5, stdin=PROGRAM.replace('"d"', '"e"'))


def test_notebook_cells(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    program = """
from IPython.core.interactiveshell import InteractiveShell
from fanfold.base.function_fingerprints import differences, fingerprints_of
shell = InteractiveShell.instance()
def after(cell):
    shell.run_cell(cell, store_history=True)
    return fingerprints_of(shell.user_ns.get("f"))
after("P = {'a': 1}")
first = after("def f(): return P")
for cell in "# Why.\\ndef f():\\n return P", "P = {'a': 2}", "def f(): return [P]":
    print(differences(first, after(cell))[0])
"""
    assert printed(tmp_path, 0, "-c", program).splitlines() == ["[]", "['P']", "['P', 'f']"]


@dataclasses.dataclass
class Job:
    size: int
    client: object = None


Size = enum.IntEnum("Size", {"SMALL": 1, "LARGE": 2})
MAKERS = {
    "builtins": lambda _, n: [{"a": (n, b"x")}],
    "collections": lambda module, n: {n, module.namedtuple("Pair", "a")(0)},
    "decimal": lambda _, n: decimal.Decimal(n),
    "pathlib": lambda _, n: Path(str(n)),
    "datetime": lambda _, n: datetime.datetime(2020, 1, n, tzinfo=datetime.UTC),
    "enum": lambda _, n: Size(n),
    "uuid": lambda _, n: uuid.UUID(int=n),
    "json": lambda _, n: (json.loads, json.dumps)[n - 1],
    "functools": lambda _, n: partial(print, n),
    "dataclasses": lambda _, n: Job(n, threading.Lock()),
    "threading": lambda _, n: {"lock": threading.Lock(), "sizes": [object(), n]},
    "pydantic": lambda module, n: module.create_model("M", key=(module.SecretStr, ...))(key=str(n)),
    "numpy": lambda module, n: module.array([0, n]),
    "pandas": lambda module, n: module.DataFrame({"a": [0.5], "b": [str(n)]}),
    "polars": lambda module, n: module.DataFrame({"a": [n]}),
    "pyarrow": lambda module, n: module.table({"a": [n]}),
}


@pytest.mark.parametrize("name", MAKERS)
def test_the_data_that_a_partial_has_fixed(name):
    module = pytest.importorskip(name)
    first, again, other = (digest_of_fixed_data(partial(print, value=MAKERS[name](module, n))) for n in (1, 1, 2))
    assert first == again != other


def test_plain_arguments_and_objects_are_no_fixed_data():
    lock = threading.Lock()
    for call in (print, "tasks:f", partial(print, 1, "a", None, end=1.5), partial(print, lock, [lock], {"a": lock})):
        assert digest_of_fixed_data(call) == ""


def test_a_partial_inside_a_partial():
    def nested(value):
        inner = partial(Job(1).__eq__, value)
        inner.note = "This keeps Python from merging the two."
        return digest_of_fixed_data(partial(inner, 0))

    assert nested(1) == nested(1) != nested(2)


def test_data_that_holds_itself_or_is_too_deep():
    loop, deep = [1], []
    loop.append(loop)
    for _ in range(5000):
        deep = [deep]
    assert digest_of_fixed_data(partial(print, loop, deep))
