import sqlite3
from contextlib import closing
from pathlib import Path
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

    def run(self, settings: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
        try:
            with closing(sqlite3.connect(folder / settings["database"])) as database, database:
                database.row_factory = sqlite3.Row
                return [dict(row) for row in database.execute(settings["query"], settings.get("params", {}))]
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError) as error:
            raise Fatal(str(error)) from None  # Unlike a locked database, these would only happen again.
