"""Checks that every `$name` in an expression means something where it stands."""

from collections.abc import Collection, Iterator

from fanfold.document.model import ERROR, ON_FAILURE, PAGES, UNDO, UNKNOWN, Location
from fanfold.errors import Problem, did_you_mean
from fanfold.expr import Read
from fanfold.plan.model import Plan, PlanNode, Region
from fanfold.plan.order import ancestors

RESERVED_PREFIX = "FANFOLD_"

_Fault = tuple[str, str]
_READABLE_OUTSIDE_THE_GRAPH = ("secret", "env", "step", "credential", "run", "input", "var")


def note_reads(plan: Plan, problems: list[Problem]) -> None:
    """Mark the nodes whose output is read, and make the checks that do not depend on the graph's shape."""
    for edge in plan.edges:
        if edge.when is not None:
            edge.source.reads += [((*edge.location, "when"), read) for read in sorted(edge.when.reads)]
    for node in (*plan.nodes.values(), *plan.own_steps):
        node.reads = list(dict.fromkeys(node.reads))
        faults = [(location, _judge_name(plan, node, location, read)) for location, read in node.reads]
        problems += dict.fromkeys(plan.document.problem(location, *fault) for location, fault in faults if fault)


def _judge_name(plan: Plan, node: PlanNode, location: Location, read: Read) -> _Fault | None:
    if node.serves == ON_FAILURE and read.root not in _READABLE_OUTSIDE_THE_GRAPH:
        return f"`on_failure` belongs to the whole run, so it cannot read ${read.root}", "read $input or $run.input"
    if node.is_credential and read.root not in _READABLE_OUTSIDE_THE_GRAPH:
        return (
            f"a credential is shared by all the steps that need it, so it cannot read ${read.root}",
            "read $input, which is the workflow's input here, or $secret or $env",
        )
    reader = next((step for step in node.nested.values() if location[: len(step.location)] == step.location), node)
    in_nested_step = reader is not node
    in_step_settings = (node.is_step or node.type == UNKNOWN) and location[0] != "edges"
    in_pages = location[0] == "nodes" and location[2] == PAGES
    if (read.root == "cursor" and not in_pages) or (read.root == "page" and (in_nested_step or not in_pages)):
        where = "`pages`" if read.root == "cursor" else "the `items` and `next` of `pages`"
        return f"${read.root} can be read only in {where}", f"for a variable, write $var.{read.root}"
    if read.is_late and not in_nested_step and not in_step_settings:
        return (
            f"${read.root} can be read only in the settings of a step, such as a python, http or command node",
            "move the expression into the step that needs it",
        )
    if read.root in ("secret", "env") and read.path[0].upper().startswith(RESERVED_PREFIX):
        how = "as secrets" if read.root == "secret" else "with $env"
        return f"fanfold's own FANFOLD_* variables cannot be read {how}", "use a variable with another name"
    if read.root == "credential":
        return _judge_credential(plan, reader, str(location[len(reader.location)]), read.path[0])
    if read.root == "acc" and location[-1] != "step":
        return "$acc can be read only in the `step` of a reduce", "read $input, or a variable"
    if read.root not in ("output", "tally"):
        return None
    name = read.path[0]
    named = plan.nodes.get(name)
    if named is None:
        fix = _near_name(read.root, name, plan.nodes)
        return f"${read.root}.{name} names no node", fix or "name a node that comes before this one"
    if read.root == "tally" and not named.is_join and named.type != UNKNOWN:
        return f"$tally.{name} names a {named.type}, and only a join has a tally", "name the join instead"
    named.is_read = True
    node.upstream_reads.add((read.root, name))
    return None


def _judge_credential(plan: Plan, step: PlanNode, setting: str, name: str) -> _Fault | None:
    credential = plan.credentials.get(name)
    if credential is None:
        fix = _near_name("credential", name, plan.credentials) or "declare it under `credentials`, at the top level"
        return f"$credential.{name} names no credential", fix
    if step.is_step and setting not in step.templates:
        message = f"`{setting}` is worked out before any credential is fetched, so it cannot read $credential"
        return message, "read it only in what the step is asked, such as its `headers` or `args`"
    if step.is_credential and credential.number >= step.number:
        fix = "read $secret instead" if credential is step else f"move '{name}' above '{step.location[1]}'"
        return f"a credential can read only those that are declared before it, and '{name}' is not", fix
    step.credentials[name] = credential
    return None


def _near_name(root: str, name: str, names: Collection[str]) -> str | None:
    hyphenated = next((other for other in names if other.startswith(f"{name}-")), None)
    return f'write ${root}["{hyphenated}"]' if hyphenated else did_you_mean(name, names)


def names_read(plan: Plan, root: str) -> list[str]:
    """The names that follow `$secret` or `$env` anywhere in a workflow and those that it calls."""
    return sorted({read.path[0] for _, _, read in _all_reads(plan) if read.root == root})


def check_environment_reads(plan: Plan, problems: list[Problem]) -> None:
    """Call this once a plan has its sub-workflows."""
    secrets = names_read(plan, "secret")
    for reader, location, read in _all_reads(plan):
        if read.root == "env" and (name := read.path[0]) in secrets:
            message = f"{name} is also read as $secret.{name}, and what $env reads is stored with the run"
            problem = reader.document.problem(location, message, f"write either $secret.{name} or $env.{name} in both")
            if problem not in problems:
                problems.append(problem)


def _all_reads(plan: Plan) -> Iterator[tuple[Plan, Location, Read]]:
    for each in plan.with_subplans():
        for node in each.with_nested_steps():
            yield from ((each, location, read) for location, read in node.reads)


def check_reads_in_place(plan: Plan, problems: list[Problem]) -> None:
    """Check that what is read lies upstream and in reach, and note the gates that stand in between."""
    reach = _Reach(plan)
    edge_regions = {
        (edge.source, edge.location): edge.region for edge in plan.edges if edge.when and edge.port != ERROR
    }
    for node in plan.order:
        found = []
        for location, read in node.reads:
            region = node.region
            if location[0] == "edges":
                region = edge_regions.get((node, location[:-1]), region)
            elif location[2] in ("label", "key", "more", "while") and read.root in ("item", "index"):
                continue
            fault = reach.judge(node, region, read, is_on_edge=location[0] == "edges")
            if node.is_join and location[0] == "nodes" and location[2] not in ("initial", "step"):
                fault = fault or reach.judge_before_branches(node, read)
            if fault:
                found.append(plan.document.problem(location, *fault))
        problems += dict.fromkeys(found)


class _Reach:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        is_needed = any(node.is_read for node in plan.order)
        self._upstream = ancestors(plan) if is_needed else []
        self._gates_over: dict[PlanNode, list[PlanNode]] = {}
        for gate in plan.order:
            for node in frozenset().union(*gate.read_in_branch):
                self._gates_over.setdefault(node, []).append(gate)

    def judge(self, reader: PlanNode, region: Region, read: Read, is_on_edge: bool) -> _Fault | None:
        if read.root in ("item", "index") and not region.item_region.is_item:
            return (
                f"${read.root} is read outside any for_each or loop",
                "read $input, or move this node into one",
            )
        if read.root not in ("output", "tally") or (named := self._plan.nodes.get(read.path[0])) is None:
            return None
        spelled = f"${read.root}.{named.id}"
        if named is reader and UNDO in reader.nested and not is_on_edge:
            return f"{spelled} is read by '{named.id}' itself", "in `undo`, the step's output is $input"
        if not (self._is_upstream(named, reader) or (is_on_edge and named is reader)):
            return (
                f"{spelled} is read, but '{named.id}' is not upstream of '{reader.id}'",
                f"add a path from '{named.id}' to '{reader.id}'; parallel branches must meet at a join first",
            )
        home = named.branches[0] if named.policy.has_items else named.region.item_region
        if home.split is not None and home not in region.outwards():
            gather = f"read the output of '{home.split.join.id}'" if home.split.join else "add a `collect`"
            return f"{spelled} has a value for each item of '{home.split.id}', which has closed here", gather
        for gate in self._gates_over.get(named, ()):
            gates = reader.gates_before.setdefault(named.id, [])
            if gate not in gates and self._only_through(gate, named, reader, is_on_edge):
                gates.append(gate)
        return None

    def judge_before_branches(self, join: PlanNode, read: Read) -> _Fault | None:
        """A join's tuning is worked out where its branches part."""
        named = self._plan.nodes.get(read.path[0]) if read.root in ("output", "tally") else None
        parting = join.split or join.parting
        if named is None or (parting and (self._is_upstream(named, parting) or named is join.parting)):
            return None
        message = f"this is worked out before the branches start, when ${read.root}.{named.id} does not exist yet"
        return message, "read a variable, or the output of a node that comes before the branches"

    def _is_upstream(self, node: PlanNode, of: PlanNode) -> bool:
        return bool(self._upstream and self._upstream[of.rank] >> node.rank & 1)

    def _only_through(self, gate: PlanNode, named: PlanNode, reader: PlanNode, is_on_edge: bool) -> bool:
        """Whether every path from `named` to `reader` passes through a gate, and one through this gate."""
        if gate is reader:
            return is_on_edge
        if not self._is_upstream(gate, reader):
            return False
        gates = self._gates_over[named]
        stack, seen = [reader], {reader}
        while stack:
            node = stack.pop()
            if node is named:
                return False
            if node in gates:
                continue
            for source in (edge.source for edge in node.inputs):
                if source not in seen and (source is named or self._is_upstream(named, source)):
                    seen.add(source)
                    stack.append(source)
        return True
