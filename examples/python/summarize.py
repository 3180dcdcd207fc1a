"""Summarize documents a paragraph at a time, with one HTTP client and one rate limit for them all.

python summarize.py MODEL_URL 'notes/*.txt'
"""

import asyncio
import sys
from pathlib import Path

import aiohttp

import fanfold
from fanfold import Flow, Pool, gather

MODEL = Pool("model", rate="20/s")


def split(path: Path) -> list[str]:
    return [chunk for chunk in path.read_text(encoding="utf-8-sig").split("\n\n") if chunk.strip()]


async def ask_model(chunk: str) -> str:
    client: aiohttp.ClientSession = fanfold.current_step().resources
    async with client.post("/summarize", json={"text": chunk}) as response:
        return str((await response.json())["summary"])


def append(summary: str, part: str) -> str:
    return f"{summary} {part}".strip()


def summarize(path: Flow[Path]) -> Flow[tuple[Path, str]]:
    parts = path.then(split).map(ask_model, pool=MODEL, retries=3, timeout="60s")
    return gather(path, parts.reduce(append, ""))


async def main(model_url: str, pattern: str) -> None:
    async with aiohttp.ClientSession(model_url, raise_for_status=True) as client:
        run = await fanfold.arun(Flow.paths(pattern).each(summarize), resources=client)
    for path, summary in run.output:
        print(f"{path.name}: {summary}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
