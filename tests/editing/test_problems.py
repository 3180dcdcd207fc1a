"""What the editor's check finds beyond `fanfold check`: functions and branches that do not exist."""

import json

import pytest

from fanfold.server.editing.drafts import draft_of

MODULES = {
    "steps.py": (
        "raise SystemExit('imported')\n"
        "from helpers import borrowed as lent\n"
        "def fetch(x):\n    global late\n    inner = late = 1\n"
        "try:\n    async def guarded(): ...\nexcept ImportError:\n    first, second = 1, 2\n"
        "class Shop:\n    def __getattr__(self, name): ...\n"
    ),
    "starred.py": "from steps import *\n",
    "lazy.py": "def __getattr__(name): ...\n",
    "made.py": "globals()['anything'] = print\n",
    "broken.py": "def fetch(:\n",
    "package/__init__.py": "raise SystemExit('imported')\n",
    "package/inner.py": "def fetch(x): ...\n",
    "plain/inner.py": "def fetch(x): ...\n",
    "json/data.txt": "",
    "sub/child.yaml": "nodes: {go: {type: python, call: 'steps:fetch'}}\n",
}


@pytest.fixture
def problems(tmp_path):
    for name, text in MODULES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return lambda **document: draft_of(json.dumps(document), tmp_path / "flow.yaml")["problems"]


def python(call, **settings):
    return {"type": "python", "call": call, **settings}


def test_what_may_exist_raises_no_alarm(problems):
    calls = [
        *(f"steps:{name}" for name in ("fetch", "lent", "late", "guarded", "second", "Shop.order")),
        *("starred:anything", "lazy:anything", "made:anything", "package.inner:fetch", "package:inner.fetch"),
        *("plain.inner:fetch", "json:loads", "os.path:join", "math:sqrt", "builtins:str", "hashlib:sha256"),
        *("collections.abc:Sized", "urllib.parse:quote", "pydantic:BaseModel", "fanfold:run", "datetime:date.today"),
    ]
    nodes = {f"n{number}": python(call) for number, call in enumerate(calls)}
    assert problems(nodes=nodes | {"far": python("only_there:fetch", run_in="ray")}) == []


@pytest.mark.parametrize(
    ("call", "message", "fix"),
    [
        ("step:fetch", "there is no module 'step'", "'steps'"),
        ("package.outer:fetch", "there is no module 'package.outer'", "package/outer.py"),
        ("steps:fech", "has no function 'fech'", "'fetch'"),
        ("steps:inner", "has no function 'inner'", "define it there"),
        ("plain.inner:store", "has no function 'store'", "define it there"),
        ("json:lods", "has no function 'lods'", "'loads'"),
        ("broken:fetch", "does not parse", "mend"),
    ],
)
def test_a_missing_module_or_function_is_a_problem_of_its_setting(problems, call, message, fix):
    [problem] = problems(nodes={"go": python(call)})
    assert message in problem["message"]
    assert fix in problem["fix"]
    assert (problem["node"], problem["setting"], problem["is_warning"]) == ("go", "call", False)


def test_nested_steps_and_sub_workflows_are_looked_into(problems):
    gone = python("steps:gone")
    found = problems(
        credentials={"key": gone},
        onFailure=gone,
        nodes={
            "act": python("steps:fetch", undo=gone),
            "ask": {"type": "wait", "remind": {"every": "1h", "step": gone}},
            "child": {"type": "workflow", "file": "sub/child.yaml"},
            "each": {"type": "for_each", "pages": {"step": gone, "next": "null"}},
            "all": {"type": "collect"},
        },
        edges=["act -> ask -> child -> each -> all"],
    )
    assert {(each["entry"], each["setting"], *each["inside"]) for each in found} == {
        ("key", "call"),
        (None, "on_failure", "call"),
        ("act", "undo", "call"),
        ("ask", "remind", "step", "call"),
        ("each", "pages", "step", "call"),
        ("child", "file"),
    }


@pytest.mark.parametrize("holder", ["got", "$var.got", "$input", "$output.both", "$output?.['both']"])
def test_a_branch_that_the_join_lacks_is_a_warning(problems, holder):
    def reading(branch):
        nodes = {name: {"type": "transform", "value": 1} for name in "ab"}
        nodes["both"] = {"type": "join", "save": "got"}
        nodes["done"] = {"type": "end", "value": f"{{{{ {holder}?.branches.{branch} }}}}"}
        found = problems(nodes=nodes, edges=["a, b -> both -> done"])
        return [(each["node"], each["message"], each["is_warning"]) for each in found]

    assert reading("b") == []
    assert reading("c") == [("done", "the join 'both' has no branch 'c'", True)]
