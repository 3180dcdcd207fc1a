"""A flow and a map that were killed under 0.1.0 go on, and what they recorded gets its annotated type."""

import lzma
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STORES = Path(__file__).with_name("stores")
DAY = "datetime.date(2030, 1, 2)"


@pytest.fixture
def go_on(folder):
    shutil.copy(STORES / "old_runs.py", folder.path)
    folder.write("went_on", "")
    folder.write(".fanfold/runs.db", "").write_bytes(lzma.decompress((STORES / "old_runs.db.xz").read_bytes()))

    def run(name):
        command = [sys.executable, "old_runs.py", name]
        done = subprocess.run(command, cwd=folder.path, env=folder.env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines(), done.stderr

    return run


def test_a_flow(go_on):
    lines, warnings = go_on("flow")
    assert lines == ["called finish", f"((Order(id=10, day={DAY}), Receipt(order_id=100)), {{'id': 'none'}})"]
    assert warnings.count("belies the return annotation") == 1


def test_a_map(go_on):
    orders = ", ".join(f"Order(id={number}, day={DAY})" for number in (10, 20, 30))
    assert go_on("map")[0] == ["called place 3", f"[{orders}]"]
