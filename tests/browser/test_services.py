"""Pools, budgets, the cache and credentials, in the editor and on a run's page."""

import re
import textwrap

import pytest
from playwright.sync_api import expect
from support.serving import TOKENS, Server

FIRMS = """\
    # Looks firms up.
    pools:
      api: {rate: 5/s}  # Their limit.
    credentials:
      crm: {type: python, call: "builtins:dict", args: {region: "{{ $env.REGION }}"}}
    nodes:
      look:
        type: python
        call: builtins:dict
        args: {token: "{{ $credential.crm.token }}", note: see $credential.crm}
        pools: {api: 2}
"""
STEPS = """
    import fanfold

    class Busy(Exception):
        status_code = 429
        retry_after = 50

    def empty(value):
        raise fanfold.Stop("<b>the account is empty</b>")

    def busy(value):
        raise Busy
"""
PAID = """
    pools:
      api: {budget: 4}
    nodes:
      each: {type: for_each, items: "{{ [1, 1, 2, 3] }}", concurrency: 1}
      call: {type: python, call: "builtins:str", pool: api, cost: 2, cache: 1d}
      all: {type: collect}
    edges:
      - each -> call -> all
"""


@pytest.fixture
def server(folder):
    folder.write("steps.py", STEPS)
    return Server(folder)


def visit(page, server, path):
    page.goto(f"http://127.0.0.1:{server.port}{path}#token={TOKENS['editor']}")


def watch(page, server, folder, name, text):
    folder.write(f"{name}.yaml", text)
    server.post("/api/runs", {"workflow": name, "id": name})
    visit(page, server, f"/runs/{name}")


def field(page, name):
    return page.get_by_role("tabpanel").get_by_label(name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def rename(page, label, name):
    field(page, label).fill(name)
    field(page, label).press("Enter")


def expect_offers(page, name, typed, offers):
    field(page, name).fill(typed[:-1])
    field(page, name).press_sequentially(typed[-1])
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(offers)


def save(page):
    with page.expect_response(lambda response: response.request.method == "PUT"):
        press(page, "Save")


def test_pools_credentials_and_a_steps_settings_are_edited_in_place(page, server, folder):
    file = folder.write("firms.yaml", FIRMS)
    visit(page, server, "/workflows/edit?name=firms")
    field(page, "pools.api.budget").fill("-1")
    expect(field(page, "Setting pools.api.budget").locator(".problem")).to_be_visible()
    field(page, "pools.api.budget").fill("40")
    rename(page, "pools name 1", "calls")
    rename(page, "credentials name 1", "sales")

    press(page, "Add to credentials")
    url = "credentials.credential.url"
    field(page, url).fill("{{ $item }}")
    expect(field(page, f"Setting {url}")).to_contain_text("cannot read $item")
    expect_offers(page, url, "{{ $", ["$input", "$var", "$run", "$env", "$secret", "$step", "$credential"])
    expect_offers(page, url, "{{ $credential.", ["sales"])
    expect_offers(page, url, "{{ $env.", ["REGION"])
    press(page, "Remove credentials.credential")

    page.get_by_label("Node look", exact=True).click()
    field(page, "pools value 1").fill("{{ 1 + 2 }}")
    field(page, "cache").fill("30d")
    in_a_step = ["$input", "$output", "$var", "$run", "$tally", "$env", "$secret", "$step"]
    expect_offers(page, "cache_key", "$", in_a_step)
    field(page, "cache_key").fill("$input.domain")
    press(page, "Add to no_retry")
    field(page, "no_retry 1").fill("KeyError")
    expect(page.get_by_role("region", name="Problems")).to_have_text("No problems")
    save(page)
    assert file.read_text() == textwrap.dedent("""\
        # Looks firms up.
        pools:
          calls: {rate: 5/s, budget: 40}  # Their limit.
        credentials:
          sales: {type: python, call: "builtins:dict", args: {region: "{{ $env.REGION }}"}}
        nodes:
          look:
            type: python
            call: builtins:dict
            args: {token: "{{ $credential.sales.token }}", note: see $credential.crm}
            pools: {calls: "{{ 1 + 2 }}"}
            cache: 30d
            cache_key: $input.domain
            no_retry: [KeyError]
    """)


def test_a_run_that_a_budget_stopped_goes_on_with_a_new_one(page, server, folder):
    watch(page, server, folder, "paid", PAID)
    expect(page.get_by_role("region", name="Why it stopped")).to_contain_text("has spent 4 of its budget of 4")
    expect(page.get_by_role("group", name="Pool api")).to_contain_text("4 spent of a budget of 4")
    page.get_by_label("New budget for api").fill("10")
    press(page, "Resume")
    expect(page.get_by_role("status", name="Run status")).to_have_text("succeeded")
    expect(page.get_by_role("group", name="Pool api")).to_contain_text("6 spent of a budget of 10")

    cache = page.get_by_role("region", name="Cache")
    expect(cache).to_contain_text("1 hit")
    cache.get_by_role("link", name="call").click()
    page.get_by_role("link", name="cached").click()
    expect(page.get_by_text("from the cache, so no call was made")).to_be_visible()
    expect(page.get_by_role("region", name="Attempts")).to_have_count(0)


def test_a_stop_and_a_pause_are_not_shown_as_failures(page, server, folder):
    watch(page, server, folder, "empty", "nodes: {ask: {type: python, call: 'steps:empty'}}")
    stop = page.get_by_role("region", name="Why it stopped")
    expect(stop).to_contain_text("<b>the account is empty</b>")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.get_by_label("New budget")).to_have_count(0)
    stop.get_by_role("link", name="ask").click()
    expect(page.get_by_text("unfinished", exact=True)).to_be_visible()
    expect(page.locator(".error-view, [data-state='failed']")).to_have_count(0)

    watch(page, server, folder, "busy", "nodes: {ask: {type: python, call: 'steps:busy', retries: 1}}")
    pauses = page.get_by_role("region", name="Paused")
    expect(pauses).to_contain_text(re.compile(r"ask\d+ s left"))
    press(page, "Cancel")
    expect(pauses).to_have_count(0)
