"""The row of units or descriptions that instruments and surveys put under the header."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import LoadError
from engine.formats.chunk import Chunk
from engine.formats.options import Format
from engine.formats.shapes import FIGURES

_ROWS_BELOW = 20
_FILES_EXAMINED = 20
_NO_VALUE = re.compile(r"[-?.\s]*|#.*|n\.?/?a\.?|nan|null|none|nil|unknown|missing|tbd|\\n", re.IGNORECASE)


def settle_units(chunk: Chunk, begun: set[str], options: Format) -> None:
    """Leaves such rows out, or asks. `begun` has the files whose first row has passed, and gains this chunk's."""
    if options.units_row is False or not chunk.header or not len(chunk.files) or begun.issuperset(chunk.paths):
        return
    starts = np.flatnonzero(np.diff(chunk.files, prepend=-1))
    rows = starts[[chunk.paths[file] not in begun for file in chunk.files[starts].tolist()]]
    begun.update(chunk.paths)
    for values, origin in chunk.columns.values():
        if origin == "typed" or not len(rows):
            return
        rows = rows[~_are_figures(values.take(rows)).to_numpy(zero_copy_only=False)]
    if options.units_row:
        chunk.keep(~np.isin(np.arange(len(chunk.files)), rows))
        return
    for row in rows[:_FILES_EXAMINED].tolist():
        if units := _units(chunk, row, options):
            raise LoadError(
                f"{chunk.place(row)[0]}: the row under the header has {', '.join(map(repr, units[:3]))} above numbers "
                "or dates, and looks like units. Set format.units_row to true to leave it out, or to false to load it."
            )


def _are_figures(values: pa.Array) -> pa.Array:
    return pc.match_substring_regex(values, FIGURES).fill_null(False)


def _units(chunk: Chunk, row: int, options: Format) -> list[str]:
    end = min(int(np.searchsorted(chunk.files, chunk.files[row], "right")), row + 1 + _ROWS_BELOW)
    units, others = [], 0
    for values, _ in chunk.columns.values():
        word = values[row].as_py() or ""
        if word in options.null_values or _NO_VALUE.fullmatch(word.strip()):
            continue
        below = _are_figures(values[row + 1 : end].drop_null())
        if below.true_count > below.false_count:
            units.append(word[:60])
        else:
            others += 1
    if len(units) != 1:
        return units
    # One word above numbers may be a code such as A17.
    stands_alone = not others and len(chunk.columns) > 1 and not re.search(r"\d", units[0])
    return units if stands_alone or units[0][0] in "([" else []
