"""Several engines on one store share their pools. They run on one virtual clock, so every time here is exact."""

import asyncio
import contextlib
import random
import sqlite3
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate

import pytest
from support.flows import mapped, python
from support.virtual import run_virtually

import fanfold


@dataclass
class Call:
    item: dict
    start: float
    end: float = float("inf")


class Service:
    """An item says how long its call takes, what it really costs, and whether it is told to come back later."""

    def __init__(self):
        self.calls = []

    async def call(self, item):
        loop, step = asyncio.get_running_loop(), fanfold.current_step()
        self.calls.append(call := Call(item, loop.time()))
        await asyncio.sleep(item.get("seconds", 0))
        call.end = loop.time()
        if "real" in item:
            step.spend("a", item["real"])
        if "pause" in item and step.attempt == 1:
            error = ConnectionError("too many requests")
            error.retry_after = item["pause"]
            raise error

    def flow(self, declared, each=None, **settings):
        async def call(item):
            await self.call(item)

        settings.setdefault("pools", dict.fromkeys(declared, 1))
        return mapped(python(call, retries=1, **settings), each, pools=declared)

    def starts(self, **parts):
        return [call.start for call in self.calls if parts.items() <= call.item.items()]


def most_units(calls, seconds, cost=lambda item: 1):
    starts, totals = [call.start for call in calls], [0, *accumulate(cost(call.item) for call in calls)]
    return max(totals[bisect_left(starts, start + seconds)] - totals[n] for n, start in enumerate(starts))


def most_at_once(calls):
    changes = sorted([(call.start, 1) for call in calls] + [(call.end, -1) for call in calls])
    return max(accumulate(change for _, change in changes))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


async def run_alone(store, flow, items, after=0):
    await asyncio.sleep(after)
    async with fanfold.Engine(store) as engine:
        return await engine.run(flow, items)


def side_by_side(store, *runs):
    """Each run has an engine of its own, unless the store is private."""

    async def main():
        if store != "none":
            return await asyncio.gather(*(run_alone(store, *run) for run in runs))
        async with fanfold.Engine(store) as engine:
            return await asyncio.gather(*(engine.run(*run) for run in runs))

    return run_virtually(main())[1]


@pytest.mark.parametrize(("seed", "is_private"), [(0, False), (1, False), *((seed, True) for seed in range(2, 8))])
def test_random_draws_keep_every_limit(path, seed, is_private):
    chance, service = random.Random(seed), Service()
    limits = {name: (chance.randint(1, 4), chance.randint(6, 12), chance.choice([0.2, 0.5])) for name in "abc"}
    declared = {name: {"concurrency": most, "rate": f"{units}/{s}s"} for name, (most, units, s) in limits.items()}
    runs = []
    for names in ("ab", "ca", "bc", "a"):
        items = []
        for _ in range(20):
            item = {
                "number": len(items),
                "pools": names,
                "key": chance.choice("xy"),
                "seconds": chance.choice([0, 0.01, 0.1]),
            }
            item |= {name: chance.choice([0.5, 1, 1, 5]) for name in names}
            item |= {"real": item["a"] * chance.random()} if "a" in names and chance.random() < 0.3 else {}
            items.append(item | ({"pause": 0.3} if chance.random() < 0.05 else {}))
        costs = {name: f"{{{{ $item.{name} }}}}" for name in names}
        runs.append((service.flow(declared, pools=costs, pool_key="$item.key", retry_delay="1ms"), items))

    side_by_side("none" if is_private else path, *runs)

    for name, (most, units, seconds) in limits.items():
        for key in "xy":
            calls = [call for call in service.calls if name in call.item["pools"] and call.item["key"] == key]
            assert most_at_once(calls) <= most
            cost = (lambda item: item.get("real", item["a"])) if name == "a" else (lambda item, name=name: item[name])
            assert most_units(calls, seconds, cost) <= units + 1e-6
            firsts = {str(call.item): call for call in reversed(calls) if "pause" in call.item}
            for paused in firsts.values():  # Another engine hears of it at its next look.
                assert not [call for call in calls if paused.end + 0.06 < call.start < paused.end + 0.3 - 1e-5]


@pytest.mark.parametrize(("units", "seconds", "counts"), [(5, 2, (11, 2, 2)), (500, 0.5, (2700, 150, 150))])
def test_engines_with_unequal_work_use_nearly_all_of_a_rate(path, units, seconds, counts):
    service = Service()
    flow = service.flow({"a": {"rate": f"{units}/{seconds}s", "concurrency": 40}})
    side_by_side(path, *((flow, [{"seconds": 0.01}] * count) for count in counts))
    assert most_units(service.calls, seconds) <= units
    assert most_at_once(service.calls) <= 40
    after_the_first_burst = service.calls[-1].start - service.calls[units - 1].start
    assert (sum(counts) - units) / after_the_first_burst >= 0.9 * units / seconds


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("limits", [{"concurrency": 1}, {"rate": "1/0.1s"}])
def test_a_small_run_gets_its_turns_beside_a_large_one(path, limits, is_private):
    service = Service()
    flow = service.flow({"a": limits})
    large, small = ([{"seconds": 0.1, "run": run}] * count for run, count in (("large", 15), ("small", 3)))
    side_by_side("none" if is_private else path, (flow, large), (flow, small))
    assert max(service.starts(run="small")) < 1.2


def test_a_step_on_two_pools_is_not_starved_by_steps_on_each():
    service, declared = Service(), {name: {"concurrency": 1} for name in "ab"}
    busy = [(service.flow(declared, pools={name: 1}), [{"seconds": s}] * 50) for name, s in (("a", 0.1), ("b", 0.13))]
    side_by_side("none", *busy, (service.flow(declared), [{"run": "both"}] * 2))
    assert max(service.starts(run="both")) < 1


def test_a_step_that_waits_long_for_one_pool_keeps_nothing_of_another():
    service, declared = Service(), {"a": {"concurrency": 1}, "b": {"rate": "1/m"}}
    quick = service.flow(declared, pools={"a": 1}), [{"seconds": 1, "run": "quick"}] * 5
    side_by_side("none", (service.flow(declared), [{}] * 2), quick)
    assert max(service.starts(run="quick")) < 4.2


def test_limits_lapse_with_their_run_and_its_units_still_count(path):
    service = Service()
    strict = service.flow({"a": {"rate": "2/s"}}), [{"seconds": 0.5}] * 2
    loose = service.flow({"a": {"rate": "4/s"}}), [{"run": "loose"}] * 4, 0.1
    side_by_side(path, strict, loose)
    assert service.starts(run="loose") == pytest.approx([0.53, 0.53, 1.02, 1.02], abs=0.03)


def test_what_was_spent_or_paused_outlasts_its_engine(path):
    service = Service()
    flow = service.flow({"a": {"rate": "2/s"}}, pool_key="$item.key")

    async def main():
        async with fanfold.Engine(path) as engine:
            run = await engine.start(flow, [{"key": "spent"}, {"key": "spent"}, {"key": "paused", "pause": 2}])
            await asyncio.sleep(0.1)
            await engine.cancel(run)
        async with fanfold.Engine(path) as engine:
            run = await engine.start(flow, [{"key": key, "run": 2} for key in ("paused", "spent", "other")])
            await asyncio.sleep(0.1)
            assert [(pause.pool, pause.key) for pause in run.progress.pauses] == [("a", "paused")]
            await asyncio.sleep(2)

    run_virtually(main())
    assert [call.item["key"] for call in service.calls[3:]] == ["other", "spent", "paused"]
    assert service.starts(run=2) == pytest.approx([0.1, 1.02, 2], abs=0.001)


@pytest.mark.parametrize(("real", "start"), [(1, 0.1), (9, 1.02)])
def test_a_real_cost_replaces_the_estimate(real, start):
    service = Service()
    flow = service.flow({"a": {"rate": "10/s", "concurrency": 1}}, pools={"a": "{{ $item.cost }}"})
    side_by_side("none", (flow, [{"cost": 10 - real, "real": real, "seconds": 0.1}, {"cost": 5}]))
    assert service.calls[1].start == pytest.approx(start, abs=0.001)


@pytest.mark.parametrize("is_private", [False, True])
def test_calls_that_a_blocked_loop_makes_late_count_from_then(path, is_private):
    service = Service()

    async def call(item):
        asyncio.get_running_loop().now += item["blocks"]
        await service.call(item)

    flow = mapped(python(call, pool="a"), pools={"a": {"rate": "5/s"}})
    side_by_side("none" if is_private else path, (flow, [{"blocks": 0.3}, *[{"blocks": 0}] * 14]))
    assert most_units(service.calls, 1) == 5


def test_keys_share_transactions_and_are_forgotten(path):
    service = Service()
    flow = service.flow({"a": {"rate": "1/0.1s"}}, {"concurrency": 200}, pool_key="$item.key")
    side_by_side(path, (flow, [{"key": key, "seconds": 0.1} for key in range(2000)]), (flow, [{"key": "last"}], 2))
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM pool_accounts").fetchall() == [(1,)]
        assert database.execute("SELECT count(*) FROM pool_holders").fetchall() == [(0,)]
        assert database.execute("SELECT version FROM pool_version").fetchone()[0] < 100


def test_a_run_that_hangs_on_a_pool_leaves_no_timer_running():
    async def hang(item):
        await asyncio.Event().wait()

    async def main():
        async with fanfold.Engine("none") as engine:
            await engine.start(mapped(python(hang, pool="a"), pools={"a": {"concurrency": 1}}), [1, 2])
            await asyncio.sleep(5)
            return [timer for timer in asyncio.get_running_loop()._scheduled if "Broker" in repr(timer)]

    assert not run_virtually(main())[0]
