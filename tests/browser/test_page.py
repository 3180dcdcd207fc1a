"""The page of `fanfold serve`, used in a browser as people use it."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.serving import TOKENS, Server

pytestmark = pytest.mark.xdist_group("browser")

STEPS = """
    import asyncio
    from pathlib import Path

    async def charge(number):
        if number == 7431 and not Path("mended").exists():
            raise ValueError("the card has expired")
        return number

    async def trickle(number):
        while number > 1 and not Path("hurry").exists():
            await asyncio.sleep(0.01)
            if Path(f"allow-{number}").exists():
                break

    async def nap(seconds):
        await asyncio.sleep(seconds)

    async def fetch(cursor):
        while cursor and not Path("hurry").exists():
            await asyncio.sleep(0.01)
        if cursor:
            raise ValueError("the shop is closed")
        return [1, 2]

    def refuse(text):
        raise ValueError(text)
"""
WORKFLOWS = {
    "greet": """
        inputs:
          name: {type: string}
          times: {type: integer, default: 2}
          loud: {type: boolean, default: false}
          tags: {type: array, default: []}
        nodes:
          tone: {type: switch, cases: {loud: $var.loud}}
          shout: {type: end, value: "{{ [$var.name, $var.times, $var.tags] }}"}
          whisper: {type: end}
        edges:
          - tone.loud -> shout
          - {from: tone.default, to: whisper, when: $var.times > 0}
    """,
    "billing": """
        nodes:
          each: {type: for_each, range: 10000, label: '"order-" + $item'}
          charge: {type: python, call: "steps:charge"}
          total: {type: reduce, initial: 0, step: $acc + 1}
        edges: [each -> charge -> total]
    """,
    "slow": """
        nodes:
          each: {type: for_each, range: 100, concurrency: 1}
          work: {type: python, call: "steps:trickle"}
          all: {type: collect}
        edges: [each -> work -> all]
    """,
    "refunds": """
        nodes:
          each: {type: for_each, items: [120, 80]}
          approve: {type: wait, message: "Refund {{ $item }}?"}
          all: {type: collect, tolerate: 1}
        edges: [each -> approve -> all]
    """,
    "orders": """
        inputs: {names: {type: array}}
        nodes:
          each: {type: for_each, items: $var.names, key: $item, label: $item}
          approve: {type: wait, message: "Ship to {{ $item }}?"}
          all: {type: collect}
        edges: [each -> approve -> all]
    """,
    "nested": """
        nodes:
          regions: {type: for_each, items: [{name: eu, naps: [0, 0.3]}, {name: us, naps: [0]}], label: $item.name}
          naps: {type: for_each, items: $item.naps, label: '"for " + $item'}
          nap: {type: python, call: "steps:nap"}
        edges: [regions -> naps -> nap]
    """,
    "echo": """
        nodes:
          each: {type: for_each, label: $item}
          ask: {type: wait, message: "{{ $item }}"}
          refuse: {type: python, call: "steps:refuse"}
        edges: ["each -> ask, refuse"]
    """,
}


@pytest.fixture
def server(folder):
    folder.write("steps.py", STEPS)
    for name, text in WORKFLOWS.items():
        folder.write(f"{name}.yaml", text)
    return Server(folder)


def visit(page, server, path, role="operator"):
    page.goto(f"http://127.0.0.1:{server.port}{path}#token={TOKENS[role]}")


def watch(page, server, workflow, role="operator", **fields):
    run_id = server.post("/api/runs", {"workflow": workflow, **fields})["id"]
    visit(page, server, f"/runs/{run_id}", role)
    return run_id


def expect_status(page, status):
    expect(page.get_by_role("status", name="Run status")).to_have_text(status)


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def tab_to(page, target):
    target.wait_for()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"the Tab key never reached {target}")


def test_a_page_on_its_way_keeps_the_total_open_and_a_failed_one_can_be_opened(page, server, folder):
    text = """
        nodes:
          each: {type: for_each, pages: {step: {type: python, call: "steps:fetch"}, next: '"second"'}}
          same: {type: transform, value: "{{ $item }}"}
        edges: [each -> same]
    """
    folder.write("paged.yaml", text)
    watch(page, server, "paged")
    page.get_by_role("link", name="each", exact=True).click()
    panel = page.get_by_role("complementary", name="Details")
    expect(panel).to_contain_text("2 of 2 items so far")
    expect(panel.locator(".section").first).to_contain_text("running")
    page.get_by_role("link", name="1 running in each/pages").click()
    expect(section(page, "Steps: running")).to_contain_text("each/pages.2")
    page.go_back()

    folder.write("hurry", "")
    expect_status(page, "failed")
    expect(panel.locator(".section").first).to_contain_text("failed")
    for count, address, part, shown in [("done", "1", "Output", "2"), ("failed", "2", "Error", "the shop is closed")]:
        page.get_by_role("link", name=f"1 {count} in each/pages").click()
        page.get_by_role("link", name=f"each/pages.{address}").click()
        expect(section(page, part)).to_contain_text(shown)
        page.get_by_role("link", name="each", exact=True).click()


def test_the_printed_link_logs_in_and_the_form_starts_a_run(page, server):
    page.goto(server.link)
    page.get_by_role("link", name="Start a run").click()
    assert "#" not in page.url
    page.get_by_label("Workflow").select_option("greet")
    page.get_by_label("name").fill("Zoë")
    page.get_by_label("loud").select_option("true")
    page.get_by_label("tags").fill("[oops")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("This is not JSON")

    page.get_by_label("tags").fill("[9007199254740993]")
    page.get_by_text("Options").click()
    page.get_by_label("Run id").fill("a.b:c@d=e+f")
    page.get_by_role("button", name="Start").click()
    expect_status(page, "succeeded")
    page.reload()
    result = section(page, "Result").locator("pre")
    expect(result).to_contain_text('"Zoë", 2')
    assert json.loads(result.inner_text()) == ["Zoë", 2, [9007199254740993]]
    expect(page.get_by_text("default if $var.times > 0")).to_have_attribute("data-dimmed", "true")
    expect(page.get_by_text("loud", exact=True)).to_have_attribute("data-dimmed", "false")
    expect(page.get_by_role("group", name="Node whisper")).to_contain_text("skipped")

    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("link", name="a.b:c@d=e+f")).to_be_visible()
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    assert page.url.endswith("/runs?status=failed")


def test_a_run_is_watched_cancelled_and_resumed(page, server, folder):
    watch(page, server, "slow")
    group = page.get_by_role("group", name="Node each")
    expect(group).to_contain_text("97 queued")
    expect(section(page, "Open joins")).to_contain_text(re.compile(r"2 of 100 arrived.*Waiting for each\[2\]"))
    for number in range(2, 7):
        folder.write(f"allow-{number}", "")
        expect(group).to_contain_text(f"{number + 1} of 100 items")
    expect(group).to_contain_text(re.compile(r"\d/(s|min) · .+ left"))

    page.get_by_role("button", name="Cancel").click()
    expect_status(page, "cancelled")
    folder.write("hurry", "")
    page.get_by_role("button", name="Resume").click()
    expect_status(page, "succeeded")
    expect(group).to_contain_text("100 done")


def test_one_failed_item_among_ten_thousand_is_found_and_retried(page, server, folder):
    watch(page, server, "billing")
    expect_status(page, "failed")
    expect(section(page, "Failures by cause")).to_contain_text("the card has expired")
    expect(page.get_by_role("group", name=re.compile("^Node "))).to_have_count(3)

    page.get_by_role("link", name="9,999 done in each").click()
    rows = section(page, "Items: done").get_by_role("listitem")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(100)

    page.get_by_role("link", name="1 failed in each").first.click()
    page.get_by_role("link", name="order-7431").click()
    page.get_by_role("link", name="ValueError: the card has expired").click()
    page.reload()
    expect(section(page, "Input").locator("pre")).to_contain_text("7431")
    expect(section(page, "Attempts")).to_contain_text("the card has expired")

    folder.write("mended", "")
    page.get_by_role("button", name="Retry · 1 step to run").click()
    expect_status(page, "succeeded")
    expect(section(page, "Output").locator("pre")).to_have_text("7431")
    expect(section(page, "Earlier tries")).to_contain_text("ValueError")
    expect(page.get_by_role("group", name="Node each")).to_contain_text("10,000 done")


def approve_after_a_retry(page, server, names):
    """Approve Ada's card on a page that has not heard of a retry with these names, as if its connection had stalled."""
    run_id = server.post("/api/runs", {"workflow": "orders", "input": {"names": ["Ada", "Bo"]}}, wait="true")["id"]
    path = f"/api/runs/{run_id}"
    stale = f"event: run\ndata: {json.dumps(server.get(path))}\n\n"
    page.route("**/events", lambda route: route.fulfill(content_type="text/event-stream", body=stale))
    visit(page, server, f"/runs/{run_id}")
    card = page.get_by_role("group", name="each[0]/approve")
    expect(card).to_contain_text("Ship to Ada?")
    server.post(f"{path}/retry", {"input": {"names": names}}, wait="true")
    with page.expect_response("**/signal"):
        card.get_by_role("button", name="Approve").click()
    return path, card


def test_a_card_answers_its_own_item_after_a_retry_has_moved_it(page, server):
    path, card = approve_after_a_retry(page, server, ["Bo", "Ada"])
    page.unroute("**/events")
    expect(card).to_contain_text("Ship to Bo?")
    expect(page.get_by_role("group", name="each[1]/approve")).to_be_hidden()
    assert [wait["item"] for wait in server.get(path)["waits"]] == ["Bo"]


def test_a_card_whose_item_a_retry_has_dropped_is_refused(page, server, console_errors):
    path, card = approve_after_a_retry(page, server, ["Bo"])
    expect(card.get_by_role("alert")).to_contain_text("was asked in an earlier try")
    assert [wait["item"] for wait in server.get(path)["waits"]] == ["Bo"]
    assert "409" in console_errors.pop()


def test_one_wait_is_approved_and_another_rejected(page, server):
    run_id = watch(page, server, "refunds")
    first, second = (page.get_by_role("group", name=f"each[{index}]/approve") for index in range(2))
    expect(first).to_contain_text("Refund 120?")
    first.get_by_role("button", name="Approve").click()
    expect(first).to_be_hidden()
    second.get_by_text("What is sent").click()
    second.get_by_label("Rejecting").fill("No receipt")
    second.get_by_role("button", name="Reject").click()
    expect_status(page, "succeeded")
    expect(section(page, "Failures by cause")).to_contain_text("No receipt")
    assert server.get(f"/api/runs/{run_id}")["output"] == [True]


def test_the_keyboard_reaches_nested_items_a_step_and_the_timeline(page, server):
    server.post("/api/runs", {"workflow": "nested", "id": "naps"}, wait="true")
    visit(page, server, "/runs")
    for name in ("naps", "2 done in regions", "done eu", "done for 0.3", re.compile(r"^succeeded nap \d")):
        tab_to(page, page.get_by_role("link", name=name))
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="regions[0]/naps[1]/nap")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="done for 0.3")).to_have_attribute("aria-expanded", "true")

    tab_to(page, page.get_by_role("link", name="Timeline", exact=True))
    page.keyboard.press("Enter")
    expect(section(page, "Steps").get_by_role("link")).to_have_count(3)
    expect(section(page, "Steps").get_by_role("link", name="slowest")).to_have_count(1)


def test_markup_in_a_runs_data_stays_text(page, server):
    markup = '<img src="/x" onerror="document.title=1"><b id="planted">&amp;</b>'
    watch(page, server, "echo", input=[markup])
    for name in ("Waiting for an answer", "Failures by cause"):
        expect(section(page, name)).to_contain_text(markup)
    expect(page.locator("main img, #planted")).to_have_count(0)
    page.get_by_role("link", name="1 failed in refuse").click()
    section(page, "Failures").get_by_role("link", name=markup).click()
    expect(section(page, "Error")).to_contain_text(markup)
    page.get_by_role("link", name="Timeline").click()
    expect(section(page, "Steps")).to_contain_text(markup)
    expect(page.locator("main img, #planted")).to_have_count(0)


def test_a_viewer_can_only_look(page, server):
    run_id = watch(page, server, "refunds", role="viewer")
    expect(page.get_by_title("Your role")).to_have_text("viewer")
    expect(section(page, "Waiting for an answer")).to_contain_text("Refund 120?")
    actions = page.get_by_role("button", name=re.compile("Approve|Reject|Cancel|Resume|Retry"))
    expect(actions).to_have_count(0)
    server.post(f"/api/runs/{run_id}/cancel")
    expect_status(page, "cancelled")
    expect(actions).to_have_count(0)
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("link", name=run_id)).to_be_visible()
    expect(page.get_by_role("link", name="Start a run")).to_have_count(0)
    visit(page, server, "/start", "viewer")
    expect(page.get_by_role("button", name="Start")).to_be_disabled()


def test_a_token_that_is_refused_leads_to_the_login_form(page, server, console_errors):
    page.goto(f"http://127.0.0.1:{server.port}/runs?status=failed#token=outdated")
    page.get_by_label("Token").fill("mistyped")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The server does not know this token.")
    page.get_by_label("Token").fill(f" {TOKENS['operator']} ")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Status")).to_have_value("failed")
    page.get_by_role("button", name="Log out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
    console_errors[:] = [error for error in console_errors if "status of 401" not in error]


def test_the_page_follows_a_run_across_a_restart_of_the_server(page, server, folder, console_errors):
    watch(page, server, "slow")
    expect(page.get_by_role("group", name="Node each")).to_contain_text("2 done")
    server.process.kill()
    server.process.wait()
    expect(page.get_by_role("alert")).to_contain_text("The connection to the server is lost")
    folder.write("hurry", "")
    Server(folder, "--port", server.port)
    expect_status(page, "succeeded")
    expect(page.get_by_role("alert")).to_have_count(0)
    console_errors[:] = [error for error in console_errors if "net::ERR_" not in error]


def test_the_theme_follows_the_system_until_it_is_switched(page, server):
    light, dark = "rgb(247, 248, 250)", "rgb(15, 18, 23)"
    page.emulate_media(color_scheme="dark")
    visit(page, server, "/runs")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Switch light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", light)


def test_a_graph_that_would_take_long_to_lay_out_is_listed(page, server, folder):
    names = [f"n{number}" for number in range(400)]
    nodes = {name: {"type": "transform", "value": 1} for name in [*names, "handler"]}
    edges = [" -> ".join(names), *(f"{name}.error -> handler" for name in names)]
    folder.write("long.json", json.dumps({"nodes": nodes, "edges": edges}))
    watch(page, server, "long")
    expect(page.get_by_text("too large to draw")).to_be_visible()
    expect(page.get_by_role("row", name="n0 transform")).to_contain_text("1 done")
