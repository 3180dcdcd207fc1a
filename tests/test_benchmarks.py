"""The benchmarks measure what they say. These install no peer, and assert nothing about how fast fanfold is."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"benchmarks.{name}")


def test_a_repeat_fails_if_it_makes_a_call(tmp_path):
    (tmp_path / "forgetful.py").write_text(
        "from benchmarks.subjects import harness, steps\n"
        "harness.report(harness.measure_again(lambda: [steps.double_once(x) for x in range(3)]))\n"
    )
    argv = [sys.executable, "forgetful.py", "repeat", "3", "0"]
    ended = subprocess.run(argv, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "the call for 0 was made again" in ended.stderr


def test_fanfolds_repeats_make_no_call():
    argv = [sys.executable, "-m", "benchmarks", "repeat", "cached", "--no-peers", "--shrink=1000", "--repeats=1"]
    ended = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "fanfold.map, repeat of 10:" in ended.stderr
    assert "fanfold.map, cached of 10:" in ended.stderr


def test_the_slow_disk_reaches_the_store(module):
    cases, processes = module("cases"), module("processes")
    if missing := processes.what_is_missing(cases.SLOW_FANFOLD):
        pytest.skip(missing)
    result = processes.measure(Path(sys.executable), cases.Case(cases.SLOW_FANFOLD, "chain", 20), 0)
    assert result.figures["seconds"] >= 20 * 0.005


def test_a_peer_that_is_cut_off_has_a_network_of_its_own_with_loopback(module):
    namespace = module("namespace")
    if missing := namespace.what_is_missing():
        pytest.skip(missing)
    program = (
        "import os, socket\n"
        "with socket.create_server(('127.0.0.1', 0)) as server, socket.create_connection(server.getsockname()):\n"
        "    print(end=os.readlink('/proc/self/ns/net'))\n"
    )
    inside = subprocess.check_output(namespace.cut_off([sys.executable, "-c", program]), text=True)
    assert inside.startswith("net:")
    assert inside != os.readlink("/proc/self/ns/net")


def test_the_page_is_written_when_most_subjects_were_skipped(module, monkeypatch, tmp_path):
    cases, report = module("cases"), module("report")
    page = tmp_path / "benchmarks.md"
    page.write_bytes(report.PAGE.read_bytes())
    monkeypatch.setattr(report, "PAGE", page)
    results = {
        cases.Case(cases.FANFOLD, *cases.MAP): cases.Result({"seconds": 0.2}),
        cases.FILE_TO_FILE: cases.Result({"seconds": 10, "loop_seconds": 2}),
    }
    report.write_docs(results, cap_seconds=15, repeats=3, load=0)
    text = page.read_text(encoding="utf-8")
    assert "| **10 s** | A plain loop: 2 s |" in text
    assert "| 5 | 10 s ÷ 2 s | ≤ 7: met | ≤ 4: **missed** |" in text
    assert "## Method" in text
