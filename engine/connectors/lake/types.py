"""The Arrow types that a Delta table holds."""

import pyarrow as pa
from deltalake import DeltaTable

from engine.text import is_binary, is_text

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def schema_of(table: DeltaTable) -> pa.Schema:
    return pa.schema(table.schema().to_arrow())


def stored_type(kind: pa.DataType) -> pa.DataType | None:
    """None if Delta has no type that holds the values."""
    types = pa.types
    if types.is_dictionary(kind):
        return stored_type(kind.value_type)
    if kind in _WIDER:
        return _WIDER[kind]
    if types.is_signed_integer(kind) or types.is_floating(kind) or kind in (pa.bool_(), pa.date32()):
        return kind
    if is_text(kind) or types.is_null(kind):
        return pa.string()
    if is_binary(kind):
        return pa.binary()
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if 0 <= kind.scale <= kind.precision <= 38 else None
    return _nested(kind)


def _nested(kind: pa.DataType) -> pa.DataType | None:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        item = stored_type(kind.value_type)
        return None if item is None else pa.list_(pa.field("element", item))
    if pa.types.is_struct(kind):
        members = {field.name: stored_type(field.type) for field in kind}
        distinct = len({name.casefold() for name in members}) == kind.num_fields > 0
        return pa.struct(members) if distinct and all(each is not None for each in members.values()) else None
    return None


def has_local_times(kind: pa.DataType) -> bool:
    """These need a feature of the Delta protocol."""
    if pa.types.is_timestamp(kind):
        return kind.tz is None
    return any(has_local_times(kind.field(place).type) for place in range(kind.num_fields))
