"""The editor writes what was typed, runs what it shows, and loses nothing to an outage or a change on disk."""

import contextlib
import re

import pytest
from playwright.sync_api import expect
from support.editor import Editor
from support.nginx import proxy_to
from support.serving import ENVIRONMENT, Server

pytestmark = pytest.mark.xdist_group("browser")

HELLO = "nodes:\n  hello: {type: transform, value: first}\n"
TYPED = """\
nodes:
  base: &usual {type: http, url: "http://127.0.0.1/", retries: 1}
  b:
    <<: *usual
    # It is flaky.
    retries: 3  # Ask before raising.
    headers: {X-Version: 1}
  both: {type: join, save: got}
  route: {type: switch, cases: {is big: "got?.branches?.b"}}
  work: {type: python, call: "steps:wrok"}
edges:
  - base, b -> both -> route
  - route.is big -> work -> nowhere
"""


@pytest.fixture
def editor(page, folder):
    return Editor(page, folder, Server(folder))


def forgive_failed_requests(console_errors):
    console_errors[:] = [error for error in console_errors if not error.startswith("Failed to load resource")]


@pytest.mark.parametrize("is_behind_nginx", [False, True], ids=["directly", "behind nginx"])
def test_editing_goes_on_across_restarts(editor, page, folder, console_errors, is_behind_nginx):
    port = editor.server.port

    def stop():
        editor.server.process.terminate()
        editor.server.process.wait()

    with proxy_to(port) if is_behind_nginx else contextlib.nullcontext(port) as editor.port_number:
        editor.open("hello", HELLO)
        stop()
        editor.node("hello").click()
        editor.field("value").fill("second")
        editor.press("Add delay")
        editor.press("Add fail")
        editor.press("Undo")
        editor.press("Save")
        expect(page.get_by_role("alert").first).to_be_visible()
        expect(editor.node("hello")).to_contain_text("second")
        expect(editor.status).to_have_text("Unsaved changes")
        editor.press("Run…")
        editor.press("Save and run")
        expect(page.get_by_text("it was not run")).to_be_visible()
        expect(page.get_by_role("status", name="Connection")).to_be_visible()

        editor.server = Server(folder, "--port", port)
        expect(editor.text).to_contain_text("delay: {type: delay}")
        expect(page.get_by_role("alert")).to_have_count(0)

        stop()
        editor.press("Add end")
        editor.server = Server(folder, "--port", port, environment=ENVIRONMENT | {"FANFOLD_TOKEN": "another-5d1c"})
        page.locator("input[type=password]").fill("another-5d1c")
        editor.press("Log in")
        nodes = HELLO.replace("first", "second") + "  delay: {type: delay}\n  end: {type: end}\n"
        assert re.sub(" +", " ", editor.save().partition("layout:")[0].strip()) == re.sub(" +", " ", nodes.strip())
        page.close()
    forgive_failed_requests(console_errors)


def test_what_is_typed_is_all_that_changes_and_mistakes_show_where_they_are(editor, page, folder):
    folder.write("steps.py", "raise SystemExit\ndef work(value): ...\n")
    editor.open("typed", TYPED)
    expect(editor.node("work")).to_contain_text("has no function 'wrok'")
    expect(editor.edge("work", "nowhere").locator("[data-severity=error]")).to_be_attached()
    expect(editor.edge("both", "route").locator("[data-severity]")).to_have_count(0)

    editor.node("b").click()
    editor.field("retries").fill("")
    expect(editor.text).not_to_contain_text("retries: 3")
    editor.field("retries").press("2")
    editor.field("retries").press("Enter")
    text = TYPED.replace("retries: 3", "retries: 2")
    assert editor.save() == text

    editor.field("headers value 1").fill("2.0")
    editor.name("Node id", "c")
    editor.node("route").click()
    editor.name("cases key 1", "big")
    for old, new in [("n: 1", 'n: "2.0"'), ("  b:", "  c:"), (", b ", ", c "), ('?.b"', '?.c"'), ("is big", "big")]:
        text = text.replace(old, new)
    assert editor.save() == text


def test_inputs_and_the_steps_outside_the_graph_have_forms(editor, page):
    editor.open("forms", "nodes:\n  act: {type: command, argv: [echo]}\n  ask: {type: wait}\nedges: [act -> ask]\n")

    def use_command(setting, step=""):
        editor.press(f"Use {setting}")
        editor.field(f"{setting}{step}.type").select_option("command")
        editor.press(f"Add to {setting}{step}.argv")
        editor.field(f"{setting}{step}.argv 1").fill("echo")
        expect(page.get_by_role("group", name=f"Setting {setting}{step}.undo")).to_have_count(0)

    editor.press("Add to inputs")
    editor.name("inputs name 1", "zip")
    editor.field("inputs.zip.default").fill("1234")
    editor.press("Use schedule")
    editor.field("schedule.cron").fill("nightly")
    expect(page.get_by_role("group", name="Setting schedule.cron").locator(".problem")).to_be_visible()
    editor.field("schedule.cron").fill("0 2 1 1 *")
    use_command("on_failure")
    editor.field("on_failure.stdin").press_sequentially("{{ $")
    names = ["$input", "$var", "$run", "$env", "$secret", "$step"]
    expect(page.locator(".cm-completionLabel")).to_have_text(names)
    editor.field("on_failure.stdin").fill("")
    editor.node("act").click()
    use_command("undo")
    editor.node("ask").click()
    use_command("remind", ".step")
    editor.field("remind.every").fill("1h")
    editor.save()

    step = {"type": "command", "argv": ["echo"]}
    file = editor.server.get("/api/workflows/forms")
    assert file["problems"] == []
    assert file["document"] == {
        "inputs": {"zip": {"type": "string", "default": "1234"}},
        "on_failure": step,
        "schedule": {"cron": "0 2 1 1 *"},
        "nodes": {"act": step | {"undo": step}, "ask": {"type": "wait", "remind": {"step": step, "every": "1h"}}},
        "edges": ["act -> ask"],
    }
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("html, main").evaluate_all("all => all.map((each) => each.scrollWidth)") == [360, 360]
    editor.press("Run…")
    expect(page.get_by_role("tab", name="Run")).to_be_in_viewport()


def test_a_run_is_of_what_is_shown_and_work_outlives_its_file(editor, page, folder, console_errors):
    def confirm(button, verb, name=None):
        editor.press(button)
        if name:
            page.get_by_label("New name").fill(name)
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.get_by_role("heading", name=name or "Workflows", exact=True)).to_be_visible()

    editor.open("hello", HELLO)
    editor.file.write_text(HELLO.replace("first", "theirs"))
    editor.press("Run…")
    editor.press("Save and run")
    editor.press("Use the one on disk")
    expect(page.get_by_role("alert")).to_have_text("The file had changed on disk, so nothing was run.")
    assert editor.server.get("/api/runs")["runs"] == []
    assert editor.run() == "theirs"
    output = editor.node("hello").locator("[data-kind=output]")
    expect(output).to_have_text('"theirs"')
    editor.press("Your version, set aside…")
    editor.press("Use the kept version")
    expect(page.get_by_text("This run is of another version")).to_be_visible()
    expect(output).to_have_count(0)
    assert editor.save() == HELLO
    expect(page.get_by_role("button", name="The version that was on disk")).to_be_visible()

    editor.type_at_end("# copied")
    confirm("Save as…", "Save", "copy")
    editor.type_at_end(" and unsaved")
    confirm("Rename the workflow…", "Rename", "moved")
    expect(editor.text).to_contain_text("# copied and unsaved")
    assert {path.stem: path.read_text() for path in folder.path.glob("*.yaml")} == {
        "hello": HELLO,
        "moved": HELLO + "# copied",
    }
    confirm("Delete the workflow…", "Delete")
    page.get_by_role("region", name="Unsaved work without a file").get_by_role("link", name="moved").click()
    expect(editor.status).to_have_text("Not in the folder")
    expect(editor.text).to_contain_text("# copied and unsaved")
    editor.create("moved")
    expect(page.get_by_role("button", name="Unsaved work on a former workflow")).to_be_visible()
    assert editor.save() == "nodes:\n"
    forgive_failed_requests(console_errors)
