"""Spells rows as the VALUES of INSERT statements.

LOAD DATA LOCAL is off on many servers, lets a server ask for any file, and turns a value's errors into warnings.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.text import as_text

# Well under the smallest default of max_allowed_packet.
STATEMENT_BYTES = 512 << 10


def tuples(batch: pa.RecordBatch) -> Iterator[bytes]:
    rows = pc.binary_join_element_wise(*map(_literals, batch.columns), ",")
    ends = np.cumsum(pc.binary_length(rows).to_numpy())
    cuts = np.unique([0, *np.searchsorted(ends, np.arange(0, ends[-1], STATEMENT_BYTES)), len(rows)])
    for joined in pc.binary_join(pa.ListArray.from_arrays(cuts.astype(np.int32), rows), "),(").cast(pa.binary()):
        yield b"(" + joined.as_py() + b")"


def _literals(values: pa.Array) -> pa.Array:
    kind = values.type
    if kind == pa.binary():
        spelled = pc.binary_join_element_wise("X'", pc.utf8_slice_codeunits(as_text(values), 2), "'", "")
    elif pa.types.is_floating(kind):
        # Without an exponent the server would read a decimal, and only then make a double of it.
        text = values.cast(pa.float64()).cast(pa.string())
        spelled = pc.if_else(pc.match_substring(text, "e"), text, pc.binary_join_element_wise(text, "e0", ""))
    elif pa.types.is_temporal(kind):
        plain = values.cast(pa.timestamp("us")) if pa.types.is_timestamp(kind) else values
        spelled = pc.binary_join_element_wise("'", as_text(plain), "'", "")
    elif kind == pa.string():
        escaped = pc.replace_substring(pc.replace_substring(values, "\\", "\\\\"), "'", "\\'")
        spelled = pc.binary_join_element_wise("'", escaped, "'", "")
    else:
        spelled = as_text(values)
    return spelled.fill_null("NULL")
