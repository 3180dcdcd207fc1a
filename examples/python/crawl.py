"""Fetch pages in parallel. Kill it and start it again, and it fetches only those that are missing.

python crawl.py urls.txt
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import fanfold


@dataclass
class Page:
    url: str
    size: int


def fetch(url: str) -> Page:
    with urlopen(url, timeout=30) as response:
        return Page(url, len(response.read()))


urls = Path(sys.argv[1]).read_text(encoding="utf-8-sig").split()
for page in fanfold.map(fetch, urls, concurrency=8, retries=3, run_id="crawl"):
    print(page.size, page.url)
