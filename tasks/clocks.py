from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import available_timezones


def meanings(time: datetime, zone: tzinfo) -> list[datetime]:
    """The instant at which the zone's clocks show a time; or two, where a clock change repeats or skips it."""
    spelled = (time.replace(tzinfo=zone, fold=fold).isoformat() for fold in (0, 1))
    # Fixed offsets, since two times in one zone that differ only in `fold` compare as equal.
    return [datetime.fromisoformat(each) for each in dict.fromkeys(spelled)]


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})
