"""`run`, `check`, `graph` and `schema`, as a user meets them."""

import os
import pty
import stat

import pytest

pytestmark = pytest.mark.fresh_processes

ECHO = """
    inputs: {zip: {type: string, default: ""}, n: {type: integer, default: 1}}
    nodes: {go: {type: start}}
"""
ROWS = """
    nodes:
      each: {type: for_each, range: 40, label: "'row ' + $item"}
      work: {type: python, call: "steps:work"}
      all: {type: collect}
    edges: [each -> work -> all]
"""
FAILING_STEPS = """
    def work(n):
        if n == 7:
            raise KeyError("price")
        return check(n)

    def check(n):
        if n % 10 == 3:
            raise ValueError(f"row {n} is \\x1b[31mbad")
"""


def test_standard_output_carries_the_result_alone(folder):
    folder.write("flow.yaml", 'nodes: {noisy: {type: python, call: "steps:noisy"}}')
    folder.write(
        "steps.py",
        """
        import os, subprocess
        print("on import")
        def noisy():
            print("printed"); os.write(1, b"written\\n"); subprocess.run(["echo", "by a child"])
            return {"word": "größe"}
        """,
    )
    done = folder.fanfold("run", "flow.yaml")
    assert (done.code, done.json) == (0, {"word": "größe"})
    assert all(text in done.err for text in ("on import", "printed", "written", "by a child", "succeeded"))


def test_the_default_store_is_private_and_ignores_itself(folder):
    folder.write("flow.yaml", ECHO)
    folder.fanfold("run", "flow.yaml", "--store", "none")
    assert not (folder.path / ".fanfold").exists()
    folder.fanfold("run", "flow.yaml")
    assert stat.S_IMODE((folder.path / ".fanfold").stat().st_mode) == 0o700
    assert folder.lines(".fanfold/.gitignore") == ["*"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected"),
    [
        (["--set", "zip=10115", "--set", "n=3", "--set", "note=a=b"], None, {"zip": "10115", "n": 3, "note": "a=b"}),
        (["--input", '{"n": 2}', "--set", "list=[1]"], None, {"zip": "", "n": 2, "list": [1]}),
        (["--input-file", "-"], '{"n": 4}', {"zip": "", "n": 4}),
        (["--input-file", "utf-8-sig.json"], None, {"zip": "é", "n": 1}),
        (["--input-file", "utf-16.json"], None, {"zip": "é", "n": 1}),
    ],
)
def test_ways_to_give_input(folder, arguments, stdin, expected):
    folder.write("flow.yaml", ECHO)
    for encoding in ("utf-8-sig", "utf-16"):
        (folder.path / f"{encoding}.json").write_text('{"zip": "é"}\r\n', encoding)
    assert folder.fanfold("run", "flow.yaml", *arguments, stdin=stdin).json == expected


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--input", "{n: 1}"], "line 1, column 2"),
        (["--input", '{"n": "one"}'], "integer"),
        (["--input", '{"x": NaN}'], "NaN"),
        (["--input", "[" * 5000 + "]" * 5000], "200 deep"),
        (["--input-file", "missing.json"], "missing.json"),
        (["--set", "n"], "NAME=VALUE"),
        (["--concurrency", "0"], "at least 1"),
        (["--run-id", "a b"], "cannot be a run's id"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused(folder, arguments, said):
    folder.write("flow.yaml", ECHO)
    done = folder.fanfold("run", "flow.yaml", *arguments)
    assert (done.code, done.out, said in done.err, "Traceback" in done.err) == (2, "", True, False)


def test_a_failure_shows_its_item_the_users_traceback_and_the_causes(folder):
    folder.write("flow.yaml", ROWS)
    folder.write("steps.py", FAILING_STEPS)
    done = folder.fanfold("run", "flow.yaml", "--json", "--store", "my runs.db")
    error = {"type": "ValueError", "message": "row 3 is \x1b[31mbad", "address": "each[3]/work"}
    assert (done.code, done.json) == (1, {"id": done.json["id"], "status": "failed", "output": None, "error": error})
    assert "each[3]/work (item row 3) failed" in done.err
    files = [line.split('"')[1] for line in done.err.splitlines() if line.lstrip().startswith("File ")]
    assert files == [str(folder.path / "steps.py")] * 2
    assert "4 x work: ValueError" in done.err
    assert "1 x work: KeyError" in done.err
    assert "\x1b" not in done.err
    assert done.err.endswith(f"fanfold retry {done.json['id']} --store 'my runs.db'\n")


def test_the_summary_counts_what_was_tolerated_handled_and_skipped(folder):
    folder.write(
        "flow.yaml",
        """
        nodes:
          each: {type: for_each, items: [0, 1, 2, 3, x]}
          invert: {type: transform, value: "{{ 1 / $item }}"}
          zero: {type: transform, value: 0}
          all: {type: collect, tolerate: 1}
        edges:
          - {from: each, to: invert, when: $index < 2 || $index > 3}
          - {from: invert.error, to: zero, when: $index === 0}
          - invert, zero -> all
        """,
    )
    done = folder.fanfold("run", "flow.yaml")
    assert (done.code, done.json) == (0, [0, 1])
    assert "1 failure tolerated; 1 failure handled; 2 items skipped" in done.err


def test_a_terminal_gets_a_row_for_each_node(folder):
    folder.write("flow.yaml", ROWS)
    folder.write("steps.py", "def work(n): return n")
    folder.env |= {"TERM": "xterm", "COLUMNS": "100"}
    screen, terminal = pty.openpty()
    done = folder.fanfold("run", "flow.yaml", stderr=terminal)
    os.write(terminal, b"the end")
    shown = b""
    while not shown.endswith(b"the end"):
        shown += os.read(screen, 65536)
    os.close(screen), os.close(terminal)
    assert done.json == list(range(40))
    assert ["work", "40", "0", "0", "0", "0"] in [line.split() for line in shown.decode().splitlines()]


def test_check_reports_everything_at_once_and_imports_nothing(folder):
    folder.write("steps.py", "open('imported', 'w')")
    folder.write("good.yaml", ROWS)
    folder.write("bad.yaml", ROWS.replace("range", "rnage").replace("$item", "$itme").replace("-> all", "-> al"))
    done = folder.fanfold("check", "good.yaml", "bad.yaml", "missing.yaml")
    assert (done.code, done.out) == (2, "")
    for text in (
        "good.yaml: ok",
        "bad.yaml:3",
        "'range'?",
        "$item",
        "bad.yaml:6",
        "'all'?",
        "3 errors",
        "missing.yaml",
    ):
        assert text in done.err
    assert not (folder.path / "imported").exists()


def test_check_warns_of_writes_that_nobody_sees(folder):
    folder.write(
        "flow.yaml",
        """
        nodes:
          fork: {type: fan_out}
          silent: {type: command, argv: [date]}
          merged: {type: fan_in}
          each: {type: for_each, range: 2}
          add: {type: set, values: {total: 1}}
          all: {type: collect}
          done: {type: end, value: "{{ $var.total }}"}
        edges: [fork -> silent -> merged -> each -> add -> all -> done]
        """,
    )
    done = folder.fanfold("check", "flow.yaml")
    assert done.code == 0
    assert all(text in done.err for text in ("save: output.silent", "'total'", "for_each 'each'", "2 warnings"))


def test_graph_and_schema(folder):
    folder.write(
        "flow.yaml",
        """
        nodes: {start: {type: start}, end: {type: end}}
        edges: [{from: start, to: end, when: '$input.a === "<b>|"'}]
        """,
    )
    assert folder.fanfold("graph", "flow.yaml").out.splitlines() == [
        "flowchart TD",
        '  n0(["start<br/>start"])',
        '  n1(["end<br/>end"])',
        '  n0 -->|"when $input.a === #34;#60;b#62;#124;#34;"| n1',
    ]
    assert "nodes" in folder.fanfold("schema").json["properties"]


def test_nobody_reading_the_messages_fails_no_step(folder):
    folder.write("flow.yaml", ROWS)
    folder.write("steps.py", "def work(n): print(n); return n")
    reading, writing = os.pipe()
    os.close(reading)
    assert folder.fanfold("run", "flow.yaml", stderr=writing).json == list(range(40))
    assert folder.fanfold("run", "flow.yaml", stdout=writing).code == 0
    os.close(writing)
    assert folder.fanfold("run", "flow.yaml", preexec_fn=lambda: os.close(2)).json == list(range(40))


def test_a_refusal_suggests_a_command_for_the_same_store(folder):
    folder.write("flow.yaml", ECHO)
    run = ("run", "flow.yaml", "--run-id", "r", "--store", "my runs.db")
    folder.fanfold(*run)
    assert "`fanfold retry r --store 'my runs.db'`" in folder.fanfold(*run, "--set", "n=2").err


def test_check_warns_of_forgotten_braces(folder):
    folder.write("flow.yaml", "nodes: {a: {type: transform, value: {name: $input.name, price: $5}}}")
    done = folder.fanfold("check", "flow.yaml")
    assert (done.code, '"{{ $input.name }}"' in done.err, "1 warning" in done.err) == (0, True, True)
