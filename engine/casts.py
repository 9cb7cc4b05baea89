"""Casts that lose nothing. A value that would change is reported, never rounded or cut."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from engine import target
from engine.text import as_text, is_binary, is_text, with_text_for
from engine.words import plural

type Fault = tuple[pa.Array, str]

_ANY_NUMBER = pa.decimal256(76, 38)
# Leading zeros, signs and hexadecimal would not survive as a number.
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,37})(\.\d{1,38})?(e[+-]?[0-2]?\d)?$"
_DIGITS_OF_UNIT = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def is_exact_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def is_number(kind: pa.DataType) -> bool:
    return is_exact_number(kind) or pa.types.is_floating(kind)


def type_name(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind):
        return "timestamp with zone" if kind.tz else "timestamp"
    if pa.types.is_nested(kind):
        return str(kind)
    return "text" if is_text(kind) else str(kind).partition("[")[0].replace("date32", "date")


def _family(kind: pa.DataType) -> str:
    if is_number(kind) or pa.types.is_boolean(kind):
        return "number"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "instant" if getattr(kind, "tz", None) else "calendar"
    if pa.types.is_nested(kind):
        return "nested"
    return "bytes" if is_binary(kind) else "time" if pa.types.is_time(kind) else str(kind)


def can_cast(source: pa.DataType, kind: pa.DataType) -> bool:
    """Whether some values of `source` could be stored as `kind` unchanged."""
    if pa.types.is_null(source) or is_text(kind) or _family(source) == _family(kind):
        return True
    return is_text(source) and _family(kind) in ("number", "instant", "calendar", "time")


def fit(values: pa.Array, field: pa.Field) -> tuple[pa.Array, list[Fault]]:
    """The values in the field's type, and for each reason a mask of those that the column cannot hold."""
    faults = []
    if values.type != field.type:
        source, values = values, _cast_or_null(values, field.type)
        if values.null_count > source.null_count:
            lost = pc.and_(values.is_null(), source.is_valid())
            faults.append((lost, f"it cannot be stored unchanged as {type_name(field.type)}"))
    faults += [(mask.fill_null(False), reason) for mask, reason in _limits(values, field) if mask.true_count]
    return values, faults


def _limits(values: pa.Array, field: pa.Field) -> Iterator[Fault]:
    limits, kind = field.metadata or {}, field.type
    if not field.nullable and values.null_count:
        yield values.is_null(), "the column does not allow NULL"
    if target.MAX_LENGTH in limits and (is_text(kind) or is_binary(kind)):
        most = int(limits[target.MAX_LENGTH])
        length = pc.utf8_length(values) if is_text(kind) else pc.binary_length(values)
        yield pc.greater(length, most), f"it is longer than the column's {plural(most, 'character')}"
        if target.PADDED in limits:
            # Text of the full length is stored as it is, and is what another padded column gives.
            lost = pc.and_(pc.ends_with(values, " "), pc.less(length, most))
            yield lost, "the column pads its text, so the spaces at the end would be lost"
    if target.NO_NUL in limits and is_text(kind) and _may_hold_nul(values):
        yield pc.match_substring(values, "\0"), "the database cannot store the character NUL"
    if target.PATTERN in limits and is_text(kind):
        matches = pc.match_substring_regex(values, limits[target.PATTERN].decode())
        yield pc.invert(matches), "it is not a value of the column's type"
    if target.FINITE in limits and pa.types.is_floating(kind):
        yield pc.invert(pc.is_finite(values)), "the database cannot store NaN or infinity"
    if target.TIME_DIGITS in limits and hasattr(kind, "unit"):
        digits = int(limits[target.TIME_DIGITS])
        step = 10 ** max(_DIGITS_OF_UNIT[kind.unit] - digits, 0)
        ticks = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        finer = pc.not_equal(pc.multiply(pc.divide(ticks, step), step), ticks)
        yield finer, f"the column keeps only {digits} fractional digits of a second"


def _may_hold_nul(values: pa.Array) -> bool:
    # One pass over the bytes is far cheaper than a search in each value.
    content = values.buffers()[2]
    return bool(content) and pc.min(pa.Array.from_buffers(pa.uint8(), content.size, [None, content])).as_py() == 0


def _cast_or_null(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    try:
        return _cast(values, kind)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError:
        # Arrow fails a whole array for one value, so halve it until that value stands alone.
        if len(values) == 1:
            return pa.nulls(1, kind)
        middle = len(values) // 2
        return pa.concat_arrays([_cast_or_null(values[:middle], kind), _cast_or_null(values[middle:], kind)])


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    source = values.type
    if is_text(kind):
        return as_text(values).cast(kind)
    if is_exact_number(source) and is_exact_number(kind):
        return _exact_number(values, kind)
    if pa.types.is_floating(source) and pa.types.is_floating(kind):
        cast = values.cast(kind)
        return _where(pc.or_(pc.equal(cast.cast(source), values), pc.is_nan(values)), cast)
    if is_number(kind) and (is_number(source) or is_text(source)):
        return _number_by_spelling(as_text(values), kind)
    cast = values.cast(kind)
    if is_text(source):
        return cast
    if pa.types.is_nested(kind):
        # Nothing can be cast back to a member that has only ever been NULL.
        typed = with_text_for(source, pa.types.is_null)
        with suppress(pa.ArrowNotImplementedError):
            if cast.cast(typed).equals(values.cast(typed)):
                return cast
        return _where(pc.equal(as_text(cast), as_text(values)), cast)
    return _where(pc.equal(cast.cast(source), values), cast)


def _exact_number(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_integer(values.type) and pa.types.is_decimal(kind):
        # Arrow refuses by type, not by value, an integer that might overflow a decimal.
        values = values.cast(pa.decimal128(20, 0))
    return values.cast(kind)


def _number_by_spelling(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """A float counts as its shortest spelling, so 0.1 fits decimal(3,1), and 19.90 fits a double."""
    text = _where(pc.match_substring_regex(text, _PLAIN_NUMBER), text)
    exact = text.cast(_ANY_NUMBER)
    if not pa.types.is_floating(kind):
        return exact.cast(kind)
    cast = text.cast(kind)
    return _where(pc.equal(as_text(cast).cast(_ANY_NUMBER), exact), cast)


def _where(kept: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(kept, values, pa.scalar(None, values.type))
