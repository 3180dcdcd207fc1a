"""What a run says about the files that it writes."""

from pathlib import Path

from support.flows import chain, mapped, run_timed
from support.http_server import Reply, serve

import fanfold

SAME = {"type": "transform", "value": "{{ $item }}"}


def test_guards_are_counted_and_can_be_turned_off():
    run, _ = run_timed(mapped(SAME, gather={"to": "out.csv"}), ["=1", "-1", "@a"])
    [note] = run.progress.notes
    assert all(words in note for words in ("out.csv", "2 cells", ".xlsx", "`escape_formulas: false`"))
    assert list(run.output) == ["path", "count", "sha256"]
    run, _ = run_timed(mapped(SAME, gather={"to": "out.csv", "escape_formulas": False}), ["=1"])
    assert (Path("out.csv").read_text(), run.progress.notes) == ("value\n=1\n", [])


def test_a_trial_writes_beside_the_files_of_a_whole_run():
    flow = mapped(SAME, gather={"to": "out/all.jsonl", "errors_to": "errors.csv.gz"})
    assert run_timed(flow, [1, 2, 3], limit=1)[0].output["path"] == "out/all.jsonl"
    run_timed(flow, [1, 2, 3])
    for limit, text in (2, "1\n2\n"), (1, "1\n"):
        run, _ = run_timed(flow, [1, 2, 3], limit=limit)
        assert (run.output["path"], Path("out/all.trial.jsonl").read_text()) == ("out/all.trial.jsonl", text)
        assert [note.split()[2] for note in run.progress.notes] == ["errors.trial.csv.gz,", "out/all.trial.jsonl,"]
    assert Path("out/all.jsonl").read_text() == "1\n2\n3\n"


def test_a_trial_downloads_beside_a_file_that_exists():
    Path("logo.svg").write_text("old")
    with serve(lambda request: Reply("new")) as server:
        run = fanfold.run(chain(get={"type": "http", "url": server.url, "to": "logo.svg"}), store="none", limit=1)
    assert (Path(run.output["path"]).read_text(), Path("logo.svg").read_text()) == ("new", "old")
