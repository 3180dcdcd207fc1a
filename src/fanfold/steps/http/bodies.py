"""Gives a response's body, decompressed. Left to do that, aiohttp takes half of a gzip stream for the whole."""

import asyncio
import zlib
from collections.abc import AsyncGenerator

import aiohttp

ACCEPTED_ENCODINGS = "gzip, deflate"

_COMPRESSIONS = frozenset({"gzip", "x-gzip", "deflate", "br", "zstd", "compress"})
"""Servers also write such things as `utf-8` in `Content-Encoding`, and mean no compression by them."""
_PIECE = 64 * 1024


class BadCompression(Exception):
    """A body cannot be decompressed."""


class CutShort(BadCompression):
    """A compressed body stops before its end."""


async def pieces_of(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """The pieces are small, so that a reader can stop at its limit however well the body was compressed."""
    named = ",".join(response.headers.getall("Content-Encoding", ())).lower().split(",")
    encoding = ", ".join(name for name in map(str.strip, named) if name in _COMPRESSIONS)
    stream = None
    async for data in response.content.iter_chunked(_PIECE):
        if not encoding:
            yield data
            continue
        is_full = False
        while data or is_full:
            if stream is None or stream.eof:
                # One stream may follow another, and zeros may pad the last.
                if stream and not (data := data.lstrip(b"\0") if "gzip" in encoding else data):
                    break
                stream = zlib.decompressobj(_window_bits(encoding, data[0]))
            try:
                piece = stream.decompress(data, _PIECE)
            except zlib.error:
                raise BadCompression(f"it is not the {encoding} that its Content-Encoding says") from None
            yield piece
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            if is_full := len(piece) == _PIECE and not stream.eof:
                await asyncio.sleep(0)  # A few bytes can stand for a great many, and other steps must go on meanwhile.
    if encoding and not (stream.eof if stream else _is_meant_to_be_empty(response)):
        raise CutShort(f"its {encoding} data is cut short")


def _window_bits(encoding: str, first_byte: int) -> int:
    if encoding in ("gzip", "x-gzip"):
        return zlib.MAX_WBITS | 16
    if encoding == "deflate":  # Some servers leave out the zlib header, which begins with the method 8.
        return zlib.MAX_WBITS if first_byte & 0xF == 8 else -zlib.MAX_WBITS
    raise BadCompression(f"its Content-Encoding is {encoding}; ask for gzip or deflate in Accept-Encoding")


def _is_meant_to_be_empty(response: aiohttp.ClientResponse) -> bool:
    """Otherwise only the end of the connection has said that no more will come."""
    is_framed = "Content-Length" in response.headers or "Transfer-Encoding" in response.headers
    return is_framed or response.method == "HEAD" or response.status in (204, 205)
