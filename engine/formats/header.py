"""Finds the row that names the columns, in delimited text and in sheets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import dropwhile, takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.errors import LoadError
from engine.formats.chunk import Chunk
from engine.formats.limits import check_columns

type Row = Sequence[str]

SAMPLE_ROWS = 60
FOOTER_ROWS = 12

_VALUE = re.compile(r"[-+(]?\d[\d.,:/ TZ+-]*\)?")
_AMOUNT = re.compile(r"\W{0,3}\d[\d\W]*(?:[A-Z]{3})?")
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
    best = next((index for index in used if not _is_title(rows[index], most, width)), used[0])
    if best == used[0] or _has_values(rows[best]):
        return used[0]
    above = [rows[index] for index in used if index < best]
    is_set_apart = not filled(rows[best - 1]) or all(row[0].startswith("#") for row in above)
    is_padded_title = most > 2 and all(filled(row) == 1 and len(row) == width for row in above)
    return best if is_set_apart or is_padded_title or any(map(_has_values, rows[best + 1 :])) else used[0]


def _is_title(row: Row, most: int, width: int) -> bool:
    first, count = row[0].strip(), filled(row)
    if first.startswith("# ") and len(row) != width:
        return True
    is_note = count == 2 and (first.endswith(":") or _has_values(row))
    return count < most and (2 * count <= most or is_note)


def _values(row: Row) -> list[str]:
    return [cell.strip() for cell in row if _VALUE.fullmatch(cell.strip())]


def _has_values(row: Row) -> bool:
    values = _values(row)
    are_years = len(values) > 1 and all(map(_YEAR.fullmatch, values)) and len(set(values)) == len(values)
    return bool(values) and not are_years


def require_names(rows: Sequence[Row], path: str, line: int) -> None:
    """Of the first of these rows. Taking data for the header would lose a row, and taking a title would add one."""
    first, *below = [row for row in rows if filled(row)]
    advice = f"Set format.header_row to the line that names the columns, even if that is {line}, or to 0 if none does."
    if _has_values(first):
        raise LoadError(f"{path}, line {line}: {_values(first)[0]!r} looks like a value, not a column's name. {advice}")
    # An exported index has no name.
    named = filled(first) + (not first[0].strip())
    words = takewhile(lambda row: not _has_values(row), below[:5])
    if any(len(row) == len(first) and filled(row) > named for row in words):
        raise LoadError(f"{path}, line {line}: it leaves columns without a name, so it may be a title. {advice}")


def column_names(row: Row, place: str) -> list[str]:
    """A column without a name keeps an empty one."""
    check_columns(place, len(row))
    names = [*map(tidy, row)]
    seen = set()
    for name in (name or unnamed(index) for index, name in enumerate(names)):
        if name.casefold() in seen:
            raise LoadError(f"{place}: two columns are named {name}. Rename one of them in the file.")
        if "\0" in name:
            raise LoadError(f"{place}: a column's name has a NUL character. Check format.encoding and format.kind.")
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


def refuse_footer(last: Sequence[Row], path: str) -> None:
    """Of a file's last rows: a total, or notes in the first column that a blank row sets apart from a wide table."""
    last = list(dropwhile(lambda row: not filled(row), reversed(last)))
    notes = list(takewhile(lambda row: filled(row) == 1 and len(row) > 2 and row[0].strip(), last))
    if len(notes) == len(last) or filled(last[len(notes)]) or any(map(_has_values, notes)):
        notes = []
    above = next(filter(filled, last[len(notes) :]), [])
    if footer := notes + [above] * _is_total(above):
        first = next(cell.strip()[:60] for cell in footer[-1] if cell.strip())
        raise LoadError(
            f"{path} ends with what looks like {'a total' if _is_total(above) else 'a note'}, from {first!r} on. "
            f"Set format.skip_footer to {len(footer)} to leave it out, or to 0 to load it."
        )


def _is_total(row: Row) -> bool:
    label, *amounts = [cell.strip() for cell in row if cell.strip()] or [""]
    return bool(amounts and _TOTAL.fullmatch(label)) and all(map(_AMOUNT.fullmatch, amounts))


def drop_filler(chunk: Chunk) -> None:
    """Blank rows, and the header again where files were joined."""
    if _drop_where(chunk, _repeats_name):
        chunk.notes.append("Rows that repeat the header are left out.")
    if chunk.quotes_all:
        _drop_where(chunk, lambda name, values: pc.equal(values, "").fill_null(True))
    else:
        _drop_where(chunk, lambda name, values: values.is_null())


def _repeats_name(name: str, values: pa.Array) -> pa.Array:
    # A joined file's byte-order mark stands before its first name, whose quotes then count as characters.
    return pc.is_in(values, pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"']))


def _drop_where(chunk: Chunk, holds: Callable[[str, pa.Array], pa.Array]) -> bool:
    """Drops the rows in which it holds for every cell."""
    rows: Any = True
    for name, cells in chunk.columns.items():
        rows = pc.and_(rows, holds(name, cells.values))
        if not rows.true_count:
            return False
    chunk.keep(~rows.to_numpy(zero_copy_only=False))
    return True
