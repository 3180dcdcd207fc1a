"""Runs that release 0.1.0 left unfinished go on as they did under 0.1.0. `stores/make_runs.py` had it write them."""

import json
from collections import Counter

import pytest
from durability.stores.going_on import differences, go_on, unpack

# For each kind of run: how many there are at least, and in how many chunks they are tested.
KINDS = {
    "crashed": (100, 2),
    "crashed with races": (200, 4),
    "stopped": (40, 1),
    "failed": (20, 1),
    "crashed in a retry": (30, 1),
    "waiting": (30, 1),
    "timers": (19, 1),
    "attempts": (10, 1),
    "item file": (8, 1),
    "glob": (8, 1),
    "large": (5, 5),
    "path from data": (1, 1),
    "file written twice": (1, 1),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The project, moved here with its store. The tests share it, and no two go on with the same run."""
    folder = tmp_path_factory.mktemp("project")
    unpack(folder)
    return folder


@pytest.fixture(scope="module")
def cases(project):
    return json.loads((project / "cases.json").read_text())


@pytest.mark.parametrize(
    ("kind", "chunk"), [(kind, chunk) for kind, (_, chunks) in KINDS.items() for chunk in range(chunks)]
)
def test_a_run_goes_on_as_it_did_then(project, cases, kind, chunk):
    chosen = [case for case in cases if case["kind"] == kind][chunk :: KINDS[kind][1]]
    assert chosen

    outcomes = go_on(project, chosen)

    found = [f"{case['id']}: {text:.700}" for case in chosen for text in differences(case, outcomes[case["id"]])]
    assert not found, "\n".join(found)


def test_the_kept_runs_cover_what_they_are_meant_to(cases):
    def falls_short(counted, least):
        return Counter(least) - Counter(counted)

    assert {case["kind"] for case in cases} == KINDS.keys()
    assert not falls_short((case["kind"] for case in cases), {kind: least for kind, (least, _) in KINDS.items()})
    assert not falls_short(
        (case["left"] for case in cases), {"interrupted": 300, "cancelled": 20, "failed": 20, "waiting": 20}
    )
    assert not falls_short(
        (trait for case in cases for trait in case["traits"]),
        {"decided race": 50, "clean-up": 15, "between attempts": 10, "running delay": 15, "running join timeout": 25},
    )
    assert len({case["workflow"] for case in cases if case["kind"] in ("crashed", "crashed with races")}) >= 60
    assert not falls_short(
        (case["outcome"]["status"] for case in cases if case["kind"] == "failed"), {"succeeded": 5, "failed": 5}
    )
    assert sum(bool(case["recorded"] and case["outcome"]["calls"]) for case in cases) >= 300
    for case in cases:
        if case["kind"] == "large":
            assert len(case["recorded"]) >= 2000
