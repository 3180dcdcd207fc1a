"""Plants secrets wherever a step can echo them, and looks for them wherever a run can be seen."""

import base64
import json

import pytest
from support.http_server import Reply, serve
from support.serving import ENVIRONMENT, Server
from support.stored_text import text_in, text_in_store

KEY, TOKEN, PASSWORD = "sk-live-4f9a8b7c6d5e", "tok-91b2c3d4e5f6a7b8", "pw-0a1b2c3d4e"

STEPS = """
    import logging, os, subprocess, sys, threading

    given_up = threading.Event()

    def tell(key):
        print("printed", key)
        logging.warning("logged %s", key, exc_info=ValueError(key))
        sys.stdout.buffer.write(f"bytes {key}\\n".encode())
        for character in key:
            print(character, end="", flush=True)
        helper = threading.Thread(target=print, args=["", key])
        helper.start()
        helper.join()
        print(key[:-1], end="")

    def log_in(_):
        print("fetched", token := "tok-" + "91b2c3d4e5f6a7b8")
        return token

    def at_the_cut(key):
        print(key + "x" * (16 * 1024 - 14))

    def in_a_long_line(key):
        print("x" * 70_000 + key[:9], end="")
        print(key[9:])

    def by_lines(key):
        for line in key.split():
            print(line)

    def echo(key):
        tell(key)
        return {key: [f"is {key}"]}

    def fail(key):
        tell(key)
        error = ValueError(f"bad {key}")
        error.add_note(key)
        raise error from KeyError(key)

    def pickled(key):
        return (key, key.encode())

    def late(key):
        given_up.wait()
        return key

    def release(_):
        given_up.set()

    def unasked(_):
        raise ValueError(os.environ["KEY"])

    def inherited(_):
        return [line for line in subprocess.check_output(["env"], text=True).split() if line.startswith("FANFOLD_")]
"""


def respond(request):
    said = {"target": request.target, "headers": dict(request.headers)}
    if request.path == "/token":
        return Reply({"access_token": TOKEN})
    if request.path == "/away":
        return Reply(said, 302, {"Location": f"ftp://127.0.0.1/{KEY}"})
    if request.path == "/pages":
        return Reply({"rows": [KEY, TOKEN], "next": f"after-{KEY}"})
    return Reply(said, 403 if request.path == "/refuse" else 200, {"X-Echo": request.headers["Authorization"] or ""})


def workflow(url):
    def python(name, **more):
        return {"type": "python", "call": f"steps:{name}", "args": {"key": "{{ $secret.KEY }}"}, **more}

    def http(path, **more):
        headers = {"Authorization": "Bearer {{ $credential.api.access_token }}", "X-Key": "{{ $secret.KEY.slice(3) }}"}
        return {"type": "http", "url": url + path + "?key={{ $secret.KEY }}", "headers": headers, **more}

    lanes = {
        "in_thread": python("echo", cache="1h"),
        "in_process": python("echo", run_in="process"),
        "fails": python("fail"),
        "fails_in_process": python("fail", run_in="process"),
        "pickled": python("pickled"),
        "late": python("late", timeout="50ms"),
        "unasked": {"type": "python", "call": "steps:unasked"},
        "echoed": http("/echo", full=True),
        "refused": http("/refuse"),
        "redirected": http("/away"),
        "basic": {"type": "http", "url": url.replace("//", "//me:{{ $secret.PASSWORD }}@") + "/refuse"},
        "stdout": {"type": "command", "argv": ["sh", "-c", "echo $KEY $INNER"]},
        "stderr": {"type": "command", "argv": ["sh", "-c", "echo $KEY >&2; exit 1"]},
        "inner": {"type": "workflow", "file": "inner.json"},
        "each": {
            "type": "for_each",
            "pages": {"step": http("/pages"), "items": "$page.rows", "next": "$page.next"},
            "label": "{{ $item }}",
        },
    }
    nodes = lanes | {
        "release": {"type": "python", "call": "steps:release"},
        "rows": {"type": "for_each", "items": [1], "label": "{{ $output.stdout }}"},
        "row": python("fail"),
        "all": {"type": "collect", "tolerate": 1, "errors_to": "errors.jsonl"},
        "item": {"type": "transform", "value": "{{ $item }}"},
    }
    login = {"type": "http", "url": url + "/token", "json": {"key": "{{ $secret.KEY }}"}}
    edges = ["late.error -> release", "stdout -> rows -> row -> all", "each -> item"]
    return {"credentials": {"api": login}, "nodes": nodes, "edges": edges}


@pytest.mark.fresh_processes
def test_no_secret_is_anywhere_that_a_run_can_be_seen(folder):
    inner = "inner-5e6f7a8b9c0d"
    folder.env |= {"KEY": KEY, "PASSWORD": PASSWORD, "INNER": inner}
    folder.write("steps.py", STEPS)
    say = {"type": "command", "argv": ["echo", "{{ $secret.INNER.toUpperCase() }}"]}
    folder.write("inner.json", json.dumps({"nodes": {"say": say}}))
    with serve(respond) as service:
        folder.write("flow.json", json.dumps(workflow(service.url)))
        ran = folder.fanfold("run", "flow.json", "--run-id", "r", "--json")
    assert any(request.headers["Authorization"] == f"Bearer {TOKEN}" for request in service.requests), ran.err

    server = Server(folder)
    views = ("", "/graph", "/outputs", "/steps", "/failures", "/timeline")
    seen = {view: json.dumps(server.get(f"/api/runs/r{view}")) for view in views}
    addresses = [*list(workflow("")["nodes"])[:13], "inner/say", "each/pages.1", "rows[0]/row"]
    for address in addresses:
        seen[address] = json.dumps(server.get("/api/runs/r/step", address=address))
        assert "***" in seen[address] or address in ("pickled", "late"), seen[address]
    for address in ("in_thread", "in_process", "fails", "fails_in_process"):
        assert all(f"{how} ***" in seen[address] for how in ("printed", "logged", "bytes")), seen[address]
    assert json.loads(seen["stderr"])["attempts"][0]["log"] == "***\n"
    assert ran.err.count("printed ***") == ran.err.count("logged ***") == 5
    shown = folder.fanfold("show", "r")
    seen |= {"run": ran.out + ran.err, "show": shown.out + shown.err}
    files = [path for path in folder.path.rglob("*") if path.is_file()]
    seen |= {path.name: text_in(path) for path in files}
    assert "bad ***" in seen["runs.db"] + seen.get("runs.db-wal", "")
    assert "bad ***" in seen["errors.jsonl"]

    secrets = [KEY[3:-1], TOKEN, PASSWORD, inner, inner.upper(), base64.b64encode(f"me:{PASSWORD}".encode()).decode()]
    assert [(place, secret) for place, text in seen.items() for secret in secrets if secret in text] == []


def test_a_log_has_no_part_of_a_secret_that_is_cut_or_split_and_nothing_of_a_credential_s_step(folder):
    folder.env |= {"KEY": KEY, "LINES": "zq1\nzq2\nzq3"}
    folder.write("steps.py", STEPS)
    keys = {"at_the_cut": "secret.KEY", "in_a_long_line": "secret.KEY", "by_lines": "secret.LINES"}
    nodes = {
        f"{name}_{place}": {
            "type": "python",
            "call": f"steps:{name}",
            "args": {"key": f"{{{{ ${key} }}}}"},
            "run_in": place,
        }
        for name, key in (keys | {"tell": "credential.api"}).items()
        for place in ("thread", "process")
    }
    flow = {"credentials": {"api": {"type": "python", "call": "steps:log_in"}}, "nodes": nodes}
    folder.write("flow.json", json.dumps(flow | {"edges": [" -> ".join(nodes)]}))
    ran = folder.fanfold("run", "flow.json")
    assert ran.code == 0 and "fetched ***" in ran.err, ran.err
    stored = text_in_store(folder.path / ".fanfold/runs.db")
    assert "xxx***" in stored and "fetched" not in stored
    parts = (KEY[:8], KEY[-8:], "zq1", "zq3", TOKEN[:-1])
    assert [part for part in parts if part in ran.err + stored] == []


def test_a_run_says_once_what_it_cannot_hide_and_records_no_url_s_password(folder):
    folder.env["ACCOUNT"] = "acme42"
    with serve(respond) as service:
        url = service.url.replace("//", f"//me:{PASSWORD}@")
        step = {"type": "http", "url": url, "query": {"account": "{{ $secret.ACCOUNT }}"}}
        folder.write("flow.json", json.dumps({"nodes": {"a": step, "b": step}, "edges": ["a -> b"]}))
        ran = folder.fanfold("run", "flow.json", "--run-id", "r")
    assert (ran.json["target"], ran.json["headers"]["Authorization"]) == ("/?account=acme42", "Basic ***")
    assert ran.err.count("could be ordinary data: $secret.ACCOUNT;") == 1 and "acme42" not in ran.err
    assert "//me:***@" in folder.fanfold("show", "r", "a").out


@pytest.mark.fresh_processes
def test_programs_that_steps_start_under_a_server_inherit_none_of_its_variables(folder):
    folder.write("steps.py", STEPS)
    nodes = {place: {"type": "python", "call": "steps:inherited", "run_in": place} for place in ("thread", "process")}
    nodes["end"] = {"type": "end", "value": ["{{ $output.thread }}", "{{ $output.process }}"]}
    folder.write("flow.json", json.dumps({"nodes": nodes, "edges": ["thread -> process -> end"]}))
    server = Server(folder, environment=ENVIRONMENT | {"FANFOLD_STORE": "own.db"})
    run_id = server.post("/api/runs", {"workflow": "flow"})["id"]
    assert server.report_once(run_id, "succeeded")["output"] == [[], []]
    assert (folder.path / "own.db").exists()
