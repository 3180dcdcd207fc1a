"""The `workflow` node."""

import pytest
from support.flows import run_timed

import fanfold

OUTER = """
    concurrency: 1
    nodes:
      each: {type: for_each}
      sub: {type: workflow, file: inner/flow.yaml, input: {n: "{{ $item }}"}}
      all: {type: collect}
    edges: [each -> sub -> all]
"""
INNER = """
    inputs: {n: {type: number}, top: {default: 12}}
    nodes:
      nap: {type: delay, duration: "{{ n }}"}
      step: {type: python, call: "steps:divide", args: {top: "{{ top }}", n: "{{ n }}"}}
    edges: [nap -> step]
"""


@pytest.fixture
def outer(folder):
    folder.write("inner/flow.yaml", INNER)
    folder.write("inner/steps.py", "def divide(top, n): return top // n")
    return folder.write("flow.yaml", OUTER)


def test_it_shares_the_runs_record_and_its_one_slot(outer):
    run, seconds = run_timed(outer, [1, 2, 3])
    assert (run.output, seconds) == ([12, 6, 4], pytest.approx(3))
    assert run.steps["each[2]/sub/step"].input == {"top": 12, "n": 3}


def test_its_root_cause_is_the_runs(outer):
    error = run_timed(outer, [1, 0])[0].error
    assert (error.type, error.address, error.item) == ("ZeroDivisionError", "each[1]/sub/step", "0")


def test_its_inputs_are_checked(outer):
    error = run_timed(outer, ["one"])[0].error
    assert (error.address, "number" in error.message) == ("each[0]/sub", True)


def test_its_failure_can_be_handled(outer, folder):
    text = OUTER.replace("all]", "all, sub.error -> why -> all]")
    folder.write(
        "flow.yaml", text.replace("nodes:", 'nodes:\n      why: {type: transform, value: "{{ $input.type }}"}')
    )
    assert run_timed(outer, [0, 4])[0].output == ["ZeroDivisionError", 3]


@pytest.mark.parametrize(("file", "setting"), [("flow.yaml", "outer"), ("inner/flow.yaml", "inner")])
def test_a_timeout_outside_or_inside_cancels_it(outer, folder, file, setting):
    timed = {"outer": OUTER.replace("collect}", "collect, timeout: 2}"), "inner": f"{INNER}    timeout: 2\n"}
    folder.write(file, timed[setting])
    run, seconds = run_timed(outer, [1, 500])
    assert (run.error.type, seconds) == ("Timeout", pytest.approx(2))


def test_its_problems_are_found_before_the_run(outer, folder):
    folder.write("inner/flow.yaml", INNER.replace("delay", "dely"))
    with pytest.raises(fanfold.WorkflowError, match=r"inner/flow.yaml:4.*dely"):
        fanfold.load(outer)


@pytest.mark.parametrize(("file", "said"), [("flow.yaml", "calls itself"), ("missing.yaml", "missing.yaml")])
def test_a_file_that_cannot_be_called_is_refused(folder, file, said):
    with pytest.raises(fanfold.WorkflowError, match=said):
        fanfold.load(folder.write("flow.yaml", f"nodes: {{sub: {{type: workflow, file: {file}}}}}"))


def test_the_limit_on_depth(folder):
    for depth in range(33):
        folder.write(f"{depth}.yaml", f"nodes: {{sub: {{type: workflow, file: {depth + 1}.yaml}}}}")
    folder.write("33.yaml", "nodes: {leaf: {type: transform, value: deep}}")
    assert run_timed(folder.path / "1.yaml")[0].output == "deep"
    with pytest.raises(fanfold.WorkflowError, match="32 deep"):
        fanfold.load(folder.path / "0.yaml")
