"""Dates and times as people write them."""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from engine.casts import fit
from engine.formats.numbers import NOTHING

ORDERS = ("dmy", "mdy")
TYPES = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "time": pa.time64("us"),
}

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ZONE = r"(?P<z>Z|UTC|[+-]\d\d(?::?\d\d)?)"
_FRACTION = r"(?P<f>\d{1,6})0*"
_CLOCK = rf"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,]{_FRACTION})?)?(?:[ \x{{202f}}]?(?P<p>[AP]M))?"
_THEN_CLOCK = rf"(?:(?:T|,? ){_CLOCK} ?{_ZONE}?)?"
_CODES = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    **{code: rf"(?P<{code}>\d\d?)" for code in "mdHMS"},
    "I": r"(?P<H>\d\d?)",
    **dict.fromkeys("bB", rf"(?P<b>{'|'.join(_MONTHS)}|{'|'.join(name[:3] for name in _MONTHS)}|sept)"),
    **dict.fromkeys("aA", "[a-z]+"),
    "f": _FRACTION,
    "p": "(?P<p>[AP]M)",
    "z": _ZONE,
}
_UNMISTAKABLE = ("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
_ISO = rf"(?i)^(?P<Y>\d{{4}})-(?P<m>\d\d)-(?P<d>\d\d){_THEN_CLOCK}$"
_ISO_CLOCK = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?$"
TIME_OF_DAY = r"^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?$"


def formats_of(order: str) -> list[str]:
    return [mark.join(f"%{code}" for code in order.replace("y", "Y")) for mark in "/.-"]


@cache
def _pattern(spelling: str) -> str:
    parts = re.findall("%.|[^%]", spelling)
    pattern = "".join(_CODES[part[1]] if part[0] == "%" else f"\\x{{{ord(part):x}}}" for part in parts)
    if re.search("%[Yymd]%[Yymd]", spelling):
        # With nothing between the numbers, only their widths tell them apart.
        pattern = pattern.replace(r"\d\d?", r"\d\d")
    return f"(?i)^{pattern}{'' if re.search('%[HIMSfpz]', spelling) else _THEN_CLOCK}$"


def matching_format(value: str, order: str) -> str | None:
    sample = pa.array([value])
    return next(
        (each for each in formats_of(order) if pc.match_substring_regex(sample, _pattern(each)).true_count), None
    )


def iso_times(values: pa.Array, way: str) -> pa.Array:
    """In ISO 8601, and NULL for what has no date's form. `way` is one of `ORDERS`, a date format, or empty."""
    spellings = [*formats_of(way), *_UNMISTAKABLE] if way in ORDERS else [way] if way else []
    patterns = [*map(_pattern, spellings)]
    patterns.insert(0 if way in ORDERS else len(patterns), _ISO)
    found = pa.nulls(len(values), pa.string())
    for pattern in patterns:
        if found.null_count == values.null_count:
            break
        if pc.match_substring_regex(values, pattern).true_count:
            found = pc.coalesce(found, _assembled(pc.extract_regex(values, pattern)))
    return found


def _assembled(parts: pa.StructArray) -> pa.Array:
    fields = dict(zip(parts.type.names, parts.flatten(), strict=True))

    def padded(code: str) -> pa.Array:
        return pc.utf8_lpad(fields[code], 2, "0") if code in fields else "00"

    def join(*pieces: object) -> pa.Array:
        return pc.binary_join_element_wise(*pieces, "")

    year = fields.get("Y")
    if year is None:
        year = join(pc.if_else(pc.less(fields["y"], "69"), "20", "19"), fields["y"])
    if "b" in fields:
        names = pc.utf8_lower(pc.utf8_slice_codeunits(fields["b"], 0, 3))
        fields["m"] = pc.index_in(names, pa.array(["", *(name[:3] for name in _MONTHS)])).cast(pa.string())
    day = pc.if_else(pc.equal(year, "0000"), NOTHING, join(year, "-", padded("m"), "-", padded("d")))
    if "H" not in fields or not pc.not_equal(fields["H"], "").true_count:
        return day
    hour = padded("H")
    if "p" in fields and pc.not_equal(fields["p"], "").true_count:
        number, half = hour.cast(pa.int8()), pc.utf8_upper(fields["p"])
        shifted = pc.add(pc.if_else(pc.equal(number, 12), 0, number), pc.if_else(pc.equal(half, "PM"), 12, 0))
        hour = pc.if_else(pc.equal(half, ""), hour, pc.utf8_lpad(shifted.cast(pa.string()), 2, "0"))
    fraction = pc.utf8_rpad(fields["f"], 1, "0") if "f" in fields else "0"
    zone = pc.replace_substring(pc.utf8_upper(fields["z"]), "UTC", "Z") if "z" in fields else ""
    timed = join(day, " ", hour, ":", padded("M"), ":", padded("S"), ".", fraction, zone)
    return pc.if_else(pc.equal(fields["H"], ""), day, timed)


def kind_of_times(iso: pa.Array) -> str | None:
    """None unless one type holds them all."""
    return next((kind for kind in ("date", "timestamp", "timestamptz") if _cast(iso, kind) is not None), None)


def are_real(iso: pa.Array) -> pa.Array:
    """Whether each names a month and a day that could exist."""
    return pc.match_substring_regex(iso, r"^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])").fill_null(False)


def to_time(iso: pa.Array, kind: str) -> pa.Array:
    """NULL where the type cannot hold the value."""
    if kind == "date":
        iso = pc.replace_substring_regex(iso, r" 00:00:00\.0+$", "")
    return fit(pc.if_else(are_real(iso), iso, NOTHING), pa.field("", TYPES[kind]))[0]


def to_time_of_day(values: pa.Array) -> pa.Array:
    stamps = iso_times(pc.binary_join_element_wise("1970-01-01 ", values, ""), "")
    return to_time(stamps, "timestamp").cast(TYPES["time"])


def quick_times(values: pa.Array, kind: str) -> pa.Array | None:
    """If all are in ISO 8601."""
    if pc.starts_with(values, "0000").true_count:
        return None
    if kind != "date" and pc.match_substring_regex(values, _ISO_CLOCK).false_count:
        return None
    return _cast(values, kind)


def _cast(iso: pa.Array, kind: str) -> pa.Array | None:
    try:
        # Arrow is slow to fail on a whole array.
        iso[:8].cast(TYPES[kind])
        return iso.cast(TYPES[kind])
    except pa.ArrowInvalid:
        return None
