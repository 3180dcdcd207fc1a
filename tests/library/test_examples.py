"""Runs the examples of the Python API as their reader would, against loopback servers."""

import asyncio
import contextlib
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from support.command_line import PATIENCE_SECONDS
from support.flows import outcome
from support.type_checking import mypy, uses_mypy
from support.virtual import run_virtually

import fanfold

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"
SCRIPTS = sorted(EXAMPLES.glob("*.py"))


@pytest.fixture(autouse=True)
def in_a_copy(folder, monkeypatch):
    for script in SCRIPTS:
        shutil.copy(script, folder.path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def patiently(scenario):
    return asyncio.run(asyncio.wait_for(scenario, PATIENCE_SECONDS))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def serving(handler):
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=500).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def python(*arguments, **options):
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=subprocess.PIPE, **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def lines_of(*arguments):
    async with python(*arguments) as process:
        out, _ = await process.communicate()
    assert process.returncode == 0, out.decode()
    return out.decode().splitlines()


def test_every_example_has_a_row_in_the_table():
    table = (EXAMPLES.parent / "README.md").read_text()
    assert [script.name for script in SCRIPTS if f"](python/{script.name})" not in table] == []


@uses_mypy
def test_the_examples_pass_mypy_strict():
    checked = mypy(*SCRIPTS)
    assert checked.returncode == 0, checked.stdout


def test_a_killed_crawl_fetches_only_the_missing_pages(folder):
    asked, held, is_stalling = Counter(), set(), True

    async def site(request):
        number = int(request.path[1:])
        asked[number] += 1
        if is_stalling and number >= 40:
            held.add(number)
            await asyncio.Event().wait()
        return web.Response(text="x" * number)

    async def scenario():
        nonlocal is_stalling
        async with serving(site) as url:
            folder.write("urls.txt", "".join(f"{url}/{number}\n" for number in range(100)))
            async with python("crawl.py", "urls.txt") as crawl:
                await until(lambda: len(held) == 8)
            assert (crawl.returncode, len(asked)) == (-signal.SIGKILL, 48)
            is_stalling = False
            for _ in range(2):
                assert await lines_of("crawl.py", "urls.txt") == [f"{n} {url}/{n}" for n in range(100)]

    patiently(scenario())
    assert asked == {number: 2 if number in held else 1 for number in range(100)}


def test_tickets_are_closed_page_by_page():
    closed = []

    async def api(request):
        if request.method == "POST":
            closed.append(int(request.path.split("/")[2]))
            return web.Response()
        start = int(request.query["after"] or 0)
        return web.json_response({"ids": [start, start + 1], "next": str(start + 2) if start < 4 else None})

    async def scenario():
        async with serving(api) as url:
            assert await lines_of("tickets.py", url) == ["6 closed"]

    patiently(scenario())
    assert sorted(closed) == list(range(6))


def test_links_are_followed_once_each():
    asked, links = Counter(), {"/": ["a", "b"], "/a": ["/", "b", "gone"], "/b": ["a#top", "mailto:someone"]}

    async def site(request):
        asked[request.path] += 1
        text = "".join(f'<a href="{link}">' for link in links.get(request.path, ()))
        return web.Response(text=text, status=200 if text else 404)

    async def scenario():
        async with serving(site) as url:
            assert await lines_of("links.py", f"{url}/") == [f"404 {url}/gone"]

    patiently(scenario())
    assert asked == dict.fromkeys([*links, "/gone"], 1)


def test_chunks_share_one_client_and_one_rate_limit(folder):
    arrivals, connections = [], set()
    documents = {name: [f"{name}{number} and so on" for number in range(15)] for name in "abc"}
    for name, chunks in documents.items():
        folder.write(f"notes/{name}.txt", "\n\n".join(chunks))

    async def model(request):
        arrivals.append(time.monotonic())
        connections.add(request.transport.get_extra_info("peername"))
        if len(arrivals) == 1:
            return web.Response(status=503)
        return web.json_response({"summary": (await request.json())["text"].split()[0]})

    async def scenario():
        async with serving(model) as url:
            return time.monotonic(), await lines_of("summarize.py", url, "notes/*.txt")

    started, lines = patiently(scenario())
    assert lines == [f"{name}.txt: " + " ".join(f"{name}{number}" for number in range(15)) for name in documents]
    assert len(arrivals) == 46
    assert len(connections) < len(arrivals)
    # A slow machine can only make a call later, so the limit is counted from before the first.
    assert [number for number, arrival in enumerate(arrivals) if arrival - started < number // 20] == []


@pytest.mark.parametrize(
    ("answer", "result", "last"),
    [
        (["--data", '{"by": "sales"}'], "shipped the stock for A1, approved by sales", ["ship"]),
        (["--fail", "fraud"], None, ["reserve/undo", "charge/undo"]),
    ],
)
def test_an_order_waits_for_approval_and_is_shipped_or_undone(answer, result, last, folder):
    place = "import fanfold, orders; "
    place += "print(fanfold.run(orders.checkout, orders.Order('A1', 4500), run_id='A1', park=True).status)"
    assert patiently(lines_of("-c", place)) == ["waiting"]
    assert folder.fanfold("signal", "A1", "approve", *answer, "--json").json["output"] == result

    async def steps():
        async with fanfold.Engine() as engine:
            return (await engine.get("A1")).steps

    assert {address: len(step.attempts) for address, step in patiently(steps()).items()} == dict.fromkeys(
        ["reserve", "charge", "check", "approve", *last], 1
    )


def test_an_orders_first_steps_are_under_way_together():
    orders, together = runpy.run_path("orders.py"), threading.Barrier(3)
    fakes = dict.fromkeys(("reserve", "charge", "check"), lambda _: together.wait(PATIENCE_SECONDS))
    run = fanfold.run(orders["checkout"], {"id": "A1", "cents": 1}, fakes=fakes, park=True)
    assert (run.status, sorted(run.steps[name].output for name in fakes)) == ("waiting", [0, 1, 2])


@pytest.mark.parametrize("in_a_file", [False, True])
def test_an_order_that_nobody_approves_is_reminded_of_once_and_then_undone(in_a_file, capsys):
    flow = EXAMPLES.parent / "place_order/flow.yaml" if in_a_file else runpy.run_path("orders.py")["checkout"]
    for day in (0, 1.01, 2.01):
        running = fanfold.arun(flow, {"id": "A1", "cents": 1}, run_id="A1", park=True)
        run, _ = run_virtually(outcome(running), wall_clock=1e9 + day * 86_400)
    said = ["order A1 still needs an approval", "refunded the payment of 1 for A1", "released the stock for A1"]
    assert (run.error.type, sorted(capsys.readouterr().out.splitlines())) == ("Timeout", said)


def test_a_users_unit_tests_pass_and_leave_no_store():
    assert "2 passed" in patiently(lines_of("-m", "pytest", "-q", "test_orders.py"))[-1]
    assert not Path(".fanfold").exists()


def test_the_service_holds_200_runs_at_once_and_finishes_them_after_a_crash():
    titles, held, released = [f"report {number}" for number in range(200)], set(), asyncio.Event()

    async def renderer(request):
        held.add(title := (await request.json())["title"])
        try:
            await released.wait()
        finally:
            held.discard(title)
        return web.Response(text=title.upper())

    async def ask(request):
        async with request as response:
            return await response.json() if response.ok else response.status

    async def scenario(listener):
        descriptor = listener.fileno()
        async with (
            serving(renderer) as url,
            aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as client,
        ):

            def service():
                arguments = "-m", "uvicorn", "service:app", "--fd", str(descriptor), "--log-level", "warning"
                return python(*arguments, pass_fds=[descriptor], env=os.environ | {"RENDERER_URL": url})

            def look():
                return asyncio.gather(*(ask(client.get(f"/reports/{run['id']}")) for run in runs))

            async with service():
                runs = await asyncio.gather(*(ask(client.post("/reports", json={"title": t})) for t in titles))
                await until(lambda: len(held) == 200)
                assert await look() == [{"status": "running", "page": None}] * 200
                assert [await ask(client.get(f"/reports/{name}")) for name in ("last", "unknown")] == [404, 404]
            await until(lambda: not held)
            async with service():
                await until(lambda: len(held) == 200)
                released.set()
                while any(report["status"] == "running" for report in await look()):
                    pass
                assert await look() == [{"status": "succeeded", "page": title.upper()} for title in titles]

    with socket.create_server(("127.0.0.1", 0), backlog=500) as listener:
        patiently(scenario(listener))


def test_the_notebook_in_a_real_kernel(folder, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(folder.path))
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", "1")
    from jupyter_client.manager import start_new_async_kernel

    cells = [f"#{cell}" for cell in Path("notebook.py").read_text().split("# %%")[1:]]

    async def scenario():
        messages = []
        kernel, client = await start_new_async_kernel()
        try:
            for cell in [*cells, "(await fanfold.arun(total, texts[:1])).output"]:
                reply = await client.execute_interactive(cell, output_hook=messages.append)
                assert reply["content"]["status"] == "ok", reply["content"]
        finally:
            client.stop_channels()
            await kernel.shutdown_kernel(now=True)
        return messages

    messages = patiently(scenario())
    counts, drawing, total, awaited = (m["content"]["data"] for m in messages if m["msg_type"] == "execute_result")
    assert [shown["text/plain"] for shown in (counts, total, awaited)] == ["[2, 3]", "5", "2"]
    assert drawing["text/markdown"].startswith("```mermaid\nflowchart TD")
    assert "count_words" in drawing["text/markdown"]
    assert "count_words: 2 of 2" in "".join(m["content"]["text"] for m in messages if m["msg_type"] == "stream")
