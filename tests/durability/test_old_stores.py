"""Stores written in each released format still open, whole."""

import shutil
from pathlib import Path

import pytest

STORES = Path(__file__).with_name("stores")
RELEASED_FORMATS = [1]


def result(answer):
    return [[{"root": 2, "negative": -4}, {"root": 3, "negative": -9}], 2, answer]


@pytest.mark.parametrize("version", RELEASED_FORMATS)
def test_its_runs_can_be_read_and_continued(folder, version):
    folder.env["FANFOLD_STORE"] = str(shutil.copy(STORES / f"format-{version}.db", folder.path))
    statuses = {run["id"]: run["status"] for run in folder.fanfold("runs", "--json").json}
    assert statuses == {"finished": "succeeded", "failed": "failed", "interrupted": "interrupted"}

    assert folder.fanfold("resume", "finished").json == result("yes")
    assert folder.fanfold("show", "finished", "each[1]/root", "--json").json["output"] == 3

    [cause] = folder.fanfold("show", "failed", "--all", "--json").json["causes"]
    assert cause["examples"] == [{"address": "each[1]/root", "item": "number -1"}]
    assert "reuse 2 steps and run 1 step" in folder.fanfold("retry", "failed", "--dry-run").err
    assert folder.fanfold("retry", "failed").code == 1

    assert folder.fanfold("signal", "interrupted", "ask", "--data", '"later"').json == result("later")
    assert len(folder.fanfold("show", "interrupted", "each[0]/root", "--json").json["attempts"]) == 1
