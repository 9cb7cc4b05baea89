"""Hashes by which a copy of a loaded file is known."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine import marks
from engine.digests import digest_rows
from engine.formats.read import FileRead
from engine.source import FileInfo
from engine.tracking.file_reading import own_columns

# Hashing rows takes about as long as reading them, so a bulk load does it for its newest files alone.
ROW_HASH_BYTES = 16 << 20


class Prints:
    """Each file's hash of its bytes, and the sum of its rows' digests, which no order or spelling changes."""

    def __init__(self, files: Sequence[FileInfo]) -> None:
        self._sums: dict[str, NDArray[np.uint64]] = {}
        left = ROW_HASH_BYTES
        for file in reversed(files):
            if file.size <= left:
                left -= file.size
                self._sums[file.path] = np.zeros(2, np.uint64)

    def add(self, batch: pa.RecordBatch) -> None:
        runs = pc.run_end_encode(batch[marks.SOURCE_FILE])
        paths = runs.values.to_pylist()
        if not any(path in self._sums for path in paths):
            return
        digests = digest_rows(batch, sorted(own_columns(batch.schema), key=str.casefold))
        sums = np.add.reduceat(digests.view(np.uint64).reshape(-1, 2), [0, *runs.run_ends.to_pylist()[:-1]])
        for path, total in zip(paths, sums, strict=True):
            if path in self._sums:
                self._sums[path] += total

    def of(self, path: str, read: FileRead) -> list[bytes]:
        """A file with no rows is a copy of nothing."""
        if not read.rows:
            return []
        return [read.hash, self._sums[path].tobytes()] if path in self._sums else [read.hash]
