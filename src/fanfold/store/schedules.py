"""How far each schedule has got. This is kept apart from the runs, which may be pruned."""

from dataclasses import dataclass
from typing import Literal

from fanfold.document.model import Schedule
from fanfold.store.database import Database

Miss = Literal["skipped", "failed"]


@dataclass(slots=True)
class ScheduleRecord:
    name: str
    folder: str
    """Where a server last found it."""
    cron: str
    timezone: str
    settled: int
    """No time up to this one is still to be started. It never goes back, even if a clock does."""
    last_time: int | None
    last_run: str | None
    missed_time: int | None
    missed_as: Miss | None
    missed_reason: str | None

    @property
    def schedule(self) -> Schedule | None:
        """None once it has been withdrawn."""
        return Schedule(self.cron, self.timezone) if self.cron else None


def read(database: Database) -> dict[str, ScheduleRecord]:
    return {row[0]: ScheduleRecord(*row) for row in database.query("SELECT * FROM schedules")}


def declare(database: Database, name: str, folder: str, schedule: Schedule, now: float) -> None:
    """If the schedule is new, or has other times than it had, those before now are not missed."""
    row = name, folder, schedule.cron, schedule.timezone, int(now), *[None] * 5
    changes = """folder = excluded.folder, cron = excluded.cron, timezone = excluded.timezone, settled = CASE
        WHEN schedules.cron = excluded.cron AND schedules.timezone = excluded.timezone
        OR schedules.settled > excluded.settled THEN schedules.settled ELSE excluded.settled END"""
    database.write(lambda: database.insert("schedules", [row], f"ON CONFLICT (name) DO UPDATE SET {changes}"))


def withdraw(database: Database, record: ScheduleRecord) -> None:
    """The row stays, so that a schedule that comes back repeats no time."""
    database.write(lambda: _settle(database, record, record.settled, cron=""))


def mark_started(database: Database, record: ScheduleRecord, time: int, run_id: str) -> bool:
    """Call this in the transaction that records the run, so that a crash leaves both or neither."""
    return _settle(database, record, time, last_time=time, last_run=run_id)


def mark_missed(database: Database, record: ScheduleRecord, time: int, kind: Miss, reason: str) -> bool:
    return database.write(
        lambda: _settle(database, record, time, missed_time=time, missed_as=kind, missed_reason=reason)
    )


def _settle(database: Database, record: ScheduleRecord, time: int, **columns: object) -> bool:
    """Return False, and change nothing, if another server has got further since the record was read."""
    changes = "".join(f", {column} = ?" for column in columns)
    sql = f"UPDATE schedules SET settled = ?{changes} WHERE name = ? AND settled = ? RETURNING 1"
    return bool(database.query(sql, time, *columns.values(), record.name, record.settled))
