"""Runs the workflows in cases/ on a virtual clock.

Each case is a workflow with an `input` and what must come of it: its exact `output`, or texts that
its error (`fails`) or its refusal (`refused`) must contain, and the seconds that it `takes`.
"""

from pathlib import Path

import pytest
import yaml
from support.flows import run_timed

import fanfold
from fanfold.base.values import same

EXPECTATIONS = {"input", "output", "fails", "refused", "takes"}
CASES = {
    f"{path.stem}/{name}": case
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for name, case in yaml.safe_load(path.read_text()).items()
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, tmp_path):
    path = tmp_path / "flow.yaml"
    path.write_text(yaml.safe_dump({key: case[key] for key in case if key not in EXPECTATIONS}, sort_keys=False))
    if "refused" in case:
        with pytest.raises(fanfold.WorkflowError) as refusal:
            fanfold.load(path)
        said = " ".join(f"{problem.node} {problem.message} {problem.fix}" for problem in refusal.value.problems)
        assert [text for text in case["refused"] if text not in said] == []
        return

    run, seconds = run_timed(fanfold.load(path), case.get("input", {}), tmp_path / "runs.db")

    if "fails" in case:
        assert run.status == "failed"
        said = f"{run.error.type} {run.error.message} {run.error.address}"
        assert [text for text in case["fails"] if text not in said] == []
    else:
        assert (run.status, run.error, run.output) == ("succeeded", None, case["output"])
        assert same(run.output, case["output"])
    if "takes" in case:
        assert seconds == pytest.approx(case["takes"], abs=1e-3)
