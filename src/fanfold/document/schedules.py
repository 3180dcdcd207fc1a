"""Reads a workflow's `schedule`, and works out its times, which are whole seconds since the epoch."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from fanfold.base.values import Json, encode, kind_of, preview
from fanfold.document.findings import Findings
from fanfold.document.inputs import input_problems
from fanfold.document.kinds import Unfit
from fanfold.document.model import SCHEDULE, Schedule
from fanfold.document.settings import Settings, optional, read_settings, required
from fanfold.document.spelling import quote
from fanfold.errors import did_you_mean

_DEFAULT_ZONE = "UTC"
"""Not the machine's, on which two servers might disagree."""
_FIVE_FIELDS = 'write minute, hour, day of month, month and day of week, like "0 2 * * *" for 02:00 each day'
_NICKNAMES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_FIELDS = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "1 to 31 (a day that the month has) or L for the last",
    "month": "1 to 12 or JAN to DEC",
    "day-of-week": "0 to 7 or SUN to SAT",
}


def _cron(value: Json) -> str:
    from cronsim import CronSim, CronSimError

    if type(value) is not str:
        raise Unfit(f"it is {kind_of(value)}, not a cron line", _FIVE_FIELDS)
    if meant := _NICKNAMES.get(value.strip().lower().removeprefix("@")):
        raise Unfit(f"{quote(value)} is not a cron line", f'write "{meant}"')
    if len(fields := value.split()) != len(_FIELDS):
        raise Unfit(f"{quote(value)} does not have five fields", _FIVE_FIELDS)
    try:
        next(CronSim(value, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        if (field := str(error).removeprefix("Bad ")) not in _FIELDS:
            raise Unfit(f"{quote(value)} is not a cron line", _FIVE_FIELDS) from None
        fix = f"write {_FIELDS[field]}, or *, a list like 1,3, a range like 1-5 or a step like */2"
        raise Unfit(f"{quote(value)} has a bad {field.replace('-', ' ')}", fix) from None
    except StopIteration:
        raise Unfit(f"{quote(value)} names no day that ever comes", "change its days or its months") from None
    return " ".join(fields)


def _timezone(value: Json) -> Json:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        # This one is whatever the machine is set to.
        if type(value) is str and value != "localtime" and ZoneInfo(value):
            return value
    except (LookupError, ValueError, OSError):
        pass
    zones, word = sorted(available_timezones() - {"localtime"}), str(value)[:100].replace(" ", "_")
    of_city = [zone for zone in zones if zone.casefold().endswith(f"/{word.casefold()}")]
    fix = f"did you mean '{of_city[0]}'?" if of_city else did_you_mean(word, zones)
    raise Unfit(f"{preview(value)} is not a time zone", fix or "write a name such as Europe/Oslo or UTC")


_TEXT = WithJsonSchema({"type": "string", "minLength": 1})


class ScheduleSettings(Settings):
    cron: Annotated[Any, PlainValidator(_cron), _TEXT] = required(
        'Minute, hour, day of month, month and day of week, like "0 2 * * *".'
    )
    timezone: Annotated[Any, PlainValidator(_timezone), _TEXT] = optional(
        "The time zone of the cron line, like Europe/Oslo.", _DEFAULT_ZONE
    )
    input: Any = optional("The input of each run.")


def read_schedule(written: Json, findings: Findings) -> Schedule | None:
    """Call this once the document's inputs have been read."""
    if type(written) is not dict:
        message = f"`{SCHEDULE}` is {kind_of(written)}, not a mapping"
        findings.add((SCHEDULE,), message, 'write it like {cron: "0 2 * * *", timezone: Europe/Oslo}')
        return None
    settings = read_settings(ScheduleSettings, written, (SCHEDULE,), "the schedule", findings)
    value, location = settings.get("input"), (SCHEDULE, "input")
    for message, fix in input_problems(findings.document.inputs, value, "`schedule.input`"):
        findings.add(location, f"in the schedule, {message}", fix)
    if b"{{" in (text := encode(value)) and any(part.lstrip().startswith(b"$") for part in text.split(b"{{")[1:]):
        message = "`schedule.input` is taken as it is written, so its {{ }} is not worked out"
        findings.add(location, message, "write the expression in a node", is_warning=True)
    if "cron" not in settings:
        return None
    return Schedule(settings["cron"], settings.get("timezone", _DEFAULT_ZONE), value)


def times_after(schedule: Schedule, after: float) -> Iterator[int]:
    from zoneinfo import ZoneInfo

    from cronsim import CronSim

    for time in CronSim(schedule.cron, datetime.fromtimestamp(after, ZoneInfo(schedule.timezone))):
        # From within an hour that comes twice, cronsim may give a time of the first.
        if time.timestamp() > after:
            yield int(time.timestamp())


def latest_time(schedule: Schedule, after: float, until: float) -> int | None:
    """This looks forwards from ever further back. Going backwards, cronsim skips times where the clocks change."""
    start, seconds = until, 60
    while start > after:
        start, seconds = max(after, until - seconds), seconds * 4
        if times := list(takewhile(lambda time: time <= until, times_after(schedule, start))):
            return times[-1]
    return None
