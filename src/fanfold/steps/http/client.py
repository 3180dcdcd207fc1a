"""Sends an `http` step's request, follows its redirects and reads the answer."""

import asyncio
import contextlib
import io
import logging
import os
from collections.abc import Awaitable, Callable, Iterator

import aiohttp

from fanfold.base import limits
from fanfold.base.shape import NotJson
from fanfold.base.text import SIZE_LIMIT, parse_json, start_of
from fanfold.base.values import Json, printable
from fanfold.errors import StepError
from fanfold.files.atomic import Replacement, remove_stray_parts
from fanfold.files.errors import Unusable
from fanfold.files.writer import Writer
from fanfold.steps.current import running_step
from fanfold.steps.http.bodies import BadCompression, CutShort, pieces_of
from fanfold.steps.http.connections import Connector
from fanfold.steps.http.proxies import Proxies
from fanfold.steps.http.request import HttpRequest, build_request
from fanfold.steps.retry_after import wait_in_headers
from fanfold.steps.settings import BadSetting, optional_path, value_or

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MOST_REDIRECTS = 20
_QUOTE_LENGTH = 1000
_LONGEST_HEADER = 64 * 1024
_SAVE_IT = "save it to a file with `to`"
_PROXY_LOGIN = "check the user and password in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY"
_AVOID_PROXY = "check the proxy variables, or add the host to NO_PROXY"

_TakeBody = Callable[[HttpRequest, aiohttp.ClientResponse], Awaitable[Json]]


class HttpClient:
    """One engine's connections."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._proxies = Proxies()

    async def request(self, settings: dict[str, Json], writer: Writer) -> Json:
        """Make one attempt, and return the step's output or raise `StepError`."""
        try:
            request = build_request(settings)
            is_full = value_or(settings, "full", False)
            to = optional_path(settings, "to")
            if to and (to.endswith("/") or os.path.isdir(writer.folder / to)):
                raise BadSetting(f"`to` must name a file, but '{to}' is a folder")
        except (BadSetting, UnicodeError) as error:
            raise _failure(str(error)) from None
        if to is None:
            return await self._fetch(request, _read, is_full)
        with contextlib.closing(_Download(writer, to)) as download:
            output = await self._fetch(request, download.save, is_full)
            download.publish()  # Nothing is awaited from here on, so a step that is cancelled replaces no file.
            return output

    async def _fetch(self, request: HttpRequest, take_body: _TakeBody, is_full: bool) -> Json:
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                async with await self._send(request) as response:
                    if response.status in _REDIRECTS and "Location" in response.headers:
                        request = request.redirected(response.status, response.headers["Location"])
                        continue
                    if not 200 <= response.status < 300:
                        raise await _status_error(request, response)
                    body = await take_body(request, response)
                    return _full(response, body) if is_full else body
        except BadSetting as error:
            raise _failure(str(error)) from None
        except BadCompression as error:
            message = f"the response to {request} cannot be decompressed: {error}"
            raise _failure(message, is_retryable=isinstance(error, CutShort)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _transport_error(request, error) from None
        raise _failure(f"{request} was reached after more than {_MOST_REDIRECTS} redirects; they may be a loop")

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _send(self, request: HttpRequest) -> aiohttp.ClientResponse:
        if self._session is None:
            connector = Connector()
            self._session = aiohttp.ClientSession(
                connector=connector,
                middlewares=[connector.limit_resending],
                auto_decompress=False,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                max_field_size=_LONGEST_HEADER,
            )
        body = request.body
        proxy, proxy_login = self._proxies.choose(request.url) or (None, {})
        # A proxy reads a plain request itself. An encrypted one goes through it to the server, which must get no login.
        is_tunnelled = request.url.scheme == "https"
        return await self._session.request(
            request.method,
            request.url,
            headers=request.all_headers() | ({} if is_tunnelled else proxy_login),
            proxy=proxy,
            proxy_headers=proxy_login if is_tunnelled else None,
            # aiohttp sends a stream in pieces, where a large `bytes` would hold up the loop.
            data=io.BytesIO(body) if body and len(body) >= limits.MB else body,
            # Its own redirects would carry the workflow's headers to other origins.
            allow_redirects=False,
        )


async def _read(request: HttpRequest, response: aiohttp.ClientResponse) -> Json:
    is_announced_too_large = request.method != "HEAD" and (response.content_length or 0) > limits.OUTPUT_BYTES
    body = bytearray()
    if not is_announced_too_large:
        await _read_past(limits.OUTPUT_BYTES, response, body)
    if is_announced_too_large or len(body) > limits.OUTPUT_BYTES:
        raise _unusable(request, response, f"is larger than {SIZE_LIMIT}; {_SAVE_IT}")
    if not body:
        return None
    is_json = response.content_type.endswith(("/json", "+json"))
    charset = "utf-8" if is_json else response.charset or "utf-8"  # JSON has no other, and its label is often wrong.
    try:
        text = body.decode(charset)
    except (UnicodeError, LookupError):
        raise _unusable(request, response, f"is not text in {charset}; {_SAVE_IT}") from None
    try:
        return parse_json(text) if is_json else text
    except NotJson as error:
        raise _unusable(request, response, error.reason) from None


async def _read_past(size: int, response: aiohttp.ClientResponse, body: bytearray) -> None:
    """Add to `body` until the response ends or there is more than `size`."""
    async with contextlib.aclosing(pieces_of(response)) as pieces:
        async for piece in pieces:
            body += piece
            if len(body) > size:
                return


class _Download:
    """A response's body on its way to the file that `to` names."""

    def __init__(self, writer: Writer, to: str) -> None:
        self._writer, self._wanted, self._to = writer, to, writer.destination(to)
        self._path = writer.folder / self._to
        self._address = running_step.get().address
        self._replacement: Replacement | None = None
        with self._reporting():
            writer.check(self._path, self._address)
        remove_stray_parts(self._path)

    async def save(self, request: HttpRequest, response: aiohttp.ClientResponse) -> Json:
        with self._reporting():
            self._replacement = replacement = Replacement(self._path)
            async with contextlib.aclosing(pieces_of(response)) as pieces:
                async for piece in pieces:
                    replacement.file.write(piece)
            await asyncio.to_thread(replacement.sync)
            return {"path": self._to, "bytes": replacement.file.tell()}

    def publish(self) -> None:
        assert self._replacement is not None
        with self._reporting():
            self._writer.publish(self._replacement, self._address)
        if self._to != self._wanted:
            logging.getLogger("fanfold").warning("a trial replaces no file, so %s is beside %s", self._to, self._wanted)

    def close(self) -> None:
        if self._replacement is not None:
            self._replacement.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientError:  # Some of these are an OSError too.
            raise
        except OSError as error:
            raise _failure(f"cannot save the response as {self._path}: {error.strerror}; check `to`") from None
        except Unusable as error:
            raise _failure(f"cannot save the response: {self._path} {error.reason}") from None


def _full(response: aiohttp.ClientResponse, body: Json) -> Json:
    headers = {name.lower(): printable(", ".join(response.headers.getall(name))) for name in response.headers}
    return {"status": response.status, "headers": headers, "body": body}


def _failure(message: str, *, is_retryable: bool = False) -> StepError:
    return StepError("HttpError", printable(message), is_retryable=is_retryable)


def _unusable(request: HttpRequest, response: aiohttp.ClientResponse, reason: str) -> StepError:
    error = _failure(f"the response to {request} {reason}")
    error.details["status"] = response.status
    return error


async def _status_error(request: HttpRequest, response: aiohttp.ClientResponse) -> StepError:
    body = bytearray()
    with contextlib.suppress(aiohttp.ClientError, BadCompression):  # The status says more than a broken body does.
        await _read_past(4 * _QUOTE_LENGTH, response, body)  # A character has up to four bytes.
    status = response.status
    # A proxy's page may quote the login that it refused.
    quote = _PROXY_LOGIN if status == 407 else start_of(body.decode(errors="replace"), _QUOTE_LENGTH).strip()
    headline = f"{request} answered {status} {response.reason or ''}".rstrip()
    # With a key, 409 says that an earlier attempt is still being worked on.
    is_retryable = _may_pass(status) or (status == 409 and request.has_key)
    error = _failure(f"{headline}: {quote}" if quote else headline, is_retryable=is_retryable)
    error.status = error.details["status"] = status
    error.retry_after = wait_in_headers(response.headers)
    return error


def _may_pass(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _transport_error(request: HttpRequest, error: Exception) -> StepError:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return _failure(
            f"{request} failed: the server's certificate is not trusted ({error.certificate_error}); "
            "to trust your own authority, set SSL_CERT_FILE"
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        reason = os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else str(cause)
        if isinstance(error, aiohttp.ClientProxyConnectionError):
            reason = f"the proxy {error.host}:{error.port} cannot be reached ({reason}); {_AVOID_PROXY}"
        return _failure(f"{request} could not connect: {reason}", is_retryable=True)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        fix = _PROXY_LOGIN if error.status == 407 else _AVOID_PROXY
        message = f"{request} could not connect: the proxy answered {error.status}; {fix}"
        return _failure(message, is_retryable=_may_pass(error.status))
    if isinstance(error, aiohttp.ClientResponseError):
        if error.message.startswith(("Too many headers", "Got more than")):  # aiohttp has no class for these.
            return _failure(f"the response to {request} has too many headers, or one that is too long")
        return _failure(f"the response to {request} is not valid HTTP; check the URL's scheme and port")
    if isinstance(error, ValueError):
        return _failure(f"{request} cannot be sent: {error}")
    return _failure(f"{request} lost its connection before the whole response had come", is_retryable=True)
