"""How the oracle moves the nodes and edges of one branch."""

from math import inf
from types import SimpleNamespace

from support import oracle_folds as folds
from support.graph_shape import ITEM_SPLITS, JOINS, SPLITS
from support.oracle_joins import Account, Cause
from support.oracle_sources import OpenEnded
from support.oracle_splits import Opening
from support.oracle_undo import Deed
from support.random_steps import without_messages

from fanfold.expr import ExpressionError, compile_expression, compile_template, is_truthy

SKIPPED = ("skipped", None)


class Branch:
    """The nodes of one branch, one item or the whole run. `lost` is what it neither handled nor tolerated."""

    def __init__(self, run, parent, home, variables, prefix, indexes, item=None):
        self.run, self.world, self.shape = run, run.world, run.shape
        self.parent, self.home, self.variables = parent, home, variables
        self.prefix, self.indexes, self.item = prefix, indexes, item
        self.exit = run.join_of.get(home[-1][0]) if home else None
        self.waiting = [node for node in self.shape.order if run.homes[node] == home]
        self.edges, self.outputs, self.tallies, self.hidden = {}, {}, {}, {}
        self.ran, self.dropped = set(), set()
        self.busy, self.openings, self.accounts, self.children = {}, {}, {}, {}
        self.lost, self.handled, self.resets = [], [], []
        self.is_cancelled = self.is_side_branch = False
        self.origin, self.deeds, self.all_deeds, self.all_openings, self.failed_children = [], {}, [], [], []
        self.is_in_for_each = bool(parent and parent.is_in_for_each)

    def note(self, node, follows, **more):
        deed = self.deeds[node] = Deed(self, node, follows, **more)
        self.all_deeds.append(deed)
        return deed

    def sources(self, edges):
        """The deeds that have delivered by these edges."""
        delivered = [edge.source for edge in edges if self.edges.get(edge, SKIPPED)[0] == "delivered"]
        return [*self.origin, *(self.deeds[source] for source in delivered if source in self.deeds)]

    def causes_on(self, edges):
        states = [self.edges.get(edge, SKIPPED) for edge in edges]
        return [cause for how, causes in states if how == "failed" for cause in causes]

    def has_ended(self):
        return self.is_cancelled or not (self.waiting or self.busy or self.openings or self.children or self.resets)

    def results(self):
        edges = [(edge, self.edges.get(edge, SKIPPED)) for edge in self.shape.entering[self.exit]]
        return [(edge.source, value) for edge, (how, value) in edges if how == "delivered"]

    def cause(self, node, type):
        rank = (list(self.shape.nodes).index(node), self.indexes)
        is_items_own = self.shape.type[node] in ITEM_SPLITS and self.home[-1:] == ((node, 0),)
        return Cause(rank, self.prefix[:-1] if is_items_own else self.prefix + node, node, type)

    def evaluate(self, node, compiled, input, acc=None, **given):
        def look_up(table, name):
            for branch in self.lineage():
                if any(name in names and self.shape.is_behind(g, name, node) for g, names in branch.hidden.items()):
                    return None
                if name in getattr(branch, table):
                    return getattr(branch, table)[name]
            return None

        scope = SimpleNamespace(input=input, variables=self.variables.values, acc=acc, columns={})
        scope.item, scope.index = lambda: self.item, lambda: self.indexes[-1]
        scope.output, scope.tally = lambda n: look_up("outputs", n), lambda n: look_up("tallies", n)
        vars(scope).update(given)
        return compiled.evaluate(scope)

    def fill(self, node, template, input):
        return self.evaluate(node, compile_template(template), input)

    def holds(self, node, condition, input):
        return condition is None or is_truthy(self.evaluate(node, compile_expression(condition), input))

    def open_inside(self, *place):
        return Branch(self.run, self, *place)

    def lineage(self):
        return [self, *self.parent.lineage()] if self.parent else [self]

    def advance(self):
        for node, (until, output, type, _) in list(self.busy.items()):
            if until <= self.world.now and self.world.may_move():
                del self.busy[node]
                self.fail(node, type) if type else self.finish(node, output)
        while self.resets and self.world.may_move():
            self.reset(self.resets.pop())
        for node, child in list(self.children.items()):
            child.root.advance()
            if child.root.has_ended() and self.world.may_move():
                self.leave_child(node, self.children.pop(node))
        for split, opening in list(self.openings.items()):
            opening.advance()
            if opening.has_ended():
                del self.openings[split]
                self.world.has_moved = True
        for node in list(self.waiting):
            if node in self.waiting and node not in self.run.join_of.values():
                self.consider(node)

    def consider(self, node):
        entering = self.shape.entering[node]
        states = [self.edges.get(edge) for edge in entering]
        delivered = [edge for edge in entering if self.edges.get(edge, SKIPPED)[0] == "delivered"]
        if self.shape.type[node] in JOINS:
            parting = self.shape.parting_point(node)
            if parting in self.ran or self.run.homes.get(parting) != self.home:
                return self.consider_plain_join(node)
        if self.shape.type[node] == "end" and (delivered or None not in states):
            return self.consider_end(node, delivered, states)
        if (delivered or not entering) and self.world.may_move():
            self.waiting.remove(node)
            self.note(node, self.sources(delivered[:1]))
            self.start(node, self.edges[delivered[0]][1] if entering else self.run.input)
        elif entering and not delivered and None not in states:
            self.pass_over(node, [cause for how, causes in states if how == "failed" for cause in causes])
        return None

    def consider_end(self, node, delivered, states):
        for edge in delivered:
            if self.world.may_move():
                value = self.fill(node, self.shape.nodes[node].get("value", "{{ $input }}"), self.edges[edge][1])
                self.run.candidates["end"] = value
                self.note(f"{node} after {edge.source}", self.sources([edge]))
                self.edges[edge] = SKIPPED
        if not delivered:
            self.pass_over(node, [cause for how, causes in states if how == "failed" for cause in causes])

    def pass_over(self, node, causes):
        """The node does not run."""
        self.world.has_moved = True
        if node in self.waiting:
            self.waiting.remove(node)
        if self.shape.type[node] not in SPLITS:
            self.settle_rest(node, causes)
            return
        self.skip_error_edges(node)
        self.pass_over_body(node, causes)

    def skip_error_edges(self, node):
        for edge in self.shape.leaving[node]:
            if edge.port == "error":
                self.edges.setdefault(edge, SKIPPED)

    def pass_over_body(self, split, causes):
        join = self.run.join_of.get(split)
        if self.shape.ends_of(split, join) != {join}:
            self.lost += causes
        if join in self.waiting:
            self.pass_over(join, causes)

    def settle_rest(self, node, causes):
        carrying = self.shape.carrying(node)
        for edge in self.shape.leaving[node]:
            if edge not in self.edges:
                self.settle(edge, ("failed", causes) if causes and edge in carrying else SKIPPED)
        if not carrying:
            self.lost += causes

    def settle(self, edge, state):
        self.edges[edge] = state
        how, value = state
        if how == "failed" and (edge.target == self.exit or edge.is_reset):
            self.lost += value
        if how == "delivered" and edge.is_reset:
            self.resets.append(edge.target)
            self.world.has_moved = True

    def reset(self, gate):
        for branch in self.lineage():
            account = branch.accounts.get(gate)
            if account and not account.is_over:
                self.world.seen["reset discards"] += bool(account.arrivals)
                account.reset()

    def try_edge(self, edge, value):
        try:
            return ("delivered", value) if self.holds(edge.source, edge.when, value) else SKIPPED
        except ExpressionError:
            self.world.seen["failing when"] += 1
            return ("failed", [self.cause(edge.source, "ExpressionError")])

    def finish(self, node, output, port="main"):
        if save := self.shape.nodes[node].get("save"):
            self.variables.write(tuple(save.split(".")), output)
        self.outputs[node] = output
        self.ran.add(node)
        edges = [edge for edge in self.shape.leaving[node] if edge.port == port]
        self.propose(output, is_leaf=not edges)
        for edge in self.shape.leaving[node]:
            self.settle(edge, self.try_edge(edge, output) if edge in edges else SKIPPED)

    def propose(self, output, is_leaf):
        if not self.indexes:
            self.run.candidates |= {"any": output, "leaf": output} if is_leaf else {"any": output}

    def fail(self, node, type, causes=None, value=None):
        causes = causes or [self.cause(node, type)]
        self.deeds[node].has_failed = True
        if self.shape.type[node] in SPLITS:
            self.note(node, [self.deeds[node]], closes=self.deeds[node])
        value = value or {"type": type, "node": node}
        states = {edge: self.try_edge(edge, value) for edge in self.shape.leaving[node] if edge.port == "error"}
        is_handled = any(how == "delivered" for how, _ in states.values())
        self.world.seen[f"{type} {'handled' if is_handled else 'unhandled'}"] += 1
        for edge, state in states.items():
            # A condition that breaks on the way to a handler is told as part of the node's own failure.
            self.settle(edge, ("failed", causes) if state[0] == "failed" and not is_handled else state)
        if is_handled:
            self.ran.add(node)
            self.handled += causes
            causes = []
        self.pass_over_body(node, causes) if self.shape.type[node] in SPLITS else self.settle_rest(node, causes)

    def start(self, node, input):
        try:
            self.perform(node, self.shape.nodes[node], input)
        except ExpressionError:
            self.fail(node, "ExpressionError")

    def perform(self, node, settings, input):
        self.world.seen[settings["type"]] += 1
        match settings["type"]:
            case "start":
                self.finish(node, self.run.input)
            case "transform":
                self.finish(node, self.fill(node, settings["value"], input))
            case "set":
                for path, value in self.fill(node, settings["values"], input).items():
                    self.variables.write(tuple(path.split(".")), value)
                self.finish(node, self.variables.values)
            case "switch":
                ports = (port for port, case in settings["cases"].items() if self.holds(node, case, input))
                self.finish(node, input, next(ports, "default"))
            case "fail":
                self.fail(node, "Failed")
            case "delay":
                self.occupy(node, self.fill(node, settings["duration"], input), input, None, [])
            case "python":
                self.call(node, settings, without_messages(self.fill(node, settings["args"], input)))
            case "workflow":
                self.children[node] = self.run.call(settings["file"], input, f"{self.prefix}{node}/")
                root = self.children[node].root
                root.origin, root.is_in_for_each = [self.deeds[node]], self.is_in_for_each
                self.deeds[node].opened.append(root)
            case _:
                kind = OpenEnded if settings.keys() & {"pages", "more"} else Opening
                self.openings[node] = kind(self, node, input)
                self.all_openings.append(self.openings[node])

    def call(self, node, settings, arguments):
        self.occupy(node, *self.make_call(self.prefix + node, settings, arguments))

    def make_call(self, address, settings, arguments):
        """Return how long it takes, its answer, the type of its error, and its entry among the calls."""
        limit = settings.get("timeout", inf)
        seconds, answer = self.world.steps.duration(address), self.world.steps.answer(address, arguments)
        type = "Timeout" if seconds > limit else None if answer else "Broken"
        call = [address, arguments, self.world.now, self.world.now + min(seconds, limit)]
        self.world.calls.append(call)
        return min(seconds, limit), answer, type, call

    def occupy(self, node, seconds, output, type, call):
        self.busy[node] = (self.world.now + seconds, output, type, call)
        self.world.alarms.append(self.world.now + seconds)

    def leave_child(self, node, child):
        entry = self.deeds[node]
        deed = self.note(node, [entry, *child.root.all_deeds], closes=entry)
        if not child.root.lost:
            self.finish(node, child.result())
            return
        cause = min(child.root.lost)
        cause = Cause(self.cause(node, "").rank, cause.address, cause.node, cause.type)
        if all(inner in self.world.batches for inner in child.root.lost):
            self.world.batches[cause] = [batch for inner in child.root.lost for batch in self.world.batches[inner]]
        self.failed_children.append((deed, child.root))
        self.fail(node, cause.type, [cause])

    def open_account(self, join, split_settings, total):
        account = self.accounts[join] = Account(self.shape.nodes[join], split_settings, total, self.world.now)
        self.world.alarms.append(account.deadline)
        return account

    def consider_plain_join(self, join):
        groups = self.shape.alternatives(join)
        account = self.accounts.get(join) or self.open_account(join, {}, len(groups))
        for number, group in enumerate(groups):
            states = {edge: self.edges.get(edge, ("open", None)) for edge in group}
            results = [(edge.source, value) for edge, (how, value) in states.items() if how == "delivered"]
            causes = [cause for how, value in states.values() if how == "failed" for cause in value]
            is_settled = results or all(edge in self.edges for edge in group)
            if account.states[number] == "unfinished" and is_settled:
                if not self.world.may_move():
                    continue
                state = "succeeded" if results else "failed" if causes else "skipped"
                account.record(number, state, results, causes)
                if self.decide_plain_join(join):
                    return
        self.decide_plain_join(join)

    def decide_plain_join(self, join):
        account = self.accounts[join]
        if all(self.edges.get(edge) == SKIPPED for edge in self.shape.entering[join]):
            self.pass_over(join, [])
            return True
        verdict = account.verdict("unfinished" not in account.states, self.world.now)
        if verdict is None:
            return False
        self.world.seen[f"plain {self.shape.type[join]}"] += 1
        if self.shape.type[join] == "gate":
            sources = [source for _, source, _ in account.ordered_results()]
            self.hidden[join] = self.shape.between(join).difference(sources, *(self.shape.before[s] for s in sources))
        if verdict != "Complete" or account.settings.get("rest") == "cancel":
            branches = zip(self.shape.alternatives(join), account.states, strict=True)
            sources = {edge.source for edges, state in branches if state == "unfinished" for edge in edges}
            self.drop(self.shape.cancellable(join) & sources.union(*(self.shape.before[s] for s in sources)))
        self.fire(join, verdict, None)
        return True

    def drop(self, nodes):
        """Cancel these nodes here and in the splits that are open here, and nothing else."""
        self.dropped |= nodes
        for node in nodes:
            if node in self.openings:
                self.openings[node].stop(lambda _: False)
                self.openings[node].give_up()
            elif self.run.homes[node] == self.home:
                self.cancel_node(node)
                for edge in self.shape.leaving[node]:
                    self.edges.setdefault(edge, SKIPPED)
        for opening in self.openings.values():
            for number in opening.open:
                opening.branches[number].drop(nodes)

    def cancel_node(self, node):
        if node in self.waiting:
            self.waiting.remove(node)
        if node in self.busy and (call := self.busy.pop(node)[3]):
            self.world.seen["step cancelled"] += 1
            call[3] = self.world.now
        if node in self.children:
            self.children.pop(node).root.cancel()
        if node in self.openings:
            self.openings[node].give_up()
            for branch in self.openings.pop(node).branches.values():
                branch.cancel()

    def cancel(self):
        self.is_cancelled = True
        for node in [*self.waiting, *self.busy, *self.children, *self.openings]:
            self.cancel_node(node)

    def fire(self, join, verdict, opening):
        account, type = self.accounts[join], self.shape.type[join]
        account.is_over = self.world.has_moved = True
        if join in self.dropped:
            return
        self.waiting.remove(join)
        self.tallies[join] = account.tally(opening and opening.items)
        self.world.seen.update([type, f"{type} {verdict}"])
        causes = account.all_causes() if account.is_beyond_tolerance(is_final=True) else []
        port = {"Complete": "main", "Partial": "on_partial", "Timeout": "on_timeout"}.get(verdict)
        is_wired = any(edge.port == port for edge in self.shape.leaving[join])
        context = opening.close_lanes(verdict) if type == "parallel_join" else None
        if verdict == "Complete" or (is_wired and not causes):
            self.world.seen.update([port, *["tolerated"] * bool(account.causes)])
            self.note_join(join, opening, account.arrivals)
            self.finish(join, context or self.fold(join, verdict, opening), port)
            return
        failure = "Timeout" if verdict == "Timeout" and not is_wired else "BranchFailed"
        if failure == "Timeout" or not causes:
            causes = [*causes, self.cause(join, failure)]
        elif opening:
            opening.blame_items(causes)
        account.failure = causes
        self.note_join(join, opening, [])
        error = {"type": min(causes).type, "node": min(causes).node}
        self.fail(join, failure, causes, context and {**context, "error": error})

    def note_join(self, join, opening, arrivals):
        if opening:
            arrived = [opening.branches[number] for number in arrivals]
            last = [deed for branch in arrived for deed in branch.sources(self.shape.entering[join])]
            self.note(join, [opening.deed, *last], closes=opening.deed)
        else:
            edges = [edge for number in arrivals for edge in self.shape.alternatives(join)[number]]
            parting = self.deeds.get(self.shape.parting_point(join))
            self.note(join, self.sources(edges) + [parting] * bool(parting))

    def fold(self, join, verdict, opening):
        account, settings = self.accounts[join], self.shape.nodes[join]
        results = [value for _, _, value in account.ordered_results()]
        match settings["type"]:
            case "join":
                return {"branches": {source: value for _, source, value in account.ordered_results()}}
            case "merge":
                return folds.merge(results)
            case "collect":
                return folds.flatten(results) if settings.get("flatten") else results
            case "reduce":
                acc = settings["initial"]
                for result in results:
                    acc = self.evaluate(join, compile_expression(settings["step"]), result, acc)
                return acc
            case "gate":
                return account.gate_output(verdict)
        return opening.close_fan_out()
