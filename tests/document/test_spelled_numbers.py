"""Numbers that a step sends as text: in a run, in a stored definition and in the editor."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from support.http_server import Reply, serve

import fanfold
from fanfold.document.model import FIRST_RULES
from fanfold.plan.workflow import restore
from fanfold.server.editing.drafts import draft_of, edited_draft

ECHO = """\
nodes:
  echo:
    type: command
    description: &version 3.10
    argv: [echo, *version, 01234, 1e3, 0x1F, 1_000, +5, 3, 2.5]  # as spelled
    env: {A: 1.50}
"""


@pytest.fixture
def load(tmp_path):
    def from_text(text, name="flow.yaml"):
        (tmp_path / name).write_text(text)
        return fanfold.load(tmp_path / name)

    return from_text


def test_a_stored_definition_keeps_the_spelling_unless_it_is_of_the_first_rules(load, tmp_path):
    definition = load(ECHO).definition
    output = fanfold.run(restore(definition), store=tmp_path / "runs.db").output
    assert output == "3.10 01234 1e3 0x1F 1_000 +5 3 2.5\n"
    output = fanfold.run(restore(replace(definition, rules=FIRST_RULES)), store=tmp_path / "runs.db").output
    assert output == "3.1 1234 1000.0 31 1_000 5 3 2.5\n"


def test_a_nested_step_sends_the_spelling_and_its_data_keeps_the_number(load, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serve(lambda request: Reply([])) as server:
        text = f"""
        nodes:
          each:
            type: for_each
            pages:
              items: $page
              next: "null"
              step:
                type: http
                url: {server.url}
                json: {{type: http, query: &shared {{v: 3.10, w: 1.0e1}}}}
                query: {{<<: *shared, w: 2, zip: [01234]}}
                headers: *shared
        """
        fanfold.run(load(text), store=tmp_path / "runs.db")
    (request,) = server.requests
    assert (request.target, request.headers["w"]) == ("/?v=3.10&w=2&zip=01234", "1.0e1")
    assert request.body == b'{"type":"http","query":{"v":3.1,"w":10.0}}'


def test_a_number_that_is_sent_the_same_stays_a_number(load):
    workflow = load('{"nodes": {"a": {"type": "command", "argv": ["echo", 3.10, 3, 2.5]}}}', "flow.json")
    assert workflow.plan.nodes["a"].settings["argv"] == ["echo", "3.10", 3, 2.5]


def edited(change):
    document = draft_of(ECHO, Path("flow.yaml"))["document"]
    change(document["nodes"])
    draft = edited_draft(ECHO, document, Path("flow.yaml"))
    assert draft["document"] == document
    return draft["text"]


def test_the_editor_leaves_spellings_as_they_are():
    assert edited(lambda nodes: nodes["echo"]["argv"].insert(1, "-n")) == ECHO.replace("[echo,", "[echo, -n,")
    assert edited(lambda nodes: nodes.update(say=nodes.pop("echo"))) == ECHO.replace("echo:", "say:")


def test_the_editor_copies_and_changes_what_is_sent():
    copied = edited(lambda nodes: nodes.update(copy=nodes["echo"]))
    assert copied.startswith(ECHO) and 'A: "1.50"' in copied
    assert "env: {A: 1.5}" in edited(lambda nodes: nodes["echo"]["env"].update(A=1.5))
    assert '"3.10"' in edited(lambda nodes: nodes["echo"].pop("description"))
