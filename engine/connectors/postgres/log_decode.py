"""Decodes pgoutput messages (protocol 1, text values), a column at a time for all messages at once."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from engine.errors import LoadError

BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BCRIUDT"
NEW, NULL, UNCHANGED, TEXT = b"Nnut"

type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]


class Messages:
    """The bytes of many messages, which `starts` points into."""

    def __init__(self, messages: pa.LargeBinaryArray) -> None:
        _, offsets, self.buffer = messages.buffers()
        bounds = np.frombuffer(offsets, np.int64)[messages.offset : messages.offset + len(messages) + 1]
        self.starts, self.ends = bounds[:-1], bounds[1:]

    def numbers(self, places: Integers, width: int) -> Integers:
        """The big-endian unsigned number at each place."""
        count = max(self.buffer.size - width + 1, 0)
        everywhere: NDArray[Any] = np.ndarray((count,), f">u{width}", self.buffer, strides=(1,))
        return np.asarray(everywhere[places], np.int64)

    def slices(self, starts: Integers, ends: Integers, chosen: pa.Array) -> pa.LargeBinaryArray:
        """The chosen ones of some ascending ranges. Viewing the gaps as values too lets Arrow do the copying."""
        bounds = np.append(np.column_stack([starts, ends]).ravel(), self.buffer.size)
        spans = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), self.buffer])
        return spans.take(chosen)


@dataclass(frozen=True)
class Cells:
    """One column. `text` is NULL also where the message left out a large value that did not change."""

    text: pa.LargeStringArray
    unchanged: Mask


@dataclass(frozen=True)
class Decoded:
    """Row changes. `old` has a row for each message that `has_old`, and `new` for each that `has_new`."""

    has_old: Mask
    has_new: Mask
    old: list[Cells]
    new: list[Cells]


def announced_columns(relation: bytes) -> dict[str, bool]:
    """The columns of the row changes after a Relation message, and whether each is in the replica identity."""
    _, _, rest = relation[5:].split(b"\0", 2)
    (count,) = struct.unpack_from(">H", rest, 1)
    names, place = {}, 3
    for _ in range(count):
        end = rest.index(b"\0", place + 1)
        names[rest[place + 1 : end].decode()] = bool(rest[place] & 1)
        place = end + 9
    return names


def truncated_tables(truncate: bytes) -> tuple[int, ...]:
    (count,) = struct.unpack_from(">I", truncate, 1)
    return struct.unpack_from(f">{count}I", truncate, 6)


def decode(changes: pa.LargeBinaryArray, columns: int) -> Decoded:
    """Insert, Update and Delete messages of one table, while it had that many columns."""
    messages = Messages(changes)
    try:
        places = messages.starts + 5
        has_old = messages.numbers(places, 1) != NEW
        has_new = messages.numbers(messages.starts, 1) != DELETE
        old, places[has_old] = _tuples(messages, places[has_old], columns)
        new, places[has_new] = _tuples(messages, places[has_new], columns)
    except IndexError:
        raise _damaged() from None
    if (places != messages.ends).any():
        raise _damaged()
    return Decoded(has_old, has_new, old, new)


def _tuples(messages: Messages, places: Integers, columns: int) -> tuple[list[Cells], Integers]:
    """The cells of the tuple at each place, and where each tuple ends."""
    if (messages.numbers(places + 1, 2) != columns).any():
        raise _damaged()
    places = places + 3
    values = np.arange(0, 2 * len(places), 2)
    found = []
    for _ in range(columns):
        kinds = messages.numbers(places, 1)
        present, unchanged = kinds == TEXT, kinds == UNCHANGED
        starts = places + 1 + 4 * present
        ends = starts + messages.numbers(places * present + 1, 4) * present
        in_order = (ends[:-1] <= starts[1:]).all() and (ends[-1:] <= messages.buffer.size).all()
        if not in_order or not (present | unchanged | (kinds == NULL)).all():
            raise _damaged()
        text = messages.slices(starts, ends, pa.array(values, mask=~present))
        found.append(Cells(text.view(pa.large_string()), unchanged))
        places = ends
    return found, places


def _damaged() -> LoadError:
    return LoadError("A message of the change log is damaged. Restart the job from the beginning.")
