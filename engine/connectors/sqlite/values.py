"""Gives a type to columns whose values may each have their own."""

import re
from collections.abc import Iterator, Sequence
from sqlite3 import Cursor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from engine.columns import MAX_PRECISION
from engine.errors import LoadError

# A double keeps this many decimal digits.
REAL_DIGITS = 15
BATCH_BYTES = 4 << 20

_MOST_VALUES = 200_000
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
# Integers of an earlier read may have been too long for a double.
_CLASSES_OF_TYPE = {pa.int64(): {"long"}, pa.float64(): {"real"}, pa.binary(): {"blob"}, pa.string(): {"text"}}


def declared_type(declared: str) -> pa.DataType:
    """What a declaration promises. The first four tests are SQLite's own rules of affinity."""
    declared = declared.upper()
    for words, kind in (
        ("INT", pa.int64()),
        ("CHAR|CLOB|TEXT", pa.string()),
        ("BLOB", pa.binary()),
        ("REAL|FLOA|DOUB", pa.float64()),
        ("^BOOL", pa.bool_()),
        ("^DATETIME|^TIMESTAMP", pa.timestamp("us")),
        ("^DATE$", pa.date32()),
    ):
        if re.search(words, declared):
            return kind
    if (sized := _DECIMAL.fullmatch(declared)) and int(sized[2] or 0) < int(sized[1]) <= MAX_PRECISION:
        return pa.decimal128(int(sized[1]), int(sized[2] or 0))
    return pa.null()


def class_of(value: str, promised: pa.DataType) -> str:
    """SQL for a value's storage class, or "promised" if it is what the declaration says, or "long" past a double's."""
    stored = f"iif(typeof({value}) = 'integer' AND {value} NOT BETWEEN {-(2**53)} AND {2**53}, 'long', typeof({value}))"
    promise = _promise(value, promised)
    return f"iif({promise}, 'promised', {stored})" if promise else stored


def _promise(value: str, kind: pa.DataType) -> str | None:
    day = f"(typeof({value}) = 'text' AND substr({value}, 1, 4) > '0000' AND date({value}, '+0 days') = {value})"
    if kind == pa.bool_():
        return f"{value} IN (0, 1)"
    if kind == pa.date32():
        return day
    if kind == pa.timestamp("us"):
        second, rest = f"substr({value}, 1, 19)", f"substr({value}, 20)"
        return (
            f"typeof({value}) = 'text' AND substr({value}, 1, 4) > '0000'"
            f" AND datetime({second}, '+0 days') = replace({second}, 'T', ' ')"
            f" AND ({rest} = '' OR length({rest}) BETWEEN 2 AND 7 AND rtrim({rest}, '0123456789') = '.') OR {day}"
        )
    if pa.types.is_decimal(kind):
        whole, digits = kind.precision - kind.scale, min(kind.precision, REAL_DIGITS) - kind.scale
        return (
            f"typeof({value}) = 'integer' AND {value} > -1e{whole} AND {value} < 1e{whole} OR typeof({value}) = 'real'"
            f" AND abs({value}) < 1e{max(digits, 0)} AND round({value}, {min(kind.scale, REAL_DIGITS)}) = {value}"
        )
    return None


def type_of(classes: set[str], promised: pa.DataType, before: pa.DataType | None) -> pa.DataType:
    """The narrowest type that holds values of these classes, and those of the stream's last read."""
    classes = classes - {"null"}
    if before is not None:
        classes |= _CLASSES_OF_TYPE.get(before, set() if pa.types.is_null(before) else {"promised"})
    if classes <= {"promised"}:
        return promised
    if "promised" in classes:
        numbers = {"real"} if pa.types.is_decimal(promised) else {"integer"}
        classes |= {"text"} if pa.types.is_temporal(promised) else numbers
        if pa.types.is_decimal(promised) and promised.precision - promised.scale > REAL_DIGITS:
            return pa.string()
    for held, kind in (({"integer", "long"}, pa.int64()), ({"integer", "real"}, pa.float64()), ({"blob"}, pa.binary())):
        if classes - {"promised"} <= held:
            return kind
    return pa.string()


def spelled(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return "\\x" + value.hex() if isinstance(value, bytes) else repr(value)


def batches(cursor: Cursor, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    count = 64
    while rows := cursor.fetchmany(count):
        batch = pa.record_batch(list(map(_array, zip(*rows, strict=True), schema, strict=True)), schema=schema)
        count = max(1, min(count * 16, _MOST_VALUES // len(schema), BATCH_BYTES * len(batch) // (batch.nbytes + 1)))
        yield batch


def _array(values: Sequence[Any], field: pa.Field) -> pa.Array:
    kind = field.type
    try:
        if kind == pa.string() and not set(map(type, values)) <= {str, type(None)}:
            return pa.array(map(spelled, values), kind)
        if pa.types.is_decimal(kind):
            return pa.array(map(spelled, values), pa.string()).cast(kind)
        if pa.types.is_temporal(kind):
            return pa.array(values, pa.string()).cast(kind)
        if kind == pa.bool_():
            return pc.not_equal(pa.array(values, pa.int64()), 0)
        return pa.array(values).cast(kind) if kind == pa.int64() else pa.array(values, kind)
    except (pa.ArrowException, OverflowError) as error:
        raise LoadError(f"Column {field.name} holds a value of another type than its others: {error}") from error
