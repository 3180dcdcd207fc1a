"""How the oracle opens the branches of a split, and tells its join what became of them."""

from collections import Counter
from math import inf

from support import oracle_folds as folds
from support.graph_shape import ITEM_SPLITS

from fanfold.expr import ExpressionError, compile_expression


class Opening:
    """One running of a split, with its join if it has one."""

    def __init__(self, owner, split, input):
        self.owner, self.split, self.input = owner, split, input
        self.world, self.shape = owner.world, owner.shape
        self.settings, self.type = self.shape.nodes[split], self.shape.type[split]
        self.join = owner.run.join_of.get(split)
        self.deed = owner.deeds[split]
        self.before = owner.variables.values
        self.edges = self.shape.onward[split]
        self.items = self.list_items() if self.type in ITEM_SPLITS else None
        total = len(self.edges if self.items is None else self.items)
        self.unopened = list(range(total))
        self.is_repeating = bool(self.settings.keys() & {"while", "pages", "more"})
        """There may be more items than are known yet."""
        self.branches, self.open, self.reported = {}, [], Counter()
        self.account = None
        if not self.is_repeating:
            owner.skip_error_edges(split)
        if self.items is None:
            owner.propose(input if self.type == "split" else self.before, is_leaf=False)
        if self.join:
            self.account = owner.open_account(self.join, self.settings, None if self.is_repeating else total)
            for number in self.unopened:
                if not self.is_awaited(number):
                    self.world.seen["branch with no path to the join"] += 1
                    self.account.record(number, "skipped")

    def list_items(self):
        if "items" not in self.settings:
            return list(range(self.settings.get("range", 0)))
        items = self.owner.evaluate(self.split, compile_expression(self.settings["items"]), self.input)
        if not isinstance(items, list):
            raise ExpressionError("not a list")
        items, size = items[: self.settings.get("limit")], self.settings.get("batch")
        return [items[at : at + size] for at in range(0, len(items), size)] if size else items

    def is_awaited(self, number):
        return self.join and (self.items is not None or self.shape.leads_to(self.edges[number], self.join))

    def has_ended(self):
        return not (self.open or self.unopened or self.is_repeating or self.join in self.owner.waiting)

    def advance(self):
        self.decide()
        self.fill_window(1 if self.type == "loop" else self.settings.get("concurrency", inf))
        for number in list(self.open):
            if number in self.open:
                self.branches[number].advance()
                self.review(number, self.branches[number])
        self.decide()
        if self.items is not None and not self.join and self.has_ended() and self.split not in self.owner.ran:
            self.owner.propose(None, is_leaf=True)

    def fill_window(self, room):
        if self.is_repeating and not self.open and not self.unopened and self.world.may_move():
            self.test_while()
        while self.unopened and len(self.open) < room:
            self.open_branch(self.unopened.pop(0))

    def give_up(self):
        self.unopened = []

    def test_while(self):
        if not self.owner.holds(self.split, self.settings["while"], self.input):
            self.stop(lambda _: False)
        elif len(self.items) == self.settings["max_passes"]:
            account, self.account = self.account, None
            if account and account.is_beyond_tolerance(is_final=True):
                self.owner.lost += account.all_causes()
            else:
                self.is_repeating = False
                self.owner.fail(self.split, "MaxPasses")
        else:
            self.unopened.append(len(self.items))
            self.items.append(self.input)
            if self.account:
                self.account.states.append("unfinished")

    def copy_variables(self):
        if self.type == "parallel_fork":
            return folds.Variables(self.before | {"IsParallelExecutionActive": True})
        return folds.Variables(self.before)

    def open_branch(self, number):
        owner, split = self.owner, self.split
        self.world.has_moved = True
        variables = owner.variables if self.type == "loop" else self.copy_variables()
        if self.items is None:
            input, edges = self.input if self.type == "split" else variables.values, [self.edges[number]]
            place = ((*owner.home, (split, number)), variables, owner.prefix, owner.indexes, owner.item)
        else:
            input, edges = self.items[number], self.edges
            prefix = f"{owner.prefix}{split}[{number}]/"
            place = ((*owner.home, (split, 0)), variables, prefix, (*owner.indexes, number), input)
            if "as" in self.settings:
                variables.write((self.settings["as"],), input)
        branch = self.branches[number] = owner.open_inside(*place)
        branch.origin = [self.deed]
        if self.type == "loop" and number:
            previous = self.branches[number - 1]
            branch.origin += previous.origin[1:] + previous.all_deeds
        branch.is_in_for_each |= self.type == "for_each"
        branch.is_side_branch = not self.is_awaited(number)
        self.deed.opened.append(branch)
        self.open.append(number)
        branch.outputs[split] = input
        for edge in edges:
            branch.settle(edge, branch.try_edge(edge, input))
        branch.drop(owner.dropped)

    def review(self, number, branch):
        if (branch.lost[self.reported[number] :] or branch.has_ended()) and self.world.may_move():
            self.take_in(number, branch)

    def take_in(self, number, branch):
        fresh = branch.lost[self.reported[number] :]
        self.reported[number] += len(fresh)
        if branch.has_ended():
            self.open.remove(number)
        if not self.is_awaited(number):
            self.blame_items(fresh)
            self.owner.lost += fresh
            if fresh and not self.join and self.settings.get("fail_fast", self.type == "loop"):
                self.stop(lambda _: True)
        elif self.account.is_over:
            self.world.seen["late failure"] += bool(fresh)
        elif branch.lost:
            self.account.record(number, "failed", causes=fresh)
        elif results := branch.results():
            self.account.record(number, "succeeded", results)
        else:
            self.world.seen["no result after a handled failure"] += bool(branch.handled)
            self.account.record(number, "failed" if branch.handled else "skipped", causes=branch.handled)
        self.decide()

    def blame_items(self, causes):
        if self.type == "for_each" and not self.owner.is_in_for_each and not self.settings.get("all_or_nothing"):
            self.world.batches.update(dict.fromkeys(causes, (self,)))

    def succeeded_items(self):
        return [
            item
            for number, item in self.branches.items()
            if not (item.lost or item.is_cancelled or (self.account and self.account.has_lost(number)))
        ]

    def stop(self, is_meant):
        self.is_repeating = False
        self.owner.skip_error_edges(self.split)
        self.unopened = [number for number in self.unopened if not is_meant(number)]
        for number in [number for number in self.open if is_meant(number)]:
            self.open.remove(number)
            self.branches[number].cancel()

    def decide(self):
        if not self.account or self.account.is_over:
            return
        is_under_way = self.is_repeating or any(map(self.is_awaited, self.open + self.unopened))
        if verdict := self.account.verdict(not is_under_way, self.world.now):
            if verdict != "Complete" or self.account.settings.get("rest") == "cancel" or self.type == "loop":
                self.stop(self.is_awaited)
            if self.items is None:
                for number in self.account.arrivals:
                    self.owner.outputs |= self.branches[number].outputs
                    self.owner.tallies |= self.branches[number].tallies
                    self.owner.hidden |= self.branches[number].hidden
            self.owner.fire(self.join, verdict, self)

    def close_fan_out(self):
        arrived = [self.branches[number].variables for number in sorted(self.account.arrivals)]
        last = arrived and self.branches[self.account.arrivals[-1]].variables
        context = folds.fan_in(self.before, arrived, last)
        for path, value in folds.differences(self.before, context):
            self.owner.variables.write(path, value)
        return context

    def close_lanes(self, verdict):
        states, variables = self.account.states, self.owner.variables
        lanes = [
            self.branches[number].variables if number in self.branches else self.copy_variables()
            for number in range(len(states))
        ]
        failed = 0 if verdict == "Failed" and self.account.fail_fast else states.count("failed")
        is_in_lane = any(self.shape.type[split] == "parallel_fork" for split, _ in self.owner.home)
        added = folds.lane_variables(lanes, states.count("succeeded"), failed, is_in_lane)
        variables.values = folds.without_lanes(variables.values)
        for name, value in added.items():
            if variables.values.get(name, folds.ABSENT) != value:
                variables.write((name,), value)
        return folds.without_lanes(self.before) | added
