"""A `for_each` that takes its items from pages."""

import asyncio
import itertools
import threading
import tracemalloc
from collections import Counter

import pytest
from support.command_line import wait_until
from support.crashes import crashing, records
from support.flows import mapped, outcome, python, run_timed
from support.http_server import Reply, serve
from support.virtual import run_virtually

import fanfold


class Shop:
    """Lists the numbers below `pages * size`. A cursor is the number of a page, from 0."""

    def __init__(self, pages=5, size=3, page_seconds=0, item_seconds=0):
        self.pages, self.size, self.page_seconds, self.item_seconds = pages, size, page_seconds, item_seconds
        self.fetched, self.processed, self.broken = [], [], set()
        self.first = self.most_held = 0

    async def fetch(self, cursor):
        self.fetched.append(number := cursor or 0)
        await asyncio.sleep(self.page_seconds)
        if f"page {number}" in self.broken:
            raise ConnectionError("the shop is down")
        self.most_held = max(self.most_held, len(self.fetched) * self.size - len(self.processed))
        start = self.first + number * self.size
        return {"orders": [*range(start, start + self.size)], "next": number + 1 if number + 1 < self.pages else None}

    async def process(self, order):
        await asyncio.sleep(self.item_seconds)
        if f"order {order}" in self.broken:
            raise ValueError("no such order")
        self.processed.append(order)
        return order

    def flow(self, step=None, join=None, next="$page.next", **each):
        pages = {"step": python(self.fetch, **(step or {})), "items": "$page.orders", "next": next}
        return mapped(python(self.process), {"pages": pages, **each}, join)


def tried(flow, store, **options):
    running = fanfold.arun(flow, store=store, run_id="r", retry=True, on_change="keep", **options)
    return run_virtually(outcome(running))[0]


def listing(*pages, items="$page.orders", next="$page.next"):
    """Run over these pages, whatever their cursors are."""
    given = iter(pages)

    async def fetch(cursor):
        return given.__next__()

    settings = {"step": python(fetch), "items": items, "next": next}
    return run_timed(mapped({"type": "transform", "value": "{{ $item }}"}, {"pages": settings}))[0]


def test_items_run_while_later_pages_are_fetched():
    shop = Shop(pages=200, size=10, page_seconds=1, item_seconds=1)
    run, seconds = run_timed(shop.flow(concurrency=10))
    assert (run.output, shop.fetched) == (list(range(2000)), list(range(200)))
    assert seconds == pytest.approx(201, abs=1)


def test_pages_are_fetched_only_as_far_ahead_as_the_window_needs():
    shop = Shop(pages=200, size=10, item_seconds=1)
    assert len(run_timed(shop.flow(concurrency=25))[0].output) == 2000
    assert shop.most_held <= 25 + 2 * shop.size


def test_a_limit_ends_the_listing_and_batches_cross_pages():
    shop = Shop()
    assert (run_timed(shop.flow(limit=4))[0].output, shop.fetched) == ([0, 1, 2, 3], [0, 1])
    shop = Shop(pages=3)
    assert run_timed(shop.flow(batch=4))[0].output == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]


@pytest.mark.parametrize("end", [None, ""])
def test_an_empty_page_or_a_cursor_of_zero_is_not_the_end(end):
    run = listing({"orders": [], "next": 0}, {"orders": [1], "next": "b"}, {"orders": [2], "next": end})
    assert run.output == [1, 2]


@pytest.mark.parametrize(
    ("pages", "words"),
    [
        ([{"orders": {"id": 1}, "next": None}], ["page 1", "$page.orders", "must be a list", "an object"]),
        ([{"error": "log in first"}], ["page 1", "must be a list", "log in first"]),
        ([{"orders": [1], "next": "a"}, {"orders": [2], "next": "a"}], ["page 2", '"a" a second time']),
        ([{"orders": [1], "Next": "a"}], ["the page has 'Next'"]),
    ],
)
def test_a_page_that_makes_no_sense_fails_the_split(pages, words):
    error = listing(*pages).error
    assert (error.address, [word for word in words if word not in error.message]) == ("each", [])


def test_a_single_page_without_the_next_that_is_read_is_mentioned():
    run = listing({"orders": [1], "after": "b"})
    assert run.output == [1]
    assert "no 'next'" in " ".join(run.progress.notes)


def test_a_listing_that_failed_is_made_afresh_and_no_item_is_repeated(store):
    shop = Shop(item_seconds=5)
    shop.broken = {"page 3"}
    failed = tried(shop.flow({"retries": 2}), store)
    assert (failed.error.type, failed.error.message) == ("ConnectionError", "page 4, at the cursor 3: the shop is down")
    assert (shop.fetched, sorted(shop.processed)) == ([0, 1, 2, 3, 3, 3], list(range(9)))

    shop.broken, shop.fetched, shop.first = set(), [], -1
    assert tried(shop.flow({"retries": 2}), store).output == list(range(-1, 14))
    assert (shop.fetched, sorted(shop.processed)) == ([0, 1, 2, 3, 4], list(range(-1, 14)))


def test_a_listing_that_ended_is_reused_until_it_is_rerun(store):
    shop = Shop()
    shop.broken = {"order 7"}
    assert tried(shop.flow(), store).error.address == "each[7]/work"
    shop.broken, shop.first = set(), 1
    assert (tried(shop.flow(), store).output, len(shop.fetched)) == (list(range(15)), 5)
    assert (tried(shop.flow(), store, rerun=["each"]).output, len(shop.fetched)) == (list(range(1, 16)), 10)
    assert sorted(shop.processed) == list(range(16))


@pytest.mark.parametrize("is_limited", [True, False])
def test_a_listing_that_was_cut_short_is_made_afresh_to_go_further(store, is_limited):
    shop = Shop()
    short = shop.flow(limit=3) if is_limited else shop.flow(next="$page.misspelt")
    for _ in range(2):
        assert (tried(short, store).output, shop.fetched) == ([0, 1, 2], [0])
    shop.first = 3  # The orders that are done have left the list, so the old cursor would pass over three.
    assert tried(shop.flow(), store).output == list(range(3, 18))


def test_pages_of_two_listings_are_never_mixed(store):
    shop = Shop()
    shop.broken = {"page 2"}
    tried(shop.flow(), store)
    shop.broken, shop.first = set(), 1
    tried(shop.flow({"args": {"cursor": "{{ $cursor ?? 0 }}"}}), store)
    shop.first = 2
    assert tried(shop.flow(), store).output == list(range(2, 17))


def test_a_page_that_failed_after_recorded_ones_is_not_given_back(store):
    shop = Shop()
    tried(shop.flow({"args": {"cursor": "{{ $cursor }}"}}), store)
    edited = shop.flow({"args": {"cursor": "{{ $cursor && $cursor + 1 }}"}})
    shop.pages, shop.broken = 3, {"page 2"}
    assert tried(edited, store).error.type == "ConnectionError"
    shop.broken = set()
    assert tried(edited, store).output == [0, 1, 2, 6, 7, 8]


def test_a_listing_that_ended_just_before_a_crash_is_reused(store):
    shop = Shop(page_seconds=1, item_seconds=5)
    with crashing(records("each/pages.5"), after=True):
        tried(shop.flow(), store)
    run_timed(shop.flow(), store=store, run_id="r")
    assert (tried(shop.flow(), store).output, shop.fetched) == (list(range(15)), [0, 1, 2, 3, 4])


def gated(shop, rest):
    return shop.flow(join={"type": "gate", "mode": "quorum", "expected_count": 4, "rest": rest}, concurrency=1)


def test_a_retry_lists_no_further_than_a_gate_needs(store):
    shop = Shop(pages=1000, page_seconds=1)
    for _ in range(2):
        assert [each["data"] for each in tried(gated(shop, "cancel"), store).output["results"]] == [0, 1, 2, 3]
    assert (max(shop.fetched) <= 2, shop.processed) == (True, [0, 1, 2, 3])


def test_a_page_that_fails_after_a_gate_has_fired_is_tolerated():
    shop = Shop(page_seconds=1)
    shop.broken = {"page 3"}
    run = run_timed(gated(shop, "finish"))[0]
    assert (run.status, shop.processed) == ("succeeded", list(range(9)))


def test_a_mistaken_rerun_is_shown_a_name_that_works(store):
    shop = Shop(pages=2)
    tried(shop.flow(), store)
    with pytest.raises(fanfold.NotFound, match="did you mean 'each/pages'"):
        tried(shop.flow(), store, rerun=["each/pages.2"])
    tried(shop.flow(), store, rerun=["each/pages"])
    assert shop.fetched == [0, 1, 0, 1]


def test_a_cursor_that_has_lost_a_secret_is_explained(monkeypatch):
    async def fetch(cursor, token):
        if cursor:
            raise PermissionError("bad token")
        return {"orders": [], "next": f"/orders?token={token}"}

    monkeypatch.setenv("TOKEN", "open-sesame")
    step = python(fetch, args={"cursor": "{{ $cursor }}", "token": "{{ $secret.TOKEN }}"})
    pages = {"step": step, "items": "$page.orders", "next": "$page.next"}
    message = run_timed(mapped({"type": "transform", "value": 1}, {"pages": pages}))[0].error.message
    assert '"/orders?token=***": the cursor has *** in place of a secret' in message


def test_an_item_that_comes_on_two_pages_is_dropped_only_with_more():
    async def fetch(cursor):
        return {"orders": [2, 3] if cursor else [1, 2], "next": not cursor}

    each = {"pages": {"step": python(fetch), "items": "$page.orders", "next": "$page.next"}, "key": "$item"}
    echo = {"type": "transform", "value": "{{ $item }}"}
    assert run_timed(mapped(echo, each))[0].output == [1, 2, 2, 3]
    assert run_timed(mapped(echo, each | {"more": "[]"}))[0].output == [1, 2, 3]


def test_a_retry_holds_few_large_items_at_a_time(tmp_path):
    async def fetch(cursor):
        number = (cursor or 0) + 1
        return {"orders": [[number, "x" * 500_000]], "next": number < 120 and number}

    async def process(order):
        return order[0]

    pages = {"step": python(fetch), "items": "$page.orders", "next": "$page.next"}
    flow = mapped(python(process), {"pages": pages, "concurrency": 2})
    tried(flow, tmp_path / "runs.db")
    tracemalloc.start()
    try:
        assert tried(flow, tmp_path / "runs.db").output == list(range(1, 121))
        assert tracemalloc.get_traced_memory()[1] < 90_000_000
    finally:
        tracemalloc.stop()


def test_a_resume_goes_on_from_the_last_cursor(store):
    shop = Shop(page_seconds=1)
    with crashing(records("each/pages.3"), after=True) as crashed:
        tried(shop.flow(), store)
    assert crashed
    assert run_timed(shop.flow(), store=store, run_id="r")[0].output == list(range(15))
    assert [shop.fetched.count(number) for number in range(3)] == [1, 1, 1]


def test_twenty_kills_fetch_no_recorded_page_again_and_lose_no_item(folder):
    pages, kills, asked = 200, 20, Counter()
    stops = iter(range(5, pages, pages // kills))
    stop, killed = next(stops), threading.Event()

    def respond(request):
        if request.path != "/orders":
            return Reply(int(request.path[1:]))
        asked[number := int(request.query.get("cursor", [0])[0])] += 1
        if number == stop:
            killed.wait()
            return None
        return Reply({"orders": [2 * number, 2 * number + 1], "next": number + 1 if number + 1 < pages else None})

    with serve(respond) as server:
        step = f'{{type: http, url: "{server.url}/orders", query: {{cursor: "{{{{ $cursor }}}}"}}}}'
        workflow = f"""
            nodes:
              each:
                type: for_each
                pages: {{step: {step}, items: $page.orders, next: $page.next}}
              get: {{type: http, url: "{server.url}/{{{{ $item }}}}"}}
              all: {{type: collect}}
            edges: [each -> get -> all]
            """
        command = ("run", folder.write("orders.yaml", workflow), "--run-id", "r")
        for following in itertools.chain(stops, [None]):
            process = folder.start(*command)
            wait_until(lambda: asked[stop])  # noqa: B023 - It is called before `stop` changes.
            process.kill()
            process.wait()
            stop, answered, killed = following, killed, threading.Event()
            answered.set()
        finished = folder.fanfold(*command)
    assert finished.json == list(range(2 * pages))
    # Only the page that was under way at each kill has been asked for twice.
    assert {number: times for number, times in asked.items() if times > 1} == dict.fromkeys(range(5, pages, 10), 2)
    assert "[10, 11]" in folder.fanfold("show", "r", "each/pages.6").out


@pytest.mark.parametrize(
    ("each", "message"),
    [
        ({"pages": {"step": {"type": "collect"}, "next": "$page.next"}}, "needs a step"),
        ({"pages": {"step": {"type": "http", "url": "http://127.0.0.1/"}}}, "`next`"),
        ({"pages": {"step": {"type": "http", "url": "{{ $page.url }}"}, "next": "null"}}, "$page can be read only"),
        ({"items": "$cursor"}, "$cursor can be read only"),
        ({"items": [1], "pages": {"step": python(print), "next": "null"}}, "cannot be used together"),
    ],
)
def test_mistakes_are_found_before_the_run(each, message):
    with pytest.raises(fanfold.WorkflowError) as caught:
        mapped(python(print), each)
    assert message in str(caught.value)
