import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any

from fanfold import Fatal
from fanfold.plugins import StepSettings, StepType, kinds, optional, required


class SqlStep(StepType):
    class Settings(StepSettings):
        """Runs one SQL statement on SQLite, and gives its rows."""

        database: kinds.Path = required("The database's file.")
        # Literal text cannot hold {{ }}, so data reaches the statement only as bound parameters.
        query: kinds.LiteralText = required("The statement, with :name for each value.")
        params: kinds.Members = optional("The value for each :name.")

    async def run(self, settings: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
        given_up = Event()
        try:
            return await asyncio.to_thread(execute, folder / settings["database"], settings, given_up)
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError) as error:
            raise Fatal(str(error)) from None  # Unlike a locked database, these would only happen again.
        finally:
            given_up.set()  # After a timeout or a cancel, this interrupts a long statement.


def execute(path: Path, settings: dict[str, Any], given_up: Event) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(path)) as database, database:
        database.row_factory = sqlite3.Row
        database.set_progress_handler(given_up.is_set, 1000)
        return [dict(row) for row in database.execute(settings["query"], settings.get("params", {}))]
