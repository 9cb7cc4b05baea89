"""How a PostgreSQL column takes Arrow values."""

from dataclasses import dataclass

import pyarrow as pa

from engine import target
from engine.columns import MAX_PRECISION
from engine.connectors.postgres.types import NATIVE, TYPMOD_OFFSET, arrow_type
from engine.connectors.sql.dialect import UUID, Column, described, one_of
from engine.errors import LoadError
from engine.text import is_binary

MAX_NAME_BYTES = 63

_CREATED = {
    pa.bool_(): ("bool", "boolean"),
    **dict.fromkeys((pa.int8(), pa.uint8(), pa.int16()), ("int2", "smallint")),
    **dict.fromkeys((pa.uint16(), pa.int32()), ("int4", "integer")),
    **dict.fromkeys((pa.uint32(), pa.int64()), ("int8", "bigint")),
    **dict.fromkeys((pa.float16(), pa.float32()), ("float4", "real")),
    pa.float64(): ("float8", "double precision"),
    **dict.fromkeys((pa.date32(), pa.date64()), ("date", "date")),
}


@dataclass(frozen=True)
class Declaration:
    """`base` is the name in `pg_type` and `unsized` the one in SQL, both of the type under any domains."""

    declared: str
    base: str
    typmod: int = -1
    unsized: str = ""
    # Its collation counts different texts as equal.
    is_loose: bool = False
    # An enumeration's.
    members: list[str] | None = None


def checked_name(name: str) -> str:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or "\0" in name:
        raise LoadError(f"PostgreSQL takes names of 1 to {MAX_NAME_BYTES} bytes. Choose another in place of {name!r}.")
    return name


def declaration_for(kind: pa.DataType) -> Declaration:
    kind = pa.decimal128(20, 0) if kind == pa.uint64() else kind
    if kind in _CREATED:
        return Declaration(_CREATED[kind][1], _CREATED[kind][0])
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= MAX_PRECISION:
        typmod = (kind.precision << 16) + kind.scale + TYPMOD_OFFSET
        return Declaration(f"numeric({kind.precision},{kind.scale})", "numeric", typmod)
    if pa.types.is_timestamp(kind) and kind.tz:
        return Declaration("timestamp with time zone", "timestamptz")
    if pa.types.is_timestamp(kind):
        return Declaration("timestamp without time zone", "timestamp")
    if pa.types.is_time(kind):
        return Declaration("time without time zone", "time")
    return Declaration("bytea", "bytea") if is_binary(kind) else Declaration("text", "text")


def column(name: str, declaration: Declaration, nullable: bool = True, has_default: bool = False) -> Column:
    declared, base, typmod = declaration.declared, declaration.base, declaration.typmod
    kind = arrow_type(base, typmod)
    limits: dict[bytes, object] = {target.NO_NUL: ""} if kind == pa.string() else {}
    if base in ("varchar", "bpchar") and typmod >= 0:
        limits[target.MAX_LENGTH] = typmod - TYPMOD_OFFSET
        if base == "bpchar":
            limits[target.PADDED] = ""
    elif base in ("time", "timestamp", "timestamptz") and typmod >= 0:
        limits[target.TIME_DIGITS] = typmod
    elif base == "uuid" or declaration.members:
        limits[target.PATTERN] = f"^{one_of(declaration.members)}$" if declaration.members else UUID
    field = described(name, kind, limits, nullable, has_default)
    exact = '{}::text COLLATE "C"' if declaration.is_loose or base == "citext" else None
    if base == "money":
        return Column(field, declared, "numeric", "{}::money")
    if base in NATIVE or pa.types.is_decimal(kind):
        return Column(field, declared, exact=exact)
    # A size makes PostgreSQL round or cut, as in numeric(10,2)[] and interval(0). The cast alone finds what is invalid.
    altered = f"num_nulls({{}}::{declared}) > num_nulls({{}})"
    if base == "numeric":
        altered = f"{{}}::{declared} <> {{}}::numeric OR {{}} ~ '^0[0-9]'"
    elif base in ("name", "char"):
        altered = f"{{}}::{declared}::text <> {{}}"
    elif typmod >= 0:
        sized, unsized = f"{{}}::{declared}", f"{{}}::{declaration.unsized}"
        altered = f"{sized} <> {unsized}" if base == "_numeric" else f"{sized}::text <> {unsized}::text"
    return Column(field, declared, "text", f"{{}}::{declared}", altered, exact)
