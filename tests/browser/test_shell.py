"""The lists, the start form and the frame around them, with wrong values, outages and a small screen."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect
from support.command_line import wait_until
from support.serving import Server

pytestmark = pytest.mark.xdist_group("browser")

ORDER = """
    inputs:
      note: {type: string, minLength: 3}
      count: {type: integer, minimum: 1}
      price: {type: number}
      tags: {type: array, default: []}
    nodes: {done: {type: end, value: "{{ $input }}"}}
"""
PLAIN = "nodes: {go: {type: start}}"
LONG = "x" * 200
LOSE_REPLIES = """() => {
    const real = fetch;
    window.fetch = (path, init) => real(path, init).then((reply) => (path === "/api/runs" ? Promise.reject() : reply));
}"""


def runs(server):
    return server.get("/api/runs")["runs"]


def forgive(console_errors, pattern):
    console_errors[:] = [error for error in console_errors if not re.search(pattern, error)]


def expect_to_fit(page):
    wide = """[...document.querySelectorAll("html, .table-frame")].filter((it) => it.scrollWidth > it.clientWidth)"""
    assert page.evaluate(f"{wide}.map((it) => it.className || it.tagName)") == []


def test_the_start_form_reports_every_wrong_value_and_starts_one_run_with_what_was_typed(page, folder):
    folder.write("order.yaml", ORDER)
    server = Server(folder)
    page.goto(server.link.replace("/#", "/start?workflow=gone#"))
    expect(page.get_by_role("alert")).to_contain_text("“gone” is not in the served folder")
    start = page.get_by_role("button", name="Start")
    expect(start).to_have_count(0)

    page.get_by_label("Workflow").select_option("order")
    page.get_by_text("Options").click()
    wrong = {
        "note": ("ab", "at least 3 characters"),
        "count": ("0", "at least 1"),
        "price": ("007", "zeros at its start"),
        "tags": ("{}", "must be a list"),
        "Run id": ("a b", "up to 200 letters"),
    }
    for label, (text, _) in wrong.items():
        page.get_by_label(label).fill(text)
    page.get_by_text("Options").click()
    start.click()
    for label, (_, words) in wrong.items():
        expect(page.locator(".field", has=page.get_by_label(label)).get_by_role("alert")).to_contain_text(words)
    expect(page.get_by_label("note")).to_be_focused()

    typed = {"note": " 007", "count": "9007199254740993", "price": "2.0", "tags": "[1.0]", "Run id": ""}
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    for key in ("Shift+Enter", "b"):
        page.get_by_label("note").press(key)

    page.evaluate(LOSE_REPLIES)
    start.click()
    expect(page.get_by_text("the run may have started")).to_be_visible()
    page.reload()
    start.click()
    expect(page.get_by_role("status", name="Run status")).to_have_text("succeeded")
    [run] = runs(server)
    sent = {"note": " 007\nb", "count": 9007199254740993, "price": 2.0, "tags": [1.0]}
    assert json.dumps(server.get(f"/api/runs/{run['id']}")["output"]) == json.dumps(sent)

    page.go_back()
    for label in ("note", "count", "price"):
        page.get_by_label(label).fill("123")
    start.dblclick(delay=60)
    expect(page.get_by_role("status", name="Run status")).to_have_text("succeeded")
    assert len(runs(server)) == 2


def test_the_lists_find_runs_and_show_schedules_on_a_phone(page, folder):
    folder.write("a.yaml", f"name: b\n{PLAIN}")
    folder.write("b.yaml", f"name: c\n{PLAIN}")
    folder.write("gone.yaml", PLAIN)
    schedule = 'schedule: {cron: "0 2 29 2 *", timezone: UTC}'
    folder.write(f"{LONG}.yaml", f"description: {LONG}\n{schedule}\nnodes: {{nap: {{type: delay, duration: 2h}}}}")
    server = Server(folder)
    for stem in ("a", "b", "gone"):
        server.post("/api/runs", {"workflow": stem, "id": f"of-{stem}"}, wait="true")
    server.post("/api/runs", {"workflow": LONG, "id": LONG})
    wake_at = wait_until(lambda: runs(server)[0]["wake_at"])
    page.set_viewport_size({"width": 360, "height": 740})
    (folder.path / "gone.yaml").unlink()

    page.goto(server.link.replace("/#", "/workflows#"))
    expect(page.get_by_role("row", name=LONG)).to_contain_text(re.compile(r"0 2 29 2 \* UTCNext: .*Last: not yet"))
    expect_to_fit(page)

    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_text("Parked until").locator("time")).to_have_attribute("datetime", wake_at)
    expect(page.get_by_label("Workflow").locator("option")).to_have_text(["Any workflow", "b", "c", "gone", LONG])
    expect_to_fit(page)
    listed = page.get_by_role("table").get_by_role("link")
    page.get_by_label("Search by id").press_sequentially("OF-")
    expect(listed).to_have_text(["of-gone", "of-b", "of-a"])
    page.get_by_label("Until").fill("2001-01-01")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    page.get_by_label("Until").fill(page.evaluate("new Date().toLocaleDateString('sv')"))
    page.get_by_label("Workflow").select_option("b")
    expect(listed).to_have_text(["of-a"])
    page.get_by_role("link", name="Start a run").click()
    expect(page.get_by_label("Workflow")).to_have_value("a")
    page.get_by_label("Workflow").select_option(LONG)
    expect_to_fit(page)


def test_a_restart_is_explained_and_leads_back_to_the_same_view(page, folder, console_errors):
    folder.write("order.yaml", ORDER)
    first = Server(folder, environment={})
    page.goto(first.link.replace("/#", "/start?workflow=order#"))
    page.get_by_label("note").fill("half typed")
    first.process.kill()
    first.process.wait()
    second = Server(folder, "--port", first.port, environment={})
    expect(page.get_by_text("You were logged out because")).to_be_visible()
    page.goto(second.link)
    expect(page.get_by_label("note")).to_have_value("half typed")

    other = page.context.new_page()
    other.goto(first.link)
    for tab in (other, page):
        expect(tab.get_by_title("Your role")).to_have_text("editor")
    forgive(console_errors, "net::ERR_|status of 401")


def test_no_outage_or_fault_blanks_the_page_or_outlasts_its_cause(page, folder, console_errors):
    folder.write("plain.yaml", PLAIN)
    server = Server(folder)
    page.clock.install()
    page.goto(server.link.replace("/#", "/runs/100%25#"))
    expect(page.get_by_role("alert")).to_contain_text("there is no run '100%'")

    page.route("**/api/workflows", lambda route: route.fulfill(json={"workflows": [None]}))
    page.get_by_role("link", name="Workflows").click()
    expect(page.get_by_role("heading")).to_have_text("This view cannot be shown")
    page.unroute("**/api/workflows")
    page.get_by_role("button", name="Reload the page").click()
    expect(page.get_by_role("link", name="plain")).to_be_visible()

    notice = page.get_by_role("status", name="Connection")

    def hurry_until(is_so):
        wait_until(lambda: is_so() or page.clock.fast_forward(5000))

    server.process.send_signal(signal.SIGSTOP)
    try:
        hurry_until(notice.is_visible)
    finally:
        server.process.send_signal(signal.SIGCONT)
    page.clock.fast_forward(3000)
    expect(notice).to_be_hidden()

    page.get_by_role("button", name="New workflow").click()
    page.get_by_role("textbox", name="Name").fill("new")
    gateway = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
    page.route("**/*", lambda route: route.fulfill(**gateway))
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("alert").last).to_contain_text("with status 502")
    expect(notice).to_be_visible()
    page.unroute("**/*")
    page.clock.fast_forward(3000)
    expect(page.get_by_role("alert")).to_have_count(0)

    page.route("**/*", lambda route: route.fulfill(**gateway))
    page.get_by_role("link", name="plain").click()
    expect(page.get_by_role("heading")).to_have_text("The editor could not be loaded")
    expect(notice).to_be_visible()
    page.unroute("**/*")
    page.clock.fast_forward(3000)
    expect(page.get_by_label("Node go", exact=True)).to_be_visible()
    forgive(console_errors, "status of (404|502)|TypeError|could not be loaded|MIME type|^Error$")
