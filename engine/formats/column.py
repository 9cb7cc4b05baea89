"""One column: the type that it gets, and its values in that type."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from engine.casts import fit, type_name
from engine.formats import numbers, times
from engine.formats.chunk import Cells
from engine.formats.options import MAX_DIGITS, Format
from engine.formats.shapes import DATES, NUMBERS, Shape, Size, bare, spelled, wider
from engine.text import as_text

_TYPES = {"empty": pa.null(), "text": pa.string(), "integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_()}
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
# In a column declared as decimal, one huge number does not cost the others their places.
_LEAST_SCALE = 18
_SPECIAL_FLOAT = r"(?i)^(nan|[-+]?inf(inity)?)$"


class Reading(NamedTuple):
    """The type, and the decimal mark or date order by which values are read into it."""

    type: pa.DataType
    kind: str
    way: str = ""

    @property
    def name(self) -> str:
        return type_name(self.type) if self.kind in ("decimal", "stored") else self.kind.replace("empty", "text")


class Known(NamedTuple):
    """What earlier runs found."""

    name: str
    kind: str = "empty"
    whole: int = 0
    scale: int = 0


@dataclass
class Column:
    name: str
    known: Known
    declared: str | None = None
    changed_by: str | None = None
    note: str | None = None
    shape: Shape = field(default_factory=Shape)
    reading: Reading = Reading(pa.null(), "empty")  # noqa: RUF009

    @property
    def declared_kind(self) -> str | None:
        return self.declared and self.declared.partition("(")[0]

    @property
    def is_text(self) -> bool:
        return self.declared == "text" if self.declared else "text" in (self.known.kind, self.shape.kind)

    def size(self, way: str) -> Size:
        return Size(*map(max, self.shape.ways.get(way, Size()), self.known[2:], strict=True))

    def decide(self, way: str) -> None:
        shape, (whole, scale) = self.shape, self.size(way)
        if shape.stored and not self.is_text:
            self.reading = Reading(shape.stored, "stored")
            return
        kind = self.declared_kind or self._inferred(whole, scale)
        if self.declared and "(" in self.declared:
            arrow = pa.decimal128(*map(int, self.declared[len("decimal(") : -1].split(",")))
        elif kind == "decimal":
            arrow = pa.decimal128(MAX_DIGITS, min(scale, max(MAX_DIGITS - whole, _LEAST_SCALE)))
        else:
            arrow = (_TYPES | times.TYPES)[kind]
        self.reading = Reading(arrow, kind, way if kind in (*NUMBERS, *DATES) else "")

    def _inferred(self, whole: int, scale: int) -> str:
        kind, before = self.shape.kind, self.known.kind
        if kind in ("empty", "blank"):
            kind = "text" if (kind, before) == ("blank", "empty") else before
        elif (kind in (*NUMBERS, *DATES) and not self.shape.ways) or (self.shape.only_codes and before == "empty"):
            return "text"
        elif before != "empty":
            kind = wider(kind, before)
        if kind in NUMBERS and whole + scale > MAX_DIGITS:
            return "text"
        return "decimal" if kind == "integer" and scale else kind

    def learned(self) -> Known:
        kind = self.reading.kind
        if self.declared or kind == "stored" or self.shape.kind == "blank":
            return self.known if self.declared != "decimal" else Known(self.name, "empty", *self.size(self.reading.way))
        return Known(self.name, kind, *(self.size(self.reading.way) if kind in NUMBERS else Size()))

    def quickly(self, cells: Cells, options: Format) -> pa.Array | None:
        """The values, if they are in their plainest spelling and teach nothing new."""
        (values, origin), (arrow, kind, way) = cells, self.reading
        if origin == "typed":
            return None
        if kind in DATES and self.shape.kind in DATES and not options.date_format:
            return times.quick_times(values, kind)
        if origin == "string" or self.shape.kind not in NUMBERS or self.shape.only_codes:
            return None
        if kind == "integer":
            return numbers.quick_integers(values)
        if kind == "decimal" and arrow.precision == MAX_DIGITS and (origin == "plain" or len(self.shape.ways) == 1):
            return numbers.quick_decimals(values, "." if origin == "plain" else way, arrow.scale)
        return None

    def convert(self, cells: Cells, options: Format) -> tuple[pa.Array, pa.Array | None]:
        """The values, and which of them the type cannot hold."""
        (values, origin), (arrow, kind, way) = cells, self.reading
        if values.null_count == len(values):
            return pa.nulls(len(values), arrow), None
        if kind == "text":
            return as_text(values) if origin == "typed" else values, None
        if kind == "stored":
            if values.type == arrow:
                return values, None
            typed = fit(values, pa.field("", arrow))[0]
        elif (quick := self.quickly(cells, options)) is not None:
            return quick, None
        else:
            values = bare(values)
            if kind == "boolean":
                found = pc.index_in(pc.utf8_lower(values), pa.array([*_TRUE, *_FALSE]))
                typed = pc.less(found, len(_TRUE))
            elif kind == "time":
                typed = times.to_time_of_day(values)
            else:
                plain = spelled(Cells(values, origin), kind, way, options, lenient=bool(self.declared))
                typed = times.to_time(plain, kind) if kind in DATES else numbers.to_number(plain, arrow)
            if kind == "float":
                special = pc.if_else(pc.match_substring_regex(values, _SPECIAL_FLOAT), values, numbers.NOTHING)
                typed = pc.coalesce(typed, special.cast(arrow))
        return typed, pc.and_(typed.is_null(), values.is_valid()) if typed.null_count > values.null_count else None
