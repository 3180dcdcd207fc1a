"""Item files, results files, pools, worker processes, `--limit` and `--stream`, inside runs."""

import asyncio
import hashlib
import json
import os
import time

import pytest
from support.crashes import crashing, records
from support.flows import chain, mapped, python, run_timed
from support.virtual import run_virtually

import fanfold


def rows(folder, count, name="rows.csv"):
    return folder.write(name, "id,name\n" + "".join(f"{number:03},n{number}\n" for number in range(count)))


def json_lines(folder, name):
    return [json.loads(line) for line in folder.lines(name)]


async def echo(value):
    return value


def test_from_a_file_to_a_file_in_order(folder):
    async def uneven(row):
        await asyncio.sleep(int(row["id"]) % 7)
        return row

    source = rows(folder, 2500)
    run, _ = run_timed(mapped(python(uneven), {"file": "rows.csv"}, {"to": "out/{{ 'rows' }}.csv"}))
    assert (folder.path / "out/rows.csv").read_bytes() == source.read_bytes()
    assert run.output == {
        "path": "out/rows.csv",
        "count": 2500,
        "sha256": hashlib.sha256(source.read_bytes()).hexdigest(),
    }


def test_a_bad_row_fails_its_item_and_what_is_skipped_is_reported(folder):
    folder.write("rows.csv", "Export of May\n\nid;name\n007;a\n\n008;b;extra\n009;c\n")
    flow = mapped(python(echo), {"file": "rows.csv"}, {"tolerate": "34%", "errors_to": "errors.jsonl"})
    run, _ = run_timed(flow)
    assert run.output == [{"id": "007", "name": "a"}, {"id": "009", "name": "c"}]
    [error] = json_lines(folder, "errors.jsonl")
    assert (error["branch"], error["item"], "line 6" in error["message"]) == (1, "008;b;extra", True)
    assert "Export of May" in " ".join(run.progress.notes)


def test_a_failed_join_writes_its_errors_and_leaves_the_earlier_results(folder):
    folder.write("out.json", '["earlier"]')
    work = {"type": "transform", "value": "{{ 1 / $item }}"}
    flow = mapped(work, gather={"to": "out.json", "errors_to": "errors.jsonl"})
    assert run_timed(flow, [0, 1, 0])[0].error.address == "each[0]/work"
    assert [error["branch"] for error in json_lines(folder, "errors.jsonl")] == [0, 2]
    assert (folder.lines("out.json"), sorted(os.listdir())) == (['["earlier"]'], ["errors.jsonl", "out.json"])
    run_timed(flow, [1, 2])
    assert (json.loads((folder.path / "out.json").read_text()), folder.lines("errors.jsonl")) == ([1, 0.5], [])


def test_files_that_cannot_be_read_or_written_fail_their_node(folder):
    folder.write("taken", "a file, not a folder")
    assert run_timed(mapped(python(echo), {"file": "missing.csv"}))[0].error.address == "each"
    assert run_timed(mapped(python(echo), gather={"to": "taken/out.csv"}), [1])[0].error.address == "all"
    with pytest.raises(fanfold.WorkflowError, match=r"\.jsonl, \.json or \.csv"):
        mapped(python(echo), gather={"to": "out.xls"})


@pytest.mark.parametrize(
    ("settings", "limit", "sizes"),
    [({"batch": 700}, None, [700, 700, 100]), ({"batch": 2, "limit": 9}, 3, [2, 1]), ({"batch": 2}, 0, [])],
)
def test_limits_and_batches_of_a_file(folder, settings, limit, sizes):
    rows(folder, 1500)
    assert run_timed(mapped(python(len), {"file": "rows.csv", **settings}), limit=limit)[0].output == sizes


def test_a_file_for_each_path_of_a_glob_and_the_limit_is_the_outer_ones(folder):
    for name, count in (("b", 120), ("a", 3), ("c", 1)):
        rows(folder, count, f"data/{name}.csv")
    flow = chain(
        files={"type": "for_each", "glob": "data/*.csv"},
        lines={"type": "for_each", "file": "{{ $item }}"},
        count={"type": "reduce", "initial": 0, "step": "$acc + 1"},
        all={"type": "collect"},
    )
    assert run_timed(flow, limit=2)[0].output == [3, 120]


@pytest.mark.parametrize("gather", [{"type": "reduce", "step": "0"}, {"type": "collect", "to": "out.jsonl"}])
def test_no_more_items_open_while_ten_thousand_results_wait(gather):
    async def scenario():
        nodes = {
            "each": {"type": "for_each", "range": 15_000},
            "slow": {"type": "delay", "duration": 10},
            "all": gather,
        }
        edges = [
            {"from": "each", "to": "slow", "when": "$item === 0"},
            {"from": "each", "to": "all", "when": "$item > 0"},
            "slow -> all",
        ]
        async with fanfold.Engine("none") as engine:
            run = await engine.start({"nodes": nodes, "edges": edges})
            await asyncio.sleep(5)
            return run.progress.nodes[0].done, (await run).progress.nodes[0].done

    assert run_virtually(scenario())[0] == (10_000, 15_000)


def test_resume_and_retry_with_files(folder):
    calls = []

    async def work(row):
        calls.append(row["id"])
        return row

    async def go_on(method):
        async with fanfold.Engine("runs.db") as engine:
            if method == "retry":
                assert (await engine.plan_retry("r", flow=flow)).to_run == 1
            return await getattr(engine, method)("r", flow=flow)

    source, flow = rows(folder, 2500), mapped(python(work), {"file": "rows.csv"}, {"to": "out.csv"})
    with crashing(records("each[1200]/work"), after=True):
        run_timed(flow, store="runs.db", run_id="r")
    assert not os.path.exists("out.csv")
    original = source.read_text()
    source.write_text(original.replace("name\n", "name\nnew,first\n"))
    with pytest.raises(fanfold.Conflict, match=r"rows\.csv has changed.*fanfold retry r"):
        run_virtually(go_on("resume"))

    source.write_text(original)
    run_virtually(go_on("resume"))
    assert ((folder.path / "out.csv").read_text(), len(calls)) == (original, 2500)

    source.write_text(original.replace("name\n", "name\nnew,first\n"))
    with pytest.raises(fanfold.Conflict, match="has changed"):
        run_timed(flow, store="runs.db", run_id="r")
    run_virtually(go_on("retry"))
    assert ((folder.path / "out.csv").read_text(), calls[2500:]) == (source.read_text(), ["new"])


class Api:
    def __init__(self, seconds=0):
        self.seconds, self.starts, self.now, self.most = seconds, [], 0, 0

    async def __call__(self, item):
        self.starts.append(asyncio.get_running_loop().time())
        self.now += 1
        self.most = max(self.most, self.now)
        await asyncio.sleep(self.seconds)
        self.now -= 1
        if item == "busy" and fanfold.current_step().attempt == 1:
            error = ConnectionError("slow down")
            error.retry_after = 30
            raise error


def pooled(api, limits, **settings):
    return mapped(python(api, pool="api", **settings), pools={"api": limits})


def test_a_pool_holds_across_the_runs_of_an_engine_and_over_every_window():
    api = Api(seconds=0.3)

    async def scenario():
        async with fanfold.Engine("none") as engine:
            flow = pooled(api, {"concurrency": 3, "rate": "10/2s"}, cost=2)
            await asyncio.gather(*(engine.run(flow, list(range(10))) for _ in range(3)))
            await engine.run(flow, list(range(10)))

    _, seconds = run_virtually(scenario())
    assert (api.most, len(api.starts)) == (3, 40)
    assert min(later - first for first, later in zip(api.starts, api.starts[5:], strict=False)) >= 2
    assert seconds < 16


def test_retry_after_pauses_the_whole_pool():
    api = Api(seconds=1)
    run_timed(pooled(api, {"concurrency": 1}, retries=1), ["busy", "b", "c"])
    assert api.starts == pytest.approx([0, 31, 32, 33], abs=0.01)


def test_waiting_for_a_pool_takes_no_slot():
    api, other = Api(), Api()
    nodes = {"each": {"type": "for_each", "range": 3}, "slow": python(api, pool="api"), "quick": python(other)}
    flow = {"concurrency": 1, "pools": {"api": {"rate": "1/m"}}, "nodes": nodes, "edges": ["each -> slow, quick"]}
    run_timed(fanfold.load(flow))
    assert (other.starts, api.starts[-1] > 120) == ([0, 0, 0], True)


def test_a_small_run_is_not_held_up_by_a_huge_one_in_its_pool():
    api = Api(seconds=1)

    async def scenario():
        async with fanfold.Engine("none") as engine:
            flow = pooled(api, {"concurrency": 1})
            await engine.start(flow, list(range(500)))
            await engine.run(flow, [1, 2])
            return len(api.starts)

    assert run_virtually(scenario())[0] < 8


def test_steps_in_processes(folder):
    def work(item):
        if item == "crash":
            os._exit(3)
        if item == "hang":
            time.sleep(600)
        return [os.getpid(), fanfold.current_step().address]

    flow = mapped(python(work, run_in="process", timeout="{{ $item === 'hang' ? 0.1 : 60 }}"), gather={"tolerate": 2})
    run = fanfold.run(flow, ["crash", "hang", "fine"], store="none")
    [[pid, address]] = run.output
    assert (pid != os.getpid(), address) == (True, "each[2]/work")
    assert [run.steps[f"each[{index}]/work"].error["type"] for index in (0, 1)] == ["Crashed", "Timeout"]


def test_stream_and_limit_on_the_command_line(folder):
    folder.write(
        "flow.yaml",
        """
        nodes:
          each: {type: for_each, items: [0.3, 0, x, 9]}
          nap: {type: delay, duration: "{{ $item }}"}
          all: {type: collect, tolerate: 1}
        edges: [{from: each, to: nap, when: $item !== 0}, nap -> all]
        """,
    )
    run = "run", "flow.yaml", "--limit", 3, "--run-id", "r"
    for command in (run, run, ("resume", "r")):  # After the first time, the items come from the record.
        done = folder.fanfold(*command, "--stream")
        lines = [json.loads(line) for line in done.out.splitlines()]
        assert [(line["index"], line["status"], line["output"]) for line in lines] == [
            (1, "skipped", None),
            (2, "failed", None),
            (0, "succeeded", 0.3),
        ]
        assert (done.code, lines[1]["error"]["address"]) == (0, "each[2]/nap")


@pytest.mark.parametrize("gather", [{"to": "same.csv"}, {"to": "{{ $index }}.csv", "errors_to": "./{{ $index }}.csv"}])
def test_no_file_is_written_twice(gather):
    each = {"type": "for_each", "range": 2}
    flow = chain(outer=each, inner=each, rows={"type": "collect", **gather}, all={"type": "collect"})
    assert "already writes" in run_timed(flow)[0].error.message


def test_a_glob_that_matches_nothing_says_so():
    run, _ = run_timed(mapped(python(echo), {"glob": "none*.csv"}))
    assert (run.output, run.progress.notes) == ([], ["each: no path matches none*.csv"])


@pytest.mark.parametrize("to", ["rows.csv", "out.csv"])
def test_a_run_may_replace_or_remove_its_own_item_file(folder, to):
    rows(folder, 1200)
    flow = chain(
        each={"type": "for_each", "file": "./rows.csv"},
        name={"type": "transform", "value": "{{ $item.name }}"},
        all={"type": "collect", "to": to},
        tidy=python(lambda: to == "rows.csv" or os.remove("rows.csv")),
        ask={"type": "wait"},
    )

    async def scenario():
        async with fanfold.Engine("none") as engine:
            return await engine.signal(await engine.run(flow), "ask", "done")

    assert run_virtually(scenario())[0].output == "done"


def test_a_rate_counts_from_when_a_worker_process_really_starts_the_step():
    flow = mapped(python(lambda: time.time(), run_in="process", pool="api"), pools={"api": {"rate": "1/100ms"}})
    starts = sorted(fanfold.run(flow, list(range(4)), store="none").output)
    assert starts[-1] - starts[0] >= 0.25


def test_a_rate_is_remembered_across_a_run_that_declares_none():
    def limited(**limits):
        nodes = {"step": {"type": "python", "call": note_time, "pool": "api"}}
        return fanfold.load({"pools": {"api": limits}, "nodes": nodes})

    async def note_time(_):
        return asyncio.get_running_loop().time()

    async def scenario():
        async with fanfold.Engine("none") as engine:
            flows = limited(rate="1/m"), limited(concurrency=4), limited(rate="1/m")
            return [(await engine.run(flow)).output for flow in flows]

    (first, _, last), _ = run_virtually(scenario())
    assert last - first >= 60


@pytest.mark.parametrize(
    "read", ["$item.email", "$input['e mail']", "$item[['email'][0]]", "[$item].map(({email}) => email)"]
)
def test_a_column_that_differs_only_in_case_or_spacing_is_named(folder, read):
    folder.write("rows.csv", "ID,Email\n1,a@shop.example\n")
    run, _ = run_timed(mapped({"type": "transform", "value": f"{{{{ {read} }}}}"}, {"file": "rows.csv"}))
    assert 'but there is "Email"' in run.error.message


def test_a_column_may_be_absent_or_be_tried_in_two_spellings(folder):
    folder.write("rows.csv", "ID,Email\n1,a@shop.example\n")
    reads = {"type": "transform", "value": ["{{ $item.phone }}", "{{ $item.email ?? $item.Email }}"]}
    assert run_timed(mapped(reads, {"file": "rows.csv"}))[0].output == [[None, "a@shop.example"]]
