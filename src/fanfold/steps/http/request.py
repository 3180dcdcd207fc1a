"""Turns an `http` step's settings into a request, and a redirect into the next one."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode, urljoin

from yarl import URL

from fanfold.base.text import start_of
from fanfold.base.values import Json, encode, kind_of
from fanfold.steps.current import running_step
from fanfold.steps.http.bodies import ACCEPTED_ENCODINGS
from fanfold.steps.secrets.pieces import basic_header_of
from fanfold.steps.settings import BadSetting, as_text, value_or

_URL = re.compile(r"(https?://)(?:([^/?#]*)@)?([^/?#\s\\]+)((?:[/?][^#]*)?)(?:#.*)?", re.I | re.S)
_NEEDS_ENCODING = re.compile(r"[^A-Za-z0-9\-._~!$&'()*+,;=:@/?\[\]%]+|%(?![0-9A-Fa-f]{2})")
_PASSWORD = re.compile(r":(?!//).*@", re.S)
_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+\-.^_`|~]+")
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_FORM = "application/x-www-form-urlencoded"
_KEY = "idempotency-key"


@dataclass(slots=True)
class HttpRequest:
    method: str
    url: URL
    """Never holds a password: that is in `headers`."""
    headers: dict[str, str]
    body: bytes | None = None
    content_type: str | None = None
    """Sent unless `headers` has one."""

    def __str__(self) -> str:
        return f"{self.method} {start_of(str(self.url), 300)}"

    @property
    def has_key(self) -> bool:
        return bool(_header(self.headers, _KEY))

    def all_headers(self) -> dict[str, str]:
        defaults = {"Accept-Encoding": ACCEPTED_ENCODINGS, "Content-Type": self.content_type}
        absent = {name: value for name, value in defaults.items() if value and _header(self.headers, name) is None}
        return self.headers | absent

    def redirected(self, status: int, location: str) -> "HttpRequest":
        try:
            url, login = parse_url(urljoin(str(self.url), location))
        except (BadSetting, ValueError):
            raise BadSetting(f"{self} was redirected to {_shown(location)}, not an http(s) URL") from None
        redirect = f"{self} was redirected by a {status} to {start_of(str(url), 300)}"
        if (self.url.scheme, url.scheme) == ("https", "http"):
            raise BadSetting(f"{redirect}, which is not encrypted; if that is safe, write that address in `url`")
        if self.method == "POST" and (status == 301 or (status == 302 and _is_respelling(self.url, url))):
            raise BadSetting(f"{redirect}, which would turn it into a GET with no body; write that address in `url`")
        is_same_origin = (url.scheme, url.host, url.port) == (self.url.scheme, self.url.host, self.url.port)
        holds_secret = running_step.get().holds_secret
        # The key goes wherever the body does, since that is where a repeat would do harm.
        kept = {n: v for n, v in self.headers.items() if is_same_origin or (n.lower() == _KEY and not holds_secret(v))}
        headers = _with_login(kept, login)
        if (status == 303 and self.method != "HEAD") or (status == 302 and self.method == "POST"):
            return HttpRequest(
                "GET", url, {n: v for n, v in headers.items() if n.lower() not in ("content-type", _KEY)}
            )
        if self.body and not is_same_origin and holds_secret(self.body.decode()):
            raise BadSetting(
                f"{redirect}, which would take a secret in its body to another origin; "
                "if you trust that address, write it in `url`"
            )
        return replace(self, url=url, headers=headers)


def _is_respelling(old: URL, new: URL) -> bool:
    """A 302 mostly means "done, see there". One that only adds https, www or a final slash means "not done"."""
    places = {((url.host or "").removeprefix("www."), url.path.rstrip("/"), url.query_string) for url in (old, new)}
    return len(places) == 1 and (old.scheme, old.host, old.path) != (new.scheme, new.host, new.path)


def build_request(settings: dict[str, Json]) -> HttpRequest:
    """Raise `BadSetting` unless the settings make a request."""
    written_url = settings.get("url")
    if not isinstance(written_url, str):
        raise BadSetting(f"`url` must be text, but it is {kind_of(written_url)}")
    url, login = parse_url(written_url, _encode_fields(value_or(settings, "query", {}), "query"))
    written_headers = value_or(settings, "headers", {})
    headers = _with_login(_headers(written_headers), login)
    body, content_type = _body(settings, headers)
    method = value_or(settings, "method", "GET" if body is None else "POST")
    if not _TOKEN.fullmatch(method):
        raise BadSetting(f"`method` must be a word such as GET or POST, not {start_of(method, 80)!r}")
    if method.upper() in ("POST", "PATCH") and _KEY not in map(str.lower, written_headers):
        headers["Idempotency-Key"] = running_step.get().idempotency_key
    return HttpRequest(method.upper(), url, headers, body, content_type)


def parse_url(text: str, query: str = "") -> tuple[URL, str | None]:
    """Return the URL and, apart from it, its `user:password`."""
    if not (match := _URL.fullmatch(text.strip())):
        raise BadSetting(f"`url` must be http:// or https:// and then a host, but it is {_shown(text)}")
    scheme, login, host, target = match.groups()
    # yarl would also decode what it thinks needless, and so break signed URLs.
    target = _NEEDS_ENCODING.sub(lambda found: quote(found[0], errors="surrogateescape"), target)
    if query:
        target += ("?" if "?" not in target else "" if target.endswith(("?", "&")) else "&") + query
    try:
        return URL(f"{URL(scheme + host)}{target}", encoded=True), login
    except ValueError:
        raise BadSetting(f"`url` has a host or port that is not valid: {_shown(text)}") from None


def _shown(url: str) -> str:
    return repr(start_of(_PASSWORD.sub(":***@", url), 300))


def _encode_fields(fields: dict[str, Json], setting: str) -> str:
    if not fields:
        return ""
    pairs = [
        (name, as_text(member, f"{setting}.{name}"))
        for name, value in fields.items()
        for member in (value if isinstance(value, list) else [value])
        if member is not None
    ]
    return urlencode(pairs, quote_via=quote, errors="surrogateescape")


def _headers(written: dict[str, Json]) -> dict[str, str]:
    headers = {}
    for name, value in written.items():
        if not _TOKEN.fullmatch(name):
            raise BadSetting(f"{start_of(name, 80)!r} is not a header's name; use letters, digits and -")
        # The body's true length is always sent: other framing would cut it short, or hang.
        if value is not None and name.lower() not in ("content-length", "transfer-encoding"):
            headers[name] = as_text(value, f"headers.{name}")
            if _NOT_IN_A_HEADER.search(headers[name]):
                raise BadSetting(
                    f"`headers.{name}` holds a line break or another control character; "
                    "remove it, for example with .trim()"
                )
    return headers


def _header(headers: dict[str, str], name: str) -> str | None:
    return next((value for key, value in headers.items() if key.lower() == name.lower()), None)


def _with_login(headers: dict[str, str], login: str | None) -> dict[str, str]:
    if not login or _header(headers, "authorization") is not None:
        return headers
    return {**headers, "Authorization": basic_login(login)}


def basic_login(login: str) -> str:
    """Return the value of the header that says a URL's `user:password`."""
    return f"Basic {basic_header_of(login)}"


def _body(settings: dict[str, Json], headers: dict[str, str]) -> tuple[bytes | None, str | None]:
    body = settings.get("body")
    if "json" in settings:
        if body is not None:
            raise BadSetting("a request has one body; give `json` or `body`, not both")
        return encode(settings["json"]), "application/json"
    if body is None:
        return None, None
    if isinstance(body, dict) and (_header(headers, "content-type") or "").lower().startswith(_FORM):
        return _encode_fields(body, "body").encode(), _FORM
    if isinstance(body, dict | list):
        raise BadSetting(
            f"`body` must be text, but it is {kind_of(body)}; use `json` to send JSON, "
            f"or the header Content-Type: {_FORM} to send an object as a form"
        )
    return as_text(body, "body").encode(), "text/plain; charset=utf-8"
