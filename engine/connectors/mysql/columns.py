"""How a MySQL column takes Arrow values."""

import re

import pyarrow as pa
from pymysql.constants import FIELD_TYPE as TYPE

from engine import target
from engine.columns import MAX_PRECISION
from engine.connectors.mysql.types import bit_type, integer_type
from engine.connectors.sql.dialect import UUID, Column, described, one_of
from engine.errors import LoadError
from engine.text import is_binary

MAX_NAME = 64
# TIMESTAMP ends in 2038, so an instant is a DATETIME in UTC that says so in its comment.
UTC_COMMENT = "UTC"

_INTEGERS = {
    "tinyint": TYPE.TINY,
    "smallint": TYPE.SHORT,
    "mediumint": TYPE.INT24,
    "int": TYPE.LONG,
    "bigint": TYPE.LONGLONG,
}
_BYTES = re.compile("binary|blob|geometry|point|linestring|polygon|geomcollection|vector")
_CREATED = {
    **dict.fromkeys((pa.bool_(), pa.int8()), "tinyint"),
    **dict.fromkeys((pa.uint8(), pa.int16()), "smallint"),
    **dict.fromkeys((pa.uint16(), pa.int32()), "int"),
    **dict.fromkeys((pa.uint32(), pa.int64()), "bigint"),
    pa.uint64(): "decimal(20,0)",
    **dict.fromkeys((pa.float16(), pa.float32(), pa.float64()), "double"),
    **dict.fromkeys((pa.date32(), pa.date64()), "date"),
}
_MAX_SCALE = 30
_ESCAPES = {"\\n": "\n", "\\r": "\r", "\\0": "\0"}


def checked_name(name: str) -> str:
    if not 0 < len(name) <= MAX_NAME or name.endswith(" ") or not all("\0" < each <= "\uffff" for each in name):
        raise LoadError(
            f"MySQL takes names of 1 to {MAX_NAME} characters, with no emoji and no space at the end. "
            f"Choose another in place of {name!r}."
        )
    return name


def column_for(field: pa.Field, collation: str) -> Column:
    name, kind = checked_name(field.name), field.type
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= _MAX_SCALE and kind.scale <= kind.precision <= MAX_PRECISION:
        return column(name, f"decimal({kind.precision},{kind.scale})")
    if pa.types.is_timestamp(kind):
        return column(name, "datetime(6)", comment=UTC_COMMENT if kind.tz else "")
    if kind in _CREATED or is_binary(kind):
        return column(name, _CREATED.get(kind, "longblob"))
    return column(name, "longtext", collation)


def column(
    name: str,
    spelled: str,
    collation: str | None = None,
    comment: str = "",
    nullable: bool = True,
    filled: bool = False,
) -> Column:
    """`spelled` is the type as the catalog has it. `filled` says that the column has a default."""
    base = re.split(r"[ (]", spelled)[0]
    sizes = [] if base in ("enum", "set") else [int(size) for size in re.findall(r"\d+", spelled.removeprefix(base))]
    if base in _INTEGERS:
        # A display width means nothing to a value.
        spelled = re.sub(r"\(\d+\)", "", spelled)
    kind, limits = _kind(base, sizes, "unsigned" in spelled, comment)
    declared = f"{spelled} COLLATE {collation}" if collation else spelled
    declared += f" COMMENT '{UTC_COMMENT}'" if base == "datetime" and kind.tz else ""
    if pattern := _pattern(base, spelled):
        limits[target.PATTERN] = pattern
    staged, altered = _check(base, sizes, collation)
    is_loose = collation and not collation.endswith(("_nopad_bin", "_0900_bin")) and base not in ("enum", "set")
    exact = "CAST({} AS BINARY)" if is_loose else None
    return Column(described(name, kind, limits, nullable, filled), declared, staged, altered=altered, exact=exact)


def _kind(base: str, sizes: list[int], unsigned: bool, comment: str) -> tuple[pa.DataType, dict[bytes, object]]:
    if base in _INTEGERS:
        return integer_type(_INTEGERS[base], unsigned=unsigned), {}
    if base in ("float", "double"):
        return pa.float32() if base == "float" else pa.float64(), {target.FINITE: ""}
    if base == "decimal":
        return pa.decimal128(*sizes) if sizes[0] <= MAX_PRECISION else pa.string(), {}
    if base in ("datetime", "timestamp"):
        zone = "UTC" if base == "timestamp" or comment == UTC_COMMENT else None
        return pa.timestamp("us", zone), {} if sizes == [6] else {target.TIME_DIGITS: sum(sizes)}
    if base == "bit":
        return bit_type(sizes[0]), {}
    if base in ("date", "year"):
        return pa.date32() if base == "date" else pa.int16(), {}
    if base == "char":
        return pa.string(), {target.MAX_LENGTH: sizes[0], target.PADDED: ""}
    sized = base in ("varchar", "binary", "varbinary")
    return pa.binary() if _BYTES.search(base) else pa.string(), {target.MAX_LENGTH: sizes[0]} if sized else {}


def _pattern(base: str, spelled: str) -> str | None:
    """The server would take 2 for the second member, and A for a."""
    if base not in ("enum", "set"):
        return UUID if base == "uuid" else None
    listed = re.findall(r"'((?:[^']|'')*)'", spelled)
    member = one_of(re.sub(r"''|\\.", lambda found: _ESCAPES.get(found[0], found[0][1]), each) for each in listed)
    # The catalog shows a question mark for a character of four bytes.
    member = member.replace("\\?", r"[?\x{10000}-\x{10ffff}]")
    return f"^{member}$" if base == "enum" else f"^(?:{member}(?:,{member})*)?$"


def _check(base: str, sizes: list[int], collation: str | None) -> tuple[str | None, str | None]:
    """For the types that change a value even in strict mode: where it waits, and how to tell."""
    if base in ("float", "double") and len(sizes) == 2:
        return "double", f"CAST(round({{}}, {sizes[1]}) AS {base}) <> {{}}"
    if base == "time":
        return "varchar(64)", f"{{}} NOT REGEXP '^-?[0-9]+:[0-9]+(:[0-9]+{_fraction(sum(sizes))})?$'"
    if base == "decimal" and sizes[0] > MAX_PRECISION:
        return "longtext", f"{{}} NOT REGEXP '^-?(0|[1-9][0-9]*){_fraction(sizes[1])}$'"
    if base == "year":
        return "smallint", "{} BETWEEN 1 AND 1900"
    if base == "binary":
        return f"varbinary({sizes[0]})", f"length({{}}) <> {sizes[0]}"
    # The catalog does not always spell an enum's members well enough to declare them again.
    return f"longtext COLLATE {collation}" if base == "enum" else None, None


def _fraction(digits: int) -> str:
    return f"([.][0-9]{{0,{digits}}}0*)?"
