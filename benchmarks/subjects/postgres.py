"""fanfold as in its own subject, but with its runs in a PostgreSQL server that this starts."""

import asyncio

import fanfold
from benchmarks.subjects import harness
from benchmarks.subjects.fanfold import Subject
from tests.support import postgres

_ON_DISK = "/var/tmp"
"""The server may run as another user, who cannot reach the scratch folder. And /tmp may be in memory."""


async def main(url: str) -> harness.Figures:
    def stored_bytes() -> int:
        return int(postgres.sql(url, "SELECT pg_database_size(current_database())")[0][0])

    async with fanfold.Engine(url) as engine:
        return await Subject(engine, stored_bytes).measure(*harness.asked())


if __name__ == "__main__":
    with postgres.running(_ON_DISK) as server:
        figures = asyncio.run(main(server.url()))
    harness.report(figures)
