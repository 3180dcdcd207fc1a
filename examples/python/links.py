"""Follow the links of a site, visiting each of its pages once, and list those that are broken.

python links.py START_URL
"""

import re
import sys
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import urlopen

import fanfold


@dataclass
class Page:
    url: str
    status: int
    links: set[str]


def visit(url: str) -> Page:
    try:
        with urlopen(url, timeout=30) as response:
            text = response.read().decode(errors="replace")
    except HTTPError as error:
        return Page(url, error.code, set())
    links = {urljoin(url, link) for link in re.findall(r'href="([^"#]+)', text)}
    return Page(url, 200, {link for link in links if link.startswith(urljoin(url, "/"))})


for page in fanfold.map(visit, [sys.argv[1]], more=lambda page: page.links, limit=10_000, concurrency=8):
    if page.status != 200:
        print(page.status, page.url)
