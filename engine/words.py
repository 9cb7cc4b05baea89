"""Counts and lists as messages give them."""

from collections.abc import Sequence

MAX_LISTED = 10


def plural(count: float, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,.15g} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = MAX_LISTED) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
