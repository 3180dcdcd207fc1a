"""A step keeps its results and its keys when it moves between splits over the same items, or its split is renamed."""

import contextlib
import random

import pytest
from support.flows import chain, python
from support.virtual import run_virtually

import fanfold


@pytest.mark.parametrize(
    "layouts",
    [["a b", "ab", "a b"], ["ab c", "c", "a bc", "a bc"], ["a bc", "ab", "ab", "a bc"], ["a b c", "b", "abc"]],
)
@pytest.mark.parametrize("settings", [{}, {"batch": 2}])
def test_a_step_that_moves_between_splits_over_the_same_items_repeats_no_call(layouts, settings):
    calls = []

    async def note(item):
        calls.extend((fanfold.current_step().address[-1], member) for member in item)

    for layout in layouts:
        nodes = {}
        for number, steps in enumerate(layout.split()):
            nodes[f"each{number}"] = {"type": "for_each", "items": ["x", "y", "x"], **settings}
            nodes |= {step: {"type": "python", "call": note, "args": {"item": "{{ $item }}"}} for step in steps}
            nodes[f"all{number}"] = {"type": "collect"}
        fanfold.run({"nodes": nodes, "edges": [" -> ".join(nodes)]}, run_id="r", retry=True, store="runs.db")
    assert sorted(calls) == [(step, item) for step in sorted(set(layouts[0]) - {" "}) for item in "xxy"]


def calls_of_last_try(*tries, are_parallel=False):
    """Each try gives the steps in each of its splits, and the items that they all go over."""
    calls = []

    async def note(item):
        calls.append(fanfold.current_step().address[-1] + item)

    for splits, items in tries:
        calls.clear()
        nodes, chains = {"start": {"type": "set", "values": {"a": 1}}}, []
        for name, steps in splits.items():
            nodes[name] = {"type": "for_each", "items": list(items)}
            nodes |= {step: {"type": "python", "call": note, "args": {"item": "{{ $item }}"}} for step in steps}
            nodes[f"all_{name}"] = {"type": "collect"}
            chains.append(["start", name, *steps, f"all_{name}"])
        edges = [" -> ".join(chain) for chain in (chains if are_parallel else [nodes])]
        fanfold.run({"nodes": nodes, "edges": edges}, run_id="r", retry=True, store="runs.db")
    return sorted(calls)


@pytest.mark.parametrize("name", ["one", "two", "three"])
def test_an_equal_item_that_is_added_after_two_splits_became_one_gets_every_step(name):
    tries = ({"one": "a", "two": "b"}, "x"), ({name: "ab"}, "x"), ({name: "ab"}, "xx")
    assert calls_of_last_try(*tries) == ["ax", "bx"]


def test_a_step_is_not_repeated_when_its_split_takes_the_name_of_another():
    layouts = {"three": "a", "two": "bc"}, {"one": "ab", "three": "c"}, {"one": "abc"}
    assert calls_of_last_try(*((splits, "xy") for splits in layouts)) == []


def test_parallel_splits_that_share_a_place_each_find_their_own_steps():
    layouts = {"two": "a", "one": "b", "three": "c"}, {"one": "ab", "two": "c"}, {"one": "a", "three": "bc"}
    assert calls_of_last_try(*((splits, "xy") for splits in layouts), are_parallel=True) == []


def test_a_call_that_fails_in_one_split_after_another_keeps_its_key():
    keys = set()

    async def refuse(batch):
        keys.add(fanfold.current_step().idempotency_key)
        raise ValueError

    each, collect = {"type": "for_each", "items": ["x"], "batch": 2}, {"type": "collect"}
    steps = {"a": python(len), "b": python(refuse, args={"batch": "{{ $item }}"})}
    apart = {"one": each, "a": steps["a"], "all": collect, "two": each, "b": steps["b"], "rest": collect}
    together = {"one": each, **steps, "all": collect}
    renamed = {name.replace("two", "three"): node for name, node in apart.items()}
    for nodes in (apart, together, renamed, apart, together, apart, renamed, together):
        with pytest.raises(fanfold.RunFailed):
            fanfold.run(chain(**nodes), run_id="r", retry=True, store="runs.db")
    assert len(keys) == 1


@pytest.mark.parametrize("layouts", [["one:b", "two:b"], ["one:b", "one:a two:b"], ["one:a two:b", "one:b"]])
def test_a_call_that_left_no_record_keeps_its_key_when_its_split_is_renamed(layouts):
    keys = []

    async def stop(item):
        keys.append(fanfold.current_step().idempotency_key)
        raise fanfold.Stop("not now")

    for layout in layouts:
        nodes = {}
        for name, step in (split.split(":") for split in layout.split()):
            nodes[name] = {"type": "for_each", "items": ["x"]}
            nodes |= {step: python(stop if step == "b" else len), f"all_{name}": {"type": "collect"}}
        with pytest.raises(fanfold.Stopped):
            fanfold.run(chain(**nodes), run_id="r", retry=True, store="runs.db")
    assert keys == [keys[0]] * 2


def test_an_equal_item_that_is_added_after_a_step_came_back_gets_every_step():
    tries = [({"one": steps}, "x") for steps in ("a", "b", "ab", "ab")]
    assert calls_of_last_try(*tries, ({"one": "ab"}, "xx")) == ["ax", "bx"]


def in_splits(**splits):
    """Each split goes over the same items, and has the nodes that are given for it."""
    nodes = {}
    for name, inside in splits.items():
        nodes |= {name: {"type": "for_each", "items": ["x", "y"]}, **inside, f"all_{name}": {"type": "collect"}}
    return chain(**nodes)


@pytest.mark.parametrize("order", [["one", "two"], ["two", "one"]])
def test_the_steps_in_a_while_loop_keep_their_results_when_it_moves(tries, order):
    loop = {"loop": {"type": "loop", "while": "$index < 2"}, "a": tries.node("a"), "passes": {"type": "collect"}}
    insides = {"one": loop, "two": {"b": tries.node(), "c": tries.node(), "d": tries.node()}}
    tries.run(in_splits(**{name: insides[name] for name in order}))
    assert (tries.run(in_splits(two=insides["two"] | loop)).status, tries.calls) == ("succeeded", [])


def test_a_rerun_of_an_item_leaves_out_the_steps_that_have_moved_to_another_split(tries):
    a, b = {"a": tries.node("a")}, {"b": tries.node("b")}
    tries.run(in_splits(one=a | b))
    tries.run(in_splits(one=a, two=b))
    tries.run(in_splits(one=a, two=b), rerun=["one[0]"])
    assert tries.calls == ["a"]


def test_a_corrected_call_is_undone_first_though_its_split_was_renamed(tries):
    def flow(name):
        pay = tries.node("{{ $item.sum }}", undo=tries.node("undo"))
        return chain(**{name: {"type": "for_each", "key": "$item.id"}}, pay=pay, all={"type": "collect"})

    def rows(*sums):
        return [{"id": number, "sum": each} for number, each in enumerate(sums)]

    tries.run(flow("each"), rows(1, 2), broken=[2])
    tries.run(flow("rows"), rows(1, 2, 3), broken=[2])
    tries.run(flow("rows"), rows(10, 2, 30))
    assert tries.calls.count("undo") == 2


class History:
    """Tries of one run, between which steps move, splits trade names, and equal items come and go.

    A call is known by its step, its item, and how many equal items stand before that.
    """

    def __init__(self, seed):
        self.run_id, self.random = f"seed-{seed}", random.Random(seed)
        self.kind = self.random.choice(["plain", "key", "nested", "batch"])
        self.items, self.splits = list("xxyx"), {}

    def edit(self):
        """Batches stay as they were only while their items are all there, so those items are left alone."""
        if self.kind != "batch" and self.random.random() < 0.6:
            self.items = self.random.choices("xxy", k=self.random.randint(1, 4))
        if not self.splits or self.random.random() < 0.6:
            steps = self.random.choice(["abc", "a bc", "ab c", "a b c", "b a", "ac", "c", "c b"]).split()
            self.splits = dict(zip(self.random.sample(["one", "two", "three"], 3), steps, strict=False))
        self.trouble = f"[{self.random.randrange(4)}]/{self.random.choice('abc')}"
        self.error = self.random.choice([None, ValueError, fanfold.Stop])

    def workflow(self):
        settings = {"key": {"key": "$item"}, "batch": {"batch": 2}}.get(self.kind, {})
        nodes = {}
        for name, steps in self.splits.items():
            if self.kind == "nested":
                nodes[f"around_{name}"] = {"type": "for_each", "items": [1]}
            nodes[name] = {"type": "for_each", "items": self.items, **settings}
            nodes |= {step: python(self.step, args={"item": "{{ $item }}"}) for step in steps}
            nodes[f"all_{name}"] = {"type": "collect"}
            if self.kind == "nested":
                nodes[f"all_around_{name}"] = {"type": "collect"}
        return {"nodes": nodes, "edges": [" -> ".join(nodes)]}

    def call_at(self, address):
        *_, item, step = address.split("/")
        index = int(item.partition("[")[2][:-1])
        if self.kind == "batch":
            return step, index
        return step, self.items[index], self.items[:index].count(self.items[index])

    @staticmethod
    async def step(item):
        info = fanfold.current_step()
        history = info.resources
        call = history.call_at(info.address)
        history.calls.append((call, info.idempotency_key))
        if history.error and info.address.endswith(history.trouble):
            history.unrecorded |= {call} if history.error is fanfold.Stop else set()
            raise history.error("trouble")
        history.successes.append(call)
        return list(call)

    async def go_through(self, engine):
        self.calls, self.successes, self.unrecorded = [], [], set()
        for _ in range(6):
            splits = self.splits
            self.edit()
            if splits != self.splits:  # Nothing says where a call was made that left no record.
                self.calls = [(call, key) for call, key in self.calls if call not in self.unrecorded]
            with contextlib.suppress(fanfold.RunFailed, fanfold.Stopped):
                run = await engine.run(self.workflow(), run_id=self.run_id, retry=True, resources=self)
                assert all(tuple(step.output) == self.call_at(at) for at, step in run.steps.items())
            assert len(self.successes) == len(set(self.successes))
            assert len(set(self.calls)) == len(dict(self.calls)) == len({key for _, key in self.calls})


def test_each_call_succeeds_once_has_one_key_and_goes_to_its_own_item():
    async def scenario():
        async with fanfold.Engine("none") as engine:
            for seed in range(40):
                await History(seed).go_through(engine)

    run_virtually(scenario())
