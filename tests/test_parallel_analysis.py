"""On small random graphs, `load` refuses exactly those in which parallel work collides."""

import random
from itertools import combinations

import pytest
from support.graph_shape import Shape

import fanfold

NODES = [
    {"type": "transform", "value": 1},
    {"type": "switch", "cases": {"yes": "$input"}},
    {"type": "switch", "cases": {"yes": "$input"}},
    {"type": "set", "values": {"a": 1}},
    {"type": "set", "values": {"a.x": 1}},
    {"type": "set", "values": {"a.y": 1}},
    {"type": "set", "values": {"a": "{{ $var.a }}"}},
    {"type": "transform", "value": 1, "save": "a.x"},
]
JOINS = [
    {"type": "join"},
    {"type": "collect"},
    {"type": "gate"},
    {"type": "gate", "mode": "any"},
    {"type": "gate", "mode": "any", "rest": "cancel"},
]


def random_workflow(seed):
    dice = random.Random(seed)
    nodes, edges = {}, []
    for number in range(dice.randint(3, 9)):
        ports = [port for node, settings in nodes.items() for port in ports_of(node, settings)]
        count = min(len(set(ports)), dice.choice([0, *[1] * 8, *[2] * 6, 3]))
        sources = dict.fromkeys(dice.sample(ports[-14:], count))
        is_join = len(sources) > 1 and dice.random() < 0.75
        nodes[f"n{number}"] = dice.choice(JOINS if is_join else NODES)
        edges += [{"from": source, "to": f"n{number}"} for source in sources]
    return {"nodes": nodes, "edges": edges}


def ports_of(node, settings):
    main = [f"{node}.yes", f"{node}.default"] if settings["type"] == "switch" else [node, node]
    return [*main, f"{node}.error"]


def paths_to(shape, node):
    """Every path from the run's start, as the (node, port) pairs by which it leaves."""
    if not shape.entering[node]:
        return [[(None, None)]]
    return [path for edge in shape.entering[node] for path in paths_through(shape, edge)]


def paths_through(shape, edge):
    return [[*path, (edge.source, edge.port)] for path in paths_to(shape, edge.source)]


def part_on_one_port(first, second):
    """Whether the two paths leave the last node that they share by the same port."""
    ports = dict(second)
    return next(port == ports[node] for node, port in reversed(first) if node in ports)


def edges_are_parallel(shape, first, second):
    return any(part_on_one_port(a, b) for a in paths_through(shape, first) for b in paths_through(shape, second))


def is_over_before(shape, node, later):
    """Whether some path leads from the node to the later one through no gate that leaves the node running."""

    def outruns(edge):
        gate, settings = edge.source, shape.nodes[edge.source]
        if settings.get("mode") != "any" or edge.port != "main" or len(shape.alternatives(gate)) == 1:
            return False
        cancelled = shape.cancellable(gate) if settings.get("rest") == "cancel" else set()
        return node in shape.between(gate) - cancelled

    def reaches(source):
        return source == later or any(not outruns(e) and reaches(e.target) for e in shape.leaving[source])

    return reaches(node)


def nodes_are_parallel(shape, first, second):
    if is_over_before(shape, first, second) or is_over_before(shape, second, first):
        return False
    return any(
        part_on_one_port([*a, (first, "first")], [*b, (second, "second")])
        for a in paths_to(shape, first)
        for b in paths_to(shape, second)
    )


def writes_clash(first, second):
    paths = [settings.get("save") or next(iter(settings.get("values", [None]))) for settings in (first, second)]
    if None in paths or all("$var" in str(settings) for settings in (first, second)):
        return False
    return paths[0].startswith(paths[1]) or paths[1].startswith(paths[0])


def collisions(shape):
    meetings = {
        "edges"
        for node, settings in shape.nodes.items()
        if settings not in JOINS
        and any(edges_are_parallel(shape, *pair) for pair in combinations(shape.entering[node], 2))
    }
    return meetings or {
        "writes"
        for first, second in combinations(shape.nodes, 2)
        if writes_clash(shape.nodes[first], shape.nodes[second]) and nodes_are_parallel(shape, first, second)
    }


def is_refused(workflow):
    try:
        fanfold.load(workflow)
    except fanfold.WorkflowError:
        return True
    return False


@pytest.mark.parametrize("start", [0, 1000])
def test_load_agrees_with_trying_every_pair_of_paths(start):
    verdicts = []
    for seed in range(start, start + 1000):
        workflow = random_workflow(seed)
        found = collisions(Shape(workflow))
        assert is_refused(workflow) == bool(found), f"seed {seed}: {found or 'nothing'} in {workflow}"
        verdicts.append(min(found, default="nothing"))
    assert all(verdicts.count(verdict) > 100 for verdict in ("edges", "writes", "nothing"))
