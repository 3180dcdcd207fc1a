"""A run's page does what was clicked, shows what happened, and fits a phone."""

import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.serving import TOKENS, Server

pytestmark = pytest.mark.xdist_group("browser")

LONG = "w" * 200
STEPS = """
    import asyncio

    class Busy(Exception):
        status_code = 429
        retry_after = 50

    async def stall(row):
        if int(row["n"]) >= 2000:
            await asyncio.sleep(600)

    def busy(value):
        raise Busy

    def book(name):
        print("booking", name)
        return {"2": 1.0, "1": 9007199254740993}
"""
ORDERS = """
    nodes:
      each: {type: for_each, label: $item}
      book: {type: python, call: "steps:book", undo: {type: python, call: "builtins:len"}}
      approve: {type: wait, message: "Ship to {{ $item }}?", timeout: 1d}
      all: {type: collect, to: shipped.jsonl}
    edges: [each -> book -> approve -> all]
"""


@pytest.fixture
def watch(page, folder):
    folder.write("steps.py", STEPS)
    server = Server(folder)

    def watch(text, **fields):
        folder.write("flow.yaml", text)
        run_id = server.post("/api/runs", {"workflow": "flow", **fields})["id"]
        page.goto(f"http://127.0.0.1:{server.port}/runs/{run_id}#token={TOKENS['operator']}")
        return server, f"/api/runs/{run_id}"

    return watch


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def status(page):
    return page.get_by_role("status", name="Run status")


def middle(target):
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def downloaded(page, part):
    with page.expect_download() as download:
        part.get_by_role("button", name="Download").click()
    return Path(download.value.path()).read_text()


def test_one_click_gives_one_answer_to_what_was_seen_and_all_can_be_taken_away(page, watch):
    server, path = watch(ORDERS, input=["Ada", "Bo", "Cy", "Di"])
    ada, bo, cy, di = (page.get_by_role("group", name=f"each[{index}]/approve") for index in range(4))
    expect(page.get_by_role("group", name="Node each")).to_contain_text("4 waiting")
    expect(section(page, "Parked").locator("time")).to_have_attribute("datetime", server.get(path)["wake_at"])
    di.get_by_text("What is sent").click()
    di.get_by_label("Approving").fill("[9007199254740993, 2.0]")
    page.get_by_role("link", name="book", exact=True).click()
    page.get_by_role("link", name="Back").click()
    page.reload()
    di.get_by_text("What is sent").click()
    expect(di.get_by_label("Approving")).to_be_visible()

    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    ada.scroll_into_view_if_needed()
    first, second, third = (middle(card.get_by_role("button", name="Approve")) for card in (ada, bo, cy))
    page.mouse.dblclick(*first)
    expect(ada).to_be_hidden()
    page.mouse.click(*first)
    server.post(f"{path}/signal", {"address": "each[1]/approve", "data": "theirs"})
    expect(bo).to_be_hidden()
    page.mouse.click(*second)
    assert middle(cy.get_by_role("button", name="Approve")) == third
    cy.get_by_role("button", name="Approve").press("Enter")
    expect(cy).to_be_hidden()
    page.keyboard.press("Enter")
    di.get_by_role("button", name="Approve").click()
    expect(status(page)).to_have_text("succeeded")
    assert len(posts) == 3
    assert downloaded(page, section(page, "Files")) == 'true\n"theirs"\ntrue\n[9007199254740993,2.0]\n'
    assert downloaded(page, section(page, "Input")) == '["Ada","Bo","Cy","Di"]'

    page.get_by_role("searchbox").fill("cy")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="done Cy").click()
    page.get_by_role("link", name="succeeded book").click()
    expect(page.get_by_role("log")).to_have_text("booking Cy")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    section(page, "Output").get_by_role("button", name="Copy").click()
    expect(page.get_by_label("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == '{"2":1.0,"1":9007199254740993}'
    page.get_by_role("button", name="Rerun this item").dblclick()
    page.get_by_role("dialog", name="Rerun Cy?").get_by_role("button", name="Rerun").click()
    page.get_by_role("link", name="Timeline").click()
    expect(section(page, "Steps").get_by_role("link", name=re.compile("^reused book"))).to_have_count(3)
    expect(section(page, "Steps").get_by_role("link", name="succeeded book · Cy")).to_be_visible()


def test_a_run_cancelled_part_way_says_so_and_a_second_click_does_not_resume_it(page, watch, folder):
    folder.write("rows.csv", "n\n" + "".join(f"{number:05}\n" for number in range(10_000)))
    text = """
        nodes: {each: {type: for_each, file: rows.csv}, stall: {type: python, call: "steps:stall"}}
        edges: [each -> stall]
    """
    server, path = watch(text)
    each, heading = page.get_by_role("group", name="Node each"), page.get_by_text("ran for")
    expect(each).to_contain_text("2,000 done")
    for _ in range(2):
        expect(heading).not_to_have_text(heading.inner_text())
    expect(page.get_by_role("button", name="Cancel with undo")).to_have_count(0)
    place = middle(page.get_by_role("button", name="Cancel"))
    page.mouse.click(*place)
    expect(status(page)).to_have_text("cancelled")
    page.mouse.click(*place)
    expect(each).to_contain_text("2,000 of about 10,000")
    expect(page.locator(".node-card[data-state='unfinished']")).to_have_count(2)
    assert server.get(path)["status"] == "cancelled"

    folder.write("inner.yaml", "nodes: {bad: {type: fail, message: x}, ok: {type: end}}\nedges: [bad.error -> ok]")
    text = """
        nodes:
          sub: {type: workflow, file: inner.yaml}
          book: {type: python, call: "steps:book", undo: {type: python, call: "builtins:int"}}
          stop: {type: fail, message: sold out}
        edges: [sub -> book -> stop]
    """
    watch(text)
    expect(page.get_by_role("group", name="Node sub")).to_contain_text("1 failed inside")
    expect(section(page, "Undos that failed")).to_contain_text(re.compile("book/undo.*TypeError"))

    watch("pools: {api: {rate: 9/s}}\nnodes: {ask: {type: python, call: 'steps:busy', pool: api, retries: 1}}")
    expect(page.get_by_role("region", name="Paused")).to_contain_text(re.compile(r"pool api\d+ s left"))


def test_a_suspended_server_is_noticed_until_it_goes_on(page, watch):
    page.clock.install()
    server, _ = watch("nodes: {ask: {type: wait}}")
    expect(status(page)).to_have_text("waiting")
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(20_000)
        expect(page.get_by_role("alert").first).to_contain_text("The connection to the server is lost")
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_on_a_phone_the_approval_comes_first_long_names_fit_and_a_run_is_undone(page, watch):
    page.set_viewport_size({"width": 360, "height": 740})
    watch(f"    name: {LONG}{ORDERS}".replace("approve", LONG[:60]), input=[LONG], id=LONG[:120])
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_visible()
    assert middle(approve)[1] < page.get_by_role("link", name="Graph").bounding_box()["y"]
    sideways = """[...document.querySelectorAll("html, main, .panel, .scroller, .table-frame, dialog")]
        .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.className || each.tagName)"""
    for name in ("1 waiting in each", f"waiting {LONG}", "succeeded book", "Timeline", "Nodes"):
        page.get_by_role("link", name=name).first.click()
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.evaluate(sideways) == [], name

    page.get_by_role("button", name="Cancel with undo").click()
    page.get_by_role("button", name="Undo it").click()
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    expect(page.get_by_role("link", name="See its undo")).to_be_visible()
    expect(page.get_by_role("link", name="1 undone in book")).to_be_visible()
    assert page.evaluate(sideways) == []


def test_long_lists_say_where_they_end_and_do_not_bury_the_error(page, watch):
    page.set_viewport_size({"width": 360, "height": 740})
    text = """
        nodes:
          each: {type: for_each, range: 102, label: "'n' + $item"}
          step: STEP
          all: {type: collect}
        edges: [each -> step -> all]
    """
    step = "{type: python, call: 'steps:stall', timeout: 0.1s, undo: {type: python, call: 'builtins:str'}"
    watch(text.replace("STEP", step + ", args: {row: {n: 2000}}}"))
    expect(section(page, "Why it ended")).to_be_in_viewport()
    expect(section(page, "Possibly done")).to_contain_text("And 2 more.")
    section(page, "Possibly done").get_by_role("link").first.click()
    expect(page.get_by_text("Possibly done: it was cut off")).to_be_visible()

    watch(text.replace("STEP", "{type: wait}"))
    expect(section(page, "Waiting for an answer")).to_contain_text("And 82 more.")
    page.get_by_role("link", name="102 waiting in each").click()
    expect(page.get_by_text("Of the 102 that are waiting, the first 100 are listed.")).to_be_visible()
    page.get_by_role("searchbox").fill("n101")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="each[101]/step")).to_be_visible()
    expect(page.get_by_text("No item that has ended has that label.", exact=True)).to_be_visible()
