"""Schedules: what `check` refuses, and what servers start, on a wall clock that the tests set."""

import asyncio
import contextlib
import re
import time
from datetime import datetime

import pytest
from support.command_line import wait_until
from support.serving import Server
from support.virtual import run_virtually

import fanfold
from fanfold import Flow
from fanfold.document.model import Schedule
from fanfold.runner import clock
from fanfold.server.folder import WorkflowFolder
from fanfold.server.scheduler import Scheduler
from fanfold.store import schedules
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

QUICK = "{type: transform, value: done}"
STEPS = """
    import asyncio

    async def slow(_):
        await asyncio.sleep(3000)
"""


class World:
    """A folder, a store and the servers on them, each of which is an engine and its scheduler."""

    def __init__(self, folder, store):
        self.folder, self.location, self.said, self.servers = folder, store, [], []
        folder.write("steps.py", STEPS)

    def write(self, name, cron, node=QUICK, zone="UTC"):
        text = f"name: same\nschedule: {{cron: '{cron}', timezone: {zone}}}\nnodes: {{work: {node}}}"
        return self.folder.write(f"{name}.yaml", text)

    def play(self, scenario, start):
        async def with_servers():
            self.set_clock(start)
            try:
                await scenario()
            finally:
                await self.stop_all()

        with contextlib.closing(Store(resolve_location(self.location))) as self.store:
            run_virtually(with_servers())

    def set_clock(self, text):
        """`run_virtually` puts the real one back."""
        loop = asyncio.get_running_loop()
        offset = datetime.fromisoformat(f"2026-{text}Z").timestamp() - loop.time()
        clock.now = lambda: offset + loop.time()

    async def at(self, *times):
        for text in times:
            self.set_clock(text)
            await asyncio.sleep(2.5)

    async def serve(self):
        engine = await fanfold.Engine(self.location, recover=True).__aenter__()
        scheduler = Scheduler(engine, WorkflowFolder(self.folder.path), self.said.append)
        self.servers.append((engine, asyncio.ensure_future(scheduler.keep())))
        await asyncio.sleep(1.5)

    async def stop(self):
        engine, keeping = self.servers.pop(0)
        assert keeping.cancel()
        await asyncio.wait([keeping])
        await engine.__aexit__(None, None, None)

    async def stop_all(self):
        while self.servers:
            await self.stop()

    @property
    def started(self):
        return [found[1].replace("@2026-", " ") for line in self.said if (found := re.match("started run (.*),", line))]

    def missed(self, name):
        record = schedules.read(self.store.database)[name]
        return f"{record.missed_as}: {record.missed_reason}"


@pytest.fixture
def world(folder):
    return World(folder, folder.path / "runs.db")


def test_two_servers_start_each_time_once_through_kills_downtime_and_both_clock_changes(folder, store):
    world = World(folder, store)
    world.write("night", "30 2 * * *", zone="Europe/Oslo")

    def kill_the_store_of(engine):
        """The time has been marked, and the run is half recorded."""

        def add_try(*arguments):
            del engine._store.blocking._add_try
            engine._store.blocking.database._connection._process.kill()
            return engine._store.blocking._add_try(*arguments)

        engine._store.blocking._add_try = add_try

    async def scenario():
        await world.serve()
        await world.serve()
        await world.at("03-28T01:29:50")
        assert world.started == []
        await world.at("03-28T01:29:59", "03-29T00:30", "03-29T00:59:59", "03-29T01:30")  # This day has no 02:30.
        for engine, _ in world.servers:
            kill_the_store_of(engine)
        await world.at("03-30T00:30", "03-30T00:31")
        await world.stop()
        await world.at("03-31T00:30")
        await world.stop()
        world.set_clock("10-23T12:00")
        await world.serve()
        await world.serve()
        await world.at("10-24T00:30", "10-25T00:30", "10-25T01:00", "10-25T01:30")  # This day has two.
        runs = world.store.runs()
        assert [(run.id.replace("@2026-", " "), run.status) for run in runs[::-1]] == [
            (each, "succeeded") for each in world.started
        ]
        assert all(map(world.store.remove, runs))
        await world.stop()
        world.set_clock("10-24T00:29")
        await world.serve()
        await world.at("10-24T00:30", "10-25T00:30", "10-26T01:30")

    world.play(scenario, "03-27T12:00")
    times = ["03-28T01:30", "03-29T01:00", "03-30T00:30", "03-31T00:30", "10-23T00:30", "10-24T00:30", "10-25T00:30"]
    assert world.started == [f"night {each}Z" for each in (*times, "10-26T01:30")]


def test_in_the_hour_that_comes_twice_an_hourly_schedule_runs_twice_and_a_missed_daily_one_once(world):
    world.write("daily", "30 2 * * *", zone="Europe/Oslo")
    world.write("hourly", "0 * * * *", zone="Europe/Oslo")

    async def scenario():
        await world.serve()
        await world.at("10-25T00:00", "10-25T01:10", "10-25T01:30")

    world.play(scenario, "10-24T23:30")
    assert sorted(world.started) == ["daily 10-25T00:30Z", "hourly 10-25T00:00Z", "hourly 10-25T01:00Z"]


def test_a_run_that_was_interrupted_as_it_waited_blocks_nothing(world):
    world.write("ask", "0 * * * *", "{type: wait, timeout: 50s}")

    async def scenario():
        await world.serve()
        await world.at("05-01T01:00")
        await world.serve()
        await world.stop()
        assert world.store.get("ask@2026-05-01T01:00Z").status == "interrupted"
        await world.at("05-01T02:00")

    world.play(scenario, "05-01T00:30")
    assert world.started == ["ask 05-01T01:00Z", "ask 05-01T02:00Z"]


def test_a_time_is_skipped_while_the_last_run_is_at_work_but_not_while_it_waits(world, caplog):
    world.write("slow", "0 * * * *", "{type: python, call: 'steps:slow'}")
    world.write("ask", "0 * * * *", "{type: wait, timeout: 50s}")
    world.write("rest", "0 * * * *", "{type: delay, duration: 3610s}")

    async def scenario():
        await world.serve()
        await world.at("05-01T01:00")
        await world.serve()
        await world.at("05-01T01:59:50", "05-01T02:00")
        assert world.missed("slow") == "skipped: run slow@2026-05-01T01:00Z is still running"
        await world.stop()
        assert world.store.get("slow@2026-05-01T01:00Z").status == "interrupted"
        await world.at("05-01T03:00")
        await world.servers[0][0].cancel("slow@2026-05-01T01:00Z")
        await world.at("05-01T04:00")

    world.play(scenario, "05-01T00:30")
    hours = {"ask": "1234", "rest": "1234", "slow": "14"}
    assert sorted(world.started) == [f"{name} 05-01T0{hour}:00Z" for name in hours for hour in hours[name]]
    assert [each.partition(": ")[0] for each in caplog.messages] == [
        f"the start of slow at 2026-05-01T0{hour}:00:00+00:00 is skipped" for hour in (2, 3)
    ]


@pytest.mark.parametrize(
    ("node", "reason"),
    [("{type: trnasform}", "did you mean"), ("{type: python, call: 'steps:gone'}", "gone"), ("[", "job.yaml")],
)
def test_a_file_that_cannot_be_started_shows_as_a_failed_start_also_after_a_restart(world, node, reason):
    world.write("job", "0 * * * *")

    async def scenario():
        await world.serve()
        await world.stop()
        world.write("job", "0 * * * *", node)
        await world.serve()
        await world.at("05-01T01:00:10")
        assert world.missed("job").startswith("failed: ") and reason in world.missed("job")
        world.write("job", "0 * * * *")
        await world.at("05-01T01:30", "05-01T02:00")

    world.play(scenario, "05-01T00:30")
    assert world.started == ["job 05-01T02:00Z"]


def test_files_are_picked_up_as_they_come_change_and_go_and_miss_no_earlier_time(world):
    async def scenario():
        await world.serve()
        world.write("job", "0 * * * *")
        await world.at("05-01T01:10", "05-01T02:00")
        path = world.write("job", "15 * * * *")
        await world.at("05-01T02:20", "05-01T03:00", "05-01T03:15")
        path.unlink()
        await world.at("05-01T04:15")  # It is only being replaced.
        world.write("job", "15 * * * *")
        await world.at("05-01T04:15:05")
        path.unlink()
        await world.at("05-01T05:16")
        world.write("job", "15 * * * *")
        await world.at("05-01T05:20", "05-01T06:15")

    world.play(scenario, "05-01T00:30")
    assert world.started == [f"job 05-01T{each}Z" for each in ("02:00", "03:15", "04:15", "06:15")]


def test_every_file_has_ids_of_its_own(world):
    names = ["a b", "a_b", "a?b", "-x", "å", "x" * 240, "x" * 241]
    for name in names:
        world.write(name, "0 * * * *")

    async def scenario():
        await world.serve()
        await world.at("05-01T01:00")

    world.play(scenario, "05-01T00:30")
    assert len(set(world.started)) == len(names)


@pytest.mark.parametrize(
    ("schedule", "fix"),
    [
        ("0 2 * * *", "write it like {cron"),
        ({}, "add `cron`"),
        ({"cron": "0 2 * *"}, "write minute, hour"),
        ({"cron": "0 0 2 * * *"}, "write minute, hour"),
        ({"cron": "@daily"}, '"0 0 * * *"'),
        ({"cron": "0 24 * * *"}, "0 to 23"),
        ({"cron": "0 0 30 2 *"}, "a day that the month has"),
        ({"cron": "0 0 */20 * 1#2"}, "change its days"),
        ({"cron": "0 2 * * *", "timezone": "Europe/Olso"}, "did you mean 'Europe/Oslo'"),
        ({"cron": "0 2 * * *", "timezone": "new york"}, "did you mean 'America/New_York'"),
        ({"cron": "0 2 * * *", "timezone": "Europe"}, "is not a time zone"),
        ({"cron": "0 2 * * *", "timezone": 2}, "such as Europe/Oslo"),
        ({"cron": "0 2 * * *"}, "give it in `schedule.input`"),
        ({"cron": "0 2 * * *", "input": {"days": "many"}}, "in the schedule, input days"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_fix(schedule, fix):
    with pytest.raises(fanfold.WorkflowError, match=re.escape(fix)):
        fanfold.load({"schedule": schedule, "inputs": {"days": {"type": "integer"}}, "nodes": {"a": {"type": "wait"}}})


def test_a_flow_writes_its_schedule(folder):
    text = Flow.input().delay(1).schedule("0 2 * * *", input={"days": 1}).to_yaml()
    schedule = fanfold.load(folder.write("flow.yaml", text)).plan.document.schedule
    assert (schedule, schedule.input) == (Schedule("0 2 * * *", "UTC"), {"days": 1})


def test_a_real_server_starts_the_time_that_it_missed_and_shows_it(folder):
    year = time.gmtime().tm_year
    folder.write("new.yaml", "schedule: {cron: 0 0 1 1 *, input: 7}\nnodes: {a: {type: end, value: '{{ $input }}'}}")
    folder.write("broken.yaml", "nodes: 1")
    with contextlib.closing(Store(folder.path / ".fanfold/runs.db")) as store:
        for name in ("new", "broken"):
            schedules.declare(store.database, name, str(folder.path), Schedule("0 0 1 1 *", "UTC"), 1e9)
    server = Server(folder)
    wait_until(lambda: "started run new@" in server.log and "the start of broken" in server.log)
    broken, new = (each["schedule"] for each in server.get("/api/workflows")["workflows"])
    last = {"time": f"{year}-01-01T00:00:00+00:00", "run": f"new@{year}-01-01T00:00Z"}
    following = f"{year + 1}-01-01T00:00:00+00:00"
    assert new == {"cron": "0 0 1 1 *", "timezone": "UTC", "next": following, "last": last, "missed": None}
    assert (broken["missed"]["status"], broken["next"]) == ("failed", following)
    assert server.report_once(last["run"], "succeeded")["output"] == 7
