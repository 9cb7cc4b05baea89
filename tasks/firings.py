"""When a schedule fires."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Protocol
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError


class Timetable(Protocol):
    """`start` and `end` are days in the zone, and both count."""

    @property
    def cron(self) -> str: ...
    @property
    def zone(self) -> str: ...
    @property
    def start(self) -> date | None: ...
    @property
    def end(self) -> date | None: ...
    @property
    def paused(self) -> bool: ...


def check_cron(cron: str) -> str:
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(
            f"{cron!r} is not a cron expression ({str(error).lower()}). "
            "Give minute, hour, day, month and weekday, such as 0 3 * * *"
        ) from None
    except StopIteration:
        raise ValueError(f"the cron expression {cron!r} never fires") from None
    return cron


def explain(cron: str) -> str:
    return CronSim(cron, datetime.now(UTC)).explain()


def upcoming(schedule: Timetable, count: int = 5, after: datetime | None = None) -> list[datetime]:
    """The next firings, in UTC."""
    return [] if schedule.paused else list(islice(_firings(schedule, after or datetime.now(UTC)), count))


def _firings(schedule: Timetable, after: datetime) -> Iterator[datetime]:
    zone, after = ZoneInfo(schedule.zone), after.astimezone(UTC)
    if schedule.start and schedule.start > after.astimezone(zone).date():
        after = datetime.combine(schedule.start, time(), zone).astimezone(UTC) - timedelta(seconds=1)
    for local in CronSim(schedule.cron, after.astimezone(zone)):
        if schedule.end and local.date() > schedule.end:
            return
        # Asked during the second pass of a repeated hour, cronsim answers with a time in the first.
        if (firing := local.astimezone(UTC)) > after:
            yield firing
