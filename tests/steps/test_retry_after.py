"""What is read from the exceptions that HTTP libraries raise in a Python step."""

import asyncio
import urllib.request
from datetime import timedelta
from email.utils import formatdate

import aiohttp
import httpx
import pytest
import requests
from support.http_server import Reply, serve

from fanfold.errors import StepError
from fanfold.steps.processes.messages import ERROR, check_reply, encode_error
from fanfold.steps.python.function import step_error


def with_urllib(url):
    try:
        urllib.request.urlopen(url)
    except urllib.error.HTTPError as error:
        error.close()
        raise


def with_requests(url):
    requests.get(url).raise_for_status()


def with_httpx(url):
    httpx.get(url).raise_for_status()


def with_aiohttp(url):
    async def get():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.get(url)

    asyncio.run(get())


def exception(cause=None, **attributes):
    made = RuntimeError()
    made.__cause__ = cause
    vars(made).update(attributes)
    return made


@pytest.mark.parametrize("call", [with_urllib, with_requests, with_httpx, with_aiohttp])
def test_the_exceptions_of_libraries(call, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    reply = Reply(status=429, headers={"Retry-After": "7"})
    with serve(lambda request: reply) as server, pytest.raises(Exception, match="429") as caught:
        call(server.url)
    with pytest.raises(StepError) as from_a_worker:
        check_reply(ERROR, encode_error(step_error(caught.value)))
    error = from_a_worker.value
    assert (error.retry_after, error.status, error.details) == (7, 429, {})


@pytest.mark.parametrize(
    ("raised", "seconds"),
    [
        (exception(retry_after=" 2.5 "), 2.5),
        (exception(retry_after=timedelta(minutes=1)), 60),
        (exception(retry_after=formatdate(0)), 0),
        (exception(retry_after="9" * 20), 1e10),
        (exception(retry_after=True, headers="none", response=3), None),
        (exception(retry_after="soon", headers={"Retry-After": "2", "retry-after-ms": "1500"}), 1.5),
        (exception(response={"ResponseMetadata": {"HTTPHeaders": {"retry-after": "3"}}}), 3),
        (ExceptionGroup("", [exception(retry_after=1), exception(exception(retry_after=4))]), 4),
    ],
)
def test_the_ways_to_ask_for_a_wait(raised, seconds):
    assert step_error(raised).retry_after == seconds
