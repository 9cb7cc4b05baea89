"""When a schedule fires."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from cronsim import CronSim

from tasks.definitions import Schedule


def explain(cron: str) -> str:
    return CronSim(cron, datetime.now(UTC)).explain()


def upcoming(schedule: Schedule, count: int = 5, after: datetime | None = None) -> list[datetime]:
    """The next firings, in UTC."""
    return [] if schedule.paused else list(islice(_firings(schedule, after or datetime.now(UTC)), count))


def _firings(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    zone, after = ZoneInfo(schedule.zone), after.astimezone(UTC)
    if schedule.start and schedule.start > after.astimezone(zone).date():
        after = datetime.combine(schedule.start, time(), zone).astimezone(UTC) - timedelta(seconds=1)
    for local in CronSim(schedule.cron, after.astimezone(zone)):
        if schedule.end and local.date() > schedule.end:
            return
        # Asked during the second pass of a repeated hour, cronsim answers with a time in the first.
        if (firing := local.astimezone(UTC)) > after:
            yield firing
