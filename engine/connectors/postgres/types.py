"""How PostgreSQL's values become Arrow's. A type with no exact match arrives as the text that PostgreSQL prints."""

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from engine.columns import MAX_PRECISION
from engine.connectors.postgres.session import Session
from engine.connectors.sql.select import chosen_columns, text_columns
from engine.document import Document
from engine.errors import LoadError
from engine.quoting import quote

# These travel in binary, and arrive as they are.
NATIVE = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "text": pa.string(),
    "varchar": pa.string(),
    "bpchar": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
# The server adds this to the size in a type modifier.
TYPMOD_OFFSET = 4

_MONEY_DIGITS = 19
_DAY = 86_400_000_000
# The years 1 to 9999. The driver turns infinity into a date far outside them.
_FIRST_DAY, _END_DAY = -719_162, 2_932_897
_RANGES = {
    pa.date32(): (_FIRST_DAY, _END_DAY),
    pa.time64("us"): (0, _DAY),
    pa.timestamp("us"): (_FIRST_DAY * _DAY, _END_DAY * _DAY),
    pa.timestamp("us", "UTC"): (_FIRST_DAY * _DAY, _END_DAY * _DAY),
}


@dataclass(frozen=True)
class PostgresColumn:
    """`base` is the name of its type in `pg_type`, or of a domain's underlying type. `kind` is what it arrives as.

    For money, `typmod` is the currency's number of decimal places.
    """

    name: str
    base: str
    typmod: int
    kind: pa.DataType

    @property
    def selected(self) -> str:
        column = quote(self.name)
        if NATIVE.get(self.base) == self.kind:
            return column
        if self.base == "inet":
            # Its cast to text adds a mask that PostgreSQL does not print.
            return f"nullif(concat({column}), '')"
        # Arrow parses a numeric's text in a third of the time that the driver takes to decode its binary form.
        return f"{column}::numeric::text" if self.base == "money" else f"{column}::text"

    def from_selected(self, values: pa.Array) -> pa.Array:
        try:
            values = values.cast(self.kind) if values.type != self.kind else values
        except pa.ArrowInvalid:
            raise self._unfit() from None
        if (bounds := _RANGES.get(self.kind)) and values.null_count < len(values):
            found = pc.min_max(values.view(pa.int32() if self.kind == pa.date32() else pa.int64()))
            if found["min"].as_py() < bounds[0] or found["max"].as_py() >= bounds[1]:
                raise self._unfit()
        return values

    def from_printed(self, text: pa.Array) -> pa.Array:
        """The same values from the text that the server prints for them under `SPELLING`, as in its change log."""
        try:
            return self.from_selected(self._parsed(text))
        except ValueError:
            raise self._unfit() from None

    def _parsed(self, text: pa.Array) -> pa.Array:
        if self.base == "bool":
            return pc.equal(text, "t")
        if self.base == "money":
            digits = pc.replace_substring_regex(text, r"\D", "").cast(pa.decimal128(_MONEY_DIGITS, 0))
            amounts = pc.if_else(pc.match_substring_regex(text, r"[-(]"), pc.negate(digits), digits)
            return amounts.view(pa.decimal128(_MONEY_DIGITS, self.typmod))
        if self.kind == pa.binary():
            return pa.array([each and bytes.fromhex(each[2:]) for each in text.to_pylist()], self.kind)
        if pa.types.is_time(self.kind):
            return pc.binary_join_element_wise("1970-01-01", text, " ").cast(pa.timestamp("us"))
        if getattr(self.kind, "tz", None):
            with suppress(pa.ArrowInvalid):
                return text.cast(self.kind)
            # Old local times have offsets with seconds, which Arrow does not parse.
            return pa.array([each and datetime.fromisoformat(each) for each in text.to_pylist()], self.kind)
        return text

    def _unfit(self) -> LoadError:
        what = "infinity or a date outside the years 1 to 9999"
        what = "NaN" if pa.types.is_decimal(self.kind) else "24:00:00" if pa.types.is_time(self.kind) else what
        return LoadError(
            f"Column {self.name} holds {what}, which other systems cannot store in such a column. To load it as text, "
            f"set types: {{{self.name}: text}} on the document."
        )


def arrow_type(base: str, typmod: int) -> pa.DataType:
    if base == "money":
        return pa.decimal128(_MONEY_DIGITS, typmod)
    precision, scale = divmod(typmod - TYPMOD_OFFSET, 1 << 16)
    if base == "numeric" and scale <= precision <= MAX_PRECISION:
        return pa.decimal128(precision, scale)
    return NATIVE.get(base, pa.string())


def describe(session: Session, relation: str) -> list[PostgresColumn]:
    """The columns of a table or a subquery."""
    columns = []
    for field in session.describe(f"SELECT * FROM {relation}"):
        facts = field.metadata or {}
        base, typmod = facts.get(b"POSTGRESQL:type", b"").decode(), int(facts.get(b"POSTGRESQL:typmod", -1))
        if base == "money":
            typmod = session.rows("SELECT scale(0::money::numeric)")[0][0]
        columns.append(PostgresColumn(field.name, base, typmod, arrow_type(base, typmod)))
    return columns


def columns_of(
    document: Document, columns: list[PostgresColumn], used: frozenset[str] | None = None
) -> list[PostgresColumn]:
    """Those that the document reads, in the types that it asks for."""
    names, by_name = [column.name for column in columns], {column.name: column for column in columns}
    chosen, texts = chosen_columns(document, names, used), text_columns(document, names)
    return [replace(by_name[name], kind=pa.string()) if name in texts else by_name[name] for name in chosen]


def schema_of(columns: list[PostgresColumn]) -> pa.Schema:
    return pa.schema([(column.name, column.kind) for column in columns])


def read(session: Session, query: str, columns: list[PostgresColumn]) -> Generator[pa.RecordBatch]:
    """`query` selects each column's `selected`."""
    schema = schema_of(columns)
    with closing(session.stream(query)) as batches:
        for batch in batches:
            arrays = [column.from_selected(values) for column, values in zip(columns, batch.columns, strict=True)]
            yield pa.record_batch(arrays, schema=schema)
