"""Sorts the frames of a replication stream by table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from engine.connectors.postgres import log_decode as wire
from engine.connectors.postgres.log_decode import Integers, Messages

# Each frame starts with "w", two log positions and a time.
HEADER = 25
# The time is that of the commit, in microseconds since 1970.
ENTRIES = pa.schema({"commit": pa.int64(), "xid": pa.int64(), "time": pa.int64(), "message": pa.large_binary()})
_YEAR_2000 = 946_684_800_000_000


@dataclass(frozen=True)
class Piece:
    """Some messages of one table, in order. The first describes its columns, so each piece can be decoded alone.

    `partitions` has those that the server first named here, each with the commit that wrote to it.
    """

    table: int
    entries: pa.RecordBatch
    last_commit: int
    last_truncate: int
    partitions: dict[int, int]


class Splitter:
    """A transaction, and a table's description, may carry over from one chunk of frames to the next.

    A message's `commit` is where its transaction's commit record starts. Positions lie between records, so a stream at
    position p has exactly the messages whose `commit` is below p.
    """

    def __init__(self) -> None:
        self._open = (0, 0, 0)
        self._relations: dict[int, bytes] = {}
        self._just_described = 0

    def split(self, frames: pa.LargeBinaryArray) -> Iterator[Piece]:
        messages = Messages(frames)
        starts = messages.starts + HEADER
        kinds = messages.numbers(starts, 1)
        facts = self._transactions(messages, starts, kinds == wire.BEGIN)

        def bodies(rows: Integers) -> pa.LargeBinaryArray:
            return messages.slices(starts, messages.ends, pa.array(rows * 2))

        rows = np.flatnonzero(np.isin(kinds, [wire.RELATION, wire.INSERT, wire.UPDATE, wire.DELETE]))
        tables = messages.numbers(starts[rows] + 1, 4)
        truncates = np.flatnonzero(kinds == wire.TRUNCATE)
        partitions = self._partitions(kinds, rows, tables)
        named = [wire.truncated_tables(message) for message in bodies(truncates).to_pylist()]
        rows = np.concatenate([rows, np.repeat(truncates, [len(each) for each in named])])
        tables = np.concatenate([tables, np.array([table for each in named for table in each], np.int64)])
        for table in np.unique(tables).tolist():
            own = np.sort(rows[tables == table])
            described = own[kinds[own] == wire.RELATION]
            columns = [*(pa.array(fact[own]) for fact in facts), bodies(own)]
            if kinds[own[0]] != wire.RELATION:
                first = [*(each[:1] for each in columns[:-1]), pa.array([self._relations[table]], pa.large_binary())]
                columns = [pa.concat_arrays(pair) for pair in zip(first, columns, strict=True)]
            if len(described):
                self._relations[table] = bodies(described[-1:])[0].as_py()
            if len(described) < len(own):
                commits = facts[0][own]
                last_truncate = int(commits[kinds[own] == wire.TRUNCATE].max(initial=0))
                written = {int(partitions[row]): int(facts[0][row]) for row in own[partitions[own] > 0]}
                yield Piece(table, pa.record_batch(columns, schema=ENTRIES), int(commits[-1]), last_truncate, written)

    def _partitions(self, kinds: Integers, rows: Integers, tables: Integers) -> Integers:
        """For each frame, the partition that it is the first change of, or 0.

        The server describes a partition just before that change, which itself names the parent.
        """
        describes = kinds[rows] == wire.RELATION
        described = np.zeros(len(kinds) + 1, np.int64)
        described[0] = self._just_described
        described[rows[describes] + 1] = tables[describes]
        self._just_described = int(described[-1])
        described[rows[describes | (described[rows] == tables)]] = 0
        return np.where(kinds == wire.TRUNCATE, 0, described[:-1])

    def _transactions(self, messages: Messages, starts: Integers, begins: wire.Mask) -> list[Integers]:
        """Each frame's commit position, transaction id and commit time."""
        at = starts[begins]
        begun = [messages.numbers(at + 1, 8), messages.numbers(at + 17, 4), messages.numbers(at + 9, 8) + _YEAR_2000]
        known = [np.append(earlier, later) for earlier, later in zip(self._open, begun, strict=True)]
        self._open = (int(known[0][-1]), int(known[1][-1]), int(known[2][-1]))
        transaction = np.cumsum(begins)
        return [fact[transaction] for fact in known]
