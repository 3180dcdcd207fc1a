"""The reference's examples give the answers that it shows, and it lists exactly what exists."""

import json
import re
from pathlib import Path

import pytest

from fanfold.base.values import same
from fanfold.expr import ExpressionError, compile_expression, compile_template, functions

PAGE = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
COMPILERS = {"js": compile_expression, "handlebars": compile_template}
EXAMPLES = [(kind, line) for kind, block in BLOCKS if kind != "json" for line in block.splitlines()]


@pytest.mark.parametrize(("kind", "line"), EXAMPLES)
def test_example(kind, line, scope):
    source, answer = map(str.strip, line.split(" // "))
    template = COMPILERS[kind](source)
    data = scope(variables=json.loads(dict(BLOCKS)["json"]))
    if answer.startswith("error: "):
        with pytest.raises(ExpressionError, match=re.escape(answer.removeprefix("error: "))):
            template.evaluate(data)
    else:
        assert same(template.evaluate(data), json.loads(answer))


def test_the_table_of_functions_is_complete():
    section = PAGE.partition("## Functions")[2].partition("\n## ")[0]
    rows = {owner: names.split() for owner, names in re.findall(r"^\| `?([\w.]+)`? \| `(.*)` \|$", section, re.M)}
    for owner, kind in {"Text": str, "Lists": list, "Numbers": float, "Objects": dict}.items():
        assert set(rows.pop(owner)) == {name for name, kinds in functions.METHODS.items() if kind in kinds}
    listed = {owner.removeprefix("Global") + name for owner, names in rows.items() for name in names}
    assert listed == {*functions.FUNCTIONS, *functions.CONSTANTS}
