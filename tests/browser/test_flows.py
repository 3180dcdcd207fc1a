"""The page shows a run of a `Flow` or a `map` as its author wrote it."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect
from support.serving import TOKENS, Server

pytestmark = pytest.mark.xdist_group("browser")

SCRIPT = """
    import fanfold
    from fanfold import Flow, gather, join

    def invert(number): return 1 / number
    def is_big(number): return number > 100
    def is_small(number): return number < 8
    def double(number): return number * 2
    def shrink(number): return number / 2
    def add(one, other): return one + other
    def fall_back(failure): return 1
    def never(failure): return 0

    inverted = Flow.input().map(invert).then(sum).catch(fall_back)
    raced = inverted.race(lambda it: it.then(abs), lambda it: it.delay(60))
    chosen = raced.branch(is_big, lambda it: it.then(shrink))
    grown = chosen.loop(lambda it: it.then(double), while_=is_small).catch(never)
    fanfold.run(gather(join(add, grown, inverted), Flow.input().then(len)), [1, 0], store="runs.db", run_id="flow")
    fanfold.map(invert, [1, 0, 2], return_exceptions=True, store="runs.db", run_id="map")
"""


def test_only_what_the_user_wrote_is_drawn_and_untaken_paths_are_dimmed(page, folder):
    subprocess.run([sys.executable, folder.write("script.py", SCRIPT)], cwd=folder.path, env=folder.env, check=True)
    server = Server(folder, "--store", "runs.db")
    nodes = page.get_by_role("group", name=re.compile("^Node ")).locator("a.cover")

    page.goto(f"http://127.0.0.1:{server.port}/runs/map#token={TOKENS['viewer']}")
    expect(nodes).to_have_text(["each", "invert"])
    expect(page.get_by_role("group", name="Node invert")).to_contain_text("1 failed")

    page.goto(f"http://127.0.0.1:{server.port}/runs/flow")
    expect(page.get_by_role("group", name="Node never")).to_contain_text("skipped")
    assert set(nodes.all_inner_texts()) == {
        *("each", "invert", "sum", "fall_back", "race", "abs", "delay", "is_big", "branch", "shrink"),
        *("is_small", "loop", "double", "is_small_2", "never", "add", "len", "gather"),
    }
    for edge in ("branch to shrink, not taken", "branch to is_small", "sum to fall_back", "fall_back to race"):
        expect(page.get_by_label(edge, exact=True)).to_be_attached()
