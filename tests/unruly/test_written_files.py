"""The files that a run writes: never twice, never outside their folder, and never once the run has stopped."""

import asyncio
import os
import signal
import threading

import pytest
from support.command_line import wait_until
from support.flows import chain, mapped, outcome, python
from support.http_server import Reply, serve

import fanfold
from fanfold.files.atomic import Replacement


@pytest.fixture
def server():
    with serve(lambda request: Reply(request.path, 404 if "missing" in request.path else 200)) as started:
        yield started


def run(flow, value=None, **options):
    return asyncio.run(outcome(fanfold.arun(flow, value, **options)))


def download(server, to="out/{{ $item }}"):
    return {"type": "http", "url": server.url + "/{{ $item }}", "to": to}


def hidden_files(folder):
    return [path.name for path in folder.rglob(".fanfold-*")]


@pytest.mark.parametrize(
    "to",
    [
        *("out/{{ $item }}", "{{ 'o' }}/{{ $item }}", "{{ `out/${$item}` }}", "{{ ('Out/' + $item).toLowerCase() }}"),
        *("{{ $item ? 'out/' + $item : 'none' }}", "{{ ['out', $item].join('/') }}"),
    ],
)
@pytest.mark.parametrize("name", ["../steps.py", "a/../../steps.py", "/etc/x", "a/.."])
def test_data_cannot_lead_a_path_out_of_its_folder(tmp_path, server, to, name):
    failed = run(mapped(download(server, to)), [name], store="none")
    assert (failed.error.type, "out of its folder" in failed.error.message) == ("ExpressionError", True)
    assert (server.requests, os.listdir(tmp_path)) == ([], [])


@pytest.mark.parametrize(
    "node",
    [
        {"type": "for_each", "file": "in/{{ $input }}"},
        {"type": "for_each", "glob": "in/{{ $input }}"},
        {"type": "command", "argv": ["pwd"], "cwd": "in/{{ $input }}"},
    ],
)
def test_nor_can_it_in_a_path_that_is_read(node):
    assert "out of its folder" in run(chain(node=node), "../x", store="none").error.message


def test_the_workflow_may_go_up_and_may_leave_the_start_to_data(tmp_path, server):
    (tmp_path / "sub").mkdir()
    places = {"up": "sub/../{{ $input.name }}", "given": "{{ $input.folder }}/b..c"}
    places |= {"joined": "{{ ['sub', $input.name].join('/') }}", "added": "{{ $input.folder + '/' + 'd' }}"}
    flow = {"nodes": {name: {"type": "http", "url": server.url, "to": to} for name, to in places.items()}}
    run(flow, {"name": "x/..y", "folder": f"{tmp_path}/sub/.."}, store="none")
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == ["..y", "..y", "b..c", "d"]


@pytest.mark.parametrize("second", ["real/f.jsonl", "./real//f.jsonl", "link/f.jsonl", "{tmp}/real/f.jsonl"])
@pytest.mark.parametrize("writer", ["http", "collect"])
def test_a_second_write_fails_however_it_is_spelled_and_also_after_a_resume(tmp_path, server, writer, second):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    to = second.format(tmp=tmp_path)
    again = {"again": {"type": "http", "url": server.url, "to": to}}
    if writer == "collect":
        again = {"each": {"type": "for_each", "range": 1}, "again": {"type": "collect", "to": to}}
    first = {"type": "http", "url": f"{server.url}/first", "to": "real/f.jsonl"}
    run(chain(first=first, ask={"type": "wait"}, **again), run_id="r")

    async def go_on():
        async with fanfold.Engine() as engine:
            return [await outcome(engine.signal("r", "ask")), await outcome(engine.retry("r"))]

    for failed in asyncio.run(go_on()):
        assert (failed.error.address, "already been written by first" in failed.error.message) == ("again", True)
    assert ((tmp_path / "real/f.jsonl").read_text(), len(server.requests), hidden_files(tmp_path)) == ("/first", 1, [])


def test_of_parallel_downloads_to_one_file_exactly_one_succeeds(tmp_path, server):
    done = run(mapped(download(server, "same"), gather={"tolerate": "all"}), list(range(9)), store="none")
    [winner] = [step for step in done.steps.values() if step.status == "succeeded"]
    assert (winner.input["url"].endswith((tmp_path / "same").read_text()), os.listdir(tmp_path)) == (True, ["same"])


def test_a_retry_does_not_reuse_a_download_whose_file_it_has_replaced(server):
    flow = mapped(download(server, "{{ $item[0] }}"), each={"concurrency": 1})
    run(flow, ["a1"], run_id="r")
    assert "already been written" in run(flow, ["a2", "b", "a1"], run_id="r", retry=True).error.message


def test_passes_of_a_loop_and_a_fallback_may_write_one_file(tmp_path, server):
    nodes = {
        "again": {"type": "loop", "items": [1, 2]},
        "main": {"type": "http", "url": f"{server.url}/missing", "to": "page"},
        "mirror": download(server, "page"),
        "each": {"type": "for_each", "range": "{{ $item }}"},
        "rows": {"type": "collect", "to": "rows.jsonl"},
    }
    edges = ["again -> main", "main.error -> mirror -> each -> rows"]
    assert run({"nodes": nodes, "edges": edges}, store="none").status == "succeeded"
    assert [(tmp_path / name).read_text() for name in ("page", "rows.jsonl")] == ["/2", "0\n1\n"]


def test_a_download_keeps_the_mode_of_the_file_that_it_replaces(tmp_path, server):
    (tmp_path / "private").touch(0o600)
    run(mapped(download(server, "private")), ["x"], store="none")
    assert ((tmp_path / "private").read_text(), (tmp_path / "private").stat().st_mode & 0o777) == ("/x", 0o600)


def test_a_run_that_is_stopped_while_it_writes_replaces_nothing(tmp_path, monkeypatch):
    (tmp_path / "out.jsonl").write_text("earlier")
    is_written, may_go_on, sync = threading.Event(), threading.Event(), Replacement.sync
    monkeypatch.setattr(Replacement, "sync", lambda self: (is_written.set(), may_go_on.wait(), sync(self)))

    async def scenario():
        async with fanfold.Engine() as engine:
            started = await engine.start(mapped(python(abs), gather={"to": "out.jsonl"}), [-1], run_id="r")
            await asyncio.to_thread(is_written.wait)
            engine.stop()
            may_go_on.set()
            assert (await started).status == "cancelled"
            assert ((tmp_path / "out.jsonl").read_text(), hidden_files(tmp_path)) == ("earlier", [])
            await engine.resume("r")

    asyncio.run(scenario())
    assert (tmp_path / "out.jsonl").read_text() == "1\n"


@pytest.mark.parametrize("status_later", [200, 404])
def test_a_resume_leaves_no_part_of_a_download_that_was_killed(folder, status_later):
    was_killed = threading.Event()

    def stalling():
        yield b"half"
        was_killed.wait()

    with serve(lambda _: Reply("whole", status_later) if was_killed.is_set() else Reply(stalling())) as server:
        folder.write("flow.yaml", f"nodes: {{get: {{type: http, url: '{server.url}', to: out/file}}}}")
        process = folder.start("run", "flow.yaml")
        wait_until(lambda: hidden_files(folder.path))
        process.send_signal(signal.SIGKILL)
        folder.finish(process)
        was_killed.set()
        folder.fanfold("resume", "last")
    assert os.listdir(folder.path / "out") == ["file"] * (status_later == 200)


def test_a_retry_reuses_downloads_whose_paths_read_the_step(tmp_path, server):
    flow = mapped(download(server, "out/{{ $step.idempotency_key }}"))
    for _ in range(2):
        assert len(run(flow, ["a", "b", "c"], run_id="r", retry=True).output) == 3
    assert (len(server.requests), len(os.listdir(tmp_path / "out"))) == (3, 3)
