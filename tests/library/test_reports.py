"""Reports of a `Flow` or a `map` name what the user wrote."""

import asyncio

import fanfold
from fanfold import Flow, gather, join
from fanfold.plan.graph import graph_of


def invert(number):
    return 1 / number


def add(one, other):
    return one + other


async def linger(value):
    await asyncio.sleep(60)


def failures(run):
    return {node.node: node.failed for node in run.progress.nodes}


def arrows(flow):
    return {
        f"{edge['source']}.{edge['source_port']} {edge['target']}" for edge in graph_of(flow.workflow.plan)["edges"]
    }


def test_a_failed_item_shows_at_its_step_and_not_at_the_join():
    run = fanfold.run(Flow.input().map(invert).catch(repr), [1, 0])
    assert failures(run) == {"each": 1, "invert": 1, "repr": 0}


def test_a_node_of_the_builders_shows_when_it_alone_has_failed():
    flow = Flow.input().race(lambda it: it.then(linger), lambda it: it.delay(60), timeout=0.01).catch(repr)
    failed = [node for node, count in failures(fanfold.run(flow, 1)).items() if count]
    assert failed == ["gate"]
    assert "gate" in [node["id"] for node in graph_of(flow.workflow.plan, failed)["nodes"]]


def test_rows_go_by_that_name(tmp_path):
    (tmp_path / "rows.csv").write_text("a\n1\n")
    assert failures(fanfold.run(Flow.rows("rows.csv").then(len))) == {"rows": 0, "len": 0}
    assert any(failures(fanfold.run(Flow.rows("missing.csv").catch(repr))).values())


def test_an_open_join_goes_by_what_the_user_wrote():
    def contest(item):
        return item.race(lambda it: gather(it.wait("one"), it.wait("two")), lambda it: it.wait("other"), id="first")

    run = fanfold.run(Flow.input().each(contest, id="orders").catch(repr), [1], store="runs.db")
    assert [(each.address, each.type) for each in run.progress.joins] == [
        ("orders", "for_each"),
        ("orders[0]/first", "split"),
    ]
    assert run.progress.open_joins == 2
    assert run.progress.joins[1].waiting_for[0] == "the branch that starts at orders[0]/one"


def test_edges_lead_across_the_builders_nodes():
    chosen = Flow.input().branch(bool, lambda it: it.then(invert))
    assert arrows(gather(join(add, chosen.then(abs), chosen.then(round)), chosen)) >= {
        *("bool.main branch", "branch.holds invert", "branch.default abs", "invert.main abs"),
        *("abs.main add", "round.main add", "add.main gather"),
    }
