"""Where `$env` and `$credential` can be read, and what a run remembers of its environment."""

import asyncio
import json

import pytest
from support.flows import chain, python

import fanfold


def value_of(expression):
    return fanfold.run(chain(end={"type": "end", "value": f"{{{{ {expression} }}}}"}), store="none").output


def say(text, **more):
    return {"type": "command", "argv": ["echo", text], **more}


def test_an_unset_variable_is_an_error_unless_it_has_a_default(monkeypatch):
    monkeypatch.setenv("REGION", "eu-north-1")
    monkeypatch.delenv("UNSET", raising=False)
    expression = "[$env.REGION ?? 'x', $env.UNSET ?? 'a', $env.UNSET || 'b', $env.UNSET?.trim()]"
    assert value_of(expression) == ["eu-north-1", "a", "b", None]
    with pytest.raises(fanfold.RunFailed, match="the environment variable UNSET was not set"):
        value_of("$env.UNSET")


def test_a_retry_reads_the_environment_afresh_and_the_same_id_needs_the_same_values(monkeypatch, tmp_path):
    calls = []
    args = {"text": "{{ $env.REGION + $secret.KEY.length }}"}
    flow = chain(work=python(lambda text: calls.append(text), args=args))
    options = {"run_id": "r", "store": tmp_path / "runs.db"}
    monkeypatch.setenv("KEY", "abc")
    monkeypatch.setenv("REGION", "eu")
    fanfold.run(flow, **options)
    monkeypatch.setenv("REGION", "us")
    with pytest.raises(fanfold.Conflict, match=r"\$env.REGION has changed"):
        fanfold.run(flow, **options)

    async def retry():
        async with fanfold.Engine(options["store"]) as engine:
            monkeypatch.setenv("REGION", "eu")
            await (await engine.start(flow, run_id="r", retry=True))
            monkeypatch.setenv("REGION", "us")
            await (await engine.retry("r", flow=flow))

    asyncio.run(retry())
    assert calls == ["eu3", "us3"]


@pytest.mark.fresh_processes
def test_a_resume_uses_the_recorded_environment(folder):
    stop_once = "test -e stopped || { touch stopped; kill -9 $PPID; }"
    nodes = {"stop": {"type": "command", "argv": ["sh", "-c", stop_once]}, "say": say("{{ $env.REGION }}")}
    folder.write("flow.json", json.dumps({"nodes": nodes, "edges": ["stop -> say"]}))
    assert folder.fanfold("run", "flow.json", "--run-id", "r", env=folder.env | {"REGION": "eu"}).code == -9
    assert folder.fanfold("resume", "r", env=folder.env | {"REGION": "us"}).json == "eu\n"


@pytest.mark.parametrize(
    ("login", "step", "line", "expected"),
    [
        (say("a"), say("{{ $credential.crn }}"), 5, "did you mean 'crm'?"),
        (say("a"), say("a", timeout="{{ $credential.crm }}"), 5, "`timeout` is worked out before any credential"),
        (say("a"), {"type": "end", "value": "{{ $credential.crm }}"}, 5, "only in the settings of a step"),
        (say("{{ $credential.later }}"), say("a"), 2, "move 'later' above 'crm'"),
        (say("{{ $item }}"), say("a"), 2, "cannot read $item"),
        (say("{{ $output.work }}"), say("a"), 2, "cannot read $output"),
        (say("a"), say("{{ $env.FANFOLD_TOKEN }}"), 5, "FANFOLD_* variables cannot be read with $env"),
        (say("a"), say("{{ $env[name] }}"), 5, "must be followed by a literal name"),
        (say("{{ $secret.KEY }}"), say("{{ $env.KEY }}"), 5, "KEY is also read as $secret.KEY"),
        (say("{{ $env.INNER }}"), {"type": "workflow", "file": "inner.json"}, 2, "also read as $secret.INNER"),
    ],
)
def test_what_a_check_refuses(folder, login, step, line, expected):
    folder.write("inner.json", json.dumps({"nodes": {"say": say("{{ $secret.INNER }}")}}))
    crm, later, work = map(json.dumps, (login, say("a"), step))
    path = folder.write("flow.yaml", f"credentials:\n  crm: {crm}\n  later: {later}\nnodes:\n  work: {work}\n")
    with pytest.raises(fanfold.WorkflowError) as caught:
        fanfold.load(path)
    (problem,) = caught.value.problems
    assert (problem.line, expected in str(problem)) == (line, True)
