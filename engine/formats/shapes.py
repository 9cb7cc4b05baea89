"""What a column's values have in common, and so which types could hold them unchanged."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from engine.formats import numbers, times
from engine.formats.chunk import Cells, Chunk
from engine.formats.options import Format

NUMBERS = ("integer", "decimal", "float")
DATES = ("date", "timestamp", "timestamptz")

_USUAL_SCALE = 18
_SAMPLE_ROWS = 200
FIGURES = r"^[-+(\s]*\d[\d\s.,:/TZ+)-]*$"
_WIDER = {frozenset(("integer", "decimal")): "decimal", frozenset(("date", "timestamp")): "timestamp"}


class Size(NamedTuple):
    whole: int = 0
    scale: int = 0


class Doubt(NamedTuple):
    """A value that the ways read differently. `usual` is the way that its kind of file suggests, if any."""

    path: str
    record: int
    value: str
    usual: str | None = None


@dataclass(frozen=True)
class Shape:
    """`ways` has each decimal mark, or each order of day and month, by which all the values can be read."""

    kind: str = "empty"
    ways: dict[str, Size] = field(default_factory=dict)
    doubt: Doubt | None = None
    only_codes: bool = False
    stored: pa.DataType | None = None

    def join(self, other: Shape) -> Shape:
        # A column of nothing but "" is text, and yet agrees with every type.
        for weak in ("empty", "blank"):
            if weak in (self.kind, other.kind):
                return other if self.kind == weak else self
        if self.stored or other.stored:
            return _joined_types(self.stored, other.stored)
        ways = {
            way: Size(*map(max, size, other.ways[way], strict=True))
            for way, size in self.ways.items()
            if way in other.ways
        }
        kind = wider(self.kind, other.kind)
        if kind == "text":
            return TEXT
        doubt = self.doubt or other.doubt
        if doubt and other.doubt and other.doubt.usual != doubt.usual:
            doubt = doubt._replace(usual=None)
        return Shape(kind, ways, doubt, self.only_codes and other.only_codes)


TEXT = Shape("text")


def wider(first: str, second: str) -> str:
    return first if first == second else _WIDER.get(frozenset((first, second)), "text")


def _joined_types(first: pa.DataType | None, second: pa.DataType | None) -> Shape:
    if first is None or second is None or pa.types.is_floating(first) != pa.types.is_floating(second):
        return TEXT
    try:
        both = pa.unify_schemas([pa.schema({"a": first}), pa.schema({"a": second})], promote_options="permissive")
    except pa.ArrowException:
        return TEXT
    kind = both[0].type
    return Shape("stored", stored=pa.decimal128(38, kind.scale) if pa.types.is_decimal(first) else kind)


def decimal_marks(options: Format) -> list[str]:
    return [mark for mark in numbers.MARKS if options.decimal in (None, mark) and mark != options.thousands]


def date_ways(options: Format) -> list[str]:
    return [options.date_format] if options.date_format else [*times.ORDERS]


def bare(values: pa.Array) -> pa.Array:
    """Without the spaces around them, and NULL for those that are nothing else."""
    values = pc.utf8_trim_whitespace(values)
    return pc.if_else(pc.equal(values, ""), numbers.NOTHING, values)


def spelled(cells: Cells, kind: str, way: str, options: Format, *, lenient: bool) -> pa.Array:
    """Bare numbers or dates in Arrow's spelling, and NULL for the others."""
    is_plain = cells.origin == "plain"
    if kind in DATES:
        # Days repeat, so each is read once.
        coded = cells.values.dictionary_encode()
        found = times.iso_times(coded.dictionary, "" if is_plain else way)
        return pc.if_else(times.are_real(found), found, numbers.NOTHING).take(coded.indices)
    if is_plain:
        return numbers.plain_numbers(cells.values, ".", None, lenient=True)
    return numbers.plain_numbers(cells.values, way, options.thousands, lenient=lenient)


def shape_of(cells: Cells, chunk: Chunk, options: Format, declared: str | None) -> Shape:
    values, origin = cells
    if origin == "typed" and not pa.types.is_null(values.type):
        return Shape("stored", stored=values.type)
    if values.null_count == len(values):
        return Shape()
    if not declared and not options.date_format and (plainest := _plainest(cells, options)):
        return plainest
    cells = Cells(bare(values), origin)
    if declared:
        return _as(declared, cells, chunk, options, lenient=True)
    if cells.values.null_count > values.null_count:
        if not chunk.quotes_all:
            return TEXT
        if cells.values.null_count == len(values):
            return Shape("blank")
    first = Cells(cells.values.drop_null()[:1], origin)
    for kind in _candidates(cells, options):
        # Most columns of text show it in their first value.
        fits = _as(kind, first, None, options, lenient=False) is not TEXT
        if fits and (shape := _as(kind, cells, chunk, options, lenient=False)) is not TEXT:
            return shape
    return TEXT


def _plainest(cells: Cells, options: Format) -> Shape | None:
    """The usual columns, at a tenth of the cost of trying every spelling."""
    values, first = cells.values, cells.values.drop_null()[0].as_py()
    if first.strip().lower() not in ("", "true", "false") and not re.search(r"\d", first):
        return TEXT
    if first[4:5] == "-":
        kind = next((kind for kind in DATES if times.quick_times(values, kind) is not None), None)
        return Shape(kind, dict.fromkeys(times.ORDERS, Size())) if kind else None
    if cells.origin == "string":
        return None
    marks = decimal_marks(options)
    is_integer = numbers.quick_integers(values) is not None
    if not is_integer and ("." not in marks or numbers.quick_decimals(values, ".", _USUAL_SCALE) is None):
        return None
    whole, places = numbers.sizes(values)
    size = Size(pc.max(whole).as_py(), pc.max(places).as_py())
    if is_integer or (cells.origin == "plain" and size.scale):
        return Shape("integer" if is_integer else "decimal", dict.fromkeys(marks, size))
    # A point before three digits might group thousands.
    return Shape("decimal", {".": size}) if size.scale not in (0, 3) else None


def odd_one_out(cells: Cells) -> int | None:
    """The first row with a word in it, where most have numbers or dates."""
    if cells.origin == "typed":
        return None
    are_figures = pc.match_substring_regex(cells.values[:_SAMPLE_ROWS], FIGURES)
    if are_figures.true_count <= are_figures.false_count:
        return None
    row: int = pc.index(pc.match_substring_regex(cells.values, FIGURES), False).as_py()
    return row if row >= 0 else None


def _candidates(cells: Cells, options: Format) -> list[str]:
    if cells.origin == "string":
        return ["date", "time"]
    return ["date", "decimal", "boolean", "time"] if options.date_format else ["decimal", "date", "boolean", "time"]


def _as(kind: str, cells: Cells, chunk: Chunk | None, options: Format, *, lenient: bool) -> Shape:
    """With `lenient`, values that no way can read are left to be rejected."""
    if kind in ("boolean", "time"):
        pattern = times.TIME_OF_DAY if kind == "time" else "(?i)^(true|false)$"
        return Shape(kind) if lenient or not pc.match_substring_regex(cells.values, pattern).false_count else TEXT
    ways = date_ways(options) if kind in DATES else decimal_marks(options)
    read = {way: spelled(cells, kind, way, options, lenient=lenient) for way in ways}
    unread = pc.coalesce(*read.values()).null_count if lenient else cells.values.null_count
    read = {way: plain for way, plain in read.items() if plain.null_count == unread}
    if not read:
        return Shape(kind) if lenient else TEXT
    shape = _dates(read) if kind in DATES else _numbers(read)
    if lenient:
        shape = Shape(kind, shape.ways or dict.fromkeys(read, Size()))
    elif kind in NUMBERS and cells.origin == "written" and not options.thousands:
        shape = replace(shape, only_codes=numbers.are_codes(cells.values))
    if (
        shape is not TEXT
        and chunk
        and len(read) > 1
        and (row := pc.index(pc.equal(*read.values()), False).as_py()) >= 0
    ):
        value = cells.values[row].as_py()
        usual = "." if chunk.comma_separated and kind in NUMBERS and "." in value else None
        shape = replace(shape, doubt=Doubt(*chunk.place(row), value, usual))
    return shape


def _dates(read: dict[str, pa.Array]) -> Shape:
    kinds = {way: kind for way, iso in read.items() if (kind := times.kind_of_times(iso))}
    return Shape(next(iter(kinds.values())), dict.fromkeys(kinds, Size())) if kinds else TEXT


def _numbers(read: dict[str, pa.Array]) -> Shape:
    ways = {
        way: Size(*(max(pc.max(digits).as_py() or 0, 0) for digits in numbers.sizes(plain)))
        for way, plain in read.items()
    }
    # Whether 1.234 has places depends on the way. Here, "decimal" says only that no way gives 64-bit integers.
    is_integer = any(not ways[way].scale and numbers.fits_integer(plain) for way, plain in read.items())
    return Shape("integer" if is_integer else "decimal", ways)
