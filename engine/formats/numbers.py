"""Numbers as people write them."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.formats.options import MAX_DIGITS, THOUSANDS_MARKS

MARKS = (".", ",")
NOTHING = pa.scalar(None, pa.string())

# An IP address or a telephone number reads as well as a large amount.
_CODE = r"^\d{1,3}((\.\d{3}){2,}|( \d{3})+)$"


@cache
def _spelling(mark: str, thousands: str | None, lenient: bool) -> tuple[str, str]:
    """A pattern for a number, and one for what is in it only for the eye."""
    groups = thousands or THOUSANDS_MARKS.replace(mark, "")
    groups += "\u00a0\u202f" if thousands == " " else ""
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{each}]\d{{3}})+" for each in groups)
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if "," in groups else ""
    whole = rf"(?:{r'\d+' if lenient else r'0|[1-9]\d*'}|{grouped})"
    fraction = rf"(?:{whole}{lakhs})?[{mark}]\d+"
    number = f"(?:{whole}|{fraction})"
    # Without a fraction, +49 is a dialling code, (1) a footnote, and 2E5 a part number.
    signed = number if lenient else fraction
    power = rf"\d(?:[{mark}]\d+[eE][-+]?|[eE][-+]{'?' * lenient})\d{{1,3}}"
    return (
        rf"^(?:[-\x{{2212}}]?(?:{number}|{power})|\+{signed}|{signed}-|\({signed}\))$",
        f"[{groups}()]|^[-+\u2212]|-$",
    )


def plain_numbers(values: pa.Array, mark: str, thousands: str | None, *, lenient: bool) -> pa.Array:
    """In the spelling that Arrow reads, and NULL for what is no number. `lenient` is for a declared type."""
    pattern, decoration = _spelling(mark, thousands, lenient)
    values = pc.if_else(pc.match_substring_regex(values, pattern), values, NOTHING)
    if pc.match_substring_regex(values, rf"^-?[\d{mark}]+$").false_count:
        sign = pc.if_else(pc.match_substring_regex(values, r"^[-(\x{2212}]|-$"), "-", "")
        values = pc.binary_join_element_wise(sign, pc.replace_substring_regex(values, decoration, ""), "")
    return values if mark == "." else pc.replace_substring(values, mark, ".")


def are_codes(values: pa.Array) -> bool:
    return not pc.match_substring_regex(values, _CODE).false_count


def sizes(plain: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each number's digits before and after the point."""
    length = pc.binary_length(plain)
    power = pa.scalar(0, pa.int32())
    if pc.match_substring_regex(plain, "[eE]").true_count:
        parts = pc.extract_regex(plain, r"^(?P<digits>[^eE]*)[eE]?\+?(?P<power>.*)$")
        length = pc.binary_length(pc.struct_field(parts, "digits"))
        power = pc.utf8_lpad(pc.struct_field(parts, "power"), 1, "0").cast(pa.int32())
    point = pc.find_substring(plain, ".")
    has_point = pc.greater_equal(point, 0)
    whole = pc.subtract(pc.if_else(has_point, point, length), pc.starts_with(plain, "-").cast(pa.int32()))
    places = pc.if_else(has_point, pc.subtract(pc.subtract(length, point), 1), 0)
    return pc.add(whole, power), pc.subtract(places, power)


def fits_integer(plain: pa.Array) -> bool:
    try:
        plain.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def to_number(plain: pa.Array, kind: pa.DataType) -> pa.Array:
    """NULL where the type cannot hold the number."""
    if pa.types.is_floating(kind):
        floats = plain.cast(kind)
        return pc.if_else(pc.is_finite(floats), floats, pa.scalar(None, kind))
    exact = pa.decimal128(19, 0) if pa.types.is_integer(kind) else kind
    # Zeros that only pad a number take no room.
    whole, places = sizes(plain)
    if (pc.max(whole).as_py() or 0) > exact.precision - exact.scale or (pc.max(places).as_py() or 0) > exact.scale:
        plain = pc.replace_substring_regex(plain, r"^(-?)0+(\d)", r"\1\2")
        plain = pc.replace_substring_regex(plain, r"\.(\d*?)0+$", r".\1")
        plain = pc.replace_substring_regex(plain, r"^-?0?\.?$", "0")
        whole, places = sizes(plain)
        whole = pc.if_else(pc.match_substring_regex(plain, r"^-?0(\.\d*)?$"), 0, whole)
        # Arrow lets a number with too many digits wrap around.
        fits = pc.and_(pc.less_equal(whole, exact.precision - exact.scale), pc.less_equal(places, exact.scale))
        plain = pc.if_else(fits, plain, NOTHING)
    numbers = plain.cast(exact)
    if exact is kind:
        return numbers
    bounds = pa.array([-(2**63), 2**63 - 1]).cast(exact)
    within = pc.and_(pc.greater_equal(numbers, bounds[0]), pc.less_equal(numbers, bounds[1]))
    return pc.if_else(within, numbers, pa.scalar(None, exact)).cast(kind)


def quick_integers(values: pa.Array) -> pa.Array | None:
    """If all are integers in their shortest spelling."""
    return _cast_bare(values, pa.int64(), MAX_DIGITS)


def quick_decimals(values: pa.Array, mark: str, scale: int) -> pa.Array | None:
    """If all are bare numbers with at most this many places."""
    if mark != ".":
        values = pc.replace_substring(pc.replace_substring(values, ".", "x"), mark, ".")
    return _cast_bare(values, pa.decimal128(MAX_DIGITS, scale), MAX_DIGITS - scale)


def _cast_bare(values: pa.Array, kind: pa.DataType, longest: int) -> pa.Array | None:
    """Arrow also takes 007, 0x1F, +1, 2E5 and "1.". A look at the bytes costs a tenth of a pattern."""
    _, offsets, content = values.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(values) + 1, values.offset * 4)
    if bounds[0] < bounds[-1]:
        text, lengths = np.frombuffer(content, np.uint8), np.diff(bounds)
        used = text[bounds[0] : bounds[-1]]
        starts, lasts = bounds[:-1][lengths > 0], bounds[1:][lengths > 0] - 1
        if used.min() < ord("-") or used.max() > ord("9") or lengths.max() > longest or text[lasts].min() < ord("0"):
            return None
        firsts = starts + (text[starts] == ord("-"))
        zeros = firsts[(text[firsts] == ord("0")) & (firsts < lasts)]
        if (text[zeros + 1] != ord(".")).any():
            return None
    try:
        # Arrow is slow to fail on a whole array.
        values[:8].cast(kind)
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None
