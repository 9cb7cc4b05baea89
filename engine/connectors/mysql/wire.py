"""Decodes the rows of a text result set a block at a time. The driver makes a Python object of every value.

A packet has three bytes of length and one of sequence. A row is one packet of values, each behind its own length.
"""

from collections.abc import Callable, Iterator
from struct import Struct

import numpy as np
import pyarrow as pa
from pymysql.err import raise_mysql_exception

BLOCK_BYTES = 4 << 20

_HEADER = 4
# A packet of this length goes on in the next one.
_CONTINUED = 0xFFFFFF
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
# By the first byte of a length, how many more hold it.
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_header = Struct("<I").unpack_from


def blocks(receive: Callable[[int], bytes], width: int) -> Iterator[list[pa.Array]]:
    """The bytes of each column's values. Ends only at the server's own end of the result."""
    block, starts, position = bytearray(), list[int](), 0
    while True:
        if not (received := receive(BLOCK_BYTES)):
            raise ConnectionError("the server closed it in the middle of a result")
        block += received
        position = _find_rows(block, position, starts)
        if starts and block[starts[-1] + _HEADER] == _ERROR:
            raise_mysql_exception(bytes(block[starts[-1] + _HEADER : position]))
        # A row that begins with this byte has a first value of 16 MiB.
        ended = bool(starts) and block[starts[-1] + _HEADER] == _END and position - starts[-1] < _HEADER + 9
        if ended or position >= BLOCK_BYTES:
            if rows := starts[:-1] if ended else starts:
                yield _columns(block, rows, width)
            if ended:
                return
            block, starts, position = block[position:], [], 0


def _find_rows(block: bytearray, position: int, starts: list[int]) -> int:
    """Adds where each complete row starts, and gives where the first incomplete one does."""
    add, size = starts.append, len(block)
    while position + _HEADER <= size:
        length = _header(block, position)[0] & _CONTINUED
        end = position + _HEADER + length
        if end > size:
            break
        if length == _CONTINUED:
            end, size = _join(block, end), len(block)
            if not end:
                break
        add(position)
        position = end
    return position


def _join(block: bytearray, position: int) -> int:
    """Takes the further headers out of a long row and gives its end, or 0 if it has not all arrived."""
    headers, length = [], _CONTINUED
    while length == _CONTINUED and position + _HEADER <= len(block):
        headers.append(position)
        length = _header(block, position)[0] & _CONTINUED
        position += _HEADER + length
    if length == _CONTINUED or position > len(block):
        return 0
    for header in reversed(headers):
        del block[header : header + _HEADER]
    return position - _HEADER * len(headers)


def _columns(block: bytearray, starts: list[int], width: int) -> list[pa.Array]:
    content, count = np.frombuffer(block, np.uint8), len(starts)
    position = np.array(starts, np.int32) + _HEADER
    every_other = pa.array(np.arange(0, 2 * count, 2, dtype=np.int32))
    columns = []
    for _ in range(width):
        first = content[position]
        length, valid = first.astype(np.int32), None
        position += 1
        if first.max() >= _NULL:
            length[first >= _NULL] = 0
            valid = pa.py_buffer(np.packbits(first != _NULL, bitorder="little"))
            for marker, size in _LENGTH_BYTES.items():
                rows = np.flatnonzero(first == marker)
                for place in range(min(size, 4)):
                    length[rows] |= content[position[rows] + place].astype(np.int32) << 8 * place
                position[rows] += size
        # The block seen as the column's values and the gaps between them, of which Arrow copies the values.
        bounds = np.empty(2 * count, np.int32)
        bounds[::2] = position
        position += length
        bounds[1::2] = position
        pieces = pa.Array.from_buffers(pa.binary(), 2 * count - 1, [None, pa.py_buffer(bounds), pa.py_buffer(block)])
        columns.append(pa.Array.from_buffers(pa.binary(), count, [valid, *pieces.take(every_other).buffers()[1:]]))
    return columns
