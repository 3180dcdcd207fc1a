"""Steps inside a run: slots, attempts, timeouts, isolation and secrets."""

import asyncio
import contextvars
import sys
import threading

import pytest
from support.flows import chain, mapped, outcome, python, run_timed
from support.http_server import Reply, serve
from support.stored_text import text_in
from support.virtual import run_virtually

import fanfold


class Gauge:
    """A step that notes how many of its calls overlap, and in what order they start."""

    def __init__(self):
        self.now = self.most = 0
        self.started = []

    async def __call__(self, value):
        self.started.append(fanfold.current_step().address)
        self.now += 1
        self.most = max(self.most, self.now)
        await asyncio.sleep(1)
        self.now -= 1
        return value


@pytest.mark.parametrize(
    ("each", "top_level", "options", "most"),
    [
        ({}, {}, {}, 64),
        ({"concurrency": 100}, {}, {}, 100),
        ({"concurrency": "{{ 50 + 50 }}"}, {}, {}, 100),
        ({"concurrency": 100}, {"concurrency": 10}, {}, 10),
        ({}, {"concurrency": 10}, {"concurrency": 5}, 5),
        ({}, {"concurrency": 1500}, {}, 1500),
    ],
)
def test_steps_in_flight(each, top_level, options, most):
    gauge = Gauge()
    run, _ = run_timed(mapped(python(gauge), each, **top_level), list(range(2000)), **options)
    assert (run.output, gauge.most) == (list(range(2000)), most)


def test_steps_that_never_wait_share_a_task_and_nothing_else():
    mine = contextvars.ContextVar("mine", default=None)

    async def unruly(number):
        seen = mine.get(), fanfold.current_step().address
        mine.set(number)
        asyncio.current_task().cancel()
        if number == 1 and fanfold.current_step().attempt == 1:
            raise ConnectionError
        return list(seen)

    run, _ = run_timed(mapped(python(unruly, retries=1)), [0, 1, 2])
    assert [(seen, address.partition("/")[0]) for seen, address in run.output] == [
        (None, f"each[{n}]") for n in range(3)
    ]


def test_no_step_is_started_by_the_loop_s_task_factory():
    """From Python 3.12 on, one may be eager, and begin a task before it is known whose it is."""

    async def is_in_own_kind_of_task(_):
        return asyncio.current_task().get_name() == "own"

    async def main():
        asyncio.get_running_loop().set_task_factory(
            lambda loop, call, **more: asyncio.Task(call, **more | {"name": "own"})
        )
        return await fanfold.amap(is_in_own_kind_of_task, range(2))

    assert asyncio.run(main()) == [False, False]


def test_a_step_that_raises_generator_exit_fails():
    async def at_once(_):
        raise GeneratorExit

    async def later(_):
        await asyncio.sleep(1)
        raise GeneratorExit

    assert {run_timed(mapped(python(step)), [0, 1])[0].error.type for step in (at_once, later)} == {"GeneratorExit"}


def test_a_function_that_is_reloaded_to_await_fails_and_does_not_hang():
    async def step(number):
        functions[0].__code__ = functions[1].__code__

    async def reloaded(number):
        await asyncio.sleep(0, functions)

    functions = step, reloaded
    run, _ = run_timed(mapped(python(step)), [0, 1, 2])
    assert (run.error.address.partition("/")[0], "was reloaded" in run.error.message) == ("each[1]", True)


def test_earlier_items_go_first():
    gauge = Gauge()
    flow = chain({"concurrency": 1}, each={"type": "for_each", "range": 3}, a=python(gauge), b=python(gauge))
    run_timed(flow)
    assert gauge.started == [f"each[{index}]/{node}" for index in range(3) for node in "ab"]


def test_nested_items_open_a_bounded_number_together():
    async def scenario():
        flow = chain(
            rows={"type": "for_each", "range": 15},
            cells={"type": "for_each", "range": 1000},
            nap={"type": "delay", "duration": 1},
            row={"type": "reduce", "initial": 0, "step": "$acc + 1"},
            total={"type": "reduce", "initial": 0, "step": "$acc + $input"},
        )
        async with fanfold.Engine("none") as engine:
            run = await engine.start(flow)
            await asyncio.sleep(0.5)
            naps = next(node.waiting for node in run.progress.nodes if node.node == "nap")
            return naps, (await run).output

    (naps, total), seconds = run_virtually(scenario())
    assert 10_000 <= naps <= 10_015
    assert (total, seconds) == (15_000, pytest.approx(2))


def test_retries_back_off_without_a_slot_and_keep_their_key():
    seen = []

    async def flaky(value):
        step = fanfold.current_step()
        seen.append((value, step.attempt, step.idempotency_key, asyncio.get_running_loop().time()))
        if value == 0 and step.attempt < 3:
            raise ConnectionError("not yet")
        return value

    run, _ = run_timed(mapped(python(flaky, retries=2), concurrency=1), [0, 1])
    assert run.output == [0, 1]
    assert [call[:2] for call in seen] == [(0, 1), (1, 1), (0, 2), (0, 3)]
    assert seen[0][2] == seen[2][2] == seen[3][2] != seen[1][2]
    assert seen[1][3] == 0
    assert 1 <= seen[2][3] <= 1.25
    assert 2 <= seen[3][3] - seen[2][3] <= 2.5
    assert [attempt["error"] is None for attempt in run.steps["each[0]/work"].attempts] == [False, False, True]


@pytest.mark.parametrize(("error", "calls"), [(ValueError("no"), 3), (fanfold.Fatal("no"), 1), (SystemExit(1), 3)])
def test_attempts_run_out(error, calls):
    seen = []

    def broken():
        seen.append(1)
        raise error

    run, _ = run_timed(chain(step=python(broken, retries=2)))
    assert (run.error.type, run.error.address, len(seen)) == (type(error).__name__, "step", calls)


def test_a_step_that_raises_cancelled_error_fails_like_any_other():
    async def broken():
        raise asyncio.CancelledError

    assert run_timed(chain(step=python(broken)))[0].error.type == "CancelledError"


def test_a_timeout_cancels_each_attempt():
    cancelled = []

    async def slow():
        try:
            await asyncio.sleep(100)
        finally:
            cancelled.append(fanfold.current_step().attempt)

    run, seconds = run_timed(chain(step=python(slow, timeout="{{ $step.attempt }}", retries=1, retry_delay=0)))
    assert (run.error.type, cancelled, seconds) == ("Timeout", [1, 2], pytest.approx(3))


def test_a_timed_out_thread_keeps_its_slot_and_its_retry_waits():
    release, events = threading.Event(), []

    def stuck(value):
        step = fanfold.current_step()
        events.append(f"start {value}.{step.attempt}")
        if (value, step.attempt) == (0, 1):
            release.wait(30)
            events.append("returned")
        return value

    async def scenario():
        async with fanfold.Engine("none") as engine:
            run = await engine.start(
                mapped(python(stuck, timeout=0.2, retries=5, retry_delay=0), concurrency=1), [0, 1]
            )
            while "each[0]/work" not in run.steps:
                await asyncio.sleep(0.01)
            release.set()
            return await run

    assert asyncio.run(scenario()).output == [0, 1]
    assert events[:2] == ["start 0.1", "returned"]


def test_fail_fast_really_cancels_a_step():
    fates = []

    async def work(value):
        try:
            await asyncio.sleep(value)
        except asyncio.CancelledError:
            fates.append(value)
            raise
        raise ValueError("boom")

    run, seconds = run_timed(mapped(python(work), {"fail_fast": True}), [30, 1, 40])
    assert (run.error.address, fates, seconds) == ("each[1]/work", [30, 40], pytest.approx(1))


def test_what_a_step_does_to_a_value_is_its_own_affair():
    kept = {"n": 1}

    def edit(value):
        value["tags"].append("edited")
        return value

    def spoil(value):
        kept["n"] = 2

    flow = fanfold.load(
        {
            "nodes": {
                "edit": python(edit),
                "keep": python(lambda: kept),
                "spoil": python(spoil),
                "done": {"type": "end", "value": "{{ [$run.input.tags, $output.edit.tags, $output.keep] }}"},
            },
            "edges": ["edit -> keep -> spoil -> done"],
        }
    )
    run, _ = run_timed(flow, {"tags": []})
    assert run.output == [[], ["edited"], {"n": 1}]
    assert run.steps["edit"].input == {"tags": []}


def test_editing_a_result_does_not_change_the_workflow():
    flow = chain(constant={"type": "transform", "value": {"list": [1]}})
    run_timed(flow)[0].output["list"].append(2)
    assert run_timed(flow)[0].output == {"list": [1]}


def test_a_bad_output_is_named_by_its_path():
    run, _ = run_timed(chain(step=python(lambda: {"rows": [{"price": threading.Lock()}]})))
    assert "output.rows[0].price is of type lock" in run.error.message


@pytest.mark.parametrize(("growth", "limit"), [("[$acc]", "200 deep"), ("[$acc, $acc]", "256 MB")])
def test_a_value_that_grows_past_a_limit_fails_the_run(growth, limit):
    count = 100 if "," in growth else 5000
    flow = chain(each={"type": "for_each", "range": count}, grow={"type": "reduce", "initial": [], "step": growth})
    assert limit in run_timed(flow)[0].error.message


def test_a_secret_reaches_the_server_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cr3t/token+1")
    store = tmp_path / "runs.db"
    with serve(lambda request: Reply(f"you sent {request.headers['Authorization']}", int(request.path[1:]))) as server:
        step = {
            "type": "http",
            "url": "{{ $run.input.url }}/{{ $item }}",
            "headers": {"Authorization": "Bearer {{ $secret.API_TOKEN }}", "Key": "{{ $step.idempotency_key }}"},
        }
        flow = mapped(step, {"items": [200, 403]}, {"tolerate": 1})
        run = fanfold.run(flow, {"url": server.url}, store=store)
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer s3cr3t/token+1"}
    assert len({request.headers["Key"] for request in server.requests}) == 2
    assert run.output == ["you sent Bearer ***"]
    assert run.steps["each[1]/work"].error["details"] == {"status": 403}
    assert not [path for path in tmp_path.iterdir() if "s3cr3t" in text_in(path)]


def test_a_secret_url_is_hidden_although_a_message_shows_it_normalised(monkeypatch):
    with serve(lambda request: Reply("gone", 410)) as server:
        monkeypatch.setenv("HOOK", server.url.replace("http://", "HTTP://bot:pw@") + "/services/T0KEN-1234")
        run = asyncio.run(
            outcome(fanfold.arun(chain(post={"type": "http", "url": "{{ $secret.HOOK }}"}), store="none"))
        )
    assert run.error.message == f"GET {server.url}/*** answered 410 Gone: gone"


def test_a_missing_secret_fails_its_step(monkeypatch):
    monkeypatch.delenv("NO_SUCH_TOKEN", raising=False)
    run, _ = run_timed(chain(step=python(lambda token: token, args={"token": "{{ $secret.NO_SUCH_TOKEN }}"})))
    assert (run.error.type, "NO_SUCH_TOKEN" in run.error.message) == ("ExpressionError", True)


def test_http_retries_what_is_worth_retrying_and_hands_the_status_to_its_error_port():
    statuses = iter([503, 429, 404, 200])
    with serve(lambda request: Reply("no", next(statuses))) as server:
        nodes = {"get": {"type": "http", "url": server.url, "retries": 5, "retry_delay": 0}, "note": {"type": "end"}}
        run = fanfold.run({"nodes": nodes, "edges": ["get.error -> note"]}, store="none")
    assert (run.output["type"], run.output["status"], run.output["node"]) == ("HttpError", 404, "get")


def test_a_command_gets_data_as_arguments_and_reports_its_exit_code():
    script = "import sys; print(sys.argv[1]); sys.exit(len(sys.argv[1]) == 1)"
    step = {"type": "command", "argv": [sys.executable, "-c", script, "{{ $item }}"], "parse": "lines"}
    run = asyncio.run(outcome(fanfold.arun(mapped(step, gather={"tolerate": 1}), ["$(id); ls", "x"], store="none")))
    assert run.output == [["$(id); ls"]]
    assert run.steps["each[1]/work"].error["details"] == {"exit_code": 1}


def test_a_function_that_cannot_be_imported_is_refused_before_anything_runs():
    called = []
    with pytest.raises(fanfold.WorkflowError, match="no_such_module"):
        run_timed(chain(first=python(lambda: called.append(1)), second=python("no_such_module:f")))
    assert not called
