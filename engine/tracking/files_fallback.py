"""When a corrected file no longer has a key, the row that an older file gave that key comes back."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.digests import Multiset, concatenate, digest_rows
from engine.tracking.tracker import Changes


def with_fallback(
    batches: Iterable[pa.RecordBatch], key: tuple[str, ...], retracted: Iterable[pa.RecordBatch], changes: Changes
) -> Iterator[pa.RecordBatch]:
    """`batches` has each key once. `retracted` has the keys of the rows that are to go, and is read at once."""
    leaving = Multiset(concatenate([digest_rows(batch, key) for batch in retracted]))
    older = pa.array(changes.fallback_files, pa.string())

    def kept() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            was_leaving = pa.array(leaving.take(digest_rows(batch, key)))
            yield batch.filter(pc.or_(was_leaving, pc.invert(pc.is_in(batch[marks.SOURCE_FILE], older))))
        if len(leaving.untaken()):
            changes.keys_lost()

    return kept()
