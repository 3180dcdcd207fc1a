"""Seeded random workflows that are valid and use every way to part and meet again.

A workflow is grown from blocks. Each takes *tails*, the loose ends of the block before, of which at most one
delivers, and returns its own. Branches begin with a timed step, so that things seldom happen at one instant.
"""

import random
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from support.graph_shape import Shape
from support.random_steps import Steps

CHILD = str(Path(__file__).with_name("random_child.json"))
LISTING_CHILD = str(Path(__file__).with_name("random_listing_child.json"))
NEXT_CURSORS = [
    "$page.maybe",
    "$page.maybe && $page.maybe % 3",
    "($cursor ?? 0) < 2 ? ($cursor ?? 0) + 1 : null",
    "$page.n < 5 ? '' : $page.id",
]
FURTHER_ITEMS = [
    "[($item + 1) % 4, $item * 2 % 4]",
    "$index < 2 ? [$index, 7, 7] : null",
    "$input.items",
    "$item % 3 === 2 ? 'no list' : [$item + 1]",
]
ANY_SPLIT = ["collect", "reduce", "gate", "gate", "gate"]
JOINS_OF = {
    "split": ["join", "merge", *ANY_SPLIT],
    "fan_out": ["join", "merge", *ANY_SPLIT, *["fan_in"] * 8],
    "parallel_fork": ["join", "merge", *ANY_SPLIT, *["parallel_join"] * 8],
    "for_each": ["collect", *ANY_SPLIT],
    "loop": ["collect", *ANY_SPLIT],
}


@dataclass
class Graph:
    workflow: dict
    input: dict
    steps: Steps
    """`steps.calls` lists the calls so far, each with its address and idempotency key."""
    depends_on_timing: bool
    """If false, the outcome and the steps' inputs are the same under any schedule and any concurrency."""
    features: set

    @cached_property
    def shape(self):
        return Shape(self.workflow)


def generate(seed, *, races=None, schedule=0, open_ended=False):
    """Make a workflow. `races=False` keeps timing out of its outcome; by default the seed decides.

    `schedule` changes only how long the steps take. `open_ended` adds splits with `pages` and `more`. Stored runs
    were made from graphs without them, so those must stay as they are.
    """
    races = seed % 4 != 0 if races is None else races
    steps = Steps(seed, schedule)
    grower = _Grower(random.Random(seed), steps, races, open_ended)
    input = {"count": 0, "output": {"kept": 1, "log": ["first"], "deep": {"kept": 2}}}
    return Graph(grower.workflow(), input, steps, races, grower.features)


@dataclass
class _Variables:
    """One copy of the variables."""

    is_merged: bool = False
    """A fan_in takes them over."""
    is_contested: bool = False
    """Something that no join waits for may be reading them."""


@dataclass(frozen=True)
class _Place:
    variables: _Variables = field(default_factory=_Variables)
    is_alone: bool = True
    """Nothing that runs in parallel writes the variables that all may use."""
    depth: int = 0
    item_depth: int = 0
    is_in_split: bool = False
    gate: str | None = None
    """The gate that an edge from here may reset."""
    upstream: tuple = ()

    def after(self, *nodes):
        return replace(self, upstream=(*self.upstream, *nodes))

    def beside_others(self):
        return replace(self, is_alone=False, depth=self.depth + 1)


class _Grower:
    def __init__(self, dice, steps, races, open_ended):
        self.dice, self.races, self.open_ended = dice, races, open_ended
        # Each look-up makes a new bound method, and a run would take the same fingerprints again for each of those.
        self.step_function = steps.step
        self.nodes, self.edges, self.features = {}, [], set()
        self.size = dice.choice([6, 12, 20, 30])
        self.risk = dice.choice([0.02, 0.1, 0.2, 0.35])

    def workflow(self):
        place = _Place()
        if not self.races:
            # The direct edge makes the one `end` run unless the run fails, so that no last node is the result.
            start = self.add("start", [])
            tails, _ = self.chain([start], place)
            self.add("end", [self.add("collect", [start, *tails], tolerate=self.dice.randrange(2))])
        elif self.chance(0.2, "several first nodes"):
            self.ending(*self.chain(*self.mesh([], place)))
        else:
            self.ending(*self.chain([self.add("start", [])], place))
        self.dice.shuffle(self.edges)
        return {"nodes": dict(self.dice.sample(list(self.nodes.items()), len(self.nodes))), "edges": self.edges}

    def ending(self, tails, place):
        match self.dice.choice(["end", "end", "nothing", "split", "ends"]):
            case "end":
                self.add("end", tails)
            case "split":
                self.split(tails, place, is_closed=False)
            case "ends":
                self.features.add("parallel edges into an end")
                head = self.step(tails, place)
                self.add("end", [self.step([head], place), self.step([head], place)])

    def chance(self, probability, feature=None):
        happens = self.dice.random() < probability
        if happens and feature:
            self.features.add(feature)
        return happens

    def has_room(self, place):
        return len(self.nodes) < self.size and place.depth < 3

    def add(self, type, tails, **settings):
        node = f"{type}{len(self.nodes)}"
        self.nodes[node] = {"type": type, **settings}
        self.features.update([type, *settings])
        self.connect(tails, node)
        return node

    def connect(self, tails, target):
        for tail in tails:
            source, when = (tail, None) if isinstance(tail, str) else tail
            self.edges.append({"from": source, "to": target} | ({"when": when} if when else {}))

    def step(self, tails, place, **settings):
        """A step reads all that it can, so a wrong value anywhere shows in what follows."""
        risk = self.risk if place.depth else self.risk / 5  # An early failure would leave little to see.
        args = {"risk": risk, "input": "{{ $input }}", "variables": "{{ $var }}"}
        if place.item_depth:
            args["item"] = "{{ [$item, $index] }}"
        joins = [node for node in place.upstream if node.rstrip("0123456789") not in ("python", "workflow")]
        if joins:
            args["tally"] = f"{{{{ $tally.{joins[-1]} }}}}"
        for node in place.upstream[-4:]:
            args[node] = f"{{{{ $output.{node} }}}}"
        return self.add("python", tails, call=self.step_function, args=args, **settings)

    def maybe_when(self, source, number="$input.n", nullable="$input.maybe"):
        if self.chance(0.12, "condition"):
            return source, f"{number} % 3 !== 0"
        if self.chance(0.04):
            return source, f"{nullable} > 2"
        return source

    def chain(self, tails, place):
        tails, place = self.work(tails, place)
        while self.has_room(place) and self.chance(0.45 if place.depth else 0.9):
            blocks = [self.work, self.pure, self.pure, self.switch, self.mesh, self.mesh, *[self.split] * 4]
            tails, place = self.dice.choice(blocks)(tails, place)
            if self.chance(0.6):
                tails, place = self.work(tails, place)
        if self.chance(0.8 if place.variables.is_merged else 0.15):
            tails, place = self.write(tails, place)
        return tails, place

    def work(self, tails, place):
        settings = {"timeout": self.dice.uniform(0.5, 1)} if self.races and self.chance(0.05, "step timeout") else {}
        if self.chance(0.15) and (path := self.writable_path(place)):
            settings["save"] = path
        step = self.step(tails, place, **settings)
        after = place.after(step)
        if self.has_room(place) and self.chance(0.1, "side path"):
            self.side_path([self.maybe_when(step)], after)
        if place.gate and self.chance(0.15, "reset"):
            source = self.step([step], after) if self.chance(0.5) else step
            self.connect([self.maybe_when(source)], f"{place.gate}.reset")
        last = step
        if self.chance(0.08):
            last = self.add("delay", [step], duration="{{ $input.pause }}")
        elif self.chance(0.08):
            is_listing = self.open_ended and self.chance(0.4, "pages and more in a sub-workflow")
            sub = self.add("workflow", [step], file=LISTING_CHILD if is_listing else CHILD)
            return [sub, *self.handler(sub, after)], after.after(sub)
        return [self.maybe_when(last), *self.handler(step, place)], after

    def side_path(self, tails, place):
        place.variables.is_contested = True
        place = replace(place.beside_others(), gate=None)
        tails, place = self.chain(tails, place)
        if self.has_room(place) and self.chance(0.3):
            self.split(tails, place, is_closed=False)
        elif self.races and not place.item_depth and self.chance(0.3):
            self.add("end", tails)

    def handler(self, node, place, probability=0.2):
        """Perhaps wire the node's error port. Return the tails of a fallback."""
        if not self.chance(probability):
            return []
        tail = f"{node}.error"
        if self.chance(0.25, "conditional handler"):
            tail = tail, self.dice.choice(["$input.type === 'Timeout'", "$input.type !== 'Timeout'", "nope"])
        if self.chance(0.3, "logged error"):
            place.variables.is_contested = True
            self.step([tail], place)
            return []
        return [tail] if self.chance(0.15, "bare error edge") else [self.step([tail], place)]

    def writable_path(self, place):
        if not self.races and (not place.is_alone or place.variables.is_contested):
            return None
        if not place.is_alone:
            return f"own{len(self.nodes)}"
        merged = ["output.a", "output.a", "output.b", "output.deep.a"]
        # What a fan_in keeps outside `output` is the last arrival's.
        return self.dice.choice(merged if place.variables.is_merged and not self.races else [*merged, "v", "w"])

    def write(self, tails, place):
        if not (path := self.writable_path(place)):
            return tails, place
        mark = len(self.nodes)
        choices = [{path: mark}, {path: [mark, 0]}, {path: {f"k{mark % 2}": mark}}, {path: None}]
        if place.is_alone:
            choices.append({"output.log": f"{{{{ [...output.log, {mark}] }}}}"})
            choices.append({"output": f"{{{{ {{...output, b: {mark}}} }}}}"})
        if not place.variables.is_merged:
            choices += [{"count": "{{ count + 1 }}"}] * 2
        return [self.add("set", tails, values=self.dice.choice(choices))], place

    def pure(self, tails, place):
        if self.chance(0.5):
            return self.write(tails, place)
        value = self.dice.choice([["{{ $input }}", 1], {"wrapped": "{{ $input }}"}, None, "{{ $input.n + 1 }}"])
        node = self.add("transform", tails, value=value)
        return [node, *self.handler(node, place, 0.5)], place

    def switch(self, tails, place):
        step = self.step(tails, place)
        cases = {"low": "$input.n < 4", "even": self.dice.choice(["$input.n % 2 === 0", "$input.maybe > 5"])}
        switch = self.add("switch", [step], cases=cases)
        inner = replace(place.after(step), depth=place.depth + 1)
        first, *others = [f"{switch}.{port}" for port in self.dice.sample([*cases, "default"], 3)]
        tails = self.chain([first], inner)[0]
        for port in others:
            match self.dice.choice(["chain", "chain", "bare", "fail", "unwired"]):
                case "chain":
                    tails += self.chain([port], inner)[0]
                case "bare":
                    tails.append(port)
                case "fail":
                    fail = self.add("fail", [port], message="on purpose")
                    tails += [fail] * self.chance(0.7)
        return tails, place.after(step)

    def join_settings(self, type, branches):
        settings = {}
        if self.chance(0.5):
            settings["tolerate"] = self.dice.choice([0, 1, 1, 2, "50%", "34%", "all"])
        if self.races and self.chance(0.25):
            settings["fail_fast"] = True
        if self.races and self.chance(0.25, "join timeout"):
            seconds = self.dice.uniform(0.3, 2.5)
            in_milliseconds = type == "gate" and self.chance(0.5)
            settings |= {"wait_timeout_ms": seconds * 1000} if in_milliseconds else {"timeout": seconds}
        if type == "collect" and self.chance(0.3):
            settings["flatten"] = True
        if type == "reduce":
            settings |= {"initial": [0], "step": "[$acc, $input]"}
        if type == "gate" and self.chance(0.1):
            settings["collect_results"] = False
        if type == "gate" and self.races:
            settings["mode"] = self.dice.choice(["all", "any", "any", "quorum"])
            settings["rest"] = self.dice.choice(["finish", "cancel"])
            self.features.update([f"mode {settings['mode']}", f"rest {settings['rest']}"])
            if settings["mode"] == "quorum" or (settings["mode"] == "all" and self.chance(0.2)):
                settings["expected_count"] = self.dice.randint(min(2, branches), branches)
        return settings

    def leave_join(self, join, place, readable):
        after = place.after(*readable, join)
        tails = [join, *self.handler(join, after, 0.5)]
        if self.nodes[join]["type"] == "gate":
            for port in ("on_partial", "on_timeout"):
                if self.chance(0.6):
                    tails.append(self.step([f"{join}.{port}"], after))
        return tails, after

    def mesh(self, tails, place):
        """Plain edges that part after a step, or at the run's start, and meet again."""
        count = self.dice.randint(2, 3)
        if not tails:
            return self.meet([[]] * count, place)
        head = self.step(tails, place)
        place = place.after(head)
        bare = [[head] * self.chance(0.15), self.handler(head, place)]
        return self.meet([[self.maybe_when(head)] for _ in range(count)], place, filter(None, bare))

    def meet(self, starts, place, bare=()):
        # Inside a split, any other type would close that split.
        types = ["join", "merge", *([] if place.is_in_split else ANY_SPLIT)]
        type = self.dice.choice(types)
        join = self.add(type, [], **self.join_settings(type, len(starts)))
        inner = replace(place.beside_others(), gate=join if type == "gate" and self.races else None)
        chains = [self.chain(start, inner) for start in starts]
        strands = [tails for tails, _ in chains] + list(bare)
        unused = list(strands)
        while self.chance(0.3, "joins that do not nest"):
            pair = self.dice.sample(strands, 2)
            type = self.dice.choice(types)
            crossing = self.add(type, pair[0] + pair[1], **self.join_settings(type, 2))
            strands.append(self.work(*self.leave_join(crossing, replace(inner, gate=None), []))[0])
            unused = [*(strand for strand in unused if strand is not pair[0]), strands[-1]]
        if len(unused) == 1:
            unused.append(strands[0])
        for strand in unused:
            self.connect(strand, join)
        return self.leave_join(join, place, [end.upstream[-1] for _, end in chains])

    def split(self, tails, place, is_closed=True):
        head = self.step(tails, place)
        place = place.after(head)
        type = self.dice.choice([t for t in JOINS_OF if place.item_depth < 2 or t not in ("for_each", "loop")])
        if self.open_ended and place.item_depth < 2 and self.chance(0.5):
            type = "for_each"
        count = self.dice.randint(1, 3) if type in ("for_each", "loop") else self.dice.choice([1, 2, 2, 3, 3])
        join_type = self.closer(type, place, count) if is_closed else None
        if not is_closed:
            self.features.add("split with no join")
            count = max(count, 2)  # A `join` or `merge` in a sole branch would close the split.
        split = self.add(type, [head], **self.split_settings(type, place, head))
        if self.open_ended and type == "for_each":
            self.leave_open(self.nodes[split], join_type, place)
        join = join_type and self.add(join_type, [], **self.join_settings(join_type, count))
        if join_type == "gate" and "while" in self.nodes[split]:
            self.nodes[join].pop("tolerate", None)  # A share of an unknown total leaves open when it completes.
        if join_type == "gate" and "pages" in self.nodes[split] and self.races and self.chance(0.5):
            self.nodes[join].pop("expected_count", None)
            self.nodes[join] |= {"mode": "any", "rest": "finish"}  # The listing then goes on after the gate has fired.
        inner = self.inside(split, join, place)
        if type in ("for_each", "loop"):
            readable = self.item_body(split, join, inner, head)
        else:
            readable = self.branches(split, join, inner, head, count)
        if not join:
            return [], place
        if inner.gate and self.chance(0.3, "reset from beside"):
            self.connect([self.step([head], place)], f"{join}.reset")
        tails, after = self.leave_join(join, place, readable)
        return tails + self.handler(split, place, 0.3 if type in ("for_each", "loop") else 0), after

    def closer(self, type, place, count):
        types = [t for t in JOINS_OF[type] if count > 1 or t not in ("join", "merge")]
        if not place.is_alone or (not self.races and (place.variables.is_contested or place.variables.is_merged)):
            types = [t for t in types if t != "parallel_join"]
        return self.dice.choice(types)

    def split_settings(self, type, place, head):
        settings = {}
        if type == "loop":
            if not self.races or self.chance(0.4):
                settings["fail_fast"] = False
            if self.chance(0.3):
                return settings | {"while": "count < 2", "max_passes": self.dice.randint(1, 3)}
        elif self.races and self.chance(0.15):
            settings["fail_fast"] = True
        if type != "loop" and self.chance(0.3):
            settings["concurrency"] = self.dice.randint(1, 2)
        if type in ("for_each", "loop"):
            settings |= {"range": self.dice.randrange(4)} if self.chance(0.3) else {"items": "$input.items"}
            if self.chance(0.2) and (type == "for_each" or self.races):
                settings["as"] = f"each{len(self.nodes)}"
        if type == "for_each" and "items" in settings and self.chance(0.2):
            settings[self.dice.choice(["limit", "batch"])] = 2
        return settings

    def leave_open(self, settings, join_type, place):
        """Give a for_each `pages`, `more`, both or neither."""
        if self.chance(0.55):
            settings.pop("items", None)
            settings.pop("range", None)
            settings["pages"] = self.pages(place)
            if self.chance(0.3):
                settings[self.dice.choice(["limit", "batch"])] = self.dice.randint(1, 4)
        # The order in which items are found is a race, unless there is one at a time and nothing else brings any.
        if join_type and (self.races or "pages" not in settings) and self.chance(0.6):
            settings.pop("batch", None)
            settings["more"] = self.dice.choice(FURTHER_ITEMS)
            if settings["more"] == "$input.items" or self.chance(0.2):
                settings["limit"] = self.dice.randint(1, 6)
            if not self.races:
                settings["concurrency"] = 1
        if self.chance(0.35):
            settings["key"] = self.dice.choice(["$item % 3", "$item % 5", "[$item]"])
        around = ["in an item"] * bool(place.item_depth) + ["in a split"] * place.is_in_split
        for name in settings.keys() & {"pages", "more"}:
            self.features.update(f"{name} with {other}" for other in [*settings, join_type or "no join"])
            self.features.update(f"{name} {where}" for where in around)

    def pages(self, place):
        args = {"risk": self.risk / 2, "cursor": "{{ $cursor }}", "input": "{{ $input }}"}
        if place.item_depth:
            args["item"] = "{{ [$item, $index] }}"
        step = {"type": "python", "call": self.step_function, "args": args}
        if self.races and self.chance(0.1):
            step["timeout"] = self.dice.uniform(0.5, 1)
        return {"step": step, "items": "$page.items", "next": self.dice.choice(NEXT_CURSORS)}

    def inside(self, split, join, place):
        type, join_type = self.nodes[split]["type"], join and self.nodes[join]["type"]
        if place.is_in_split:
            self.features.add("nested splits")
        inner = replace(place, depth=place.depth + 1, is_in_split=True)
        inner = replace(inner, gate=join if join_type == "gate" and self.races else None)
        if type in ("for_each", "loop"):
            inner = replace(inner, item_depth=place.item_depth + 1)
        if join_type == "fan_in":
            return replace(inner, variables=_Variables(True, place.variables.is_contested))
        return inner if type == "loop" else replace(inner, variables=_Variables(), is_alone=True)

    def item_body(self, split, join, inner, head):
        def start():
            return [self.maybe_when(split, "$index", f"$output.{head}.maybe")]

        shape = self.dice.choice(["chain"] * 4 + ["mesh", "side", "two"] + ["direct"] * bool(join))
        self.features.add(f"item body: {shape}")
        if shape == "mesh":
            strands = [self.meet([start(), start()], inner)[0]]
        elif shape == "two":
            strands = [self.chain(start(), inner.beside_others())[0] for _ in range(2)]
        else:
            if shape == "side":
                self.side_path(start(), inner)
            strands = [start() if shape == "direct" else self.chain(start(), inner)[0]]
        for strand in strands if join else []:
            self.connect(strand, join)
        return []

    def branches(self, split, join, inner, head, count):
        readable = []
        has_outputs = self.nodes[split]["type"] == "fan_out" and self.chance(0.3, "outputs")
        if has_outputs:
            self.nodes[split]["outputs"] = ["p0", "p1", "p2", "p3", "spare"]
        # A parallel_join shows how far a lane that it does not wait for has got.
        may_stray = join and (self.races or self.nodes[join]["type"] != "parallel_join")
        for number in range(count + bool(may_stray and self.chance(0.2))):
            port = f"{split}.p{number}" if has_outputs else split
            start = [self.maybe_when(port, f"$output.{head}.n", f"$output.{head}.maybe")]
            place = replace(inner, variables=replace(inner.variables))
            if number == count:
                self.chain(start, replace(place, gate=None))
            elif join and number == 1 and self.chance(0.15, "direct edge"):
                self.connect(start, join)
            else:
                tails, end = self.chain(start, place)
                readable.append(end.upstream[-1])
                self.connect(tails if join else [], join)
        return readable
