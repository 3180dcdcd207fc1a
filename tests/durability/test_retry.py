"""`retry` calls exactly the steps that it should."""

import asyncio

import pytest
from support.crashes import crashing, records
from support.flows import chain, mapped, outcome, python
from support.virtual import run_virtually

import fanfold

pytestmark = pytest.mark.usefixtures("quick_stores")


class World:
    """Steps that note their calls and fail on demand, and a store to try them in."""

    def __init__(self, store):
        self.store = store
        self.broken = set()
        self.seconds = {}
        self.calls = []

    async def step(self, value):
        node = fanfold.current_step().address.rpartition("/")[2]
        call = f"{node}({value})"
        self.calls.append(call)
        await asyncio.sleep(self.seconds.get(call, 0))
        if call in self.broken:
            raise ValueError(f"{call} is broken")
        return value

    def do(self, action):
        async def scenario():
            async with fanfold.Engine(self.store) as engine:
                return await outcome(action(engine))

        self.calls.clear()
        result, self.took = run_virtually(scenario())
        return result

    def run(self, flow, value, *broken):
        self.flow, self.broken = flow, set(broken)
        return self.do(lambda engine: engine.run(flow, value, run_id="r"))

    def retry(self, *broken, **options):
        self.broken = set(broken)
        options = {"flow": self.flow, **options}
        self.plan = self.do(lambda engine: engine.plan_retry("r", **options))
        assert self.calls == []
        return self.do(lambda engine: engine.retry("r", **options))


@pytest.fixture
def world(store):
    return World(store)


def pipeline(world, each=(), gather=(), **work):
    return chain(
        each={"type": "for_each", **dict(each)},
        work=python(world.step, **work),
        all={"type": "collect", **dict(gather)},
        after=python(world.step),
    )


def test_after_a_strict_failure(world):
    assert world.run(pipeline(world), [1, 2, 3, 4], "work(2)", "work(4)").status == "failed"
    assert world.retry("work(4)").status == "failed"
    assert (world.calls, world.plan.reused, world.plan.to_run) == (["work(2)", "work(4)"], 2, 2)
    run = world.retry()
    assert (run.output, world.calls) == ([1, 2, 3, 4], ["work(4)", "after([1, 2, 3, 4])"])
    assert [step.is_reused for step in run.steps.values()] == [True, True, True, False, False]
    assert (world.retry().output, world.calls) == ([1, 2, 3, 4], [])


def test_after_a_tolerated_failure(world):
    assert world.run(pipeline(world, gather={"tolerate": 1}), [1, 2, 3], "work(2)").output == [1, 3]
    assert (world.retry("work(2)").output, world.calls) == ([1, 3], ["work(2)"])
    assert (world.retry().output, world.calls) == ([1, 2, 3], ["work(2)", "after([1, 2, 3])"])


def test_after_a_fail_fast_stop(world):
    world.seconds = {"work(2)": 9, "work(3)": 1}
    world.run(pipeline(world, {"fail_fast": True, "concurrency": 2}), [1, 2, 3, 4], "work(3)")
    assert world.calls == ["work(1)", "work(2)", "work(3)"]
    world.retry()
    assert (world.calls, world.plan.to_run) == (["work(2)", "work(3)", "work(4)", "after([1, 2, 3, 4])"], 3)


def test_a_second_for_each_whose_indexes_shift(world):
    flow = chain(
        rows={"type": "for_each"},
        look=python(world.step),
        found={"type": "collect", "tolerate": "all"},
        people={"type": "for_each"},
        email=python(world.step),
        sent={"type": "collect"},
    )
    world.run(flow, ["a", "b", "c", "c", "d"], "look(b)")
    assert (world.retry().output, world.calls) == (["a", "b", "c", "c", "d"], ["look(b)", "email(b)"])
    assert (world.retry().output, world.calls) == (["a", "b", "c", "c", "d"], [])


def test_each_record_is_used_once_and_at_its_own_address_first(world):
    calls = []

    async def twin(value):
        calls.append(fanfold.current_step().address)
        assert len(calls) > 1

    world.run(mapped(python(twin)), ["x", "x", "x"])
    world.retry()
    assert calls[3:] == ["each[0]/work"]
    world.retry(flow=mapped(python(twin), {"items": ["x"] * 5}))
    assert calls[4:] == ["each[3]/work", "each[4]/work"]


def test_tuning_does_not_count_but_arguments_do(world):
    world.run(pipeline(world, args={"value": "{{ $item }}"}), [1, 2])
    world.retry(flow=pipeline(world, {"concurrency": 1}, args={"value": "{{ $item }}"}, timeout=9, retries=4))
    assert world.calls == []
    world.retry(flow=pipeline(world, args={"value": "{{ $item * $item }}"}))
    assert world.calls == ["work(4)", "after([1, 4])"]


def test_a_mended_default_takes_effect(world):
    def flow(default):
        return chain({"inputs": {"host": {"default": default}}}, ping=python(world.step, args={"value": "{{ host }}"}))

    world.run(flow("wrong"), {}, "ping(wrong)")
    assert world.retry(flow=flow("right")).output == "right"


def test_an_old_failure_does_not_hide_a_later_success(world):
    world.run(pipeline(world, {"items": ["b"]}), {}, "work(b)")
    world.retry(flow=pipeline(world, {"items": ["a", "b"]}))
    world.retry()
    assert world.calls == ["after(['b'])"]


def test_a_step_that_reads_its_address_takes_no_record_from_another(world):
    def flow(*items):
        return mapped(python(lambda at: at, args={"at": "{{ $step.address }}"}), {"items": list(items)})

    world.run(flow(1, 2), {})
    assert world.retry(flow=flow(1, 2, 3)).output == [f"each[{index}]/work" for index in range(3)]


def test_rerun_forces_a_node(world):
    world.run(pipeline(world), [1, 2])
    world.retry(rerun=["work"])
    assert world.calls == ["work(1)", "work(2)"]
    with pytest.raises(fanfold.NotFound, match="did you mean 'work'"):
        world.retry(rerun=["wrok"])


@pytest.mark.parametrize("handler", ["work.error -> note -> all", "all.error -> note"])
def test_a_handled_failure_stands_unless_asked(world, handler):
    nodes = {"each": {"type": "for_each"}, "work": python(world.step), "all": {"type": "collect"}}
    flow = {"nodes": nodes | {"note": {"type": "transform", "value": 0}}, "edges": ["each -> work -> all", handler]}
    first = world.run(fanfold.load(flow), [1, 2], "work(2)")
    for _ in range(2):
        assert (world.retry().output, world.calls) == (first.output, [])
    assert (world.retry(handled=True).output, world.calls) == ([1, 2], ["work(2)"])


def test_an_error_that_was_only_logged_is_retried(world):
    nodes = {"each": {"type": "for_each"}, "work": python(world.step), "all": {"type": "collect"}}
    flow = {"nodes": nodes | {"log": {"type": "start"}}, "edges": ["each -> work -> all", "work.error -> log"]}
    assert world.run(fanfold.load(flow), [1, 2], "work(2)").status == "failed"
    assert (world.retry().output, world.calls) == ([1, 2], ["work(2)"])


@pytest.mark.parametrize(
    ("rest", "broken", "again"),
    [("cancel", [], []), ("finish", [], []), ("cancel", ["a(0)"], []), ("finish", ["a(0)"], ["a(0)"])],
)
def test_a_decided_race_stays_decided_and_a_delay_stays_over(world, rest, broken, again):
    nodes = {
        "a": python(world.step),
        "hedge": {"type": "delay", "duration": 2},
        "b": python(world.step),
        "first": {"type": "gate", "mode": "any", "rest": rest},
        "who": {"type": "transform", "value": "{{ $input.results[0].nodeId }}"},
        "use": python(world.step),
    }
    world.seconds = {"a(0)": 1 if broken else 5}
    world.run(
        fanfold.load({"nodes": nodes, "edges": ["hedge -> b", "a, b -> first -> who -> use"]}), 0, "use(b)", *broken
    )
    world.seconds = {}
    assert (world.retry().output, world.calls, world.took) == ("b", [*again, "use(b)"], 0)


def test_a_timeout_that_failed_the_run_does_not_stand(world):
    world.seconds = {"work(2)": 50}
    assert world.run(pipeline(world, gather={"timeout": 10}), [1, 2]).error.type == "Timeout"
    world.seconds = {}
    assert (world.retry().output, world.calls) == ([1, 2], ["work(2)", "after([1, 2])"])


def test_a_try_that_went_nowhere_loses_no_record(world):
    world.run(pipeline(world), [1, 2], "work(2)")
    assert world.retry(flow=pipeline(world, {"items": "typo"})).status == "failed"
    world.retry()
    assert world.calls == ["work(2)", "after([1, 2])"]


def test_an_interrupted_retry_goes_on_reusing(world):
    items = list(range(1500))
    world.run(pipeline(world), items, "work(1400)")
    with crashing(records("each"), after=True) as crashed:
        world.retry()
    run = world.do(lambda engine: engine.resume("r", flow=world.flow))
    assert (crashed, run.output, world.calls) == ([True], items, ["work(1400)", f"after({items})"])


def test_from_the_command_line_it_takes_the_edited_file(folder, store):
    folder.write("steps.py", "def invert(n):\n    print(n, file=open('calls', 'a'))\n    return 1 / n")
    text = """
        nodes:
          each: {type: for_each, items: [1, 0, 2]}
          invert: {type: python, call: "steps:invert"}
          all: {type: collect}
        edges: [each -> invert -> all]
    """
    folder.write("flow.yaml", text)
    assert folder.fanfold("run", "flow.yaml").code == 1
    folder.write("flow.yaml", text.replace("1, 0, 2", "4, 1, 2"))
    said = folder.fanfold("retry", "last", "--dry-run")
    assert (said.code, "reuse 2 steps and run 1 step" in said.err, len(folder.lines("calls"))) == (0, True, 3)
    assert (folder.fanfold("retry", "last").json, folder.lines("calls")[3:]) == ([0.25, 1, 0.5], ["4"])
    tries = folder.fanfold("show", "last", "--json").json["tries"]
    assert [each["status"] for each in tries] == ["failed", "succeeded"]


def test_a_step_that_beat_a_long_stretch_without_steps_wins_again(tmp_path):
    nodes = {
        "race": {"type": "split"},
        "quick": python(lambda: "quick"),
        "each": {"type": "for_each", "range": 30_000},
        "sum": {"type": "reduce", "initial": 0, "step": "$acc + 1"},
        "first": {"type": "gate", "mode": "any", "rest": "finish"},
    }
    flow = {"nodes": nodes, "edges": ["race -> quick -> first", "race -> each -> sum -> first"]}
    runs = [fanfold.run(flow, store=tmp_path / "runs.db", run_id="r", retry=True) for _ in range(3)]
    assert [run.output["results"][0]["data"] for run in runs] == ["quick"] * 3
