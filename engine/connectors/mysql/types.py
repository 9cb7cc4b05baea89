"""How MySQL's values become Arrow's. A type with no exact match arrives as the text that MySQL prints."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE as TYPE
from pymysql.constants import FLAG

from engine.columns import MAX_PRECISION
from engine.connectors.mysql.session import Session, quote
from engine.errors import LoadError
from engine.report import Report

ZERO_DATE = "0000-00-00"

_BINARY_CHARSET = 63
# An unsigned integer takes the next wider type. TINYINT(1) is a number too, since it can hold 5.
_INTEGERS = {
    TYPE.TINY: (pa.int8(), pa.int16()),
    TYPE.SHORT: (pa.int16(), pa.int32()),
    TYPE.INT24: (pa.int32(), pa.int32()),
    TYPE.LONG: (pa.int32(), pa.int64()),
    TYPE.LONGLONG: (pa.int64(), pa.decimal128(20, 0)),
}
_FIXED = {
    TYPE.FLOAT: pa.float32(),
    TYPE.DOUBLE: pa.float64(),
    TYPE.YEAR: pa.int16(),
    TYPE.DATE: pa.date32(),
    TYPE.NEWDATE: pa.date32(),
    TYPE.DATETIME: pa.timestamp("us"),
    TYPE.TIMESTAMP: pa.timestamp("us", "UTC"),
    # It runs from -838 to 838 hours, so it is no time of day.
    TYPE.TIME: pa.string(),
    TYPE.JSON: pa.string(),
    TYPE.NULL: pa.string(),
}


@dataclass(frozen=True)
class MysqlColumn:
    """`code` is its type in the protocol, and `kind` is what it arrives as."""

    name: str
    code: int
    kind: pa.DataType

    @property
    def selected(self) -> str:
        column = quote(self.name)
        if self.code in (TYPE.FLOAT, TYPE.DOUBLE):
            # A FLOAT prints only six digits, and a DOUBLE(8,2) only two places.
            return f"{column} * 1e0"
        return f"{column} + 0" if self.code == TYPE.BIT else column

    def from_selected(self, content: pa.Array, report: Report) -> pa.Array:
        if self.kind == pa.binary():
            return content
        try:
            text = content.cast(pa.string())
            if pa.types.is_temporal(self.kind):
                return self._times(text, report)
            return (text.cast(pa.float64()) if self.kind == pa.float32() else text).cast(self.kind)
        except pa.ArrowInvalid as error:
            advice = f"To load it as text, set types: {{{self.name}: text}} on the document."
            advice = "Select HEX() of it in a query." if self.kind == pa.string() else advice
            raise LoadError(f"Column {self.name} holds a value that is not valid: {error}. {advice}") from None

    def _times(self, text: pa.Array, report: Report) -> pa.Array:
        if pc.starts_with(text, "0000").true_count:
            text = pc.if_else(pc.match_substring_regex(text, f"^{ZERO_DATE}[ 0:.]*$"), None, text)
            if pc.starts_with(text, "0000").true_count:
                raise pa.ArrowInvalid("a date in the year 0")
            report.warn(f"Column {self.name} holds the date {ZERO_DATE}, which is loaded as NULL.")
        return text.cast(pa.timestamp("us") if getattr(self.kind, "tz", None) else self.kind).cast(self.kind)


def integer_type(code: int, *, unsigned: bool) -> pa.DataType:
    return _INTEGERS[code][unsigned]


def bit_type(bits: int) -> pa.DataType:
    return integer_type(TYPE.LONGLONG, unsigned=bits == 64)


def _kind(field: Any) -> pa.DataType:
    code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        return integer_type(code, unsigned=unsigned)
    if code == TYPE.BIT:
        return bit_type(field.length)
    if code in (TYPE.DECIMAL, TYPE.NEWDECIMAL):
        # The length counts the point and the sign.
        precision = max(field.length - (field.scale > 0) - (not unsigned), field.scale, 1)
        return pa.decimal128(precision, field.scale) if precision <= MAX_PRECISION else pa.string()
    return _FIXED.get(code, pa.binary() if field.charsetnr == _BINARY_CHARSET else pa.string())


def describe(session: Session, relation: str) -> dict[str, MysqlColumn]:
    fields = session.describe(f"SELECT * FROM {relation} LIMIT 0")
    return {field.name: MysqlColumn(field.name, field.type_code, _kind(field)) for field in fields}


def schema_of(columns: list[MysqlColumn]) -> pa.Schema:
    return pa.schema([(column.name, column.kind) for column in columns])


def read(session: Session, query: str, columns: list[MysqlColumn], report: Report) -> Generator[pa.RecordBatch]:
    """`query` selects each column's `selected`."""
    schema = schema_of(columns)
    with closing(session.stream(query)) as blocks:
        for block in blocks:
            arrays = [column.from_selected(content, report) for column, content in zip(columns, block, strict=True)]
            yield pa.record_batch(arrays, schema=schema)
