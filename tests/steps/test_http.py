"""The `http` step, against loopback servers."""

import asyncio
import contextlib
import gzip
import itertools
import json
import threading
import time
from email.utils import formatdate

import pytest
from support.http_server import Reply, refusing_url, serve

from fanfold.base import limits
from fanfold.errors import StepError
from fanfold.files.writer import Writer
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.http.client import HttpClient
from fanfold.steps.secrets import Secrets

JSON = {"Content-Type": "application/json"}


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
        (Reply(gzip.compress(b"[1]"), headers={**JSON, "Content-Encoding": "gzip"}), [1]),
    ],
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
    [(302, False), (400, False), (404, False), (408, True), (429, True), (503, True)],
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


def test_a_get_is_sent_once_more_when_the_connection_drops(failure):
    with serve(lambda request: None) as server:
        assert "lost its connection" in failure(server.url).message
    assert len(server.requests) == 2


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
    secrets = Secrets()
    body = json.dumps({"bad key": secrets.read("TOKEN")})
    with serve(lambda request: Reply(body, 403)) as server:
        error = secrets.mask_error(failure(server.url, query={"key": secrets.read("TOKEN")}))
    assert error.message == f'GET {server.url}/?key=***... answered 403 Forbidden: {{"bad key": "***...'
