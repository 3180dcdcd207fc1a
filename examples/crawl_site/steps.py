from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit


class Links(HTMLParser):
    def __init__(self):
        super().__init__()
        self.targets = []

    def handle_starttag(self, tag, attrs):
        self.targets += [value for name, value in attrs if tag == "a" and name == "href" and value]


def find_links(path: str, html: str):
    """Return the paths that a page links to on its own site."""
    parser = Links()
    parser.feed(html)
    urls = [urlsplit(urljoin(path, target)) for target in parser.targets]
    return {"path": path, "links": [url.path for url in urls if not url.scheme and not url.netloc]}
