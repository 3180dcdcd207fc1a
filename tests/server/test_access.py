"""Nobody gets in who should not."""

import contextlib
import socket
from pathlib import Path

import pytest
from support.command_line import Folder
from support.serving import TOKENS, Server

import fanfold


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.closing(Folder(tmp_path_factory.mktemp("served"))) as folder:
        folder.write("flows/hello.yaml", "nodes: {go: {type: start}}")
        (folder.path / "flows/linked.yaml").symlink_to(folder.write("outside.yaml", "nodes: {go: {type: start}}"))
        yield Server(folder, "flows", "--allow-host", "flows.example")


def routes(server):
    paths = server.ask("GET", "/openapi.json", token=None).json["paths"]
    found = [
        (method.upper(), path.format(id="r", name="hello"))
        for path in paths.keys() - {"/healthz"}
        for method in paths[path]
    ]
    assert len(found) >= 16
    assert all(path.startswith("/api/") for _, path in found)
    return found


@pytest.mark.parametrize("token", [None, "wrong", TOKENS["editor"][:-1], "é"])
def test_every_route_needs_a_token(server, token):
    for method, path in [*routes(server), ("GET", "/api/unknown"), ("GET", f"/api/me?token={TOKENS['editor']}")]:
        answer = server.ask(method, path, {}, token)
        assert (answer.status, answer.json["error"]["type"]) == (401, "Unauthorized"), path


@pytest.mark.parametrize("role", TOKENS)
def test_every_route_needs_its_role(server, role):
    assert server.ask("GET", "/api/me", token=TOKENS[role]).json == {"role": role}
    for method, path in routes(server):
        needed = "viewer" if method == "GET" else "operator" if path.startswith("/api/runs") else "editor"
        is_refused = server.ask(method, path, {}, TOKENS[role]).status == 403
        assert is_refused == (list(TOKENS).index(role) < list(TOKENS).index(needed)), (method, path)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "localhost.elsewhere.example:80"}, 403),
        ({"Host": "192.0.2.7"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "flows.example", "Origin": "https://flows.example"}, 200),
    ],
)
def test_foreign_hosts_and_origins_are_refused(server, headers, status):
    for path in ("/api/me", "/openapi.json"):
        answer = server.ask("GET", path, headers=headers)
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (status, None)
        assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]


def test_a_browser_keeps_the_page_s_scripts_and_nothing_else(server):
    script = next(path.name for path in (Path(fanfold.__file__).parent / "server/page/assets").glob("index-*.js"))
    paths = [f"/assets/{script}", "/assets/index-00000000.js", "/assets/licenses.md", "/runs", "/api/runs"]
    kept = [server.ask("HEAD" if "assets" in path else "GET", path).headers["Cache-Control"] for path in paths]
    assert kept == ["max-age=31536000, immutable", *["no-store"] * 4]


def test_it_listens_on_loopback_alone(server):
    with socket.socket() as other, pytest.raises(ConnectionRefusedError):
        other.connect(("127.0.0.2", server.port))


@pytest.mark.parametrize("body", [b" " * 11_000_000, iter([b" " * 1_000_000] * 11)], ids=["announced", "chunked"])
def test_an_oversized_body(server, body):
    assert server.ask("POST", "/api/runs", body).status == 413


@pytest.mark.parametrize("workflow", ["../outside", "linked", "hello.yaml", "nodes: {a: {type: start}}", "\0"])
def test_only_a_name_in_the_folder_can_be_run(server, workflow):
    assert server.ask("POST", "/api/runs", {"workflow": workflow}).status == 404


@pytest.mark.parametrize("path", ["/api", "/api/", "/api/unknown", "/assets", "/assets/unknown.js"])
def test_the_page_does_not_stand_in_for_a_missing_route_or_asset(server, path):
    answer = server.ask("GET", path)
    assert (answer.status, answer.json["error"]["type"]) == (404, "NotFound")


def test_the_link_logs_in_without_showing_a_configured_token(server):
    code = server.link.partition("#code=")[2]
    assert server.ask("POST", "/login", {"code": "guess"}, token=None).status == 401
    assert server.ask("GET", "/api/me", token=code).status == 401
    token = server.ask("POST", "/login", {"code": code}, token=None).json["token"]
    assert server.ask("GET", "/api/me", token=token).json == {"role": "editor"}
    assert not [secret for secret in (*TOKENS.values(), token) if secret in server.log]


def test_with_no_token_given_one_is_made(folder):
    server = Server(folder, environment={"FANFOLD_TOKEN": " "})
    assert server.ask("GET", "/api/me", token=server.link.partition("#token=")[2]).json == {"role": "editor"}
    assert server.ask("GET", "/api/me", token=" ").status == 401
    taken = folder.fanfold("serve", "--port", server.port)
    assert (taken.code, "--port" in taken.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "environment", "complaint"),
    [
        (["--host", ""], {}, "is not a host"),
        (["--allow-host", "https://flows.example"], {}, "is not a host"),
        ([], {"FANFOLD_TOKEN": "clé-5d1c"}, "FANFOLD_TOKEN cannot be sent"),
        ([], {"FANFOLD_TOKEN": "same", "FANFOLD_VIEWER_TOKEN": "same"}, "must all differ"),
    ],
)
def test_settings_that_cannot_do_what_was_meant_are_refused(folder, arguments, environment, complaint):
    refused = folder.fanfold("serve", "--port", 0, *arguments, env=folder.env | environment)
    assert (refused.code, complaint in refused.err) == (2, True)
