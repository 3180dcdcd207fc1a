"""Which of the oracle's steps are thrown away, worked out from the whole story once the run has ended.

A *deed* is one execution of a node. A deed is thrown away if any one of these says so:

- It lies in a branch, item or workflow that failed, lost or was cut off, or whose join or split failed.
- It leads to a plain join by a branch of which the same is true, and nothing that is in use rests on it.

Failures that all come from the items of outermost batches spare the items that succeeded, and what those rest on.
"""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Deed:
    branch: object
    node: str
    follows: list
    """The deeds whose outputs or errors started it."""
    opened: list = field(default_factory=list)
    """The branches of a split, or the one of a sub-workflow."""
    closes: "Deed | None" = None
    """The deed that opened what this one has gathered."""
    has_failed: bool = False

    @property
    def address(self):
        return self.branch.prefix + self.node


def within(branches):
    return {inner for branch in branches for deed in branch.all_deeds for inner in (deed, *within(deed.opened))}


def reached(deeds, neighbours):
    found, waiting = set(), list(deeds)
    while waiting:
        if (deed := waiting.pop()) not in found:
            found.add(deed)
            waiting += neighbours(deed)
    return found


def earlier_than(deed):
    return reached(deed.follows, lambda each: each.follows)


def resting_on(deeds):
    """The deeds, and all that they rest on."""
    return reached(deeds, lambda deed: [*deed.follows, *within(deed.closes.opened if deed.closes else ())])


class Waste:
    def __init__(self, world, root):
        self.world = world
        self.deeds = set()
        self.before_handler = []
        """Pairs of a deed that failed, and what must be undone before anything follows it."""
        self.visit(root)
        if root.lost:
            self.throw_away([root], root.lost)

    def spared_by(self, causes):
        batches = [self.world.batches.get(cause) for cause in causes]
        if None in batches:
            return set()
        openings = {opening for each in batches for opening in each}
        items = [item for opening in openings for item in opening.succeeded_items()]
        spared = resting_on([*within(items), *(deed for item in items for deed in item.origin)])
        # A branch that was skipped on its way to a join came before the batch too.
        return spared | resting_on(deed for item in items for deed in deeds_before(item))

    def throw_away(self, branches, causes=()):
        thrown = within(branches) - self.spared_by(causes)
        self.deeds |= thrown
        return thrown

    def visit(self, branch):
        for deed in branch.all_deeds:
            for inner in deed.opened:
                self.visit(inner)
        for opening in branch.all_openings:
            self.visit_split(opening)
        for deed, child in branch.failed_children:
            self.before_handler.append((deed, self.throw_away([child], child.lost)))
        self.visit_plain_joins(branch)

    def visit_split(self, opening):
        account = opening.account
        awaited = {number: branch for number, branch in opening.branches.items() if opening.is_awaited(number)}
        if opening.deed.has_failed:
            thrown = self.throw_away(opening.branches.values())
            self.before_handler.append((opening.owner.deeds[opening.split], thrown))
        elif account and account.failure:
            thrown = self.throw_away(awaited.values(), account.failure)
            self.before_handler.append((opening.owner.deeds[opening.join], thrown))
        for number, branch in opening.branches.items():
            if branch.lost or branch.is_cancelled:
                self.throw_away([branch], branch.lost)
            elif account and number in awaited and account.has_lost(number):
                self.throw_away([branch], account.causes.get(number, ()))

    def visit_plain_joins(self, branch):
        shape, spared, lost, outright = branch.shape, set(), [], []
        for join, account in branch.accounts.items():
            if join in branch.run.join_of.values() or not account.is_over:
                continue
            for number, edges in enumerate(shape.alternatives(join)):
                if account.failure or account.has_lost(number):
                    lost += edges
                    its_spared = self.spared_by(account.failure or branch.causes_on(edges))
                    spared |= its_spared
                    outright += [] if its_spared else edges
        self.throw_away_among_edges(branch, outright, set())
        self.throw_away_among_edges(branch, lost, spared)

    def throw_away_among_edges(self, branch, lost, spared):
        shape, in_use, previous = branch.shape, set(), None
        while in_use != previous:
            doubtful = {node for edge in lost for node in leading_to(edge, branch, in_use)}
            others = [
                deed for node, deed in branch.deeds.items() if node not in doubtful and not only_logs(node, shape)
            ]
            for node in doubtful & branch.deeds.keys():
                others += within(side_branches(branch.deeds[node]))
            previous, in_use = in_use, resting_on(others)
        for node in doubtful & branch.deeds.keys():
            deed = branch.deeds[node]
            opener = deed.closes or deed
            if deed not in in_use:
                self.deeds |= {deed, *within(set(opener.opened) - set(side_branches(opener)))} - spared


def deeds_before(branch):
    """In each branch around this one, the deeds of the nodes that lead to it."""
    while branch.origin:
        opener = branch.origin[0]
        branch = opener.branch
        before = branch.shape.before[opener.node]
        yield from (deed for node, deed in branch.deeds.items() if node in before)


def side_branches(deed):
    return [branch for branch in deed.opened if branch.is_side_branch]


def leading_to(edge, branch, in_use):
    """The nodes of a plain join's branch, as far back as one that is in use."""
    shape = branch.shape
    between = shape.between(edge.target)

    def sources(node):
        return (
            [] if branch.deeds.get(node) in in_use else [e.source for e in shape.entering[node] if e.source in between]
        )

    return reached({edge.source} & between, sources)


def only_logs(node, shape):
    """Whether it is a handler that leads nowhere, and has nothing to undo."""
    edges = shape.entering.get(node)
    return (
        edges
        and all(edge.port == "error" for edge in edges)
        and not shape.leaving[node]
        and (shape.type[node] == "python" and "undo" not in shape.nodes[node])
    )
