"""A naive reading of how a run moves, to hold the engine against. They share only the expression language.

It keeps every edge's state, looks at everything again until nothing can move, and then advances its clock.
The order of moves at one instant is open, so each `order` puts off different ones.
"""

import json
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support import oracle_folds as folds
from support.graph_shape import Shape
from support.oracle_branches import Branch
from support.oracle_joins import Cause


@dataclass
class Prediction:
    error: Cause | None
    output: object
    calls: list
    """For each step that was called: its address, its arguments, when it started and when it ended."""
    seconds: float
    seen: Counter
    """The rules that the run came across."""
    broken_listings: set
    """The addresses of the splits whose pages failed."""
    root: Branch


def predict(graph, order=0):
    """How early a page is fetched is open within bounds, so that is taken from the calls of a run, if there was one."""
    world = World(graph.steps, order)
    run = Run(world, graph.shape, graph.input, "")
    while True:
        world.has_moved = True
        while world.has_moved:
            world.has_moved = False
            run.root.advance()
        if run.root.has_ended():
            error = min(run.root.lost, default=None)
            output = None if error else run.result()
            return Prediction(error, output, world.calls, world.now, world.seen, world.broken_listings, run.root)
        world.now = min(moment for moment in world.alarms if moment > world.now)


class World:
    def __init__(self, steps, order):
        self.steps = steps
        self.dice = random.Random(order)
        self.eagerness = self.dice.choice([0.3, 0.6, 0.9]) if order else 1
        self.now = 0
        self.asked_at = {call.address: call.started for call in steps.calls}
        self.alarms = []
        self.calls = []
        self.seen = Counter()
        self.broken_listings = set()
        self.batches = {}
        """For a cause that has failed an outermost for_each from within one of its items: that for_each."""
        self.has_moved = False

    def may_move(self):
        self.has_moved = True
        return self.dice.random() < self.eagerness


class Run:
    def __init__(self, world, shape, input, prefix):
        self.world, self.shape, self.input = world, shape, input
        self.homes, self.join_of = shape.pairing
        self.candidates = {}
        self.root = Branch(self, None, (), folds.Variables(input), prefix, ())

    def call(self, file, input, prefix):
        return Run(self.world, Shape(json.loads(Path(file).read_text())), input, prefix)

    def result(self):
        return next((self.candidates[k] for k in ("end", "leaf", "any") if k in self.candidates), None)
