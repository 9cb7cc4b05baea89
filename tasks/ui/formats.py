"""Numbers, sizes and times as people read them."""

from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.html import format_html

from engine import words

NOTHING = "\N{EN DASH}"
SPANS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float | str | None) -> str:
    return NOTHING if value is None or isinstance(value, str) else f"{value:,.0f}"


def plural(value: float | str | None, noun: str) -> str:
    return f"{NOTHING} {noun}s" if value is None or isinstance(value, str) else words.plural(value, noun)


def compact(value: float | str | None) -> str:
    if value is None or isinstance(value, str) or abs(value) < 10_000:
        return number(value)
    return _scaled(value, ["", "k", "M", "B", "T"])


def size(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return NOTHING
    return _scaled(value, [" B", " kB", " MB", " GB", " TB"])


def _scaled(value: float, units: list[str]) -> str:
    step = 0
    while abs(value) >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{value:.3g}{units[step]}"


def duration(value: timedelta | float | str | None) -> str:
    if value is None or isinstance(value, str):
        return NOTHING
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return " ".join(part for part in _parts(round(seconds))[:2] if not part.startswith("0 "))


def _parts(seconds: int) -> list[str]:
    parts: list[str] = []
    for unit, length in SPANS:
        count, seconds = divmod(seconds, length)
        if count or parts:
            parts.append(f"{count} {unit}")
    return parts


def when(value: datetime | str | None) -> str:
    """A time in the user's zone. The year is left out while it is this one."""
    if not isinstance(value, datetime):
        return NOTHING
    local = timezone.localtime(value)
    year = "" if local.year == timezone.localtime().year else f" {local.year}"
    return _time(local, f"{local.day} {local:%b}{year}, {local:%H:%M:%S}")


def ago(value: datetime | str | None) -> str:
    """How far a time is from now, in either direction."""
    if not isinstance(value, datetime):
        return NOTHING
    seconds = round((timezone.now() - value).total_seconds())
    if 0 <= seconds < 60:
        return _time(value, "just now")
    span = _parts(abs(seconds))[0]
    return _time(value, f"{span} ago" if seconds > 0 else f"in {span}")


def _time(value: datetime, text: str) -> str:
    local = timezone.localtime(value)
    full = f"{local:%A} {local.day} {local:%B %Y, %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(timespec="seconds"), full, text)
