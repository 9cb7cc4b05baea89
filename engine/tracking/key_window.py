"""One incremental key: its highest value, and the floor from which the next run reads again."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from engine.casts import fit, is_number, type_name
from engine.errors import LoadError
from engine.source import Floor
from engine.text import is_text

TIME_WINDOW = timedelta(hours=1)
NUMBER_WINDOW = 10_000

_ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_EARLIEST = datetime(2, 1, 1)
_PARSERS = {"int": int, "float": float, "Decimal": Decimal, "date": date.fromisoformat}


def dump(value: Floor | None) -> list[str] | None:
    return None if value is None else [type(value).__name__, str(value)]


def parse(saved: list[str] | None) -> Floor | None:
    return None if saved is None else _PARSERS.get(saved[0], datetime.fromisoformat)(saved[1])  # type: ignore[operator]


def comparable(name: str, values: pa.Array) -> pa.Array:
    """Times become plain UTC. Text counts only as an ISO 8601 time: the order of other text says nothing of its age."""
    kind = values.type
    if is_text(kind):
        return _times_in(values)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return values.cast(pa.timestamp("us"), safe=False)
    if is_number(kind):
        return pc.if_else(pc.is_finite(values), values, None) if pa.types.is_floating(kind) else values
    if pa.types.is_null(kind):
        return values
    raise LoadError(f"The incremental key {name} is {type_name(kind)}. Choose a time, a date or a number.")


def _times_in(text: pa.Array) -> pa.Array:
    text = pc.if_else(pc.match_substring_regex(text, _ISO_TIME), text, None)
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    zoned = pc.match_substring_regex(text, _ZONED)
    instants, _ = fit(pc.if_else(zoned, text, None), pa.field("", pa.timestamp("us", "UTC")))
    plain, _ = fit(pc.if_else(zoned, None, text), pa.field("", pa.timestamp("us")))
    return pc.coalesce(instants.cast(plain.type), plain)


def _plain(moment: Floor) -> Floor:
    if isinstance(moment, datetime):
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return datetime.combine(moment, datetime.min.time()) if isinstance(moment, date) else moment


def at_or_past(values: pa.Array, floor: Floor | None) -> pa.Array:
    """NULL where the value is. With no floor, or one of another kind than the column now has, every value is."""
    if floor is None or isinstance(floor, date) != pa.types.is_timestamp(values.type):
        return pc.if_else(values.is_valid(), True, None)
    if pa.types.is_integer(values.type) and isinstance(floor, int):
        values = values.cast(pa.decimal128(20, 0)) if values.type == pa.uint64() else values.cast(pa.int64())
        return pc.greater_equal(values, floor if values.type == pa.int64() else Decimal(floor))
    if pa.types.is_decimal(values.type):
        return pc.greater_equal(values.cast(pa.decimal256(76, values.type.scale)), Decimal(int(floor)))  # type: ignore[arg-type]
    return pc.greater_equal(values, float(floor) if isinstance(floor, int | Decimal) else _plain(floor))


@dataclass
class KeyWindow:
    """`value` and `floor` only rise, since the rows below a floor have no digests to be recognised by."""

    name: str
    kind: pa.DataType
    value: Floor | None
    floor: Floor | None

    def advance(self, values: pa.Array, now: datetime, open_for: timedelta) -> None:
        if pa.types.is_timestamp(values.type):
            # A date in the future must not hide the rows that come before it.
            values = values.filter(pc.and_(pc.less_equal(values, _plain(now)), pc.greater(values, _EARLIEST)))
        if (highest := pc.max(values).as_py()) is None:
            return
        highest = self._as_column(highest)
        if not self._is_above(self.value, highest):
            self.value = highest
        if not self._is_above(self.floor, floor := self.floor_under(highest, open_for)):
            self.floor = floor

    def floor_under(self, value: Floor, open_for: timedelta = timedelta()) -> Floor:
        if isinstance(value, date):
            # A transaction that is still open may hold keys as old as itself.
            return self._as_column(_plain(value) - TIME_WINDOW - open_for)  # type: ignore[operator]
        return value - NUMBER_WINDOW if isinstance(value, float) else max(int(value) - NUMBER_WINDOW, -(2**63))

    def read_value(self, text: str) -> Floor:
        with suppress(ValueError, ArithmeticError):
            if not is_number(self.kind):
                return self._as_column(_plain(datetime.fromisoformat(text.strip())))
            if (number := Decimal(text)).is_finite() and abs(number) < self._limit:
                return int(number) if number == int(number) else number
        example = "a number that it can hold" if is_number(self.kind) else "a time such as 2027-01-31 08:00"
        raise LoadError(f"{text!r} is no value for {self.name}. Give {example}.")

    @property
    def _limit(self) -> int:
        return 2**63 if pa.types.is_signed_integer(self.kind) else 10**38

    def _as_column(self, value: Floor) -> Floor:
        if isinstance(value, datetime) and pa.types.is_date(self.kind):
            return value.date()
        if isinstance(value, datetime) and getattr(self.kind, "tz", None):
            return value.replace(tzinfo=UTC)
        return value

    @staticmethod
    def _is_above(old: Floor | None, new: Floor) -> bool:
        return old is not None and isinstance(old, date) == isinstance(new, date) and _plain(old) > _plain(new)  # type: ignore[operator]
