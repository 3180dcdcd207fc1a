"""Stores written in each released format still open, whole."""

import shutil
from pathlib import Path

import pytest

STORES = Path(__file__).with_name("stores")
RELEASED_FORMATS = [1, 2]


def result(answer):
    return [[{"root": 2, "negative": -4}, {"root": 3, "negative": -9}], 2, answer]


@pytest.mark.parametrize("version", RELEASED_FORMATS)
def test_its_runs_can_be_read_and_continued(folder, version):
    folder.env["FANFOLD_STORE"] = str(shutil.copy(STORES / f"format-{version}.db", folder.path))
    statuses = {run["id"]: run["status"] for run in folder.fanfold("runs", "--json").json}
    expected = {"finished": "succeeded", "failed": "failed", "interrupted": "interrupted"}
    if version >= 2:
        expected |= {"exact": "succeeded", "shifted": "succeeded", "rows": "interrupted", "retried": "interrupted"}
    assert statuses == expected

    assert folder.fanfold("resume", "finished").json == result("yes")
    assert folder.fanfold("show", "finished", "each[1]/root", "--json").json["output"] == 3

    [cause] = folder.fanfold("show", "failed", "--all", "--json").json["causes"]
    assert cause["examples"] == [{"address": "each[1]/root", "item": "number -1"}]
    assert "reuse 2 steps and run 1 step" in folder.fanfold("retry", "failed", "--dry-run").err
    assert folder.fanfold("retry", "failed").code == 1

    assert folder.fanfold("signal", "interrupted", "ask", "--data", '"later"').json == result("later")
    assert len(folder.fanfold("show", "interrupted", "each[0]/root", "--json").json["attempts"]) == 1


@pytest.mark.parametrize("version", RELEASED_FORMATS[1:])
def test_its_compressed_rows_references_and_pickles_are_whole(folder, version):
    folder.env["FANFOLD_STORE"] = str(shutil.copy(STORES / f"format-{version}.db", folder.path))
    assert folder.fanfold("resume", "exact").json == "1." + "0" * 10_000
    assert folder.fanfold("show", "shifted", "each[0]/size", "--json").json["output"] == 2
    assert "reuse 2 steps and run 0 steps" in folder.fanfold("retry", "shifted", "--dry-run").err
    for run, is_reused in (("rows", False), ("retried", True)):
        before = folder.fanfold("show", run, "each[1400]/root", "--json").json
        assert (before["output"], before["is_reused"]) == (1400, is_reused)
        assert folder.fanfold("resume", run).json == sum(range(1500)) - 700
        assert folder.fanfold("show", run, "each[1400]/root", "--json").json == before
        assert "reuse 1,499 steps and run 1 step" in folder.fanfold("retry", run, "--dry-run").err
