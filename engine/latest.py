"""Reduces rows to the last version of each key."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.digests import Multiset, concatenate, digest_keys, digest_rows, last_of_each
from engine.report import Report
from engine.spool import Spool
from engine.target import Rows, Table


def latest(
    batches: Iterable[pa.RecordBatch], key: tuple[str, ...], scratch: str, report: Report, *, unique: bool
) -> Iterator[pa.RecordBatch]:
    """Where the source keeps its key `unique`, only a NULL can come twice, so the other rows need not wait."""
    with Spool(scratch) as spool:
        keys = []
        for batch in batches:
            if unique and not any(batch[name].null_count for name in key):
                yield batch
                continue
            spool.add(batch)
            keys.append(digest_keys(batch, key))
        last = last_of_each(concatenate(keys))
        keys.clear()
        start = 0
        for batch in spool:
            report.tick()
            kept = last[start : start + len(batch)]
            start += len(batch)
            yield batch if kept.all() else batch.filter(kept)


def unless_later_file_has_key(
    batches: Iterable[pa.RecordBatch], key: tuple[str, ...], arrival: Mapping[str, int], table: Table, kept: Rows
) -> Iterator[pa.RecordBatch]:
    """Leaves out each row whose key the table holds from a file that arrived later and whose rows are `kept`."""
    files, places = pa.array(list(arrival), pa.string()), pa.array(list(arrival.values()), pa.int64())

    def place_of(batch: pa.RecordBatch) -> pa.Array:
        return places.take(pc.index_in(batch[marks.SOURCE_FILE], files)).fill_null(-1).to_numpy()

    with table.read(kept, list(dict.fromkeys([*key, marks.SOURCE_FILE]))) as rows:
        held = [(digest_rows(batch, key), place_of(batch)) for batch in rows]
    keys = Multiset(concatenate([digests for digests, _ in held]))
    # The last place answers for a key that the table lacks, which `find` gives as -1.
    held_places = np.concatenate([*(place for _, place in held), [-1]])
    return (batch.filter(held_places[keys.find(digest_rows(batch, key))] <= place_of(batch)) for batch in batches)
