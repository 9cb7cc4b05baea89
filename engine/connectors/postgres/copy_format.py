"""Spells rows in COPY's binary format, a column at a time. Drivers do it a value at a time, which takes far longer.

A row is the count of its values, and then each value behind its length, which is -1 for NULL. Numbers are big-endian.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_PIECE_BYTES = 4 << 20

# PostgreSQL counts from the year 2000.
_DAYS = 10_957
_MICROSECONDS = _DAYS * 86_400 * 10**6
_NEGATIVE = 0x4000

# One item for each row, all of one width.
type Fixed = NDArray[Any]


def pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | memoryview]:
    """The server takes the bytes for whatever type its column has, so each column must be exactly of that type."""
    yield _HEADER
    for batch in batches:
        step = max(len(batch) * _PIECE_BYTES // max(batch.nbytes, 1), 1)
        yield from (memoryview(_encode(batch.slice(start, step))) for start in range(0, len(batch), step))
    yield _TRAILER


def _encode(batch: pa.RecordBatch) -> pa.Buffer:
    count, joined = len(batch), []
    # Joining costs by the piece, so neighbours of fixed width are packed into one.
    run: list[Fixed] = [np.full(count, batch.num_columns, ">i2")]
    for values in batch.columns:
        if values.type in (pa.string(), pa.binary()):
            content = values.view(pa.binary())
        else:
            parts = _fixed(values)
            if not values.null_count:
                run += [np.full(count, sum(part.itemsize for part in parts), ">i4"), *parts]
                continue
            content = pc.if_else(values.is_valid(), _packed(parts), None)
        run.append(_without_nulls(pc.binary_length(content), -1).to_numpy().astype(">i4"))
        joined += [_packed(run), content]
        run = []
    rows = pc.binary_join_element_wise(*joined, *([_packed(run)] if run else []), b"", null_handling="replace")
    _, offsets, data = rows.buffers()
    return data[: int(np.frombuffer(offsets, np.int32)[count])]


def _without_nulls(values: pa.Array, instead: int = 0) -> pa.Array:
    return values.fill_null(instead) if values.null_count else values


def _packed(parts: list[Fixed]) -> pa.Array:
    rows = np.rec.fromarrays(parts)
    offsets = np.arange(0, rows.nbytes + 1, rows.itemsize, dtype=np.int32)
    return pa.Array.from_buffers(
        pa.binary(), len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(rows.view(np.uint8))]
    )


def _fixed(values: pa.Array) -> list[Fixed]:
    kind = values.type
    if pa.types.is_decimal128(kind):
        return _numeric(_without_nulls(values))
    if kind == pa.date32():
        values = pc.subtract_checked(values.view(pa.int32()), pa.scalar(_DAYS, pa.int32()))
    elif pa.types.is_timestamp(kind) and kind.unit == "us":
        values = pc.subtract_checked(values.view(pa.int64()), _MICROSECONDS)
    elif kind == pa.time64("us"):
        values = values.view(pa.int64())
    elif kind == pa.bool_():
        values = values.cast(pa.int8())
    elif kind not in (pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()):
        raise TypeError(f"No column of PostgreSQL is of the type {kind}.")
    numbers = _without_nulls(values).to_numpy()
    return [numbers.astype(numbers.dtype.newbyteorder(">"))]


def _numeric(values: pa.Array) -> list[Fixed]:
    """Digits of base 10,000, by long division of 32 bits at a time. The server drops the zeros that pad them."""
    count, scale = len(values), values.type.scale
    words = np.frombuffer(pc.abs(values).buffers()[1], np.uint32, 4 * count).reshape(count, 4).T
    left = list(words.astype(np.uint64))
    digits: list[Fixed] = []
    fraction, places = -(-scale // 4), scale % 4 or 4
    while True:
        while left and not left[-1].any():
            left.pop()
        if not left and len(digits) >= fraction:
            break
        rest = np.zeros(count, np.uint64)
        for at in reversed(range(len(left))):
            whole = rest << 32 | left[at]
            left[at] = whole // 10**places
            rest = whole - left[at] * 10**places
        digits.insert(0, (rest * 10 ** (4 - places)).astype(">i2"))
        places = 4
    sign = pc.less(pc.sign(values), 0).to_numpy(zero_copy_only=False) * _NEGATIVE
    head = (len(digits), len(digits) - fraction - 1, sign, scale)
    return [*(np.full(count, each, ">i2") for each in head), *digits]
