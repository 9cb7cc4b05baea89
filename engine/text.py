"""Any Arrow value as exact text."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# Arrow prints a decimal with more places than this in scientific notation.
_PLAIN_SCALE = 6


def as_text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_text(values.dictionary_decode())
    if pa.types.is_decimal(kind) and not 0 <= kind.scale <= _PLAIN_SCALE:
        return _each(values, lambda number: format(number, "f"))
    if is_binary(kind):
        return _each(values, lambda content: "\\x" + content.hex())
    if pa.types.is_nested(kind):
        if (spelled := with_text_for(kind, _is_beyond_python)) != kind:
            values = values.cast(spelled)
        return _each(values, lambda value: json.dumps(value, ensure_ascii=False, default=_json_text))
    if pa.types.is_duration(kind):
        return pc.binary_join_element_wise(values.view(pa.int64()).cast(pa.string()), kind.unit, " ")
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.binary_join_element_wise(values.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    return values.cast(pa.string())


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def _is_beyond_python(kind: pa.DataType) -> bool:
    """Python's own types hold neither nanoseconds nor every year."""
    return pa.types.is_date(kind) or getattr(kind, "unit", None) == "ns"


def with_text_for(kind: pa.DataType, chosen: Callable[[pa.DataType], bool]) -> pa.DataType:
    """The type, with text in place of the chosen members at any depth."""
    if chosen(kind):
        return pa.string()
    members = [kind.field(place) for place in range(kind.num_fields)]
    spelled = [field.with_type(with_text_for(field.type, chosen)) for field in members]
    if spelled == members:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*spelled[0].type)
    return pa.struct(spelled) if pa.types.is_struct(kind) else pa.list_(spelled[0])


def _each(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in values.to_pylist()], pa.string())


def _json_text(value: object) -> str:
    return "\\x" + value.hex() if isinstance(value, bytes) else str(value)
