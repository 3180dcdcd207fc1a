"""The `http` step, against loopback servers."""

import asyncio
import contextlib
import gzip
import itertools
import json
import os
import ssl
import subprocess
import threading
import time
import zlib
from email.utils import formatdate

import pytest
from support.http_server import Reply, refusing_url, serve

import fanfold
from fanfold.base import limits
from fanfold.errors import StepError
from fanfold.files.writer import Writer
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.http.client import HttpClient
from fanfold.steps.secrets import Secrets

JSON = {"Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


def with_client(use):
    async def main():
        client = HttpClient()
        running_step.set(StepInfo("run", "fetch", 1, None, "", ""))
        try:
            return await use(client)
        finally:
            await client.close()

    return asyncio.run(main())


@pytest.fixture
def writer(tmp_path):
    with contextlib.closing(Writer(tmp_path, may_overwrite=lambda later, earlier: True)) as made:
        yield made


@pytest.fixture
def fetch(writer):
    return lambda url, **settings: with_client(lambda client: client.request({"url": url, **settings}, writer))


@pytest.fixture
def failure(fetch):
    def fail(url, **settings):
        with pytest.raises(StepError) as caught:
            fetch(url, **settings)
        assert caught.value.type == "HttpError"
        return caught.value

    return fail


@pytest.fixture
def sent(fetch):
    def send(target="/", **settings):
        with serve(lambda request: Reply()) as server:
            fetch(server.url + target, **settings)
        (request,) = server.requests
        return request

    return send


@pytest.mark.parametrize(
    ("target", "query", "expected"),
    [
        ("", None, "/"),
        ("/a%2Fb/%7e%2e?s=a%2Bb%3d+c", {}, "/a%2Fb/%7e%2e?s=a%2Bb%3d+c"),
        ("/a b/é/100%?q=ü x#part", {}, "/a%20b/%C3%A9/100%25?q=%C3%BC%20x"),
        ("/a\r\nb", {}, "/a%0D%0Ab"),
        ("?own=1", {"n": [1, 2.5], "on": True, "gone": None}, "/?own=1&n=1&n=2.5&on=true"),
        ("/#part", {"a&b": "c=d&e #+é"}, "/?a%26b=c%3Dd%26e%20%23%2B%C3%A9"),
    ],
)
def test_the_url_is_sent_as_meant(sent, target, query, expected):
    assert sent(target, query=query).target == expected


@pytest.mark.parametrize(
    ("settings", "method", "body", "content_type"),
    [
        ({}, "GET", b"", None),
        ({"json": {"a": "é"}}, "POST", '{"a":"é"}'.encode(), "application/json"),
        ({"json": None, "method": "put"}, "PUT", b"null", "application/json"),
        ({"body": "é"}, "POST", "é".encode(), "text/plain; charset=utf-8"),
        (
            {"body": "a,b", "headers": {"content-type": "text/csv", "Content-Length": 9}},
            "POST",
            b"a,b",
            "text/csv",
        ),
        (
            {"body": {"a": "b&c"}, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
            "POST",
            b"a=b%26c",
            "application/x-www-form-urlencoded",
        ),
    ],
)
def test_method_and_body(sent, settings, method, body, content_type):
    request = sent(**settings)
    assert (request.method, request.body, request.headers["Content-Type"]) == (method, body, content_type)


def test_a_large_body_is_sent_whole(sent):
    assert sent(body="x" * 3 * limits.MB).body == b"x" * 3 * limits.MB


def test_header_values(sent):
    headers = sent(headers={"X-Count": 3, "X-Gone": None}).headers
    assert (headers["X-Count"], headers["X-Gone"]) == ("3", None)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"headers": {"X-A": "a\r\nX-B: b"}}, "`headers.X-A` holds a line break"),
        ({"headers": {"X A": "a"}}, "not a header's name"),
        ({"headers": {"X-A": ["a"]}}, "`headers.X-A` must be text"),
        ({"headers": "X-A: a"}, "`headers` must be an object"),
        ({"query": {"a": {"b": 1}}}, "`query.a` must be text"),
        ({"method": "GET /"}, "`method` must be a word"),
        ({"method": 1}, "`method` must be text"),
        ({"json": 1, "body": "1"}, "not both"),
        ({"body": {"a": 1}}, "use `json`"),
        ({"full": "yes"}, "`full` must be a boolean"),
        ({"to": ""}, "`to` must be a path"),
        ({"to": "."}, "is a folder"),
    ],
)
def test_bad_settings_send_nothing(failure, settings, expected):
    with serve(lambda request: Reply()) as server:
        error = failure(server.url, **settings)
    assert expected in error.message and not error.is_retryable
    assert not server.requests


@pytest.mark.parametrize(
    "url",
    [
        None,
        "",
        "no-scheme",
        "file:///a",
        "http://",
        "http://127.0.0.1:99999/",
        "ftp://me:hunter2@/",
        "http://[x/",
    ],
)
def test_bad_urls(failure, url):
    error = failure(url)
    assert "`url`" in error.message and "hunter2" not in error.message and not error.is_retryable


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply({"n": 2**70}), {"n": 2**70}),
        (Reply(b"\xef\xbb\xbf[1]", headers={"Content-Type": "Application/LD+JSON; charset=UTF-8"}), [1]),
        (Reply(b"", headers=JSON), None),
        (Reply(status=204), None),
        (Reply("[1]"), "[1]"),
        (Reply(b"\xe9", headers={"Content-Type": "text/html; charset=iso-8859-1"}), "é"),
        (Reply('"é"'.encode(), headers={"Content-Type": "application/json; charset=iso-8859-1"}), "é"),
        (Reply(gzip.compress(b"[1]"), headers={**JSON, "Content-Encoding": "gzip"}), [1]),
        (Reply(gzip.compress(b"a") + gzip.compress(b"b") + bytes(9), headers={"Content-Encoding": "GZIP"}), "ab"),
        (Reply(zlib.compress(b"a" * 2**17), headers={"Content-Encoding": "deflate"}), "a" * 2**17),
        (Reply(zlib.compress(b"a" * 65537, wbits=-15), headers={"Content-Encoding": "deflate"}), "a" * 65537),
        (Reply(b"", headers={"Content-Encoding": "gzip"}), None),
        (Reply(b"a", headers={"Content-Encoding": "utf-8"}), "a"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bodies(fetch, reply, expected):
    with serve(lambda request: reply) as server:
        assert fetch(server.url) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply(b"<html>", headers=JSON), "is not valid JSON"),
        (Reply(b"[NaN]", headers=JSON), "is not valid JSON"),
        (Reply(b"[" * 201 + b"]" * 201, headers=JSON), "more than 200 deep"),
        (Reply(b"[" * 100_000, headers=JSON), "more than 200 deep"),
        (Reply(b"\x89PNG"), "save it to a file with `to`"),
        (Reply(b"plain", headers={"Content-Encoding": "gzip"}), "cannot be decompressed"),
        (Reply(b"a", headers={"Content-Encoding": "br"}), "ask for gzip or deflate"),
        (Reply(b'"\xe9"', headers={"Content-Type": "application/json; charset=iso-8859-1"}), "not text in utf-8"),
        (Reply(headers={"Content-Length": limits.OUTPUT_BYTES + 1}), "64 MB"),
        (Reply(itertools.repeat(bytes(limits.MB))), "64 MB"),
    ],
)
def test_unusable_bodies(failure, reply, expected):
    with serve(lambda request: reply) as server:
        error = failure(server.url)
    assert expected in error.message and not error.is_retryable


def test_the_limit_holds_after_decompression_but_not_for_a_file(fetch, failure):
    size = limits.OUTPUT_BYTES + 1
    reply = Reply(gzip.compress(bytes(size), 1), headers={"Content-Encoding": "gzip"})
    with serve(lambda request: reply) as server:
        assert "64 MB" in failure(server.url).message
        assert fetch(server.url, to="big")["bytes"] == size


def test_full_and_head(fetch):
    reply = Reply(status=201, headers={"X-Tag": ["a", "b"], "Content-Length": 10**10})
    with serve(lambda request: reply) as server:
        output = fetch(server.url, method="HEAD", full=True)
    assert (output["status"], output["headers"]["x-tag"], output["body"]) == (201, "a, b", None)
    assert all(type(name) is str for name in output["headers"])


def test_saving_is_all_or_nothing(fetch, failure, tmp_path):
    replies = [
        Reply(b"\xff\x00"),
        Reply(iter([b"half"]), headers={"Content-Length": 9}),
        Reply("no", 404),
        Reply(),
    ]
    with serve(lambda request: replies.pop(0)) as server:
        assert fetch(server.url, to="a/b/c.bin") == {"path": "a/b/c.bin", "bytes": 2}
        assert failure(server.url, to="a/b/c.bin").is_retryable
        assert failure(server.url, to="a/b/c.bin").details == {"status": 404}
        assert "cannot save" in failure(server.url, to="a/b/c.bin/d").message
    assert [path.read_bytes() for path in (tmp_path / "a/b").iterdir()] == [b"\xff\x00"]


def test_a_cancelled_download_leaves_no_file(tmp_path, writer):
    released = threading.Event()

    def body():
        yield b"start"
        released.wait()

    async def use(client):
        task = asyncio.create_task(client.request({"url": server.url, "to": "file"}, writer))
        while not any(tmp_path.iterdir()) and not task.done():
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        released.set()
        assert task.cancelled()

    with serve(lambda request: Reply(body())) as server:
        with_client(use)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("status", "is_retryable"),
    [(302, False), (400, False), (404, False), (409, False), (408, True), (429, True), (503, True)],
)
def test_statuses(failure, status, is_retryable):
    with serve(lambda request: Reply("why " * 10_000, status)) as server:
        error = failure(server.url + "/path")
    assert (error.details, error.is_retryable) == ({"status": status}, is_retryable)
    assert error.message.startswith(f"GET {server.url}/path answered {status}")
    assert "why why" in error.message and len(error.message) < 1200


@pytest.mark.parametrize(("header", "expected"), [("7", 7), (formatdate(0), 0), ("soon", None), ("-1", None)])
def test_retry_after(failure, header, expected):
    with serve(lambda request: Reply(status=429, headers={"Retry-After": header})) as server:
        assert failure(server.url).retry_after == expected


def test_retry_after_as_a_future_date(failure):
    header = formatdate(time.time() + 86400, usegmt=True)
    with serve(lambda request: Reply(status=503, headers={"Retry-After": header})) as server:
        assert failure(server.url).retry_after == pytest.approx(86400, rel=0.1)


def test_a_refused_connection_is_retryable_and_shows_no_password(failure):
    with refusing_url() as url:
        error = failure(url.replace("//", "//me:hunter2@"))
    assert error.is_retryable and error.message == f"GET {url} could not connect: Connection refused"


def test_a_post_is_not_sent_again_when_the_connection_drops(failure):
    with serve(lambda request: None) as server:
        assert failure(server.url, json=1).is_retryable
    assert len(server.requests) == 1


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_a_request_that_a_new_connection_drops_is_not_sent_again(failure, method):
    with serve(lambda request: None) as server:
        error = failure(server.url, method=method)
    assert "lost its connection" in error.message and error.is_retryable
    assert len(server.requests) == 1


def test_a_connection_that_was_closed_while_idle_fails_no_get(writer):
    async def twice(client):
        return [await client.request({"url": server.url}, writer) for _ in range(2)]

    replies = iter([Reply("first"), None, Reply("second")])
    with serve(lambda request: next(replies)) as server:
        assert with_client(twice) == ["first", "second"]


@pytest.mark.parametrize("headers", [{"X-Many": ["1"] * 300}, {"X-Long": "a" * 70_000}], ids=["many", "long"])
def test_headers_past_the_clients_limits_are_named_as_the_cause(failure, headers):
    with serve(lambda request: Reply(headers=headers)) as server:
        assert "too many headers, or one that is too long" in failure(server.url).message


def test_a_login_in_the_url_is_sent_but_never_shown(failure):
    with serve(lambda request: Reply(status=401)) as server:
        url = server.url.replace("//", "//me:hunter%32@")
        assert "hunter" not in failure(url).message
        failure(url, headers={"authorization": "Bearer mine"})
    logins = [request.headers["Authorization"] for request in server.requests]
    assert logins == ["Basic bWU6aHVudGVyMg==", "Bearer mine"]


def test_headers_follow_redirects_only_within_the_origin(fetch):
    def respond(request):
        onward = {"/1": "2?x=%2F", "/2": f"{other.url}/3", "/3": f"{home.url}/4"}.get(request.path)
        return Reply(status=302, headers={"Location": onward, "Set-Cookie": "a=b"}) if onward else Reply("end")

    with serve(respond) as home, serve(respond) as other:
        assert fetch(home.url + "/1", headers={"X-Key": "k"}) == "end"
    requests = home.requests + other.requests
    seen = {request.target: request.headers["X-Key"] for request in requests}
    assert seen == {"/1": "k", "/2?x=%2F": "k", "/3": None, "/4": None}
    assert not any(request.headers["Cookie"] for request in requests)


@pytest.mark.parametrize(("status", "expected"), [(302, ["GET", ""]), (303, ["GET", ""]), (307, ["POST", "1"])])
def test_what_a_redirect_makes_of_a_post(fetch, status, expected):
    def respond(request):
        if request.path == "/":
            return Reply(status=status, headers={"Location": "/next"})
        return Reply([request.method, request.body.decode()])

    with serve(respond) as server:
        assert fetch(server.url, json=1) == expected


@pytest.mark.parametrize(("location", "expected"), [("/", "20 redirects"), ("file:///a", "not an http(s) URL")])
def test_redirects_that_lead_nowhere(failure, location, expected):
    with serve(lambda request: Reply(status=302, headers={"Location": location})) as server:
        error = failure(server.url)
    assert expected in error.message and not error.is_retryable


def test_connections_are_not_capped(writer):
    everyone = threading.Barrier(120, timeout=30)

    async def use(client):
        return await asyncio.gather(*(client.request({"url": server.url}, writer) for _ in range(120)))

    with serve(lambda request: Reply(everyone.wait())) as server:
        assert sorted(with_client(use)) == list(range(120))


def test_a_secret_cut_in_a_quoted_body_is_hidden(failure, monkeypatch):
    monkeypatch.setenv("TOKEN", "é/" + "Zq" * 1000)
    secrets = Secrets(fanfold.load({"nodes": {"end": {"type": "end"}}}).plan)
    body = json.dumps({"bad key": secrets.read("TOKEN")})
    with serve(lambda request: Reply(body, 403)) as server:
        error = secrets.mask_error(failure(server.url, query={"key": secrets.read("TOKEN")}))
    assert error.message == f'GET {server.url}/?key=***... answered 403 Forbidden: {{"bad key": "***...'


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", b""),
        ("gzip", gzip.compress(b"rows")[:-1]),
        ("gzip", gzip.compress(b"rows") + gzip.compress(b"more")[:12]),
        ("deflate", zlib.compress(b"rows")[:-1]),
    ],
    ids=["nothing", "trailer", "second member", "deflate"],
)
def test_a_compressed_body_that_is_cut_short_replaces_no_file(failure, tmp_path, encoding, body):
    (tmp_path / "rows").write_text("good")
    with serve(lambda request: Reply(iter([body]), headers={"Content-Encoding": encoding})) as server:
        errors = [failure(server.url), failure(server.url, to="rows")]
    assert all("cut short" in error.message and error.is_retryable for error in errors)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"rows": "good"}


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({}, None),
        ({"method": "PUT", "json": 1}, None),
        ({"method": "patch"}, [StepInfo("run", "fetch", 1, None, "", "").idempotency_key]),
        ({"json": 1, "headers": {"idempotency-KEY": "mine"}}, ["mine"]),
        ({"json": 1, "headers": {"idempotency-key": None}}, None),
    ],
)
def test_which_requests_have_a_key_and_so_retry_a_conflict(failure, settings, keys):
    with serve(lambda request: Reply(status=409)) as server:
        assert failure(server.url, **settings).is_retryable == bool(keys)
    assert server.requests[0].headers.get_all("Idempotency-Key") == keys


def test_each_item_has_one_key_for_all_its_attempts(tmp_path):
    replies = iter([Reply(status=409), Reply(1), Reply(2)])
    with serve(lambda request: next(replies)) as server:
        nodes = {
            "each": {"type": "for_each", "items": [0, 0], "concurrency": 1},
            "post": {"type": "http", "url": server.url, "json": 1, "retries": 1, "retry_delay": 0},
            "all": {"type": "collect"},
        }
        flow = fanfold.load({"nodes": nodes, "edges": ["each -> post -> all"]})
        assert fanfold.run(flow, store=tmp_path / "runs.db").output == [1, 2]
    first, again, other = (request.headers["Idempotency-Key"] for request in server.requests)
    assert first == again != other


@pytest.mark.parametrize(("status", "key"), [(303, None), (307, "mine")])
def test_the_key_goes_where_the_body_does(fetch, status, key):
    with (
        serve(lambda request: Reply()) as other,
        serve(lambda request: Reply(status=status, headers={"Location": other.url})) as home,
    ):
        fetch(home.url, json=1, headers={"Idempotency-Key": "mine"})
    assert other.requests[0].headers["Idempotency-Key"] == key


@pytest.mark.parametrize(("status", "location"), [(301, "/new"), (302, "/orders/")])
def test_a_post_that_has_moved_does_not_become_a_get(failure, status, location):
    with serve(lambda request: Reply(status=status, headers={"Location": location})) as server:
        error = failure(server.url + "/orders", json=1)
    assert f"to {server.url}{location}, which would turn it into a GET" in error.message
    assert len(server.requests) == 1 and not error.is_retryable


def test_a_secret_in_the_body_stays_in_its_origin(tmp_path, monkeypatch):
    def respond(request):
        return Reply(status=308, headers={"Location": "/next" if request.path == "/" else other.url})

    monkeypatch.setenv("KEY", 'open "sesame"')
    with serve(lambda request: Reply()) as other, serve(respond) as home:
        flow = fanfold.load({"nodes": {"post": {"type": "http", "url": home.url, "json": ["{{ $secret.KEY }}"]}}})
        with pytest.raises(fanfold.RunFailed, match="a secret in its body to another origin"):
            fanfold.run(flow, store=tmp_path / "runs.db")
    assert (len(home.requests), other.requests) == (2, [])


def test_a_redirect_does_not_leave_https(failure, tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    options = "-x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    # aiohttp reads SSL_CERT_FILE only when it is imported.
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", ssl.create_default_context(cafile=pem))
    with (
        serve(lambda request: Reply()) as plain,
        serve(lambda request: Reply(status=302, headers={"Location": plain.url}), tls) as home,
    ):
        assert "not encrypted" in failure(home.url).message
    assert plain.requests == []


@pytest.mark.parametrize(
    ("variable", "exceptions", "host", "expected"),
    [
        ("HTTP_PROXY", "", "127.0.0.1", "proxy"),
        ("all_proxy", "host, 127.0.0.1:1", "127.0.0.1", "proxy"),
        ("http_proxy", "host", "localhost", "proxy"),
        ("HTTPS_PROXY", "", "127.0.0.1", "direct"),
        ("HTTP_PROXY", "*", "127.0.0.1", "direct"),
        ("HTTP_PROXY", "::1, 127.0.0.0/8", "127.0.0.1", "direct"),
        ("HTTP_PROXY", "a,.LOCALHOST", "localhost", "direct"),
    ],
)
def test_the_proxy_variables(fetch, monkeypatch, variable, exceptions, host, expected):
    with serve(lambda request: Reply("proxy")) as proxy, serve(lambda request: Reply("direct")) as server:
        monkeypatch.setenv(variable, proxy.url.removeprefix("http://"))
        monkeypatch.setenv("NO_PROXY", exceptions)
        assert fetch(f"http://{host}:{server.server_port}") == expected


def test_each_hop_chooses_its_proxy_and_only_that_gets_a_login(fetch, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with (
        serve(lambda request: Reply()) as server,
        serve(lambda request: Reply(status=302, headers={"Location": server.url})) as proxy,
        refusing_url() as url,
    ):
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:hunter%32@"))
        monkeypatch.setenv("NO_PROXY", f"127.0.0.1:{server.server_port}")
        fetch(url + "/a")
    seen = [
        (request.target, request.headers["Proxy-Authorization"], request.headers["Authorization"])
        for request in proxy.requests + server.requests
    ]
    assert seen == [(url + "/a", "Basic bWU6aHVudGVyMg==", None), ("/", None, None)]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxys_password_is_in_no_error(failure, monkeypatch, scheme):
    with serve(lambda request: Reply("hunter2 is wrong", 407)) as proxy, refusing_url() as closed:
        for written, expected in [
            (proxy.url.replace("//", "//me:hunter2@"), "check the user and password"),
            (closed.replace("//", "//me:hunter2@"), "cannot be reached (Connection refused)"),
            (closed.replace("http://", "socks5://me:hunter2@"), "ALL_PROXY is not the URL of an HTTP proxy"),
            (closed.replace("//", "//localhost:1/hunter2@"), "percent-encoded"),
        ]:
            monkeypatch.setenv("ALL_PROXY", written)
            message = failure(closed.replace("http", scheme)).message
            assert expected in message and "hunter" not in message
    assert [request.headers["Proxy-Authorization"] for request in proxy.requests] == ["Basic bWU6aHVudGVyMg=="]


@pytest.mark.parametrize(("path", "data"), [("{{ $input }}", ""), ("{{ $input }}/b", " \t"), ("{{ $input }}?q", "")])
def test_data_cannot_leave_a_segment_empty(tmp_path, path, data):
    with serve(lambda request: Reply()) as server:
        flow = fanfold.load({"nodes": {"get": {"type": "http", "url": f"{server.url}/a/{path}"}}})
        with pytest.raises(fanfold.RunFailed, match="a part of the URL's path empty"):
            fanfold.run(flow, data, store=tmp_path / "runs.db")
    assert server.requests == []


def test_a_number_in_a_form_is_sent_as_it_is_spelled(tmp_path):
    with serve(lambda request: Reply()) as server:
        form = "headers: {Content-Type: application/x-www-form-urlencoded}, body: {zip: 01234, price: 3.10}"
        (path := tmp_path / "form.yaml").write_text(f"nodes:\n  post: {{type: http, url: '{server.url}', {form}}}")
        fanfold.run(fanfold.load(path), store="none")
    assert [request.body for request in server.requests] == [b"zip=01234&price=3.10"]
