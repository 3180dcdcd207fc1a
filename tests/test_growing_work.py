"""A `for_each` whose results give it more items."""

import asyncio
import json
import threading
from collections import Counter

import pytest
from support.command_line import wait_until
from support.crashes import crashing
from support.flows import chain, mapped, outcome, python, run_timed
from support.http_server import Reply, serve
from support.virtual import run_virtually

import fanfold


class Site:
    """Each page links to two further ones, to the first page and to itself."""

    def __init__(self, size):
        self.size, self.slow, self.broken = size, set(), set()
        self.visits, self.finished = Counter(), []

    async def visit(self, page):
        self.visits[page] += 1
        await asyncio.sleep(1000 if page in self.slow else 1)
        if page in self.broken:
            raise ValueError("gone")
        self.finished.append(page)
        return {"page": page, "links": [(2 * page + 1) % self.size, (2 * page + 2) % self.size, 0, page]}

    def flow(self, gather=None, **each):
        return mapped(python(self.visit), {"items": [0, 0], "more": "$input.links", **each}, gather)


def tried(flow, store):
    return run_virtually(outcome(fanfold.arun(flow, store=store, run_id="r", retry=True, concurrency=100)))[0]


def pages_of(run):
    return [result["page"] for result in run.output]


def test_each_page_is_visited_once_and_results_are_in_the_order_of_opening():
    site = Site(500)
    run, _ = run_timed(site.flow())
    assert pages_of(run) == list(site.visits)
    assert site.visits == dict.fromkeys(range(500), 1)


def test_one_slow_page_holds_up_nothing_else(tmp_path):
    site = Site(12_000)
    site.slow = {1}
    run, seconds = run_timed(site.flow({"to": str(tmp_path / "pages.jsonl")}), concurrency=100)
    assert (run.output["count"], site.finished[-1]) == (12_000, 1)
    assert seconds == pytest.approx(1001, abs=1)


def test_a_limit_caps_the_total():
    site = Site(500)
    assert pages_of(run_timed(site.flow(limit=6))[0]) == list(site.visits) == [0, 1, 2, 3, 4, 5]


def test_a_key_says_which_items_have_been_seen():
    each = {"items": [{"url": "a", "depth": 0}], "key": "$item.url"}
    each["more"] = "['a', 'b', 'c'].map(url => ({url, depth: $item.depth + 1}))"
    run, _ = run_timed(mapped({"type": "transform", "value": "{{ $item.url }}{{ $item.depth }}"}, each))
    assert run.output == ["a0", "b1", "c1"]


def test_crashes_repeat_no_recorded_visit(store):
    site, recorded = Site(100), []

    def is_time(batches):
        recorded.extend(entry for batch in batches for entry in batch.entries if entry.address.endswith("/work"))
        return len(recorded) >= 20

    for _ in range(4):
        recorded.clear()
        with crashing(is_time, after=True) as crashed:
            tried(site.flow(concurrency=1), store)
        assert crashed
    assert sorted(pages_of(tried(site.flow(concurrency=1), store))) == list(range(100))
    assert sum(site.visits.values()) == 100


def test_a_page_that_is_slow_through_many_kills_is_not_blamed_for_them(folder):
    may_answer = threading.Event()

    def respond(request):
        if (page := int(request.path[1:])) == 1:
            may_answer.wait()
        return Reply({"links": [page + 1, page + 2] if page < 20 else []})

    with serve(respond) as server:
        nodes = {
            "each": {"type": "for_each", "items": [0], "more": "$input.links"},
            "get": {"type": "http", "url": server.url + "/{{ $item }}"},
            "count": {"type": "reduce", "initial": 0, "step": "$acc + 1"},
        }
        flow = folder.write("crawl.json", json.dumps({"nodes": nodes, "edges": ["each -> get -> count"]}))
        try:
            for kills in range(4):
                process = folder.start("run", flow, "--run-id", "r")
                wait_until(lambda: sum(request.path == "/1" for request in server.requests) > kills)  # noqa: B023
                process.kill()
                process.wait()
        finally:
            may_answer.set()
        assert folder.fanfold("run", flow, "--run-id", "r").json == 22


def test_a_retry_visits_only_what_failed_and_what_lies_behind_it(store):
    site = Site(63)
    site.broken = {5}
    assert tried(site.flow(), store).error.type == "ValueError"
    site.broken = set()
    assert sorted(pages_of(tried(site.flow(), store))) == list(range(63))
    assert {page: times for page, times in site.visits.items() if times > 1} == {5: 2}


def test_more_that_gives_no_list_fails_its_item():
    error = run_timed(Site(3).flow(more="$input.page"))[0].error
    assert "more: it must give a list" in error.message


def test_more_needs_a_join_and_takes_no_batches():
    with pytest.raises(fanfold.WorkflowError, match="needs a join"):
        chain(each={"type": "for_each", "more": "$input"}, work=python(print))
    with pytest.raises(fanfold.WorkflowError, match="cannot be used together"):
        Site(3).flow(batch=2)
