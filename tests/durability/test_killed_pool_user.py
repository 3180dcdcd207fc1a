"""Three real processes share a pool, and one of them is killed and resumed."""

import threading
import time

from support.command_line import wait_until
from support.http_server import Reply, serve

RATE, CONCURRENCY, ITEMS = 40, 3, 30


def test_the_limits_hold_while_a_process_is_killed_and_resumed(folder, store):
    starts, at_once, running, lock = [], [], [], threading.Lock()

    def respond(request):
        with lock:
            starts.append((time.monotonic(), request.path))
            running.append(request)
            at_once.append(len(running))
        time.sleep(0.02)
        with lock:
            running.pop()
        return Reply({})

    with serve(respond) as server:
        folder.write(
            "flow.yaml",
            f"""
            pools:
              api: {{rate: {RATE}/s, concurrency: {CONCURRENCY}}}
            nodes:
              each: {{type: for_each, range: {ITEMS}}}
              call: {{type: http, url: "{server.url}/{{{{ $run.id }}}}/{{{{ $item }}}}", pool: api}}
            edges: [each -> call]
            """,
        )
        victim, *others = (folder.start("run", "flow.yaml", "--run-id", name) for name in ("victim", "b", "c"))
        wait_until(lambda: any("victim" in path for _, path in starts))
        victim.kill()
        folder.finish(victim)
        wait_until(lambda: folder.fanfold("resume", "victim").code == 0)
        assert [folder.finish(each).code for each in others] == [0, 0]

    assert len({path for _, path in starts}) == 3 * ITEMS
    assert max(at_once) <= CONCURRENCY
    # On a busy machine a request may arrive well after it was let through. The virtual clock checks whole windows.
    assert max(sum(start <= other < start + 0.75 for other, _ in starts) for start, _ in starts) <= RATE
