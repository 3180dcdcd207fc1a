"""What an engine does when its connection breaks, at the worst moments."""

import asyncio
import contextlib
import itertools

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, python
from support.postgres import sql

import fanfold
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

pytestmark = [pytest.mark.xdist_group("waiting"), pytest.mark.fresh_processes]

END_SESSIONS = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name LIKE 'fanfold %'
"""


@pytest.fixture(autouse=True)
def quick_to_reconnect(needs_postgres, monkeypatch):
    monkeypatch.setattr("fanfold.store.postgres._RECONNECT_SECONDS", 0.01)


def losing_commits(lost, direction, every):
    commits = itertools.count(1)

    def loses(way, data):
        if way == direction and b"COMMIT\0" in data and next(commits) % every == 0:
            lost.append(data)
            return True
        return False

    return loses


@pytest.mark.parametrize(("direction", "every"), [("reply", 1), ("request", 2)])
def test_each_write_happens_once_though_its_commit_or_the_reply_is_lost(database, relay, direction, every):
    calls, lost = [], []
    flow = chain(
        each={"type": "for_each", "range": 3, "concurrency": 1},
        work=python(lambda item: calls.append(item) or item),
        all={"type": "collect"},
        ask={"type": "wait"},
    )

    async def scenario():
        async with fanfold.Engine(relay.url) as engine:
            relay.loses = losing_commits(lost, direction, every)
            statuses = [(await engine.run(flow, run_id="r")).status, (await engine.cancel("r")).status]
            statuses.append((await engine.retry("r")).status)
            return statuses, (await engine.signal("r", "ask", "yes")).output

    assert asyncio.run(scenario()) == (["waiting", "cancelled", "waiting"], "yes")
    assert (calls, len(lost) >= 10) == ([0, 1, 2], True)
    with contextlib.closing(Store(resolve_location(database))) as store:
        first, _ = store.tries(store.named("r").number)
        recorded = [e.address for e in store.all_entries(first.key) if (e.node, e.event) == ("work", "done")]
    assert recorded == [f"each[{index}]/work" for index in range(3)]


def test_an_owner_locks_its_run_again_and_keeps_it(database):
    def break_connection():
        assert sql(database, END_SESSIONS) == [(True,)]
        with contextlib.closing(Store(resolve_location(database))) as store:
            return wait_until(lambda: store.named("r").status == "running")

    assert fanfold.run(chain(step=python(break_connection)), store=database, run_id="r").output is True


def test_an_outage_that_goes_on_too_long_is_an_error_and_its_end_needs_no_restart(relay):
    with contextlib.closing(Store(resolve_location(relay.url), 0.05)) as store:
        relay.loses = lambda direction, data: True
        with pytest.raises(fanfold.StoreError, match=r"cannot read the store postgresql://tester:\*\*\*@"):
            store.runs()
        relay.loses = lambda direction, data: False
        assert store.runs() == []


def test_a_prune_that_removes_a_workflow_just_as_a_run_takes_it_up(database, relay):
    flow = mapped(python(abs))
    fanfold.run(flow, [-1], store=database)
    sql(database, "DELETE FROM fanfold.tries; DELETE FROM fanfold.runs")
    pruned = []

    def prune_first(direction, data):
        if b"INSERT INTO tries" in data and not pruned:
            pruned.extend(sql(database, "DELETE FROM fanfold.definitions RETURNING key"))

    relay.loses = prune_first
    assert (fanfold.run(flow, [-2], store=relay.url).output, len(pruned)) == ([2], 1)
