"""Which failures are retried, how long a service may ask for, and whose turn it is."""

import asyncio
import json

import pytest
from support.flows import chain, mapped, python, run_timed
from support.virtual import run_virtually

import fanfold
from fanfold import Flow, Pool


class Busy(Exception):
    def __init__(self, seconds):
        self.retry_after = seconds


def busy_at_first(seconds, kind=Busy):
    starts = []

    async def work(value):
        starts.append(asyncio.get_running_loop().time())
        if len(starts) == 1:
            raise kind(seconds)
        return value

    return work, starts


@pytest.mark.parametrize("no_retry", [["ValueError"], ["json.JSONDecodeError"], ["json.decoder:JSONDecodeError"]])
def test_no_retry_takes_a_class_or_one_of_its_bases(no_retry):
    run, _ = run_timed(chain(parse=python("json:loads", retries=3, no_retry=no_retry)), "{")
    assert len(run.steps["parse"].attempts) == 1


def test_no_retry_tells_packages_apart():
    run, _ = run_timed(chain(parse=python("json:loads", retries=3, no_retry=["other.JSONDecodeError"])), "{")
    assert len(run.steps["parse"].attempts) == 4


def test_no_retry_takes_classes_in_python_and_works_in_a_worker():
    with pytest.raises(fanfold.RunFailed) as failed:
        fanfold.map(json.loads, ["{"], retries=3, no_retry=ValueError, run_in="process")
    assert len(failed.value.run.steps["each[0]/loads"].attempts) == 1


def one_at_a_time(work, **settings):
    return mapped(python(work, pool="api", **settings), gather={"tolerate": 1}, pools={"api": {"concurrency": 1}})


def test_a_wait_counts_only_for_a_failure_that_is_retried():
    work, starts = busy_at_first(60)
    run_timed(one_at_a_time(work, retries=1, no_retry=["Busy"]), [1, 2])
    assert starts == [0, 0]


def test_a_wait_of_over_an_hour_fails_the_step_and_names_the_time():
    work, starts = busy_at_first(86_400)
    run, _ = run_virtually(fanfold.arun(one_at_a_time(work, retries=5), [1, 2], store="none"), wall_clock=1e9)
    assert starts == [0, 0]
    assert "until 2001-09-10 01:46:40 UTC" in run.progress.causes[0].message


@pytest.mark.parametrize("has_pool", [True, False])
def test_a_pause_is_seen_from_outside(has_pool):
    work, _ = busy_at_first(60)

    async def scenario():
        async with fanfold.Engine("runs.db") as engine, fanfold.Engine("runs.db") as other:
            run = await engine.start(
                one_at_a_time(work, retries=1) if has_pool else mapped(python(work, retries=1)), [1]
            )
            await asyncio.sleep(10)
            (pause,) = (await other.get(run.id)).progress.pauses
            return (pause.pool, pause.node, round(pause.until)), (await run).progress.pauses

    expected = ("api", None) if has_pool else (None, "work")
    assert run_virtually(scenario(), wall_clock=1000)[0] == ((*expected, 1060), [])


def test_a_slow_key_holds_up_no_other():
    ended = {}

    async def fetch(page):
        await asyncio.sleep(10 if page[0] == "slow" else 1)
        ended[page[0]] = asyncio.get_running_loop().time()

    pages = [("slow", number) for number in range(20)] + [("quick", number) for number in range(6)]
    run_timed(Flow.of(pages).map(fetch, pool=Pool("hosts", concurrency=2), pool_key=lambda page: page[0]))
    assert ended == {"quick": 3, "slow": 100}


def test_the_rate_of_a_map_belongs_to_its_run():
    async def call(value):
        return value

    async def two_maps():
        await asyncio.gather(*(fanfold.amap(call, [1, 2], rate="2/m", run_id=name) for name in "ab"))
        first = asyncio.get_running_loop().time()
        await fanfold.amap(call, [1, 2, 3], rate="2/m", run_id="a")
        return first

    first, seconds = run_virtually(two_maps())
    assert first < 1 and 60 <= seconds < 63


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pools": {"apj": 1}}, "did you mean 'api'"),
        ({"pools": {"api": 11}}, "never fits"),
        ({"pools": {"api": "many"}}, "not a number"),
        ({"pools": {"api": 1}, "cost": 2}, "`pools` and `cost` cannot be used together"),
        ({"pool_key": "$input"}, "only with a pool"),
        ({"no_retry": "ValueError"}, "not a list"),
    ],
)
def test_what_check_refuses(settings, message):
    with pytest.raises(fanfold.WorkflowError, match=message):
        chain({"pools": {"api": {"rate": "10/s"}}}, work=python(abs, **settings))
