"""Chooses a request's proxy from the environment. aiohttp's `trust_env` would also send the logins in `~/.netrc`."""

import contextlib
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.request import getproxies_environment

from yarl import URL

from fanfold.steps.http.request import basic_login, parse_url
from fanfold.steps.settings import BadSetting


class Proxy(NamedTuple):
    url: URL
    """Never holds a password: that is in `headers`."""
    headers: dict[str, str]


class Proxies:
    """What the variables said when this was made."""

    def __init__(self) -> None:
        self._variables = getproxies_environment()
        self._exceptions = self._variables.get("no", "").lower().replace(",", " ").split()

    def choose(self, url: URL) -> Proxy | None:
        name = url.scheme if url.scheme in self._variables else "all"
        if name not in self._variables or any(_covers(exception, url) for exception in self._exceptions):
            return None
        written = self._variables[name].strip()
        with contextlib.suppress(BadSetting):
            proxy, login = parse_url(written if "://" in written else f"http://{written}")
            if "@" not in proxy.raw_path_qs and "#" not in written:  # Or a part of the password was taken for the host.
                return Proxy(proxy.origin(), {"Proxy-Authorization": basic_login(login)} if login else {})
        raise BadSetting(
            f"{name.upper()}_PROXY is not the URL of an HTTP proxy; write it like http://user:password@host:3128, "
            f"with the password percent-encoded, or add {url.host} to NO_PROXY"
        )


def _covers(exception: str, url: URL) -> bool:
    """Whether an entry of `NO_PROXY` names the URL's host, a domain above it, or a network that holds it."""
    host = (url.raw_host or "").rstrip(".")
    name = exception.removesuffix(f":{url.port}").strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        return name == "*" or f".{host}".endswith(f".{name.lstrip('*').strip('.')}")
    try:
        return address in ip_network(name, strict=False)
    except ValueError:
        return name == "*"
