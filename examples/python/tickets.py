"""Close every open ticket of a paged API, starting on each page as soon as it is in.

python tickets.py API_URL
"""

import json
import sys
from urllib.parse import urlencode
from urllib.request import urlopen

import fanfold
from fanfold import Flow

API = sys.argv[1]


def open_tickets(cursor: str | None) -> tuple[list[int], str | None]:
    with urlopen(f"{API}/tickets?{urlencode({'after': cursor or ''})}", timeout=30) as response:
        page = json.load(response)
    return page["ids"], page["next"]


def close(ticket: int) -> int:
    with urlopen(f"{API}/tickets/{ticket}/close", data=b"", timeout=30):
        return ticket


closed = Flow.pages(open_tickets, retries=3).map(close, concurrency=8)
print(len(fanfold.run(closed, run_id="tickets").output), "closed")
