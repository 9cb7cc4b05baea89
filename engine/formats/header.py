"""Finds the row that names the columns, in delimited text and in sheets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.errors import LoadError
from engine.formats.chunk import Chunk
from engine.formats.limits import check_columns

type Row = Sequence[str]

SAMPLE_ROWS = 60

_VALUE = re.compile(r"[-+(]?\d[\d.,:/ TZ+-]*\)?")
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|(gesamt)?summe:?|gesamt:?", re.IGNORECASE)


def filled(row: Row) -> int:
    return len([*filter(None, map(str.strip, row))])


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_header(rows: Sequence[Row]) -> int:
    """The first row with anything in it, unless that is plainly a title or a note above the real header."""
    used = [index for index, row in enumerate(rows) if filled(row)]
    width = usual_width(rows)
    most = max(filled(rows[index]) for index in used if len(rows[index]) == width)
    best = next(index for index in used if _is_complete(rows[index], most, width))
    above, below = [rows[index] for index in used if index < best], rows[best + 1 :]
    if not above or _has_values(rows[best]):
        return used[0]
    titles_only = all(filled(row) == 1 for row in above)
    set_apart = not filled(rows[best - 1]) or all(row[0].startswith("#") for row in above)
    # A value beneath each other row's name is what tells a header from a first row of text.
    heads_values = bool(below) and any(_has_values(row) for row in below[:1] + below[-1:])
    is_minor = all(filled(row) <= 2 or len(row) == width for row in above)
    if (set_apart and is_minor) or (heads_values and is_minor) or (titles_only and most > 2 and len(above[0]) == width):
        return best
    return best if all(row[0].startswith("#") for row in above) else used[0]


def _is_complete(row: Row, most: int, width: int) -> bool:
    is_comment = row[0].startswith("# ") and len(row) != width
    # An exported index has no name.
    return not is_comment and filled(row) + (most > 2 and not row[0].strip()) >= most


def _values(row: Row) -> list[str]:
    return [cell.strip() for cell in row if _VALUE.fullmatch(cell.strip())]


def _has_values(row: Row) -> bool:
    values = _values(row)
    are_years = len(values) > 1 and all(map(_YEAR.fullmatch, values)) and len(set(values)) == len(values)
    return bool(values) and not are_years


def require_names(row: Row, path: str, line: int) -> None:
    """Taking a first row of data for the header would lose it."""
    if _has_values(row):
        raise LoadError(
            f"{path}, line {line}: {_values(row)[0]!r} looks like a value, not a column's name. Set format.header_row "
            f"to the line that names the columns, even if that is {line}, or to 0 if none does."
        )


def column_names(row: Row, place: str) -> list[str]:
    """A column without a name keeps an empty one."""
    check_columns(place, len(row))
    names = [*map(tidy, row)]
    seen = set()
    for name in (name or unnamed(index) for index, name in enumerate(names)):
        if name.casefold() in seen:
            raise LoadError(f"{place}: two columns are named {name}. Rename one of them in the file.")
        refuse_reserved(name, place)
        seen.add(name.casefold())
    return names


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def refuse_reserved(name: str, place: str) -> None:
    if name.casefold() in (marks.SOURCE_FILE, marks.RECORD, marks.DELETED):
        raise LoadError(f"{place}: the column name {name} is reserved. Rename it in the file.")


def note_on_title(line: int) -> str:
    return f"The header is on line {line}. The lines above it are left out."


def unnamed(index: int) -> str:
    return f"column_{index + 1}"


def refuse_total(row: Row, path: str) -> None:
    cells = [cell.strip() for cell in row if cell.strip()]
    if len(cells) > 1 and _TOTAL.fullmatch(cells[0]) and len(_values(cells)) == len(cells) - 1:
        raise LoadError(
            f"{path} ends with a row that begins {cells[0]!r} and looks like a total. Set format.skip_footer to 1 to "
            "leave it out, or to 0 to load it."
        )


def drop_filler(chunk: Chunk) -> None:
    """Blank rows, and the header again where files were joined."""
    if _drop_where(chunk, lambda name, values: pc.equal(values, name).fill_null(False)):
        chunk.notes.append("Rows that repeat the header are left out.")
    if chunk.quotes_all:
        _drop_where(chunk, lambda name, values: pc.equal(values, "").fill_null(True))
    else:
        _drop_where(chunk, lambda name, values: values.is_null())


def _drop_where(chunk: Chunk, holds: Callable[[str, pa.Array], pa.Array]) -> bool:
    """Drops the rows in which it holds for every cell."""
    rows: Any = True
    for name, cells in chunk.columns.items():
        rows = pc.and_(rows, holds(name, cells.values))
        if not rows.true_count:
            return False
    chunk.keep(~rows.to_numpy(zero_copy_only=False))
    return True
