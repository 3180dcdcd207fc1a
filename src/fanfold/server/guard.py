"""What every request passes before any route sees it: its host, its origin, its token and its size."""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fanfold.base import limits
from fanfold.server import health
from fanfold.server.access import Tokens
from fanfold.server.responses import error_response

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "font-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_BUILT_FILE = re.compile(r"/assets/\w+-[\w-]{8}\.\w+")
"""Its name holds a hash of its content, so a browser need never fetch or compile it again."""
_KEPT_FOR_GOOD = {"Cache-Control": "max-age=31536000, immutable"}
_TOO_LARGE = f"a request's body can be up to {limits.REQUEST_BYTES // limits.MB} MB; put large data in an item file"
_ANY_ADDRESS = {"0.0.0.0", "::"}


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, hosts: Collection[str]) -> None:
        self._app = app
        self._tokens = tokens
        self._hosts = {"localhost", "127.0.0.1", "::1", *(_host_name(host) for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limits.REQUEST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_kept = message["status"] == 200 and _BUILT_FILE.fullmatch(scope["path"])
                MutableHeaders(scope=message).update(_HEADERS | _KEPT_FOR_GOOD if is_kept else _HEADERS)
            await send(message)

        return await (self._refusal(scope) or self._app)(scope, receive_within_limit, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        # A load balancer asks by whatever name it has for this machine, or by none, and learns nothing secret.
        if scope["path"] == health.PATH and scope["method"] in ("GET", "HEAD"):
            return None
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # Any web page can point a name of its own at this machine, and then count as the same origin.
        if not self._is_own(_host_name(host)):
            return error_response(403, "this server does not go by that host name; start it with --allow-host NAME")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return error_response(403, "requests from other origins are refused")
        if scope["path"].startswith("/api/"):
            scheme, _, token = headers.get("authorization", "").partition(" ")
            scope["role"] = self._tokens.role_of(token.strip()) if scheme.lower() == "bearer" else None
            if scope["role"] is None:
                message = "a valid token is needed; send the header `Authorization: Bearer TOKEN`"
                return error_response(401, message, headers={"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            return error_response(413, _TOO_LARGE)
        return None

    def _is_own(self, name: str) -> bool:
        if name in self._hosts:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return not self._hosts.isdisjoint(_ANY_ADDRESS)


def _host_name(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0].lower()
    return (host.partition(":")[0] if host.count(":") == 1 else host).lower()
