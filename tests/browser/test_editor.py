"""The editor of `fanfold serve`, used in a browser as people use it."""

import re
import textwrap
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.editor import Editor
from support.plugins import install_example, install_from_the_manual
from support.serving import Server

pytestmark = pytest.mark.xdist_group("browser")

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/*.yaml"))
PRICES = """\
    # Prices an order.
    nodes:
      order: {type: transform, value: {total: 80}}  # A stand-in.
      both:  {type: split, failFast: true}
      tax:   {type: transform, value: "{{ $output.order.total / 4 }}"}
      note:  {type: transform, value: "$output.order is {{ '$output.order' + `${$output['order'].total}` }}"}
      quote: {type: collect}
      done:  {type: end}
    edges:
      - order  ->  both -> tax, note -> quote
      - {from: quote, to: done, when: $output.order.total > 0}
"""


@pytest.fixture
def editor(page, folder):
    return Editor(page, folder, Server(folder))


def test_a_fan_out_into_a_fan_in_is_drawn_saved_and_run(editor, folder):
    editor.create("article")
    editor.drop("fan_out", 400, 80)
    editor.press("fan_in")
    for place, name in enumerate(["text", "media"], 1):
        editor.press("Add to outputs")
        editor.name(f"outputs {place}", name)
    for x, name, value in [(220, "title", "Owls"), (560, "photo", "[1, 2]")]:
        editor.drop("set", x, 230)
        editor.name("Node id", name)
        editor.press("Add to values")
        editor.name("values key 1", f"output.{name}")
        editor.field("values value 1").fill(value)
    for source, target in [("fan_out.text", "title"), ("fan_out.media", "photo"), ("title", "fan_in")]:
        editor.wire(source, target)
    editor.drag(editor.port("photo", "main"), editor.node("fan_in"))
    expect(editor.node("fan_out")).to_contain_text("closed by fan_in")
    expect(editor.node("fan_in")).to_contain_text("closes fan_out")

    editor.node("fan_out").click()
    editor.name("outputs 1", "words")
    assert "fan_out.words -> title" in editor.save()
    expected = {"output": {"title": "Owls", "photo": [1, 2]}}
    assert editor.run() == folder.fanfold("run", "article.yaml").json == expected
    expect(editor.node("title").locator("[data-kind=output]")).to_contain_text("Owls")


def test_a_for_each_into_a_quorum_gate_is_drawn_saved_and_run(editor, folder):
    editor.create("vote")
    editor.drop("for_each", 400, 80)
    editor.press("gate")
    editor.field("items").fill("[3, 4, 5]")
    editor.drop("transform", 400, 230)
    editor.field("value").fill("{{ $item * 10 }}")
    editor.wire("for_each", "transform")
    editor.wire("transform", "gate")
    expect(editor.node("gate").locator(".port")).to_have_text(
        ["arrive", "reset", "on_complete", "on_partial", "on_timeout", "error"]
    )
    editor.node("gate").click()
    editor.field("mode").select_option("quorum")
    expect(editor.node("gate")).to_contain_text("expected_count")
    editor.field("expected_count").fill("2")
    expect(editor.problems).to_have_text("No problems")

    editor.save()
    result = editor.run()
    assert result == folder.fanfold("run", "vote.yaml").json
    assert [each["data"] for each in result["results"]] == [30, 40]


def test_plug_ins_are_in_the_palette_in_the_forms_and_on_the_run_page(page, folder):
    install_example(folder)
    install_from_the_manual(folder)
    editor = Editor(page, folder, Server(folder))
    editor.create("weekdays")
    for heading, kind in [("Steps", "sql"), ("Splits", "loop"), ("Joins", "reduce"), ("Data and control", "wait")]:
        group = page.locator(".palette > div", has=page.get_by_role("heading", name=heading))
        expect(group.get_by_role("button", name=f"Add {kind}", exact=True)).to_have_count(1)

    editor.drop("for_each", 400, 80)
    editor.press("collect")
    expect(editor.field("format").get_by_role("option", name="plist")).to_have_count(1)
    editor.field("days").fill("2")
    editor.drop("sql", 400, 230)
    editor.field("database").fill("days.db")
    editor.field("query").fill("SELECT strftime('%w', :day) AS weekday")
    editor.press("Add to params")
    editor.name("params key 1", "day")
    editor.field("params value 1").fill("{{ $item }}")
    editor.wire("for_each", "sql")
    editor.wire("sql", "collect")
    editor.save()
    assert editor.run() == [[{"weekday": "3"}], [{"weekday": "4"}]]

    (run,) = editor.server.get("/api/runs")["runs"]
    editor.visit(f"/runs/{run['id']}", "viewer")
    page.get_by_role("link", name="2 done in sql").click()
    page.get_by_role("region", name="Steps: done").get_by_role("link").first.click()
    expect(page.get_by_role("region", name="Input", exact=True)).to_contain_text("2025-01-0")
    expect(page.get_by_role("region", name="Output", exact=True)).to_contain_text("weekday")


def test_an_example_starts_a_workflow_and_every_example_saves_unchanged(editor, folder):
    offered = editor.server.get("/api/examples")["examples"]
    editor.create("mine", offered[0]["name"])
    assert editor.save() == offered[0]["text"]

    texts = [path.read_bytes() for path in EXAMPLES] + [example["text"].encode() for example in offered]
    texts.append(b"\xef\xbb\xbf" + texts[0].replace(b"\n", b"\r\n"))
    for number, text in enumerate(texts):
        (folder.path / f"example {number}.yaml").write_bytes(text)
    for number, text in enumerate(texts):
        editor.file = folder.path / f"example {number}.yaml"
        editor.page.get_by_role("navigation").get_by_role("link", name="Workflows").click()
        editor.page.get_by_role("link", name=editor.file.stem, exact=True).click()
        editor.page.locator(".react-flow__node").first.click()
        editor.save()
        assert editor.file.read_bytes() == text


def test_references_follow_a_rename_and_undo_takes_it_back(editor):
    editor.open("prices", PRICES)
    before = editor.file.read_text()
    editor.node("order").click()
    editor.name("Node id", "tax")
    expect(editor.page.get_by_role("alert")).to_have_text("That name is taken.")
    editor.name("Node id", "cart")
    renamed = editor.save()
    expected = re.sub(r"order(?=:|  ->|\.total)", "cart", before).replace("$output['order']", "$output.cart")
    assert renamed == expected.replace("cart: ", "cart:  ")  # The columns stay lined up.

    editor.press("Undo")
    assert editor.save() == before
    editor.page.keyboard.press("Control+Shift+Z")
    assert editor.save() == renamed
    editor.node("cart").click()
    editor.name("Node id", "my-cart")
    assert editor.run() == [20, "$output.order is $output.order80"]


@pytest.mark.parametrize("split", ["for_each, range: 2", "loop, while: $index < 2"])
def test_a_key_is_edited_as_an_expression_and_follows_a_rename(editor, split):
    text = f"""
        nodes:
          shop: {{type: transform, value: north}}
          each: {{type: {split}}}
          same: {{type: transform, value: 1}}
        edges: [shop -> each -> same]
    """
    editor.open("keyed", text)
    editor.node("each").click()
    for name in ("label", "key"):
        expect(editor.page.get_by_role("group", name=f"Setting {name}").locator(".tag")).to_have_text("expression")
        editor.field(name).press_sequentially("$item + $output.")
        editor.page.get_by_role("option", name="shop").click()
    editor.node("shop").click()
    editor.name("Node id", "store")
    saved = editor.save()
    assert re.findall(r"(label|key): .?\$item \+ \$output\.store", saved) == ["label", "key"]


def test_pages_are_set_up_in_the_form_and_follow_renames_and_copies(editor, folder):
    page = editor.page
    folder.write("shop.py", "def fetch(start):\n    return {'rows': [start], 'next': start < 2 and start + 1}\n")
    text = """\
        # Lists orders.
        nodes:
          first: {type: transform, value: 1}
          each:
            type: for_each  # One for each order.
            items: [1]
          double: {type: transform, value: "{{ $item * 2 }}"}
          all: {type: collect}
        edges: [first -> each -> double -> all]
    """
    editor.open("orders", text)

    def expect_offers(box, typed, names):
        box.fill("")
        box.press_sequentially(typed)
        expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(names)
        box.press("Escape")

    everywhere = ["$input", "$output", "$var", "$run", "$tally", "$env"]
    editor.node("double").click()
    expect_offers(editor.field("value"), "{{ $i", ["$item", "$index", "$input"])
    editor.field("value").fill("{{ $item * 2 }}")
    editor.node("each").click()
    editor.press("Use pages instead of items")
    editor.field("pages.step.type").select_option("http")
    editor.field("pages.step.retries").fill("2")
    expect_offers(editor.field("pages.step.url"), "{{ $", ["$cursor", *everywhere, "$secret", "$step"])
    editor.field("pages.step.url").fill("{{ $page }}")
    expect(page.get_by_role("group", name="Setting pages.step.url")).to_contain_text("$page can be read only in")
    editor.field("pages.step.type").select_option("python")
    editor.field("pages.step.call").fill("shop:fetch")
    editor.press("Add to pages.step.args")
    editor.name("pages.step.args key 1", "start")
    editor.field("pages.step.args value 1").fill("{{ $cursor ?? $output.first }}")
    editor.field("pages.items").fill("$page.rows")
    expect_offers(editor.field("pages.next"), "$", ["$page", "$cursor", *everywhere])
    editor.field("pages.next").fill("$output.first && $page.next")
    editor.field("more").fill("$item == 2 ? [9] : []")
    editor.node("first").click()
    editor.name("Node id", "one")
    saved = editor.save()
    assert saved.startswith("# Lists orders.\n")
    assert "    type: for_each  # One for each order.\n" in saved
    pages = {
        "step": {
            "type": "python",
            "retries": 2,
            "call": "shop:fetch",
            "args": {"start": "{{ $cursor ?? $output.one }}"},
        },
        "items": "$page.rows",
        "next": "$output.one && $page.next",
    }
    assert editor.server.get("/api/workflows/orders")["document"]["nodes"]["each"]["pages"] == pages
    assert editor.run() == [2, 4, 18]

    editor.node("one").click()
    editor.node("each").click(modifiers=["Control"])
    editor.press("Duplicate")
    assert editor.save().count("$output.one_2") == 2

    expect_offers(editor.text, "nodes: {each: {type: for_each, pages: {next: $p", ["$page"])


def test_branches_are_reordered_conditioned_copied_moved_and_deleted(editor):
    editor.open("prices", PRICES)
    editor.node("both").click()
    editor.field("fail_fast").select_option("false")
    editor.press("Move both → note up")
    saved = editor.save()
    assert saved == textwrap.dedent(PRICES).replace("tax, note", "note, tax").replace("Fast: true", "Fast: false")

    editor.click_edge("both", "note")
    editor.field("when").press_sequentially("!$output.")
    expect(editor.page.get_by_role("listbox").get_by_role("option")).to_have_text(["both", "order"])
    editor.page.get_by_role("option", name="order").click()
    assert editor.run() == [20]

    editor.node("tax").click()
    editor.press("Duplicate")
    expect(editor.field("Node id")).to_have_value("tax_2")
    expect(editor.field("value")).to_have_text("{{ $output.order.total / 4 }}")
    editor.node("tax_2").click()
    editor.page.keyboard.press("Delete")
    editor.node("note").click()
    editor.press("Delete")
    editor.save()
    document = editor.server.get("/api/workflows/prices")["document"]
    assert list(document["nodes"]) == list(document["layout"]) == ["order", "both", "tax", "quote", "done"]

    editor.drag(editor.node("done"), editor.page.locator(".react-flow__attribution"))
    editor.save()
    assert editor.server.get("/api/workflows/prices")["document"]["layout"]["done"] != document["layout"]["done"]
    editor.press("Arrange")
    editor.save()
    layout = editor.server.get("/api/workflows/prices")["document"]["layout"]
    assert len({x for x, _ in layout.values()}) == 1


def test_typing_shows_on_the_canvas_with_its_problems_and_loses_nothing_to_a_slow_answer(editor, page):
    editor.open("typed", "edges: [each -> all]\nnodes:\n  each: {type: forEach, range: 9}\n  all: {type: collect}\n")
    assert editor.run(limit="2") == [0, 1]
    editor.type_at_end('  odd: {type: delay, duration: "<b>soon</b>"}')
    expect(editor.node("odd").get_by_role("img", name="error")).to_be_visible()
    expect(editor.problems).to_contain_text("<b>soon</b>")

    held = []
    page.route("**/api/drafts", lambda route: held.append(route), times=1)
    editor.node("odd").click()
    with page.expect_request("**/api/drafts"):
        editor.field("duration").fill("5")
    editor.type_at_end(" # typed meanwhile")
    held[0].continue_()
    assert re.search(r"odd: \{type: delay, duration: 5} # typed meanwhile", editor.save())
    expect(editor.text).to_contain_text("duration: 5")

    editor.text.press("Control+a")
    page.keyboard.insert_text("nodes: {a: {type: start}, b: {type: end}}\nedges: [a.nowhere -> b]")
    expect(page.locator("[data-wire]")).to_have_attribute("title", re.compile("no output port 'nowhere'"))


def test_unsaved_work_survives_a_reload_and_a_conflict_loses_neither_version(editor, page, console_errors):
    editor.open("prices", PRICES)
    editor.type_at_end("# mine")
    editor.file.write_text(theirs := editor.file.read_text() + "# theirs")
    page.reload()
    expect(editor.text).to_contain_text("# mine")
    expect(editor.status).to_have_text("Unsaved changes")

    editor.press("Save")
    expect(page.get_by_role("region", name="Your version").locator("mark")).to_have_text("# mine")
    expect(page.get_by_role("region", name="On disk").locator("mark")).to_have_text("# theirs")
    assert editor.file.read_text() == theirs
    editor.press("Use the one on disk")
    expect(editor.text).to_contain_text("# theirs")
    assert "409" in console_errors.pop()
    page.reload()
    expect(editor.status).to_have_text("Saved")
    editor.press("Your version, set aside…")
    editor.press("Use the kept version")
    expect(editor.text).to_contain_text("# mine")

    editor.file.write_text(theirs + " again")
    editor.press("Save")
    editor.press("Save mine")
    expect(editor.status).to_have_text("Saved")
    assert editor.file.read_text().endswith("# mine")
    assert "409" in console_errors.pop()
    page.reload()
    editor.press("The version that was on disk…")
    expect(page.get_by_role("region", name="Kept on").locator("mark")).to_have_text("# theirs again")
    editor.press("Discard the kept version")
    expect(page.get_by_role("group", name="Other versions")).to_have_count(0)


def test_two_tabs_each_keep_their_own_unsaved_work(editor, page):
    def another_tab():
        tab = Editor(page.context.new_page(), editor.folder, editor.server)
        tab.file = editor.file
        tab.visit("/workflows/edit?name=prices")
        return tab

    editor.open("prices", PRICES)
    editor.type_at_end("# first")
    second = another_tab()
    second.type_at_end(" and second")
    second.page.get_by_role("button", name="Unsaved work from another tab").wait_for()
    for tab, ending in [(editor, "# first$"), (second, "# first and second$")]:
        tab.page.reload()
        expect(tab.text).to_have_text(re.compile(ending))

    editor.save()
    second.page.close()
    expect(another_tab().text).to_contain_text("# first and second")


def test_what_is_drawn_and_typed_while_the_server_is_silent_survives_a_reload(editor, page):
    editor.open("quiet", "nodes:\n  first: {type: transform, value: 1}\n")
    page.route("**/api/drafts", lambda _: None, times=1)
    editor.node("first").click()
    with page.expect_request("**/api/drafts"):
        editor.name("Node id", "drawn")
    editor.type_at_end("  typed: {type: end}")
    page.reload()
    expect(editor.node("typed")).to_be_visible()
    editor.press("Edits on the canvas that never reached the text…")
    editor.press("Use the kept version")
    expect(editor.text).to_contain_text("drawn:")
    expect(page.get_by_role("button", name="Your version, set aside")).to_be_visible()


def test_a_file_that_does_not_parse_opens_as_text_and_a_viewer_cannot_change_it(editor, page):
    editor.open("broken", "nodes: {only: {type: start}", role="viewer")
    expect(editor.status).to_contain_text("Read-only")
    expect(editor.problems).to_contain_text("line")
    expect(editor.text).not_to_be_editable()

    editor.visit("/workflows/edit?name=broken")
    expect(editor.status).to_have_text("Saved")
    expect(page.get_by_text("The text does not parse")).to_be_visible()
    editor.type_at_end("}")
    expect(editor.node("only")).to_be_visible()
    assert editor.save() == "nodes: {only: {type: start}}"


def test_cases_make_ports_and_a_cut_chain_keeps_its_ports_and_line_endings(editor):
    text = """\
        nodes:
          risky: {type: fail, message: out of stock}
          route: {type: switch, cases: {isBad: "true"}}
          log: {type: fail, message: no disk}
          done: {type: end}
        edges:
          - risky.error -> route.is_bad -> log.error -> done
    """
    editor.open("cases", textwrap.dedent(text).replace("\n", "\r\n"))
    editor.node("route").click()
    editor.press("Add to cases")
    editor.name("cases key 2", "rare")
    editor.field("cases value 2").fill("false")
    editor.name("cases key 1", "bad")
    expect(editor.node("route").locator(".outputs .port")).to_have_text(["bad", "rare", "default", "error"])
    editor.node("done").click()
    editor.page.keyboard.press("Delete")
    editor.type_at_end("# The end.\n")
    editor.press("Run…")
    editor.press("Save and run")
    expect(editor.node("log")).to_contain_text("Failed: no disk")
    saved = editor.file.read_bytes()
    assert saved.endswith(b"  - risky.error -> route.bad -> log\r\n# The end.\r\n")
    assert saved.count(b"\n") == saved.count(b"\r\n")
