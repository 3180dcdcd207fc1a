"""A command imports only what it has a use for."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, sys
from fanfold.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def imported_by_check(folder, expression):
    (folder / "flow.yaml").write_text(f"nodes: {{only: {{type: transform, value: '{{{{ {expression} }}}}'}}}}")
    command = [sys.executable, "-c", PROGRAM, "check", "flow.yaml"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.split()


def test_check_needs_no_engine(tmp_path):
    assert "fanfold.engine.engine" not in imported_by_check(tmp_path, "$input")


@pytest.mark.parametrize(("expression", "is_parsed"), [("$input.order.id", False), ("$input.count + 1", True)])
def test_a_plain_path_needs_no_parser(tmp_path, expression, is_parsed):
    assert ("lark" in imported_by_check(tmp_path, expression)) == is_parsed
