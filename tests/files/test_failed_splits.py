"""What `errors_to` holds when the split itself fails."""

import json
from pathlib import Path

import pytest
from support.flows import mapped, python, run_timed

import fanfold


def failed_branches(_=None):
    return [json.loads(line)["branch"] for line in Path("errors.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("tolerate", [0, "all"])
def test_the_items_that_failed_before_the_file_changed_are_written(tolerate):
    Path("rows.txt").write_text("".join(f"{number}\n" for number in range(1500)))

    async def work(line):
        if line == "0":
            Path("rows.txt").write_text("changed")
        if line in ("1", "3"):
            raise ValueError(line)

    gather = {"to": "out.json", "errors_to": "errors.jsonl", "tolerate": tolerate}
    run, _ = run_timed(mapped(python(work), {"file": "rows.txt", "concurrency": 50}, gather))
    assert (run.error.address, "has changed" in run.error.message) == ("each", True)
    assert (failed_branches(), Path("out.json").exists()) == ([1, 3], False)


def test_what_handles_the_failure_can_read_them():
    nodes = {
        "again": {"type": "loop", "while": "true", "max_passes": 3},
        "work": {"type": "transform", "value": "{{ 1 / ($index - 1) }}"},
        "all": {"type": "collect", "errors_to": "errors.jsonl", "tolerate": "all"},
        "report": python(failed_branches),
    }
    run, _ = run_timed(fanfold.load({"nodes": nodes, "edges": ["again -> work -> all", "again.error -> report"]}))
    assert (run.status, run.output) == ("succeeded", [1])


def test_with_no_failed_item_the_earlier_file_is_kept():
    Path("errors.jsonl").write_text('{"branch": 7}\n')
    run, _ = run_timed(mapped({"type": "transform", "value": 1}, {"file": "gone.csv"}, {"errors_to": "errors.jsonl"}))
    assert (run.error.type, failed_branches()) == ("FileNotFoundError", [7])
