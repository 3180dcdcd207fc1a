"""What a retry is told through the command."""

import json

FLOW = """
    nodes:
      each: {type: for_each, items: "{{ rows }}"}
      work: {type: command, argv: [sh, -c, 'echo "$0" | tee -a calls', "{{ $item }}{{ mark }}"], parse: lines}
      all: {type: collect, flatten: true}
    edges: [each -> work -> all]
    concurrency: 1
"""


def test_a_retry_takes_another_input_and_an_address(folder):
    folder.write("flow.yaml", FLOW)
    folder.write("input.json", '{"rows": ["c", "a"], "mark": "!"}')
    folder.fanfold("run", "flow.yaml", "--run-id", "r", "--input", '{"rows": ["a"], "mark": "!"}')
    assert folder.fanfold("retry", "r", "--input", '{"rows": ["b", "a"], "mark": "!"}').json == ["b!", "a!"]
    assert folder.fanfold("retry", "r", "--input-file", "input.json").json == ["c!", "a!"]
    assert folder.fanfold("retry", "r", "--rerun", "each[1]").json == ["c!", "a!"]
    assert folder.fanfold("retry", "r", "--set", "mark=?").json == ["c?", "a?"]
    assert folder.lines("calls") == ["a!", "b!", "c!", "a!", "c?", "a?"]


def test_a_signal_takes_the_id_that_the_refusal_names(folder):
    folder.write("flow.yaml", "nodes: {each: {type: for_each}, ask: {type: wait}}\nedges: [each -> ask]")
    folder.fanfold("run", "flow.yaml", "--run-id", "r", "--input", '["a"]')
    folder.fanfold("retry", "r", "--input", '["b"]')
    [wait] = folder.fanfold("show", "r", "--json").json["waits"]
    refused = folder.fanfold("signal", "r", "each[0]/ask")
    assert (refused.code, wait["id"] in refused.err) == (2, True)
    assert folder.fanfold("signal", "r", wait["id"]).code == 0


def test_show_gives_the_earlier_tries_of_the_item_that_is_at_an_address_now(folder):
    def earlier_inputs(*rows):
        folder.fanfold("retry", "r", "--input", json.dumps({"rows": rows, "mark": "!"}))
        steps = (folder.fanfold("show", "r", f"each[{index}]/work", "--json").json for index in range(len(rows)))
        return [[each["input"]["argv"][-1] for each in step["earlier_tries"]] for step in steps]

    folder.write("flow.yaml", FLOW)
    folder.fanfold("run", "flow.yaml", "--run-id", "r", "--input", '{"rows": ["a", "b", "c"], "mark": "!"}')
    assert earlier_inputs("c", "new", "a") == [["c!"], [], ["a!"]]
    assert earlier_inputs("b", "a", "new") == [["b!"], ["a!", "a!"], ["new!"]]
