"""A cached result is shared by equal calls, and by no others."""

import asyncio
import csv
import random
import re
import subprocess
import sys
from decimal import Decimal
from functools import partial

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, outcome, python, run_timed
from support.http_server import Reply, serve
from support.virtual import run_virtually

import fanfold

DAY = 86_400


def recording(calls):
    async def work(value):
        calls.append(value)
        await asyncio.sleep(1)
        return value

    return work


def test_equal_calls_are_made_once_within_a_run_and_across_runs(store):
    calls = []
    flow = mapped(python(recording(calls), cache="30d"))
    first, _ = run_timed(flow, [1, 2, 1, 1], store)
    second, seconds = run_timed(flow, [2, 1], store)
    assert (first.output, second.output, calls, seconds) == ([1, 2, 1, 1], [2, 1], [1, 2], 0)
    assert (first.progress.cache_hits, second.progress.cache_hits) == ({"work": 2}, {"work": 2})
    step = second.steps["each[0]/work"]
    assert (step.is_cached, step.input, step.output, step.attempts) == (True, 2, 2, [])


def test_runs_under_way_at_once_share_their_calls(store):
    calls = []
    flow = mapped(python(recording(calls), cache="1d"), concurrency=4)

    async def three_engines():
        orders = [random.Random(seed).sample(range(20), 20) for seed in range(3)]
        runs = await asyncio.gather(*(fanfold.arun(flow, order, store=store) for order in orders))
        assert [run.output for run in runs] == orders

    run_virtually(three_engines())
    assert sorted(calls) == list(range(20))


def test_runs_share_the_call_that_replaces_a_result_that_is_too_old_for_them(store):
    calls = []
    step = partial(python, recording(calls))
    run_virtually(fanfold.arun(chain(work=step(cache="10d")), 1, store=store), wall_clock=1e9)

    async def two_engines():
        await asyncio.gather(*(fanfold.arun(chain(work=step(cache="1d")), 1, store=store) for _ in range(2)))

    # The virtual clock moves only while the second run really waits.
    run_virtually(two_engines(), wall_clock=1e9 + 2 * DAY)
    assert calls == [1, 1]


def test_a_call_that_only_waits_for_its_turn_holds_up_no_other_run():
    calls = []
    work = python(recording(calls), cache="1d")

    async def scenario():
        async with fanfold.Engine("runs.db") as engine:
            slow = await engine.start(mapped(work, concurrency=1), list(range(100)))
            await engine.run(mapped(work), [99])
            took = asyncio.get_running_loop().time()
            await slow
            return took

    assert run_virtually(scenario())[0] == pytest.approx(1)
    assert sorted(calls) == list(range(100))


def test_a_hit_spends_nothing_and_waits_for_no_pool():
    flow = mapped(python(recording([]), cache="1d", pool="api"), pools={"api": {"rate": "1/m", "budget": 1}})
    run, seconds = run_timed(flow, [7] * 50)
    assert (run.output, seconds, run.progress.spending[0].spent) == ([7] * 50, 1, 1)


@pytest.mark.parametrize(
    ("days_later", "cache", "calls"), [(9, "10d", 1), (11, "10d", 2), (2, "1d", 2), (11, "30d", 2)]
)
def test_a_result_expires_for_its_writer_and_for_a_stricter_reader(days_later, cache, calls):
    made = []
    for day, duration in ((0, "10d"), (days_later, cache)):
        flow = chain(work=python(recording(made), cache=duration))
        run_virtually(fanfold.arun(flow, 1, store="runs.db"), wall_clock=1e9 + day * DAY)
    assert len(made) == calls


def test_a_failure_is_not_cached_and_the_next_equal_step_takes_its_turn():
    calls = []

    async def flaky(value):
        calls.append(value)
        if len(calls) == 1:
            raise ValueError("not now")
        return value

    run, _ = run_timed(mapped(python(flaky, cache="1d"), gather={"tolerate": 1}), [5, 5, 5])
    assert (run.output, calls) == ([5, 5], [5, 5])


def test_a_caller_that_loses_a_race_leaves_the_call_to_an_equal_step():
    work = python(recording(calls := []), cache="1d")
    nodes = {
        "go": {"type": "start"},
        "race": {"type": "split"},
        "slow": work,
        "quick": {"type": "delay", "duration": 0.5},
        "first": {"type": "gate", "mode": "any", "rest": "cancel"},
        "pause": {"type": "delay", "duration": 0.1},
        "same": work,
        "all": {"type": "join"},
    }
    edges = ["go -> race -> slow, quick -> first -> all", "go -> pause -> same -> all"]
    run, seconds = run_timed({"nodes": nodes, "edges": edges}, 3)
    assert (run.output["branches"]["same"], calls, seconds) == (3, [3, 3], 1.5)


def test_values_come_back_exactly_and_each_as_a_copy():
    def price(name):
        return {"net": (Decimal("1.10"), {name})}

    for _ in range(2):
        first, second = fanfold.map(price, ["a", "a"], cache="1d")
        assert first == second == {"net": (Decimal("1.10"), {"a"})}
        assert first["net"][1] is not second["net"][1]


def test_another_function_or_other_fixed_data_is_another_call():
    def scaled(by):
        return lambda value: value * by

    def add(value, more):
        return value + more["n"]

    functions = [scaled(2), scaled(3), lambda v: -v, partial(add, more={"n": 1}), partial(add, more={"n": 2})]
    assert [fanfold.map(function, [10], cache="1d")[0] for function in functions] == [20, 30, -10, 11, 12]
    assert fanfold.map(repr, [1, 1.0, True, "1", (1,), [1]], cache="1d") == ["1", "1.0", "True", "'1'", "(1,)", "[1]"]


def test_new_limits_of_a_pool_that_the_function_names_keep_its_results(folder):
    script = """
        import fanfold
        TOKENS = fanfold.Pool("tokens", budget=BUDGET)
        def ask(text):
            print("asked", text)
            fanfold.current_step().spend(TOKENS, 1)
        try:
            fanfold.map(ask, ["a", "b", "c"], pool=TOKENS, cache="1d", run_id=RUN, concurrency=1)
        except fanfold.Stopped:
            print("stopped")
    """

    def printed(budget, run):
        path = folder.write("ask.py", script.replace("BUDGET", str(budget)).replace("RUN", repr(run)))
        return subprocess.run([sys.executable, path], capture_output=True, text=True, check=True).stdout

    assert [printed(2, "a"), printed(3, "a"), printed(4, "b")] == ["asked a\nasked b\nstopped\n", "asked c\n", ""]


def test_a_fake_neither_reads_nor_writes_the_cache():
    flow = chain(work=python(lambda value: "real", cache="1d"))
    fakes = [{"work": "fake"}, None, {"work": "fake"}]
    assert [run_timed(flow, 1, "runs.db", fakes=each)[0].output for each in fakes] == ["fake", "real", "fake"]


def test_rerun_refreshes_it_once_for_equal_items():
    calls = []

    async def count(_):
        calls.append(None)
        return len(calls)

    async def scenario():
        async with fanfold.Engine("runs.db") as engine:
            flow = mapped(python(count, cache="1d"))
            first = await engine.run(flow, [0, 0])
            await asyncio.sleep(1)
            again = await engine.retry(first, rerun=["work"], flow=flow)
            return first.output, again.output, (await engine.run(flow, [0])).output

    assert run_virtually(scenario())[0] == ([1, 1], [2, 2], [2])


def test_hits_are_counted_once_through_a_resume():
    async def scenario():
        nodes = {"each": {"type": "for_each"}, "work": python(recording([]), cache="1d"), "all": {"type": "collect"}}
        async with fanfold.Engine("runs.db") as engine:
            run = await engine.run(chain(**nodes, ask={"type": "wait"}), [1, 1, 1])
            return (await engine.signal(run, "ask")).progress.cache_hits

    assert run_virtually(scenario())[0] == {"work": 2}


@pytest.mark.parametrize(
    ("settings", "top"),
    [
        ({"headers": {"Who": "{{ $secret.TENANT }}"}}, {}),
        ({"headers": {"Who": "{{ $secret.TENANT }}"}, "cache_key": "$input"}, {}),
        ({"headers": {"Who": "{{ $env.TENANT }}"}, "cache_key": "$input"}, {}),
        (
            {"headers": {"Who": "{{ $credential.crm }}"}},
            {"credentials": {"crm": python(lambda key: key, args={"key": "{{ $secret.TENANT }}"})}},
        ),
    ],
)
def test_one_tenant_never_gets_the_answer_of_another(settings, top, monkeypatch):
    with serve(lambda request: Reply([len(request.headers["Who"])])) as server:
        flow = chain(top, ask={"type": "http", "url": server.url, "cache": "1d", **settings})
        answers = []
        for tenant in ("key-of-ada-1", "key-of-grace-2", "key-of-ada-1"):
            monkeypatch.setenv("TENANT", tenant)
            answers += fanfold.run(flow, 1).output
    assert (answers, len(server.requests)) == ([12, 14, 12], 2)


def test_a_cache_key_does_not_join_items_that_choose_different_secrets(monkeypatch):
    monkeypatch.setenv("ADA", "key-of-ada-1")
    monkeypatch.setenv("GRACE", "key-of-grace-2")
    args = {"key": "{{ $item.who == 'ada' ? $secret.ADA : $secret.GRACE }}", "row": "{{ $item }}"}
    flow = mapped(python(lambda key, row: len(key), args=args, cache="1d", cache_key="$item.id"))
    run, _ = run_timed(flow, [{"id": 1, "who": who, "week": week} for week in (1, 2) for who in ("ada", "grace")])
    assert (run.output, run.progress.cache_hits) == ([12, 14, 12, 14], {"work": 2})


def test_a_cache_key_that_is_null_fails_its_step():
    flow = mapped(python(recording(calls := []), cache="1d", cache_key="$item.domian"))
    run, _ = run_timed(flow, [{"domain": "a.example"}, {"domain": "b.example"}])
    assert (run.status, calls) == ("failed", [])
    assert "cache_key: the value is null" in run.error.message


def test_an_equal_cache_key_does_not_join_different_requests():
    with serve(lambda request: Reply(request.path)) as server:
        steps = {name: {"type": "http", "url": f"{server.url}/{name}", "cache": "1d", "cache_key": 1} for name in "ab"}
        assert fanfold.run({"nodes": {**steps, "all": {"type": "join"}}, "edges": ["a, b -> all"]}).output[
            "branches"
        ] == {
            "a": "/a",
            "b": "/b",
        }


def test_a_step_that_is_told_its_address_shares_nothing():
    flow = mapped(python(lambda at: at, args={"at": "{{ $step.address }}"}, cache="1d"))
    assert run_timed(flow, [1, 1])[0].output == ["each[0]/work", "each[1]/work"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cache": "1d", "to": "a.txt"}, "`cache` and `to` cannot be used together"),
        ({"cache_key": "$input"}, "`cache_key` applies only with `cache`"),
        ({"cache": True}, "not a duration"),
    ],
)
def test_what_check_refuses(settings, message):
    with pytest.raises(fanfold.WorkflowError, match=message):
        chain(get={"type": "http", "url": "http://127.0.0.1/", **settings})


STEPS = """
    import os, time
    def look_up(row):
        with open("calls.txt", "a") as calls:
            print(row["id"], file=calls)
        while os.path.exists("hang"):
            time.sleep(0.01)
        return row
"""
EXPORT = """
    nodes:
      each: {type: for_each, file: export.csv}
      look: {type: python, call: "steps:look_up", cache: 30d, cache_key: $item.id}
      all:  {type: collect, to: scores.csv}
    edges: [each -> look -> all]
"""


def test_next_weeks_export_pays_only_for_its_new_rows(folder):
    folder.write("steps.py", "async def look_up(row):\n    print(row['id'])\n    return {'id': row['id']}")
    folder.write("flow.yaml", EXPORT)
    old, new = [f"c{number}" for number in range(50_000)], [f"n{number}" for number in range(2500)]
    for week, ids in enumerate((old, random.Random(1).sample(old[2500:] + new, 50_000))):
        folder.write("export.csv", "id,exported\n" + "".join(f"{id},week {week}\n" for id in ids))
        finished = folder.fanfold("run", "flow.yaml")
    assert sorted(re.findall(r"^[cn]\d+$", finished.err, re.MULTILINE)) == sorted(new)
    assert "cache: 47,500 hits for look" in finished.err
    assert [row["id"] for row in csv.DictReader(folder.lines("scores.csv"))] == ids


def test_a_call_that_a_killed_process_had_reserved_is_made_by_one_that_waited(folder, store):
    folder.write("steps.py", STEPS)
    folder.write("flow.yaml", EXPORT)
    folder.write("export.csv", "id,name\nc1,Ada\n")
    hang = folder.write("hang", "")
    killed = folder.start("run", "flow.yaml")
    wait_until(lambda: folder.lines("calls.txt"))
    waiting = folder.start("run", "flow.yaml")
    assert "is running" in waiting.stderr.readline()
    killed.kill()
    wait_until(lambda: len(folder.lines("calls.txt")) == 2)
    hang.unlink()
    assert folder.finish(waiting).json["count"] == 1


def test_prune_drops_what_has_expired_and_nothing_else(folder):
    calls = []
    flows = [chain(work=python(recording(calls), cache=cache)) for cache in ("1d", "36500d")]
    for value, flow in enumerate(flows):
        run_virtually(outcome(fanfold.arun(flow, value)), wall_clock=1e9)
    assert "removed 2 runs and 1 expired result" in folder.fanfold("prune", "--older-than", "0s").err
    run_virtually(fanfold.arun(flows[1], 1))
    assert calls == [0, 1]


@pytest.mark.parametrize(
    "source",
    [
        "def whose(n): return os.environ['ACCOUNT']",
        "from os import getenv\nNAME = 'ACCOUNT'\ndef whose(n): return getenv(NAME)",
        "from os import environ as env\ndef whose(n): return env['ACCOUNT']",
        "def setting(name): return os.environ.get(name)\ndef whose(n): return setting('ACCOUNT')",
        "CLIENT = {'account': os.getenv('ACCOUNT')}\ndef whose(n): return CLIENT['account']",
    ],
)
def test_an_account_that_a_function_reads_from_the_environment_has_its_own_results(folder, source):
    last = (
        "run = fanfold.run(fanfold.Flow.of(1).then(whose, cache=9999))\nprint(run.output, run.steps['whose'].is_cached)"
    )
    script = folder.write("accounts.py", f"import os, fanfold\n{source}\n{last}")

    def asked(**variables):
        options = {"cwd": folder.path, "env": folder.env | variables, "text": True}
        return subprocess.check_output([sys.executable, script], **options).strip()

    assert asked(ACCOUNT="alice") == "alice False"
    assert asked(ACCOUNT="bob") == "bob False"
    assert asked(ACCOUNT="alice", UNREAD="1") == "alice True"
